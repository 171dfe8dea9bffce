"""An arm's physics: forward dynamics, friction, saturation, noise, and a person to run into."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from torquewatch.hardware.sim.model import ArmModel
from torquewatch.records import Array, Sample

SLIDING_SPEED = 0.01

PerJoint = Array | float


class Reading(NamedTuple):
    """What a controller knows. `force_n` is what the surroundings exert on the tool, (3,)."""

    t: float
    q: Array
    dq: Array
    force_n: Array


Controller = Callable[[Reading], Array]


@dataclass(frozen=True)
class Drives:
    """Each is a value per joint, or one for all. Noises are standard deviations."""

    coulomb: PerJoint = 0.0
    viscous: PerJoint = 0.0
    limit: PerJoint = math.inf
    position_noise: PerJoint = 0.0
    velocity_noise: PerJoint = 0.0
    torque_noise: PerJoint = 0.0


@dataclass
class Obstacle:
    """A plane on a spring, which the tool can press. With an infinite mass it is clamped.

    Attributes:
        inward: the unit vector along which it is pressed.
    """

    point_m: Array
    inward: Array
    stiffness_n_m: float
    mass_kg: float = math.inf
    yielded_m: float = 0.0
    speed_m_s: float = 0.0

    def pressed(self, tool_m: Array, dt: float) -> Array:
        """Let it move for `dt`, and return its force on the tool."""
        depth_m = float((tool_m - self.point_m) @ self.inward) - self.yielded_m
        force_n = self.stiffness_n_m * max(depth_m, 0.0)
        self.speed_m_s += dt * force_n / self.mass_kg
        self.yielded_m += dt * self.speed_m_s
        return -force_n * self.inward


class Plant:
    """Integrates in steps of at most `step_s`, which must be short beside the stiffest contact.

    Attributes:
        force_n: a force from outside, along the base's axes.
        touched: the link at whose far end that acts; the last one ends in the tool.
        contact_n: that force and the obstacle's together, in the last step.
        strength: the share of its commanded torque that each drive really gives, and reports.
    """

    def __init__(
        self,
        model: ArmModel,
        q: ArrayLike,
        drives: Drives | None = None,
        *,
        period_s: float = 0.001,
        step_s: float = 0.002,
        seed: int = 0,
    ) -> None:
        self.model, self.drives, self.n = model, drives or Drives(), model.n
        self.period_s, self._steps = period_s, math.ceil(period_s / step_s - 1e-9)
        self.t, self.q, self.dq = 0.0, np.array(q, dtype=float), np.zeros(model.n)
        self.force_n: ArrayLike | None = None
        self.obstacle: Obstacle | None = None
        self.touched, self.contact_n, self.strength = -1, np.zeros(3), np.ones(model.n)
        self._rng = np.random.default_rng(seed)

    def step(self, controller: Controller) -> Sample:
        """Simulate one sample period, and return what the arm's sensors then read."""
        start_s, dt, drives = self.t, self.period_s / self._steps, self.drives
        for k in range(self._steps):
            tau = self._integrate(
                controller(Reading(start_s + k * dt, self.q, self.dq, self.contact_n)), dt
            )
        self.t += self.period_s
        speed_noise, torque_noise = self._rng.standard_normal((2, self.n))
        q = (
            self._rng.normal(self.q, drives.position_noise)
            if np.any(drives.position_noise)
            else self.q
        )
        dq = self.dq + speed_noise * drives.velocity_noise
        return Sample(self.t, q, dq, tau + torque_noise * drives.torque_noise)

    def run(self, controller: Controller, seconds: float) -> list[Sample]:
        return [self.step(controller) for _ in range(round(seconds / self.period_s))]

    def _integrate(self, wanted: Array, dt: float) -> Array:
        model, drives = self.model, self.drives
        tau: Array = self.strength * wanted.clip(np.negative(drives.limit), drives.limit)
        net = tau - np.tanh(self.dq / SLIDING_SPEED) * drives.coulomb - self.dq * drives.viscous
        self.contact_n = np.zeros(3)
        if self.force_n is not None:
            self.contact_n += np.asarray(self.force_n)
            net += model.jacobian(self.q, self.touched).T @ self.contact_n
        if self.obstacle is not None:
            self.contact_n += (pressed := self.obstacle.pressed(model.position(self.q), dt))
            net += model.jacobian(self.q).T @ pressed
        self.dq = self.dq + dt * model.acceleration(self.q, self.dq, net)
        self.q = self.q + dt * self.dq
        return tau
