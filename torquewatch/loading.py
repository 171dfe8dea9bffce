"""From what a user names, as a path or an object, to an arm and its monitor."""

from typing import TypeAlias

from torquewatch.config.calibration import Calibration, load_calibration
from torquewatch.config.robots import read_urdf
from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.files import PathLike
from torquewatch.monitor.core import Monitor
from torquewatch.monitor.robot import Robot
from torquewatch.monitor.urdf import parse_urdf

RobotLike: TypeAlias = Robot | PathLike
CalibrationLike: TypeAlias = Calibration | PathLike | None


def load_robot(robot: PathLike, settings: Settings | None = None) -> Robot:
    """Return the arm of a URDF file or of a built-in name."""
    return as_robot(robot, settings or Settings(), joint_count=None)


def as_robot(robot: RobotLike, settings: Settings, joint_count: int | None) -> Robot:
    if isinstance(robot, Robot):
        return robot
    return parse_urdf(read_urdf(robot), str(robot), tip=settings.robot.tip, joint_count=joint_count)


def make_monitor(
    robot: RobotLike,
    calibration: CalibrationLike,
    settings: Settings,
    *,
    joint_count: int | None = None,
    has_velocity: bool = True,
) -> Monitor:
    given = settings.robot.calibration if calibration is None else calibration
    loaded = given if given is None or isinstance(given, Calibration) else load_calibration(given)
    arm = as_robot(robot, settings, joint_count or (len(loaded.joints) if loaded else None))
    try:
        return Monitor(arm, loaded, settings, has_velocity=has_velocity)
    except InputError as error:
        if error.place != "calibration" or given is loaded:
            raise
        raise InputError(given, error.cause, error.remedy) from error
