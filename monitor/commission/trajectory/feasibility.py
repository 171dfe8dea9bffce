"""Whether an arm can follow a trajectory, and how much slower it would have to go."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.signal import lfilter

from torquewatch.errors import InputError
from torquewatch.monitor.arm.model import Model, TorqueTerms
from torquewatch.monitor.kernel.estimate.drive import Term
from torquewatch.records import MAX_READING, Array, Recording, ThresholdSet

SLOWINGS = np.geomspace(1, 1000, 61)
HALVINGS = 14
# The share by which dq may differ from what the positions show.
SPEED_TOLERANCE = 0.1
RESTING_M_S = 1e-3


@dataclass(frozen=True)
class Breach:
    """The worst moment of one joint against one limit."""

    limit: str
    joint: str
    t_s: float
    value: float
    allowed: float
    share: float

    @property
    def is_over(self) -> bool:
        return self.share > 1


@dataclass(frozen=True, eq=False)
class Motion:
    t: Array
    q: Array
    dq: Array
    ddq: Array

    @classmethod
    def of(cls, log: Recording, model: Model) -> tuple["Motion", list[str]]:
        """Return it, and what to warn of."""
        values = np.column_stack([log.t / 1e6, log.q, *([] if log.dq is None else [log.dq])])
        if (unusable := ~(np.abs(values) < MAX_READING).all(axis=1)).any():
            raise InputError(
                f"{log.name}, sample {unusable.argmax() + 1}", "a value is no number", "Mend it"
            )
        log = log[np.diff(log.t, prepend=-np.inf) != 0]
        if len(log) < 3 or (np.diff(log.t) < 0).any():
            cause = "its time goes back" if len(log) >= 3 else "it has under 3 samples"
            raise InputError(
                log.name, cause, "Give a trajectory sampled at 50 Hz or more, in order"
            )
        q = np.where(model.robot.wraps, np.unwrap(log.q, axis=0), log.q)
        dq, warnings = np.gradient(q, log.t, axis=0, edge_order=2), []
        if log.dq is not None:
            if np.linalg.norm(log.dq - dq) <= SPEED_TOLERANCE * np.linalg.norm(dq) + 1e-6:
                dq = log.dq
            else:
                warnings.append(f"{log.name}: dq disagrees with the positions, so it is not used.")
        return cls(log.t, q, dq, np.gradient(dq, log.t, axis=0, edge_order=2)), warnings


@dataclass(frozen=True, eq=False)
class Feasibility:
    motion: Motion
    model: Model
    limits: ThresholdSet
    window_s: float

    @cached_property
    def terms(self) -> TorqueTerms:
        """Each is (samples, n)."""
        return self.model.torques(self.motion.q, self.motion.dq, self.motion.ddq)

    def torque(self, slowing: float = 1.0) -> Array:
        """Friction is that of the slower motion, and none at an infinite slowing."""
        terms, weight = self.terms, self.terms.gravity / (1 + self.model.drive[Term.GRAVITY_GAIN])
        friction = self.model.sliding_friction(self.motion.dq / slowing, weight)
        return (
            (terms.inertia + terms.velocity) / slowing**2 + terms.gravity + friction + terms.offset
        )

    def breaches(self, slowing: float = 1.0) -> list[Breach]:
        """Return each joint against each of its limits, the worst first. Over 1 is a breach."""
        robot, motion, tau = self.model.robot, self.motion, self.torque(slowing)
        own = [self.limits.joints[name] for name in robot.joints]
        low, high = np.where(
            robot.wraps | (np.ptp(robot.position_limits, 1) <= 0), np.nan, robot.position_limits.T
        )
        middle, heat = (low + high) / 2, self._rms(tau, slowing)
        measures = {
            "peak_torque": (tau, 0.0, [joint.peak_nm or np.inf for joint in own]),
            "continuous_torque": (heat, 0.0, [joint.continuous_nm or np.inf for joint in own]),
            "speed": (motion.dq / slowing, 0.0, robot.speed_limit),
            "position": (motion.q, middle, high - middle),
        }
        found = []
        for limit, (values, centre, room) in measures.items():
            away = values - centre
            for j in np.flatnonzero(np.isfinite(room)):
                k = int(np.abs(away[:, j]).argmax())
                allowed = values[k, j] - away[k, j] + np.copysign(room[j], away[k, j])
                figures = motion.t[k], values[k, j], allowed, round(abs(away[k, j]) / room[j], 9)
                found.append(Breach(limit, robot.joints[j], *map(float, figures)))
        return sorted(found, key=lambda breach: -breach.share)

    def least_slowing(self) -> float | None:
        """Return the factor on its duration that meets the torque and speed limits, if any does."""

        def fits(slowing: float) -> bool:
            return all(one.share <= 1 or one.limit == "position" for one in self.breaches(slowing))

        first = next((k for k, slowing in enumerate(SLOWINGS) if fits(slowing)), None)
        if not first:
            return None if first is None else 1.0
        low, high = SLOWINGS[first - 1 : first + 1]
        for _ in range(HALVINGS):
            low, high = (
                (low, (low + high) / 2) if fits((low + high) / 2) else ((low + high) / 2, high)
            )
        return float(np.ceil(high * 1000) / 1000)

    def gravity_breaches(self) -> list[Breach]:
        """Return the torque limits that the arm would pass if it only held each pose."""
        return [one for one in self.breaches(np.inf) if one.is_over and one.limit != "position"]

    def _rms(self, tau: Array, slowing: float) -> Array:
        """As the monitor takes it, from cold; but at least that of the whole, which may repeat."""
        t = self.motion.t
        step_s = slowing * (t[-1] - t[0]) / (len(t) - 1)
        warming = 1 - np.exp(-step_s / self.window_s)
        heat = np.gradient(t)[:, None] / np.gradient(t).mean() * tau**2
        windowed = lfilter([warming], [1, warming - 1], heat, axis=0)
        windowed[-1] = np.maximum(windowed[-1], heat.mean(axis=0))
        return np.asarray(np.sqrt(windowed))


def tool_motion(motion: Motion, model: Model) -> tuple[Array, Array]:
    """Return the tool's speed, and the arm's effective mass along it, 1 / (u^T J M^-1 J^T u)."""
    n, speeds, masses = model.robot.n, np.zeros(len(motion.t)), np.full(len(motion.t), np.nan)
    for k, (q, dq) in enumerate(zip(motion.q.copy(), motion.dq, strict=True)):
        per_newton = model.rigid.torque_per_force(q)
        speeds[k] = np.linalg.norm(velocity := dq @ per_newton)
        if speeds[k] > RESTING_M_S:
            inertia = model.rigid.inertia(model.inertial, q) + np.diag(
                model.drive[Term.ROTOR].clip(0)
            )
            lever = per_newton @ velocity / speeds[k]
            masses[k] = 1 / (lever @ np.linalg.solve(inertia + 1e-9 * np.eye(n), lever))
    return speeds, masses
