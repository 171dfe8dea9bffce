"""A pick or a place. The model already has the new load, and for a while the old one will do.

`expected` explains the joints with any share of the old load. This keeps the time.
"""

from torquewatch.monitor.build.jit import compiled
from torquewatch.monitor.build.memory import PerJoint, Record, Triple
from torquewatch.monitor.kernel.allow.constants import (
    CLEAR_S,
    CLEAR_SHARE,
    FADE_S,
    LONGEST_WAIT_S,
    REST_S,
    SHARE_RATE,
)
from torquewatch.monitor.kernel.estimate.dynamics import MassAndMoment
from torquewatch.monitor.kernel.maths import gain
from torquewatch.monitor.kernel.motion import MOVING_RAD_S
from torquewatch.records import MAX_HANDOVER_S


class Handover(Record):
    left_s: float
    spent_s: float  # In this row of handovers.
    rested_s: float  # Since the last one ended.
    load: MassAndMoment  # The old load less the new.
    by_motion: bool  # Its time runs only while the arm moves, so that a pause does not matter.
    waited_s: float  # At rest.
    optional: bool  # The old load may rightly stay.
    begun: bool  # `expected` has taken it up.
    judged: bool
    suspect: bool  # The old load seemed to have stayed, but was too light to be sure of.
    share: float  # Of the old load that explains the joints, lagged.
    weighable: bool  # The load is heavy enough for that share to be known.
    clear_s: float
    velocity: Triple  # Of the tip, at the last sample [m/s].
    weight: PerJoint  # What the load weighs [N m].
    inertia: PerJoint  # What accelerates it, lagged [N m].


@compiled
def begin_handover(handover: Handover, seconds: float, by_motion: bool, optional: bool) -> None:
    if handover.rested_s >= REST_S:
        handover.spent_s = 0.0
    left_s = seconds + FADE_S if by_motion else seconds
    handover.left_s = min(left_s, MAX_HANDOVER_S - handover.spent_s)
    handover.by_motion, handover.optional, handover.share = by_motion, optional, 1.0
    handover.begun = handover.judged = handover.suspect = False
    handover.waited_s = handover.clear_s = 0.0


@compiled
def allowed_share(handover: Handover) -> float:
    """It fades, since it may have taken up some of the model's error."""
    return min(handover.left_s / FADE_S, 1.0) if handover.by_motion else 1.0


@compiled
def follow_handover(
    handover: Handover, dt: float, share: float, speed: float, at_station: bool
) -> bool:
    """Return true at the one sample at which it is to be judged."""
    handover.rested_s = 0.0
    handover.share += gain(SHARE_RATE, dt) * (share - handover.share)
    if handover.by_motion and not handover.judged:
        if at_station:
            return False
        if speed < MOVING_RAD_S and handover.waited_s < LONGEST_WAIT_S:
            handover.waited_s += dt
            return False
        stays = handover.optional and handover.share > 1 - CLEAR_SHARE
        is_clear = handover.weighable and (handover.share < CLEAR_SHARE or stays)
        handover.clear_s = handover.clear_s + dt if is_clear else 0.0
        if handover.clear_s >= CLEAR_S:
            handover.left_s, handover.spent_s = min(handover.left_s, FADE_S), 0.0
    handover.left_s -= dt
    handover.spent_s += dt
    is_due = handover.by_motion and handover.left_s <= FADE_S and not handover.judged
    handover.judged |= is_due
    return is_due
