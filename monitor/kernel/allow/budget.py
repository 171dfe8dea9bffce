"""The stopping force: what all allowances come to, in newtons at the tip.

A force F against the tip's motion gives joint j the torque F u_j. It must pass that joint's
steady threshold, the model's error and all that is forgiven there:

    stopping force = least over the joints of (threshold + error + forgiven) / |u_j|

The ceiling and a limit on the force each bound that. The quick bands often stop the arm sooner,
and are left out, so the figure errs on the high side.
"""

import math
from typing import Annotated

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import MAX_JOINTS, PerJoint, Record, Triple, VectorPerJoint
from torquewatch.monitor.kernel.allow.ceiling import Ceiling, calibrated_slack
from torquewatch.monitor.kernel.allow.constants import (
    FORCE_WIDENING,
    LAG_CEILING_SHARE,
    LEAST_CEILING_SHARE,
    MODEL_ERROR_SHARE,
    MOST_STATED_N,
    STATED_FADE_RATE,
    STICTION_RANGES,
    WARNED_FACTOR,
)
from torquewatch.monitor.kernel.allow.expected import (
    FIRST_OF_LOAD,
    FIRST_OF_MEMORY,
    FIRST_OF_PROFILE,
    FIRST_OF_TAUGHT,
    WEIGHT,
    Expected,
)
from torquewatch.monitor.kernel.allow.handover import Handover
from torquewatch.monitor.kernel.allow.memory import Recall
from torquewatch.monitor.kernel.allow.table import NO_ALLOWANCE, PRICED, Allowance
from torquewatch.monitor.kernel.allow.tracking import Tracked
from torquewatch.monitor.kernel.detect.constants import CONTACT_SHARE, LIMIT_SIGMAS
from torquewatch.monitor.kernel.detect.limits import Limits
from torquewatch.monitor.kernel.detect.thresholds import Thresholds, Tuning
from torquewatch.monitor.kernel.estimate.drive import Drives
from torquewatch.monitor.kernel.estimate.dynamics import Arm, Links, tip_motion, torque_per_force
from torquewatch.monitor.kernel.estimate.observer import Band, Observer
from torquewatch.monitor.kernel.estimate.wrench import ToolWrench
from torquewatch.monitor.kernel.intake.sample import CurrentSample
from torquewatch.monitor.kernel.maths import Vector, clip, dot, gain, larger, row, set_row, times
from torquewatch.monitor.kernel.motion import CREEPING_RAD_S
from torquewatch.monitor.permit.freshness import Clock
from torquewatch.records import Array

# Statistics are kept in steps of 2 %, from 1 N to the most that is ever stated.
BIN_RATIO = 1.02
BINS = math.ceil(math.log(MOST_STATED_N, BIN_RATIO)) + 1
UNSEEN = (Allowance.SPEED.value, Allowance.ACCELERATION.value, Allowance.POSE.value)
EXPECTED = tuple(Allowance[name].value for name in ("PRESS", "TAUGHT", "MEMORY", "VARYING"))
Parts = Annotated[Array, PRICED]
PartsPerJoint = Annotated[Array, MAX_JOINTS, PRICED]


class Budget(Record):
    heading: Triple  # Of the tip's last motion, along the base's axes. Zero before the first.
    force_n: float  # The stopping force, or 0 where none is known.
    calibrated_n: float  # What it would be without any allowance.
    parts_n: Parts  # What each allowance adds to that.
    unseen: int  # The allowance for unseen motion that has widened a joint most, or `NO_ALLOWANCE`.
    prices: Parts  # Room for the same at one moment.
    levers: VectorPerJoint  # Room for each joint's torque per force at the tip [m].
    extras: PartsPerJoint  # Room for what each allowance adds to a joint's threshold [N m],
    rooms: PartsPerJoint  # and for what it takes off its residual.


class Tally(Record):
    """The stopping force over the time in which contact would have shown."""

    seconds: Annotated[Array, BINS]
    unseen_s: Parts  # The time for which each was `Budget.unseen`.
    worst_n: float
    worst_t: float  # [s]
    worst_q: PerJoint  # [rad]
    worst_tip: Triple  # [m]
    worst_parts_n: Parts


@compiled
def follow_heading(arm: Arm, sample: CurrentSample, links: Links, budget: Budget) -> None:
    """Set the levers too. A joint's noise and a servo's hunting do not turn the heading."""
    tip, velocity = tip_motion(arm, links)
    for j in range(arm.n):
        set_row(budget.levers, j, torque_per_force(arm, links, j, tip))
    speed = math.sqrt(dot(velocity, velocity))
    if sample.speed > CREEPING_RAD_S and speed > CREEPING_RAD_S * arm.reach_m:
        budget.heading[0], budget.heading[1], budget.heading[2] = times(1.0 / speed, velocity)


@compiled
def _room(expected: Expected, first: int, end: int, j: int, side: float) -> float:
    """Return what these columns can take up of a torque on joint j, to one side [N m].

    The work's own force may act the other way, and a person's then has to cancel it first.
    """
    torque = 0.0
    for c in range(first, end):
        column = side * expected.column[c, j]
        torque += max(expected.high[c] * column, expected.low[c] * column, 0.0)
        torque += max(-expected.most[c] * column, -expected.least[c] * column, 0.0)
    return (1.0 + FORCE_WIDENING) * torque


@compiled
def price_expected(
    arm: Arm, tracked: Tracked, handover: Handover, expected: Expected, budget: Budget, way: Vector
) -> None:
    for j in range(arm.n):
        side, rooms = math.copysign(1.0, dot(row(budget.levers, j), way)), budget.rooms[j]
        for allowance in EXPECTED:
            rooms[allowance] = 0.0
        # While a handover is paused, the model's load has not been weighed.
        rooms[Allowance.HANDOVER] = abs(handover.weight[j]) * handover.paused
        if not expected.active:
            continue
        if handover.left_s > 0:
            handed = _room(expected, WEIGHT, FIRST_OF_PROFILE, j, side)
            rooms[Allowance.HANDOVER] = larger(rooms[Allowance.HANDOVER], handed)
        rooms[Allowance.PRESS] = _room(expected, FIRST_OF_PROFILE, FIRST_OF_MEMORY, j, side)
        rooms[Allowance.MEMORY] = _room(expected, FIRST_OF_MEMORY, FIRST_OF_TAUGHT, j, side)
        rooms[Allowance.TAUGHT] = _room(expected, FIRST_OF_TAUGHT, FIRST_OF_LOAD, j, side)
        for k in range(4):
            # A slow force can be weighed in, from one end of the bounds to the other.
            span = tracked.bounds[1, k] - tracked.bounds[0, k]
            rooms[Allowance.VARYING] += span * abs(expected.column[FIRST_OF_LOAD + k, j])


@compiled
def price_thresholds(
    arm: Arm,
    tuning: Tuning,
    observer: Observer,
    thresholds: Thresholds,
    recall: Recall,
    budget: Budget,
    contact_stops: bool,
) -> None:
    widest, budget.unseen = WARNED_FACTOR - 1.0, NO_ALLOWANCE
    for j in range(arm.n):
        extras, scale = budget.extras[j], tuning.scale[j]
        for allowance in range(PRICED):
            extras[allowance] = 0.0
        threshold = thresholds.collision[Band.STEADY, j]
        if contact_stops:
            threshold = min(threshold, thresholds.contact[Band.STEADY, j])
        extras[Allowance.SCALE] = threshold * larger(1.0 - 1.0 / scale, 0.0)
        wider = larger(threshold - extras[Allowance.SCALE] - thresholds.calibrated[j], 0.0)
        widened = min(wider, tuning.lone_factor[Band.STEADY] * thresholds.widening[j])
        extras[thresholds.widened_for[j]] += (1.0 + MODEL_ERROR_SHARE) * widened
        if thresholds.widened_for[j] in UNSEEN and widened > widest * thresholds.calibrated[j]:
            widest, budget.unseen = widened / thresholds.calibrated[j], thresholds.widened_for[j]
        is_floored = recall.floors[Band.STEADY, j] > CONTACT_SHARE * thresholds.calibrated[j]
        rest = Allowance.MEMORY.value if is_floored else Allowance.FRICTION.value
        extras[rest] += (1.0 + MODEL_ERROR_SHARE) * (wider - widened)
        extras[Allowance.STICTION] += STICTION_RANGES * observer.slack[j]


@compiled
def _force_along(
    arm: Arm,
    drives: Drives,
    observer: Observer,
    thresholds: Thresholds,
    ceiling: Ceiling,
    budget: Budget,
    way: Vector,
    ceiling_n: float,
) -> tuple[float, float, float, float, int]:
    """Return the stopping force without allowances, with them, and by the ceiling alone.

    Then come the fitted force at which the ceiling must act, and the joint that is most sensitive.
    """
    bare_n = allowed_n = sticking_n = MOST_STATED_N
    best, seen, variance = 0, 0.0, 0.0
    for j in range(arm.n):
        lever, gain_along = dot(row(budget.levers, j), way), dot(row(ceiling.gains, j), way)
        per_torque = 1.0 / larger(abs(lever), 1e-9)
        error = MODEL_ERROR_SHARE * thresholds.calibrated[j]
        slack = calibrated_slack(drives, observer, j)
        bare = allowed = thresholds.calibrated[j] + error
        for allowance in range(PRICED):
            allowed += budget.extras[j, allowance] + budget.rooms[j, allowance]
        if bare * per_torque < bare_n:
            bare_n, best = bare * per_torque, j
        allowed_n = min(allowed_n, allowed * per_torque)
        sticking_n = min(sticking_n, (bare + STICTION_RANGES * slack) * per_torque)
        seen += gain_along * lever
        variance += (gain_along * (error + slack)) ** 2
    error_n = math.sqrt(variance)
    level_n, by_ceiling_n = (seen - LAG_CEILING_SHARE) * ceiling_n - error_n, ceiling_n
    if level_n < LEAST_CEILING_SHARE * ceiling_n:
        level_n = LEAST_CEILING_SHARE * ceiling_n
        by_ceiling_n = larger((level_n + error_n) / larger(seen, 1e-9), ceiling_n)
    return bare_n, allowed_n, min(larger(by_ceiling_n, sticking_n), MOST_STATED_N), level_n, best


@compiled
def _limited_along(wrench: ToolWrench, limit_n: float, way: Vector) -> float:
    """Return the force at which `limits.force_n` acts. It sees only the axes that are known."""
    known = variance = 0.0
    for a in range(3):
        if not math.isnan(wrench.value[0, a]):
            known += way[a] ** 2
            variance += (way[a] * wrench.sigma[0, a]) ** 2
    if limit_n == math.inf or known == 0:
        return MOST_STATED_N
    sigma = math.sqrt(variance / known)
    return (larger(limit_n, LIMIT_SIGMAS * sigma) + 2 * sigma) / math.sqrt(known)


@compiled
def add_up(
    arm: Arm,
    tracked: Tracked,
    handover: Handover,
    expected: Expected,
    drives: Drives,
    observer: Observer,
    thresholds: Thresholds,
    wrench: ToolWrench,
    ceiling: Ceiling,
    budget: Budget,
    limits: Limits,
    mute: int,
    dt: float,
) -> None:
    """Set the stopping force, and the ceiling's level.

    Args:
        mute: the allowance that has switched the bands off, or `NO_ALLOWANCE`.
    """
    heading = (budget.heading[0], budget.heading[1], budget.heading[2])
    has_moved = dot(heading, heading) > 0
    force_n, calibrated_n, ceiling.level_n = 0.0, 0.0, limits.ceiling_n
    # An arm that has not yet moved is taken at its worst along those of the base's axes that its
    # pose does not hide.
    for k in range(1 if has_moved else 6):
        axis = 1.0 * (k % 3 == 0), 1.0 * (k % 3 == 1), 1.0 * (k % 3 == 2)
        way = times(-1.0 if k < 3 else 1.0, heading if has_moved else axis)
        price_expected(arm, tracked, handover, expected, budget, way)
        bare_n, allowed_n, by_ceiling_n, level_n, best = _force_along(
            arm, drives, observer, thresholds, ceiling, budget, way, limits.ceiling_n
        )
        along_n = min(allowed_n, by_ceiling_n) if mute == NO_ALLOWANCE else by_ceiling_n
        along_n = min(along_n, _limited_along(wrench, limits.force_n, way))
        ceiling.level_n = min(ceiling.level_n, level_n)
        is_seen = larger(along_n, force_n) <= limits.ceiling_n
        if force_n == 0 or (along_n > force_n) == is_seen:
            force_n, calibrated_n = along_n, min(bare_n, along_n)
            for allowance in range(PRICED):
                extra = budget.extras[best, allowance] + budget.rooms[best, allowance]
                budget.prices[allowance] = (
                    extra if mute == NO_ALLOWANCE else 1.0 * (allowance == mute)
                )
    total = 0.0
    for allowance in range(PRICED):
        total += budget.prices[allowance]
    # It rises at once. It falls slowly, since a dip that is shorter than the filters stops nothing.
    share = 1.0 if force_n >= budget.force_n else gain(STATED_FADE_RATE, dt)
    budget.force_n += share * (force_n - budget.force_n)
    budget.calibrated_n += share * (calibrated_n - budget.calibrated_n)
    per_extra = (force_n - calibrated_n) / total if total > 0 else 0.0
    for allowance in range(PRICED):
        price_n = per_extra * budget.prices[allowance]
        budget.parts_n[allowance] += share * (price_n - budget.parts_n[allowance])


@compiled
def count(
    arm: Arm,
    clock: Clock,
    sample: CurrentSample,
    links: Links,
    budget: Budget,
    tally: Tally,
    dt: float,
) -> None:
    if budget.force_n > tally.worst_n:
        tally.worst_n, tally.worst_t = budget.force_n, clock.t
        tip, _ = tip_motion(arm, links)
        tally.worst_tip[0], tally.worst_tip[1], tally.worst_tip[2] = tip
        for j in range(arm.n):
            tally.worst_q[j] = sample.q[j]
        for allowance in range(PRICED):
            tally.worst_parts_n[allowance] = budget.parts_n[allowance]
    if budget.unseen != NO_ALLOWANCE:
        tally.unseen_s[budget.unseen] += dt
    step = math.log(clip(budget.force_n, 1.0, MOST_STATED_N)) / math.log(BIN_RATIO)
    tally.seconds[math.ceil(step) if step >= 0 else BINS - 1] += dt
