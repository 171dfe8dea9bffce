"""The sample in use, with its velocity measured or estimated."""

import math
from typing import Annotated

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import MAX_JOINTS, PerJoint, Record
from torquewatch.monitor.kernel.estimate.dynamics import Arm
from torquewatch.monitor.kernel.intake.constants import VELOCITY_RATE, VELOCITY_START_S
from torquewatch.monitor.kernel.maths import gain, larger
from torquewatch.monitor.kernel.motion import SLIDE_M_PER_RAD
from torquewatch.monitor.permit.freshness import Clock
from torquewatch.records import Array


class Source(Record):
    """What is known of the samples that will come."""

    estimates_velocity: bool
    timeout_s: float  # The setting, or 0 for an automatic one.
    frozen_s: PerJoint  # How long a healthy joint may read the same on a moving arm.
    stuck_s: PerJoint  # How long its torque may on any arm, or infinity.
    repeats_when_still: bool  # Calibration saw a healthy joint read the same.
    torque_lag_s: float
    lacks_gravity: bool
    omitted: Annotated[Array, MAX_JOINTS, 4]  # The masses and first moments that it then lacks.


class CurrentSample(Record):
    q: PerJoint  # [rad]
    dq: PerJoint  # [rad/s]
    tau: PerJoint  # With gravity [N m].
    step: PerJoint  # From the last position, the short way round [rad].
    given_dq: PerJoint  # As the source gave it [rad/s].
    given_tau: PerJoint  # Likewise [N m].
    rough_dq: PerJoint  # The first of two lags on step / dt [rad/s].
    fastest: int  # Which joint.
    speed: float  # Its speed, less three times its noise [rad/s].


@compiled
def short_way(arm: Arm, j: int, step: float) -> float:
    return step - math.tau * math.floor(step / math.tau + 0.5) if arm.wraps[j] else step


@compiled
def _estimate_velocity(n: int, clock: Clock, sample: CurrentSample) -> None:
    k = gain(VELOCITY_RATE, clock.dt)
    for j in range(n):
        change = sample.step[j] / clock.dt - sample.rough_dq[j]
        if clock.age_s <= larger(VELOCITY_START_S, clock.dt):
            # A plain mean at first, so that an arm in motion does not seem to start from rest.
            sample.rough_dq[j] += clock.dt / clock.age_s * change
            sample.dq[j] = sample.rough_dq[j]
        else:
            sample.rough_dq[j] += k * change
            sample.dq[j] += k * (sample.rough_dq[j] - sample.dq[j])


@compiled
def _find_fastest(arm: Arm, sample: CurrentSample) -> None:
    sample.speed = 0.0
    for j in range(arm.n):
        speed = abs(sample.dq[j]) - 3 * arm.velocity_noise[j]
        speed *= 1 / SLIDE_M_PER_RAD if arm.slides[j] else 1.0
        if speed > sample.speed:
            sample.fastest, sample.speed = j, speed


@compiled
def travel_from(arm: Arm, sample: CurrentSample, place: Array) -> tuple[float, int]:
    """Return how far the joint that has come farthest from `place` is from it [rad], and which."""
    farthest, joint = 0.0, 0
    for j in range(arm.n):
        travel = abs(short_way(arm, j, sample.q[j] - place[j]))
        travel *= 1 / SLIDE_M_PER_RAD if arm.slides[j] else 1.0
        if travel > farthest:
            farthest, joint = travel, j
    return farthest, joint


@compiled
def take_sample(
    arm: Arm, source: Source, clock: Clock, sample: CurrentSample, given: Array, follows: bool
) -> bool:
    """Take in the row t, q, dq, tau. Return whether the observer can go on with it."""
    n = arm.n
    if follows:
        clock.age_s += clock.dt
    else:
        clock.age_s = clock.dt = 0.0
    clock.samples += 1
    clock.unbroken = True
    for j in range(n):
        sample.q[j] = given[1 + j]
        sample.given_dq[j] = given[1 + n + j]
        sample.tau[j] = sample.given_tau[j] = given[1 + 2 * n + j]
        if not (source.estimates_velocity and follows):
            sample.dq[j] = sample.given_dq[j]
    if source.estimates_velocity and follows:
        _estimate_velocity(n, clock, sample)
        follows = clock.age_s > larger(VELOCITY_START_S, clock.dt)
    _find_fastest(arm, sample)
    return follows
