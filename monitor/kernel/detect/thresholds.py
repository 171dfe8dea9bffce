"""Thresholds that follow the state of the arm, and widen beyond what calibration covered.

error = widening + doubt of friction + sum over features of slope * feature
threshold = scale * lone factor * max(error, floor)
"""

import math
from enum import IntEnum
from typing import Annotated

from torquewatch.monitor.build.jit import compiled
from torquewatch.monitor.build.memory import MAX_JOINTS, PerJoint, Record
from torquewatch.monitor.kernel.estimate.adaptation import Adaptation, friction_sigma
from torquewatch.monitor.kernel.estimate.drive import NOISE_SIGMAS, REST_SPEED, Drives
from torquewatch.monitor.kernel.estimate.dynamics import Arm, Links, MassAndMoment, holding_row
from torquewatch.monitor.kernel.estimate.expected import Expected
from torquewatch.monitor.kernel.estimate.handover import Handover
from torquewatch.monitor.kernel.estimate.observer import BANDS, Band, Observer, PerBand
from torquewatch.monitor.kernel.intake.sample import CurrentSample
from torquewatch.monitor.kernel.maths import clip, gain, larger, row
from torquewatch.monitor.permit.freshness import Clock
from torquewatch.records import Array

# Both levels rest on the same learned error; contact takes less margin and has lower floors.
CONTACT_SHARE = 0.78

SMOOTHING_RATE = 22.0
JERK_RATE = 65.0
# Makes up for the first lag, which has let about half of a start through when the bands see it.
BREAKAWAY_GAIN = 2.0
PEAK_FADE_RATE = 6.0
STANDSTILL_FADE_RATE = 8.0
BREAKAWAY_FADE_RATE = 10.0
# The bands of change take a new level of friction in about this fast.
TURNING_RATE = 5.0
# Ripple and gentle moves keep a velocity within this of its own lag [rad/s].
GENTLE_DQ = 0.025
SHOCK_RATE = 10.0
SHOCK_FADE_RATE = 4.0
MOVING_SPEED = 0.05
# The joints nearest the base carry the mass, so their motion shakes the whole arm.
MAIN_JOINTS = 3

# Beyond coverage, in shares of a joint's torque scale unless they multiply a torque.
FREE_SPEED = 0.04
UNKNOWN_COULOMB = 0.25
UNKNOWN_VISCOUS = 0.15
UNKNOWN_STICTION = 0.15
UNKNOWN_INERTIA = 0.4
FREE_INERTIA = 0.03
GRAVITY_SIGMAS = 3.0
STRAYING_S = 0.1
FREE_OFFSET = 0.008
STRAYED_OFFSET = 0.02
# A load that changes hands is no point mass, and shakes the arm.
HANDOVER_SHARE = 0.1
# How many standard deviations of the adapted friction a threshold allows for.
FRICTION_SIGMAS = 1.0


class Feature(IntEnum):
    """What the model's error grows with. A threshold is a weighted sum of these."""

    CONSTANT = 0
    STANDSTILL = 1
    SPEED = 2
    ARM_SPEED = 3
    ARM_MOVING = 4
    JERK = 5
    AFTERSHOCK = 6
    FRICTION = 7
    GRAVITY = 8
    INERTIA = 9
    BREAKAWAY = 10


FEATURES = len(Feature)
# A mass and first moment for each link, then the offsets, then the gravity gains.
GRAVITY_UNKNOWNS = 6 * MAX_JOINTS


class Tuning(Record):
    band_on: Annotated[Array, BANDS]
    slopes: Annotated[Array, BANDS, FEATURES, MAX_JOINTS]
    contact_floor: PerBand  # [N m]
    collision_floor: PerBand  # [N m]
    resting_floor: PerBand  # What a joint at rest adds to that [N m].
    lone_factor: Annotated[Array, BANDS]  # On a collision threshold, where no second joint helps.
    second_joint_weight: float  # How much a second joint's residual counts towards a stop.
    scale: PerJoint  # An operator's factor.


class Coverage(Record):
    """The motion that calibration saw."""

    moved: PerJoint  # 1 or 0.
    position_min: PerJoint  # [rad]
    position_max: PerJoint  # [rad]
    speed_backward: PerJoint  # [rad/s]
    speed_forward: PerJoint  # [rad/s]
    inertial_torque: PerJoint  # [N m]
    gravity_sigma: PerJoint  # The most that its poses had [N m].
    added_load: MassAndMoment  # What it did not carry, about the last joint's origin.
    added_jolt: float  # The share of the torque scale that it adds for each rad/s of `driven_dq`.
    added_breakaway: float  # The share of `Feature.BREAKAWAY` that it adds.
    gravity_covariance: Annotated[Array, GRAVITY_UNKNOWNS, GRAVITY_UNKNOWNS]


class Features(Record):
    values: Annotated[Array, FEATURES, MAX_JOINTS]
    arm_speed_squared: float  # Of the main joints, lagged [rad^2/s^2].
    shock_lag: float  # The largest steady residual as a share of its joint's scale, lagged.
    aftershock: float  # The fading peak of that.
    jerk_lag: Annotated[Array, 3, MAX_JOINTS]  # A chain of lags on the inertial torque [N m].
    dq_lag: PerJoint  # [rad/s]
    driven_dq: PerJoint  # The fading peak of its change against the residual [rad/s].
    friction_lag: PerJoint  # Sliding friction, lagged [N m].


class Thresholds(Record):
    """All but the last are in N m."""

    collision: PerBand
    contact: PerBand
    widening: PerJoint  # For motion that calibration did not see.
    steady_error: PerJoint  # The steady band's error, before scale and floor.
    gravity_sigma: PerJoint  # How uncertain the gravity torque is in this pose.
    gravity_row: Annotated[Array, GRAVITY_UNKNOWNS]  # Room for one row of its regressor.


@compiled
def update_features(
    arm: Arm,
    clock: Clock,
    sample: CurrentSample,
    links: Links,
    drives: Drives,
    observer: Observer,
    features: Features,
) -> None:
    values, dt = features.values, clock.dt
    smooth, jerk = gain(SMOOTHING_RATE, dt), gain(JERK_RATE, dt)
    fade, still_fade = 1.0 - gain(PEAK_FADE_RATE, dt), 1.0 - gain(STANDSTILL_FADE_RATE, dt)
    start_fade = 1.0 - gain(BREAKAWAY_FADE_RATE, dt)
    turning = gain(TURNING_RATE, dt) if clock.settled else 1.0
    if clock.age_s < 1.0 / SMOOTHING_RATE:
        smooth = dt / clock.age_s

    speed_squared = shock = 0.0
    for j in range(arm.n):
        if j < MAIN_JOINTS:
            speed_squared += sample.dq[j] * sample.dq[j]
        shock = larger(shock, abs(observer.steady[j]) / arm.scale[j])
    features.arm_speed_squared += smooth * (speed_squared - features.arm_speed_squared)
    arm_speed = math.sqrt(features.arm_speed_squared)
    moving = larger(arm_speed / (arm_speed + MOVING_SPEED), fade * values[Feature.ARM_MOVING, 0])
    # An arm rings after a contact. The lag keeps a contact's onset from raising its own threshold.
    features.shock_lag += gain(SHOCK_RATE, dt) * (shock - features.shock_lag)
    features.aftershock = larger(
        features.shock_lag, (1.0 - gain(SHOCK_FADE_RATE, dt)) * features.aftershock
    )

    lag = features.jerk_lag
    for j in range(arm.n):
        lag[0, j] += jerk * (drives.inertia[j] - lag[0, j])
        lag[1, j] += jerk * (lag[0, j] - lag[1, j])
        lag[2, j] += smooth * (lag[1, j] - lag[2, j])
        values[Feature.CONSTANT, j] = 1.0
        values[Feature.STANDSTILL, j] = larger(
            drives.sticking[j], still_fade * values[Feature.STANDSTILL, j]
        )
        values[Feature.SPEED, j] += smooth * (abs(sample.dq[j]) - values[Feature.SPEED, j])
        values[Feature.ARM_SPEED, j] = arm_speed
        values[Feature.ARM_MOVING, j] = moving
        # A contact moves a joint along the residual, so its jerk counts late. A drive that starts
        # hard from rest moves it against the residual, and that counts at once.
        side = math.copysign(1.0, observer.raw[j])
        against = side * (lag[2, j] - lag[0, j])
        driven = BREAKAWAY_GAIN * drives.sticking[j] * against
        values[Feature.JERK, j] = larger(
            larger(abs(lag[1, j] - lag[2, j]), driven), fade * values[Feature.JERK, j]
        )
        features.dq_lag[j] += smooth * (sample.dq[j] - features.dq_lag[j])
        driven_dq = side * (features.dq_lag[j] - sample.dq[j]) - GENTLE_DQ
        features.driven_dq[j] = larger(driven_dq, start_fade * features.driven_dq[j])
        values[Feature.AFTERSHOCK, j] = features.aftershock * arm.scale[j]
        friction = drives.friction[j] * (1.0 - drives.sticking[j])
        features.friction_lag[j] += turning * (friction - features.friction_lag[j])
        values[Feature.FRICTION, j] = abs(friction)
        # Likewise, only a drive can start a joint against the residual.
        speed = larger(-side * sample.dq[j] - NOISE_SIGMAS * arm.velocity_noise[j], 0.0)
        starting = values[Feature.STANDSTILL, j] * min(speed / REST_SPEED, 1.0)
        values[Feature.BREAKAWAY, j] = larger(
            starting * observer.stiction[j], start_fade * values[Feature.BREAKAWAY, j]
        )
        values[Feature.GRAVITY, j] = abs(links.gravity[j])
        values[Feature.INERTIA, j] = larger(abs(lag[2, j]), fade * values[Feature.INERTIA, j])


@compiled
def update_gravity_sigma(
    arm: Arm, coverage: Coverage, links: Links, drives: Drives, thresholds: Thresholds
) -> None:
    """sigma^2 = y C y^T, with y the joint's row of the gravity regressor in this pose."""
    n, values, covariance = arm.n, thresholds.gravity_row, coverage.gravity_covariance
    lift = (-arm.gravity[0], -arm.gravity[1], -arm.gravity[2])
    for j in range(n):
        for link in range(j, n):
            at = 4 * link
            values[at], values[at + 1], values[at + 2], values[at + 3] = holding_row(
                arm, links, j, link, row(links.origin, link), lift
            )
        added = 0.0
        for k in range(4):
            added += values[4 * n - 4 + k] * coverage.added_load[k]
        drives.added_weight[j] = abs(added)
        offset, scale, g = 4 * n + j, 5 * n + j, links.gravity[j]
        variance = covariance[offset, offset] + g * (
            2 * covariance[offset, scale] + g * covariance[scale, scale]
        )
        for a in range(4 * j, 4 * n):
            below = covariance[offset, a] + g * covariance[scale, a]
            for b in range(4 * j, a):
                below += covariance[a, b] * values[b]
            variance += values[a] * (2 * below + covariance[a, a] * values[a])
        thresholds.gravity_sigma[j] = math.sqrt(larger(variance, 0.0))


@compiled
def _strayed(arm: Arm, coverage: Coverage, sample: CurrentSample) -> float:
    """Return, from 0 to 1, how surely a joint that never moved in calibration does so now."""
    outside = 0.0
    for j in range(arm.n):
        if not coverage.moved[j]:
            beyond = larger(
                coverage.position_min[j] - sample.q[j], sample.q[j] - coverage.position_max[j]
            )
            outside = larger(outside, larger(beyond, STRAYING_S * abs(sample.dq[j])))
    return clip((outside - FREE_OFFSET) / STRAYED_OFFSET, 0.0, 1.0)


@compiled
def _widening(
    arm: Arm,
    coverage: Coverage,
    sample: CurrentSample,
    handover: Handover,
    expected: Expected,
    features: Features,
    thresholds: Thresholds,
    j: int,
    strayed: float,
) -> float:
    covered = coverage.speed_forward[j] if sample.dq[j] > 0 else coverage.speed_backward[j]
    faster = larger(abs(sample.dq[j]) - covered - FREE_SPEED - 3 * arm.velocity_noise[j], 0.0)
    share = UNKNOWN_VISCOUS * faster + UNKNOWN_COULOMB * faster / (faster + 3 * covered + 0.01)
    if not coverage.moved[j]:
        share += UNKNOWN_STICTION * strayed
    harder = features.values[Feature.INERTIA, j] - coverage.inertial_torque[j]
    handed = abs(handover.weight[j]) + abs(handover.inertia[j]) if handover.left_s > 0 else 0.0
    jolt = coverage.added_jolt * arm.scale[j] * features.driven_dq[j]
    jolt += coverage.added_breakaway * features.values[Feature.BREAKAWAY, j]
    return float(
        share * arm.scale[j]
        + jolt
        + HANDOVER_SHARE * handed
        + expected.doubt[j]
        + UNKNOWN_INERTIA * larger(harder - FREE_INERTIA * arm.scale[j], 0.0)
        + GRAVITY_SIGMAS * larger(thresholds.gravity_sigma[j] - coverage.gravity_sigma[j], 0.0)
    )


@compiled
def update_thresholds(
    arm: Arm,
    tuning: Tuning,
    coverage: Coverage,
    clock: Clock,
    sample: CurrentSample,
    drives: Drives,
    adaptation: Adaptation,
    handover: Handover,
    expected: Expected,
    features: Features,
    thresholds: Thresholds,
) -> None:
    fade, strayed = 1.0 - gain(PEAK_FADE_RATE, clock.dt), _strayed(arm, coverage, sample)
    for j in range(arm.n):
        scale, still = tuning.scale[j], features.values[Feature.STANDSTILL, j]
        thresholds.widening[j] = larger(
            _widening(arm, coverage, sample, handover, expected, features, thresholds, j, strayed),
            fade * thresholds.widening[j],
        )
        doubt = FRICTION_SIGMAS * friction_sigma(adaptation, j)
        friction = drives.friction[j] * (1.0 - drives.sticking[j])
        for band in range(BANDS):
            seen = friction if band == Band.STEADY else friction - features.friction_lag[j]
            error = thresholds.widening[j] + doubt * abs(seen)
            for feature in range(FEATURES):
                error += tuning.slopes[band, feature, j] * features.values[feature, j]
            if band == Band.STEADY:
                thresholds.steady_error[j] = error
            floor = tuning.collision_floor[band, j] + still * tuning.resting_floor[band, j]
            thresholds.collision[band, j] = scale * tuning.lone_factor[band] * larger(error, floor)
            thresholds.contact[band, j] = scale * larger(
                CONTACT_SHARE * error, tuning.contact_floor[band, j]
            )
