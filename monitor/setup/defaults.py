"""Thresholds for an arm that has no calibration.

They must hold a URDF's error and all friction, so they catch only hard collisions. No motion
counts as covered, so the kernel widens them further with speed and acceleration.
"""

import numpy as np

from torquewatch.config.calibration import BandTuning, Calibration, Coverage, Thresholds
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.kernel.estimate.constants import BANK_STAGES
from torquewatch.monitor.kernel.intake.constants import FROZEN_S
from torquewatch.wording import not_ready

UNCALIBRATED = (
    "No calibration: running on cautious defaults, which catch only hard collisions. "
    "Run `torquewatch calibrate` on a few minutes of ordinary motion."
)
TORQUE_SCALE_SHARE = 0.17
GRAVITY_ERROR_SHARE = 0.3
JERK_ERROR_SHARE = 2.0
THRESHOLD_SIGMAS = 4.0
SUDDEN_FACTOR = 1.3
SMOOTHING_STAGE = 2


def calibration_warnings(calibration: Calibration | None) -> list[str]:
    """Return what to say each time that a monitor starts."""
    if calibration is None:
        return [UNCALIBRATED]
    report, warnings = calibration.report, []
    if mistakes := ", ".join(report.mistakes):
        mend = "Mend them with `torquewatch doctor`, and calibrate again."
        warnings.append(f"The calibration was made in spite of these mistakes: {mistakes}. {mend}")
    if report.not_ready:
        warnings.append(not_ready(report.not_ready))
    return warnings


def default_thresholds(robot: Robot) -> Thresholds:
    ones, zeros = np.ones(robot.n), [0.0] * robot.n
    least = TORQUE_SCALE_SHARE * robot.torque_scale

    def tuning(factor: float, taps: list[list[float]]) -> BandTuning:
        slopes = {
            "constant": factor * least,
            "gravity": GRAVITY_ERROR_SHARE * ones,
            "jerk": JERK_ERROR_SHARE * ones,
            "aftershock": (factor - 1) * ones,
        }
        return BandTuning(
            slopes={name: values.tolist() for name, values in slopes.items()},
            contact_floor=(least / 2).tolist(),
            collision_floor=least.tolist(),
            margin=1.0,
            taps=taps,
        )

    taps = np.outer(np.arange(BANK_STAGES) == SMOOTHING_STAGE, ones)
    return Thresholds(
        bands={"steady": tuning(1.0, []), "push": tuning(SUDDEN_FACTOR, taps.tolist())},
        coverage=Coverage(
            moved=[True] * robot.n,
            position_min=(-1e6 * ones).tolist(),
            position_max=(1e6 * ones).tolist(),
            speed_backward=zeros,
            speed_forward=zeros,
            inertial_torque=zeros,
            gravity_sigma=zeros,
        ),
        frozen_s=[FROZEN_S] * robot.n,
        residual_covariance=np.diag((least / THRESHOLD_SIGMAS) ** 2).tolist(),
    )
