"""Stores what the watcher reports. Only then are the watcher and the operator answered."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

from torquewatch.api.link.downlink import Downlink
from torquewatch.api.recording.calibrations import Calibrations
from torquewatch.api.store import events
from torquewatch.api.store.database import Database, StoreError
from torquewatch.config.adjustments import ADJUSTING
from torquewatch.errors import InputError
from torquewatch.link import Ack, Entry, RunInfo

RETRY_S = 1.0
KEPT_ENTRIES = 50_000
CATCHING_UP_S = 2.0


class EventWriter:
    """
    Attributes:
        problem: why entries wait in memory, if they do.
        changes: counts the changes to the store, so that a dashboard knows when to read it.
    """

    def __init__(
        self,
        info: RunInfo,
        database: Database,
        downlink: Downlink,
        calibrations: Calibrations,
        warn: Callable[[str], None],
    ) -> None:
        self.problem: str | None = None
        self.changes = 0
        self.on_stored: Callable[[], None] = lambda: None
        self._info, self._database, self._downlink, self._warn = info, database, downlink, warn
        self._calibrations = calibrations
        self._unstored: deque[Entry] = deque(maxlen=KEPT_ENTRIES)
        self._arrived, self._busy = asyncio.Event(), asyncio.Lock()

    def add(self, entries: list[Entry]) -> None:
        if entries:
            self._unstored.extend(entries)
            self._arrived.set()

    async def run(self) -> None:
        while await self._arrived.wait():
            self._arrived.clear()
            await self.flush()
            if self.problem:
                await asyncio.sleep(RETRY_S)
                self._arrived.set()

    async def flush(self) -> None:
        async with self._busy:
            if not (entries := list(self._unstored)):
                return
            try:
                await self._store(entries)
            except (StoreError, InputError) as error:
                if not self.problem:
                    self._warn(f"Events wait in memory, as they cannot be stored: {error}.")
                self.problem = str(error)
            else:
                self.problem, self.changes = None, self.changes + 1
                while self._unstored and self._unstored[0].serial <= entries[-1].serial:
                    self._unstored.popleft()
                self._downlink.send(Ack(entries[-1].serial))
                self.on_stored()
            self._downlink.answer(entries, self.problem)

    async def _store(self, entries: list[Entry]) -> None:
        done = [one.action.request for one in entries if one.action and not one.action.refusal]
        status, info = self._downlink.last_status, self._info
        # The newest is stored, since an entry that was sent again may be outdated.
        if status and any(request.notice.kind in ADJUSTING for request in done):
            deadline = time.monotonic() + CATCHING_UP_S
            while self._calibrations.lack(status.adjustments) and time.monotonic() < deadline:
                await asyncio.sleep(0.01)
            await asyncio.to_thread(self._calibrations.save, status.adjustments)
        await self._database.run(events.add, info.run, entries, info.settings.webhooks)
