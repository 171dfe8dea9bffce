"""What if: how saved events would have gone under other thresholds."""

import asyncio
import contextlib
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from torquewatch.api.store.events import StoredEvent
from torquewatch.records import Event, EventKind, ThresholdSet

DECIDED_BY_THRESHOLDS = (EventKind.COLLISION, EventKind.TORQUE_LIMIT, EventKind.CONTACT)
IDLE_S = 30.0
# The first replay may have to compile the kernel, on a slow machine.
REPLAY_S = 300.0
MAX_LINE_BYTES = 1 << 24

Fate = Literal["stays", "vanishes", "appears", "unknown"]


@dataclass(frozen=True)
class Forecast:
    stored: StoredEvent
    fate: Fate
    delay_s: float | None = None
    reason: str | None = None


class Previewer:
    """Runs `torquewatch.whatif`, and lets it go when it is idle. Hold `busy` to use it."""

    def __init__(self, folder: Path, *, contact_stops: bool) -> None:
        self.busy = asyncio.Lock()
        self._folder, self._contact_stops = folder, contact_stops
        self._worker: asyncio.subprocess.Process | None = None
        self._dismissal: asyncio.TimerHandle | None = None

    async def forecast(
        self, saved: Sequence[StoredEvent], thresholds: ThresholdSet
    ) -> list[Forecast]:
        if self._dismissal:
            self._dismissal.cancel()
        try:
            names = dict.fromkeys(str(one.recording) for one in saved)
            replays = {name: await self._replay(self._folder / name, thresholds) for name in names}
        except BaseException:
            self.dismiss()  # Or its late answer would be taken for the next question's.
            raise
        self._dismissal = asyncio.get_running_loop().call_later(IDLE_S, self.dismiss)
        stops = [one for one in saved if self._contact_stops or one.event.kind != "contact"]
        found = (_compare(one, replays[str(one.recording)], stops) for one in saved)
        return [forecast for forecast in found if forecast]

    def dismiss(self) -> None:
        if self._worker:
            with contextlib.suppress(ProcessLookupError):
                self._worker.kill()
        self._worker = None

    async def _replay(self, path: Path, thresholds: ThresholdSet) -> list[Event] | str:
        try:
            worker = self._worker = self._worker or await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "torquewatch.whatif"),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                limit=MAX_LINE_BYTES,
            )
            assert worker.stdin is not None
            assert worker.stdout is not None
            worker.stdin.write(msgspec.json.encode([str(path), thresholds]) + b"\n")
            line = await asyncio.wait_for(worker.stdout.readline(), REPLAY_S)
            replayed: list[Event] | str = msgspec.json.decode(line, type=list[Event] | str)
        except (OSError, msgspec.DecodeError):
            self.dismiss()
            return "Its replay failed; the service's log may say why."
        return replayed


def _compare(
    stored: StoredEvent, replayed: list[Event] | str, stops: Sequence[StoredEvent]
) -> Forecast | None:
    """A touch is listed only if it would become a stop."""
    event, stopped = stored.event, stored in stops
    if isinstance(replayed, str):
        return Forecast(stored, "unknown", reason=replayed) if stopped else None
    meanwhile = [one for one in replayed if _overlap(one, event)]
    if not stopped:
        real = [one.event for one in stops if one.run == stored.run]
        new = [one for one in meanwhile if not any(_overlap(one, old) for old in real)]
        return Forecast(stored, "appears") if new else None
    if not meanwhile:
        return Forecast(stored, "vanishes")
    match = min(meanwhile, key=lambda one: (one.cause != event.cause, one.start_s))
    return Forecast(stored, "stays", round(match.start_s - event.start_s, 6))


def _overlap(a: Event, b: Event) -> bool:
    ends = (math.inf if one.end_s is None else one.end_s for one in (a, b))
    return max(a.start_s, b.start_s) <= min(ends)
