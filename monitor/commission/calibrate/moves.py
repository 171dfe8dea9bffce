"""Weighs what the tool holds in each move, from recordings of production that nobody labelled.

A load changes only where the arm all but stands, so each move between two such places has one. A
rough model is fitted together with a mass and a centre for every move.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.fitting.stretches import Stretch
from torquewatch.monitor.setup.defaults import default_thresholds
from torquewatch.records import Array, Mask

BIN_S = 0.05
MOST_FITTED_BINS = 6000
# A joint that slides shows its torque. A load changes hands only while no joint is fast.
SLIDING_RAD_S = 0.03
SLOW_RAD_S = 0.1
# A long move is weighed in pieces, so that it counts as no more than the moves around it.
FEWEST_BINS, MOST_BINS = 5, 40
REWEIGHTINGS = 5
OUTLIER_SIGMAS = 3.0
# The prior's deviations: of a link's mass, of its centre as a share of the reach, and of a gain.
MASS_SHARE, CENTRE_SHARE, GAIN_SIGMA = 0.1, 0.05, 0.05
# Errors persist over this many bins.
READING_BINS = 20
# A move that a load leaves this many of the usual errors of is some other force of the work.
MISFIT_SIGMAS = 2.5
# Loads that differ by less than this share of the arm's mass cannot be told apart.
LIGHTEST_SHARE = 0.02
# The lightest load is read off this quantile of the moves that are faster than the first.
FAST_QUANTILE, LIGHTEST_QUANTILE = 0.75, 0.1
FEWEST_MOVES = 12


@dataclass(frozen=True)
class Bins:
    """All recordings in a row, in bins of `BIN_S`. Torques are (bins, n).

    Attributes:
        surplus: the measured torque less the nominal model's.
        unit: (bins, n, 4), the torque of a unit mass at the tip, and of its first moments.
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
        return (np.abs(self.dq) > SLIDING_RAD_S) & self.usable[:, None]

    def __getitem__(self, rows: np.ndarray) -> "Bins":
        return Bins(*(values[rows] for values in vars(self).values()))


@dataclass(frozen=True)
class Moves:
    """`rows` are each move's bins. Where no load explains a move, its mass's sigma is infinite."""

    bins: Bins
    rows: list[np.ndarray]
    loads: Array
    sigmas: Array
    gain: float

    def worked(self, index: int, whole: Stretch) -> Mask:
        """Return the samples of a recording in moves that some other force acts on."""
        is_worked, own = np.zeros(len(self.bins.q), dtype=bool), self.bins.recording == index
        for rows, sigma in zip(self.rows, self.sigmas, strict=True):
            is_worked[rows] = np.isinf(sigma)
        return for_each_sample(self.bins.row[own], is_worked[own], whole).astype(bool)


def weigh_moves(wholes: Sequence[Stretch], nominal: Model) -> Moves | None:
    """Return None if there are too few for any cycle."""
    parts = [_bins_of(index, whole, nominal) for index, whole in enumerate(wholes)]
    bins = Bins(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
    if len(moves := _moves(bins)) < FEWEST_MOVES:
        return None
    step_kg, fit = LIGHTEST_SHARE * nominal.robot.mass_kg, _Fit(bins, moves, nominal)
    loads, sigmas = fit.weigh(bins, moves)
    # What holds the tool up is no load. The arm is free of that when it travels fast.
    speeds = np.array([bins.speed[rows].mean() for rows in moves])
    is_free = np.isfinite(sigmas) & (speeds >= np.quantile(speeds, FAST_QUANTILE))
    lightest_kg = np.quantile(loads[is_free, 0], LIGHTEST_QUANTILE) if is_free.any() else 0.0
    sigmas = np.where(
        loads[:, 0] < lightest_kg - 2 * step_kg, np.inf, np.hypot(sigmas, step_kg / 4)
    )
    return Moves(bins, moves, loads, sigmas, fit.gain)


def _moves(bins: Bins) -> list[np.ndarray]:
    """Return the bins of each move."""
    rows = np.flatnonzero(bins.usable & (bins.speed >= SLOW_RAD_S))
    ends = (np.diff(rows) > 1) | (np.diff(bins.recording[rows]) != 0)
    whole = (one for one in np.split(rows, np.flatnonzero(ends) + 1) if len(one) >= FEWEST_BINS)
    return [part for one in whole for part in np.array_split(one, 1 + len(one) // MOST_BINS)]


def for_each_sample(first_rows: np.ndarray, held: np.ndarray, whole: Stretch) -> np.ndarray:
    rows = np.arange(len(whole.recording))
    return held[np.searchsorted(first_rows, rows, "right") - 1] if len(held) else 0 * rows


def _bins_of(index: int, whole: Stretch, nominal: Model) -> Bins:
    robot, names = nominal.robot, ("q", "dq", "tau", "predicted", "gravity")
    seen = whole.trace(nominal, default_thresholds(robot), "dt", *names)
    period_s = float(np.mean(seen["dt"][whole.usable])) if whole.usable.any() else BIN_S
    coarse = replace(whole, stride=max(1, round(BIN_S / period_s)))
    _, dq, tau, predicted, gravity = (
        coarse.all_bins(np.nan_to_num(seen[name])).mean(axis=1) for name in names
    )
    q = coarse.all_bins(seen["q"])[:, coarse.stride // 2]
    ddq = np.gradient(dq, coarse.stride * period_s, axis=0) if len(q) > 1 else 0 * q
    # To first order, along the tip link's axes.
    basis = robot.load_basis @ np.block(
        [[1.0, np.zeros(3)], [np.zeros((3, 1)), robot.tip_in_last[:3, :3]]]
    )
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


class _Fit:
    """Robust least squares for each link's mass and centre and each drive's terms.

    Each move has a load of its own, which is projected out.

    Attributes:
        error: each joint's usual error [N m].
        gain: the share that the loads take off it, on the joint where that is most.
    """

    def __init__(self, bins: Bins, moves: Sequence[np.ndarray], nominal: Model) -> None:
        robot, self._nominal = nominal.robot, nominal
        mass = MASS_SHARE * np.maximum(nominal.inertial[:, 0], robot.mass_kg / robot.n / 2)
        # A tool that is not declared belongs to the arm, and not to every move.
        mass[-1] += 2 * MASS_SHARE * robot.mass_kg
        links = np.outer(mass, [1.0, *[CENTRE_SHARE / MASS_SHARE * robot.lever_m[0]] * 3])
        drives = np.tile(0.1 * robot.torque_scale[:, None], bins.drive.shape[2])
        drives[:, -3:] = GAIN_SIGMA
        self._sigma = np.append(links, drives)
        heavy_kg = 2 * MASS_SHARE * robot.mass_kg
        self._load_sigma = heavy_kg * np.array([1.0, *[CENTRE_SHARE * robot.lever_m[0]] * 3])
        some = moves[:: 1 + sum(map(len, moves)) // MOST_FITTED_BINS]
        unloaded = self._solve(bins, some, 1e-6 * self._load_sigma)
        self.gain = 1 - (self._solve(bins, some, self._load_sigma) / unloaded).min()

    def weigh(self, bins: Bins, moves: Sequence[np.ndarray]) -> tuple[Array, Array]:
        """Return each move's mass and first moment, and its mass's deviation, or infinity."""
        loads, sigmas = np.zeros((len(moves), 4)), np.zeros(len(moves))
        for k, rows in enumerate(moves):
            part = bins[rows]
            surplus = part.surplus - _columns(part, self._nominal) @ self._values
            weight = part.shows / self.error
            for _ in range(REWEIGHTINGS):
                gains, covariance = _projection(part.unit, weight, self._load_sigma)
                loads[k] = gains @ surplus.ravel()
                misfit = surplus - part.unit @ loads[k]
                weight = part.shows / np.hypot(self.error, misfit / OUTLIER_SIGMAS)
            fits = _is_a_load(misfit, part.shows, self.error)
            sigmas[k] = np.sqrt(covariance[0, 0]) if fits else np.inf
        return loads, sigmas

    def _solve(self, bins: Bins, moves: Sequence[np.ndarray], load_sigma: Array) -> Array:
        part, ends = bins[np.concatenate(moves)], np.cumsum(list(map(len, moves)))
        columns = np.dstack([_columns(part, self._nominal), part.surplus])
        shows, least = part.shows, 1e-3 * self._nominal.robot.torque_scale
        self.error = 0.02 * self._nominal.robot.torque_scale
        weight, left = shows / self.error, columns.copy()
        for _ in range(REWEIGHTINGS):
            for rows in itertools.starmap(slice, itertools.pairwise([0, *ends])):
                gains, _ = _projection(part.unit[rows], weight[rows], load_sigma)
                taken = gains @ columns[rows].reshape(gains.shape[1], -1)
                left[rows] = columns[rows] - part.unit[rows] @ taken
            self._values = _ridge(left[:, :, :-1], left[:, :, -1], weight, self._sigma)
            misfit = left[:, :, -1] - left[:, :, :-1] @ self._values
            sizes = [np.abs(misfit[rows, j]) for j, rows in enumerate(shows.T)]
            usual = [1.5 * np.median(one) if len(one) else 0.0 for one in sizes]
            self.error = np.maximum(usual, least)
            weight = shows / np.hypot(self.error, misfit / OUTLIER_SIGMAS)
        return self.error


def _projection(unit: Array, weight: Array, sigma: Array) -> tuple[Array, Array]:
    """Return the gains from a move's torques to its load, and that load's covariance."""
    rows, weights = unit.reshape(-1, 4), weight.reshape(-1, 1) ** 2 / READING_BINS
    covariance = np.linalg.inv(rows.T @ (rows * weights) + np.diag(sigma**-2))
    return covariance @ (rows * weights).T, covariance.astype(float)


def _is_a_load(misfit: Array, shows: Mask, error: Array) -> bool:
    return bool(np.median((np.abs(misfit) * shows / error).max(axis=1)) < 2 * MISFIT_SIGMAS)


def _columns(bins: Bins, nominal: Model) -> Array:
    n, still = nominal.robot.n, 0 * bins.q
    links = nominal.rigid.regressors(bins.q, still, still).reshape(-1, n, n, 10)[..., :4]
    drives = np.eye(n)[:, :, None] * bins.drive[:, :, None]
    return np.dstack([links.reshape(-1, n, 4 * n), drives.reshape(len(still), n, -1)])


def _ridge(columns: Array, target: Array, weight: Array, sigma: Array) -> Array:
    scaled = (columns * weight[:, :, None]).reshape(-1, len(sigma)) * sigma
    normal = scaled.T @ scaled + READING_BINS * np.eye(len(sigma))
    return np.asarray(sigma * np.linalg.solve(normal, scaled.T @ (target * weight).ravel()))
