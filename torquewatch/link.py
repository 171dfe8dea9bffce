"""What the watcher and its service tell each other, as MessagePack over one packet socket.

Times that end in `_at` are on the monotonic clock, which the two processes share.
"""

import math
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec import Struct

from torquewatch.config.adjustments import Adjustments, Ceilings
from torquewatch.config.calibration import Calibration
from torquewatch.config.calibration_packing import packed
from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.records import (
    Checkpoint,
    Event,
    EventKind,
    Input,
    Notice,
    NoticeKind,
    Payload,
    State,
    StoppingForce,
    StoppingForces,
    ThresholdSet,
    sample_layout,
)

# Packed. A memory with every cell in use takes about half of this.
MAX_CALIBRATION_BYTES = 1 << 21
# Linux grants a socket 416 KiB. A chunk or a request that is longer than a piece goes in several.
MAX_PACKET_BYTES, PIECE_BYTES = 3 << 17, 1 << 16
# A piece begins with one of these, which no whole message does.
FIRST_PIECE, NEXT_PIECE, LAST_PIECE = range(3)
# The newest are kept, since a black box may begin before the last few changes.
KEPT_CALIBRATIONS = 16
CONTROL_SOCKET = "control.sock"
REPORT_SOCKET = "report.sock"
DEMO_SOCKET = "demo.sock"
DEMO_SWITCHES = "demo.json"
DEMO_SCENE = "scene.txt"
SERVICE_LOCK = "service.lock"
EVENTS_FILE = "events.db"
ALIVE_S = 0.5
CHECKPOINT_S = 0.5
OUTDATED = "The thresholds have changed since they were read."
OTHER_CALIBRATION = "Another calibration has been taken up since. Look at it first."
NEWER_STOP = "The arm has stopped again since this command was given. Look at the new cause first."
LATENCY_BOUNDS_S = (25e-6, 50e-6, 100e-6, 250e-6, 500e-6, 1e-3, 2.5e-3, 5e-3, 10e-3, 50e-3)


class Chain(Struct, kw_only=True):
    """The arm's kinematics, with the meanings that `Robot` gives these names."""

    links: tuple[str, ...]
    placement: list[list[list[float]]]
    axis: list[list[float]]
    slides: list[bool]
    tip: str
    tip_in_last: list[list[float]]


class Arm(Struct, kw_only=True):
    """What does not change in a run. `units` has "Nm" or "N" for each joint."""

    name: str
    joints: tuple[str, ...]
    units: tuple[str, ...]
    chain: Chain
    checksum: str


class Allowance(Struct):
    """A station or a taught place, in words. `name` is its title without its `tool_m`."""

    title: str
    allows: str
    name: str
    tool_m: tuple[float, float, float]


class CalibrationFacts(Struct, kw_only=True):
    """What changes with the calibration.

    Attributes:
        previous: the checksum of the one that was in force before it.
        usual_nm: the median threshold for a sudden push at a scale of 1, if it is calibrated.
        configured: the thresholds that hold while no operator has changed them.
        not_ready: why `calibrate` did not call it ready for shadow mode.
    """

    checksum: str | None
    previous: str | None
    usual_nm: list[float] | None
    ceilings: Ceilings
    configured: ThresholdSet
    places: list[Allowance]
    not_ready: list[str]


class RunInfo(Struct, kw_only=True):
    """What a service is started with.

    Attributes:
        run: tells this start of the watcher from every other.
        calibrations: the recent ones, packed, by checksum.
        profiles: what each allows, in words.
        setup: what a recording stores besides its calibration, so that it replays alike.
        demo_token: marks the demo, whose service has buttons and prints no events.
    """

    run: str
    state_dir: str
    arm: Arm
    calibration: CalibrationFacts
    calibrations: dict[str, str]
    settings: Settings
    profiles: dict[str, str]
    shadow: bool
    record: str | None
    setup: dict[str, str]
    demo_token: str | None = None


class Counters(Struct, kw_only=True):
    """Counts since the watcher started. A service that restarts loses none of them."""

    events: dict[str, int]
    latencies: list[int]
    latency_sum_s: float
    watched_s: float
    blind_s: float
    unseen_s: float


class Progress(Struct, kw_only=True):
    """How long the arm has been watched with the latch clear, in all and in the present trial.

    A trial begins with the run, and again with each change of calibration or thresholds.

    Attributes:
        loosened_s: the time that it leaves out, as the monitor was looser than it will be live.
        trial_after: the number of the last event before the trial.
    """

    began_wall_s: float
    armed_s: float = 0.0
    trial_wall_s: float
    trial_s: float = 0.0
    loosened_s: float = 0.0
    trial_after: int = 0


class StopCause(Struct):
    """
    Attributes:
        lasts: None for a cause that is a moment and no condition, such as a stop command.
        leads: it is the gravest of its stop.
        change_kg: for a change of load, how much heavier the tool was than the model expected.
    """

    event: Event
    lasts: bool | None
    advice: str
    leads: bool = False
    change_kg: float | None = None

    @property
    def is_about_part(self) -> bool:
        """A part that is missing or stuck explains the collision before it."""
        return self.event.kind is EventKind.PAYLOAD_CHANGE and self.lasts is None


class Status(Struct, kw_only=True):
    """How the watcher stands.

    Attributes:
        cause: the event that set the latch.
        stop: a token for the latest stop, by which a command can name it.
        causes: the latest event of each cause that this stop has had, with the newest last.
        is_adopted: a payload has been adopted during this stop, and no cause lasts.
        trouble: why no samples come, if none do.
        recovery_ending: why this stop's last recovery ended, if one has.
        profile_left_s: None unless a command has started the profile.
        station: the station or taught place that the arm is at.
        off_the_path: the arm has left the cycle that the calibration remembers.
        held_kg: the load that the stations have handed to the tool, or that it was weighed to hold.
        friction_shares, friction_bound: as in `FrictionAdaptation`, by joint name.
        q: the joint positions of the last sample.
        stopping_force: its recent peak, and a warning of unseen motion that lasts.
        stopping_forces: of the present trial.
    """

    state: State
    permit: bool
    shadow: bool
    drives_off: bool
    failed_to_halt: bool
    realtime: bool
    sim_time: bool
    cause: Event | None
    advice: str | None
    is_adopted: bool
    stop: str | None
    causes: list[StopCause]
    recovery_left_s: float
    recovery_ending: str | None
    trouble: str | None
    samples: int
    rate_hz: float
    data_age_s: float | None
    thresholds: ThresholdSet
    profile: str | None
    profile_left_s: float | None
    payload: Payload
    handover_left_s: float
    station: Allowance | None
    off_the_path: bool
    held_kg: float
    friction_shares: dict[str, float]
    friction_bound: float
    adjustments: Adjustments
    counters: Counters
    calibration: CalibrationFacts
    progress: Progress
    q: list[float | None] | None
    stopping_force: StoppingForce
    stopping_forces: StoppingForces | None

    @property
    def summary(self) -> str:
        marks = {
            "with a recovery permit": self.permit and self.state is State.STOPPED,
            "drives off": self.drives_off,
            f"under the profile {self.profile}": self.profile is not None,
            "on a simulator's clock, which may fall behind": self.sim_time,
            "SHADOW MODE, in which nothing stops the arm": self.shadow,
        }
        return ", ".join([self.state, *(mark for mark, holds in marks.items() if holds)])


class Request(Struct, tag=True):
    """It is void after `expires_at`, so that no reset comes unexpected.

    It is void too if the thresholds have changed since its `revision`, or if there is a newer
    `stop` than the one that it names. With a `uid`, the service looks up `who`. A change of
    calibration is void unless the one that it `replaces` is in force, if it names one.
    `event_id` is a stored event that it is about, for the audit trail.
    """

    id: str
    notice: Notice
    who: str
    expires_at: float = math.inf
    revision: int | None = None
    stop: str | None = None
    uid: int | None = None
    replaces: str | None = None
    event_id: int | None = None


class Level(Struct):
    """A value that a PLC has written, and when a request of that PLC last reached this machine."""

    value: float
    heard_at: float


class Signals(Struct, tag=True):
    """Sent at each change, and again while the PLC is heard. They are no operator's requests."""

    levels: dict[NoticeKind, Level]


class Action(Struct):
    """An operator's request and what came of it, or something that has ended by itself.

    Attributes:
        event: the number of the event that it is about.
        reason: why it happened, if nobody asked for it.
    """

    request: Request
    refusal: str | None
    before: Any
    after: Any
    event: int | None = None
    reason: str | None = None


class Entry(Struct):
    """Kept by the watcher until it has been acknowledged. `is_stop`: its event set the latch."""

    serial: int
    wall_s: float
    event: Event | None = None
    action: Action | None = None
    is_stop: bool = False


class Ack(Struct, tag=True):
    """All entries up to this one are stored. With 0, it only says that the service lives."""

    serial: int


class Chunk(Struct, tag=True):
    """A piece of all that the monitor took in and gave out. A new service gets recent ones again.

    Attributes:
        index: counts the chunks, so that a loss shows.
        stop: the number of the event that set the latch, if it opened here.
        checkpoint: how the monitor stood at the end.
        armed: whether it was watching at the end, with the latch clear.
        taken_up: the checksum of the calibration that a notice in it has put in force.
    """

    index: int
    ended_at: float
    inputs: list[Input]
    traces: bytes
    events: list[Event] = []
    stop: int | None = None
    checkpoint: Checkpoint | None = None
    armed: bool = False
    taken_up: str | None = None


class Update(Struct, tag=True):
    entries: list[Entry]
    status: Status
    sent_at: float


class Command(Struct, forbid_unknown_fields=True):
    """What the control socket takes. Without a notice, it only asks for the status."""

    notice: Notice | None = None
    stop: str | None = None


class Answer(Struct):
    refusal: str | None
    status: Status


class ServiceReport(Struct):
    """What the service's own socket gives: the status and shift as HTTP has them, and the URL.

    `no_address` says why there is no URL, once the service knows that there will be none for now.
    """

    status: dict[str, Any]
    address: str | None
    shift: dict[str, Any] | None = None
    no_address: str | None = None


def packets_of(message: bytes) -> list[bytes]:
    """Each is a copy, since an encoder leaves room to spare in its result."""
    whole = memoryview(message)
    if len(whole) <= PIECE_BYTES:
        return [bytes(whole)]
    starts = range(0, len(whole), PIECE_BYTES)
    marks = [FIRST_PIECE, *[NEXT_PIECE] * (len(starts) - 2), LAST_PIECE]
    return [
        bytes([mark]) + whole[at : at + PIECE_BYTES] for mark, at in zip(marks, starts, strict=True)
    ]


class Joiner:
    """Whole messages may overtake one that is in pieces. One whose sender gave up is dropped."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def message_of(self, packet: memoryview) -> bytes | memoryview | None:
        if not packet or packet[0] > LAST_PIECE:
            return packet
        if packet[0] == FIRST_PIECE:
            self._pieces = [bytes(packet[1:])]
        elif self._pieces:
            self._pieces.append(bytes(packet[1:]))
        if packet[0] != LAST_PIECE:
            return None
        message, self._pieces = b"".join(self._pieces), []
        return message or None


def calibration_notice(calibration: Calibration | None, place: object = "calibration") -> Notice:
    """Return the notice that asks for a calibration, or with None for the previous one."""
    text = packed(calibration) if calibration else ""
    if len(text) > MAX_CALIBRATION_BYTES:
        cause = (
            f"it packs to over {MAX_CALIBRATION_BYTES >> 20} MiB, too much for a running watcher"
        )
        raise InputError(place, cause, "Start `torquewatch run` again, with it as --calibration")
    return Notice(NoticeKind.CALIBRATION, text)


def positions_of(sample: bytes, joints: int) -> tuple[float, ...]:
    return sample_layout(joints).unpack_from(sample)[1 : 1 + joints]


def keep_newest(calibrations: dict[str, str], checksum: str, text: str) -> None:
    calibrations.pop(checksum, None)
    calibrations[checksum] = text
    for old in list(calibrations)[:-KEPT_CALIBRATIONS]:
        del calibrations[old]


@contextmanager
def socket_path(state_dir: Path, name: str) -> Iterator[str]:
    """Give a path for a socket that is short enough, however deep the folder is."""
    folder = os.open(state_dir, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{name}"
    finally:
        os.close(folder)


def listen_in(state_dir: Path, name: str) -> socket.socket:
    """Whoever may write to such a socket may command the arm: its owner and group alone."""
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    (state_dir / name).unlink(missing_ok=True)
    with socket_path(state_dir, name) as path:
        listener.bind(path)
        Path(path).chmod(0o660)
    listener.listen(socket.SOMAXCONN)
    return listener
