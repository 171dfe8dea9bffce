"""Gives an output that may block a thread of its own, so that it delays no other."""

import contextlib
import math
import os
import select
import threading
import time

from torquewatch.errors import HardwareError
from torquewatch.hardware.outputs.output import Decision, LocalControlError, StopOutput

DEADLINE_S = 0.5
RETRY_S = 0.2
# Local control may last for hours, and each try is a new connection.
LOCAL_RETRY_S = 1.0
# Without word from the loop for this long, the thread withdraws the permit by itself.
PERMIT_LASTS_S = 0.15
HALT = Decision(permit=False, halt=True)


class Background:
    """Writes to `slow` at once on each change, and every `period_s` otherwise.

    A write that takes longer than `deadline_s` is a fault. The first may take `opening_s` more,
    and one that halts the arm `halting_s` more, for as long as the halt is wanted.
    """

    def __init__(
        self,
        slow: StopOutput,
        period_s: float,
        deadline_s: float = DEADLINE_S,
        opening_s: float = 0.0,
        halting_s: float = 0.0,
    ) -> None:
        self._slow, self._period_s, self._deadline_s = slow, period_s, deadline_s
        self._halting_s = halting_s
        self._wanted, self._told_at = Decision(), math.inf
        self._problem: tuple[type[HardwareError], str] | None = None
        self._written_at = -math.inf
        self._closing, self._tried = False, threading.Event()
        self._wake = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._thread = threading.Thread(target=self._work, name="output", daemon=True)
        self._thread.start()
        # So that no permit goes out, on any output, before this one is known to work.
        self._tried.wait(opening_s + deadline_s)

    def write(self, decision: Decision) -> None:
        self._told_at = now = time.monotonic()
        if decision.permit != self._wanted.permit or decision.halt != self._wanted.halt:
            self._wanted = Decision(decision.permit, decision.halt)
            os.eventfd_write(self._wake, 1)
        if problem := self._problem:
            kind, text = problem
            raise kind(text)
        halting_s = self._halting_s if decision.halt else 0.0
        if now - self._written_at > self._deadline_s + self._period_s + halting_s:
            raise HardwareError("it does not answer")

    def close(self) -> None:
        self._closing = True
        os.eventfd_write(self._wake, 1)
        self._thread.join(2 * self._deadline_s)

    def _work(self) -> None:
        while True:
            last = self._closing
            abandoned = time.monotonic() - self._told_at > PERMIT_LASTS_S
            try:
                self._slow.write(HALT if abandoned else self._wanted)
            except LocalControlError as error:
                self._problem, wait_s = (LocalControlError, str(error)), LOCAL_RETRY_S
            except OSError as error:
                self._problem, wait_s = (HardwareError, str(error) or type(error).__name__), RETRY_S
            else:
                self._written_at = time.monotonic()
                self._problem = (HardwareError, "the watcher stalled") if abandoned else None
                wait_s = RETRY_S if abandoned else self._period_s
            self._tried.set()
            if last:
                break
            select.select([self._wake], [], [], wait_s)
            with contextlib.suppress(BlockingIOError):
                os.eventfd_read(self._wake)
        self._slow.close()
