"""Replays a log through the monitor."""

from collections.abc import Callable, Container
from dataclasses import dataclass, replace

import numpy as np

from torquewatch.config.settings import Settings
from torquewatch.hardware.logs.formats import LogLike
from torquewatch.hardware.logs.log import NEW_EPISODE, Log
from torquewatch.loading import CalibrationLike, RobotLike, as_robot, make_monitor, usual_angles
from torquewatch.monitor.build.engine import Signals
from torquewatch.monitor.core import Monitor
from torquewatch.monitor.kernel.estimate.constants import SETTLING_S
from torquewatch.monitor.permit.freshness import MAX_TIME_S
from torquewatch.monitor.setup.defaults import calibration_warnings
from torquewatch.monitor.stored import LAYOUT
from torquewatch.offline.opening import open_for, recorded_calibration, recorded_settings
from torquewatch.records import Event, Notice, NoticeKind, StoppingForces

# Noise reaches the filters differently at another sample rate.
NOTABLE_SHARE = 0.05
RATE_TOLERANCE = 2.0
# A log says little if less of it than this was watched, beyond the filters' settling.
WATCHED_SHARE, LEAST_WATCHED_S = 0.9, 0.5
# What a monitor forgets between a data set's episodes, so that the next sample is its first.
OF_LAST_SAMPLE = {
    name: LAYOUT[name]
    for name in ("clock.samples", "clock.unbroken", "clock.settled", "history.count")
}
KEPT_CALIBRATION = (
    "This replay keeps the one that it was given. A replay that is given none follows the run."
)


@dataclass(frozen=True)
class Replay:
    """What the monitor made of a log. An event that outlasts the log ends at its last sample.

    Attributes:
        watched_s: the time in which contact would have shown.
        stopping_force_n: over that time. It is None if nothing was watched.
    """

    events: list[Event]
    samples: int
    duration_s: float
    watched_s: float
    stopping_force_n: StoppingForces | None
    calibrated: bool
    warnings: list[str]

    @property
    def is_watched(self) -> bool:
        """Whether the lack of an event means that nothing happened."""
        wanted_s = WATCHED_SHARE * (self.duration_s - SETTLING_S)
        return self.watched_s >= max(wanted_s, LEAST_WATCHED_S)


def replay(
    log: LogLike,
    robot: RobotLike,
    calibration: CalibrationLike = None,
    settings: Settings | None = None,
) -> Replay:
    """Return every event that the monitor would have raised during a log."""
    with open_for(log, robot, settings) as opened:
        return play(opened, monitor_for(opened, robot, calibration, settings))


def monitor_for(
    log: Log, robot: RobotLike, calibration: CalibrationLike, settings: Settings | None
) -> Monitor:
    """What is not given comes from the run that wrote the log, if it was one."""
    settings = settings or recorded_settings(log)
    recorded = recorded_calibration(log)
    if calibration is None and not settings.robot.calibration:
        calibration = recorded
    is_from_settings = calibration is None
    arm = as_robot(robot, settings, log.joint_count)
    log.check_joint_count(arm.joints)
    monitor = make_monitor(arm, calibration, settings, has_velocity=log.has_velocity)
    log.wire(arm.joints, settings.joints, usual_angles(arm, monitor.calibration))
    log.check_torques()
    if is_from_settings and recorded and monitor.calibration != recorded:
        log.warnings.append(
            f"{log.name} was recorded under the calibration {recorded.checksum}, but the settings "
            "name another. Leave them out to replay it as it ran."
        )
    if log.checkpoint:
        # Under another model or wiring the stored filters would jump, so they settle anew.
        is_same = monitor.calibration == recorded and not log.is_rewired
        monitor.restore(log.checkpoint, log.layout if is_same else None)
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
    first, passed_over, astray_s = monitor.calibration, [], monitor.off_the_path_s
    # A checkpoint brings along those of the run before it.
    monitor.forget_stopping_forces()
    unused = monitor.checkpoint().memory
    for block in log.blocks():
        is_change = isinstance(block, Notice) and block.kind is NoticeKind.CALIBRATION
        if is_change and first != recorded_calibration(log):
            passed_over = [f"The run changed its calibration in {log.name}. {KEPT_CALIBRATION}"]
        elif block is NEW_EPISODE:
            monitor.restore(replace(monitor.checkpoint(), memory=unused), OF_LAST_SAMPLE)
        elif isinstance(block, Notice):
            is_brief = block.kind is NoticeKind.SILENCE and 0 < block.seconds <= monitor.timeout_s
            if block.kind not in ignored and not is_brief:
                monitor.apply(block)
        else:
            monitor.run(block, on_signals)
            samples += len(block)
            times = block.t[np.abs(block.t) < MAX_TIME_S]
            last_s = float(times[-1]) if len(times) else last_s
        events.update((event.number, event) for event in monitor.take_events())
        if on_block:
            on_block()
    duration_s, forces = monitor.watched_s - before_s, monitor.stopping_forces
    result = Replay(
        events=[
            replace(event, end_s=max(last_s, event.start_s)) if event.end_s is None else event
            for event in events.values()
        ],
        samples=samples,
        duration_s=duration_s,
        watched_s=min(forces.watched_s, duration_s) if forces else 0.0,
        stopping_force_n=forces,
        calibrated=monitor.calibration is not None,
        warnings=log.warnings + passed_over + _warnings(monitor, samples, duration_s),
    )
    if not result.is_watched:
        result.warnings.append(_little_watched(log, result))
    if (astray_s := monitor.off_the_path_s - astray_s) > max(1.0, NOTABLE_SHARE * duration_s):
        result.warnings.append(
            f"For {astray_s:.0f} s the arm was off the path that calibration remembers. Only the "
            "model was in force there, so a force of the work would have stopped it."
        )
    if forces and forces.warning:
        result.warnings.append(forces.warning)
    return result


def _little_watched(log: Log, result: Replay) -> str:
    much = f"Only {result.watched_s:.1f} s" if result.watched_s else "Nothing"
    return (
        f"{much} of {log.name} was watched, so it cannot show that nothing hit the arm. Contact "
        f"is seen only with the drives on, and after {SETTLING_S:g} s of good samples in a row."
    )


def _warnings(monitor: Monitor, samples: int, duration_s: float) -> list[str]:
    if monitor.calibration is None:
        return calibration_warnings(None)
    usual_hz = 1 / monitor.calibration.sample_period_s
    rate_hz = samples / duration_s if duration_s else usual_hz
    if 1 / RATE_TOLERANCE < rate_hz / usual_hz < RATE_TOLERANCE:
        return calibration_warnings(monitor.calibration)
    return [
        *calibration_warnings(monitor.calibration),
        f"This log has {rate_hz:.0f} samples a second and the calibration's had {usual_hz:.0f}, "
        "so its thresholds may not suit. Calibrate at the rate that you watch at.",
    ]
