"""What every stop output offers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from torquewatch.errors import HardwareError


@dataclass(slots=True)
class Decision:
    """What the watcher has just decided. It fills the same object anew in each cycle.

    Attributes:
        halt: the arm is to be stopped, as opposed to not yet permitted.
        t: the time of the sample that was judged, if there was one.
    """

    permit: bool = False
    halt: bool = False
    t: float | None = None
    tau_ext: Sequence[float] = ()


class StopOutput(Protocol):
    def write(self, decision: Decision) -> None:
        """Renew or withdraw the permit. It never blocks, and raises `OSError` if it has failed."""

    def close(self) -> None: ...


class LocalControlError(HardwareError):
    """The controller is in the hands of its own operator, and takes no command from outside."""
