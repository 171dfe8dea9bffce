"""Limits on torque and force. Each check returns the largest share of a limit that is used."""

import math

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import NO_JOINT, PerJoint, Record
from torquewatch.monitor.kernel.detect.actuators import Actuators
from torquewatch.monitor.kernel.detect.constants import (
    FORCE_RELEASE_SHARE,
    LIMIT_RELEASE_SHARE,
    LIMIT_SIGMAS,
)
from torquewatch.monitor.kernel.estimate.dynamics import Arm
from torquewatch.monitor.kernel.estimate.wrench import ToolWrench
from torquewatch.monitor.kernel.intake.sample import CurrentSample
from torquewatch.monitor.kernel.maths import gain, larger
from torquewatch.monitor.permit.causes import Cause
from torquewatch.monitor.permit.events import Events, is_open, report
from torquewatch.monitor.permit.freshness import Clock


class Limits(Record):
    """Where there is no limit, it is infinite."""

    peak: PerJoint  # [N m]
    continuous: PerJoint  # [N m]
    window_s: float
    force_n: float
    ceiling_n: float


@compiled
def check_limits(
    arm: Arm,
    limits: Limits,
    clock: Clock,
    sample: CurrentSample,
    actuators: Actuators,
    events: Events,
) -> float:
    """The continuous limit applies to the RMS torque, as the heat in a winding does."""
    nearness = 0.0
    warming = gain(1.0 / limits.window_s, clock.dt)
    peak_share = LIMIT_RELEASE_SHARE if is_open(events, Cause.PEAK_TORQUE) else 1.0
    rms_share = LIMIT_RELEASE_SHARE if is_open(events, Cause.CONTINUOUS_TORQUE) else 1.0
    for j in range(arm.n):
        size = abs(sample.tau[j])
        actuators.heat[j] += warming * (size * size - actuators.heat[j])
        rms = math.sqrt(actuators.heat[j])
        peak_limit, rms_limit = limits.peak[j], limits.continuous[j]
        nearness = larger(nearness, larger(size / peak_limit, rms / rms_limit))
        if size > peak_share * peak_limit:
            report(events, Cause.PEAK_TORQUE, j, peak_limit, size)
        if rms > rms_share * rms_limit:
            report(events, Cause.CONTINUOUS_TORQUE, j, rms_limit, rms)
    return nearness


@compiled
def check_force(limits: Limits, clock: Clock, wrench: ToolWrench, events: Events) -> float:
    """Only the axes that are known count. Joint thresholds watch the others meanwhile."""
    square = spread = 0.0
    for a in range(3):
        force = wrench.value[0, a]
        if not math.isnan(force):
            square += force * force
            spread += (force * wrench.sigma[0, a]) ** 2
    wrench.force_n = math.sqrt(square)
    if limits.force_n == math.inf or square == 0 or not clock.settled:
        return 0.0
    limit = larger(limits.force_n, LIMIT_SIGMAS * math.sqrt(spread / square))
    share = FORCE_RELEASE_SHARE if is_open(events, Cause.FORCE_LIMIT) else 1.0
    if wrench.force_n > share * limit:
        report(events, Cause.FORCE_LIMIT, NO_JOINT, limit, wrench.force_n)
    return wrench.force_n / limit
