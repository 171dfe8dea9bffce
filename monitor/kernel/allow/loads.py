"""What load the arm should hold after each pick and drop, and what it holds instead."""

import math

import numpy as np

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import NO_JOINT
from torquewatch.monitor.kernel.allow.constants import (
    CLEAR_S,
    CLEAR_SHARE,
    LOAD_MISFIT_SHARE,
    MATCHING_S,
    OLD_LOAD_MISFIT,
    STEP_S,
    STEP_SHARE,
    SUDDEN_FADE_RATE,
    SUDDEN_SHARE,
    WEIGHABLE,
)
from torquewatch.monitor.kernel.allow.expected import (
    FIRST_OF_LOAD,
    INERTIA,
    WEIGHT,
    Expected,
    holding_torque,
    less_friction,
)
from torquewatch.monitor.kernel.allow.handover import Handover, begin_handover, is_weighing
from torquewatch.monitor.kernel.allow.places import Stations, Work, is_inside
from torquewatch.monitor.kernel.estimate.drive import Drives
from torquewatch.monitor.kernel.estimate.dynamics import Arm, Links, momentum_terms, tip_motion
from torquewatch.monitor.kernel.estimate.observer import Observer
from torquewatch.monitor.kernel.intake.sample import CurrentSample
from torquewatch.monitor.kernel.maths import gain, larger
from torquewatch.monitor.kernel.motion import UNDER_WAY_RAD_S
from torquewatch.monitor.permit.causes import Cause
from torquewatch.monitor.permit.events import Events, is_open, report
from torquewatch.records import Array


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
    """Begin the handover of a station that the arm has come to with the load that it expects.

    At a start in a station, nothing tells whether its load has changed hands yet. So the handover
    that allows for any load lasts through it, unless the arm waits for too long.
    """
    if not stations.load_known:
        heaviest_kg = work.levels_kg[work.level_count - 1]
        share = links.held_kg / heaviest_kg if links.held_kg < heaviest_kg else 0.0
        if share > 0:
            hold(arm, links, drives, 0.0)
        _allow_instead(work, handover, -heaviest_kg if links.held_kg else heaviest_kg, True)
        stations.load_known = handover.any_level = handover.has_stood = True
        handover.share = share
    if stations.visited and not is_inside(arm, sample, work, stations.visited):
        stations.visited = 0
    if stations.visited or sample.speed > UNDER_WAY_RAD_S:
        return
    held_kg = links.held_kg
    if is_weighing(handover):
        held_kg += handover.carried_share * handover.load[0]
    # Cold friction can pass for some of a load, so the first station after a start is believed.
    off_kg = math.inf if handover.any_level and not handover.paused else 0.0
    for index in range(work.count - 1, 0, -1):
        apart_kg = abs(work.loads_kg[index, 0] - held_kg)
        if apart_kg <= off_kg and is_inside(arm, sample, work, index):
            stations.visited, off_kg = index, apart_kg
    if stations.visited and not (is_weighing(handover) and handover.carried_s < CLEAR_S):
        before_kg, after_kg = work.loads_kg[stations.visited, 0], work.loads_kg[stations.visited, 1]
        hold(arm, links, drives, after_kg)
        _allow_instead(work, handover, before_kg - after_kg, work.optional[stations.visited] > 0)


@compiled
def hold_nearest_level(
    arm: Arm,
    work: Work,
    links: Links,
    drives: Drives,
    handover: Handover,
    expected: Expected,
    share: float,
) -> None:
    """Hold the known load that is nearest to this share of the handover's old one."""
    before_kg = links.held_kg
    hold(arm, links, drives, _nearest_level(work, before_kg + share * handover.load[0]))
    if links.held_kg != before_kg:
        handover.left_s, expected.active = 0.0, False


@compiled
def _share_of_old_load(arm: Arm, observer: Observer, expected: Expected) -> float:
    """Unlike the handover's own, it has no bound."""
    pull, information = 0.0, 1e-12
    for j in range(arm.n if expected.active else 0):
        weighted = expected.trust[j] * expected.column[WEIGHT, j]
        pull += weighted * observer.external[j]
        information += weighted * expected.column[WEIGHT, j]
    return float(expected.amount[WEIGHT] + pull / information)


@compiled
def weigh_old_load(
    arm: Arm,
    observer: Observer,
    handover: Handover,
    expected: Expected,
    stations: Stations,
    speed: float,
    dt: float,
) -> None:
    """Any one moment may be the one at which stiction or braking hides a part of it."""
    if stations.visited and speed <= UNDER_WAY_RAD_S:
        handover.carried_s = 0.0
    if handover.left_s > 0 and handover.has_left and speed > UNDER_WAY_RAD_S:
        handover.carried_s += dt
        more = _share_of_old_load(arm, observer, expected) - handover.carried_share
        handover.carried_share += dt / handover.carried_s * more


@compiled
def name_old_load(
    arm: Arm,
    work: Work,
    links: Links,
    drives: Drives,
    observer: Observer,
    handover: Handover,
    expected: Expected,
    events: Events,
    by_station: bool,
) -> None:
    """Say that the old load is still there. A station's model then goes back to it."""
    more_kg, share = handover.load[0], 1.0 if handover.suspect else handover.share
    handover.suspect = False
    most = larger(_share_of_old_load(arm, observer, expected), handover.carried_share)
    if most > 1 + LOAD_MISFIT_SHARE:
        return  # That is more than the old load, so some other has come.
    if not handover.optional:
        cause = Cause.EMPTY_PICK if more_kg < 0 else Cause.EXTRA_PART
        report(events, cause, NO_JOINT, math.nan, abs(more_kg))
    if by_station:
        hold_nearest_level(arm, work, links, drives, handover, expected, share)


@compiled
def judge_handover(handover: Handover, events: Events) -> bool:
    """Return whether the old load is surely still there. A suspicion waits for a stop."""
    if is_open(events, Cause.COLLISION):
        return False
    handover.suspect = handover.share > 1 - CLEAR_SHARE and not handover.weighable
    return handover.weighable and handover.share >= 0.5


@compiled
def _weight_per_kg(arm: Arm, work: Work, links: Links, j: int) -> float:
    tip, _ = tip_motion(arm, links)
    lift = (-arm.gravity[0], -arm.gravity[1], -arm.gravity[2])
    return holding_torque(arm, links, work.per_kg, j, tip, lift)


@compiled
def _fit_of_load(
    arm: Arm, work: Work, links: Links, observer: Observer, allowed: Array, more_kg: float
) -> tuple[float, float]:
    """Return the size of so much more load, and what it leaves, both in thresholds squared."""
    size = misfit = 0.0
    for j in range(arm.n):
        weight, noise = (
            more_kg * _weight_per_kg(arm, work, links, j),
            allowed[j] + observer.slack[j],
        )
        size += (weight / noise) ** 2
        misfit += ((observer.felt[j] + weight) / noise) ** 2
    return size, misfit


@compiled
def follow_sudden_load(
    arm: Arm,
    work: Work,
    links: Links,
    observer: Observer,
    stations: Stations,
    allowed: Array,
    dt: float,
) -> None:
    pull, information, fade = 0.0, 1e-12, 1.0 - gain(SUDDEN_FADE_RATE, dt)
    for j in range(arm.n):
        weight = _weight_per_kg(arm, work, links, j) / allowed[j]
        pull += weight * (observer.external[j] - observer.steady[j]) / allowed[j]
        information += weight * weight
    stations.lost_kg = larger(pull / information, fade * stations.lost_kg)
    stations.gained_kg = larger(-pull / information, fade * stations.gained_kg)


def hidden_kg(arm: Arm, work: Work, links: Links, handover: Handover, expected: Expected) -> float:
    """Return how much of a load the expected forces could have taken for their own."""
    kg = abs(handover.load[0]) * handover.paused
    weight = np.array([_weight_per_kg(arm, work, links, j) for j in range(arm.n)])
    weighted = weight * expected.trust[: arm.n]
    for c in set(range(FIRST_OF_LOAD if expected.active else 0)) - {INERTIA}:
        per_amount = weighted @ expected.column[c, : arm.n] / (weighted @ weight + 1e-12)
        kg += abs(per_amount) * (expected.high[c] - expected.low[c])
    return float(kg)


def seems_to_hold_another(
    arm: Arm, work: Work, links: Links, observer: Observer, allowed: Array
) -> bool:
    misfits = {
        level: _fit_of_load(arm, work, links, observer, allowed, level - links.held_kg)[1]
        for level in work.levels_kg[: work.level_count]
    }
    return bool(min(misfits, key=misfits.__getitem__, default=links.held_kg) != links.held_kg)


@compiled
def _misfits(
    arm: Arm, handover: Handover, expected: Expected, allowed: Array
) -> tuple[float, float]:
    """Return what the old load and the new one leave unexplained, in thresholds squared."""
    old = new = 0.0
    for j in range(arm.n):
        found = expected.left[j] + expected.amount[WEIGHT] * expected.column[WEIGHT, j]
        old += (less_friction(expected, j, found + handover.weight[j]) / allowed[j]) ** 2
        new += (less_friction(expected, j, found) / allowed[j]) ** 2
    return old, new


@compiled
def pause_handover(
    arm: Arm, handover: Handover, expected: Expected, allowed: Array, at_station: bool
) -> None:
    """Choose the one load that the waiting arm is watched with.

    That is the old one only if it explains the joints, and no real force could be taken for it:
    it is too light to stop the arm, or is a station's part that has not been seen to change hands.
    """
    old, new = _misfits(arm, handover, expected, allowed)
    is_unmoved = at_station and (handover.optional or not handover.has_changed)
    handover.reverted = (is_unmoved or not handover.weighable) and old <= min(new, OLD_LOAD_MISFIT)
    handover.left_s *= not handover.reverted
    handover.may_step, handover.stepping_s = handover.reverted and is_unmoved, 0.0


@compiled
def follow_step(
    arm: Arm, handover: Handover, expected: Expected, allowed: Array, dt: float
) -> None:
    """A program that goes on after a pause may work its gripper before it moves the arm.

    It has one try. A drift that leaves most of the old load, as a servo's does, is none.
    """
    if handover.stepping_s > 0 or expected.amount[WEIGHT] < handover.share - STEP_SHARE:
        handover.stepping_s += dt
    if handover.stepping_s >= STEP_S:
        old, new = _misfits(arm, handover, expected, allowed)
        is_step = handover.share - expected.amount[WEIGHT] > 0.5 - STEP_SHARE
        handover.has_changed = is_step and new < min(old, OLD_LOAD_MISFIT)
        handover.reverted = not handover.has_changed
        handover.may_step = handover.reverted and expected.amount[WEIGHT] > 1 - CLEAR_SHARE
        handover.share, handover.stepping_s = expected.amount[WEIGHT], 0.0


@compiled
def is_at_a_station(arm: Arm, work: Work, sample: CurrentSample, more_kg: float) -> bool:
    """Return whether calibration saw the load change here, and that way."""
    found = False
    for index in range(1, work.count):
        is_alike = (work.loads_kg[index, 1] - work.loads_kg[index, 0]) * more_kg > 0
        found |= is_alike and is_inside(arm, sample, work, index)
    return found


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
    matching_kg = links.held_kg
    for level in work.levels_kg[: work.level_count]:
        size, misfit = _fit_of_load(arm, work, links, observer, allowed, level - links.held_kg)
        if size > WEIGHABLE and misfit < LOAD_MISFIT_SHARE**2 * size:
            matching_kg = level
    # It counts down as it counts up, so that a jolt of the arm does not start it anew.
    step_s = dt if matching_kg != links.held_kg else -dt
    stations.matching_s = max(stations.matching_s + step_s, 0.0)
    more_kg = matching_kg - links.held_kg
    was_sudden = (stations.lost_kg if more_kg < 0 else stations.gained_kg) > SUDDEN_SHARE * abs(
        more_kg
    )
    if stations.matching_s >= MATCHING_S and more_kg != 0 and was_sudden:
        cause = Cause.PART_LOST if more_kg < 0 else Cause.EXTRA_PART
        report(events, cause, NO_JOINT, math.nan, abs(more_kg))
        hold(arm, links, drives, matching_kg)
        # The station that the arm is in may yet change that load.
        stations.matching_s, stations.visited = 0.0, 0
