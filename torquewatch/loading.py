"""From what a user names, as a path or an object, to an arm and its monitor."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from torquewatch.config.calibration import Calibration, load_calibration
from torquewatch.config.robots import read_urdf
from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.files import PathLike
from torquewatch.monitor.arm.model import Model, nominal_model, shaped
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.core import Monitor
from torquewatch.records import Array

BEYOND_COVERAGE_RAD = 1.0

RobotLike: TypeAlias = Robot | PathLike
CalibrationLike: TypeAlias = Calibration | PathLike | None


def load_robot(robot: PathLike, settings: Settings | None = None) -> Robot:
    """Return the arm of a URDF file or of a built-in name."""
    return as_robot(robot, settings or Settings(), joint_count=None)


def as_robot(robot: RobotLike, settings: Settings, joint_count: int | None) -> Robot:
    if isinstance(robot, Robot):
        return robot
    from torquewatch.monitor.arm.urdf import mounted_arm

    return mounted_arm(read_urdf(robot), str(robot), settings.robot, joint_count)


def usual_angles(robot: Robot, calibration: Calibration | None = None) -> Array:
    """Return the range in which each joint's angle is expected, (n, 2).

    It tells which turn an angle is on, if the source wraps its angles. It is nan for a joint that
    slides, whose readings are left as they are.
    """
    usual = robot.position_limits.copy()
    usual[robot.wraps | (usual[:, 0] >= usual[:, 1])] = -np.inf, np.inf
    if calibration and len(calibration.joints) == robot.n:
        tuning = calibration.with_measured_velocity or calibration.with_estimated_velocity
        seen = tuning.thresholds.coverage
        usual[:, 0] = shaped(seen.position_min, "position_min", robot.n) - BEYOND_COVERAGE_RAD
        usual[:, 1] = shaped(seen.position_max, "position_max", robot.n) + BEYOND_COVERAGE_RAD
    usual[robot.slides] = np.nan
    return usual


def make_monitor(
    robot: RobotLike,
    calibration: CalibrationLike,
    settings: Settings,
    *,
    joint_count: int | None = None,
    has_velocity: bool = True,
    read: Callable[[Any, Settings, int | None], Robot] = as_robot,
) -> Monitor:
    given, loaded = named_calibration(calibration, settings)
    arm = read(robot, settings, joint_count or (len(loaded.joints) if loaded else None))
    _check_base(arm, loaded)
    try:
        return Monitor(arm, loaded, settings, has_velocity=has_velocity)
    except InputError as error:
        if error.place != "calibration" or given is loaded:
            raise
        raise InputError(given, error.cause, error.remedy) from error


def make_model(robot: Robot, calibration: CalibrationLike, settings: Settings) -> Model:
    """Return the monitor's model alone."""
    _, loaded = named_calibration(calibration, settings)
    _check_base(robot, loaded)
    nominal = nominal_model(robot, settings, loaded)
    if loaded is None:
        return nominal
    return nominal.with_dynamics(
        (loaded.with_measured_velocity or loaded.with_estimated_velocity).dynamics
    )


def _check_base(robot: Robot, calibration: Calibration | None) -> None:
    carrying = robot.n - len(calibration.joints) if calibration else 0
    if calibration and carrying > 0 and robot.joints[carrying:] == tuple(calibration.joints):
        raise InputError(
            "robot.base",
            f"the calibration is of the arm without {', '.join(robot.joints[:carrying])}",
            "Set it to the link that the arm itself stands on, in a --config file",
        )


def named_calibration(
    calibration: CalibrationLike, settings: Settings
) -> tuple[CalibrationLike, Calibration | None]:
    """Return the one that is named, and the same loaded."""
    given = settings.robot.calibration if calibration is None else calibration
    return given, given if given is None or isinstance(given, Calibration) else load_calibration(
        given
    )
