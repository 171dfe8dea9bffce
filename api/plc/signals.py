"""Tells the watcher what a PLC signals, and when that PLC was last heard. The watcher times it."""

import asyncio
from dataclasses import dataclass, field
from weakref import WeakSet

from torquewatch.api.link.downlink import Downlink, NoAnswerError
from torquewatch.link import Level, Signals
from torquewatch.records import NoticeKind

# So that signals which flutter, or are written very often, cannot queue up ahead of a stop.
CHANGE_PAUSE_S = 0.005
RENEWAL_PAUSE_S = 0.05


@dataclass
class _Told:
    """Only the `writers` of this value keep it alive. A panel that reads along does not."""

    level: Level
    writers: WeakSet[object] = field(default_factory=WeakSet)


class SignalRelay:
    def __init__(self, downlink: Downlink) -> None:
        self._downlink, self._changing = downlink, asyncio.Lock()
        self._told: dict[NoticeKind, _Told] = {}

    async def write(self, writer: object, values: dict[NoticeKind, float], at: float) -> None:
        """Raise `NoAnswerError` if the watcher cannot be told."""
        async with self._changing:
            changed = {
                kind: Level(value, at)
                for kind, value in values.items()
                if kind not in self._told or self._told[kind].level.value != value
            }
            if changed and not self._downlink.send(Signals(changed)):
                raise NoAnswerError("The watcher is behind.")
            self._told |= {kind: _Told(level) for kind, level in changed.items()}
            for kind in values:
                self._told[kind].writers.add(writer)
            if changed:
                await asyncio.sleep(CHANGE_PAUSE_S)

    def renew(self, client: object, heard_at: float) -> None:
        due = {
            kind: Level(told.level.value, heard_at)
            for kind, told in self._told.items()
            if client in told.writers and heard_at >= told.level.heard_at + RENEWAL_PAUSE_S
        }
        # Renewals must not fill the link to a watcher that hangs.
        if due and self._downlink.status and self._downlink.send(Signals(due)):
            for kind, level in due.items():
                self._told[kind].level = level
