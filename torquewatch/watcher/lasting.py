"""Commands that are meant to outlast a restart. None is called done before it is on disk.

A calibration waits until it is known that it can be stored, and is refused otherwise. Every other
command is obeyed at once, since the arm's safety or its work may depend on it.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from torquewatch.config.adjustments import ADJUSTING, NOT_STORED, STORING_S
from torquewatch.config.learning import CHECKING_S
from torquewatch.link import Action, Request
from torquewatch.records import NoticeKind
from torquewatch.watcher.calibrations import BUSY, Calibrations
from torquewatch.watcher.loop import Watcher

NOT_CHECKED = (
    f"It was not checked within {CHECKING_S:g} s, so nothing has changed. "
    "The gateway is overloaded, or its disk hangs. Try again."
)
NO_STORE = (
    "It could not be stored in time, so nothing has changed. "
    "Check the state folder's free space and permissions, and try again."
)

# It is given the refusal, if there is one.
Reply = Callable[[str | None], None]


class Link(Protocol):
    entered: int
    stored: int

    @property
    def is_served(self) -> bool: ...

    def obey(self, request: Request, reason: str | None, refusal: str | None) -> Action: ...


class _Waiting(NamedTuple):
    """It waits for the entry with this `serial` to be stored."""

    request: Request
    reply: Reply | None
    serial: int
    until_at: float


class LastingCommands:
    """Nothing here blocks. Without a `reply`, the service answers once it has stored the entry."""

    def __init__(self, watcher: Watcher, calibrations: Calibrations, link: Link) -> None:
        self._watcher, self._calibrations, self._link = watcher, calibrations, link
        self._held: _Waiting | None = None
        self._obeyed: deque[_Waiting] = deque()

    def submit(self, request: Request, reply: Reply | None = None) -> None:
        now = time.monotonic()
        if request.notice.kind is not NoticeKind.CALIBRATION or now > request.expires_at:
            self._obey(request, reply, None)
        elif refusal := BUSY if self._held else self._calibrations.prepare(request, self._watcher):
            self._obey(request, reply, refusal)
        else:
            # It came in time. From here on its sender knows that it may take a while.
            request = replace(request, expires_at=math.inf)
            self._held = _Waiting(request, reply, self._link.entered, now + CHECKING_S)

    def carry_on(self, *, may_obey: bool) -> None:
        """Call this in each round."""
        now, link = time.monotonic(), self._link
        candidate = self._calibrations.prepared()
        if (held := self._held) and may_obey:
            # A service that has stored all before it can be expected to store this too.
            is_storing = link.is_served and link.stored >= held.serial
            if now > held.until_at:
                self._held = None
                self._calibrations.abandon()
                self._obey(held.request, held.reply, NO_STORE if candidate else NOT_CHECKED)
            elif candidate and (is_storing or candidate.refusal):
                self._held = None
                self._obey(held.request, held.reply, None)
            elif candidate:
                self._held = held._replace(until_at=min(held.until_at, now + STORING_S))
        while self._obeyed and (
            (is_stored := link.stored >= self._obeyed[0].serial) or now > self._obeyed[0].until_at
        ):
            if reply := self._obeyed.popleft().reply:
                reply(None if is_stored else NOT_STORED)

    def _obey(self, request: Request, reply: Reply | None, refusal: str | None) -> None:
        refusal = self._link.obey(request, None, refusal).refusal
        if reply and refusal is None and request.notice.kind in ADJUSTING:
            until_at = time.monotonic() + STORING_S
            self._obeyed.append(_Waiting(request, reply, self._link.entered, until_at))
        elif reply:
            reply(refusal)
