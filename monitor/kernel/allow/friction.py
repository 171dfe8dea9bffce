"""Follows each joint's sliding friction, which changes with warmth and from day to day.

It learns only from changes of friction, which a lasting force has no part in, and it is bounded.
So no squeeze, however slow, is learned away.
"""

import math
from typing import Annotated

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import MAX_JOINTS, FlagPerJoint, PerJoint, Record
from torquewatch.monitor.kernel.allow.constants import (
    ERROR_SHARE,
    FRICTION_BOUND,
    FRICTION_ERROR_SHARE,
    FRICTION_QUICK_RATE,
    FRICTION_SIGMA,
    FRICTION_SLOW_RATE,
    INERTIA_ERROR_SHARE,
    READING_S,
    SLIDING_BELOW,
    WARMING_S,
)
from torquewatch.monitor.kernel.estimate.drive import Drives
from torquewatch.monitor.kernel.estimate.dynamics import Arm
from torquewatch.monitor.kernel.intake.sample import CurrentSample
from torquewatch.monitor.kernel.maths import clip, gain
from torquewatch.monitor.permit.freshness import Clock
from torquewatch.records import Array


class Adaptation(Record):
    friction_share: PerJoint  # By how much sliding friction is above the calibrated one.
    known: PerJoint  # The share of FRICTION_SIGMA^2 that evidence has removed.
    has_slid: FlagPerJoint
    # Quick and slow lags, which stand while the joint sticks [N m].
    friction_lag: Annotated[Array, 2, MAX_JOINTS]
    error_lag: Annotated[Array, 2, MAX_JOINTS]


@compiled
def friction_sigma(adaptation: Adaptation, j: int) -> float:
    """Return how uncertain the joint's sliding friction is, as a share of it."""
    return FRICTION_SIGMA * math.sqrt(1.0 - adaptation.known[j])


@compiled
def _follow_friction(
    arm: Arm, drives: Drives, adaptation: Adaptation, j: int, error: float, dt: float
) -> None:
    """A Kalman filter on how the error changes when friction does, above all at a reversal.

    A force that lasts is the same before and after, so it drops out.
    """
    frictions, errors, friction = adaptation.friction_lag, adaptation.error_lag, drives.friction[j]
    quick, slow = gain(FRICTION_QUICK_RATE, dt), gain(FRICTION_SLOW_RATE, dt)
    if not adaptation.has_slid[j]:
        adaptation.has_slid[j], quick, slow = 1, 1.0, 1.0
    frictions[0, j] += quick * (friction - frictions[0, j])
    frictions[1, j] += slow * (frictions[0, j] - frictions[1, j])
    errors[0, j] += quick * (error - errors[0, j])
    errors[1, j] += slow * (errors[0, j] - errors[1, j])
    change, share = frictions[0, j] - frictions[1, j], adaptation.friction_share[j]
    most = FRICTION_BOUND * abs(change)
    surprise = clip(errors[0, j] - errors[1, j] + share * change, -most, most)
    noise = (
        (ERROR_SHARE * arm.scale[j]) ** 2
        + (FRICTION_ERROR_SHARE * change) ** 2
        + (INERTIA_ERROR_SHARE * drives.inertia[j]) ** 2
    ) * (READING_S / dt)
    variance = FRICTION_SIGMA**2 * (1.0 - adaptation.known[j])
    weight = variance * change / (variance * change * change + noise)
    adaptation.friction_share[j] = clip(share - weight * surprise, -FRICTION_BOUND, FRICTION_BOUND)
    adaptation.known[j] += weight * change * (1.0 - adaptation.known[j])


@compiled
def adapt(
    arm: Arm,
    clock: Clock,
    sample: CurrentSample,
    drives: Drives,
    adaptation: Adaptation,
    untouched: bool,
) -> None:
    """Set `extra_friction` from earlier samples, then learn from this one."""
    dt = clock.dt
    kept = 1.0 - gain(1.0 / WARMING_S, dt)
    for j in range(arm.n):
        sliding = 1.0 - drives.sticking[j]
        drives.extra_friction[j] = adaptation.friction_share[j] * sliding * drives.friction[j]
        adaptation.known[j] *= kept
        if untouched and clock.settled and drives.sticking[j] < SLIDING_BELOW:
            _follow_friction(arm, drives, adaptation, j, drives.predicted[j] - sample.tau[j], dt)
