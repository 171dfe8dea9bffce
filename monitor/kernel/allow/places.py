"""Where in its work the arm is: which presses and taught places are in force."""

import math
from typing import Annotated

from torquewatch.monitor.build.jit import compiled
from torquewatch.monitor.build.memory import PerJoint, Record
from torquewatch.monitor.kernel.allow.constants import (
    HEADING_RATE,
    SAME_WAY,
)
from torquewatch.monitor.kernel.allow.expected import (
    FIRST_OF_PLACES,
    MAX_PLACES,
    SLOTS,
    Expected,
    Kind,
    Place,
)
from torquewatch.monitor.kernel.estimate.dynamics import (
    Arm,
    MassAndMoment,
)
from torquewatch.monitor.kernel.intake.sample import CurrentSample, short_way
from torquewatch.monitor.kernel.maths import gain, larger
from torquewatch.monitor.kernel.motion import MOVING_RAD_S
from torquewatch.records import Array

MAX_LEVELS = 8
NO_PLACE = -1
PROFILE_PLACE = 0


class Work(Record):
    """What the calibration and the profile in force say of the work."""

    count: int
    places: Annotated[list[Place], MAX_PLACES]
    profile_expects: bool  # The force of place 0, wherever the arm is.
    guiding: bool
    guiding_joint_rad_s: float
    guiding_tool_m_s: float
    handover_s: float
    level_count: int
    levels_kg: Annotated[Array, MAX_LEVELS]  # The loads that the stations hand over.
    spreads_kg: Annotated[Array, MAX_LEVELS]  # By how much each varies, to each side.
    signal_spread_kg: float  # The same for the load that the program has now signalled.
    per_kg: MassAndMoment


class Stations(Record):
    loads_told: bool  # The program declares its loads, so the stations' own are not used.
    load_known: bool  # Not so at a start, until the arm has moved.
    visited: int  # The place of the last pick or drop, until the arm has left it. 0 is none.
    current: int  # The place in force, for people. 0 is none, or the profile.
    velocity: PerJoint  # Lagged, and kept while the arm stands [rad/s].
    lost_kg: float  # The fading peak of a sudden change of load, each way.
    gained_kg: float
    matching_s: float  # How long another load has explained the open collision.


@compiled
def is_inside(arm: Arm, sample: CurrentSample, place: Place) -> bool:
    inside, j = True, 0
    while inside and j < arm.n:
        inside, j = abs(short_way(arm, j, sample.q[j] - place.centre[j])) <= place.reach[j], j + 1
    return inside


@compiled
def _travels_along(n: int, stations: Stations, place: Place) -> bool:
    along = square = taught = 0.0
    for j in range(n):
        along += stations.velocity[j] * place.heading[j]
        square += stations.velocity[j] ** 2
        taught += place.heading[j] ** 2
    return taught == 0 or along > SAME_WAY * math.sqrt(square)


@compiled
def _want(expected: Expected, index: int) -> None:
    free = NO_PLACE
    for slot in range(SLOTS):
        if expected.gate[slot] > 0 and expected.place[slot] == index:
            free = slot
            break
        if not expected.wanted[slot] and (free < 0 or expected.gate[slot] < expected.gate[free]):
            free = slot
    if free >= 0:
        expected.place[free], expected.gate[free], expected.wanted[free] = index, 1.0, 1


@compiled
def choose_places(
    arm: Arm, work: Work, sample: CurrentSample, stations: Stations, expected: Expected, dt: float
) -> None:
    """One press and the newest taught place are in force at most."""
    if sample.speed > MOVING_RAD_S:
        for j in range(arm.n):
            stations.velocity[j] += gain(HEADING_RATE, dt) * (sample.dq[j] - stations.velocity[j])
    for slot in range(SLOTS):
        expected.wanted[slot] = 0
    presses, taught, stations.current = work.profile_expects, NO_PLACE, stations.visited
    if presses:
        _want(expected, PROFILE_PLACE)
    for index in range(1, work.count):
        place = work.places[index]
        is_press = place.kind == Kind.PRESS
        if place.kind >= Kind.LOAD or (is_press and presses) or not is_inside(arm, sample, place):
            continue
        if is_press:
            _want(expected, index)
            presses, stations.current = True, index
        elif _travels_along(arm.n, stations, place):
            taught = stations.current = index
    if taught != NO_PLACE:
        _want(expected, taught)


@compiled
def _used_share(place: Place, expected: Expected, slot: int) -> float:
    used = 0.0
    for a in range(3):
        amount = expected.amount[FIRST_OF_PLACES + 3 * slot + a]
        bound = place.high[a] if amount > 0 else place.low[a]
        used = larger(used, amount / bound if bound else 0.0)
    return used


@compiled
def share_of_bounds(work: Work, expected: Expected, slot: int) -> float:
    """A place that fades gets only what newer ones of its kind leave, so bounds never add up."""
    gate, left = expected.gate[slot], 1.0
    kind = work.places[expected.place[slot]].kind
    for other in range(SLOTS if gate > 0 else 0):
        place = work.places[expected.place[other]]
        if place.kind == kind and (expected.gate[other], other) > (gate, slot):
            left -= _used_share(place, expected, other)
    # Bounds of nothing at all would mark its columns as new.
    return float(min(gate, larger(left, 1e-6)))
