"""The arm at rest, in NumPy alone. A watcher uses this, and so does without Pinocchio."""

import numpy as np

from torquewatch.config.settings import Vector
from torquewatch.kinematics import joint_frames
from torquewatch.monitor.arm.robot import Robot
from torquewatch.records import Array


def gravity_torques(robot: Robot, inertial: Array, gravity_m_s2: Array, q: Array) -> Array:
    """Return the torques that hold the arm still in each pose, (poses, n) [N m or N]."""
    frames = joint_frames(robot, q)
    turns, origins, masses = frames[..., :3, :3], frames[..., :3, 3], inertial[:, :1]
    moments = np.einsum("pjab,jb->pja", turns, inertial[:, 1:4]) + masses * origins
    # Each joint carries all the links beyond it.
    carried_kg = np.cumsum(masses[::-1], axis=0)[::-1]
    about_joint = np.cumsum(moments[:, ::-1], axis=1)[:, ::-1] - carried_kg * origins
    holding = np.where(
        robot.slides[:, None], -carried_kg * gravity_m_s2, np.cross(gravity_m_s2, about_joint)
    )
    torques: Array = np.einsum("pjab,jb,pja->pj", turns, robot.axis, holding)
    return torques


def torque_per_tool_wrench(robot: Robot, q: Array, at_m: Vector) -> Array:
    """Return J^T, (poses, n, 6), for a force at a point of the tip link, and then a moment.

    Both are along that link's axes.
    """
    frames = joint_frames(robot, q)
    tool = frames[:, -1] @ robot.tip_in_last
    axes = np.einsum("pjab,jb->pja", frames[..., :3, :3], robot.axis)
    turning = np.cross(axes, (tool @ [*at_m, 1.0])[:, None, :3] - frames[..., :3, 3])
    slides = robot.slides[:, None]
    parts = np.where(slides, axes, turning), np.where(slides, 0.0, axes)
    return np.concatenate([part @ tool[:, :3, :3] for part in parts], axis=2)
