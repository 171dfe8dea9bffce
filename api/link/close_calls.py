"""Finds the moments at which the arm came near a stop and went on."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Sequence

import numpy as np

from torquewatch.api.store import shift
from torquewatch.api.store.database import Database, StoreError
from torquewatch.api.store.shift import CloseCall
from torquewatch.link import Chunk, RunInfo, positions_of
from torquewatch.records import Trace, known

CLOSE = 0.5
# A peak counts once this long has passed without a higher one, and without a stop.
OUTCOME_S = 2.0
STORE_S = 0.5


class PeakFinder:
    def __init__(self, joints: Sequence[str]) -> None:
        self._joints, self._width = joints, Trace.width(len(joints))
        self._peak: CloseCall | None = None
        self._peak_at = self._to_beat = 0.0

    def add(self, chunk: Chunk) -> CloseCall | None:
        """Return the close call that is now known to have been one, if any is."""
        if not chunk.armed:
            self._peak, self._to_beat = None, 0.0
            return None
        found = None
        if self._peak and chunk.ended_at - self._peak_at >= OUTCOME_S:
            found, self._peak = self._peak, None
        if chunk.traces:
            nearness = np.frombuffer(chunk.traces)[:: self._width]
            highest = float(np.fmax.reduce(nearness, initial=0.0))
            if highest >= CLOSE and highest > self._to_beat:
                self._peak, self._peak_at = self._call(chunk), chunk.ended_at
                self._to_beat = highest
            elif highest < CLOSE and not self._peak:
                # Not before, so that a load which lasts is one call.
                self._to_beat = 0.0
        return found

    def _call(self, chunk: Chunk) -> CloseCall:
        trace = Trace.unpack(chunk.traces, len(self._joints))
        row = int(trace.nearness.argmax())
        sample = [item for item in chunk.inputs if isinstance(item, bytes)][row]
        return CloseCall(
            chunk=chunk.index,
            wall_s=time.time() - (time.monotonic() - chunk.ended_at),
            nearness=round(float(trace.nearness[row]), 4),
            joint=self._joints[trace.share[row].argmax()],
            force_n=round(float(trace.force_n[row]), 1),
            q=known(positions_of(sample, len(self._joints))),
        )


class CloseCalls:
    """While the store fails they wait in memory. The event writer reports that failure."""

    def __init__(self, info: RunInfo, database: Database) -> None:
        self._run, self._database, self._finder = info.run, database, PeakFinder(info.arm.joints)
        self._unstored: deque[CloseCall] = deque(maxlen=shift.LISTED)

    def add(self, chunk: Chunk) -> None:
        if call := self._finder.add(chunk):
            self._unstored.append(call)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(STORE_S)
            if calls := list(self._unstored):
                with contextlib.suppress(StoreError):
                    await self._database.run(shift.add_close_calls, self._run, calls)
                    while self._unstored and self._unstored[0].chunk <= calls[-1].chunk:
                        self._unstored.popleft()
