"""Work on logs: calibrate an arm from them, or replay one."""

import os
from collections.abc import Callable, Container, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from torquewatch.config.calibration import Calibration, parse_calibration
from torquewatch.config.settings import Settings, parse_settings
from torquewatch.errors import InputError
from torquewatch.files import PathLike
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.logs.formats import open_log
from torquewatch.hardware.logs.log import Log, check_joints
from torquewatch.loading import CalibrationLike, RobotLike, as_robot, make_monitor
from torquewatch.monitor.core import Monitor
from torquewatch.monitor.defaults import UNCALIBRATED
from torquewatch.monitor.engine import Signals
from torquewatch.monitor.kernel.inputs import MAX_TIME_S
from torquewatch.records import Event, Notice, NoticeKind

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


def calibrate(
    logs: PathLike | Iterable[PathLike], robot: RobotLike, settings: Settings | None = None
) -> Calibration:
    """Learn an arm's dynamics and thresholds from logs of ordinary motion."""
    # SciPy is slow to import, and replay has no use for it.
    from torquewatch.monitor.commission.calibrate import calibrate_recordings

    paths = [logs] if isinstance(logs, str | os.PathLike) else list(logs)
    if not paths:
        raise InputError("calibrate", "no log was given", "Name at least one")
    with ExitStack() as stack:
        opened = [stack.enter_context(open_for(path, robot, settings)) for path in paths]
        settings = settings or _recorded_settings(opened[0])
        arm = as_robot(robot, settings, opened[0].joint_count)
        for log in opened:
            check_joints(log, arm.joints)
        recordings = [log.whole() for log in opened]
    calibration = calibrate_recordings(recordings, arm, settings)
    calibration.report.warnings.extend(warning for log in opened for warning in log.warnings)
    return calibration


def replay(
    log: PathLike,
    robot: RobotLike,
    calibration: CalibrationLike = None,
    settings: Settings | None = None,
) -> Replay:
    """Return every event that the monitor would have raised during a log."""
    with open_for(log, robot, settings) as opened:
        return play(opened, monitor_for(opened, robot, calibration, settings))


def open_for(path: PathLike, robot: RobotLike, settings: Settings | None) -> Log:
    given = settings or Settings()
    return open_log(
        path, lambda: Joints.of(as_robot(robot, given, None).joints, given.joints), given
    )


def monitor_for(
    log: Log, robot: RobotLike, calibration: CalibrationLike, settings: Settings | None
) -> Monitor:
    """What is not given comes from the run that wrote the log, if it was one."""
    settings = settings or _recorded_settings(log)
    stored = log.setup.get("calibration")
    recorded = parse_calibration(stored, log.name) if stored else None
    if calibration is None and not settings.robot.calibration:
        calibration = recorded
    arm = as_robot(robot, settings, log.joint_count)
    check_joints(log, arm.joints)
    monitor = make_monitor(arm, calibration, settings, has_velocity=log.has_velocity)
    if log.checkpoint:
        # Under another model the stored filters would jump, so they settle anew.
        monitor.restore(log.checkpoint, log.layout if monitor.calibration == recorded else None)
    return monitor


def play(
    log: Log,
    monitor: Monitor,
    on_block: Callable[[], None] | None = None,
    on_signals: Callable[[Signals], None] | None = None,
    ignored: Container[NoticeKind] = (),
) -> Replay:
    events: dict[int, Event] = {}
    samples, last_s, before_s = 0, 0.0, monitor.watched_s
    for block in log.blocks():
        if isinstance(block, Notice):
            if block.kind not in ignored:
                monitor.apply(block)
        else:
            monitor.run(block, on_signals)
            samples += len(block)
            times = block.t[np.abs(block.t) < MAX_TIME_S]
            last_s = float(times[-1]) if len(times) else last_s
        events.update((event.number, event) for event in monitor.take_events())
        if on_block:
            on_block()
    duration_s = monitor.watched_s - before_s
    return Replay(
        events=[
            replace(event, end_s=max(last_s, event.start_s)) if event.end_s is None else event
            for event in events.values()
        ],
        samples=samples,
        duration_s=duration_s,
        calibrated=monitor.calibration is not None,
        warnings=log.warnings + _warnings(monitor, samples, duration_s),
    )


def _recorded_settings(log: Log) -> Settings:
    settings = parse_settings(log.setup.get("settings", "{}"), log.name)
    # Its paths were those of another machine.
    robot = msgspec.structs.replace(settings.robot, urdf=None, calibration=None)
    return msgspec.structs.replace(settings, robot=robot)


def _warnings(monitor: Monitor, samples: int, duration_s: float) -> list[str]:
    if monitor.calibration is None:
        return [UNCALIBRATED]
    usual_hz = 1 / monitor.calibration.sample_period_s
    rate_hz = samples / duration_s if duration_s else usual_hz
    if 1 / RATE_TOLERANCE < rate_hz / usual_hz < RATE_TOLERANCE:
        return []
    return [
        f"This log has {rate_hz:.0f} samples a second and the calibration's had {usual_hz:.0f}, "
        "so its thresholds may not suit. Calibrate at the rate that you watch at."
    ]
