"""While a person guides the arm, a hand on it is no collision.

A signal can stick, so the hand has to show: it leads the motion, which a program's does not.
"""

import math

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import NO_JOINT, Record
from torquewatch.monitor.kernel.allow.constants import HAND_SHARE, UNGUIDED_PAYBACK_RATE, UNHANDED_S
from torquewatch.monitor.kernel.allow.places import Work
from torquewatch.monitor.kernel.detect.thresholds import Thresholds
from torquewatch.monitor.kernel.estimate.dynamics import Arm, Links, tip_motion
from torquewatch.monitor.kernel.estimate.observer import Band, Observer
from torquewatch.monitor.kernel.intake.sample import CurrentSample
from torquewatch.monitor.kernel.maths import dot, larger
from torquewatch.monitor.kernel.motion import SLIDING_RAD_S
from torquewatch.monitor.permit.causes import Cause
from torquewatch.monitor.permit.events import Events, report


class Guiding(Record):
    is_on: bool
    unhanded_s: float  # Motion that no hand has led, less that which one has.


@compiled
def _is_led(arm: Arm, sample: CurrentSample, observer: Observer, thresholds: Thresholds) -> bool:
    power, leads = 0.0, False
    for j in range(arm.n):
        power += observer.steady[j] * sample.dq[j]
        along = math.copysign(1.0, sample.dq[j]) * observer.steady[j]
        is_felt = along > HAND_SHARE * thresholds.contact[Band.STEADY, j]
        leads |= is_felt and abs(sample.dq[j]) > SLIDING_RAD_S
    return leads and power > 0


@compiled
def check_hand(
    arm: Arm,
    work: Work,
    sample: CurrentSample,
    observer: Observer,
    thresholds: Thresholds,
    guiding: Guiding,
    events: Events,
    dt: float,
) -> None:
    """The fault lasts until guiding has ended, so that a reset does not buy more blind time."""
    guiding.is_on = work.guiding
    if guiding.unhanded_s >= UNHANDED_S:
        if work.guiding:
            report(events, Cause.NOT_GUIDED, NO_JOINT, math.nan, guiding.unhanded_s)
        else:
            guiding.unhanded_s = 0.0
    elif not work.guiding:
        guiding.unhanded_s = larger(guiding.unhanded_s - UNGUIDED_PAYBACK_RATE * dt, 0.0)
    elif sample.speed > SLIDING_RAD_S:
        step_s = -dt if _is_led(arm, sample, observer, thresholds) else dt
        guiding.unhanded_s = larger(guiding.unhanded_s + step_s, 0.0)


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
