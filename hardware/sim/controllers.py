"""Controllers for the simulator alone. Each turns a `Reading` into joint torques."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from torquewatch.hardware.sim.model import ArmModel
from torquewatch.hardware.sim.plant import PerJoint, Reading
from torquewatch.records import Array

# By time: the joints' position, velocity and acceleration; or the tool's position and velocity.
JointPath = Callable[[float], tuple[Array, Array, Array]]
ToolPath = Callable[[float], tuple[Array, Array]]

# Keeps a motion of the tool bounded where the arm is near a singularity [m].
DAMPED_LENGTH = 0.01


def holding(q: ArrayLike) -> JointPath:
    pose = np.array(q, dtype=float)
    return lambda _: (pose, 0 * pose, 0 * pose)


def line(start_m: ArrayLike, velocity_m_s: ArrayLike = (0, 0, 0)) -> ToolPath:
    start, velocity = np.array(start_m, dtype=float), np.array(velocity_m_s, dtype=float)
    return lambda t: (start + t * velocity, velocity)


def joint_velocity(model: ArmModel, q: Array, velocity_m_s: Array) -> Array:
    """Return the least that moves the tool so."""
    jacobian = model.jacobian(q)
    spread = jacobian @ jacobian.T + DAMPED_LENGTH**2 * np.eye(3)
    return np.asarray(jacobian.T @ np.linalg.solve(spread, velocity_m_s))


@dataclass
class _Timed:
    _last_s: float | None = field(default=None, init=False)

    def _passed_s(self, t: float) -> float:
        passed_s, self._last_s = t - (t if self._last_s is None else self._last_s), t
        return passed_s


@dataclass
class GravityCompensation:
    """Zero-g: tau = g - M damping dq."""

    model: ArmModel
    damping_per_s: float = 0.0

    def __call__(self, now: Reading) -> Array:
        return self.model.torque(now.q, 0 * now.dq, -self.damping_per_s * now.dq)


@dataclass
class FeedforwardPid(_Timed):
    """tau = the model's torque for the path + kp e + kd de + ki integral of e. Gains are in Nm."""

    model: ArmModel
    path: JointPath
    kp: PerJoint
    kd: PerJoint
    ki: PerJoint = 0.0
    feedforward: bool = True
    _integral: Array | float = field(default=0.0, init=False)

    def __call__(self, now: Reading) -> Array:
        q, dq, ddq = self.path(now.t)
        self._integral = self._integral + self._passed_s(now.t) * (q - now.q)
        tau: Array = (
            (q - now.q) * self.kp + (dq - now.dq) * self.kd + np.multiply(self._integral, self.ki)
        )
        return tau + self.model.torque(q, dq, ddq) if self.feedforward else tau


@dataclass
class ComputedTorque:
    """tau = M (ddq_d + kv de + kp e) + c + g. Without feedforward, just M (kv de + kp e)."""

    model: ArmModel
    path: JointPath
    kp: float = 900.0
    kv: float = 60.0
    feedforward: bool = True

    def __call__(self, now: Reading) -> Array:
        q, dq, ddq = self.path(now.t)
        correction = self.kv * (dq - now.dq) + self.kp * (q - now.q)
        if self.feedforward:
            return self.model.torque(now.q, now.dq, ddq + correction)
        return self.model.inertia(now.q) @ correction


@dataclass
class CartesianImpedance:
    """tau = g + J^T (K (x_d - x) + B (v_d - v)), with joint damping for what that leaves free."""

    model: ArmModel
    path: ToolPath
    stiffness_n_m: float
    damping_n_s_m: float
    joint_damping_per_s: float = 0.0

    def __call__(self, now: Reading) -> Array:
        (x, v), jacobian = self.path(now.t), self.model.jacobian(now.q)
        force = self.stiffness_n_m * (x - self.model.position(now.q))
        force += self.damping_n_s_m * (v - jacobian @ now.dq)
        held = self.model.torque(now.q, 0 * now.dq, -self.joint_damping_per_s * now.dq)
        return held + jacobian.T @ force

    def critical_damping(self, q: Array, direction: ArrayLike) -> float:
        """Return the B that is critical along a direction, in this pose."""
        lever = np.asarray(direction) @ self.model.jacobian(q) / np.linalg.norm(direction)
        return 2 * math.sqrt(
            self.stiffness_n_m / (lever @ np.linalg.solve(self.model.inertia(q), lever))
        )

    def damping_ratio(self, q: Array, direction: ArrayLike) -> float:
        return self.damping_n_s_m / self.critical_damping(q, direction)


@dataclass
class Admittance(_Timed):
    """The tool moves as a mass would under the force: m a + b v + k x = F.

    An inner loop cancels the force and makes the arm follow, from its pose at the first reading.
    """

    model: ArmModel
    mass_kg: float
    damping_n_s_m: float
    stiffness_n_m: float = 0.0
    _q: Array | None = field(default=None, init=False)
    _motion: Array = field(default_factory=lambda: np.zeros((2, 3)), init=False)

    def __call__(self, now: Reading) -> Array:
        dt, (x, v) = self._passed_s(now.t), self._motion
        q = now.q if self._q is None else self._q
        a = (now.force_n - self.damping_n_s_m * v - self.stiffness_n_m * x) / self.mass_kg
        v += dt * a
        x += dt * v
        dq, ddq = (joint_velocity(self.model, q, rate) for rate in (v, a))
        self._q = wanted = q + dt * dq
        following = ComputedTorque(self.model, lambda _: (wanted, dq, ddq))(now)
        return np.asarray(following - now.force_n @ self.model.jacobian(now.q))


@dataclass
class HybridForcePosition(_Timed):
    """Presses along `inward` with a set force, and follows the path across it."""

    model: ArmModel
    path: ToolPath
    inward: ArrayLike
    force_n: float
    kp: float = 900.0
    kv: float = 60.0
    force_rate_per_s: float = 25.0
    joint_damping_per_s: float = 15.0
    _added_n: float = field(default=0.0, init=False)

    def __call__(self, now: Reading) -> Array:
        inward = np.asarray(self.inward) / np.linalg.norm(self.inward)
        (x, v), jacobian, inertia = (
            self.path(now.t),
            self.model.jacobian(now.q),
            self.model.inertia(now.q),
        )
        across, speed = np.eye(3) - np.outer(inward, inward), jacobian @ now.dq
        wanted = (
            across @ (self.kp * (x - self.model.position(now.q)) + self.kv * v) - self.kv * speed
        )
        # Bounded, so that it does not wind up on the way to the surface.
        lacking_n = self.force_n + float(now.force_n @ inward)
        added_n = self._added_n + self._passed_s(now.t) * self.force_rate_per_s * lacking_n
        self._added_n = min(max(added_n, -self.force_n), self.force_n)
        mass = np.linalg.pinv(jacobian @ np.linalg.solve(inertia, jacobian.T))
        # What damps the free joints would brake the tool too, so that much is given back.
        force: Array = (
            mass @ (wanted + self.joint_damping_per_s * speed)
            + (self.force_n + self._added_n) * inward
        )
        return (
            self.model.torque(now.q, now.dq, -self.joint_damping_per_s * now.dq)
            + jacobian.T @ force
        )
