"""Forces that belong to the work: a load that changes hands, a press, a cable that catches.

Each is a few columns c of joint torques, with bounds on how much there may be of each. The amounts
that best explain the residual r are taken off it, and all the rest is left for detection:

    a = argmin of the sum over joints of ((r - sum of a c - f) / noise)^2

with low <= a <= high, and with f any friction that a joint's stiction can hold.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import MAX_JOINTS, PerJoint, Record
from torquewatch.monitor.kernel.allow.constants import (
    AMOUNT_RATE,
    DAMPING,
    FADE_S,
    FIRST_ROUNDS,
    FITTING_ROUNDS,
    FORCE_WIDENING,
    SETTLED_STEP,
    SLACK_SHARE,
    STICTION_WIDENING,
    WEIGHABLE,
    WINDING_RAD_S,
)
from torquewatch.monitor.kernel.allow.handover import Handover, allowed_share
from torquewatch.monitor.kernel.allow.places import Work
from torquewatch.monitor.kernel.allow.stiction import centred_residual, stiction_range
from torquewatch.monitor.kernel.estimate.drive import DriveModel, Drives, Term
from torquewatch.monitor.kernel.estimate.dynamics import (
    Arm,
    Links,
    holding_row,
    on_last_link,
    tip_motion,
    torque_per_force,
)
from torquewatch.monitor.kernel.estimate.observer import Observer
from torquewatch.monitor.kernel.intake.sample import CurrentSample
from torquewatch.monitor.kernel.maths import Vector, add, clip, combine, dot, gain, row, times
from torquewatch.monitor.kernel.motion import UNDER_WAY_RAD_S
from torquewatch.monitor.permit.freshness import Clock
from torquewatch.records import Array

# A handover has two columns, since a release shows in the weight before it does in the inertia.
# A profile has a force and a moment, the memory two layers of three, and a tracked load four.
WEIGHT, INERTIA, FIRST_OF_PROFILE = range(3)
FIRST_OF_MEMORY = FIRST_OF_PROFILE + 6
FIRST_OF_TAUGHT = FIRST_OF_MEMORY + 3
FIRST_OF_LOAD = FIRST_OF_TAUGHT + 3
COLUMNS = FIRST_OF_LOAD + 4
PerColumn = Annotated[Array, COLUMNS]


class Expected(Record):
    active: bool
    fresh: bool  # A column is new at this sample.
    profile_gate: float  # Scales the profile's bounds, and fades once that has ended.
    count: int  # So many columns have bounds,
    used: Annotated[NDArray[np.int64], COLUMNS]  # and these are they.
    column: Annotated[Array, COLUMNS, MAX_JOINTS]  # Lagged [N m].
    amount: PerColumn
    low: PerColumn
    high: PerColumn
    least: PerColumn  # The amounts that there have been, which fade once the arm is under way.
    most: PerColumn
    found: PerJoint  # The lagged residual [N m].
    ahead: PerJoint  # By how much this sample is beyond that.
    allowed: PerJoint  # What the amounts explain of it [N m].
    least_friction: PerJoint  # What stiction can add to the residual, lagged [N m].
    most_friction: PerJoint
    widening: PerJoint  # How much wider the thresholds must be for all this [N m].
    widened_for: int  # The `Allowance` that this counts as.
    left: PerJoint  # Room for the fit: `found` less what the amounts explain [N m].
    trust: PerJoint  # And the weight of each joint.
    noise: PerJoint  # Its steady threshold, which an operator's scale does not raise here [N m].


@compiled
def open_fit(arm: Arm, expected: Expected) -> None:
    expected.active = True
    for c in range(COLUMNS):
        expected.amount[c] = expected.low[c] = expected.high[c] = 0.0
    for j in range(arm.n):
        expected.found[j] = expected.least_friction[j] = expected.most_friction[j] = 0.0


@compiled
def remember_amounts(expected: Expected, speed: float, dt: float) -> None:
    fade = 1.0 - gain(1.0 / FADE_S, dt) if speed > UNDER_WAY_RAD_S else 1.0
    for c in range(COLUMNS):
        amount = expected.amount[c] if expected.active else 0.0
        low, high = min(expected.low[c], 0.0), max(expected.high[c], 0.0)
        expected.least[c] = clip(min(amount, fade * expected.least[c]), low, 0.0)
        expected.most[c] = clip(max(amount, fade * expected.most[c]), 0.0, high)


@compiled
def holding_torque(arm: Arm, links: Links, load: Array, j: int, tip: Vector, lift: Vector) -> float:
    unit = holding_row(arm, links, j, arm.n - 1, tip, lift)
    return float(unit[0] * load[0] + unit[1] * load[1] + unit[2] * load[2] + unit[3] * load[3])


@compiled
def set_load_columns(
    arm: Arm, model: DriveModel, links: Links, handover: Handover, expected: Expected, dt: float
) -> None:
    most = allowed_share(handover)
    expected.low[WEIGHT] = 1.0 * (handover.reverted and not handover.may_step)
    expected.high[WEIGHT] = expected.high[INERTIA] = most
    if most == 0:
        return
    tip, velocity = tip_motion(arm, links)
    before = (handover.velocity[0], handover.velocity[1], handover.velocity[2])
    handover.velocity[0], handover.velocity[1], handover.velocity[2] = velocity
    acceleration = times(1.0 / dt if handover.begun else 0.0, add(velocity, times(-1.0, before)))
    lift = (-arm.gravity[0], -arm.gravity[1], -arm.gravity[2])
    k, column = gain(AMOUNT_RATE, dt) if handover.begun else 1.0, expected.column
    for j in range(arm.n):
        sensed = 1.0 + model.coefficients[Term.GRAVITY_GAIN, j]
        handover.weight[j] = sensed * holding_torque(arm, links, handover.load, j, tip, lift)
        inertia = holding_torque(arm, links, handover.load, j, tip, acceleration)
        column[WEIGHT, j] -= k * (handover.weight[j] + column[WEIGHT, j])
        column[INERTIA, j] -= k * (inertia + column[INERTIA, j])
        handover.inertia[j] = -column[INERTIA, j]
        if not handover.begun:
            # Under the new model, this share of the old load has been there all along.
            expected.found[j] += handover.share * column[WEIGHT, j]
    if not handover.begun:
        handover.begun = expected.fresh = True
        expected.amount[WEIGHT] = expected.amount[INERTIA] = handover.share


@compiled
def set_profile_columns(arm: Arm, work: Work, links: Links, expected: Expected, dt: float) -> None:
    if not (work.profile_expects or expected.profile_gate > 0):
        return
    fading = max(expected.profile_gate - dt / FADE_S, 0.0)
    gate = expected.profile_gate = 1.0 if work.profile_expects else fading
    is_new, last = True, arm.n - 1
    for a in range(6):
        c = FIRST_OF_PROFILE + a
        is_new &= expected.low[c] == expected.high[c] == 0
        expected.low[c] = gate * work.profile_bounds[0, a]
        expected.high[c] = gate * work.profile_bounds[1, a]
    if gate == 0:
        return
    expected.fresh |= is_new
    k, at = 1.0 if is_new else gain(AMOUNT_RATE, dt), work.profile_point
    point, _ = on_last_link(arm, links, (at[0], at[1], at[2]))
    x, y, z = row(links.x, last), row(links.y, last), row(links.z, last)
    for a in range(3):
        way, c = combine(x, y, z, row(arm.tip_axes, a)), FIRST_OF_PROFILE + a
        for j in range(arm.n):
            pressing = dot(torque_per_force(arm, links, j, point), way)
            twisting = 0.0 if arm.slides[j] else dot(row(links.axis, j), way)
            expected.column[c, j] += k * (pressing - expected.column[c, j])
            expected.column[c + 3, j] += k * (twisting - expected.column[c + 3, j])


@compiled
def less_friction(expected: Expected, j: int, torque: float) -> float:
    return float(torque - clip(torque, expected.least_friction[j], expected.most_friction[j]))


@compiled
def _descend(n: int, expected: Expected, c: int) -> bool:
    """Take a Newton step along one amount, and return whether it went anywhere.

    Joints that stiction explains only damp it.
    """
    pull, curvature = 0.0, 1e-12
    for j in range(n):
        unexplained = less_friction(expected, j, expected.left[j])
        weighted = expected.trust[j] * expected.column[c, j]
        pull += weighted * unexplained
        curvature += weighted * expected.column[c, j] * (1.0 if unexplained else DAMPING)
    before = expected.amount[c]
    expected.amount[c] = clip(before + pull / curvature, expected.low[c], expected.high[c])
    step = expected.amount[c] - before
    for j in range(n):
        expected.left[j] -= step * expected.column[c, j]
    return bool(step * step * curvature > SETTLED_STEP**2)


@compiled
def _fit(n: int, expected: Expected, rounds: int) -> None:
    """Go on from the last sample's amounts, so that they change only as far as they must."""
    for j in range(n):
        expected.left[j] = expected.found[j]
    for index in range(expected.count):
        c = expected.used[index]
        for j in range(n):
            expected.left[j] -= expected.amount[c] * expected.column[c, j]
    for _ in range(rounds):
        has_moved = False
        for index in range(expected.count):
            has_moved |= _descend(n, expected, expected.used[index])
        if not has_moved:
            return


@compiled
def _within_bounds(expected: Expected, j: int, torque: float, slack: float) -> float:
    """The lagged amounts take a few samples to meet their bounds, and a blow must not wait."""
    least, most = -slack, slack
    for index in range(expected.count):
        c = expected.used[index]
        low, high = (
            expected.low[c] * expected.column[c, j],
            expected.high[c] * expected.column[c, j],
        )
        least, most = least + min(low, high), most + max(low, high)
    return clip(torque, least, most)


@compiled
def explain(
    arm: Arm,
    model: DriveModel,
    sample: CurrentSample,
    drives: Drives,
    handover: Handover,
    observer: Observer,
    expected: Expected,
    clock: Clock,
    gate: float,
) -> None:
    """Take what the columns explain off the predicted torque.

    Args:
        gate: from 0 to 1, how far a force is expected and not only a load.
    """
    # At a start there is no past to lag behind.
    k = max(gain(AMOUNT_RATE, clock.dt), clock.dt / max(clock.age_s, clock.dt))
    weighable, expected.count = 0.0, 0
    noise = expected.noise
    for c in range(COLUMNS):
        expected.amount[c] = clip(expected.amount[c], expected.low[c], expected.high[c])
        expected.used[expected.count] = c
        expected.count += expected.low[c] != 0 or expected.high[c] != 0
    for j in range(arm.n):
        sticking = drives.sticking[j]
        low, high = stiction_range(drives, j, sticking * observer.stiction[j])
        unseen = sticking * model.unseen_stiction[j]
        expected.least_friction[j] += k * (-high - unseen - expected.least_friction[j])
        expected.most_friction[j] += k * (unseen - low - expected.most_friction[j])
        expected.trust[j] = 1.0 / (noise[j] + 1e-9) ** 2
    for j in range(arm.n if handover.left_s > 0 or handover.reverted else 0):
        weighable += (handover.weight[j] / (noise[j] + observer.slack[j] + 1e-9)) ** 2
    handover.weighable = weighable > WEIGHABLE
    if expected.fresh:
        # What a new column takes up of the past is no change of this sample.
        _fit(arm.n, expected, FIRST_ROUNDS)
        for j in range(arm.n):
            expected.allowed[j] = expected.found[j] - expected.left[j]
    for j in range(arm.n):
        residual = centred_residual(sample, drives, j) + drives.extra_friction[j]
        # At a start, the baseline would take in a load before the fit could. And what a push left
        # in it would hold an amount at the opposite error, so only the model's usual error counts.
        error = clip(observer.baseline[j], -SLACK_SHARE * noise[j], SLACK_SHARE * noise[j])
        residual -= clock.settled * (1.0 - drives.sticking[j]) * error
        expected.found[j] += k * (residual - expected.found[j])
        expected.ahead[j] = residual - expected.found[j]
    _fit(arm.n, expected, FITTING_ROUNDS)
    for j in range(arm.n):
        allowed = expected.found[j] - expected.left[j]
        # This undoes the lag, which would let a sudden release through as a hit. It goes only as
        # far as this joint's own torque has, since amounts also jump for the sake of other joints.
        lag, ahead = (allowed - expected.allowed[j]) * (1.0 / k - 1.0), expected.ahead[j]
        sudden = allowed + clip(lag, min(ahead, 0.0), max(ahead, 0.0))
        drives.predicted[j] -= _within_bounds(expected, j, sudden, SLACK_SHARE * noise[j])
        expected.allowed[j] = observer.explained[j] = allowed
        for index in range(expected.count):
            c = expected.used[index]
            if not FIRST_OF_PROFILE <= c < FIRST_OF_LOAD:
                observer.explained[j] -= expected.amount[c] * expected.column[c, j]
        slow = 1.0 / (1.0 + (sample.dq[j] / WINDING_RAD_S) ** 2)
        expected.widening[j] = STICTION_WIDENING * gate * slow * observer.stiction[j]
        expected.widening[j] += FORCE_WIDENING * abs(observer.explained[j])
    expected.fresh = False
