"""A position-controlled arm with friction, rotor inertia, noise and a mass that its URDF lacks.

It takes its physics from Pinocchio and shares no code with the monitor's model.
"""

import math

import numpy as np
import pinocchio
from numpy.typing import ArrayLike

from torquewatch.hardware.sim.path import LoopingPath
from torquewatch.records import Array, Recording, Sample

LONGEST_STEP_S = 0.002
CONTROL_RATE = 35.0
UNDECLARED_KG = 0.5
# In shares of each joint's effort limit.
COULOMB = 0.015
VISCOUS = 0.012
ROTOR = 0.006
TORQUE_NOISE = 0.0015
SLIDING_SPEED = 0.01
VELOCITY_NOISE = 0.0005
CENTRE_POSE = (0.0, 0.5, 0.0, 1.1, 0.0, 0.8, 0.0)


class SimulatedArm:
    """An arm of bounded joints whose URDF gives effort limits and ends in a tool frame.

    Attributes:
        permit: the arm follows its path while this is true, and otherwise halts and holds.
        force_n: what the surroundings exert, along the base's axes.
        touched: the link at whose far end they do; the last one ends in the tool.
        strength: the share of its commanded torque that each drive really gives, and reports.
    """

    def __init__(self, urdf: str, *, period_s: float = 0.004, seed: int = 0) -> None:
        self._believed = pinocchio.buildModelFromXML(urdf)
        self._effort = np.array(self._believed.effortLimit)
        self._believed.armature = ROTOR * self._effort
        self._true = self._believed.copy()
        self._believed_data, self._data = self._believed.createData(), self._true.createData()
        self._tool = self._true.nframes - 1
        self._ends = [*map(self._true.getFrameId, list(self._true.names)[2:]), self._tool]
        self._bare_hand = self._true.inertias[-1].copy()
        self.carry(0.0)

        self.n, self.period_s = self._true.nv, period_s
        self._rng = np.random.default_rng(seed)
        self.path = LoopingPath(np.resize(CENTRE_POSE, self.n), self._rng)
        self.t = 0.0
        self.q, self.dq, _ = self.path.advance(0.0, go=False)
        inertia = np.diag(pinocchio.crba(self._true, self._data, self.q))
        self._stiffness, self._damping = CONTROL_RATE**2 * inertia, 1.4 * CONTROL_RATE * inertia
        self.permit = False
        self.force_n: ArrayLike | None = None
        self.touched = self.n - 1
        self.strength = np.ones(self.n)
        # Let it sag under the mass that its controller does not know of.
        for _ in range(250):
            self._step(LONGEST_STEP_S)

    def carry(self, mass_kg: float) -> None:
        """Hold this mass at the tool, in place of any other."""
        at = self._true.frames[self._tool].placement.translation
        load = pinocchio.Inertia(UNDECLARED_KG + mass_kg, at, np.zeros((3, 3)))
        self._true.inertias[-1] = self._bare_hand + load

    def advance(self) -> Sample:
        """Simulate one sample period, and return what the arm's sensors then read."""
        steps = math.ceil(self.period_s / LONGEST_STEP_S - 1e-9)
        for _ in range(steps):
            tau = self._step(self.period_s / steps)
        self.t += self.period_s
        speed_noise, torque_noise = self._rng.standard_normal((2, self.n))
        return Sample(
            self.t,
            self.q,
            self.dq + VELOCITY_NOISE * speed_noise,
            tau + TORQUE_NOISE * self._effort * torque_noise,
        )

    def record(self, seconds: float) -> list[Sample]:
        return [self.advance() for _ in range(round(seconds / self.period_s))]

    def rehearse(self, seconds: float) -> Recording:
        """Return a recording of the arm's work, with the halts and starts that belong to it."""
        samples, end_s = [], self.t + seconds
        while self.t < end_s:
            for permit, length_s in ((False, 0.7), (True, self._rng.uniform(2, 4))):
                self.permit = permit
                samples += self.record(min(length_s, end_s - self.t + self.period_s))
        self.permit = False
        return Recording.of("simulated arm", samples + self.record(0.5))

    def _step(self, dt: float) -> Array:
        q, dq, ddq = self.path.advance(dt, go=self.permit)
        wanted = pinocchio.rnea(self._believed, self._believed_data, q, dq, ddq)
        wanted = wanted + self._stiffness * (q - self.q) + self._damping * (dq - self.dq)
        tau: Array = self.strength * wanted.clip(-1.5 * self._effort, 1.5 * self._effort)
        net = tau - self._effort * (COULOMB * np.tanh(self.dq / SLIDING_SPEED) + VISCOUS * self.dq)
        if self.force_n is not None:
            jacobian = pinocchio.computeFrameJacobian(
                self._true,
                self._data,
                self.q,
                self._ends[self.touched],
                pinocchio.LOCAL_WORLD_ALIGNED,
            )
            net += jacobian.reshape(6, -1)[:3].T @ self.force_n
        self.dq = self.dq + dt * pinocchio.aba(self._true, self._data, self.q, self.dq, net)
        self.q = self.q + dt * self.dq
        return tau
