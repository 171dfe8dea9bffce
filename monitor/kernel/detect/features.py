"""The signals that the model's error grows with."""

import math
from enum import IntEnum
from typing import Annotated

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import MAX_JOINTS, PerJoint, Record
from torquewatch.monitor.kernel.detect.constants import (
    BREAKAWAY_FADE_RATE,
    BREAKAWAY_GAIN,
    FEATURE_RATE,
    GENTLE_DQ,
    JERK_RATE,
    MAIN_JOINTS,
    PEAK_FADE_RATE,
    SHOCK_FADE_RATE,
    SHOCK_RATE,
    STANDSTILL_FADE_RATE,
    TURNING_RATE,
)
from torquewatch.monitor.kernel.estimate.constants import NOISE_SIGMAS
from torquewatch.monitor.kernel.estimate.drive import Drives
from torquewatch.monitor.kernel.estimate.dynamics import Arm, Links
from torquewatch.monitor.kernel.estimate.observer import Observer
from torquewatch.monitor.kernel.intake.sample import CurrentSample
from torquewatch.monitor.kernel.maths import gain, larger
from torquewatch.monitor.kernel.motion import MOVING_RAD_S, SLIDING_RAD_S
from torquewatch.monitor.permit.freshness import Clock
from torquewatch.records import Array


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


class Features(Record):
    values: Annotated[Array, FEATURES, MAX_JOINTS]
    arm_speed_squared: float  # Of the main joints, lagged [rad^2/s^2].
    shock_lag: float  # The largest steady residual as a share of its joint's scale, lagged.
    aftershock: float  # The fading peak of that.
    jerk_lag: Annotated[Array, 3, MAX_JOINTS]  # A chain of lags on the inertial torque [N m].
    dq_lag: PerJoint  # [rad/s]
    driven_dq: PerJoint  # The fading peak of its change against the residual [rad/s].
    friction_lag: PerJoint  # Sliding friction, lagged [N m].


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
    smooth, jerk = gain(FEATURE_RATE, dt), gain(JERK_RATE, dt)
    fade, still_fade = 1.0 - gain(PEAK_FADE_RATE, dt), 1.0 - gain(STANDSTILL_FADE_RATE, dt)
    start_fade = 1.0 - gain(BREAKAWAY_FADE_RATE, dt)
    turning = gain(TURNING_RATE, dt) if clock.settled else 1.0
    if clock.age_s < 1.0 / FEATURE_RATE:
        smooth = dt / clock.age_s

    speed_squared = shock = 0.0
    for j in range(arm.n):
        if j < MAIN_JOINTS:
            speed_squared += sample.dq[j] * sample.dq[j]
        shock = larger(shock, abs(observer.steady[j]) / arm.scale[j])
    features.arm_speed_squared += smooth * (speed_squared - features.arm_speed_squared)
    arm_speed = math.sqrt(features.arm_speed_squared)
    moving = larger(arm_speed / (arm_speed + MOVING_RAD_S), fade * values[Feature.ARM_MOVING, 0])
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
        starting = values[Feature.STANDSTILL, j] * min(speed / SLIDING_RAD_S, 1.0)
        values[Feature.BREAKAWAY, j] = larger(
            starting * observer.stiction[j], start_fade * values[Feature.BREAKAWAY, j]
        )
        values[Feature.GRAVITY, j] = abs(links.gravity[j])
        values[Feature.INERTIA, j] = larger(abs(lag[2, j]), fade * values[Feature.INERTIA, j])
