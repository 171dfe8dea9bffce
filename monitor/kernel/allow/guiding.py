"""While a person guides the arm, a hand on it is no collision."""

import math

from torquewatch.monitor.build.jit import compiled
from torquewatch.monitor.build.memory import NO_JOINT
from torquewatch.monitor.kernel.allow.places import Work
from torquewatch.monitor.kernel.estimate.dynamics import Arm, Links, tip_motion
from torquewatch.monitor.kernel.intake.sample import CurrentSample
from torquewatch.monitor.kernel.maths import dot
from torquewatch.monitor.permit.causes import Cause
from torquewatch.monitor.permit.events import Events, report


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
