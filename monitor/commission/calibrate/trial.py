"""Tries a calibration on recordings that it has not seen: as they are, and with pushes planted."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from torquewatch.config.calibration import Calibration
from torquewatch.config.calibration_report import PlantedPushes
from torquewatch.config.settings import Settings
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.arm.statics import torque_per_tool_wrench
from torquewatch.monitor.build.engine import Signals
from torquewatch.monitor.commission.calibrate.rehearsal import Span
from torquewatch.monitor.core import Monitor
from torquewatch.monitor.kernel.estimate.observer import Band
from torquewatch.monitor.stored import LAYOUT
from torquewatch.records import Array, Event, EventKind, Recording

# The monitor has found its load and its friction by then.
LEAD_IN_S = 40.0
PUSHES, PUSHES_APART_S, PUSH_N_S = 60, 2.0, 200.0
# A fault of the data is no matter of the calibration.
NO_STOPS = (EventKind.CONTACT, EventKind.FAULT)


class Stop(NamedTuple):
    """`strength` is the most that the steady band reached meanwhile, in thresholds."""

    recording: Recording
    event: Event
    strength: float


@dataclass
class Trial:
    """`pushes_n` is the force at which each planted push stopped the arm, or infinity."""

    stops: list[Stop] = field(default_factory=list)
    pushes_n: list[float] = field(default_factory=list)

    @property
    def planted(self) -> PlantedPushes:
        found = [force_n for force_n in self.pushes_n if force_n < np.inf]
        median_n, most_n = np.quantile(found or [0.0], [0.5, 0.9]).round(1).tolist()
        count = len(self.pushes_n)
        return PlantedPushes(
            count=count, missed=count - len(found), median_n=median_n, nine_in_ten_n=most_n
        )


def tried(
    turns: Iterable[tuple[Calibration, Sequence[Span]]],
    recordings: Sequence[Recording],
    robot: Robot,
    settings: Settings,
) -> Trial:
    """Each turn has a calibration, and the parts of the recordings that it was made without."""
    trial, rng = Trial(), np.random.default_rng(0)
    every = sum(map(len, recordings)) // PUSHES
    for calibration, spans in turns:
        per_s = 1 / calibration.sample_period_s
        for index, rows in spans:
            log = recordings[index]
            monitor, twin = (
                Monitor(robot, calibration, settings, has_velocity=log.dq is not None)
                for _ in range(2)
            )
            monitor.run(log[max(0, rows.start - round(LEAD_IN_S * per_s)) : rows.start])
            earlier = max((event.number for event in monitor.take_events()), default=0)
            stride, shares = max(every, round(PUSHES_APART_S * per_s)), list[Array]()
            for start in range(rows.start, rows.stop, stride):
                end = min(start + stride, rows.stop)
                shares += _watched(monitor, log[start:end])
                pushed = log[end : end + round(per_s * settings.detection.ceiling_n / PUSH_N_S) + 1]
                if len(pushed) > 1 and (pushed.contact is None or not pushed.contact.any()):
                    trial.pushes_n += _planted(monitor, twin, pushed, rng.normal(size=3))
            events = {event.number: event for event in monitor.take_events()}
            t, share = np.hstack(shares)
            for event in events.values():
                if event.number > earlier and event.kind not in NO_STOPS:
                    during = (t >= event.start_s) & (t <= (event.end_s or np.inf))
                    trial.stops.append(Stop(log, event, share[during].max(initial=0.0)))
    order = {id(log): index for index, log in enumerate(recordings)}
    trial.stops.sort(key=lambda stop: (order[id(stop.recording)], stop.event.start_s))
    return trial


def _watched(monitor: Monitor, log: Recording) -> list[Array]:
    """Return the times, and the steady band in thresholds."""
    blocks, n = [], monitor.model.robot.n

    def keep(seen: Signals) -> None:
        steady = np.abs(seen.residual[:, Band.STEADY, :n])
        shares = steady / seen.threshold[:, Band.STEADY, :n].clip(1e-9)
        blocks.append(np.array([seen.t, np.nan_to_num(shares).max(axis=1)]))

    monitor.run(log, keep)
    return blocks


def _planted(monitor: Monitor, twin: Monitor, log: Recording, way: Array) -> Iterator[float]:
    """Yield nothing where a push would not show, or the arm is already being stopped."""
    force_n = PUSH_N_S * (log.t - log.t[0])
    is_whole = force_n[-1] > 0.9 * monitor.settings.detection.ceiling_n
    if monitor.lasting or not (monitor.sees and is_whole and np.isfinite(log.q).all()):
        return
    levers = torque_per_tool_wrench(monitor.model.robot, log.q, monitor.payload.centre_m)[..., :3]
    twin.restore(monitor.checkpoint(), LAYOUT)
    twin.run(replace(log, tau=log.tau - force_n[:, None] * (levers @ way) / np.linalg.norm(way)))
    starts_s = [event.start_s for event in twin.take_events() if event.kind is EventKind.COLLISION]
    yield PUSH_N_S * (min(starts_s, default=np.inf) - log.t[0])
