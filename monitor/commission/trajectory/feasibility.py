"""Whether an arm can follow a trajectory, and how much slower it would have to go."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.signal import lfilter

from torquewatch.errors import InputError
from torquewatch.monitor.arm.model import Model, TorqueTerms
from torquewatch.monitor.commission.trajectory import sampling
from torquewatch.monitor.kernel.estimate.drive import Term
from torquewatch.records import MAX_READING, Array, Recording, ThresholdSet

SLOWINGS = np.geomspace(1, 1000, 61)
HALVINGS = 14
# The share by which dq may differ from what the positions show.
SPEED_TOLERANCE = 0.1
# A motion counts as seen at 50 Hz, with some jitter. Past the second, even its poses are unknown.
FINE_S, COARSEST_S = 0.022, 0.26
SAMPLE_FINELY = "Sample it at 50 Hz or more as the controller will run it, with 4 decimals or more"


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
    """`resolution_s` is, for each sample, the shortest time in which a change of speed shows."""

    name: str
    t: Array
    q: Array
    dq: Array
    ddq: Array
    resolution_s: Array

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
            raise InputError(log.name, cause, f"{SAMPLE_FINELY}, in order")
        t, errors = sampling.unrounded_times(log.t), sampling.value_errors
        q = np.where(model.robot.wraps, np.unwrap(log.q, axis=0), log.q)
        # Whole turns that unwrapping adds would hide the decimals.
        q_errors = np.maximum(errors(t, q), errors(t, log.q))
        dq, warnings = sampling.derivative(t, q, q_errors, 1), []
        values, value_errors, order = q, q_errors, 2
        if log.dq is not None:
            if np.linalg.norm(log.dq - dq) <= SPEED_TOLERANCE * np.linalg.norm(dq) + 1e-6:
                dq, values, value_errors, order = log.dq, log.dq, errors(t, log.dq), 1
            else:
                warnings.append(f"{log.name}: dq disagrees with the positions, so it is not used.")
        ddq = sampling.derivative(t, values, value_errors, order)
        motion = cls(log.name, t, q, dq, ddq, sampling.resolution_s(t, q, value_errors, order))
        if motion.resolution_s.max() > COARSEST_S:
            raise motion.too_coarse()
        return motion, warnings

    def too_coarse(self) -> InputError:
        k = int(self.resolution_s.argmax())
        is_sparse = np.diff(self.t[max(k - 1, 0) : k + 2]).max() >= self.resolution_s[k]
        seen = (
            f"it is too sparse: near {self.t[k]:.2f} s its samples are "
            f"{self.resolution_s[k]:.2g} s apart"
            if is_sparse
            else "its values are too coarse or too noisy"
        )
        return InputError(self.name, f"{seen}, which may hide a hard start", SAMPLE_FINELY)

    def at_its_hardest(self) -> "Motion":
        """Return it as if each change of speed were made as fast as can just be hidden."""
        if self.resolution_s.max() <= FINE_S:
            return self
        # A change that falls between two samples is shared by both.
        hidden = np.where(self.resolution_s > FINE_S, 2 * self.resolution_s / FINE_S, 1.0)
        return replace(self, ddq=self.ddq * hidden[:, None])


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

    @cached_property
    def _hardest(self) -> "Feasibility":
        motion = self.motion.at_its_hardest()
        return self if motion is self.motion else replace(self, motion=motion)

    def check_resolution(self) -> None:
        """Refuse a motion that fits its limits only if nothing hard lies between its samples."""
        if not self._is_over() and self._hardest._is_over():
            raise self.motion.too_coarse()

    def _is_over(self) -> bool:
        return any(one.is_over for one in self.breaches())

    def least_slowing(self) -> float | None:
        """Return the factor on its duration that meets the torque and speed limits, if any does."""

        def fits(slowing: float) -> bool:
            found = (one for trial in {self, self._hardest} for one in trial.breaches(slowing))
            return all(one.share <= 1 or one.limit == "position" for one in found)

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
