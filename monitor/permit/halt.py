"""Did the arm halt when its permit was withdrawn, and does it stay still?"""

import math
from enum import IntEnum

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import PerJoint, Record
from torquewatch.monitor.permit.causes import CAUSES, Cause
from torquewatch.monitor.permit.events import Change, Events, note, report
from torquewatch.records import Array

HALTED_RAD_S = 0.04
HALTED_S = 0.05
# Brakes and gears give a little. Beyond this, a halted arm has moved again.
SETTLING_RAD = 0.05
NO_CAUSE = -1


class Phase(IntEnum):
    """Checkpoints store the numbers."""

    FREE = 0  # Nothing is expected of the arm.
    HALTING = 1
    STANDING = 2


class Halt(Record):
    enforcing: bool  # Stop outputs are in use. In shadow mode nothing would halt the arm.
    phase: int
    unseen: bool  # Data broke off, so the time that the halt took is unknown.
    cause: int  # The event that gets that time.
    since_s: float  # From the withdrawal of the permit to the halt.
    still_s: float  # For how long the arm has stood.
    place: PerJoint  # Where it halted [rad].


@compiled
def expect_halt(halt: Halt, hazards: int) -> None:
    halt.phase = Phase.HALTING if halt.enforcing else Phase.FREE
    halt.unseen, halt.cause = False, NO_CAUSE
    halt.since_s = halt.still_s = 0.0
    for cause in range(CAUSES):
        if hazards >> cause & 1:
            halt.cause = cause


@compiled
def follow_halt(
    halt: Halt, events: Events, timeout_s: float, dt: float, q: Array, speed: float, joint: int
) -> None:
    """`joint` is the fastest, at `speed` [rad/s]. A `dt` of 0 is a break in the data."""
    if halt.phase == Phase.HALTING or dt == 0:
        for j in range(len(q)):
            halt.place[j] = q[j]
    if dt == 0:
        halt.unseen = True
    elif halt.phase == Phase.HALTING:
        halt.since_s += dt
        halt.still_s = 0.0 if speed > HALTED_RAD_S else halt.still_s + dt
        if halt.still_s >= HALTED_S:
            halt.phase = Phase.STANDING
            if halt.cause != NO_CAUSE and not halt.unseen:
                note(events, halt.cause, Change.HALTED).value = halt.since_s - halt.still_s
        elif halt.still_s == 0 and halt.since_s > timeout_s:
            report(events, Cause.NO_HALT, joint, math.nan, halt.since_s)


@compiled
def check_standing(halt: Halt, events: Events, timeout_s: float, travel: float, joint: int) -> None:
    """`joint` has come farthest from `place`, by `travel` [rad]."""
    if travel > SETTLING_RAD:
        report(events, Cause.NO_HALT, joint, math.nan, math.nan)
        # It has had its time, so the cause lasts for as long as it moves.
        expect_halt(halt, 0)
        halt.since_s = timeout_s
