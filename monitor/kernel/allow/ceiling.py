"""The ceiling: a force on the tip that stops the arm whatever else is allowed.

No allowance reaches the residual that is watched here. One force at the tip is fitted to it, by
damped least squares. It counts only where the calibrated threshold is passed too, so an arm
without allowances is never stopped sooner, and never for the error of its model.
"""

import math
from typing import Annotated

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import MAX_JOINTS, PerJoint, Record, VectorPerJoint
from torquewatch.monitor.kernel.allow.constants import DAMPED_LEVER_SHARE, LIMP_SHARE
from torquewatch.monitor.kernel.allow.stiction import centred_residual
from torquewatch.monitor.kernel.detect.thresholds import Thresholds
from torquewatch.monitor.kernel.estimate.constants import OBSERVER_RATE, STEADY_RATE
from torquewatch.monitor.kernel.estimate.drive import Drives
from torquewatch.monitor.kernel.estimate.dynamics import Arm, Links
from torquewatch.monitor.kernel.estimate.observer import OVER_CEILING, Observer
from torquewatch.monitor.kernel.intake.sample import CurrentSample
from torquewatch.monitor.kernel.maths import (
    add,
    clip,
    combine,
    cross,
    dot,
    gain,
    larger,
    row,
    set_row,
    times,
)
from torquewatch.monitor.permit.causes import Cause
from torquewatch.monitor.permit.events import Events, is_open, latest, report
from torquewatch.records import Array


class Ceiling(Record):
    raw: PerJoint  # Predicted less measured, with stiction taken as zero [N m].
    lags: Annotated[Array, 3, MAX_JOINTS]  # The steady band's filter on it [N m].
    gains: VectorPerJoint  # What each N m of a joint adds to the force [1/m].
    level_n: float  # The fitted force that stops the arm. The budget sets it.
    share: float  # How near that is. 1 is a stop.
    joint: int  # The one that is farthest beyond its calibrated threshold.
    force_n: float


@compiled
def follow_unforgiven(
    arm: Arm,
    sample: CurrentSample,
    links: Links,
    drives: Drives,
    ceiling: Ceiling,
    is_braked: bool,
    dt: float,
) -> None:
    """Call this before anything is taken off the prediction."""
    quick, steady, lags = gain(OBSERVER_RATE, dt), gain(STEADY_RATE, dt), ceiling.lags
    for j in range(arm.n):
        raw = centred_residual(sample, drives, j) + drives.extra_friction[j]
        if is_braked:
            # A brake may hold any part of the weight, which the drive then does not give.
            weight, noise = links.gravity[j], 2 * LIMP_SHARE * arm.scale[j]
            raw *= not min(weight, 0.0) - noise <= sample.tau[j] <= max(weight, 0.0) + noise
        ceiling.raw[j] = raw
        lags[0, j] += quick * (raw - lags[0, j])
        lags[1, j] += steady * (lags[0, j] - lags[1, j])
        lags[2, j] += steady * (lags[1, j] - lags[2, j])


@compiled
def forget_unforgiven(arm: Arm, ceiling: Ceiling) -> None:
    for j in range(arm.n):
        ceiling.lags[0, j] = ceiling.lags[1, j] = ceiling.lags[2, j] = 0.0


@compiled
def update_gains(arm: Arm, levers: Array, ceiling: Ceiling) -> None:
    """gains = (J W J^T + damping^2)^-1 J W, where W gives a sliding joint the arm's reach."""
    damping = (DAMPED_LEVER_SHARE * arm.reach_m) ** 2
    x, y, z = (damping, 0.0, 0.0), (0.0, damping, 0.0), (0.0, 0.0, damping)
    for j in range(arm.n):
        lever = row(levers, j)
        weighted = times(arm.reach_m**2 if arm.slides[j] else 1.0, lever)
        set_row(ceiling.gains, j, weighted)
        x, y = add(x, times(lever[0], weighted)), add(y, times(lever[1], weighted))
        z = add(z, times(lever[2], weighted))
    yz, zx, xy = cross(y, z), cross(z, x), cross(x, y)
    per_volume = 1.0 / dot(x, yz)
    for j in range(arm.n):
        set_row(ceiling.gains, j, times(per_volume, combine(yz, zx, xy, row(ceiling.gains, j))))


@compiled
def calibrated_slack(drives: Drives, observer: Observer, j: int) -> float:
    """Return what stiction holds in this joint, without the guess for one that never moved."""
    return float(drives.sticking[j] * observer.stiction[j])


@compiled
def weigh_ceiling(
    arm: Arm, drives: Drives, observer: Observer, thresholds: Thresholds, ceiling: Ceiling
) -> None:
    force = (0.0, 0.0, 0.0)
    for j in range(arm.n):
        force = add(force, times(ceiling.lags[2, j], row(ceiling.gains, j)))
    ceiling.force_n, beyond = math.sqrt(dot(force, force)), 0.0
    for j in range(arm.n):
        # As in the steady band, the quick lag lets go first.
        quick = ceiling.lags[0, j]
        size = abs(clip(ceiling.lags[2, j], -larger(-quick, 0.0), larger(quick, 0.0)))
        share = size / (thresholds.calibrated[j] + calibrated_slack(drives, observer, j))
        if share > beyond:
            beyond, ceiling.joint = share, j
    ceiling.share = min(ceiling.force_n / ceiling.level_n, beyond)


@compiled
def check_ceiling(
    drives: Drives, observer: Observer, thresholds: Thresholds, ceiling: Ceiling, events: Events
) -> None:
    if ceiling.share >= 1 and not is_open(events, Cause.COLLISION):
        j = ceiling.joint
        allowed = thresholds.calibrated[j] + calibrated_slack(drives, observer, j)
        report(events, Cause.COLLISION, j, allowed, float(OVER_CEILING))
        latest(events).residual = ceiling.lags[2, j]
