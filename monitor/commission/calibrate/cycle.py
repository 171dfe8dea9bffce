"""Learns what recurs along the arm's path.

The recordings are covered by cells, and each pass through a cell is a visit. What shows on most
visits alike is the work, whatever its cause. One bump is not.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import compress

import numpy as np
from msgspec.structs import replace
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from torquewatch.config.calibration_work import Cell, Effort
from torquewatch.kinematics import joint_frames
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.arm.statics import torque_per_tool_wrench
from torquewatch.monitor.commission.calibrate.cells import (
    APART_S,
    LEARNED_RAD,
    MOST_LEARNED_CELLS,
    MOST_PATH_CELLS,
    RESOLVED_SHARE,
    Cover,
    allowing,
    cell_at,
    least_force_n,
    states_of,
)
from torquewatch.monitor.commission.calibrate.places import region_around
from torquewatch.monitor.kernel.allow.constants import RECALL_RAD, SPACING_RAD
from torquewatch.monitor.kernel.estimate.observer import Band
from torquewatch.monitor.kernel.motion import UNDER_WAY_RAD_S
from torquewatch.records import Array, Mask

STEP_S = 0.03
# Cells that only mark the path are as far apart as they can be.
PATH_SPACING_RAD = 0.1
# What the thresholds were learned from stays under this share of the contact threshold.
SHOWS_SHARE = 0.7
# It recurs if it shows on so many visits, and on this share of them: two products may take turns.
LEAST_SEEN, LEAST_SHARE = 3, 0.35
# The cosine within which two visits' torques are alike.
ALIKE = 0.5
# A visit that is this many times the usual one, or unlike it, holds a touch as well.
OUTLYING = 2.0
# On the largest torque that was seen, and on what is then left in each band.
HEADROOM, FLOOR_HEADROOM = 1.25, 1.8
# A force may act this share of itself to any side, on a tool that is this share of the reach long.
# While the arm all but stands, stiction hides that in most cycles.
SIDE_SHARE, TOOL_SHARE = 0.12, 0.15
# Motion is a cycle if it spends this share of its time where it has been before.
CYCLIC_SHARE = 0.8
# For people: a force under so many contact thresholds is slight, and one within this is a press.
SLIGHT, PRESS_RAD, MOST_EFFORTS = 1.5, 0.45, 48


@dataclass(frozen=True)
class Path:
    """All recordings in a row, a step of `STEP_S` apart. Arrays are by step, and then by joint.

    Attributes:
        clock_s: runs on through all recordings, with a pause between them.
        watched_s: the same without what was left out, so that a touch does not end a visit.
        torque: the external torque that stiction cannot explain.
        explained: what the memory and the profiles have taken off that.
        peaks, bars: (steps, bands, n), the largest residual of the step and its contact threshold.
    """

    clock_s: Array
    watched_s: Array
    q: Array
    travel: Array
    speed: Array
    torque: Array
    explained: Array
    peaks: Array
    bars: Array

    def __getitem__(self, rows: Mask) -> "Path":
        return Path(*(getattr(self, field.name)[rows] for field in fields(self)))


def _visits(
    model: Model, path: Path, among: Mask, spacing: float = SPACING_RAD, radius: float = LEARNED_RAD
) -> Iterator[tuple[Cell, np.ndarray, np.ndarray]]:
    """Yield cells over these steps, the steps near each, and where in those each visit begins."""
    cover = Cover(model, path.q, path.travel)
    for centre in cover.centres(among, spacing):
        rows, starts = cover.visits(centre, path.watched_s, radius)
        yield cell_at(path.q[centre], path.travel[centre]), rows, starts


def recurs(seen: int, visits: int) -> bool:
    return seen >= max(LEAST_SEEN, LEAST_SHARE * visits)


def _usual_visits(torque: Array, starts: np.ndarray, seen: Mask) -> Mask:
    """Return the visits that are faint, or have enough others like them in direction and size."""
    size = np.linalg.norm(torque, axis=1)
    visit = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(torque)))
    peaks = torque[np.lexsort((size, visit))[np.append(starts[1:], len(torque)) - 1]]
    sizes = np.linalg.norm(peaks, axis=1)
    along = (peaks / np.maximum(sizes, 1e-9)[:, None]) @ torque.T
    # A visit bears another out if it reaches a good share of that one's peak, in its direction.
    reached = np.maximum.reduceat(np.where(along > ALIKE * size, along, 0.0), starts, axis=1)
    like = (OUTLYING * reached >= sizes[:, None]).sum(axis=1)
    return np.asarray((like >= max(LEAST_SEEN, LEAST_SHARE * seen.sum())) | (sizes < SHOWS_SHARE))


def learn_forces(model: Model, path: Path) -> list[Cell]:
    """Return cells whose columns are the principal directions of the torque that recurs."""
    shows = np.asarray((path.peaks > SHOWS_SHARE * path.bars)[:, Band.STEADY].any(axis=1))
    cells = []
    for cell, rows, starts in _visits(model, path, shows):
        seen = np.logical_or.reduceat(shows[rows], starts)
        if not recurs(seen.sum(), len(starts)):
            continue
        unit = np.median(path.bars[rows, Band.STEADY], axis=0).astype(float)
        usual = _usual_visits(path.torque[rows] / unit, starts, seen)
        if not recurs((usual & seen).sum(), len(starts)):
            continue
        torque = path.torque[rows[np.repeat(usual, np.diff(starts, append=len(rows)))]]
        counted = replace(cell, seen=int((usual & seen).sum()), visits=len(starts))
        cells.append(allowing(counted, torque, unit, HEADROOM))
    return _most_seen(cells)


def side_forces(model: Model, left: Path, profiled: Mask) -> Path:
    """Return the path with the peaks that a force's usual turn would give where the arm stands.

    Where a force is `profiled`, the user's bounds say how far it turns.
    """
    is_pressed = left.explained.any(axis=1) & (left.speed < UNDER_WAY_RAD_S)
    robot, rows = model.robot, np.flatnonzero(is_pressed & ~profiled)
    peaks = np.zeros(left.peaks.shape, left.peaks.dtype)
    if not len(rows):
        return dataclasses.replace(left, peaks=peaks)
    levers = torque_per_tool_wrench(robot, left.q[rows], (0.0, 0.0, 0.0))[..., :3]
    force = np.linalg.pinv(levers, RESOLVED_SHARE) @ left.explained[rows, :, None]
    reach = np.linalg.norm(levers, axis=2) + TOOL_SHARE * robot.lever_m[0] * ~robot.slides
    peaks[rows] = (SIDE_SHARE * np.linalg.norm(force, axis=1) * reach)[:, None]
    return dataclasses.replace(left, peaks=peaks)


def learn_floors(model: Model, left: Path, sides: Path) -> list[Cell]:
    """`left` was traced with the forces in memory, so it holds what their columns leave."""
    resting = [replace(cell, at_rest=True) for cell in _floors(model, sides)]
    return _most_seen(_floors(model, left) + resting)


def _floors(model: Model, path: Path) -> list[Cell]:
    """The worst visit is left out, as it may be a bump, and the next must be near the third."""
    shows = np.asarray((path.peaks > SHOWS_SHARE * path.bars).any(axis=(1, 2)))
    cells = []
    for cell, rows, starts in _visits(model, path, shows):
        if (seen := int(np.logical_or.reduceat(shows[rows], starts).sum())) < LEAST_SEEN:
            continue
        ranked = np.sort(np.maximum.reduceat(path.peaks[rows], starts), axis=0).astype(float)
        floors = FLOOR_HEADROOM * np.minimum(ranked[-2], HEADROOM * ranked[-LEAST_SEEN])
        floors *= floors > FLOOR_HEADROOM * SHOWS_SHARE * path.bars[rows].min(axis=0)
        if floors.any():
            counted = replace(cell, seen=seen, visits=len(starts))
            cells.append(replace(counted, floors=floors.round(2).tolist()))
    return cells


def stray_peaks(model: Model, path: Path, floors: Sequence[Cell]) -> Array:
    """Return (bands, n), the height of what passes for a touch again and again at no one place."""
    over = path.peaks * (path.peaks > path.bars)
    if floors:
        q, heading = (np.array([getattr(cell, k) for cell in floors]) for k in ("q", "heading"))
        apart, _ = KDTree(states_of(model, q, heading)).query(states_of(model, path.q, path.travel))
        over[apart < RECALL_RAD] = 0.0
    rows = np.flatnonzero(over.any(axis=(1, 2)))
    starts = np.flatnonzero(np.diff(path.clock_s[rows], prepend=-np.inf) > APART_S)
    if len(starts) < LEAST_SEEN:
        return np.zeros(over.shape[1:])
    return np.asarray(np.sort(np.maximum.reduceat(over[rows], starts), axis=0)[-LEAST_SEEN], float)


def learn_path(model: Model, path: Path) -> list[Cell]:
    """Return cells over the places that the arm comes back to, if it mostly stays on those."""
    cells, is_covered = [], np.zeros(len(path.q), dtype=bool)
    for cell, rows, starts in _visits(model, path, ~is_covered, PATH_SPACING_RAD, PATH_SPACING_RAD):
        if len(starts) > 1:
            cells.append(cell)
            is_covered[rows] = True
    return cells if is_covered.mean() > CYCLIC_SHARE and len(cells) <= MOST_PATH_CELLS else []


def _most_seen(cells: list[Cell]) -> list[Cell]:
    return sorted(cells, key=lambda cell: -cell.seen)[:MOST_LEARNED_CELLS]


def efforts_of(model: Model, cells: Sequence[Cell], unit: Array) -> list[Effort]:
    """Group cells with forces by stretch of the path. `unit` is the usual contact threshold."""
    if not cells:
        return []
    q = np.array([cell.q for cell in cells])
    tree = KDTree(states_of(model, q, 0 * q))
    near = tree.sparse_distance_matrix(tree, LEARNED_RAD, output_type="coo_matrix")
    near.data[:] = 1.0
    label = connected_components(near, directed=False)[1]
    # Beyond the most that are listed, the smallest share one entry.
    label = np.argsort(np.argsort(-np.bincount(label), kind="stable"))[label].clip(
        0, MOST_EFFORTS - 1
    )
    groups = (list(compress(cells, label == one)) for one in np.unique(label))
    return sorted((_effort(model, group, unit) for group in groups), key=lambda one: -one.force_n)


def _effort(model: Model, cells: list[Cell], unit: Array) -> Effort:
    peaks = np.array([max(c.low[0], c.high[0], key=abs) * np.array(c.torques[0]) for c in cells])
    sizes = np.abs(peaks / unit).max(axis=1) / HEADROOM
    top, poses = cells[sizes.argmax()], np.array([cell.q for cell in cells])
    q, peak = np.array(top.q), peaks[sizes.argmax()]
    levers = model.rigid.torque_per_tip_wrench(q) / unit[:, None]
    wrench = np.linalg.pinv(levers, RESOLVED_SHARE) @ (peak / HEADROOM / unit)
    tip = joint_frames(model.robot, q[None])[0, -1] @ model.robot.tip_in_last
    x, y, z = wrench[:3].round(1).tolist()
    is_spot = np.ptp(poses[sizes > sizes.max() / 2], axis=0).max() < PRESS_RAD
    return Effort(
        region=replace(
            region_around(model, poses, RECALL_RAD), tip_m=tuple(tip[:3, 3].round(3).tolist())
        ),
        seen=top.seen,
        visits=top.visits,
        kind="slight force" if sizes.max() < SLIGHT else "press" if is_spot else "process",
        usual_n=(x, y, z),
        force_n=round(float(least_force_n(model, q, peak[None], unit)[0]), 1),
        cells=cells,
    )
