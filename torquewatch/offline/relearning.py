"""Calibrates from a running gateway's recordings, and tries the result beside the old calibration.

The service calls this in a helper process. It writes no file. Calibrations come and go packed.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from torquewatch.config.calibration import Calibration
from torquewatch.config.calibration_packing import packed, unpack_calibration
from torquewatch.config.learning import Comparison, Side, TrialStop
from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.hardware.logs.mcap_reader import McapLog
from torquewatch.link import MAX_CALIBRATION_BYTES
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.arm.urdf import parse_urdf
from torquewatch.monitor.build.engine import Signals
from torquewatch.monitor.commission.assess.forces import NEVER_N
from torquewatch.monitor.core import Monitor
from torquewatch.monitor.events.places import allowance, title
from torquewatch.monitor.setup.bounds import TooLooseError, bounds_for
from torquewatch.monitor.setup.in_force import InForce
from torquewatch.offline.changes import as_calibrated
from torquewatch.offline.commissioning import calibrate_loaded
from torquewatch.offline.opening import read_whole, recorded_settings
from torquewatch.offline.replaying import monitor_for
from torquewatch.records import (
    FROM_SOURCES,
    Array,
    Bounds,
    Event,
    EventKind,
    Notice,
    NoticeKind,
    Recording,
    State,
    ThresholdSet,
)

# A shorter piece of work has nothing to fit.
LEAST_PIECE_S = 2.0
# Causes that come this close together are one stop, as in shadow mode.
ONE_STOP_S = 0.5
RESET_EVERY = 100  # samples
LISTED_STOPS = 20
NOTABLY_MORE = 1.1
# What describes the work. A stop that was asked for, or a drive's fault, is no calibration's doing.
FOLLOWED = (FROM_SOURCES - {NoticeKind.SOURCE_FAULT, NoticeKind.DRIVE_FAULT}) | {
    NoticeKind.PAYLOAD,
    NoticeKind.ADOPT_PAYLOAD,
    NoticeKind.PROFILE,
}
START_WITH_IT = "If it is right, the gateway has to be started with it."

Span = tuple[float, float]


def fit(recordings: list[str], in_force: str | None, left_out: Sequence[Span]) -> str:
    """Return the candidate. `left_out` are times at which something may have touched the arm."""
    previous = unpack_calibration(in_force) if in_force else None
    loaded = read_whole(recordings, *_cell_of(recordings[0]))
    # What the settings leave open, the calibration in force supplies. Its successor needs that.
    loaded = as_calibrated(loaded, previous) if previous else loaded
    marked = [_without(one, left_out) for one in loaded.recordings]
    usable = [k for k, one in enumerate(marked) if _untouched_s(one) >= LEAST_PIECE_S]
    if not usable:
        remedy = "If the calibration in force cannot run this work, learn it in shadow mode"
        raise InputError("work", "all of it was too near a stop", remedy)
    logs, kept = [loaded.logs[k] for k in usable], [marked[k] for k in usable]
    return packed(calibrate_loaded(replace(loaded, logs=logs, recordings=kept), previous))


def compare(
    recordings: list[str],
    in_force: str | None,
    candidate: str,
    started_with: str | None,
    thresholds: ThresholdSet | None,
) -> Comparison:
    """Replay both under the operators' own `thresholds`, and within the bounds of this run."""
    robot, settings = _cell_of(recordings[0])
    old, basis = (unpack_calibration(one) if one else None for one in (in_force, started_with))
    new = unpack_calibration(candidate)
    start = InForce.of(robot, basis, settings, has_velocity=True)

    def bounds_of(calibration: Calibration | None) -> Bounds | None:
        return bounds_for(InForce.of(robot, calibration, settings, has_velocity=True), start)

    bounds, unusable = None, None
    try:
        bounds = bounds_of(new)
    except TooLooseError as error:
        unusable = f"{error.cause[0].upper()}{error.cause[1:]}. {START_WITH_IT}"
    taken_up = InForce.of(robot, new, settings, True, bounds)
    ceilings = taken_up.ceilings
    if thresholds and (refusal := ceilings.refuse_thresholds(thresholds)):
        unusable = unusable or f"The thresholds in force do not suit it. {refusal}"
    if len(candidate) > MAX_CALIBRATION_BYTES:
        unusable = f"It is too large to be taken up in a run. {START_WITH_IT}"
    then = _try(recordings, robot, old, bounds_of(old), thresholds)
    now = _try(recordings, robot, new, bounds, thresholds and ceilings.cut(thresholds))
    stops = sorted(_paired(then.stops, now.stops), key=lambda one: one.at_s)
    warnings = [*_warnings(then.side, now.side, stops), *_touches(new)]
    places = [f"At the {title(place)}. {allowance(place)}" for place in taken_up.places]
    listed = stops[:LISTED_STOPS]
    return Comparison(then.seconds, then.side, now.side, listed, warnings, unusable, places)


@dataclass
class _Stop:
    start_s: float
    end_s: float
    message: str

    def meets(self, other: "_Stop") -> bool:
        return max(self.start_s, other.start_s) <= min(self.end_s, other.end_s) + ONE_STOP_S


@dataclass(frozen=True)
class _Tried:
    side: Side
    stops: list[_Stop]
    seconds: float


def _cell_of(recording: str) -> tuple[Robot, Settings]:
    with McapLog(Path(recording)) as log:
        settings = recorded_settings(log)
        base, tip, count = settings.robot.base, settings.robot.tip, log.joint_count
        robot = parse_urdf(log.setup["urdf"], log.name, base=base, tip=tip, joint_count=count)
    return robot, settings


def _without(recording: Recording, spans: Sequence[Span]) -> Recording:
    contact = np.zeros(len(recording), bool) if recording.contact is None else recording.contact
    for start_s, end_s in spans:
        contact = contact | ((recording.t >= start_s) & (recording.t <= end_s))
    return replace(recording, contact=contact)


def _untouched_s(recording: Recording) -> float:
    assert recording.contact is not None
    return float(np.diff(recording.t)[~recording.contact[1:]].sum())


def _try(
    recordings: list[str],
    robot: Robot,
    calibration: Calibration | None,
    bounds: Bounds | None,
    thresholds: ThresholdSet | None,
) -> _Tried:
    forces, stops, seconds = list[Array](), list[_Stop](), 0.0
    worst_n = list[float]()
    for path in recordings:
        with McapLog(Path(path)) as log:
            assert log.checkpoint
            log.checkpoint = replace(log.checkpoint, thresholds=thresholds, bounds=bounds)
            monitor = monitor_for(log, robot, calibration, None)
            monitor.forget_stopping_forces()
            events, first_s, last_s = _shadow(log, monitor, forces)
        worst_n += [stated.worst] if (stated := monitor.stopping_forces) else []
        for event in events:
            end_s = last_s if event.end_s is None else event.end_s
            start_s, end_s = (seconds + max(t - first_s, 0.0) for t in (event.start_s, end_s))
            stop = _Stop(start_s, end_s, event.message)
            if stops and stops[-1].meets(stop):
                stops[-1].end_s = max(stops[-1].end_s, stop.end_s)
            else:
                stops.append(stop)
        seconds += last_s - first_s
    stated_n = np.concatenate([np.empty(0), *forces])
    push_n = calibration.report.sensitivity.sudden_at_tool_n if calibration else math.inf
    side = Side(
        checksum=calibration.checksum if calibration else None,
        stops=len(stops),
        median_n=_known(np.median(stated_n)) if len(stated_n) else None,
        worst_n=_known(max(worst_n, default=math.inf)),
        push_n=_known(push_n) if push_n < NEVER_N else None,
        not_ready=(calibration.report.not_ready or []) if calibration else [],
    )
    return _Tried(side, stops, round(seconds, 1))


def _shadow(
    log: McapLog, monitor: Monitor, forces: list[Array]
) -> tuple[list[Event], float, float]:
    """Return the events that stop the arm, and the log's first and last time.

    The latch is cleared as in shadow mode, since a stop would end the program's profiles.
    """

    def note(signals: Signals) -> None:
        is_watched = (signals["settled"] > 0) & (signals["muted"] == 0)
        forces.append(np.array(signals["stopping_force_n"][is_watched]))

    # Only the calibration in force inherits these from the checkpoint, and they are not its doing.
    inherited = {one.number for one in monitor.lasting if one.kind is EventKind.FAULT}
    events, times = dict[int, Event](), list[float]()
    for block in log.blocks():
        if isinstance(block, Notice):
            if block.kind in FOLLOWED:
                monitor.apply(block)
            continue
        finite = block.t[np.isfinite(block.t)]
        times += [*finite[:1].tolist(), *finite[-1:].tolist()]
        for start in range(0, len(block), RESET_EVERY):
            monitor.run(block[start : start + RESET_EVERY], note)
            if monitor.state is State.STOPPED:
                monitor.reset()
        changed = monitor.take_events()
        events.update((one.number, one) for one in changed if one.number not in inherited)
    contact_stops = monitor.settings.detection.stop_on_contact
    stops = [one for one in events.values() if contact_stops or one.kind is not EventKind.CONTACT]
    return stops, min(times, default=0.0), max(times, default=0.0)


def _known(force_n: float) -> float | None:
    return round(float(force_n), 1) if math.isfinite(force_n) else None


def _paired(then: list[_Stop], now: list[_Stop]) -> Iterator[TrialStop]:
    for stop in then:
        is_shared = any(map(stop.meets, now))
        yield TrialStop(round(stop.start_s, 1), "both" if is_shared else "in_force", stop.message)
    for stop in now:
        if not any(map(stop.meets, then)):
            yield TrialStop(round(stop.start_s, 1), "candidate", stop.message)


def _warnings(old: Side, new: Side, stops: list[TrialStop]) -> Iterator[str]:
    for what, then_n, now_n in (
        ("A slow squeeze typically takes", old.median_n, new.median_n),
        ("At worst a squeeze takes", old.worst_n, new.worst_n),
        ("A sudden push typically takes", old.push_n, new.push_n),
    ):
        if then_n and now_n and now_n > max(NOTABLY_MORE * then_n, then_n + 1):
            yield f"The candidate is looser. {what} {now_n:.0f} N in place of {then_n:.0f} N."
    if lost := sum(stop.by == "in_force" for stop in stops):
        yield (
            f"The candidate would not make {lost} of the present calibration's stops. "
            "Apply it only if nothing touched the arm at those times."
        )
    if new.stops:
        yield (
            f"The candidate would have stopped the arm {_times(new.stops)}. "
            "If nothing touched the arm then, learn again for longer."
        )


def _touches(candidate: Calibration) -> Iterator[str]:
    if touches := candidate.report.touches:
        yield (
            f"Something seemed to touch the arm {_times(len(touches))} in the recording. "
            "That was not learned, so the like will stop the arm."
        )


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count} times"
