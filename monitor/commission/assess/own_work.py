"""What a calibration makes of its own recordings, with their stations and profiles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from torquewatch.config.calibration import Calibration
from torquewatch.config.settings import Settings
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.build.engine import Signals
from torquewatch.monitor.core import Monitor
from torquewatch.monitor.kernel.allow.constants import MOST_STATED_N
from torquewatch.records import Array, Event, EventKind, Recording, StoppingForces

# Work that a ceiling of this share would stop leaves too little for a part that is a bit tight.
NEAR_SHARE = 0.85


@dataclass(frozen=True)
class OwnWork:
    """`forces` is of all recordings, and its worst is in the one named `worst_in`.

    Attributes:
        at_ceiling: the stops that only the ceiling makes, each with its recording's name.
        near_ceiling: those that it would make at `NEAR_SHARE` of its height.
    """

    forces: StoppingForces | None
    worst_in: str
    ceiling_n: float
    at_ceiling: list[tuple[str, Event]]
    near_ceiling: list[tuple[str, Event]]


def replay_own_work(
    recordings: Sequence[Recording], robot: Robot, calibration: Calibration, settings: Settings
) -> OwnWork:
    ceiling_n, stated = settings.detection.ceiling_n, list[Array]()

    def note(signals: Signals) -> None:
        is_watched = (signals["settled"] > 0) & (signals["muted"] == 0)
        stated.append(np.stack([signals["stopping_force_n"], signals["dt"]])[:, is_watched])

    def replayed(
        recording: Recording, under_n: float, on_signals: Callable[[Signals], None] | None = None
    ) -> Monitor:
        detection = msgspec.structs.replace(settings.detection, ceiling_n=under_n)
        changed = msgspec.structs.replace(settings, detection=detection)
        monitor = Monitor(robot, calibration, changed, has_velocity=recording.dq is not None)
        monitor.run(recording, on_signals)
        return monitor

    each, at_ceiling, near_ceiling = [], [], []
    for one in recordings:
        monitor = replayed(one, ceiling_n, note)
        if forces := monitor.stopping_forces:
            each.append((one.name, forces))
        if near := _collisions(replayed(one, NEAR_SHARE * ceiling_n)):
            anyway = _collisions(replayed(one, MOST_STATED_N))
            at_ceiling += [(one.name, stop) for stop in _beyond(_collisions(monitor), anyway, one)]
            near_ceiling += [(one.name, stop) for stop in _beyond(near, anyway, one)]
    if not each:
        return OwnWork(None, "", ceiling_n, at_ceiling, near_ceiling)
    worst_in, worst = max(each, key=lambda named: named[1].worst)
    force_n, dt = np.hstack(stated)
    order = force_n.argsort()
    median_n = float(force_n[order][np.searchsorted(dt[order].cumsum(), dt.sum() / 2)])
    whole = replace(worst, median=round(median_n, 1), watched_s=float(dt.sum()), warning=None)
    return OwnWork(whole, worst_in, ceiling_n, at_ceiling, near_ceiling)


def _collisions(monitor: Monitor) -> list[Event]:
    latest = {event.number: event for event in monitor.take_events()}
    return [event for event in latest.values() if event.kind is EventKind.COLLISION]


def _beyond(stops: list[Event], anyway: list[Event], recording: Recording) -> list[Event]:
    """Return the stops that overlap none of those that come `anyway`, as a touch's does."""

    def end_s(event: Event) -> float:
        return float(recording.t[-1]) if event.end_s is None else event.end_s

    return [
        stop
        for stop in stops
        if not any(old.start_s <= end_s(stop) and stop.start_s <= end_s(old) for old in anyway)
    ]
