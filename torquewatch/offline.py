"""Work on files: load an arm, calibrate it from logs, replay a log."""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from torquewatch.config.calibration import Calibration, load_calibration
from torquewatch.config.robots import read_urdf
from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.files import PathLike
from torquewatch.hardware.logs.plain import PlainLog
from torquewatch.monitor.core import Monitor
from torquewatch.monitor.defaults import UNCALIBRATED
from torquewatch.monitor.engine import Signals
from torquewatch.monitor.kernel.inputs import MAX_TIME_S
from torquewatch.monitor.robot import Robot
from torquewatch.monitor.urdf import parse_urdf
from torquewatch.records import Event

RobotLike: TypeAlias = Robot | PathLike

# Noise reaches the filters differently at another sample rate.
RATE_TOLERANCE = 2.0


@dataclass(frozen=True)
class Replay:
    """What the monitor made of a log. An event that outlasts the log ends at its last sample."""

    events: list[Event]
    samples: int
    duration_s: float
    calibrated: bool
    warnings: list[str]


def load_robot(robot: PathLike, settings: Settings | None = None) -> Robot:
    """Return the arm of a URDF file or of a built-in name."""
    return _robot(robot, settings or Settings(), joint_count=None)


def calibrate(
    logs: PathLike | Iterable[PathLike], robot: RobotLike, settings: Settings | None = None
) -> Calibration:
    """Learn an arm's dynamics and thresholds from logs of ordinary motion."""
    # SciPy is slow to import, and replay has no use for it.
    from torquewatch.monitor.commission.calibrate import calibrate_recordings

    settings = settings or Settings()
    paths = [logs] if isinstance(logs, str | os.PathLike) else list(logs)
    if not paths:
        raise InputError("calibrate", "no log was given", "Name at least one")
    with ExitStack() as stack:
        opened = [stack.enter_context(PlainLog(path)) for path in paths]
        arm = _robot(robot, settings, opened[0].header.joints)
        for log in opened:
            _check_joint_count(log, arm)
        recordings = [log.whole() for log in opened]
    return calibrate_recordings(recordings, arm, settings)


def replay(
    log: PathLike,
    robot: RobotLike,
    calibration: Calibration | PathLike | None = None,
    settings: Settings | None = None,
) -> Replay:
    """Return every event that the monitor would have raised during a log."""
    with PlainLog(log) as opened:
        return play(opened, monitor_for(opened, robot, calibration, settings or Settings()))


def monitor_for(
    log: PlainLog, robot: RobotLike, calibration: Calibration | PathLike | None, settings: Settings
) -> Monitor:
    arm = _robot(robot, settings, log.header.joints)
    _check_joint_count(log, arm)
    given = settings.robot.calibration if calibration is None else calibration
    if given is None or isinstance(given, Calibration):
        return Monitor(arm, given, settings, has_velocity=log.header.has_velocity)
    try:
        return Monitor(arm, load_calibration(given), settings, has_velocity=log.header.has_velocity)
    except InputError as error:
        if error.place != "calibration":
            raise
        raise InputError(given, error.cause, error.remedy) from error


def play(
    log: PlainLog,
    monitor: Monitor,
    on_block: Callable[[], None] | None = None,
    on_signals: Callable[[Signals], None] | None = None,
) -> Replay:
    events: dict[int, Event] = {}
    samples, last_s = 0, 0.0
    for block in log.blocks():
        monitor.run(block, on_signals)
        events.update((event.number, event) for event in monitor.take_events())
        samples += len(block)
        times = block.t[np.abs(block.t) < MAX_TIME_S]
        last_s = float(times[-1]) if len(times) else last_s
        if on_block:
            on_block()
    return Replay(
        events=[
            replace(event, end_s=max(last_s, event.start_s)) if event.end_s is None else event
            for event in events.values()
        ],
        samples=samples,
        duration_s=monitor.watched_s,
        calibrated=monitor.calibration is not None,
        warnings=_warnings(monitor, samples),
    )


def _warnings(monitor: Monitor, samples: int) -> list[str]:
    if monitor.calibration is None:
        return [UNCALIBRATED]
    usual_hz = 1 / monitor.calibration.sample_period_s
    rate_hz = samples / monitor.watched_s if monitor.watched_s else usual_hz
    if 1 / RATE_TOLERANCE < rate_hz / usual_hz < RATE_TOLERANCE:
        return []
    return [
        f"This log has {rate_hz:.0f} samples a second and the calibration's had {usual_hz:.0f}, "
        "so its thresholds may not suit. Calibrate at the rate that you watch at."
    ]


def _robot(robot: RobotLike, settings: Settings, joint_count: int | None) -> Robot:
    if isinstance(robot, Robot):
        return robot
    return parse_urdf(read_urdf(robot), str(robot), tip=settings.robot.tip, joint_count=joint_count)


def _check_joint_count(log: PlainLog, robot: Robot) -> None:
    if log.header.joints != robot.n:
        raise InputError(
            log.name,
            f"it has columns for {log.header.joints} joints, but {robot.name!r} has {robot.n} "
            f"({', '.join(robot.joints)})",
            "Use this arm's own log and URDF. Leave out the columns of fingers, "
            "or end the chain with robot.tip in a --config file",
        )
