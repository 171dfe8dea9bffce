"""Teaches a calibration the false stops in some logs, and checks by replay that they have gone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from torquewatch.config.calibration import Calibration, load_calibration
from torquewatch.config.calibration_taught import forget, taught_of, with_taught
from torquewatch.config.calibration_work import LearnedWork, Taught
from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.hardware.logs.formats import LogLike
from torquewatch.hardware.logs.log import Log
from torquewatch.loading import CalibrationLike, RobotLike
from torquewatch.monitor.build.engine import Signals
from torquewatch.monitor.commission.calibrate.cells import MOST_TAUGHT_CELLS
from torquewatch.monitor.commission.calibrate.places import runs
from torquewatch.monitor.commission.calibrate.snags import (
    HEADROOMS,
    Snag,
    TeachingRefused,
    allow_for,
)
from torquewatch.monitor.core import Monitor
from torquewatch.monitor.kernel.allow.places import MAX_PLACES
from torquewatch.monitor.kernel.estimate.observer import Band
from torquewatch.monitor.permit.causes import BY_NAME, Cause
from torquewatch.offline.opening import listed, open_for
from torquewatch.offline.replaying import Replay, monitor_for, play
from torquewatch.records import Array, Event, EventKind, NoticeKind

__all__ = ["MAX_FORCE_N", "Teaching", "TeachingRefused", "forget", "teach"]

MAX_FORCE_N = 60.0
# A force is followed back from its stop for this long at most, while it is this near one.
LEAD_S, FAINT = 3.0, 0.3
PADDING_S = 0.08
# Stops with less time between them are one snag, which rang or came in jolts.
APART_S = 0.3
# A snag has begun, and has let go, at these shares of its peak.
BEGUN_SHARE, GONE_SHARE = 0.1, 0.5
# An arm that was left with this share of its speed was halted before it had passed the snag.
HALTED_SHARE = 0.2
TOO_MANY = "With so many false stops, calibrate again"
TRACED = ("t", "q", "travel", "external", "baseline", "nearness", "speed")


@dataclass(frozen=True)
class Teaching:
    """`taught` are the new places. They replace any older ones that they take in."""

    calibration: Calibration
    taught: list[Taught]
    warnings: list[str]


@dataclass(frozen=True)
class _Stop:
    """Samples of one log, by their numbers, since its times may go back."""

    rows: range
    start_s: float
    end_s: float
    tries: int = 0

    def meets(self, other: "_Stop") -> bool:
        reach = round(APART_S * len(self.rows) / max(self.end_s - self.start_s, APART_S / 100))
        return (
            other.rows.start <= self.rows.stop + reach
            and self.rows.start - reach <= other.rows.stop
        )


class TaughtLog:
    """One log, which is read again for each replay, so that its length does not matter.

    `set_thresholds` gives the opened log other thresholds, which then hold to its end.
    """

    def __init__(
        self,
        log: LogLike,
        number: int,
        robot: RobotLike,
        settings: Settings | None,
        set_thresholds: Callable[[Log], None] | None = None,
    ) -> None:
        self._set_thresholds = set_thresholds
        self._log, self._number, self._robot, self._settings = log, number, robot, settings
        self.name = ""
        self.stops: list[_Stop] = []
        self.monitor: Monitor
        self.replayed: Replay

    def stops_under(self, calibration: CalibrationLike) -> list[_Stop]:
        found: list[_Stop] = []

        def take(first: int, signals: Signals) -> None:
            stopping = 1 << Cause.COLLISION
            stopping |= self.monitor.settings.detection.stop_on_contact << Cause.CONTACT
            for rows in runs(signals.open_causes & stopping != 0):
                start_s, end_s = signals.t[rows][[0, -1]].tolist()
                stop = _Stop(range(first + rows.start, first + rows.stop), start_s, end_s)
                if found and 0 <= start_s - found[-1].end_s < APART_S:
                    stop = _joined(found.pop(), stop)
                found.append(stop)

        self._replay(calibration, take)
        return found

    def snags(self, untaught: Calibration) -> Iterator[Snag]:
        """They are measured without what was taught before, which would hide a part of them."""
        lead = round(LEAD_S / untaught.sample_period_s)
        kept: list[list[list[Array]]] = [[] for _ in self.stops]

        def take(first: int, signals: Signals) -> None:
            for stop, parts in zip(self.stops, kept, strict=True):
                start, end = stop.rows.start - lead - first, stop.rows.stop + lead - first
                if len(rows := signals[max(start, 0) : max(end, 0)]):
                    steady = rows.threshold[:, Band.STEADY]
                    parts.append([np.array(one) for one in (*(rows[n] for n in TRACED), steady)])

        if self.stops:
            self._replay(untaught, take)
        for stop, parts in zip(self.stops, kept, strict=True):
            seen = [np.concatenate(one) for one in zip(*parts, strict=True)]
            yield self._snag(stop, min(lead, stop.rows.start), seen)

    def _snag(self, stop: _Stop, stopped: int, seen: list[Array]) -> Snag:
        t, nearness, speed, n = seen[0], seen[5], seen[6], self.monitor.model.robot.n
        q, travel, external, baseline, threshold = (seen[k][:, :n] for k in (1, 2, 3, 4, 7))
        onset = np.flatnonzero(nearness[:stopped] < FAINT).max(initial=0)
        torque = np.nan_to_num(external - baseline[onset])
        weighed = torque / np.median(threshold, axis=0)
        during = weighed[stopped : stopped + len(stop.rows)]
        peak = during[np.linalg.norm(during, axis=1).argmax()]
        share = weighed @ peak / max(peak @ peak, 1e-12)
        # The model's own error may have been near a stop for long before the snag came.
        onset = np.flatnonzero(share[:stopped] < BEGUN_SHARE).max(initial=onset)
        released = stopped + len(stop.rows) - 1
        first = np.flatnonzero(t[:onset] <= t[onset] - PADDING_S).max(initial=0)
        last = released + int((t[released:] <= t[released] + PADDING_S).cumprod().sum())
        rows = first + np.flatnonzero(np.isfinite(q[first:last]).all(axis=1))
        has_halted = speed[released] < HALTED_SHARE * speed[stopped]
        is_cut_short = bool(has_halted or (last >= len(t) and share[-1] > GONE_SHARE))
        given = q[rows], travel[rows], torque[rows], threshold[rows]
        return Snag(self.name, stop.start_s, *given, stop.tries, is_cut_short)

    def _replay(self, calibration: CalibrationLike, take: Callable[[int, Signals], None]) -> None:
        count = 0

        def on_signals(signals: Signals) -> None:
            nonlocal count
            take(count, signals)
            count += len(signals)

        with open_for(self._log, self._robot, self._settings, self._number) as log:
            ignored = [NoticeKind.CALIBRATION]
            if self._set_thresholds:
                self._set_thresholds(log)
                ignored.append(NoticeKind.THRESHOLDS)
            self.name = log.name
            self.monitor = monitor_for(log, self._robot, calibration, self._settings)
            self.replayed = play(log, self.monitor, None, on_signals, ignored)


def teach(
    logs: LogLike | Iterable[LogLike],
    robot: RobotLike,
    calibration: CalibrationLike,
    settings: Settings | None = None,
    *,
    max_force_n: float = MAX_FORCE_N,
    only_at_s: float | None = None,
) -> Teaching:
    """Allow for each collision in the logs, or only for the one at a time of theirs."""
    taught_logs = [TaughtLog(log, k, robot, settings) for k, log in enumerate(listed(logs), 1)]
    return teach_logs(taught_logs, calibration, max_force_n, only_at_s)


def teach_logs(
    taught_logs: Sequence[TaughtLog],
    calibration: CalibrationLike,
    max_force_n: float,
    only_at_s: float | None,
) -> Teaching:
    if calibration is not None and not isinstance(calibration, Calibration):
        calibration = load_calibration(calibration)
    warnings = []
    for taught_log in taught_logs:
        taught_log.stops = [
            stop
            for stop in taught_log.stops_under(calibration)
            if only_at_s is None or stop.start_s - APART_S <= only_at_s <= stop.end_s + APART_S
        ]
        if (calibration := taught_log.monitor.calibration) is None:
            raise InputError("--calibration", "it is missing", "Name the one that is to be taught")
        warnings += taught_log.replayed.warnings
    assert isinstance(calibration, Calibration)
    known, taught = taught_of(calibration), calibration
    while any(taught_log.stops for taught_log in taught_logs):
        snags = [
            snag
            for taught_log in taught_logs
            for snag in taught_log.snags(with_taught(calibration, []))
        ]
        places = allow_for(snags, known, taught_logs[0].monitor.model, max_force_n)
        taught = with_taught(calibration, places)
        _check_room(taught)
        have_gone = [
            _have_gone(taught_log, taught, only_at_s is None) for taught_log in taught_logs
        ]
        if all(have_gone):
            warnings += [_cut_short(snag) for snag in snags if snag.is_cut_short]
            break
    if only_at_s is None:
        warnings += [text for taught_log in taught_logs for text in _other_stops(taught_log)]
    return Teaching(taught, [one for one in taught_of(taught) if one not in known], warnings)


def _joined(one: _Stop, other: _Stop) -> _Stop:
    rows = range(min(one.rows.start, other.rows.start), max(one.rows.stop, other.rows.stop))
    return _Stop(rows, min(one.start_s, other.start_s), max(one.end_s, other.end_s), one.tries)


def _check_room(calibration: Calibration) -> None:
    work = calibration.work or LearnedWork()
    if len(work.stations) + len(work.taught) >= MAX_PLACES:
        cause = f"that would make over {MAX_PLACES - 1} stations and taught places"
        raise TeachingRefused("teach", cause, TOO_MANY)
    if sum(max(len(place.cells), 1) for place in work.taught) > MOST_TAUGHT_CELLS:
        cause = f"the taught places would take over {MOST_TAUGHT_CELLS} cells of the memory"
        raise TeachingRefused("teach", cause, TOO_MANY)


def _have_gone(taught_log: TaughtLog, taught: Calibration, takes_new: bool) -> bool:
    """Note each stop that is left, for another try."""
    before = list(taught_log.stops)
    for left in taught_log.stops_under(taught):
        index = next((k for k, stop in enumerate(before) if stop.meets(left)), None)
        if index is not None:
            taught_log.stops[index] = replace(
                _joined(taught_log.stops[index], left), tries=before[index].tries + 1
            )
        elif takes_new:
            taught_log.stops.append(left)
    for stop in taught_log.stops:
        if stop.tries >= len(HEADROOMS):
            raise TeachingRefused(
                f"{taught_log.name} at {stop.start_s:.2f} s",
                "no force within the ceiling explains this stop, so it is a jolt or too strong",
                "Calibrate again with this log among the others",
            )
    return taught_log.stops == before


def _cut_short(snag: Snag) -> str:
    return (
        f"{snag.place}: the arm halts or the log ends before the snag is passed, so more is "
        "allowed for than was seen. If the arm stops there again, teach that stop too."
    )


def _other_stops(taught_log: TaughtLog) -> Iterator[str]:
    first: dict[str, Event] = {}
    for event in taught_log.replayed.events:
        if event.kind is not EventKind.CONTACT:
            first.setdefault(event.cause, event)
    for cause, event in first.items():
        advice = BY_NAME[cause].advice
        yield f"{taught_log.name}: {cause} at {event.start_s:.2f} s cannot be taught away. {advice}"
