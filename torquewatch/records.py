"""Plain values that pass between the layers. Joint vectors are SI, in the chain's order."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from struct import Struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]

# Anything larger is as meaningless as inf, and would overflow the filters.
MAX_READING = 1e7
MAX_HANDOVER_S = 10.0


class State(StrEnum):
    """Only `WATCHING` permits motion."""

    STARTING = "starting"
    WATCHING = "watching"
    STOPPED = "stopped"


class EventKind(StrEnum):
    """Every kind but `CONTACT` stops the arm."""

    CONTACT = "contact"
    COLLISION = "collision"
    PAYLOAD_CHANGE = "payload_change"
    TORQUE_LIMIT = "torque_limit"
    FAULT = "fault"


@dataclass(frozen=True)
class Event:
    """One decision of the monitor, with the figures at the sample that decided it.

    Torques are in N m, or in N for a sliding joint. A figure that has no meaning for the
    cause, such as the joint of a gap in the data, is None.
    """

    number: int
    kind: EventKind
    cause: str
    start_s: float
    end_s: float | None
    joint: str | None
    link: str | None
    predicted_nm: float | None
    measured_nm: float | None
    threshold_nm: float | None
    mass_kg: float | None
    message: str
    halt_s: float | None = None
    force_n: list[float | None] | None = None
    force_sigma_n: list[float | None] | None = None
    peak_force_n: float | None = None
    on_tool: bool | None = None
    q: list[float | None] | None = None
    direction: list[float] | None = None
    threshold_n: float | None = None


class Wrench(NamedTuple):
    """What the surroundings exert on the tool, at the tip link's origin, along the base's axes.

    Each is (3,). An axis that the pose hides is nan.
    """

    force_n: Array
    moment_nm: Array
    force_sigma_n: Array
    moment_sigma_nm: Array


@dataclass(frozen=True)
class StoppingForce:
    """The slowly rising force against the tip's motion that would stop the arm now, in newtons.

    Attributes:
        force_n: None while the torques say nothing, as with the drives off.
        calibrated_n: what it would be without any allowance.
        allowances_n: what each allowance that is in force adds to that.
        reason: why it is raised, if it is. It follows the word "since".
        warning: of motion that calibration did not see, which blinds the arm's body sooner than
            its tip.
    """

    force_n: float | None
    calibrated_n: float | None
    allowances_n: dict[str, float]
    ceiling_n: float
    reason: str | None
    warning: str | None = None

    @property
    def sentence(self) -> str:
        force = (
            "No force is seen" if self.force_n is None else f"Stops at about {self.force_n:.0f} N"
        )
        return f"{force}, since {self.reason}." if self.reason else f"{force}."


@dataclass(frozen=True)
class StoppingForces:
    """The stopping force over the `watched_s` in which contact would have shown, in newtons.

    The other fields are of the worst: its time, the arm's pose, the tip's place along the base's
    axes, and why it was raised. `warning` is of much motion that calibration did not see.
    """

    median: float
    worst: float
    watched_s: float
    t_s: float
    q: list[float]
    tip_m: list[float]
    reason: str | None
    warning: str | None


def known(values: Iterable[float]) -> list[float | None]:
    return [round(float(value), 4) if math.isfinite(value) else None for value in values]


@dataclass(frozen=True)
class JointThresholds:
    """`scale` multiplies the joint's learned thresholds. A limit of None is no limit."""

    scale: float
    peak_nm: float | None
    continuous_nm: float | None


@dataclass(frozen=True)
class ThresholdSet:
    """`force_n` limits the force on the tool."""

    joints: dict[str, JointThresholds]
    force_n: float | None = None


@dataclass(frozen=True)
class Payload:
    """What the tool holds, with its centre in the tip link's frame.

    The mass is negative once a load has gone that the calibration took for part of the arm.
    """

    mass_kg: float
    centre_m: tuple[float, float, float]


class NoticeKind(StrEnum):
    """What the monitor can be told, besides samples. Recordings store these names."""

    # By the watcher.
    LIVE = "live"
    ENFORCING = "enforcing"
    RESTART = "restart"
    SILENCE = "silence"
    BACKLOG = "backlog"
    OUTPUT_FAULT = "output_fault"
    NO_OUTPUT = "no_output"
    # By a source.
    NO_VELOCITY = "no_velocity"
    SOURCE_FAULT = "source_fault"
    DRIVE_FAULT = "drive_fault"
    DRIVES_HEALTHY = "drives_healthy"
    DRIVES_OFF = "drives_off"
    DRIVES_ON = "drives_on"
    GUIDING_ON = "guiding_on"
    GUIDING_OFF = "guiding_off"
    # By the robot's program, through a source or a PLC.
    PAYLOAD_SIGNAL = "payload_signal"
    PROFILE_SIGNAL = "profile_signal"
    # By an operator.
    RESET = "reset"
    ACCEPT_CLOCK = "accept_clock"
    ADOPT_PAYLOAD = "adopt_payload"
    RECOVER = "recover"
    TEST_STOP = "test_stop"
    MANUAL_STOP = "manual_stop"
    THRESHOLDS = "thresholds"
    PROFILE = "profile"
    PAYLOAD = "payload"
    CALIBRATION = "calibration"


FROM_COMMAND_LINE = frozenset(
    {
        NoticeKind.RESET,
        NoticeKind.ACCEPT_CLOCK,
        NoticeKind.ADOPT_PAYLOAD,
        NoticeKind.RECOVER,
        NoticeKind.TEST_STOP,
        NoticeKind.MANUAL_STOP,
    }
)
FROM_SOURCES = frozenset(
    {
        NoticeKind.NO_VELOCITY,
        NoticeKind.SOURCE_FAULT,
        NoticeKind.DRIVE_FAULT,
        NoticeKind.DRIVES_HEALTHY,
        NoticeKind.DRIVES_OFF,
        NoticeKind.DRIVES_ON,
        NoticeKind.GUIDING_ON,
        NoticeKind.GUIDING_OFF,
        NoticeKind.PAYLOAD_SIGNAL,
        NoticeKind.PROFILE_SIGNAL,
    }
)


@dataclass(frozen=True)
class Bounds:
    """What holds a calibration under the ceilings of the one that its run started with.

    By joint name: how many times wider its thresholds are, and the ceiling of the peak limit.
    """

    widening: dict[str, float]
    peak_nm: dict[str, float | None]


@dataclass(frozen=True)
class Notice:
    """An input between two samples. `detail` becomes part of the event's sentence, or names
    a profile. Without their values, `THRESHOLDS` and `PROFILE` return to the settings.

    A signal is sent when it changes. Its `value` is the payload [kg] or the profile's number, or
    None if the program sent something unusable. A payload with a centre of its own comes as
    `payload` too. The `detail` of a `CALIBRATION` is its `packed` text.
    """

    kind: NoticeKind
    detail: str = ""
    joint: int | None = None
    seconds: float = 0.0
    thresholds: ThresholdSet | None = None
    payload: Payload | None = None
    value: float | None = None
    bounds: Bounds | None = None


@dataclass(frozen=True)
class Checkpoint:
    """All that a monitor has become, beyond its model and settings."""

    memory: bytes
    events: list[Event]
    has_velocity: bool
    thresholds: ThresholdSet | None
    profile: str | None
    payload: Payload | None
    calibration_checksum: str | None = None
    bounds: Bounds | None = None


class Trace(NamedTuple):
    """What people are shown of samples: `nearness` is (samples,), the others (samples, joints).

    Attributes:
        share: how near each joint is to its threshold, from 0 to 1.
        residual, threshold: of the band that is nearest, or the steady one where none is near.
        stopping_force_n: (samples,). It is not finite where none is known.
        wrench: (samples, 12), the fields of a `Wrench` in a row.
    """

    nearness: Array
    share: Array
    residual: Array
    threshold: Array
    predicted: Array
    measured: Array
    stopping_force_n: Array
    wrench: Array

    @staticmethod
    def width(joints: int) -> int:
        return 1 + 5 * joints + 1 + 12

    @classmethod
    def unpack(cls, packed: bytes, joints: int) -> "Trace":
        rows = np.frombuffer(packed).reshape(-1, cls.width(joints))
        by_joint = np.nan_to_num(rows[:, 1:-13]).reshape(len(rows), 5, joints).swapaxes(0, 1)
        return cls(np.nan_to_num(rows[:, 0]), *by_joint, rows[:, -13], rows[:, -12:])  # type: ignore[call-arg]

    @property
    def force_n(self) -> Array:
        """The size of the force, as far as it is known."""
        return np.asarray(np.linalg.norm(np.nan_to_num(self.wrench[:, :3]), axis=1))

    def worst(self, rows: slice = slice(None)) -> dict[str, list[float | None]]:
        """Return each joint's figures at its own nearest sample, and the largest force's wrench."""
        part = Trace(*(values[rows] for values in self))
        nearest = part.share.argmax(axis=0), np.arange(part.share.shape[1])
        by_joint = zip(self._fields[1:-2], part[1:-2], strict=True)
        figures = {name: values[nearest].round(4).tolist() for name, values in by_joint}
        return figures | {"wrench": known(part.wrench[part.force_n.argmax()])}


# The live path carries a sample as the bytes that the kernel reads: see `sample_layout`.
Input = bytes | Notice


TIME_LAYOUT = Struct("d")
SENSOR_LAYOUT = Struct("6d")


def sample_layout(joints: int) -> Struct:
    """t, then q, dq and tau for each joint. A wrist sensor's `SENSOR_LAYOUT` may follow."""
    return Struct(f"{1 + 3 * joints}d")


def time_of(sample: bytes) -> float:
    t: float = TIME_LAYOUT.unpack_from(sample)[0]
    return t


class Sample(NamedTuple):
    """All joints at one moment. `tau` includes gravity; `dq` is None where none is measured."""

    t: float
    q: Array
    dq: Array | None
    tau: Array


@dataclass(frozen=True)
class Recording:
    """Consecutive samples: `t` is (samples,), the others are (samples, joints).

    `contact` marks samples to leave out of a calibration. Detection never reads it.
    `wrench` is (samples, 6), what a wrist sensor reads.
    `payload_kg` and `profile` are (samples,), the signals of the robot's program.
    """

    name: str
    t: Array
    q: Array
    dq: Array | None
    tau: Array
    contact: Mask | None = None
    wrench: Array | None = None
    payload_kg: Array | None = None
    profile: Array | None = None

    @classmethod
    def of(cls, name: str, samples: Sequence[Sample]) -> "Recording":
        t, q, dq, tau = zip(*samples, strict=True)
        velocity = None if dq[0] is None else np.array(dq)
        return cls(name, np.array(t), np.array(q), velocity, np.array(tau))

    @classmethod
    def unpack(cls, name: str, packed: Sequence[bytes], joints: int) -> "Recording":
        rows = np.frombuffer(b"".join(packed)).reshape(len(packed), -1)
        q, dq, tau, wrench = np.split(rows[:, 1:], [joints, 2 * joints, 3 * joints], axis=1)
        return cls(name, rows[:, 0], q, dq, tau, wrench=wrench if wrench.size else None)

    def rows(self, *, with_wrench: bool = True) -> Array:
        """Return the samples in `sample_layout`."""
        n = self.q.shape[1]
        rows = np.empty((len(self), 1 + 3 * n))
        rows[:, 0], rows[:, 1 : 1 + n], rows[:, 1 + 2 * n :] = self.t, self.q, self.tau
        rows[:, 1 + n : 1 + 2 * n] = 0.0 if self.dq is None else self.dq
        return np.hstack([rows, self.wrench]) if with_wrench and self.wrench is not None else rows

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, rows: slice | Mask) -> "Recording":
        return Recording(
            self.name,
            self.t[rows],
            self.q[rows],
            None if self.dq is None else self.dq[rows],
            self.tau[rows],
            None if self.contact is None else self.contact[rows],
            None if self.wrench is None else self.wrench[rows],
            None if self.payload_kg is None else self.payload_kg[rows],
            None if self.profile is None else self.profile[rows],
        )
