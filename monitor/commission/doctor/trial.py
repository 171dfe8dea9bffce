"""How well the URDF explains a log once it is mended in some way.

Each joint may have any friction, offset and model error that a healthy arm has. Its torque may also
be reversed or scaled, at a price. The cost is the sum of the logarithms of what is left over.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import nnls

from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.doctor.findings import Mends
from torquewatch.monitor.commission.doctor.smoothing import SmoothedLog
from torquewatch.records import Array, Mask

# Healthy logs fit their URDF's torque at up to 1.44 times.
HEALTHY_SCALE = (0.6, 1.7)
WRONG_SCALE = 1.8
GUESSED_SCALE = 4.0
# The most that a healthy joint has, in shares of its torque scale.
ROTOR, FRICTION, OFFSET, STICTION = 0.08, 0.25, 0.03, 0.09
LOAD_FRICTION = 0.3
# Of the arm's mass: a tool that nobody would think of declaring.
SMALL_TOOL = 0.04
# A trial smooths its speeds, which takes the peaks off slow moves.
TURNING_RAD_S = 0.03
USUAL_SPEED = 0.4
MOVING_SHARE = 0.03
# With less than this share of the joints in motion, almost any mistake could explain the data.
MOVING_JOINTS = 0.5
# A joint whose rigid torque is less than this share of its scale shows no scale.
LOADED_SHARE = 0.015
# With more than this share, neither a small tool nor an offset can pass for a wrong scale.
HEAVY_SHARE = 0.08
# Of the URDF's torque: less than this cannot be holding the arm up.
WEIGHTLESS = 0.55
MODEL_ERROR_SHARE = 0.06
# A mistake must shrink a joint's error by this logarithm to be believed.
PRICE = 0.3
SIGMAS_PER_MEDIAN = 1.48
# In units of the torque that is fitted: how far a coefficient may go, and how hard its bound is.
FAR, BOUND_WEIGHT = 1e4, 1e3


@dataclass(frozen=True)
class JointFit:
    """`gain` is the torque read per Nm: 1 if healthy. The rest is in the units read: RMS
    errors, and the friction at `USUAL_SPEED`."""

    gain: float
    error: float
    error_as_read: float
    cost: float
    friction: float


@dataclass(frozen=True, eq=False)
class Trial:
    smoothed: SmoothedLog
    nominal: Model
    mends: Mends
    known_rigid: Array | None = None

    def having(self, **changes: object) -> "Trial":
        same_motion = changes.keys() <= {"torque_reads", "torque_factor"}
        mends = replace(self.mends, **changes)  # type: ignore[arg-type]
        return Trial(self.smoothed, self.nominal, mends, self.rigid if same_motion else None)

    @cached_property
    def model(self) -> Model:
        return replace(
            self.nominal.carrying(self.mends.payload), gravity_m_s2=self.mends.gravity_m_s2
        )

    @cached_property
    def declared(self) -> Model:
        """With the loads that the controller knows of, which are taken to be those declared."""
        return replace(self.nominal, torque_lacks_gravity=self.mends.lacks_gravity)

    @cached_property
    def signalled_kg(self) -> Array:
        """What the program says that the tool holds beyond the declared payload, (rows, 1)."""
        return np.nan_to_num(self.smoothed.payload_kg[:, :1] - self.nominal.payload.mass_kg)

    @property
    def shows_payload(self) -> bool:
        """Whether a known load is heavy enough to tell if the torques hold its weight."""
        known_kg = self.nominal.loads[-1, 0] + self.signalled_kg
        # The URDF's error passes for a small tool, but does not come and go.
        most_kg = max(float(rms(known_kg)[0]), 2 * float(np.ptp(known_kg)))
        return most_kg > SMALL_TOOL * self.model.robot.mass_kg

    @cached_property
    def states(self) -> tuple[Array, Array, Array]:
        """The log is in SI already, so only the factors' signs are left to apply."""
        seen, reads, sign = self.smoothed, self.mends.reads, np.sign(self.mends.position_factor)
        q, dq, ddq = (sign * part[:, reads] for part in (seen.q, seen.dq, seen.ddq))
        return q + self.mends.shift, dq, ddq

    @cached_property
    def tau(self) -> Array:
        mends = self.mends
        return self.smoothed.tau[:, mends.torque_reads] * mends.torque_factor

    @cached_property
    def rigid(self) -> Array:
        if self.known_rigid is not None:
            return self.known_rigid
        rigid, (q, dq, ddq) = self.rigid_at(*self.states), self.states
        if self.signalled_kg.any():
            # Every trial knows of the parts, or one would win only by explaining them.
            one_kg, torques = self.nominal.per_kg, self.model.rigid.torques
            weight = self.declared.lacks_payload * torques(one_kg, q, 0 * dq, 0 * ddq)
            rigid += self.signalled_kg * (torques(one_kg, q, dq, ddq) - weight)
        return rigid

    def rigid_at(self, q: Array, dq: Array, ddq: Array) -> Array:
        """Return what the torque that is read should hold of the rigid body's."""
        model = self.model
        rigid = model.rigid.torques(model.inertial, q, dq, ddq)
        if self.mends.lacks_gravity:
            rigid -= model.rigid.torques(self.declared.omitted, q, 0 * dq, 0 * ddq)
        return rigid

    @cached_property
    def load_torques(self) -> Array:
        """(rows, n, 4), per unit of a load's mass and first moment about the tip."""
        return self.model.rigid.regressors(*self.states)[:, :, -10:] @ self.model.robot.load_basis

    @cached_property
    def moves(self) -> Mask:
        moving: Mask = (np.abs(self.states[1]) > TURNING_RAD_S).mean(axis=0) > MOVING_SHARE
        return moving

    @property
    def has_motion(self) -> bool:
        return bool(self.moves.mean() >= MOVING_JOINTS)

    @cached_property
    def reverses(self) -> Mask:
        """Friction shows only so. One way, it cannot be told from an offset."""
        speeds = self.states[1]
        both: Mask = (speeds.max(axis=0) > TURNING_RAD_S) & (speeds.min(axis=0) < -TURNING_RAD_S)
        return both & self.moves

    @cached_property
    def loaded(self) -> Mask:
        """A joint that sticks hides more."""
        least = np.where(self.moves, LOADED_SHARE, STICTION) * self.model.robot.torque_scale
        return rms(self.rigid) > least

    @cached_property
    def heavy(self) -> Mask:
        return rms(self.rigid) > HEAVY_SHARE * self.model.robot.torque_scale

    @property
    def bearing(self) -> Mask:
        """The joints that show best whether the torques hold the arm's weight."""
        return self.heavy if self.heavy.any() else self.loaded

    @property
    def is_weightless(self) -> bool:
        joints, scale = self.bearing, self.model.robot.torque_scale
        tau, rigid = (rms(values)[joints] / scale[joints] for values in (self.tau, self.rigid))
        return bool(np.linalg.norm(tau) < WEIGHTLESS * np.linalg.norm(rigid))

    @cached_property
    def joints(self) -> list[JointFit]:
        return [self._fit_joint(j) for j in range(self.model.robot.n)]

    @property
    def gains(self) -> Array:
        return np.array([joint.gain for joint in self.joints])

    @property
    def cost(self) -> float:
        """In the units that were read, so that a torque's factor alone gains nothing."""
        factors = float(np.log(np.abs(self.mends.torque_factor)).sum())
        return sum(joint.cost for joint in self.joints) - factors

    def drive_columns(self, j: int) -> Array:
        """Return what a joint's friction, rotor and offset are linear in, (rows, 5)."""
        _, dq, ddq = (part[:, j] for part in self.states)
        sliding = self.smoothed.sliding[:, self.mends.reads[j]] * self.moves[j]
        sliding = sliding * np.sign(self.mends.position_factor[j])
        loaded = sliding * np.abs(self.rigid[:, j])
        return np.column_stack([sliding, dq * self.moves[j], loaded, ddq, np.ones(len(dq))])

    def weights(self, j: int) -> Array:
        """A joint that moves says little while it sticks."""
        sliding = np.abs(self.smoothed.sliding[:, self.mends.reads[j]])
        weights: Array = 0.25 + 0.75 * sliding.clip(0, 1) if self.moves[j] else 1 + 0 * sliding
        return weights / rms(weights)

    def usual_error(self, j: int) -> float:
        """Return a joint's error in Nm by its median, which a press now and then leaves alone."""
        times = 1 / self.joints[j].gain
        fitted = _bounded(self._factor(j), times, self._healthy_bounds(j))[0]
        modelled = np.column_stack([self.rigid[:, j], self.drive_columns(j)]) @ fitted
        return SIGMAS_PER_MEDIAN * float(np.median(np.abs(modelled - times * self.tau[:, j])))

    def error_with_small_tool(self, j: int, gain: float) -> float:
        robot = self.model.robot
        most = SMALL_TOOL * robot.mass_kg * np.append(1, np.full(3, 0.1 * robot.lever_m[0]))
        low, high = self._healthy_bounds(j)
        factor = self._factor(j, self.load_torques[:, j])
        bounds = np.append(low, -most), np.append(high, most)
        return abs(gain) * _bounded(factor, 1 / gain, bounds)[1]

    def _healthy_bounds(self, j: int) -> tuple[Array, Array]:
        scale = self.model.robot.torque_scale[j]
        offset = scale * (OFFSET + STICTION * (not self.moves[j]))
        most = [FRICTION * scale, FRICTION * scale, LOAD_FRICTION, ROTOR * scale, offset]
        return np.array([HEALTHY_SCALE[0], 0, 0, 0, 0, -offset]), np.array(
            [HEALTHY_SCALE[1], *most]
        )

    def _factor(self, j: int, *more: Array) -> Array:
        """Return R of the QR of [rigid, drive, more, tau], which has all that a fit needs."""
        columns = np.column_stack([self.rigid[:, j], self.drive_columns(j), *more, self.tau[:, j]])
        weighted = columns * self.weights(j)[:, None] / np.sqrt(len(columns))
        return np.asarray(np.linalg.qr(weighted, mode="r"))

    def _fit_joint(self, j: int) -> JointFit:
        factor, bounds = self._factor(j), self._healthy_bounds(j)
        floor = MODEL_ERROR_SHARE * rms(self.tau[:, j]) + 1e-4 * self.model.robot.torque_scale[j]
        prices = {1.0: 0.0, -1.0: PRICE} if self.loaded[j] or self.moves[j] else {1.0: 0.0}
        for sign in (1.0, -1.0) if self.loaded[j] else ():
            # A joint at rest cannot tell an offset from its load.
            offset = np.inf if self.moves[j] else 1e-9
            free = np.array([0, 0, 0, 0, 0, -offset]), np.array([np.inf] * 5 + [offset])
            size = _bounded(factor, sign, free)[0][0]
            if size > 1e-4 and not 1 / WRONG_SCALE < size < WRONG_SCALE:
                prices[sign * size] = PRICE + prices[sign]
        if self.moves[j] and not self.loaded[j]:
            # Its friction alone may be too large to be true.
            prices |= {GUESSED_SCALE: PRICE, -GUESSED_SCALE: 2 * PRICE}
        fits = {gain: _bounded(factor, 1 / gain, bounds) for gain in prices}
        errors = {gain: abs(gain) * error for gain, (_, error) in fits.items()}
        costs = {gain: float(np.log(np.hypot(errors[gain], floor))) + prices[gain] for gain in fits}
        gain = min(costs, key=costs.__getitem__)
        friction = abs(gain) * (fits[gain][0][1:3] @ [1.0, USUAL_SPEED])
        return JointFit(gain, errors[gain], errors[1.0], costs[gain], float(friction))


def rms(values: Array) -> Array:
    size: Array = np.sqrt(np.mean(values**2, axis=0))
    return size


def _bounded(factor: Array, times: float, bounds: tuple[Array, Array]) -> tuple[Array, float]:
    """Fit `times` the last column with the others, and return the fit and its RMS error.

    A search makes thousands of these. So each upper bound gets a slack variable, which makes it a
    non-negative fit: SciPy solves that many times faster than a bounded one.
    """
    columns, target = factor[:, :-1], times * factor[:, -1]
    (rows, count), size = columns.shape, np.linalg.norm(target) + 1e-30
    units = size / (np.linalg.norm(columns, axis=0) + 1e-12 * size)
    low = np.maximum(bounds[0], -FAR * units)
    span = np.minimum((bounds[1] - low) / units, 2 * FAR)
    matrix = np.zeros((rows + count, 2 * count))
    matrix[:rows, :count] = columns * units / size
    matrix[rows:, :count] = matrix[rows:, count:] = BOUND_WEIGHT * np.eye(count)
    wanted = np.concatenate([(target - columns @ low) / size, BOUND_WEIGHT * span])
    fitted = low + units * nnls(matrix, wanted, maxiter=100 * count)[0][:count]
    return fitted, float(np.linalg.norm(columns @ fitted - target))
