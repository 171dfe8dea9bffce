"""Thresholds that follow the state of the arm.

error = widening + uncertainty of friction + sum over features of slope * feature
threshold = scale * lone factor * max(error, floor)
"""

from typing import Annotated

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import MAX_JOINTS, FlagPerJoint, PerJoint, Record
from torquewatch.monitor.kernel.allow.constants import FRICTION_SIGMAS
from torquewatch.monitor.kernel.allow.friction import Adaptation, friction_sigma
from torquewatch.monitor.kernel.detect.constants import CONTACT_SHARE
from torquewatch.monitor.kernel.detect.features import FEATURES, Feature, Features
from torquewatch.monitor.kernel.estimate.drive import Drives
from torquewatch.monitor.kernel.estimate.dynamics import Arm
from torquewatch.monitor.kernel.estimate.observer import BANDS, Band, PerBand
from torquewatch.monitor.kernel.maths import larger
from torquewatch.records import Array

# A mass and first moment for each link, then the offsets, then the gravity gains.
GRAVITY_UNKNOWNS = 6 * MAX_JOINTS


class Tuning(Record):
    is_learned: bool  # Otherwise no motion is covered, and its widening is part of the defaults.
    period_s: float  # Of the samples that it was learned on, or 0.
    band_on: Annotated[Array, BANDS]
    slopes: Annotated[Array, BANDS, FEATURES, MAX_JOINTS]
    contact_floor: PerBand  # [N m]
    collision_floor: PerBand  # [N m]
    resting_floor: PerBand  # What a joint at rest adds to that [N m].
    lone_factor: Annotated[Array, BANDS]  # On a collision threshold, where no second joint helps.
    second_joint_weight: float  # How much a second joint's residual counts towards a stop.
    scale: PerJoint  # An operator's factor.


class Thresholds(Record):
    """Torques are in N m."""

    collision: PerBand
    contact: PerBand
    widening: PerJoint  # For motion that calibration did not see.
    widened_for: FlagPerJoint  # The `Allowance` that gave most of it.
    calibrated: PerJoint  # The steady band's threshold without any allowance.
    steady_error: PerJoint  # The steady band's error, before scale and floor.
    gravity_sigma: PerJoint  # How uncertain the gravity torque is in this pose.
    gravity_row: Annotated[Array, GRAVITY_UNKNOWNS]  # Room for one row of its regressor.


@compiled
def update_thresholds(
    arm: Arm,
    tuning: Tuning,
    drives: Drives,
    adaptation: Adaptation,
    features: Features,
    thresholds: Thresholds,
) -> None:
    for j in range(arm.n):
        scale, still = tuning.scale[j], features.values[Feature.STANDSTILL, j]
        sigma = FRICTION_SIGMAS * friction_sigma(adaptation, j)
        friction = drives.friction[j] * (1.0 - drives.sticking[j])
        for band in range(BANDS):
            seen = friction if band == Band.STEADY else friction - features.friction_lag[j]
            error = allowed = thresholds.widening[j] + sigma * abs(seen)
            for feature in range(FEATURES):
                error += tuning.slopes[band, feature, j] * features.values[feature, j]
            floor = tuning.collision_floor[band, j] + still * tuning.resting_floor[band, j]
            if band == Band.STEADY:
                thresholds.steady_error[j] = error
                learned = larger(error - tuning.is_learned * allowed, floor)
                thresholds.calibrated[j] = min(scale, 1.0) * tuning.lone_factor[band] * learned
            thresholds.collision[band, j] = scale * tuning.lone_factor[band] * larger(error, floor)
            thresholds.contact[band, j] = scale * larger(
                CONTACT_SHARE * error, tuning.contact_floor[band, j]
            )
