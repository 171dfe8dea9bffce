"""A permit for a stopped arm to move off what it presses on: brief, slow, and no harder.

All the recoveries of one stop share one allowance of load. A joint that has used it up may still
give way, but its load must not rise by more than its noise.
"""

from enum import IntEnum

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import PerJoint, Record
from torquewatch.records import Array

# Of the allowance: how far noise may lift a load that has no allowance left.
NOISE_SHARE = 0.06


class Ending(IntEnum):
    """Why the last recovery ended. Checkpoints store the numbers."""

    NONE = 0
    TIME_UP = 1
    TOO_FAST = 2
    PRESSED = 3
    INTERRUPTED = 4


class RecoveryLimits(Record):
    joint_speed_rad_s: float
    tool_speed_m_s: float


class Recovery(Record):
    """A load is the size of a joint's external torque [N m]."""

    left_s: float
    ending: int
    begun: bool  # This stop has had a recovery.
    least_load: PerJoint  # At the start of any of them.
    start_load: PerJoint  # At the start of this one.
    # The step sets these before each check.
    allowance: PerJoint
    stiction: PerJoint
    velocity: PerJoint  # Less its noise [rad/s].


@compiled
def begin_recovery(recovery: Recovery, seconds: float, torque: Array) -> None:
    for j in range(len(torque)):
        recovery.start_load[j] = load = abs(torque[j])
        recovery.least_load[j] = min(load, recovery.least_load[j]) if recovery.begun else load
    recovery.left_s, recovery.ending, recovery.begun = seconds, Ending.NONE, True


@compiled
def end_recovery(recovery: Recovery, ending: int) -> None:
    if recovery.left_s > 0:
        recovery.left_s, recovery.ending = 0.0, ending


@compiled
def _presses(recovery: Recovery, j: int, torque: float) -> bool:
    load, allowance = abs(torque), recovery.allowance[j]
    # Stiction may hide part of a load, which shows once the joint gives way.
    hidden = recovery.stiction[j] if torque * recovery.velocity[j] > 0 else 0.0
    shared = recovery.least_load[j] + allowance
    return not load <= max(shared, recovery.start_load[j] + hidden + NOISE_SHARE * allowance)


@compiled
def follow_recovery(
    recovery: Recovery,
    limits: RecoveryLimits,
    dt: float,
    speed: float,
    tool_speed: float,
    torque: Array,
) -> None:
    if speed > limits.joint_speed_rad_s or tool_speed > limits.tool_speed_m_s:
        end_recovery(recovery, Ending.TOO_FAST)
    for j in range(len(torque)):
        if _presses(recovery, j, torque[j]):
            end_recovery(recovery, Ending.PRESSED)
    if recovery.left_s > dt:
        recovery.left_s -= dt
    else:
        end_recovery(recovery, Ending.TIME_UP)
