"""Plain values that pass between the layers. Joint vectors are SI, in the chain's order."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]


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

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, rows: slice) -> "Recording":
        return Recording(
            self.name,
            self.t[rows],
            self.q[rows],
            None if self.dq is None else self.dq[rows],
            self.tau[rows],
            None if self.contact is None else self.contact[rows],
        )
