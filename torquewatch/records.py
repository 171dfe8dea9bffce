"""Plain values that pass between the layers. Joint vectors are SI, in the chain's order."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from struct import Struct, unpack_from
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]

# Anything larger is as meaningless as inf, and would overflow the filters.
MAX_READING = 1e7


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


@dataclass(frozen=True)
class JointThresholds:
    """`scale` multiplies the joint's learned thresholds. A limit of None is no limit."""

    scale: float
    peak_nm: float | None
    continuous_nm: float | None


ThresholdSet = dict[str, JointThresholds]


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
    ENFORCING = "enforcing"
    RESTART = "restart"
    SILENCE = "silence"
    BACKLOG = "backlog"
    OUTPUT_FAULT = "output_fault"
    # By a source.
    NO_VELOCITY = "no_velocity"
    SOURCE_FAULT = "source_fault"
    DRIVE_FAULT = "drive_fault"
    DRIVES_HEALTHY = "drives_healthy"
    DRIVES_OFF = "drives_off"
    DRIVES_ON = "drives_on"
    # By an operator.
    RESET = "reset"
    ADOPT_PAYLOAD = "adopt_payload"
    RECOVER = "recover"
    TEST_STOP = "test_stop"
    MANUAL_STOP = "manual_stop"
    THRESHOLDS = "thresholds"
    PROFILE = "profile"
    PAYLOAD = "payload"


FROM_COMMAND_LINE = frozenset(
    {NoticeKind.RESET, NoticeKind.ADOPT_PAYLOAD, NoticeKind.RECOVER, NoticeKind.TEST_STOP}
)
FROM_SOURCES = frozenset(
    {
        NoticeKind.NO_VELOCITY,
        NoticeKind.SOURCE_FAULT,
        NoticeKind.DRIVE_FAULT,
        NoticeKind.DRIVES_HEALTHY,
        NoticeKind.DRIVES_OFF,
        NoticeKind.DRIVES_ON,
    }
)


@dataclass(frozen=True)
class Notice:
    """An input between two samples. `detail` becomes part of the event's sentence, or names
    a profile. Without their values, `THRESHOLDS` and `PROFILE` return to the settings."""

    kind: NoticeKind
    detail: str = ""
    joint: int | None = None
    seconds: float = 0.0
    thresholds: ThresholdSet | None = None
    payload: Payload | None = None


@dataclass(frozen=True)
class Checkpoint:
    """All that a monitor has become, beyond its model and settings."""

    memory: bytes
    events: list[Event]
    has_velocity: bool
    thresholds: ThresholdSet | None
    profile: str | None
    payload: Payload | None


class Trace(NamedTuple):
    """What people are shown of samples: `nearness` is (samples,), the others (samples, joints).

    Attributes:
        share: how near each joint is to its threshold, from 0 to 1.
        residual, threshold: of the band that is nearest, or the steady one where none is near.
    """

    nearness: Array
    share: Array
    residual: Array
    threshold: Array
    predicted: Array
    measured: Array

    @staticmethod
    def width(joints: int) -> int:
        return 1 + 5 * joints

    @classmethod
    def unpack(cls, packed: bytes, joints: int) -> "Trace":
        rows = np.nan_to_num(np.frombuffer(packed).reshape(-1, cls.width(joints)))
        return cls(rows[:, 0], *rows[:, 1:].reshape(len(rows), 5, joints).swapaxes(0, 1))

    def worst(self, rows: slice = slice(None)) -> dict[str, list[float]]:
        """Return each joint's figures at its own nearest sample, so that no peak is lost."""
        nearest = self.share[rows].argmax(axis=0), np.arange(self.share.shape[1])
        return {
            name: values[rows][nearest].round(4).tolist()
            for name, values in zip(self._fields[1:], self[1:], strict=True)
        }


# The live path carries a sample as the bytes that the kernel reads: see `sample_layout`.
Input = bytes | Notice


def sample_layout(joints: int) -> Struct:
    """t, then q, dq and tau for each joint."""
    return Struct(f"{1 + 3 * joints}d")


def time_of(sample: bytes) -> float:
    t: float = unpack_from("d", sample)[0]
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
    """

    name: str
    t: Array
    q: Array
    dq: Array | None
    tau: Array
    contact: Mask | None = None

    @classmethod
    def of(cls, name: str, samples: Sequence[Sample]) -> "Recording":
        t, q, dq, tau = zip(*samples, strict=True)
        velocity = None if dq[0] is None else np.array(dq)
        return cls(name, np.array(t), np.array(q), velocity, np.array(tau))

    @classmethod
    def unpack(cls, name: str, packed: Sequence[bytes]) -> "Recording":
        rows = np.frombuffer(b"".join(packed)).reshape(len(packed), -1)
        q, dq, tau = np.split(rows[:, 1:], 3, axis=1)
        return cls(name, rows[:, 0], q, dq, tau)

    def rows(self) -> Array:
        """Return the samples in `sample_layout`."""
        n = self.q.shape[1]
        rows = np.empty((len(self), 1 + 3 * n))
        rows[:, 0], rows[:, 1 : 1 + n], rows[:, 1 + 2 * n :] = self.t, self.q, self.tau
        rows[:, 1 + n : 1 + 2 * n] = 0.0 if self.dq is None else self.dq
        return rows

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
        )
