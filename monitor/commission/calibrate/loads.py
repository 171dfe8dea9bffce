"""What the tool holds when: moves in a row that weigh the same are one carry, and carries that
weigh alike are one level."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree

from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.calibrate.cycle import LEAST_SEEN
from torquewatch.monitor.commission.calibrate.moves import LIGHTEST_SHARE, SLOW_RAD_S, Moves
from torquewatch.monitor.commission.calibrate.places import SAME_PLACE_RAD, runs
from torquewatch.monitor.commission.calibrate.rough import CENTRE_SHARE, Bins, RoughModel
from torquewatch.monitor.commission.calibrate.thresholds import floor_scale
from torquewatch.monitor.kernel.allow.places import MAX_LEVELS
from torquewatch.records import Array, Mask, Payload

# A change of load must explain this much, as a chi-square, and no one move counts for more.
CHANGE_COST, MOST_COST = 10.0, 30.0
# A move is weighed only if its mass is known to this many of the least differences.
VAGUE_STEPS = 1.0
# A level's mass varies if most of its carries spread over more than so many of them.
VARYING_STEPS = 1.5
# A carry has a centre of its own if that shows by so many standard errors.
OWN_SIGMAS = 3.0
# A load's centre matters once its moment is this share of the last joint's scale.
MOMENT_SHARE = 0.012
# A level has this share of all carries.
LEAST_LEVEL_SHARE = 0.05
# So many carries hold a whole cycle. From one to the next, no drift counts by the second figure.
DRIFT_CARRIES, SMOOTHNESS = 25, 0.25
# A load that comes and goes again without this much travel in between was a press.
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

    def holds(self, rows: np.ndarray) -> Mask:
        return np.asarray((rows >= self.rows.start) & (rows < self.rows.stop))


@dataclass(frozen=True)
class Loads:
    """Masses count from the lightest level, which comes first.

    Attributes:
        centre: the first moment of a kilogram of them, along the last link's axes [m].
        bounds: (levels, 2, 4), how far each level's carries are from it, as `LoadBounds`.
        carry: each bin's. The next three are by carry.
        carried: its mass, and the first moment that it has beyond that of `centre`.
        weighed: its mass and first moment as the rough model has them, drift and all.
    """

    levels_kg: Array
    centre: Array
    bounds: Array
    changes: list[Change]
    carry: np.ndarray
    level: np.ndarray
    carried: Array
    weighed: Array
    model: RoughModel


def find_loads(moves: Moves, is_free: Mask, nominal: Model) -> Loads | None:
    """Return None unless the recordings clearly show loads that come and go.

    Only the bins that are `is_free` of other forces are weighed.
    """
    bins, robot = moves.bins, nominal.robot
    step_kg = LIGHTEST_SHARE * robot.mass_kg
    # A move that turns only about the vertical says nothing of the load's mass.
    is_weighed = [is_free[rows].mean() > 0.5 for rows in moves.rows] & (
        moves.sigmas < VAGUE_STEPS * step_kg
    )
    if moves.gain < LEAST_GAIN or not is_weighed.any():
        return None
    sigmas = np.where(is_weighed, moves.sigmas, np.inf)
    carries = _carries(bins, moves.rows, moves.masses_kg, sigmas, step_kg)
    # Carries in a row that turn out to be of one level are one, and are weighed again as that.
    for _ in range(2):
        if len(carries) < 2 * LEAST_SEEN:
            return None
        rows = (np.concatenate([moves.rows[k] for k in one]) for one in carries)
        groups = [one[is_free[one]] if is_free[one].any() else one for one in rows]
        model = RoughModel(bins, groups, nominal, is_loaded=True)
        weighed, informations, _ = model.weigh(bins, groups)
        firsts = [_change_before(bins, moves.rows, one[0]) for one in carries]
        masses = _without_drift(weighed[:, 0], bins.q[firsts], step_kg)
        if (level := _by_place(_levels(masses, step_kg), bins.q[firsts])).max() < 1:
            return None
        is_new = (np.diff(level) != 0) | (np.diff(bins.recording[firsts]) != 0)
        is_new |= np.abs(np.diff(masses)) > VARYING_STEPS * step_kg
        if is_new.all():
            break
        starts = [one[0] for one in itertools.compress(carries[1:], is_new)]
        carries = np.split(np.arange(len(moves.rows)), starts)
    masses -= np.median(masses[level == 0])
    shown = informations - np.diag(model.load_sigma**-2)
    centre, moments = _centres(masses, weighed, informations, shown, level == 0, nominal)
    levels_kg, bounds = np.zeros(level.max() + 1), np.zeros((level.max() + 1, 2, 4))
    for k, own in enumerate(level == np.arange(len(levels_kg))[:, None]):
        levels_kg[k] = np.median(masses[own])
        if np.ptp(np.quantile(masses[own], [0.1, 0.9])) > VARYING_STEPS * step_kg:
            levels_kg[k] = (k > 0) * (masses[own].min() + masses[own].max()) / 2
            spread_kg = np.abs(masses[own] - levels_kg[k]).max() + step_kg / 2
            bounds[k, :, 0] = -spread_kg, spread_kg
        bounds[k, :, 1:] = moment_bounds(moments[own], nominal)
    carried = np.column_stack([masses, moments]) * bounds[level].any(axis=1)
    carried[:, 0] += levels_kg[level] * (bounds[level, 1, 0] == 0)
    carry = np.searchsorted(firsts, np.arange(len(bins.q)), "right").clip(1) - 1
    is_sure = np.zeros(len(carry), dtype=bool)
    is_sure[np.concatenate(list(itertools.compress(moves.rows, is_weighed)))] = True
    changes = _changes(bins, carry, level, bounds[:, 1, 0] > 0, is_sure)
    return Loads(
        levels_kg.round(3) + 0.0, centre, bounds, changes, carry, level, carried, weighed, model
    )


def moment_bounds(moments: Array, nominal: Model) -> Array:
    """Return (2, 3). An axis along which they are too small to matter has none."""
    usual = np.quantile(moments, [0.05, 0.95], axis=0)
    least = MOMENT_SHARE * floor_scale(nominal.robot)[-1] / np.linalg.norm(nominal.gravity_m_s2)
    wider = usual + np.array([[-0.5], [0.5]]) * (least + 0.5 * np.abs(usual).max(axis=0))
    return np.asarray(wider * (np.abs(usual).max(axis=0) > least))


def _centres(
    masses: Array, weighed: Array, known: Array, shown: Array, is_empty: Mask, nominal: Model
) -> tuple[Array, Array]:
    """Return the centre that suits all carries best, and the moment that each has beyond that.

    A carry shows a moment only about the axes that gravity turns, so each counts by what it shows.
    `known` is the information on each load, and `shown` is that without the prior.
    """
    robot, sigmas = nominal.robot, np.sqrt(np.linalg.inv(known).diagonal(0, 1, 2)[:, 1:])
    pulls, known, shown = known[:, 1:] @ weighed[..., None], known[:, 1:, 1:], shown[:, 1:]
    pulls, shown = pulls - shown[..., :1] * weighed[:, :1, None], shown[..., 1:]
    pulls -= shown @ np.linalg.solve(
        shown[is_empty].sum(0) + (known - shown)[0], pulls[is_empty].sum(0)
    )
    declared = robot.about_tip(Payload(1.0, nominal.payload.centre_m))[1:, None]
    kg, prior = masses[:, None, None], np.eye(3) / (CENTRE_SHARE * robot.lever_m[0]) ** 2
    centre = np.linalg.solve((kg**2 * shown).sum(0) + prior, (kg * pulls).sum(0) + prior @ declared)
    beyond = np.linalg.solve(known, pulls - kg * shown @ centre)[..., 0]
    return centre[:, 0], beyond * (np.abs(beyond) > OWN_SIGMAS * sigmas)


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
        comes_back = abs(grid[held[end]] - grid[held[start - 1]]) <= step_kg
        if travel < CARRIED_RAD and comes_back and not is_first[start : end + 1].any():
            held[start:end] = held[start - 1]
    edges = (np.abs(np.diff(grid[held])) > step_kg) | is_first[1:]
    return np.split(np.arange(len(moves)), np.flatnonzero(edges) + 1)


def _without_drift(masses: Array, q: Array, step_kg: float) -> Array:
    """A cable's pull drifts over minutes. That shows where like carries begin at one pose, `q`."""
    count, pairs = len(masses), []
    alike = KDTree(q).query_ball_point(q, SAME_PLACE_RAD, np.inf, return_length=True)
    for k in np.flatnonzero(alike > LEAST_SEEN):
        later = slice(k + 1, k + DRIFT_CARRIES)
        is_like = np.abs(q[later] - q[k]).max(axis=1, initial=0.0) < SAME_PLACE_RAD
        is_like &= np.abs(masses[later] - masses[k]) < VARYING_STEPS * step_kg
        pairs += [(k, k + 1 + int(is_like.argmax()))] if is_like.any() else []
    each = sparse.csr_matrix(sparse.identity(count))
    first, second = ([pair[k] for pair in pairs] for k in range(2))
    again, steps = each[second] - each[first], each[1:] - each[:-1]
    normal = again.T @ again + SMOOTHNESS * (steps.T @ steps) + 1e-6 * each
    masses = masses - spsolve(normal.tocsc(), again.T @ (again @ masses))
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


def _changes(
    bins: Bins, carry: np.ndarray, level: np.ndarray, varies: Mask, is_sure: Mask
) -> list[Change]:
    """Each reaches to the bins that `is_sure` has. A level that varies may change into itself."""
    changes, speed, held = [], bins.speed, level[carry]
    is_fast = speed >= SLOW_RAD_S
    is_edge = (np.diff(held) != 0) | ((np.diff(carry) != 0) & varies[held[1:]])
    for edge in (np.flatnonzero(is_edge & (np.diff(bins.recording) == 0)) + 1).tolist():
        own, (first, last) = bins.recording[edge], _between(bins, edge, is_fast)
        q = bins.q[first + speed[first : last + 1].argmin()]
        first, last = _between(bins, edge, is_sure)
        rows = slice(bins.row[first], bins.row[last] + 1)
        changes.append(Change(int(own), rows, q, int(held[edge - 1]), int(held[edge])))
    return changes


def _between(bins: Bins, edge: int, ends: Mask) -> tuple[int, int]:
    own, first, last = bins.recording[edge], edge, edge
    while first and bins.recording[first - 1] == own and not ends[first - 1]:
        first -= 1
    while last + 1 < len(ends) and bins.recording[last + 1] == own and not ends[last]:
        last += 1
    return first, last
