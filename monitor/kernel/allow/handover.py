"""A pick or a place. The model already has the new load, and for a while the old one will do.

`expected` explains the joints with any share of the old load. This keeps the time, on one clock
that runs whether the arm moves or not. An arm that waits for longer is watched with one load, and
the handover is taken up again when it moves off.
"""

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import PerJoint, Record, Triple
from torquewatch.monitor.kernel.allow.constants import (
    CLEAR_S,
    CLEAR_SHARE,
    FADE_S,
    FLAPPING_SHARE,
    REST_S,
    SHARE_RATE,
)
from torquewatch.monitor.kernel.estimate.constants import SETTLING_S
from torquewatch.monitor.kernel.estimate.dynamics import MassAndMoment
from torquewatch.monitor.kernel.maths import gain
from torquewatch.monitor.kernel.motion import CREEPING_RAD_S, MOVING_RAD_S, UNDER_WAY_RAD_S
from torquewatch.records import MAX_HANDOVER_S

# The allowance ends early enough for the steady band to have seen what it hid.
LONGEST_S = MAX_HANDOVER_S - SETTLING_S


class Handover(Record):
    spent_s: float  # The clock, which a row of handovers shares.
    left_s: float  # Until this one ends, unless the arm waits.
    rested_s: float  # Since the last one ended.
    load: MassAndMoment  # The old load less the new.
    by_motion: bool  # It is drawn out while the arm waits.
    optional: bool  # The old load may rightly stay.
    any_level: bool  # Any known load between the two may be the one, as at a start.
    flapping: (
        int  # One began before the arm had left with the last. So many sound ones must follow.
    )
    has_stood: bool  # The arm has all but stood since it began, as it must for a load to change.
    has_left: bool  # And has been under way since.
    paused: bool  # The clock ran out while the arm waited.
    reverted: bool  # Meanwhile all of the old load is expected, and no other share of it.
    may_step: bool  # But it may still change to the new load, once and at once.
    stepping_s: float
    begun: bool  # `expected` has taken it up.
    judged: bool
    suspect: bool  # The old load seemed to have stayed, but was too light to be sure of.
    share: float  # Of the old load that explains the joints, lagged.
    carried_s: float  # For how long the arm has been under way since it stood.
    carried_share: float  # The share of the old load in that time, on average and with no bound.
    changed_s: float  # For how long that share has been clearly less than all, with no collision.
    has_changed: bool  # That was for longer than a push takes to become one.
    weighable: bool  # The load is heavy enough for that share to be known.
    clear_s: float
    velocity: Triple  # Of the tip, at the last sample [m/s].
    weight: PerJoint  # What the load weighs [N m].
    inertia: PerJoint  # What accelerates it, lagged [N m].


@compiled
def _longest_s(handover: Handover) -> float:
    """A flapping signal may name a person's force as the load, until its next turn."""
    return FLAPPING_SHARE * LONGEST_S if handover.flapping else LONGEST_S


@compiled
def begin_handover(handover: Handover, seconds: float, by_motion: bool, optional: bool) -> None:
    is_done = handover.judged or handover.has_left or handover.optional or handover.paused
    cuts_in = handover.by_motion and not is_done
    # A force may be weighed as one of the two loads, but not as both.
    handover.flapping = 2 if cuts_in and by_motion else max(handover.flapping - 1, 0)
    if handover.rested_s >= (MAX_HANDOVER_S if handover.flapping else REST_S):
        handover.spent_s, handover.flapping = 0.0, 0
    left_s = seconds + FADE_S if by_motion else seconds
    handover.left_s = min(left_s, _longest_s(handover) - handover.spent_s)
    handover.by_motion, handover.optional, handover.share = by_motion, optional, 1.0
    handover.begun = handover.judged = handover.suspect = handover.has_changed = False
    handover.paused = handover.reverted = handover.has_stood = handover.has_left = False
    handover.clear_s = handover.changed_s = handover.carried_s = handover.carried_share = 0.0
    handover.may_step = handover.any_level = False


@compiled
def is_weighing(handover: Handover) -> bool:
    """Return whether the load is still to be found, as after a start."""
    return handover.any_level and handover.left_s > 0 and not (handover.judged or handover.paused)


@compiled
def allowed_share(handover: Handover) -> float:
    """It fades, since it may have taken up some of the model's error."""
    if handover.reverted or handover.left_s <= 0:
        return 1.0 * handover.reverted
    return min(handover.left_s / FADE_S, 1.0) if handover.by_motion else 1.0


@compiled
def follow_handover(
    handover: Handover,
    dt: float,
    share: float,
    speed: float,
    at_station: bool,
    collided: bool,
    varies: bool,
) -> bool:
    """Return true at the one sample at which it is to be judged, or has been paused.

    A load that `varies` is weighed as the arm moves off, and there is no more to wait for.
    """
    handover.rested_s = 0.0
    handover.spent_s += dt
    handover.share += gain(SHARE_RATE, dt) * (share - handover.share)
    is_open = handover.by_motion and not (handover.judged or handover.paused)
    # An arm that is stopped on its way with the new load is not waiting for that load.
    is_past = collided and handover.has_left and handover.has_changed
    waits = is_open and not is_past and (at_station or speed < MOVING_RAD_S)
    handover.has_stood |= speed < UNDER_WAY_RAD_S
    handover.has_left |= handover.has_stood and speed >= UNDER_WAY_RAD_S
    is_less = handover.share < 1 - CLEAR_SHARE and not collided
    handover.changed_s = handover.changed_s + dt if is_less else 0.0
    handover.has_changed |= handover.changed_s >= FADE_S
    if is_open and not waits:
        stays = handover.optional and handover.share > 1 - CLEAR_SHARE
        is_clear = varies or (handover.weighable and (handover.share < CLEAR_SHARE or stays))
        handover.clear_s = handover.clear_s + dt if is_clear else 0.0
        if handover.clear_s >= CLEAR_S:
            handover.left_s = min(handover.left_s, FADE_S)
            handover.spent_s *= handover.flapping > 0
    left_s = handover.left_s if waits else handover.left_s - dt
    handover.left_s = min(left_s, _longest_s(handover) - handover.spent_s)
    is_cut_off = waits or handover.left_s < left_s
    if not is_open or handover.left_s > FADE_S or (is_cut_off and handover.flapping > 0):
        return False
    handover.paused, handover.judged = is_cut_off, not is_cut_off
    return True


@compiled
def resume_handover(handover: Handover, seconds: float, speed: float) -> bool:
    """A part's weight comes on as soon as the arm begins to lift it. Return whether it does."""
    resumes = handover.paused and handover.rested_s >= SETTLING_S and speed > CREEPING_RAD_S
    if resumes:
        reverted, has_changed, handover.spent_s = handover.reverted, handover.has_changed, 0.0
        any_level = handover.any_level
        begin_handover(handover, seconds, True, handover.optional)
        handover.any_level = any_level
        handover.share, handover.begun, handover.has_changed = 1.0 * reverted, reverted, has_changed
    return resumes
