"""The residual is held over the jolt of a stop that the controller itself has made.

A blow that halts the arm looks alike in the positions. The drives tell the two apart. In a stop of
their own they give the jolt, so it is within their strength, and then they let up. Against a blow
they go on pushing. A halt that does not show both signs is a collision.
"""

import math

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import PerJoint, Record
from torquewatch.monitor.kernel.allow.constants import (
    BRAKED_SPEED_SHARE,
    BRAKING_S,
    HALTED_JOINTS,
    HALTED_SPEED_SHARE,
    HALTING_S,
    JOLT_SCALES,
    LET_UP_SHARE,
    SPIKE_SHARE,
)
from torquewatch.monitor.kernel.allow.stiction import beyond_stiction
from torquewatch.monitor.kernel.detect.thresholds import Thresholds
from torquewatch.monitor.kernel.estimate.constants import NOISE_SIGMAS
from torquewatch.monitor.kernel.estimate.drive import DriveModel, Drives
from torquewatch.monitor.kernel.estimate.dynamics import Arm, Links
from torquewatch.monitor.kernel.estimate.observer import BANDS, HALTED_BY_BLOW, Observer
from torquewatch.monitor.kernel.intake.sample import CurrentSample
from torquewatch.monitor.kernel.maths import clip, larger
from torquewatch.monitor.kernel.motion import SLIDING_RAD_S
from torquewatch.monitor.permit.causes import Cause
from torquewatch.monitor.permit.events import Events, is_open, latest, report
from torquewatch.monitor.permit.freshness import Clock


class HardStop(Record):
    """Of the hold in progress. Torques are along each joint's motion before it [N m]."""

    held_s: float
    dq: PerJoint  # When `raw` was last read [rad/s].
    tau: PerJoint  # Likewise [N m].
    friction: PerJoint  # Its size, likewise.
    allowed: PerJoint  # The joint's widest threshold, likewise.
    halted: bool  # The joints have halted together.
    let_up: PerJoint  # How much less the drive has given since, summed over time [N m s].
    let_up_s: float
    blow: float  # The largest jolt against the motion, as a share of `allowed`.
    blow_joint: int
    blow_torque: float


@compiled
def _slid(arm: Arm, stop: HardStop, j: int) -> bool:
    return bool(abs(stop.dq[j]) > SLIDING_RAD_S + NOISE_SIGMAS * arm.velocity_noise[j])


@compiled
def _have_let_up(arm: Arm, stop: HardStop) -> bool:
    """A drive that has halted its joint no longer pushes against that joint's friction."""
    moving, eased = 0, 0.0
    for j in range(arm.n):
        if _slid(arm, stop, j):
            # No joint may outvote the others, since its torque may be mostly weight.
            eased += clip(stop.let_up[j] / (stop.friction[j] * stop.let_up_s + 1e-9), -1.0, 1.0)
            moving += 1
    return eased > LET_UP_SHARE * moving


@compiled
def _follow_jolt(
    arm: Arm, sample: CurrentSample, observer: Observer, stop: HardStop, dt: float
) -> None:
    # The first sample catches the drives' own spike at any phase, so it says nothing.
    counted_s = dt if stop.held_s > dt else 0.0
    stop.let_up_s += counted_s
    for j in range(arm.n):
        heading, jolt = math.copysign(1.0, stop.dq[j]), observer.fresh[j] - observer.raw[j]
        stop.let_up[j] += counted_s * heading * (stop.tau[j] - sample.tau[j])
        share = -heading * jolt / stop.allowed[j]
        if share > stop.blow and _slid(arm, stop, j):
            stop.blow, stop.blow_joint, stop.blow_torque = share, j, observer.fresh[j]


@compiled
def read_raw(
    arm: Arm,
    model: DriveModel,
    clock: Clock,
    sample: CurrentSample,
    links: Links,
    drives: Drives,
    observer: Observer,
    thresholds: Thresholds,
    stop: HardStop,
) -> bool:
    """Set `raw`, unless it is held. Return whether a halt has turned out to be a blow."""
    braking, too_hard, moving, speeds, kept = False, False, 0, 0.0, 0.0
    for j in range(arm.n):
        observer.fresh[j] = beyond_stiction(model, sample, links, drives, observer, j, clock.dt)
        heading = math.copysign(1.0, stop.dq[j])
        speed, jolt = heading * stop.dq[j], heading * (observer.fresh[j] - observer.raw[j])
        halts = speed > SLIDING_RAD_S and heading * sample.dq[j] < BRAKED_SPEED_SHARE * speed
        if _slid(arm, stop, j):
            # A blow throws a light wrist back fast, which must not outweigh joints that go on.
            kept += larger(heading * sample.dq[j], -speed)
            moving, speeds = moving + 1, speeds + speed
        braking |= halts and jolt > SPIKE_SHARE * arm.scale[j]
        too_hard |= abs(jolt) > JOLT_SCALES * arm.scale[j]
    all_halt = moving >= HALTED_JOINTS and kept < HALTED_SPEED_SHARE * speeds
    if (braking or all_halt) and clock.settled:
        if stop.held_s == 0:
            _begin_hold(arm, observer, thresholds, stop)
        stop.held_s += clock.dt
        stop.halted |= all_halt
        if stop.held_s < (HALTING_S if all_halt else BRAKING_S):
            _follow_jolt(arm, sample, observer, stop, clock.dt)
            if not too_hard:
                return False
    else:
        stop.held_s = 0.0
    is_blow = stop.halted and stop.blow >= 1 and (too_hard or not _have_let_up(arm, stop))
    stop.halted = False
    for j in range(arm.n):
        observer.raw[j], stop.dq[j], stop.tau[j] = observer.fresh[j], sample.dq[j], sample.tau[j]
        stop.friction[j] = abs(drives.friction[j])
    return is_blow


@compiled
def _begin_hold(arm: Arm, observer: Observer, thresholds: Thresholds, stop: HardStop) -> None:
    """The jolt itself will widen the thresholds, so it is judged by those from before it.

    The lagged residual is held, since the last sample may be the peak of a vibration.
    """
    stop.let_up_s = stop.blow = 0.0
    for j in range(arm.n):
        observer.raw[j] = observer.external[j]
        stop.let_up[j] = stop.allowed[j] = 0.0
        for band in range(BANDS):
            if thresholds.collision[band, j] < math.inf:
                stop.allowed[j] = larger(stop.allowed[j], thresholds.collision[band, j])


@compiled
def report_blow(stop: HardStop, events: Events) -> None:
    if not is_open(events, Cause.COLLISION):
        j = stop.blow_joint
        report(events, Cause.COLLISION, j, stop.allowed[j], float(HALTED_BY_BLOW))
        latest(events).residual = stop.blow_torque
