"""A PLC's signals hold only while it is heard from.

The timer is here, and not in the service, since the service is one of the things that can fail.
"""

import time
from collections.abc import Mapping

from torquewatch.link import Level
from torquewatch.records import Notice, NoticeKind
from torquewatch.watcher.commands import CommandHandler
from torquewatch.watcher.loop import Watcher
from torquewatch.watcher.senders import Sender

# It lets a PLC scan once a second, and keeps the fault within 2 s.
PLC_TIMEOUT_S = 1.5
NAMES = {NoticeKind.PROFILE_SIGNAL: "profile", NoticeKind.PAYLOAD_SIGNAL: "payload"}


class PlcSignals:
    def __init__(self, watcher: Watcher, commands: CommandHandler) -> None:
        self._watcher, self._commands = watcher, commands
        self._levels: dict[NoticeKind, Level] = {}
        self._told: dict[NoticeKind, float | None] = {}

    def hear(self, levels: Mapping[NoticeKind, Level]) -> None:
        self._levels.update(levels)

    def tell_changes(self) -> None:
        """Call this in every round. A signal of 0 asks for nothing, so its PLC may leave."""
        now = time.monotonic()
        for kind, level in self._levels.items():
            is_lost = level.value != 0 and now - level.heard_at > PLC_TIMEOUT_S
            value = None if is_lost else level.value
            if kind in self._told and self._told[kind] == value:
                continue
            self._told[kind] = value
            if is_lost:
                self._watcher.senders.hear(Sender.PLC, Notice(kind, _loss(kind)))
            else:
                self._commands.signal({kind: level.value})


def _loss(kind: NoticeKind) -> str:
    return (
        f"The PLC that set the {NAMES[kind]} has not been heard for {PLC_TIMEOUT_S:g} s. "
        "Check the PLC, its cable and the service, and have it write the value again, or 0."
    )
