"""Keeps the seconds around each event, from a checkpoint on, so that they replay exactly."""

import asyncio
import contextlib
import itertools
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from pathlib import Path

from torquewatch.api.link.event_writer import EventWriter
from torquewatch.api.recording.calibrations import Calibrations
from torquewatch.api.recording.recorder import start_after
from torquewatch.api.store import recordings, room
from torquewatch.api.store.database import Database, StoreError
from torquewatch.errors import InputError
from torquewatch.files import sync_folder
from torquewatch.link import CHECKPOINT_S, Chunk, RunInfo

# An event shares an open box if at least this share of the time after is left in it.
SHARED_PART = 0.25
# A disk that cannot keep up must not fill the memory.
MAX_WAITING = 8


@dataclass
class Box:
    """`numbers` are its events, and `chunks` start with one that ends in a checkpoint."""

    chunks: list[Chunk]
    ends_at: float
    is_stop: bool = False
    numbers: list[int] = field(default_factory=list)


class Cutter:
    """Cuts boxes out of the stream of chunks."""

    def __init__(self, before_s: float, after_s: float) -> None:
        self._before_s, self._after_s = before_s, after_s
        self._recent: deque[Chunk] = deque()
        self._open: list[Box] = []
        self._newest = 0

    def add(self, chunk: Chunk) -> list[Box]:
        """Return the boxes that are complete."""
        done = []
        if self._recent and chunk.index != self._recent[-1].index + 1:
            done = self.finish()
            self._recent.clear()
        for box in self._open:
            box.chunks.append(chunk)
        self._recent.append(chunk)
        while self._recent[0].ended_at < chunk.ended_at - self._before_s - 1.5 * CHECKPOINT_S:
            self._recent.popleft()
        for event in chunk.events:
            if event.number > self._newest and event.end_s is None:
                self._newest = event.number
                self._take(event.number, chunk)
        done += [box for box in self._open if box.ends_at <= chunk.ended_at]
        self._open = [box for box in self._open if box.ends_at > chunk.ended_at]
        return done

    @property
    def recent(self) -> list[Chunk]:
        """The last seconds, from the first checkpoint in them."""
        return list(itertools.dropwhile(lambda one: not one.checkpoint, self._recent))

    def finish(self) -> list[Box]:
        boxes, self._open = self._open, []
        return boxes

    def _take(self, number: int, chunk: Chunk) -> None:
        stops, ends_at = number == chunk.stop, chunk.ended_at + self._after_s
        box = self._open[-1] if self._open else None
        fits = box and (
            not box.is_stop if stops else box.ends_at - chunk.ended_at > SHARED_PART * self._after_s
        )
        if not (box and fits):
            if len(lead_in := self.recent) < 2:
                return
            self._open.append(box := Box(lead_in, ends_at))
        box.numbers.append(number)
        if stops:
            box.is_stop, box.ends_at = True, ends_at


class BlackBox:
    def __init__(
        self,
        info: RunInfo,
        database: Database,
        event_writer: EventWriter,
        calibrations: Calibrations,
        warn: Callable[[str], None],
    ) -> None:
        self.folder = Path(info.state_dir) / "recordings"
        self._info, self._database, self._event_writer, self._warn = (
            info,
            database,
            event_writer,
            warn,
        )
        self._settings, self._calibrations = info.settings.black_box, calibrations
        self._cutter = Cutter(self._settings.before_s, self._settings.after_s)
        self._waiting: asyncio.Queue[Box] = asyncio.Queue()

    def add(self, chunk: Chunk) -> None:
        for box in self._cutter.add(chunk):
            if box.is_stop or self._waiting.qsize() < MAX_WAITING:
                self._waiting.put_nowait(box)

    async def run(self) -> None:
        with contextlib.suppress(StoreError):
            await self._database.run(recordings.reconcile, self.folder)
        while True:
            try:
                await self._save(await self._waiting.get())
            except (StoreError, InputError, OSError) as error:
                self._warn(f"A black box could not be saved: {error}.")
            self._waiting.task_done()

    async def make_room(self) -> None:
        await self._database.run(room.trim, self.folder, self._settings.max_mb * 1e6)

    async def flush(self) -> None:
        for box in self._cutter.finish():
            self._waiting.put_nowait(box)
        await self._waiting.join()

    @contextlib.asynccontextmanager
    async def present(self) -> AsyncIterator[Path | None]:
        """Give a recording of the last seconds for a while, or None if none can be made."""
        chunks, path, written = self._cutter.recent, self.folder / "present.part", False
        try:
            if any(chunk.traces for chunk in chunks[1:]):
                with contextlib.suppress(InputError, OSError):
                    await asyncio.to_thread(self._write, chunks, path)
                    written = True
            yield path if written else None
        finally:
            with contextlib.suppress(OSError):
                path.unlink()

    async def _save(self, box: Box) -> None:
        database, run = self._database, self._info.run
        await self._event_writer.flush()
        if await database.run(recordings.is_recorded, run, box.numbers[-1]):
            return  # By the service before this one.
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        path = self.folder / f"{stamp}-{run[:6]}-{box.numbers[0]}.mcap"
        await asyncio.to_thread(self._store, box.chunks, path)
        await database.run(recordings.add, path, run, box.numbers, is_stop=box.is_stop)
        await self.make_room()
        self._event_writer.changes += 1

    def _write(self, chunks: list[Chunk], path: Path) -> None:
        self.folder.mkdir(exist_ok=True)
        writer = start_after(chunks[0], path, self._info, self._calibrations)
        with contextlib.closing(writer):
            for chunk in chunks[1:]:
                writer.add(chunk.inputs, chunk.events, chunk.traces)

    def _store(self, chunks: list[Chunk], path: Path) -> None:
        draft = path.with_suffix(".part")
        try:
            self._write(chunks, draft)
            draft.replace(path)
            sync_folder(self.folder)
        finally:
            draft.unlink(missing_ok=True)
