"""The arm at rest, in NumPy alone. A watcher uses this, and so does without Pinocchio."""

import numpy as np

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
