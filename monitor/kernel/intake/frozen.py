"""Readings that no longer follow the arm."""

import math

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import FlagPerJoint, PerJoint, Record
from torquewatch.monitor.kernel.estimate.dynamics import Arm, Links
from torquewatch.monitor.kernel.intake.constants import (
    FROZEN_S,
    FROZEN_TRAVEL,
    IDLE_TORQUE_SHARE,
    STICTION_SHARE,
)
from torquewatch.monitor.kernel.intake.sample import CurrentSample, Source
from torquewatch.monitor.kernel.maths import larger
from torquewatch.monitor.permit.causes import Cause
from torquewatch.monitor.permit.events import Events, is_open, report
from torquewatch.monitor.permit.halt import HALTED_RAD_S
from torquewatch.records import Array


class Frozen(Record):
    unchanged_s: PerJoint  # Time in motion since any reading of the joint changed.
    travel: PerJoint  # How far the arm has moved since then [rad].
    gravity_when_changed: PerJoint  # [N m]
    speed_when_changed: PerJoint  # [rad/s]
    has_changed: FlagPerJoint  # Ever.
    stalled_s: PerJoint  # How long its position has stood although it was said to move.
    same_torque_s: PerJoint  # How long its torque has been the same, with the drives on.


@compiled
def _check_still_joint(
    arm: Arm, source: Source, frozen: Frozen, links: Links, events: Events, j: int, dt: float
) -> None:
    """No reading of this joint has changed. That is a fault if the arm's motion should show."""
    load_share = abs(links.gravity[j] - frozen.gravity_when_changed[j]) / arm.scale[j]
    if source.repeats_when_still:
        # Its gear holds it, so the motor feels little of the other joints.
        idle = load_share < STICTION_SHARE
    else:
        # An unloaded joint of a noise-free simulation rightly reads the same for ever.
        idle = not frozen.has_changed[j] and load_share < IDLE_TORQUE_SHARE
    # Time at rest does not count: some controllers repeat whole rows for seconds there.
    if frozen.travel[j] > FROZEN_TRAVEL:
        frozen.unchanged_s[j] += dt if source.repeats_when_still or not idle else 0.0
        if not idle and frozen.unchanged_s[j] >= source.frozen_s[j]:
            report(events, Cause.FROZEN_JOINT, j, math.nan, frozen.unchanged_s[j])


@compiled
def check_frozen(
    arm: Arm,
    source: Source,
    sample: CurrentSample,
    frozen: Frozen,
    links: Links,
    events: Events,
    given: Array,
    dt: float,
    muted: bool,
) -> None:
    """Compare the row t, q, dq, tau with the last sample."""
    n, travel = arm.n, 0.0
    for j in range(n):
        travel = larger(travel, abs(sample.step[j]))
    for j in range(n):
        dq, same_torque = given[1 + n + j], given[1 + 2 * n + j] == sample.given_tau[j]
        speed = abs(dq)
        if sample.step[j] != 0 or dq != sample.given_dq[j] or not same_torque:
            frozen.unchanged_s[j] = frozen.travel[j] = 0.0
            frozen.gravity_when_changed[j] = links.gravity[j]
            frozen.speed_when_changed[j] = min(abs(sample.dq[j]), abs(sample.step[j]) / dt)
            frozen.has_changed[j] = 1
        else:
            frozen.travel[j] += travel
            # A torque at the end of its range is no sign that the position has frozen too.
            if not (muted or is_open(events, Cause.STUCK_TORQUE)):
                _check_still_joint(arm, source, frozen, links, events, j, dt)
            if source.estimates_velocity:
                # No joint halts within one sample, and without a trace in its torque.
                speed = larger(speed, frozen.speed_when_changed[j])
        stalls = sample.step[j] == 0 and speed > HALTED_RAD_S + 3 * arm.velocity_noise[j]
        frozen.stalled_s[j] = frozen.stalled_s[j] + dt if stalls else 0.0
        if frozen.stalled_s[j] >= FROZEN_S:
            report(events, Cause.FROZEN_JOINT, j, math.nan, frozen.stalled_s[j])
        frozen.same_torque_s[j] = frozen.same_torque_s[j] + dt if same_torque and not muted else 0.0
        named = is_open(events, Cause.FROZEN_JOINT) or is_open(events, Cause.TORQUE_LOSS)
        if frozen.same_torque_s[j] >= source.stuck_s[j] and not named:
            report(events, Cause.STUCK_TORQUE, j, math.nan, frozen.same_torque_s[j])
