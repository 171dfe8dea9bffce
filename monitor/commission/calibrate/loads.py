"""What the tool holds when: moves in a row that weigh the same are one carry, and carries that
weigh alike are one level."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import connected_components

from torquewatch.config.settings import Vector
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.calibrate.cycle import LEAST_SEEN
from torquewatch.monitor.commission.calibrate.moves import (
    LIGHTEST_SHARE,
    SLOW_RAD_S,
    Bins,
    Moves,
    for_each_sample,
)
from torquewatch.monitor.commission.calibrate.places import runs
from torquewatch.monitor.commission.fitting.stretches import Stretch
from torquewatch.monitor.kernel.allow.places import MAX_LEVELS
from torquewatch.monitor.setup.defaults import default_thresholds
from torquewatch.records import Array, Payload

# A change of load must explain this much, as a chi-square, and no one move counts for more.
CHANGE_COST, MOST_COST = 12.0, 16.0
# A move is weighed only if its mass is known to this many of the least differences.
VAGUE_STEPS = 1.0
# A level has this share of all carries.
LEAST_LEVEL_SHARE = 0.05
# So many carries hold a whole cycle, and little drift.
DRIFT_CARRIES = 25
# A load that comes and goes without this much travel in between was a press.
CARRIED_RAD = 0.4
# The loads must take this share off the error of at least one joint.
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
    """Masses count from the lightest level, which comes first.

    Attributes:
        spreads_kg: how far each level's carries are from it.
        held, held_kg: each sample's level and its carry's own mass, by recording.
    """

    levels_kg: Array
    spreads_kg: Array
    centre_m: Vector
    held: list[np.ndarray]
    held_kg: list[Array]
    changes: list[Change]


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


def find_loads(weighed: Moves, wholes: Sequence[Stretch], nominal: Model) -> Loads | None:
    """Return None unless the recordings clearly show loads that come and go."""
    bins, moves, loads, sigmas = weighed.bins, weighed.rows, weighed.loads, weighed.sigmas
    step_kg = LIGHTEST_SHARE * nominal.robot.mass_kg
    if weighed.gain < LEAST_GAIN:
        return None
    # A move that turns only about the vertical says nothing of the load's mass.
    sigmas = np.where(sigmas < VAGUE_STEPS * step_kg, sigmas, np.inf)
    carries = _carries(bins, moves, loads[:, 0], sigmas, step_kg)
    weights = sigmas**-2
    carried = np.array([np.average(loads[one], 0, weights[one] + 1e-12) for one in carries])
    carried[:, 0] = _without_drift(carried[:, 0], step_kg)
    firsts = [_change_before(bins, moves, one[0]) for one in carries]
    level = _by_place(_levels(carried[:, 0], step_kg), bins.q[firsts])
    if level.max() < 1 or len(carries) < 2 * LEAST_SEEN:
        return None
    masses = [carried[level == k, 0] for k in range(level.max() + 1)]
    varies = np.array([np.ptp(np.quantile(one, [0.1, 0.9])) > 1.5 * step_kg for one in masses])
    levels = np.where(
        varies, [(one.min() + one.max()) / 2 for one in masses], [*map(np.median, masses)]
    )
    spreads = varies * (np.array([*map(np.ptp, masses)]) + step_kg) / 2
    more = carried - np.median(carried[level == 0], axis=0)
    x, y, z = (more[:, 0] @ more[:, 1:] / (more[:, 0] @ more[:, 0])).round(3).tolist()
    carry = np.searchsorted(firsts, np.arange(len(bins.q)), "right").clip(1) - 1
    held_kg = np.where(spreads[level] > 0, more[:, 0], (levels - levels[0])[level])

    def by_sample(values: np.ndarray) -> list[np.ndarray]:
        owns = (bins.recording == index for index in range(len(wholes)))
        return [
            for_each_sample(bins.row[own], values[carry][own], whole)
            for own, whole in zip(owns, wholes, strict=True)
        ]

    levels = (levels - levels[0]).round(3)
    changes = _changes(bins, level[carry])
    return Loads(levels, spreads.round(3), (x, y, z), by_sample(level), by_sample(held_kg), changes)


def _change_before(bins: Bins, moves: Sequence[np.ndarray], move: int) -> int:
    """Return the bin at which a move's load came: the longest rest since the move before it."""
    first = int(moves[move][0])
    if not move or bins.recording[moves[move - 1][-1]] != bins.recording[first]:
        return int(np.searchsorted(bins.recording, bins.recording[first]))
    start = int(moves[move - 1][-1])
    rests = runs(bins.speed[start : first + 1] < SLOW_RAD_S) or [slice(0, first - start + 1)]
    longest = max(rests, key=lambda rows: rows.stop - rows.start)
    return int(start + (longest.start + longest.stop) // 2)


def _carries(
    bins: Bins, moves: Sequence[np.ndarray], masses: Array, sigmas: Array, step_kg: float
) -> list[np.ndarray]:
    """Return the moves of each carry, by Viterbi's algorithm over all masses."""
    known = masses[np.isfinite(sigmas)] if np.isfinite(sigmas).any() else masses
    grid = np.linspace(known.min(), known.max(), min(200, 2 + int(4 * np.ptp(known) / step_kg)))
    costs = np.minimum(((masses[:, None] - grid) / sigmas[:, None]) ** 2, MOST_COST)
    firsts, lasts = (np.array([rows[end] for rows in moves]) for end in (0, -1))
    # Between two recordings a change is free, and within one move there is none.
    changes = np.where(firsts[1:] - lasts[:-1] > 1, CHANGE_COST, 1e6)
    changes[np.diff(bins.recording[firsts]) != 0] = 0.0
    total, came_from = costs[0], []
    for cost, change in zip(costs[1:], changes, strict=True):
        stays = total <= total.min() + change
        came_from.append(np.where(stays, np.arange(len(grid)), total.argmin()))
        total = np.minimum(total, total.min() + change) + cost
    path = [int(total.argmin())]
    for choices in came_from[::-1]:
        path.append(choices[path[-1]])
    held = np.array(path[::-1])
    is_first = np.r_[True, changes == 0]
    for start, end in itertools.pairwise(np.flatnonzero(np.diff(held)) + 1):
        travel = np.ptp(bins.q[firsts[start] : lasts[end - 1] + 1], axis=0).max()
        if travel < CARRIED_RAD and not is_first[start : end + 1].any():
            held[start:end] = held[start - 1]
    edges = (np.abs(np.diff(grid[held])) > step_kg) | is_first[1:]
    return np.split(np.arange(len(moves)), np.flatnonzero(edges) + 1)


def _without_drift(masses: Array, step_kg: float) -> Array:
    """A cable's pull drifts over minutes, and with it the lightest carry of each cycle."""
    masses = masses - ndimage.grey_opening(masses, (DRIFT_CARRIES,), mode="nearest")
    for _ in range(2):
        level = _levels(masses, step_kg)
        usual = np.array([np.median(masses[level == k]) for k in range(level.max() + 1)])
        masses = masses - ndimage.median_filter(masses - usual[level], DRIFT_CARRIES // 3)
    return masses


def _levels(masses: Array, step_kg: float) -> np.ndarray:
    """Return each carry's level, lightest first. The commonest masses are taken in turn."""
    free, found = np.ones(len(masses), dtype=bool), list[float]()
    near = np.abs(masses[:, None] - masses) < step_kg / 2
    while len(found) < MAX_LEVELS and free.any():
        counts = near[:, free].sum(axis=1) * free
        if found and counts.max() < max(LEAST_SEEN, LEAST_LEVEL_SHARE * len(masses)):
            break
        found.append(np.median(masses[near[counts.argmax()] & free]))
        free &= np.abs(masses - found[-1]) >= 0.75 * step_kg
    return np.asarray(np.abs(masses[:, None] - np.sort(found)).argmin(axis=1))


def _by_place(level: np.ndarray, q: Array) -> np.ndarray:
    """Join the levels that the same pick leads to, since nothing tells beforehand which it is.

    `q` is the pose in which each carry begins.
    """
    joined = np.eye(level.max() + 1, dtype=bool)
    for before in np.unique(level):
        picks = 1 + np.flatnonzero((level[:-1] == before) & (level[1:] > before))
        if len(picks) < 2 * LEAST_SEEN:
            continue
        apart = np.abs(q[picks, None] - q[picks]).max(axis=2)
        nearest = np.argsort(apart + np.diag(np.full(len(picks), np.inf)), axis=1)[:, 0]
        pairs = np.zeros(joined.shape)
        np.add.at(pairs, (level[picks], level[picks[nearest]]), 1)
        joined |= pairs + pairs.T >= LEAST_SEEN
    return np.asarray(connected_components(joined, directed=False)[1][level])


def _changes(bins: Bins, held: np.ndarray) -> list[Change]:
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
