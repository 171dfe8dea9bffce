"""A rough model of the arm, with so few unknowns that the work cannot bend it far.

It is fitted to joints that slide, together with a load for each group of bins. What it then leaves
unexplained is a force from outside.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.calibrate.thresholds import floor_scale
from torquewatch.monitor.commission.fitting.stretches import Stretch
from torquewatch.monitor.kernel.detect.constants import MAIN_JOINTS
from torquewatch.monitor.kernel.motion import CREEPING_RAD_S
from torquewatch.monitor.setup.defaults import default_thresholds
from torquewatch.records import Array, Mask

COARSE_BIN_S = 0.05
MOST_FITTED_BINS = 3000
# Its plain friction holds for a joint that is at least this fast.
SHOWING_RAD_S = 0.03
REWEIGHTINGS = 4
OUTLIER_SIGMAS = 3.0
# The prior's deviations: of a link's mass, of its centre as a share of the reach, and of a gain.
MASS_SHARE, CENTRE_SHARE, GAIN_SIGMA = 0.1, 0.05, 0.05
# Errors persist over this many bins.
READING_BINS = 10
# A force is this many of the usual errors and this share of the scale, for longer than a jolt.
FORCE_SIGMAS, FORCE_SHARE, LASTING_BINS = 5.0, 0.02, 5
# One of the main joints must show this share of that.
MAIN_SHARE = 0.5
# A joint that only creeps has the friction of one that slides, to within this share.
CREEPING_SHARE = 0.3
# A standing servo of a UR5 held this share of the most friction that it had in motion.
WANDER_SHARE = 1.5
# The drive's terms that are friction: Coulomb, viscous and curved, and their change with warmth.
FRICTION_TERMS = [0, 1, 2, 5, 6, 8]


@dataclass(frozen=True)
class Bins:
    """All recordings in a row, in bins of `COARSE_BIN_S`. Torques are (bins, n).

    Attributes:
        surplus: the measured torque less the nominal model's.
        unit: (bins, n, 4), the torque of a unit mass at the tip, and of its first moments
            along the last link's axes.
        drive: (bins, n, terms), what each joint's own unknowns multiply.
    """

    recording: np.ndarray
    row: np.ndarray
    usable: Mask
    q: Array
    dq: Array
    surplus: Array
    unit: Array
    drive: Array

    @property
    def speed(self) -> Array:
        return np.asarray(np.abs(self.dq).max(axis=1))

    @property
    def shows(self) -> Mask:
        return (np.abs(self.dq) > SHOWING_RAD_S) & self.usable[:, None]

    def __getitem__(self, rows: np.ndarray) -> "Bins":
        return Bins(*(values[rows] for values in vars(self).values()))

    def by_sample(self, values: np.ndarray, wholes: Sequence[Stretch]) -> list[np.ndarray]:
        """Return each bin's value at its samples, by recording."""
        spread = []
        for index, whole in enumerate(wholes):
            own, rows = self.recording == index, np.arange(len(whole.recording))
            held = np.searchsorted(self.row[own], rows, "right") - 1
            spread.append(values[own][held] if own.any() else 0 * values[[0] * len(rows)])
        return spread


def bins_of(wholes: Sequence[Stretch], nominal: Model) -> Bins:
    parts = [vars(_bins_of(index, whole, nominal)).values() for index, whole in enumerate(wholes)]
    return Bins(*map(np.concatenate, zip(*parts, strict=True)))


def _bins_of(index: int, whole: Stretch, nominal: Model) -> Bins:
    robot, names = nominal.robot, ("q", "dq", "tau", "predicted", "gravity")
    seen = whole.trace(nominal, default_thresholds(robot), "dt", *names)
    period_s = float(np.mean(seen["dt"][whole.usable])) if whole.usable.any() else COARSE_BIN_S
    coarse = replace(whole, stride=max(1, round(COARSE_BIN_S / period_s)))
    _, dq, tau, predicted, gravity = (
        coarse.all_bins(np.nan_to_num(seen[name])).mean(axis=1) for name in names
    )
    q = coarse.all_bins(seen["q"])[:, coarse.stride // 2]
    ddq = np.gradient(dq, coarse.stride * period_s, axis=0) if len(q) > 1 else 0 * q
    basis = robot.load_basis
    unit = np.zeros((len(q), robot.n, 4))
    for start in range(0, len(q), MOST_FITTED_BINS):
        rows = slice(start, start + MOST_FITTED_BINS)
        unit[rows] = nominal.rigid.regressors(q[rows], dq[rows], ddq[rows])[:, :, -10:] @ basis
    sign = np.sign(dq)
    # Friction and the torque's gain drift as the joints warm up.
    age = np.linspace(-1, 1, len(q))[:, None]
    drive = [sign, dq, sign * np.sqrt(np.abs(dq)), ddq, 1 + 0 * q, age * sign, age * dq]
    drive += [gravity, sign * np.abs(gravity), age * gravity]
    return Bins(
        np.full(len(q), index),
        np.arange(len(q)) * coarse.stride,
        coarse.usable_bins,
        q,
        dq,
        tau - predicted,
        unit,
        np.stack(drive, axis=2),
    )


class RoughModel:
    """Robust least squares for each link's mass and centre and each drive's terms.

    Args:
        groups: the bins to fit. If `is_loaded`, each group has a load, which is projected out.

    Attributes:
        error: each joint's usual error [N m].
    """

    def __init__(
        self, bins: Bins, groups: Sequence[np.ndarray], nominal: Model, *, is_loaded: bool
    ) -> None:
        robot, self._nominal = nominal.robot, nominal
        mass = MASS_SHARE * np.maximum(nominal.inertial[:, 0], robot.mass_kg / robot.n / 2)
        # A tool that is not declared belongs to the arm, and not to every move.
        mass[-1] += (heavy_kg := 2 * MASS_SHARE * robot.mass_kg)
        links = np.outer(mass, [1.0, *[CENTRE_SHARE / MASS_SHARE * robot.lever_m[0]] * 3])
        drives = np.tile(0.1 * robot.torque_scale[:, None], bins.drive.shape[2])
        drives[:, -3:] = GAIN_SIGMA
        self._sigma = np.append(links, drives)
        self.load_sigma = heavy_kg * np.array([1.0, *[CENTRE_SHARE * robot.lever_m[0]] * 3])
        self.load_sigma *= 1.0 if is_loaded else 1e-6
        stride = 1 + sum(map(len, groups)) // MOST_FITTED_BINS
        self._solve(bins, [rows[k % stride :: stride] for k, rows in enumerate(groups)], stride)

    def weigh(self, bins: Bins, groups: Sequence[np.ndarray]) -> tuple[Array, Array, Array]:
        """Return each group's load, the information on it, and its misfit in usual errors."""
        loads, misfits = np.zeros((len(groups), 4)), np.zeros(len(groups))
        informations, surpluses = np.zeros((len(groups), 4, 4)), self._surplus(bins)
        for k, rows in enumerate(groups):
            unit, surplus, shows = bins.unit[rows], surpluses[rows], bins[rows].shows
            weight = shows / self.error
            for _ in range(REWEIGHTINGS):
                gains, informations[k] = _projection(unit, weight, self.load_sigma)
                loads[k] = gains @ surplus.ravel()
                misfit = surplus - unit @ loads[k]
                weight = shows / np.hypot(self.error, misfit / OUTLIER_SIGMAS)
            misfits[k] = np.median((np.abs(misfit) * shows / self.error).max(axis=1))
        return loads, informations, misfits

    def forced(self, bins: Bins, loads: Array) -> Mask:
        """Return the bins in which a force acts, given the load in each.

        A servo that stands may wind up to any friction that it has had to overcome.
        """
        robot = self._nominal.robot
        drives = self._values[4 * robot.n :].reshape(robot.n, -1)
        friction = (bins.drive * drives)[..., FRICTION_TERMS].sum(axis=2)
        misfit = self._surplus(bins) - np.einsum("bjk,bk->bj", bins.unit, loads)
        # A joint that seldom slides has not shown its own, so each gets the largest share.
        scale = floor_scale(robot)
        most = (
            WANDER_SHARE
            * scale
            * (np.quantile(np.abs(friction[bins.usable]), 0.99, axis=0) / scale).max()
        )
        resting = misfit + friction
        unsure = CREEPING_SHARE * np.abs(friction) * ~bins.shows
        steady_dq = ndimage.median_filter(bins.dq, (LASTING_BINS, 1))
        creeps = (np.abs(bins.dq) > CREEPING_RAD_S) & (bins.dq * steady_dq > CREEPING_RAD_S**2)
        beyond = np.where(
            creeps, misfit - misfit.clip(-unsure, unsure), resting - resting.clip(-most, most)
        )
        lasting = ndimage.median_filter(beyond * bins.usable[:, None], (LASTING_BINS, 1))
        shares = np.abs(lasting) / np.maximum(FORCE_SIGMAS * self.error, FORCE_SHARE * scale)
        # A force loads a main joint too, and the ripple of a slow wrist's gear does not.
        return np.asarray((shares > 1).any(axis=1) & (shares[:, :MAIN_JOINTS] > MAIN_SHARE).any(1))

    def _surplus(self, bins: Bins) -> Array:
        blocks = np.array_split(np.arange(len(bins.q)), 1 + len(bins.q) // MOST_FITTED_BINS)
        fitted = [_columns(bins[rows], self._nominal) @ self._values for rows in blocks]
        return np.asarray(bins.surplus - np.concatenate(fitted))

    def _solve(self, bins: Bins, groups: Sequence[np.ndarray], stride: int) -> None:
        part, ends = bins[np.concatenate(groups)], np.cumsum(list(map(len, groups)))
        columns = np.dstack([_columns(part, self._nominal), part.surplus])
        shows, least = part.shows, 1e-3 * self._nominal.robot.torque_scale
        self.error = 0.02 * self._nominal.robot.torque_scale
        weight, left = np.sqrt(stride) * shows / self.error, columns.copy()
        for _ in range(REWEIGHTINGS):
            for rows in itertools.starmap(slice, itertools.pairwise([0, *ends])):
                gains, _ = _projection(part.unit[rows], weight[rows], self.load_sigma)
                taken = gains @ columns[rows].reshape(gains.shape[1], columns.shape[2])
                left[rows] = columns[rows] - part.unit[rows] @ taken
            for _ in range(REWEIGHTINGS):
                self._values = _ridge(left[:, :, :-1], left[:, :, -1], weight, self._sigma)
                misfit = left[:, :, -1] - left[:, :, :-1] @ self._values
                sizes = [np.abs(misfit[rows, j]) for j, rows in enumerate(shows.T)]
                usual = [3 * np.quantile(one, 0.25) if len(one) else 0.0 for one in sizes]
                self.error = np.maximum(usual, least)
                # A force shows in several joints, so a bin that one of them doubts is in doubt.
                doubt = (np.abs(misfit) * shows / self.error).max(axis=1, keepdims=True)
                weight = np.sqrt(stride) * shows / self.error / np.hypot(1, doubt / OUTLIER_SIGMAS)


def _projection(unit: Array, weight: Array, sigma: Array) -> tuple[Array, Array]:
    """Return the gains from a group's torques to its load, and the information on that load."""
    rows, weights = unit.reshape(-1, 4), weight.reshape(-1, 1) ** 2 / READING_BINS
    information = rows.T @ (rows * weights) + np.diag(sigma**-2)
    return np.linalg.solve(information, (rows * weights).T).astype(float), information


def _columns(bins: Bins, nominal: Model) -> Array:
    n, still = nominal.robot.n, 0 * bins.q
    links = nominal.rigid.regressors(bins.q, still, still).reshape(-1, n, n, 10)[..., :4]
    drives = np.eye(n)[:, :, None] * bins.drive[:, :, None]
    return np.dstack([links.reshape(-1, n, 4 * n), drives.reshape(len(still), n, -1)])


def _ridge(columns: Array, target: Array, weight: Array, sigma: Array) -> Array:
    scaled = (columns * weight[:, :, None]).reshape(-1, len(sigma)) * sigma
    normal = scaled.T @ scaled + READING_BINS * np.eye(len(sigma))
    return np.asarray(sigma * np.linalg.solve(normal, scaled.T @ (target * weight).ravel()))
