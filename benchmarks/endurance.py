"""Ten simulated hours of varied motion, with friction that changes as the joints warm and cool.

Torques come from inverse dynamics, which is quick enough for hours. So there is no ring or control
error in them: this tests the thresholds against drift, noise and poses, not against a real arm.
"""

import numpy as np

from torquewatch import EventKind, Monitor, Settings, load_robot
from torquewatch.config.calibration import Calibration
from torquewatch.config.robots import read_urdf
from torquewatch.hardware.sim import arm as demo
from torquewatch.hardware.sim.model import ArmModel
from torquewatch.monitor.commission.calibrate.recordings import calibrate_recordings
from torquewatch.records import Array, Recording

HOURS = 10
PERIOD_S = 0.004
CALIBRATION_S = 180
WARMING_S = 1800.0
# What full warmth takes off each kind of friction.
COULOMB_LOSS, VISCOUS_LOSS = 0.15, 0.35
# The arm rests, and cools, for the last quarter of each shift.
SHIFT_S = 4 * 3600.0
STRIBECK_SPEED, STRIBECK_SHARE = 0.03, 0.2


class Worker:
    """Point-to-point moves to random poses at random speeds, with random pauses."""

    def __init__(self) -> None:
        urdf, self._rng = read_urdf("demo"), np.random.default_rng(0)
        self._effort = ArmModel(urdf).effort
        self._model = ArmModel(urdf, rotor=demo.ROTOR * self._effort)
        self._model.carry(demo.UNDECLARED_KG)
        self.q, self.t, self.warmth = np.array(demo.CENTRE_POSE), 0.0, 0.0

    def move(self) -> Recording:
        rng, effort, works = self._rng, self._effort, self.t % SHIFT_S < 0.75 * SHIFT_S
        goal = demo.CENTRE_POSE + rng.uniform(-1.2, 1.2, len(effort))
        way = (goal - self.q) * (rng.random(len(effort)) < 0.8) * works
        moving_s = max(np.abs(way).max() * 1.875 / rng.uniform(0.3, 1.8), 0.6)
        recording = self.travel(way, moving_s)
        self.warmth += (works - self.warmth) * len(recording) * PERIOD_S / WARMING_S
        return recording

    def rehearse(self) -> Calibration:
        moves = []
        while self.t < CALIBRATION_S:
            moves.append(self.move())
        parts = (np.concatenate([getattr(m, k) for m in moves]) for k in ("t", "q", "dq", "tau"))
        return calibrate_recordings([Recording("work", *parts)], load_robot("demo"), Settings())

    def travel(self, way: Array, moving_s: float) -> Recording:
        rng, effort = self._rng, self._effort
        t = PERIOD_S * np.arange(1, (moving_s + rng.exponential(0.5)) / PERIOD_S + 2)
        x = np.minimum(t / moving_s, 1.0)[:, None]
        q = self.q + way * x**3 * (10 - 15 * x + 6 * x**2)
        dq = way * 30 * x**2 * (1 - x) ** 2 / moving_s
        ddq = way * 60 * x * (1 - x) * (1 - 2 * x) / moving_s**2
        coulomb = demo.COULOMB * (1 - COULOMB_LOSS * self.warmth) * np.tanh(dq / 0.01)
        coulomb *= 1 + STRIBECK_SHARE * np.exp(-np.abs(dq) / STRIBECK_SPEED)
        friction = coulomb + demo.VISCOUS * (1 - VISCOUS_LOSS * self.warmth) * dq
        tau = np.array([self._model.torque(*state) for state in zip(q, dq, ddq, strict=True)])
        tau += effort * (friction + demo.TORQUE_NOISE * rng.standard_normal(q.shape))
        dq += demo.VELOCITY_NOISE * rng.standard_normal(q.shape)
        self.q, self.t, t = q[-1], self.t + t[-1], self.t + t
        return Recording("work", t, q, dq, tau)


def main() -> None:
    print(f"{HOURS} hours of varied motion, calibrated cold, as friction warms (simulated)")
    worker = Worker()
    monitor = Monitor(load_robot("demo"), worker.rehearse())
    kinds: dict[int, EventKind] = {}
    while worker.t < CALIBRATION_S + HOURS * 3600:
        monitor.run(worker.move())
        kinds |= {event.number: event.kind for event in monitor.take_events()}
    touches = list(kinds.values()).count(EventKind.CONTACT)
    print(f"  {len(kinds) - touches} false stops (target 0), and {touches} false contacts")


if __name__ == "__main__":
    main()
