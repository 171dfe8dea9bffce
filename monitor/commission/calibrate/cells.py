"""Covers states of the arm with the cells of the memory, and gives a cell its columns.

A state is the joints' positions and their direction of travel.
"""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace
from scipy.spatial import KDTree

from torquewatch.config.calibration_work import Cell
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.calibrate.places import per_rad
from torquewatch.monitor.kernel.allow.constants import HEADING_RAD, SPACING_RAD
from torquewatch.monitor.kernel.allow.memory import MAX_CELLS
from torquewatch.records import Array, Mask

# A cell learns from twice as far as its neighbours are, so that a touch-up does not matter.
LEARNED_RAD = 0.15
APART_S = 0.5
MOST_COLUMNS = 3
MOST_PATH_CELLS, MOST_TAUGHT_CELLS = MAX_CELLS // 2, MAX_CELLS // 8
# Forces and floors each have half of the rest.
MOST_LEARNED_CELLS = (MAX_CELLS - MOST_PATH_CELLS - MOST_TAUGHT_CELLS) // 2
# A force on the tool acts at one of these shares of the reach beyond the tip.
TOOL_SHARES = np.linspace(0.0, 0.3, 7)
# A point of the arm explains torques about as well as the best one up to this ratio of misfits.
AS_GOOD = 1.5
# Directions in which the pose gives this little leverage cannot show a force.
RESOLVED_SHARE = 0.05


def states_of(model: Model, q: Array, travel: Array) -> Array:
    """Distances between them are those that the kernel measures."""
    scaled = np.where(model.robot.wraps, np.sin(q), q / per_rad(model))
    return np.hstack([scaled, np.cos(q[:, model.robot.wraps]), HEADING_RAD * travel])


class Cover:
    """States by their rows, and the centres of cells that cover them."""

    def __init__(self, model: Model, q: Array, travel: Array) -> None:
        self._states = states_of(model, q, travel)
        self._tree = KDTree(self._states)

    def centres(self, among: Mask, spacing: float = SPACING_RAD) -> Iterator[int]:
        left, rows = among.copy(), np.flatnonzero(among)
        for row in rows[np.argsort(self._states[rows, 0], kind="stable")].tolist():
            if left[row]:
                left[self.near(row, spacing)] = False
                yield row

    def near(self, row: int, radius: float = LEARNED_RAD) -> np.ndarray:
        return np.array(self._tree.query_ball_point(self._states[row], radius, return_sorted=True))

    def visits(
        self, row: int, clock_s: Array, radius: float = LEARNED_RAD
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows near one, and where in them each pass of the arm begins."""
        rows = self.near(row, radius)
        return rows, np.flatnonzero(np.diff(clock_s[rows], prepend=-np.inf) > APART_S)


def cell_at(q: Array, travel: Array) -> Cell:
    return Cell(q=q.round(3).tolist(), heading=travel.round(2).tolist())


def allowing(
    cell: Cell, torque: Array, unit: Array, headroom: float, may_leave: float = 0.0
) -> Cell:
    """Return it with the principal directions of these torques as its columns.

    They are measured in `unit`, and there are no more of them than leave under `may_leave` of it.
    """
    seen = torque / unit
    directions = np.linalg.eigh(seen.T @ seen)[1].T[::-1][:MOST_COLUMNS]
    for count in range(1, len(directions) + 1):
        amounts = seen @ directions[:count].T
        if np.abs(seen - amounts @ directions[:count]).max() < may_leave:
            break
    return replace(
        cell,
        torques=(directions[:count] * unit).round(3).tolist(),
        low=(headroom * amounts.min(axis=0, initial=0.0)).round(3).tolist(),
        high=(headroom * amounts.max(axis=0, initial=0.0)).round(3).tolist(),
    )


def least_force_n(model: Model, q: Array, torques: Array, threshold: Array) -> Array:
    """Return the least force on the arm or its tool that amounts to each row of torques."""
    rigid, reach_m = model.rigid, model.robot.lever_m[0]
    wrench = rigid.torque_per_tip_wrench(q)
    levers = [rigid.torque_per_force(q, link) for link in range(model.robot.n - 1)]
    levers += [wrench[:, :3] + np.cross(wrench[:, 3:], [0, 0, z]) for z in TOOL_SHARES * reach_m]
    weighted, target = np.array(levers) / threshold[:, None], (torques / threshold).T
    forces = np.linalg.pinv(weighted, RESOLVED_SHARE) @ target
    misfit = np.linalg.norm(weighted @ forces - target, axis=1)
    fits = misfit <= AS_GOOD * misfit.min(axis=0) + RESOLVED_SHARE * np.linalg.norm(target, axis=0)
    least = np.where(fits, np.linalg.norm(forces, axis=1), np.inf).min(axis=0)
    # Torques that no one force explains still take a force, even at the arm's full reach.
    at_reach = np.abs(torques / np.where(model.robot.slides, 1.0, reach_m)).max(axis=1)
    return np.asarray(np.maximum(least, at_reach))
