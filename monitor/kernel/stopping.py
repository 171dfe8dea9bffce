"""The permit, and what follows its withdrawal: the halt, and an operator's recovery."""

import math

from torquewatch.monitor.kernel.events import note_halt, report
from torquewatch.monitor.kernel.jit import compiled
from torquewatch.monitor.kernel.layout import CAUSES, NO_JOINT, Band, Cause, Record
from torquewatch.monitor.state import STOPPED, WATCHING

HALTED_SPEED = 0.04
HALTED_S = 0.05
# A sliding joint at this many m/s is as fast as a turning one at 1 rad/s.
SLIDE_M_PER_RAD = 0.25
# A recovery ends if it presses harder than at its start, by this many thresholds.
RECOVERY_LOAD = 2.0
NO_CAUSE = -1

# With any other cause open, speed cannot be known or the permit cannot be taken back.
RECOVERABLE = sum(
    1 << cause
    for cause in (
        Cause.CONTACT,
        Cause.COLLISION,
        Cause.FORCE_LIMIT,
        Cause.WRIST_SENSOR,
        Cause.PAYLOAD,
        Cause.PEAK_TORQUE,
        Cause.CONTINUOUS_TORQUE,
        Cause.TORQUE_LOSS,
        Cause.DRIVE,
        Cause.NO_HALT,
        Cause.UNPOWERED_MOTION,
    )
)


@compiled
def joint_faster_than(setup: Record, now: Record, speed: float) -> int:
    for j in range(setup.n):
        allowed = speed * (SLIDE_M_PER_RAD if setup.slides[j] else 1.0)
        if abs(now.dq[j]) > allowed + 3 * setup.velocity_noise[j]:
            return j
    return NO_JOINT


@compiled
def update_permit(now: Record, hazards: int, was_stopped: bool) -> None:
    if now.state != STOPPED or hazards & ~RECOVERABLE:
        now.recovery_s = 0.0
    permit = now.state == WATCHING or now.recovery_s > 0
    if now.permit and not permit:
        now.halting, now.stop_cause = now.enforcing, NO_CAUSE
        now.halt_unseen = 0
        now.halting_s = now.still_s = 0.0
        # The end of a recovery has no event of its own.
        for cause in range(0 if was_stopped else CAUSES):
            if hazards >> cause & 1:
                now.stop_cause = cause
    elif now.state != STOPPED or permit:
        now.halting = 0
    now.permit = permit


@compiled
def begin_recovery(setup: Record, now: Record) -> None:
    now.recovery_s = now.told_s if now.settled else 0.0
    for j in range(setup.n):
        now.recovery_load[j] = abs(now.steady[j])


@compiled
def _recovery_is_gentle(setup: Record, now: Record) -> bool:
    tool = now.tip_velocity
    if tool[0] ** 2 + tool[1] ** 2 + tool[2] ** 2 > setup.recovery_tool_speed**2:
        return False
    for j in range(setup.n):
        added = RECOVERY_LOAD * now.threshold[Band.STEADY.value, j] + now.slack[j]
        if abs(now.steady[j]) > now.recovery_load[j] + added:
            return False
    return joint_faster_than(setup, now, setup.recovery_speed) == NO_JOINT


@compiled
def follow_stop(setup: Record, now: Record) -> None:
    if now.recovery_s > 0:
        now.recovery_s = now.recovery_s - now.dt if _recovery_is_gentle(setup, now) else 0.0
    if not now.halting:
        return
    if now.dt == 0:
        now.halt_unseen = 1
        return
    now.halting_s += now.dt
    joint = joint_faster_than(setup, now, HALTED_SPEED)
    now.still_s = now.still_s + now.dt if joint == NO_JOINT else 0.0
    if now.still_s >= HALTED_S:
        now.halting = 0
        if now.stop_cause != NO_CAUSE and not now.halt_unseen:
            note_halt(now, now.stop_cause, now.halting_s - now.still_s)
    elif joint != NO_JOINT and now.halting_s > setup.halt_timeout_s:
        report(now, Cause.NO_HALT.value, joint, math.nan, now.halting_s)
