"""Effort limits that a URDF's author or exporter only filled in, such as 10 on every joint.

What a joint may have of friction and of error is a share of its effort, so they make it misfit.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.arm.statics import gravity_torques
from torquewatch.monitor.commission.doctor.findings import Code, Finding
from torquewatch.monitor.setup.peak_limits import POSES, spread_poses
from torquewatch.records import MAX_READING, Array, Recording

# A torque that is passed more seldom than this may be a glitch or a blow.
USUAL_SHARE = 0.99


def own_weight(model: Model) -> Array:
    """Return the most torque that the bare arm takes to hold itself up."""
    robot = model.robot
    q = spread_poses(robot.position_limits[:, 0], robot.position_limits[:, 1], POSES)
    return np.asarray(np.abs(gravity_torques(robot, robot.inertial, model.gravity_m_s2, q)).max(0))


def usual_torque(recordings: Sequence[Recording]) -> Array:
    tau = np.abs(np.vstack([one.tau for one in recordings]))
    return np.asarray(np.quantile(np.where(tau < MAX_READING, tau, 0.0), USUAL_SHARE, axis=0))


def without_efforts(model: Model) -> Model:
    return replace(model, robot=replace(model.robot, effort_limit=np.full(model.robot.n, np.inf)))


def too_low(model: Model, needed: Array, by: str) -> Finding:
    robot = model.robot
    j = int(np.argmax(needed / robot.effort_limit))
    return Finding(
        Code.EFFORT,
        None,
        f"The URDF's effort limits cannot be the arm's: {robot.joints[j]} has "
        f"{robot.effort_limit[j]:g} {robot.unit(j)}, and {by} takes {needed[j]:.3g}. Peak limits "
        "and thresholds rest on them. Write the maker's figures in each <limit>, or 0 if unknown.",
    )
