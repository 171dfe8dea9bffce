"""A source and a PLC may send the same signal. Neither can clear the other's fault."""

from collections.abc import Callable
from enum import Enum

from torquewatch.records import Notice, NoticeKind

SIGNALS = (NoticeKind.PAYLOAD_SIGNAL, NoticeKind.PROFILE_SIGNAL)
Sender = Enum("Sender", "SOURCE PLC")


class Senders:
    """While one sender's signal is unusable, the other's newest value of it waits.

    The monitor hears only what gets through, so a replay needs to know nothing of senders.

    Attributes:
        values: the last that each has sent of each signal.
    """

    def __init__(self, tell: Callable[[Notice], str | None]) -> None:
        self._tell = tell
        self.values: dict[tuple[Sender, NoticeKind], float | None] = {}
        self._at_fault: dict[NoticeKind, Sender] = {}
        self._waiting: dict[NoticeKind, tuple[Sender, Notice]] = {}

    def hear(self, sender: Sender, notice: Notice) -> None:
        kind = notice.kind
        self.values[sender, kind] = notice.value
        if self._at_fault.get(kind, sender) is not sender:
            self._waiting[kind] = sender, notice
            return
        self._at_fault.pop(kind, None)
        if waiting := self._waiting.pop(kind, None):
            self.hear(*waiting)
            self.hear(sender, notice)
        elif self._tell(notice):
            self._at_fault[kind] = sender
