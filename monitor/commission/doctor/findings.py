"""What the doctor finds, and what would mend it."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from torquewatch.config.settings import LacksGravity
from torquewatch.monitor.arm.model import Model
from torquewatch.records import Array, Payload


class Code(StrEnum):
    SIGN = "sign"
    SCALE = "scale"
    SWAPPED = "swapped"
    DEGREES = "degrees"
    ZERO = "zero"
    GRAVITY_MISSING = "gravity_missing"
    TILTED = "tilted"
    PAYLOAD = "payload"
    LAG = "lag"
    FROZEN = "frozen"
    SATURATED = "saturated"
    RATE = "rate"
    MISFIT = "misfit"
    EXTERNAL = "external"
    COMPUTED = "computed"
    EFFORT = "effort"
    CLOCK = "clock"
    MOVING_BASE = "moving_base"
    # Since a calibration.
    WEAR = "wear"
    OFFSET = "offset"
    LOAD = "load"
    NEW_MOTION = "new_motion"


@dataclass(frozen=True)
class Finding:
    """`fix` holds the lines of TOML that mend it, and is empty where no setting can."""

    code: Code
    joint: str | None
    message: str
    fix: str = ""


@dataclass(frozen=True)
class Mends:
    """How the values that were read become right ones, and what else must be declared.

    For joint j, q = position_factor[j] * q_read[reads[j]] + shift[j], and dq and tau likewise.
    """

    reads: NDArray[np.intp]
    torque_reads: NDArray[np.intp]
    position_factor: Array
    velocity_factor: Array
    torque_factor: Array
    shift: Array
    gravity_m_s2: Array
    lacks_gravity: LacksGravity
    lag_s: float
    payload: Payload
    peak_nm: dict[str, float] = field(default_factory=dict)

    @classmethod
    def none(cls, model: Model) -> "Mends":
        own, ones = np.arange(model.robot.n), np.ones(model.robot.n)
        declared = model.gravity_m_s2, model.torque_lacks_gravity, model.torque_lag_s, model.held
        return cls(own, own, ones, ones, ones, 0 * ones, *declared)


@dataclass(frozen=True)
class Diagnosis:
    """`unknown` says, in sentences, what this recording cannot show."""

    findings: list[Finding]
    unknown: list[str]
    mends: Mends
