"""What the tool holds when, from recordings of production that nobody labelled.

A rough model and a mass for each short window of motion are fitted together. If those masses fall
into a few distinct levels, each stretch between two near-stops gets the level that suits it, and
the model is fitted again.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from torquewatch.config.settings import Vector
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.fitting.stretches import Stretch
from torquewatch.monitor.setup.defaults import default_thresholds
from torquewatch.records import Array, Mask, Payload

BIN_S = 0.05
WINDOW_BINS = 6
MOST_FITTED_BINS = 6000
# A joint that slides shows its torque. A load changes hands only while no joint is fast.
SLIDING_RAD_S = 0.03
TRAVELLING_RAD_S = 0.2
SLOW_RAD_S = 0.1
REWEIGHTINGS = 4
OUTLIER_SIGMAS = 3.0
# The prior's deviations: of a link's mass, of its centre as a share of the reach, and of a gain.
MASS_SHARE, CENTRE_SHARE, GAIN_SIGMA = 0.1, 0.05, 0.05
# Errors persist over this many bins.
READING_BINS = 20

MOST_LEVELS = 4
# Levels are this many times further apart than nine windows of ten are from their own.
SEPARATION = 3.0
LEAST_LEVEL_SHARE = 0.05
LIGHTEST_SHARE = 0.01
# A change of level must explain as much as this long a stretch of outliers.
CHANGE_COSTS_S = 0.25
# A load that comes and goes without this much travel in between was a press.
CARRIED_RAD = 0.15
# The levels must take this share off the error of at least one joint.
LEAST_GAIN = 0.4


@dataclass(frozen=True)
class Change:
    """The load changes somewhere in these rows of one recording, from one level to another."""

    recording: int
    rows: slice
    q: Array
    before: int
    after: int


@dataclass(frozen=True)
class Loads:
    """`levels_kg` starts with 0, the lightest. `held` gives each sample's level, by recording."""

    levels_kg: Array
    centre_m: Vector
    held: list[np.ndarray]
    changes: list[Change]


@dataclass(frozen=True)
class _Bins:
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

    def __getitem__(self, rows: np.ndarray) -> "_Bins":
        return _Bins(*(values[rows] for values in vars(self).values()))


def load_torque(whole: Stretch, model: Model, payload: Payload) -> Array:
    """Return the torque that a further load would have taken at each sample."""
    loaded = model.inertial.copy()
    loaded[-1] += (
        model.carrying(payload).loads[-1] - model.carrying(Payload(0, (0, 0, 0))).loads[-1]
    )
    thresholds = default_thresholds(model.robot)
    with_it, without = (
        whole.trace(one, thresholds, "predicted")["predicted"]
        for one in (replace(model, inertial=loaded), model)
    )
    return np.nan_to_num(with_it - without)


def find_loads(wholes: Sequence[Stretch], nominal: Model) -> Loads | None:
    """Return None unless the recordings clearly show loads that come and go."""
    parts = [_bins_of(index, whole, nominal) for index, whole in enumerate(wholes)]
    bins = _Bins(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
    window = np.arange(len(bins.q)) // WINDOW_BINS
    travels = np.bincount(window, bins.usable & (bins.speed > TRAVELLING_RAD_S)) == WINDOW_BINS
    chosen = np.flatnonzero(travels)
    if len(chosen) * LEAST_LEVEL_SHARE < 3:
        return None
    chosen = chosen[:: 1 + len(chosen) * WINDOW_BINS // MOST_FITTED_BINS]
    sample = bins[np.isin(window, chosen)]
    fit = _Fit(sample, nominal)

    guess = nominal.payload.centre_m if any(nominal.payload.centre_m) else nominal.tool.centre_m
    per_kg = np.append(1.0, guess)
    masses, sigmas = fit.mass_by_window(sample.unit @ per_kg)
    precise = sigmas < 2 * np.median(sigmas)
    if (levels := _levels(masses[precise], LIGHTEST_SHARE * nominal.robot.mass_kg)) is None:
        return None
    levels, level = levels - levels[0], np.abs(masses[:, None] - levels).argmin(axis=1)
    level = level.repeat(WINDOW_BINS)
    for _ in range(2):
        levels, per_kg = fit.loads(levels, per_kg, level)
        held = _follow(bins, bins.surplus - fit.torque(bins), bins.unit @ per_kg, levels, fit.error)
        level = held[np.isin(window, chosen)]
    with_loads = fit.error
    fit.solve(np.zeros((*sample.q.shape, 0)), np.zeros(0))
    if (with_loads / fit.error).min() > 1 - LEAST_GAIN or np.diff(levels).min() <= 0:
        return None
    x, y, z = per_kg[1:].round(3).tolist()
    by_sample = [
        _by_sample(bins.row[bins.recording == index], held[bins.recording == index], whole)
        for index, whole in enumerate(wholes)
    ]
    return Loads(levels.round(3), (x, y, z), by_sample, _changes(bins, held))


def _by_sample(first_rows: np.ndarray, held: np.ndarray, whole: Stretch) -> np.ndarray:
    rows = np.arange(len(whole.recording))
    return held[np.searchsorted(first_rows, rows, "right") - 1] if len(held) else 0 * rows


def _bins_of(index: int, whole: Stretch, nominal: Model) -> _Bins:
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
    drive = [sign, dq, sign * np.sqrt(np.abs(dq)), ddq, 1 + 0 * q, gravity, sign * np.abs(gravity)]
    return _Bins(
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
    """Robust least squares for each link's mass and centre, each drive's terms, and some more.

    Attributes:
        error: each joint's usual error after the last fit [N m].
    """

    def __init__(self, bins: _Bins, nominal: Model) -> None:
        robot = nominal.robot
        self._bins, self._nominal, self._columns = bins, nominal, _columns(bins, nominal)
        mass = MASS_SHARE * np.maximum(nominal.inertial[:, 0], robot.mass_kg / robot.n / 2)
        mass[-1] += MASS_SHARE * robot.mass_kg
        links = np.outer(mass, [1.0, *[CENTRE_SHARE / MASS_SHARE * robot.lever_m[0]] * 3])
        drives = np.tile(0.1 * robot.torque_scale[:, None], bins.drive.shape[2])
        drives[:, -2:] = GAIN_SIGMA
        self._sigma = np.append(links, drives)
        self._values, self.error = np.zeros(len(self._sigma)), 0.02 * robot.torque_scale

    def torque(self, bins: _Bins) -> Array:
        blocks = np.array_split(np.arange(len(bins.q)), 1 + len(bins.q) // MOST_FITTED_BINS)
        return np.vstack([_columns(bins[rows], self._nominal) @ self._values for rows in blocks])

    def solve(self, more: Array, sigmas: Array) -> Array:
        """Fit with more columns, (bins, n, count), and return their values."""
        columns, sigma = np.dstack([self._columns, more]), np.append(self._sigma, sigmas)
        weight = self._bins.shows / self.error
        for _ in range(REWEIGHTINGS):
            values = _ridge(columns, self._bins.surplus, weight, sigma)
            weight = self._reweighted(self._bins.surplus - columns @ values)
        self._values = values[: len(self._sigma)]
        return values[len(self._sigma) :]

    def mass_by_window(self, per_kg: Array) -> tuple[Array, Array]:
        """Return each window's own mass, and its deviation. They are projected out of the fit."""
        count, weight = len(per_kg) // WINDOW_BINS, self._bins.shows / self.error
        columns = np.dstack([self._columns, self._bins.surplus])
        for _ in range(REWEIGHTINGS):
            pull = (per_kg * weight**2).reshape(count, -1)
            information = (pull * per_kg.reshape(count, -1)).sum(axis=1) + 1e-3
            taken = np.einsum("wr,wrc->wc", pull, columns.reshape(count, pull.shape[1], -1))
            taken /= information[:, None]
            left = columns - per_kg[:, :, None] * taken.repeat(WINDOW_BINS, axis=0)[:, None]
            values = _ridge(left[:, :, :-1], left[:, :, -1], weight, self._sigma)
            weight = self._reweighted(left[:, :, -1] - left[:, :, :-1] @ values)
        return taken[:, -1] - taken[:, :-1] @ values, information**-0.5

    def loads(self, levels: Array, per_kg: Array, level: np.ndarray) -> tuple[Array, Array]:
        """Return better masses of the levels, and a better centre for them all."""
        unit, reach_m = self._bins.unit, self._nominal.robot.lever_m[0]
        is_level = level[:, None] == np.arange(1, len(levels))
        by_mass = (unit @ per_kg)[:, :, None] * is_level[:, None]
        by_centre = unit[:, :, 1:] * levels[level, None, None]
        sigmas = np.append(10 * levels[1:], np.full(3, 0.2 * reach_m))
        values = self.solve(np.dstack([by_mass, by_centre]), sigmas)
        return np.append(0.0, values[:-3]), per_kg + np.append(0.0, values[-3:])

    def _reweighted(self, misfit: Array) -> Array:
        shows, least = self._bins.shows, 1e-3 * self._nominal.robot.torque_scale
        sizes = [np.abs(misfit[rows, j]) for j, rows in enumerate(shows.T)]
        self.error = np.maximum([1.5 * np.median(one) if len(one) else 0.0 for one in sizes], least)
        return np.asarray(shows / np.hypot(self.error, misfit / OUTLIER_SIGMAS))


def _columns(bins: _Bins, nominal: Model) -> Array:
    n, still = nominal.robot.n, 0 * bins.q
    links = nominal.rigid.regressors(bins.q, still, still).reshape(-1, n, n, 10)[..., :4]
    drives = np.eye(n)[:, :, None] * bins.drive[:, :, None]
    return np.dstack([links.reshape(-1, n, 4 * n), drives.reshape(len(still), n, -1)])


def _ridge(columns: Array, target: Array, weight: Array, sigma: Array) -> Array:
    scaled = (columns * weight[:, :, None]).reshape(-1, len(sigma)) * sigma
    normal = scaled.T @ scaled + READING_BINS * np.eye(len(sigma))
    return np.asarray(sigma * np.linalg.solve(normal, scaled.T @ (target * weight).ravel()))


def _levels(masses: Array, lightest_kg: float) -> Array | None:
    """Return the most levels that the masses fall into cleanly, by k-medians."""
    found = None
    for count in range(2, MOST_LEVELS + 1):
        lightest, heaviest = np.quantile(masses, [0.03, 0.97])
        levels = np.linspace(lightest, heaviest, count)
        for _ in range(10):
            nearest = np.abs(masses[:, None] - levels).argmin(axis=1)
            if np.bincount(nearest, minlength=count).min() < LEAST_LEVEL_SHARE * len(masses):
                break
            levels = np.array([np.median(masses[nearest == k]) for k in range(count)])
        else:
            spread = np.quantile(np.abs(masses - levels[nearest]), 0.9)
            if np.diff(levels).min() > max(SEPARATION * spread, lightest_kg):
                found = levels
    return found


def _follow(bins: _Bins, surplus: Array, per_kg: Array, levels: Array, error: Array) -> np.ndarray:
    """Return each bin's level, by Viterbi's algorithm. It changes only where the arm is slow."""
    misfit = (surplus[:, :, None] - per_kg[:, :, None] * levels) / error[:, None]
    cost = (np.minimum((misfit / OUTLIER_SIGMAS) ** 2, 1.0) * bins.shows[:, :, None]).max(axis=1)
    is_first = np.diff(bins.recording, prepend=-1) != 0
    starts = np.flatnonzero((bins.speed < SLOW_RAD_S) | is_first)
    change = (1 - np.eye(len(levels))) * CHANGE_COSTS_S / BIN_S
    total, came_from = np.zeros(len(levels)), []
    for start, own in zip(starts, np.add.reduceat(cost, starts), strict=True):
        ways = total + change * (not is_first[start])
        came_from.append(ways.argmin(axis=1))
        total = ways.min(axis=1) + own
    path = [int(total.argmin())]
    for choices in came_from[:0:-1]:
        path.append(choices[path[-1]])
    held = np.repeat(path[::-1], np.diff(starts, append=len(cost)))
    edges = np.flatnonzero(np.diff(held)) + 1
    for start, end in itertools.pairwise(edges):
        if (
            np.ptp(bins.q[start:end], axis=0).max() < CARRIED_RAD
            and not is_first[start : end + 1].any()
        ):
            held[start:end] = held[start - 1]
    return held


def _changes(bins: _Bins, held: np.ndarray) -> list[Change]:
    changes, is_fast = [], bins.speed >= SLOW_RAD_S
    for edge in np.flatnonzero((np.diff(held) != 0) & (np.diff(bins.recording) == 0)) + 1:
        own, first, last = bins.recording[edge], edge, edge
        while first and bins.recording[first - 1] == own and not is_fast[first - 1]:
            first -= 1
        while last + 1 < len(held) and bins.recording[last + 1] == own and not is_fast[last]:
            last += 1
        q = bins.q[first + bins.speed[first : last + 1].argmin()]
        rows = slice(bins.row[first], bins.row[last] + 1)
        changes.append(Change(int(own), rows, q, int(held[edge - 1]), int(held[edge])))
    return changes
