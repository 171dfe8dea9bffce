"""Ends or pauses the robot's program through its controller. Each write blocks.

It never starts or resumes one.
"""

import math
import time
from typing import Protocol

from torquewatch.config.checks import suggest
from torquewatch.errors import HardwareError, InputError
from torquewatch.hardware.address import Address
from torquewatch.hardware.outputs.output import Decision

STOP, PAUSE = "stop", "pause"
PERIOD_S = 0.25
# As long as UR's own client waits.
REPLY_S = 1.0
# A controller may answer a stop only once the arm has halted, and refuse another until then.
# Whether the arm halts in time is judged by its motion, and not here.
HALTING_S = 5.0


class Controller(Protocol):
    """Each method raises `OSError` if the controller cannot be reached."""

    def check(self) -> None:
        """Raise `LocalControlError` if it would refuse a command."""

    def command(self, action: str) -> str | None:
        """Return what it answered, if it refused."""

    def is_idle(self) -> bool:
        """True only if it says that its program is stopped or paused."""

    def close(self) -> None: ...


class ProgramStop:
    def __init__(self, controller: Controller, address: Address) -> None:
        address.allow("command")
        self._controller, self._action = controller, address.options.get("command", STOP)
        if self._action not in (STOP, PAUSE):
            cause = f"its command is {self._action!r}"
            raise InputError(address.url, cause, suggest(self._action, (STOP, PAUSE)))
        self._accepted_at = -math.inf

    def write(self, decision: Decision) -> None:
        if decision.halt:
            self._halt()
        else:
            self._accepted_at = -math.inf
            self._controller.check()

    def close(self) -> None:
        self._controller.close()

    def _halt(self) -> None:
        controller = self._controller
        if (refusal := controller.command(self._action)) is None:
            self._accepted_at = time.monotonic()
            return
        controller.check()
        if controller.is_idle():
            self._accepted_at = -math.inf
        elif time.monotonic() - self._accepted_at > HALTING_S:
            # A script that was sent over the network runs, but cannot be paused.
            if self._action == PAUSE and (refusal := controller.command(STOP)) is None:
                return
            # A connection keeps the rights that it was made with, so a new one may do better.
            controller.close()
            raise HardwareError(f"it refused the stop, with {refusal}")
