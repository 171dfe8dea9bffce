"""The wrench that the surroundings exert on the tool: at the tip, along the base's axes.

It is fitted to the observer's residual, weighted by the covariance that calibration found. An axis
that the pose hides is nan.

    w = argmin of (r - J^T w)^T C^-1 (r - J^T w) + w^T diag(prior) w
"""

import math
from typing import Annotated

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import MAX_JOINTS, Record
from torquewatch.monitor.kernel.algebra import fit, invert_root
from torquewatch.monitor.kernel.detect.thresholds import Thresholds
from torquewatch.monitor.kernel.estimate.constants import (
    HIDDEN_RATIO,
    OBSERVER_RATE,
    STICTION_SIGMA,
    THRESHOLD_SIGMAS,
)
from torquewatch.monitor.kernel.estimate.dynamics import Arm, Links, tip_motion, torque_per_force
from torquewatch.monitor.kernel.estimate.observer import Observer
from torquewatch.monitor.kernel.maths import gain, row, set_row
from torquewatch.monitor.permit.freshness import Clock
from torquewatch.records import Array

JointMatrix = Annotated[Array, MAX_JOINTS, MAX_JOINTS]
# A row for each joint: J^T, and last the residual.
FitTable = Annotated[Array, MAX_JOINTS, 7]
ForceAndMoment = Annotated[Array, 2, 3]


class WrenchFitting(Record):
    force_only: bool
    covariance: JointMatrix  # Of the residual [N^2 m^2].
    prior: Annotated[Array, 6]  # The precision of each axis.
    vague_share: float  # One of the two shares above.


class ToolWrench(Record):
    due: bool  # It is yet to be fitted to this sample. A replay seldom needs it.
    value: ForceAndMoment  # [N], [N m]
    sigma: ForceAndMoment
    force_n: float  # The size of the force, along the axes that are known.
    whitener: JointMatrix  # The inverse root of the residual's covariance in this state.
    jacobian: FitTable
    work: Annotated[Array, 9, 7]  # For `fit`.


@compiled
def update_whitener(
    arm: Arm, fitting: WrenchFitting, observer: Observer, thresholds: Thresholds, wrench: ToolWrench
) -> None:
    for j in range(arm.n):
        for k in range(j + 1):
            wrench.whitener[j, k] = fitting.covariance[j, k]
        wrench.whitener[j, j] += (STICTION_SIGMA * observer.slack[j]) ** 2
        wrench.whitener[j, j] += (thresholds.widening[j] / THRESHOLD_SIGMAS) ** 2
    invert_root(wrench.whitener, arm.n)


@compiled
def follow_jacobian(
    arm: Arm, clock: Clock, links: Links, observer: Observer, wrench: ToolWrench
) -> None:
    """It lags as the residual does, so that a steady force reads true while the arm moves."""
    tip, _ = tip_motion(arm, links)
    k = 1.0 if clock.age_s <= clock.dt else gain(OBSERVER_RATE, clock.dt)
    for j in range(arm.n):
        lever, axis = torque_per_force(arm, links, j, tip), row(links.axis, j)
        for a in range(3):
            wrench.jacobian[j, a] += k * (lever[a] - wrench.jacobian[j, a])
            turning = 0.0 if arm.slides[j] else axis[a]
            wrench.jacobian[j, 3 + a] += k * (turning - wrench.jacobian[j, 3 + a])
        wrench.jacobian[j, 6] = observer.felt[j] + observer.explained[j]


@compiled
def forget_wrench(wrench: ToolWrench) -> None:
    nothing = (math.nan, math.nan, math.nan)
    for part in range(2):
        set_row(wrench.value, part, nothing)
        set_row(wrench.sigma, part, nothing)
    wrench.force_n, wrench.due = 0.0, False


@compiled
def estimate_wrench(arm: Arm, fitting: WrenchFitting, wrench: ToolWrench) -> None:
    """Call this before `value` or `sigma` is read."""
    if not wrench.due:
        return
    work, parts = wrench.work, 1 if fitting.force_only else 2
    fit(wrench.whitener, wrench.jacobian, arm.n, 3 * parts, fitting.prior, work)
    forget_wrench(wrench)
    for part in range(parts):
        best = min(work[8, 3 * part], work[8, 3 * part + 1], work[8, 3 * part + 2])
        vague = fitting.vague_share / math.sqrt(fitting.prior[3 * part])
        for a in range(3):
            sigma = work[8, 3 * part + a]
            if sigma <= min(HIDDEN_RATIO * best, vague):
                wrench.value[part, a], wrench.sigma[part, a] = work[7, 3 * part + a], sigma
