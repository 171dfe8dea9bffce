"""A load whose mass and centre are known only within bounds: it is weighed as the arm moves off.

The last four columns of `expected` are what it has over the model's load. They are free while the
load may be changing hands. After that they can only drift, so a push is not weighed in.
"""

import math
from typing import Annotated

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import PerJoint, Record, Triple
from torquewatch.monitor.kernel.allow.constants import (
    AMOUNT_RATE,
    FADE_S,
    MOMENT_LEVER_SHARE,
    REWEIGHING_S,
    WEIGHING_KG_S,
    WEIGHING_S,
)
from torquewatch.monitor.kernel.allow.expected import FIRST_OF_LOAD, Expected
from torquewatch.monitor.kernel.allow.handover import Handover, is_weighing
from torquewatch.monitor.kernel.allow.places import TOLD, Stations, Work
from torquewatch.monitor.kernel.estimate.drive import Drives
from torquewatch.monitor.kernel.estimate.dynamics import Arm, Links, holding_row, tip_motion
from torquewatch.monitor.kernel.maths import add, clip, dot, gain, times
from torquewatch.monitor.kernel.motion import UNDER_WAY_RAD_S
from torquewatch.records import Array

# What is left of an earlier load's bounds is dropped below this [kg, or kg m].
NEGLIGIBLE = 0.005


class Tracked(Record):
    bounds: Annotated[Array, 2, 4]  # As in `Work`.
    is_on: bool  # They leave some room.
    begun: bool
    weighed: Annotated[Array, 4]  # The amounts that the arm last showed while under way, lagged.
    weighing_s: float  # How much longer it is free, apart from a handover.
    slid_s: PerJoint  # For how long each joint has moved since then.
    centre_is_free: bool  # A joint that has stuck ever since may yet show another centre.
    velocity: Triple  # Of the tip, at the last sample [m/s].
    doubt_kg: float  # By how much an adopted load may be wrong, until it has been weighed again.
    reweighed_s: float
    reweighed_kg: float  # What it then had over the model's, on average.
    due: bool  # That is done. The kernel takes no sample until its model follows.


@compiled
def follow_load_bounds(
    work: Work,
    links: Links,
    handover: Handover,
    stations: Stations,
    tracked: Tracked,
    speed: float,
    dt: float,
) -> None:
    """The old load's bounds last through a handover, and at a start those of any load apply."""
    held = TOLD
    for level in range(0 if stations.loads_told or work.has_range else work.level_count):
        held = level if work.levels_kg[level] == links.held_kg else held
    kept = 1.0 if handover.left_s > FADE_S or handover.paused else 1.0 - gain(4.0 / FADE_S, dt)
    tracked.is_on = False
    for side in range(2):
        for k in range(4):
            bound = work.load_bounds[held, side, k] + (2 * side - 1) * tracked.doubt_kg * (k == 0)
            for level in range(work.level_count if is_weighing(handover) else 0):
                other = work.load_bounds[level, side, k]
                bound = max(bound, other) if side else min(bound, other)
            beyond = kept * (tracked.bounds[side, k] - bound)
            is_wider = (beyond if side else -beyond) > NEGLIGIBLE
            tracked.bounds[side, k] = bound + beyond * is_wider
            tracked.is_on |= tracked.bounds[side, k] != 0
    is_in_reach = work.has_range or stations.visited > 0
    may_change = tracked.doubt_kg > 0 or (is_in_reach and speed < UNDER_WAY_RAD_S)
    tracked.weighing_s = WEIGHING_S if may_change else max(tracked.weighing_s - dt, 0.0)


@compiled
def follow_centre(
    arm: Arm, drives: Drives, handover: Handover, tracked: Tracked, dt: float
) -> None:
    is_held, tracked.centre_is_free = handover.left_s <= 0 and tracked.weighing_s <= 0, False
    for j in range(arm.n):
        tracked.slid_s[j] = is_held * (tracked.slid_s[j] + dt * (1.0 - drives.sticking[j]))
        tracked.centre_is_free |= tracked.slid_s[j] < WEIGHING_S


@compiled
def reweigh(tracked: Tracked, expected: Expected, speed: float, dt: float) -> None:
    """Call this while nothing but the load is expected."""
    if speed > UNDER_WAY_RAD_S:
        tracked.reweighed_s += dt
        more_kg = expected.amount[FIRST_OF_LOAD] - tracked.reweighed_kg
        tracked.reweighed_kg += dt / tracked.reweighed_s * more_kg
        tracked.due = tracked.reweighed_s >= REWEIGHING_S


@compiled
def set_tracked_columns(
    arm: Arm,
    work: Work,
    links: Links,
    handover: Handover,
    tracked: Tracked,
    expected: Expected,
    speed: float,
    dt: float,
) -> None:
    """A servo that winds up at rest passes for a drift, so that may be undone at once."""
    if not (tracked.is_on or tracked.begun):
        return
    is_free = handover.left_s > 0 or tracked.weighing_s > 0 or not tracked.begun
    shown = 1.0 if is_free else gain(1.0 / WEIGHING_S, dt) * (speed > UNDER_WAY_RAD_S)
    for k in range(4):
        step = WEIGHING_KG_S * dt * (MOMENT_LEVER_SHARE * arm.reach_m if k else 1.0)
        step = math.inf if is_free or (k > 0 and tracked.centre_is_free) else step
        c = FIRST_OF_LOAD + k
        low, high = tracked.bounds[0, k], tracked.bounds[1, k]
        amount = expected.amount[c]
        tracked.weighed[k] += shown * (amount - tracked.weighed[k])
        expected.low[c] = clip(min(amount - step, tracked.weighed[k]), low, high)
        expected.high[c] = clip(max(amount + step, tracked.weighed[k]), low, high)
    if not tracked.is_on:
        tracked.begun = False
        return
    tip, velocity = tip_motion(arm, links)
    before = (tracked.velocity[0], tracked.velocity[1], tracked.velocity[2])
    tracked.velocity[0], tracked.velocity[1], tracked.velocity[2] = velocity
    acceleration = times(1.0 / dt if tracked.begun else 0.0, add(velocity, times(-1.0, before)))
    lift = add(acceleration, (-arm.gravity[0], -arm.gravity[1], -arm.gravity[2]))
    lag = gain(AMOUNT_RATE, dt) if tracked.begun else 1.0
    centre = (work.per_kg[1], work.per_kg[2], work.per_kg[3])
    for j in range(arm.n):
        at_tip, x, y, z = holding_row(arm, links, j, arm.n - 1, tip, lift)
        torques = (at_tip + dot((x, y, z), centre), x, y, z)
        for k in range(4):
            c = FIRST_OF_LOAD + k
            expected.column[c, j] -= lag * (torques[k] + expected.column[c, j])
    expected.fresh |= not tracked.begun
    tracked.begun = True
