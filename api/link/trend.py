"""Follows the arm over days, from what the watcher sends anyway, and warns of what has changed."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable
from datetime import date
from sqlite3 import Connection
from typing import NamedTuple

import msgspec
import numpy as np

from torquewatch.api.link.halts import HaltFinder
from torquewatch.api.link.outlook import Outlook
from torquewatch.api.recording.calibrations import Calibrations
from torquewatch.api.store import trend, warnings
from torquewatch.api.store.database import Database, StoreError
from torquewatch.api.store.trend import StoredDay
from torquewatch.errors import InputError
from torquewatch.link import Chunk, RunInfo, positions_of
from torquewatch.monitor.drift.changes import LEAST_READINGS, Change, survey
from torquewatch.monitor.drift.days import (
    Day,
    Halt,
    drifted_friction,
    shrunken_margins,
    slow_halts,
)
from torquewatch.monitor.drift.places import count_visits, usual_nearness
from torquewatch.monitor.drift.readings import Reader, Reading
from torquewatch.monitor.drift.zeros import fit_of
from torquewatch.records import EventKind, Trace, known

PERIOD_S = 900.0
# The recent readings are judged this often, and sooner while a stop waits for its explanation.
REVIEW_S, STOPPED_REVIEW_S = 60.0, 2.0
# What waits in memory while the store fails: a day of periods.
KEPT_UNSTORED = 96

Peak = tuple[float, tuple[float, ...]]


class Period(NamedTuple):
    """`peaks` has the highest nearness between each two checkpoints, and its pose."""

    day: str
    checksum: str
    readings: list[Reading]
    peaks: list[Peak]


class Trend:
    """Nothing here runs in the watcher. All that computes runs in a thread."""

    def __init__(
        self,
        info: RunInfo,
        database: Database,
        calibrations: Calibrations,
        outlook: Outlook,
        warn: Callable[[str], None],
    ) -> None:
        self.on_warning: Callable[[], None] = lambda: None
        self._info, self._database, self._calibrations = info, database, calibrations
        self._outlook, self._recent, self._warn = outlook, outlook.recent, warn
        self._n = len(info.arm.joints)
        self._reader = Reader(msgspec.json.decode(info.setup["layout"]), self._n)
        self._halt_finder = HaltFinder(self._n)
        self._periods: deque[Period] = deque(maxlen=KEPT_UNSTORED)
        self._halts: deque[tuple[int, Halt]] = deque(maxlen=KEPT_UNSTORED)
        self._spell: list[Chunk] = []
        self._peaks: list[Peak] = []
        self._began_at: float | None = None
        self._stored = self._reviewed = 0
        # What the last work showed, what the present stop shows, and what the days show.
        self._worked: list[Change] = []
        self._stopped: list[Change] = []
        self._drifted: list[Change] = []
        self._busy = asyncio.Lock()
        self._recent.start(info.calibration.checksum)
        outlook.is_outdated.set()

    def add(self, chunk: Chunk) -> None:
        if halt := self._halt_finder.add(chunk):
            self._halts.append(halt)
            self._outlook.is_outdated.set()
        self._spell.append(chunk)
        if not chunk.checkpoint:
            return
        spell, self._spell = self._spell, []
        if (checksum := chunk.checkpoint.calibration_checksum) != self._recent.checksum:
            self._end_period()
            self._recent.start(checksum)
            self._worked, self._stopped = [], []
        elif checksum and (reading := self._reader.read(chunk.checkpoint.memory)):
            self._began_at = chunk.ended_at if self._began_at is None else self._began_at
            self._recent.add(reading, armed=chunk.armed)
            self._note_peak([one for one in spell if one.armed or one.stop])
            if chunk.ended_at - self._began_at >= PERIOD_S:
                self._end_period()

    async def run(self) -> None:
        reviewed_at = time.monotonic()
        while True:
            wait_s = STOPPED_REVIEW_S if self._recent.is_stopped or self._stopped else REVIEW_S
            if self._outlook.is_outdated.is_set() or time.monotonic() - reviewed_at >= wait_s:
                await self.review()
                reviewed_at = time.monotonic()
            with contextlib.suppress(TimeoutError):
                # `wait_for` would lose a cancellation that comes together with the event.
                async with asyncio.timeout(STOPPED_REVIEW_S):
                    await self._outlook.is_outdated.wait()

    async def flush(self) -> None:
        self._end_period()
        async with self._busy:
            with contextlib.suppress(StoreError):
                await self._store()

    async def review(self) -> None:
        """While the store fails, all waits in memory. The event writer reports that failure."""
        async with self._busy:
            is_outdated = self._outlook.is_outdated.is_set() or self._periods or self._halts
            self._outlook.is_outdated.clear()
            has_moved, self._reviewed = self._recent.added != self._reviewed, self._recent.added
            checksum, is_stopped = self._recent.checksum, self._recent.is_stopped
            # A calibration that is not at hand has been replaced many times since.
            with contextlib.suppress(StoreError, InputError):
                if has_moved and checksum and (readings := self._recent.present()):
                    found = await asyncio.to_thread(self._changes_in, readings, checksum)
                    if checksum == self._recent.checksum:
                        self._stopped = found if is_stopped else []
                        self._worked = self._worked if is_stopped else found
                if is_outdated:
                    await self._store()
                    fit = checksum and fit_of(
                        await asyncio.to_thread(self._calibrations.__getitem__, checksum)
                    )
                    stored = await self._database.run(_history, fit or "")
                    await asyncio.to_thread(self._judge, *stored)
            if has_moved or is_outdated:
                present = {(one.code, one.joint): one for one in (*self._worked, *self._stopped)}
                await self._announce([*present.values(), *self._drifted])

    def _note_peak(self, spell: list[Chunk]) -> None:
        if packed := b"".join(one.traces for one in spell):
            nearness = np.nan_to_num(np.frombuffer(packed)[:: Trace.width(self._n)])
            samples = [item for one in spell for item in one.inputs if isinstance(item, bytes)]
            q = positions_of(samples[nearness.argmax()], self._n)
            if np.isfinite(q).all():
                self._peaks.append((float(nearness.max()), q))

    def _end_period(self) -> None:
        readings = self._recent.last(self._recent.added - self._stored)
        if self._recent.checksum and len(readings) >= LEAST_READINGS:
            day = date.today().isoformat()
            self._periods.append(Period(day, self._recent.checksum, readings, self._peaks))
        self._stored, self._peaks, self._began_at = self._recent.added, [], None
        self._outlook.is_outdated.set()

    async def _store(self) -> None:
        if halts := list(self._halts):
            await self._database.run(trend.add_halts, self._info.run, halts)
            for _ in halts:
                self._halts.popleft()
        while self._periods:
            with contextlib.suppress(InputError):
                day = await asyncio.to_thread(self._figures_of, self._periods[0])
                max_bytes = 1e6 * self._info.settings.black_box.max_mb
                await self._database.run(trend.add_period, day, max_bytes)
            self._periods.popleft()

    def _changes_in(self, readings: list[Reading], checksum: str) -> list[Change]:
        info = self._info
        return survey(readings, info.arm.chain, self._calibrations[checksum], info.settings).changes

    def _figures_of(self, period: Period) -> StoredDay:
        chain, calibration = self._info.arm.chain, self._calibrations[period.checksum]
        found = survey(period.readings, chain, calibration, self._info.settings)
        figures = Day([known(found.friction.round(3))], [round(found.new_share, 3)])
        if period.peaks:
            nearness, q = zip(*period.peaks, strict=True)
            count_visits(figures.visits, chain, q, nearness)
        return StoredDay(period.day, fit_of(calibration), figures)

    def _judge(self, days: list[Day], halts: list[Halt]) -> None:
        outlook, joints = self._outlook, self._info.arm.joints
        self._drifted = [
            *drifted_friction(days, joints),
            *shrunken_margins(days),
            *slow_halts(halts),
        ]
        last = days[-1] if days else Day()
        shares = zip(joints, known(last.usual_friction(self._n, 1)), strict=True)
        outlook.friction = {name: share for name, share in shares if share is not None}
        outlook.nearness = max(usual_nearness(last.visits).values(), default=None)
        outlook.halt_s = halts[-1].halt_s if halts else None

    async def _announce(self, changes: list[Change]) -> None:
        webhooks, now_s = self._info.settings.webhooks, time.time()
        receivers = [name for name, one in webhooks.items() if EventKind.FAULT in one.kinds]
        noted = [warnings.StoredWarning(0, now_s, change) for change in changes]
        if changes:
            with contextlib.suppress(StoreError):
                noted = await self._database.run(warnings.note, changes, now_s, receivers)
        shown = {one.id for one in self._outlook.warnings}
        self._outlook.warnings = noted
        for one in noted:
            if one.id not in shown:
                self._warn(one.change.message)
                self.on_warning()


def _history(db: Connection, fit: str) -> tuple[list[Day], list[Halt]]:
    return [one.figures for one in trend.days(db, fit)], trend.halts(db)
