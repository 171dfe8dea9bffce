"""Rigid-body quantities from Pinocchio, for work off the per-sample path."""

import numpy as np
import pinocchio

from torquewatch.monitor.robot import Robot
from torquewatch.records import Array


class RigidBody:
    """The chain's geometry under a given gravity. Inertial parameters stay outside, because
    torque is linear in them and identified ones need not each be physical."""

    def __init__(self, robot: Robot, gravity_m_s2: Array) -> None:
        model = pinocchio.Model()
        for j, name in enumerate(robot.joints):
            joint = (
                pinocchio.JointModelPrismaticUnaligned(robot.axis[j])
                if robot.slides[j]
                else pinocchio.JointModelRevoluteUnaligned(robot.axis[j])
            )
            model.addJoint(j, joint, pinocchio.SE3(robot.placement[j]), name)
        model.gravity.linear = gravity_m_s2
        tip = pinocchio.Frame(
            "tip", robot.n, 0, pinocchio.SE3(robot.tip_in_last), pinocchio.OP_FRAME
        )
        self._tip = model.addFrame(tip)
        self._model, self._data, self._n = model, model.createData(), robot.n

    def regressor(self, q: Array, dq: Array, ddq: Array) -> Array:
        """Return Y, (n, 10 n), such that torque = Y @ inertial parameters."""
        matrix = pinocchio.computeJointTorqueRegressor(self._model, self._data, q, dq, ddq)
        return np.array(matrix).reshape(self._n, -1)

    def torque_per_tip_force(self, q: Array) -> Array:
        """Return J^T, (n, 3): joint torques for a force on the tip, along the base's axes."""
        jacobian = pinocchio.computeFrameJacobian(
            self._model, self._data, q, self._tip, pinocchio.LOCAL_WORLD_ALIGNED
        )
        return np.array(jacobian).reshape(6, -1)[:3].T
