"""What the watcher and its service tell each other, as MessagePack over one packet socket."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from torquewatch.records import Event, Input, Notice, State

MAX_PACKET_BYTES = 1 << 17
CONTROL_SOCKET = "control.sock"


class Brief(Struct, kw_only=True):
    """What a service is started with.

    Attributes:
        run: tells this start of the watcher from every other.
        setup: what a recording stores, so that it replays alike.
    """

    run: str
    state_dir: str
    joints: tuple[str, ...]
    shadow: bool
    record: str | None
    setup: dict[str, str]


class Status(Struct, kw_only=True):
    """How the watcher stands.

    Attributes:
        cause: the sentence of the event that set the latch.
        trouble: why no samples come, if none do.
        nearness: the peak since the last status.
    """

    state: State
    permit: bool
    shadow: bool
    drives_off: bool
    failed_to_halt: bool
    realtime: bool
    cause: str | None
    trouble: str | None
    nearness: float
    samples: int
    data_age_s: float | None

    @property
    def summary(self) -> str:
        marks = {
            "with a recovery permit": self.permit and self.state is State.STOPPED,
            "drives off": self.drives_off,
            "SHADOW MODE, in which nothing stops the arm": self.shadow,
        }
        return ", ".join([self.state, *(mark for mark, holds in marks.items() if holds)])


class Request(Struct, tag=True):
    """It is void after `expires_at`, on the monotonic clock, so that no reset comes unexpected."""

    id: str
    notice: Notice
    who: str
    expires_at: float = math.inf


class Action(Struct):
    """An operator's request and what came of it."""

    request: Request
    refusal: str | None


class Entry(Struct):
    """Kept by the watcher until it has been acknowledged."""

    serial: int
    wall_s: float
    event: Event | None = None
    action: Action | None = None


class Ack(Struct, tag=True):
    serial: int


class Inputs(Struct, tag=True):
    """`first` counts the inputs before these, so that a loss shows."""

    first: int
    inputs: list[Input]


class News(Struct, tag=True):
    entries: list[Entry]
    status: Status
    sent_at: float


class Answer(Struct):
    """What the control socket says to a request. `status` is None if the watcher is silent."""

    refusal: str | None
    status: Status | None
    stop: Event | None = None


@contextmanager
def control_path(state_dir: Path) -> Iterator[str]:
    """Give a name for the control socket that is short enough, however deep the folder is."""
    folder = os.open(state_dir, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{CONTROL_SOCKET}"
    finally:
        os.close(folder)
