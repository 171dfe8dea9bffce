"""Where in its work the arm is: which places are in force, and what load it should hold."""

import math
from typing import Annotated

from torquewatch.monitor.build.jit import compiled
from torquewatch.monitor.build.memory import NO_JOINT, PerJoint, Record
from torquewatch.monitor.kernel.estimate.drive import Drives
from torquewatch.monitor.kernel.estimate.dynamics import (
    Arm,
    Links,
    MassAndMoment,
    momentum_terms,
    tip_motion,
)
from torquewatch.monitor.kernel.estimate.expected import (
    MAX_PLACES,
    SLOTS,
    TELLING,
    Expected,
    Kind,
    Place,
    holding_torque,
)
from torquewatch.monitor.kernel.estimate.handover import (
    CLEAR_SHARE,
    MOVING_RAD_S,
    Handover,
    begin_handover,
)
from torquewatch.monitor.kernel.estimate.observer import Observer
from torquewatch.monitor.kernel.intake.sample import CurrentSample, short_way
from torquewatch.monitor.kernel.maths import dot, gain
from torquewatch.monitor.permit.causes import Cause
from torquewatch.monitor.permit.events import Events, is_open, report
from torquewatch.records import Array

MAX_LEVELS = 4
NO_PLACE = -1
PROFILE_PLACE = 0
HEADING_RATE = 20.0
# The cosine between the way that the arm travels and the way that it was taught.
SAME_WAY = 0.5
# A load changes hands only where the arm all but stops.
HANDING_RAD_S = 0.15
# How long another known load must explain a collision before it is named.
MATCHING_S = 0.5
MISFIT_SHARE = 0.3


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
    per_kg: MassAndMoment


class Stations(Record):
    loads_told: bool  # The program declares its loads, so the stations' own are not used.
    load_known: bool  # Not so at a start, or after a reset, until the arm has moved.
    visited: int  # The place of the last pick or drop, until the arm has left it. 0 is none.
    current: int  # The place in force, for people. 0 is none, or the profile.
    velocity: PerJoint  # Lagged, and kept while the arm stands [rad/s].
    matching_s: float  # How long another load has explained the open collision.


@compiled
def _is_inside(arm: Arm, sample: CurrentSample, place: Place) -> bool:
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
    """One press and the newest taught place are in force at most, so that bounds never add up."""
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
        if place.kind == Kind.LOAD or (is_press and presses) or not _is_inside(arm, sample, place):
            continue
        if is_press:
            _want(expected, index)
            presses, stations.current = True, index
        elif _travels_along(arm.n, stations, place):
            taught = stations.current = index
    if taught != NO_PLACE:
        _want(expected, taught)


@compiled
def hold(arm: Arm, links: Links, drives: Drives, mass_kg: float) -> None:
    """Change the load, which must not seem to have gained its momentum in one step."""
    links.held_kg = mass_kg
    momentum_terms(arm, links)
    for j in range(arm.n):
        drives.last_momentum[j] = links.momentum[j]


@compiled
def _allow_instead(work: Work, handover: Handover, more_kg: float, optional: bool) -> None:
    for k in range(len(work.per_kg)):
        handover.load[k] = more_kg * work.per_kg[k]
    begin_handover(handover, work.handover_s, True, optional)


@compiled
def _nearest_level(work: Work, mass_kg: float) -> float:
    nearest = work.levels_kg[0]
    for level in work.levels_kg[: work.level_count]:
        nearest = level if abs(level - mass_kg) < abs(nearest - mass_kg) else nearest
    return float(nearest)


@compiled
def follow_loads(
    arm: Arm,
    work: Work,
    sample: CurrentSample,
    links: Links,
    drives: Drives,
    handover: Handover,
    stations: Stations,
) -> None:
    """Begin the handover of a station that the arm has come to with the load that it expects."""
    held_kg = links.held_kg
    if not stations.load_known:
        heaviest_kg = work.levels_kg[work.level_count - 1]
        other_kg = heaviest_kg if 2 * held_kg < heaviest_kg else 0.0
        _allow_instead(work, handover, other_kg - held_kg, True)
        # The model has not changed, so nothing shows of the other load yet.
        stations.load_known, handover.share = True, 0.0
    if stations.visited and not _is_inside(arm, sample, work.places[stations.visited]):
        stations.visited = 0
    if stations.visited or sample.speed > HANDING_RAD_S:
        return
    for index in range(1, work.count):
        place = work.places[index]
        if (
            place.kind == Kind.LOAD
            and place.before_kg == held_kg
            and _is_inside(arm, sample, place)
        ):
            stations.visited = index
            hold(arm, links, drives, place.after_kg)
            _allow_instead(work, handover, held_kg - place.after_kg, place.optional)
            return


@compiled
def name_old_load(
    arm: Arm,
    work: Work,
    links: Links,
    drives: Drives,
    handover: Handover,
    expected: Expected,
    events: Events,
    by_station: bool,
) -> None:
    """Say that the old load is still there. A station's model then goes back to it."""
    more_kg, share = handover.load[0], 1.0 if handover.in_doubt else handover.share
    handover.in_doubt = False
    if not handover.optional:
        cause = Cause.EMPTY_PICK if more_kg < 0 else Cause.EXTRA_PART
        report(events, cause, NO_JOINT, math.nan, abs(more_kg))
    if by_station:
        hold(arm, links, drives, _nearest_level(work, links.held_kg + share * more_kg))
        handover.left_s, expected.active = 0.0, False


@compiled
def judge_handover(handover: Handover, events: Events) -> bool:
    """Return whether the old load is surely still there. A doubt waits for a stop to settle it."""
    if is_open(events, Cause.COLLISION):
        return False
    handover.in_doubt = handover.share > 1 - CLEAR_SHARE and not handover.telling
    return handover.telling and handover.share >= 0.5


@compiled
def name_other_load(
    arm: Arm,
    work: Work,
    links: Links,
    drives: Drives,
    observer: Observer,
    stations: Stations,
    events: Events,
    allowed: Array,
    dt: float,
) -> None:
    """Call this during a collision. If another of the known loads explains it, hold that one."""
    tip, _ = tip_motion(arm, links)
    lift, matching_kg = (-arm.gravity[0], -arm.gravity[1], -arm.gravity[2]), links.held_kg
    for level in work.levels_kg[: work.level_count]:
        size = misfit = 0.0
        for j in range(arm.n):
            weight = (level - links.held_kg) * holding_torque(arm, links, work.per_kg, j, tip, lift)
            noise = allowed[j] + observer.slack[j]
            size += (weight / noise) ** 2
            misfit += ((observer.felt[j] + weight) / noise) ** 2
        if size > TELLING and misfit < MISFIT_SHARE**2 * size:
            matching_kg = level
    # It counts down as it counts up, so that a jolt of the arm does not start it anew.
    step_s = dt if matching_kg != links.held_kg else -dt
    stations.matching_s = max(stations.matching_s + step_s, 0.0)
    if stations.matching_s >= MATCHING_S and matching_kg != links.held_kg:
        more_kg = matching_kg - links.held_kg
        cause = Cause.PART_LOST if more_kg < 0 else Cause.EXTRA_PART
        report(events, cause, NO_JOINT, math.nan, abs(more_kg))
        hold(arm, links, drives, matching_kg)
        stations.matching_s = 0.0


@compiled
def check_guided_speed(
    arm: Arm, work: Work, sample: CurrentSample, links: Links, events: Events
) -> float:
    """Return the largest share of a speed limit that is used."""
    _, velocity = tip_motion(arm, links)
    tool_m_s = math.sqrt(dot(velocity, velocity))
    if sample.speed > work.guiding_joint_rad_s:
        report(events, Cause.GUIDED_TOO_FAST, sample.fastest, math.nan, sample.speed)
    elif tool_m_s > work.guiding_tool_m_s:
        report(events, Cause.GUIDED_TOO_FAST, NO_JOINT, math.nan, tool_m_s)
    return max(sample.speed / work.guiding_joint_rad_s, tool_m_s / work.guiding_tool_m_s)
