"""Is this sample fit to use? Finite, in order and plausible."""

import math

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import NO_JOINT
from torquewatch.monitor.kernel.estimate.dynamics import Arm
from torquewatch.monitor.kernel.intake.constants import (
    JUMP_M,
    JUMP_RAD,
    LOSS_PERIODS,
    LOSS_S,
    UNKNOWN_SPEED,
    UNSEEN_ACCELERATION,
)
from torquewatch.monitor.kernel.intake.sample import CurrentSample, Source, short_way
from torquewatch.monitor.permit.causes import Cause
from torquewatch.monitor.permit.events import Events, report
from torquewatch.monitor.permit.freshness import MAX_TIME_S, Clock, Flow, check_time
from torquewatch.records import MAX_READING, Array


@compiled
def check_finite(n: int, clock: Clock, events: Events, given: Array) -> bool:
    """Return whether time, positions and speeds can be used. A recovery needs no more."""
    if not abs(given[0]) < MAX_TIME_S:
        report(events, Cause.NON_FINITE, NO_JOINT, math.nan, 0.0)
        return False
    for column in range(3 * n):
        if not abs(given[1 + column]) < MAX_READING:
            report(events, Cause.NON_FINITE, column % n, math.nan, 1.0 + column // n)
            if column >= 2 * n:
                return True
            clock.t = given[0]
            return False
    return True


@compiled
def _has_jumped(
    arm: Arm, source: Source, clock: Clock, sample: CurrentSample, events: Events, given: Array
) -> bool:
    """Set `sample.step`, and return whether a joint's speed fails to explain it."""
    n, dt = arm.n, clock.dt
    for j in range(n):
        sample.step[j] = step = short_way(arm, j, given[1 + j] - sample.q[j])
        allowed = (JUMP_M if arm.slides[j] else JUMP_RAD) + UNSEEN_ACCELERATION * dt * dt
        if not source.estimates_velocity:
            step -= 0.5 * (given[1 + n + j] + sample.dq[j]) * dt
        elif clock.age_s == 0:
            allowed += UNKNOWN_SPEED * dt
        else:
            step -= sample.dq[j] * dt
        if abs(step) > allowed:
            report(events, Cause.ENCODER_JUMP, j, math.nan, step)
            return True
    return False


@compiled
def check_sample(
    arm: Arm, source: Source, clock: Clock, sample: CurrentSample, events: Events, given: Array
) -> Flow:
    """Judge the row t, q, dq, tau against the last sample."""
    flow = check_time(clock, events, source.timeout_s, given[0])
    if flow == Flow.CONTINUE and _has_jumped(arm, source, clock, sample, events, given):
        return Flow.RESTART
    # Across lost samples, an estimated velocity steps, and the observer would see a blow.
    lost = clock.dt > max(LOSS_S, LOSS_PERIODS * clock.period_s)
    return Flow.RESTART if lost and source.estimates_velocity and flow == Flow.CONTINUE else flow
