"""Records the work, has a candidate fitted and tried, and keeps it until someone decides.

The watcher has no part in this, and knows nothing of it until the candidate is applied.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import msgspec

from torquewatch.api.learning.background import in_background
from torquewatch.api.learning.shelf import TRIAL, WORK, Shelf
from torquewatch.api.learning.tape import Tape
from torquewatch.api.link.downlink import Downlink, NoAnswerError
from torquewatch.api.recording.calibrations import Calibrations
from torquewatch.api.store import events
from torquewatch.api.store.database import Database, StoreError
from torquewatch.config.calibration import Calibration
from torquewatch.config.calibration_packing import packed
from torquewatch.config.learning import (
    LEAST_MINUTES,
    MOST_MINUTES,
    UNDER_WAY,
    Comparison,
    Learning,
    Phase,
    StoredLearning,
    deciding,
)
from torquewatch.digests import sha256_of
from torquewatch.errors import InputError
from torquewatch.link import Chunk, RunInfo, Status

WORKER = "torquewatch.offline.relearning"
# A squeeze has been building up for a while before it stops the arm.
AROUND_A_STOP_S = 3.0
# A disk that cannot keep up must not fill the memory. The tape sees the gap.
MAX_WAITING = 60
MARKED_EVENTS = 1000
DOING: dict[Phase, str] = {
    "recording": "Recording the work",
    "calibrating": "Calibrating on that work",
    "trying": "Trying the candidate on further work",
    "comparing": "Comparing the two calibrations",
}
PROTECTED = "The calibration in force still protects the arm."
UNPROTECTED = "This is shadow mode, so nothing stops the arm."
TRIED = "The candidate has been tried. Nothing has changed yet."
BUSY = "Learning is under way already."
UNDECIDED = "A candidate is waiting. Apply it or discard it first."
NO_CANDIDATE = "There is no such candidate. Look at how learning stands."
OUTDATED = "The calibration, the limits or the settings have changed since. Learn again."
NOT_READY = "It is not ready, so it cannot replace a calibration that is."

Result = TypeVar("Result")


class Learner:
    """A method that returns text says why it refused.

    Attributes:
        on_change: is called with the sentence of each new phase.
    """

    def __init__(
        self, info: RunInfo, downlink: Downlink, database: Database, calibrations: Calibrations
    ) -> None:
        self.on_change: Callable[[str], None] = lambda _: None
        self._info, self._downlink, self._database = info, downlink, database
        self._calibrations, self._shelf = calibrations, Shelf(Path(info.state_dir))
        self._stored = self._shelf.recover()
        # One thread, so that clearing up comes after a write that is still going on.
        self._disk = ThreadPoolExecutor(1, "learning")
        self._task: asyncio.Task[None] | None = None
        self._tape: Tape | None = None
        self._batch: list[Chunk] = []
        self._batches: asyncio.Queue[list[Chunk]] = asyncio.Queue()

    @property
    def state(self) -> Learning:
        learning, tape = self._stored.learning, self._tape
        if tape and learning.phase in UNDER_WAY:
            waiting = f" It waits, as {tape.pause}." if tape.pause else ""
            done_s = round(min(tape.done_s, tape.wanted_s), 1)
            sentence = learning.sentence + waiting
            return replace(learning, sentence=sentence, done_s=done_s, wanted_s=tape.wanted_s)
        if not (comparison := learning.comparison):
            return learning
        status = self._downlink.last_status
        checksum = comparison.candidate.checksum
        if status and status.calibration.checksum == checksum:
            return Learning("applied", f"The candidate {checksum} is in force.", 0, 0, comparison)
        if learning.phase == "applied":
            return Learning()
        return replace(learning, objection=self._objection(comparison))

    def add(self, chunk: Chunk) -> None:
        if self._tape:
            self._batch.append(chunk)
            if chunk.checkpoint:
                batch, self._batch = self._batch, []
                if self._batches.qsize() < MAX_WAITING:
                    self._batches.put_nowait(batch)

    def start(self, minutes: float, trial_minutes: float) -> str | None:
        if not all(LEAST_MINUTES <= one <= MOST_MINUTES for one in (minutes, trial_minutes)):
            return f"A recording or a trial takes {LEAST_MINUTES:g} to {MOST_MINUTES:g} minutes."
        state = self.state
        if state.phase in UNDER_WAY:
            return BUSY
        if state.phase == "tried" and not state.objection:
            return UNDECIDED
        self._enter("recording")
        self._task = asyncio.create_task(self._learn(60 * minutes, 60 * trial_minutes))
        return None

    async def discard(self) -> None:
        await self.end()
        self._set(StoredLearning(), "Learning is discarded, and nothing has changed.")
        await self._on_disk(self._shelf.clear)

    async def end(self) -> None:
        while (task := self._task) and not task.done():
            task.cancel()
            await asyncio.wait([task])

    async def candidate(self) -> Calibration | None:
        """Return the one that has been tried."""
        if comparison := self.state.comparison:
            with contextlib.suppress(InputError):
                found = await self._on_disk(self._shelf.candidate)
                return found if found.checksum == comparison.candidate.checksum else None
        return None

    async def approved(self, checksum: str) -> tuple[Calibration, str] | str:
        """Return the candidate and the checksum that it is to replace, or why it may not."""
        found, state = await self.candidate(), self.state
        if not (found and state.comparison and found.checksum == checksum):
            return NO_CANDIDATE
        replaces = checksum if state.phase == "applied" else state.comparison.in_force.checksum
        return state.objection or (found, replaces or "")

    async def note_applied(self) -> None:
        if (state := self.state).phase == "applied":
            self._set(replace(self._stored, learning=state), state.sentence)
            # Without this note it would be offered again after a later change, and be refused.
            with contextlib.suppress(InputError):
                await self._on_disk(self._shelf.note, self._stored)

    async def _learn(self, work_s: float, trial_s: float) -> None:
        try:
            await self._on_disk(self._shelf.begin)
            candidate, stored = await self._fit_and_try(work_s, trial_s)
            await self._on_disk(self._shelf.finish, candidate, stored)
        except (InputError, OSError, StoreError, NoAnswerError) as error:
            await self._on_disk(self._shelf.clear)
            failed = Learning("failed", f"Nothing was learned or changed. {_in_words(error)}")
            stored = StoredLearning(learning=failed)
        self._set(stored, stored.learning.sentence)

    async def _fit_and_try(self, work_s: float, trial_s: float) -> tuple[str, StoredLearning]:
        began_s = time.time()
        work = await self._record(WORK, work_s)
        self._enter("calibrating")
        spans = [(t, t) for t in work.stops_s] + await self._marked_real(began_s)
        left_out = [(start - AROUND_A_STOP_S, end + AROUND_A_STOP_S) for start, end in spans]
        checksum = self._status.calibration.checksum
        old = await self._packed(checksum)
        candidate = await in_background(f"{WORKER}:fit", _paths(work), old, left_out)
        self._enter("trying")
        trial = await self._record(TRIAL, trial_s)
        self._enter("comparing")
        changed, conditions = self._status.adjustments, self._conditions(checksum)
        basis = await self._packed(changed.calibration_basis) if changed.calibration else old
        comparison = await in_background(
            f"{WORKER}:compare", _paths(trial), old, candidate, basis, changed.thresholds
        )
        tried = Learning("tried", TRIED, comparison=comparison)
        return candidate, StoredLearning(learning=tried, conditions=conditions)

    async def _record(self, name: str, seconds: float) -> Tape:
        tape = Tape(self._shelf.folder / name, seconds, self._info, self._calibrations)
        self._tape, self._batch, self._batches = tape, [], asyncio.Queue()
        try:
            while not tape.is_complete:
                await self._on_disk(tape.write, await self._batches.get())
        finally:
            self._tape, self._batch, self._batches = None, [], asyncio.Queue()
            self._disk.submit(tape.abandon)
        return tape

    async def _marked_real(self, since_s: float) -> list[tuple[float, float]]:
        page = events.Page(MARKED_EVENTS, since_s=since_s)
        marked = [one.event for one in await self._database.run(events.page, page, None, "real")]
        return [(one.start_s, math.inf if one.end_s is None else one.end_s) for one in marked]

    async def _packed(self, checksum: str | None) -> str | None:
        if checksum is None:
            return None
        return await self._on_disk(lambda: packed(self._calibrations[checksum]))

    @property
    def _status(self) -> Status:
        if (status := self._downlink.last_status) is None:
            raise NoAnswerError("The watcher is silent.")
        return status

    def _conditions(self, checksum: str | None) -> str:
        status = self._status
        given = deciding(self._info.settings), status.adjustments.model_hash, status.thresholds
        text = msgspec.json.encode([checksum, *given], order="sorted")
        return sha256_of(text)[:16]

    def _objection(self, comparison: Comparison) -> str | None:
        if (status := self._downlink.last_status) is None:
            return "The watcher is silent."
        if self._stored.conditions != self._conditions(status.calibration.checksum):
            return OUTDATED
        old, new = comparison.in_force, comparison.candidate
        if new.not_ready and old.checksum and not old.not_ready:
            return NOT_READY
        return comparison.unusable

    def _enter(self, phase: Phase) -> None:
        sentence = f"{DOING[phase]}. {UNPROTECTED if self._info.shadow else PROTECTED}"
        self._set(StoredLearning(learning=Learning(phase, sentence)), sentence)

    def _set(self, stored: StoredLearning, sentence: str) -> None:
        self._stored = stored
        self.on_change(sentence)

    async def _on_disk(self, job: Callable[..., Result], *args: object) -> Result:
        return await asyncio.shield(asyncio.wrap_future(self._disk.submit(job, *args)))


def _paths(tape: Tape) -> list[str]:
    return list(map(str, tape.pieces))


def _in_words(error: Exception) -> str:
    """For the dashboard too, so it names no path and no command."""
    if isinstance(error, InputError):
        remedy = "" if "`" in error.remedy or "--" in error.remedy else f" {error.remedy}."
        return f"The trouble: {error.cause}.{remedy}"
    if isinstance(error, ChildProcessError):
        return "Its process ended early. If memory ran out, record fewer minutes."
    if isinstance(error, OSError):
        return f"The recording could not be stored ({error.strerror}). Make room on the gateway."
    return "The events cannot be read." if isinstance(error, StoreError) else str(error)
