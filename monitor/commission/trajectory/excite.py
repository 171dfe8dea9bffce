"""Designs a periodic trajectory from which an arm's dynamics are best identified.

Each joint follows a Fourier series whose position, velocity and acceleration are those of rest at
the start of the period.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import minimize

from torquewatch.errors import InputError
from torquewatch.monitor.arm.model import Model
from torquewatch.records import Array

HARMONICS = 8
DESIGN_POINTS = 96
CHECK_POINTS = 1200
# The search keeps this far inside each limit, so that little is lost to the final check.
AIM = 0.97
STARTS = 12
# Each stage presses harder on the limits.
STAGES = ((60.0, 90), (600.0, 60), (6000.0, 40))
# The norm that stands in for the largest and smallest singular value, which have kinks.
SHARPNESS = 10
# How much each of the `Conditions` counts.
SAYS = (1.4, 0.6)
SLIDING_SPEED = 0.1
NUDGE = 1e-6


@dataclass(frozen=True)
class Limits:
    """Per joint; but `box`, (2, 3), bounds the end of every link that moves, if it is given."""

    start: Array
    lowest: Array
    highest: Array
    speed: Array
    acceleration: Array
    torque: Array
    box: Array | None
    period_s: float


class Conditions(NamedTuple):
    """Condition numbers of the regressor for all that can be identified, with rotors and friction.

    Attributes:
        balanced: free of units. It is 1 for states drawn evenly from all within the limits.
        in_si: of the plain regressor, in which gravity's columns outweigh the others by far.
    """

    balanced: float
    in_si: float


class Designer:
    """A trajectory is its weights, (2 HARMONICS - 3, n). States are (3, samples, n)."""

    def __init__(self, model: Model, limits: Limits) -> None:
        self._model, self._limits, self._n = model, limits, model.robot.n
        self._rate = 2 * np.pi / limits.period_s * np.arange(1, HARMONICS + 1)
        self._at_rest = null_space(self._waves(np.zeros(1))[:, 0])
        self._grid = self._shapes(np.arange(DESIGN_POINTS) / DESIGN_POINTS * limits.period_s)
        self._fine = np.arange(CHECK_POINTS) / CHECK_POINTS * limits.period_s
        ends = np.array([model.rigid.link_ends(q) for q in self._random_states()[0, :20]])
        self._moving_ends = np.ptp(ends, axis=0).max(axis=1) > 1e-6
        self._check_start()

    def states(self, weights: Array, t: Array) -> Array:
        return self._placed(self._shapes(t), weights)

    def conditions(self, weights: Array) -> Conditions:
        matrix = self._regressor(self.states(weights, self._fine))
        flat = matrix.reshape(-1, matrix.shape[-1])
        return Conditions(*(float(np.linalg.cond(flat @ basis)) for basis in self._bases))

    def random(self, rng: np.random.Generator) -> Array:
        """Return random weights, with each joint as lively as its limits allow."""
        weights = rng.standard_normal((self._at_rest.shape[1], self._n))
        weights /= self._joint_use(self.states(weights, self._fine)).max(axis=(0, 1))
        return self._within_limits(weights)

    def design(self, rng: np.random.Generator) -> Array:
        weights = min((self.random(rng) for _ in range(STARTS)), key=self.conditions)
        for pressure, steps in STAGES:
            found = minimize(
                self._cost,
                weights.ravel(),
                (pressure,),
                "L-BFGS-B",
                jac=True,
                options={"maxiter": steps},
            )
            weights = found.x.reshape(weights.shape)
        return self._within_limits(weights)

    def _waves(self, t: Array) -> Array:
        """Each is divided by its rate, so that a weight is a speed."""
        sin, cos, rate = (
            np.sin(np.outer(t, self._rate)),
            np.cos(np.outer(t, self._rate)),
            self._rate,
        )
        pairs = ((sin / rate, cos / rate), (cos, -sin), (-sin * rate, -cos * rate))
        return np.array([np.hstack(pair) for pair in pairs])

    def _shapes(self, t: Array) -> Array:
        shapes: Array = self._waves(t) @ self._at_rest
        return shapes

    def _placed(self, shapes: Array, weights: Array) -> Array:
        states: Array = shapes @ weights
        states[0] += self._limits.start
        return states

    def _regressor(self, states: Array) -> Array:
        """(samples, n, 13 n): the links' parameters, then rotors, viscous and Coulomb friction."""
        _, dq, ddq = states
        drive = [np.eye(self._n) * v[:, :, None] for v in (ddq, dq, np.tanh(dq / SLIDING_SPEED))]
        return np.dstack([self._model.rigid.regressors(*states), *drive])

    def _random_states(self) -> Array:
        return np.random.default_rng(0).uniform(-2, 2, (3, 200, self._n))

    @cached_property
    def _bases(self) -> tuple[Array, Array]:
        """Return the identifiable combinations of parameters, for each of the `Conditions`."""

        def singular(states: Array, basis: Array) -> tuple[Array, Array]:
            matrix = self._regressor(states).reshape(-1, len(basis)) @ basis
            _, values, vectors = np.linalg.svd(matrix, full_matrices=False)
            return values, basis @ vectors.T

        values, vectors = singular(self._random_states(), np.eye(13 * self._n))
        # URDFs round their angles, which makes more combinations just barely identifiable.
        identifiable = vectors[:, values > 1e-3 * values[0]]
        limits = self._limits
        low = np.array([limits.lowest, -limits.speed, -limits.acceleration])[:, None]
        high = np.array([limits.highest, limits.speed, limits.acceleration])[:, None]
        anywhere = np.random.default_rng(0).uniform(low, high, (3, 1000, self._n))
        values, vectors = singular(anywhere, identifiable)
        return vectors / values, identifiable

    def _joint_use(self, states: Array) -> Array:
        """Return the share of each joint's range, speed and acceleration that is in use."""
        limits, away = self._limits, states[0] - self._limits.start
        room = np.where(away > 0, limits.highest - limits.start, limits.start - limits.lowest)
        return np.abs([away / room, states[1] / limits.speed, states[2] / limits.acceleration])

    def _use(self, states: Array, regressor: Array) -> Array:
        """Return the share of every limit that is in use, (samples, limits)."""
        model, box = self._model, self._limits.box
        torque = regressor[:, :, : model.inertial.size] @ model.inertial.ravel()
        shares = [*self._joint_use(states), np.abs(torque) / self._limits.torque]
        if box is not None:
            ends = np.array([model.rigid.link_ends(q.copy()) for q in states[0]])[
                :, self._moving_ends
            ]
            outside = np.maximum(box[0] - ends, ends - box[1]) / model.robot.lever_m[0]
            shares.append(1 + 2 * outside.reshape(len(ends), -1))
        return np.hstack(shares)

    def _worst_use(self, weights: Array) -> float:
        states = self.states(weights, self._fine)
        return float(self._use(states, self._regressor(states)).max())

    def _within_limits(self, weights: Array) -> Array:
        """The last thousandth is for what happens between the points that are checked."""
        while (use := self._worst_use(weights)) > 0.999 and np.abs(weights).max() > 1e-6:
            weights = weights * min(0.99, 0.998 / use)
        return weights

    def _cost(self, flat: Array, pressure: float) -> tuple[float, Array]:
        """Return the logarithms of both condition numbers plus penalties, and the gradient.

        Each sample's part depends on that sample's state alone, so one nudge of all serves each.
        """
        states = self._placed(self._grid, flat.reshape(-1, self._n))
        regressor = self._regressor(states)
        cost, pull = 0.0, np.zeros_like(regressor)
        for say, basis in zip(SAYS, self._bases, strict=True):
            matrix = regressor.reshape(-1, len(basis)) @ basis
            left, values, right = np.linalg.svd(matrix, full_matrices=False)
            high, low = values**SHARPNESS, values**-SHARPNESS
            cost += say * np.log(high.sum() * low.sum()) / SHARPNESS
            slopes = say * (high / high.sum() - low / low.sum()) / values
            pull += ((left * slopes) @ right @ basis.T).reshape(regressor.shape)

        def parts(at: Array, of: Array) -> tuple[Array, Array]:
            excess = np.maximum(self._use(at, of) - AIM, 0)
            return (pull * of).sum(axis=(1, 2)), pressure * (excess**2).sum(axis=1) / DESIGN_POINTS

        linear, penalty = parts(states, regressor)
        per_state = np.empty_like(states)
        for kind, j in np.ndindex(3, self._n):
            nudged = states.copy()
            nudged[kind, :, j] += NUDGE
            after = parts(nudged, self._regressor(nudged))
            per_state[kind, :, j] = (after[0] - linear + after[1] - penalty) / NUDGE
        return float(cost + penalty.sum()), np.einsum("ksw,ksj->wj", self._grid, per_state).ravel()

    def _check_start(self) -> None:
        limits, robot = self._limits, self._model.robot
        for j in np.flatnonzero((limits.start <= limits.lowest) | (limits.start >= limits.highest)):
            cause = f"{robot.joints[j]} at {limits.start[j]:g} is not well inside its limits"
            raise InputError("--start", cause, "Give a pose with room on both sides, in rad")
        still = self.states(np.zeros((self._at_rest.shape[1], self._n)), np.zeros(1))
        use = self._use(still, self._regressor(still))[0, 3 * self._n :]
        if use[: self._n].max() > AIM:
            cause = (
                f"{robot.joints[use[: self._n].argmax()]} is at its torque limit just to hold it"
            )
            raise InputError("--start", cause, "Give a more upright pose, or a higher --torque")
        if use.max() > AIM:
            cause = "in that pose the arm is outside the box, or touches it"
            raise InputError("--start", cause, "Give another pose, or a larger --box")
