"""Weighs what the tool holds in each move, from recordings of production that nobody labelled.

A load changes only where the arm all but stands, so each move between two such places has one.
"""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.arm.robot import STANDARD_GRAVITY_M_S2
from torquewatch.monitor.commission.calibrate.rough import (
    COARSE_BIN_S,
    SHOWING_RAD_S,
    Bins,
    RoughModel,
)
from torquewatch.records import Array, Mask

# A load changes hands only while no joint is faster.
SLOW_RAD_S = 0.1
# A long move is weighed in pieces, so that it counts as no more than the moves around it.
FEWEST_BINS, MOST_BINS = 5, 40
# A move that a load leaves this many of the usual errors of is some other force of the work.
MISFIT_SIGMAS = 5.0
# Loads that differ by less than this share of the arm's mass cannot be told apart.
LIGHTEST_SHARE = 0.02
# A move is free if it is among the fastest, or rises or falls this far.
FAST_QUANTILE, CLIMB_M = 0.85, 0.05
# The lightest load is read off those.
LIGHTEST_QUANTILE = 0.03
FEWEST_MOVES = 12


@dataclass(frozen=True)
class Moves:
    """`rows` are each move's bins. Where no load explains a move, its mass's sigma is infinite.

    `gain` is the share that the loads take off the error, on the joint where that is most.
    """

    bins: Bins
    rows: list[np.ndarray]
    masses_kg: Array
    sigmas: Array
    gain: float

    @property
    def free(self) -> np.ndarray:
        """The bins of the moves that no other force acts on."""
        is_free = np.zeros(len(self.bins.q), dtype=bool)
        for rows, sigma in zip(self.rows, self.sigmas, strict=True):
            is_free[rows] = np.isfinite(sigma)
        return is_free


def weigh_moves(bins: Bins, nominal: Model) -> Moves | None:
    """Return None if there are too few for any cycle."""
    if len(moves := _moves(bins)) < FEWEST_MOVES:
        return None
    # With a load for each move, a joint's friction could pass for loads that take turns. So at
    # first the load changes only where the arm dwells, as it does while a gripper acts.
    rows = np.concatenate(list(compress(moves, _surely_free(bins, moves))))
    is_still = (bins.speed < SHOWING_RAD_S) | ~bins.usable
    dwells = np.cumsum(is_still & np.roll(is_still, 1)) + bins.recording
    free = np.split(rows, np.flatnonzero(np.diff(dwells[rows])) + 1)
    bare, loaded = (RoughModel(bins, free, nominal, is_loaded=bool(k)) for k in range(2))
    return weighed_by(loaded, bins, moves, 1 - (loaded.error / bare.error).min(), nominal)


def _surely_free(bins: Bins, moves: list[np.ndarray]) -> Mask:
    """Work may fill most of the time, but a tool seldom works while it travels fast, or climbs."""
    speed = bins.speed
    speeds = np.array([speed[rows].mean() for rows in moves])
    climbing = np.einsum("bj,bj->b", bins.unit[..., 0], bins.dq) / STANDARD_GRAVITY_M_S2
    climbs_m = np.array([abs(climbing[rows].sum()) * COARSE_BIN_S for rows in moves])
    return np.asarray((speeds >= np.quantile(speeds, FAST_QUANTILE)) | (climbs_m > CLIMB_M))


def weighed_by(
    model: RoughModel, bins: Bins, moves: list[np.ndarray], gain: float, nominal: Model
) -> Moves:
    loads, informations, misfits = model.weigh(bins, moves)
    step_kg, masses = LIGHTEST_SHARE * nominal.robot.mass_kg, loads[:, 0]
    # What holds the tool up is no load.
    lightest_kg = np.quantile(masses[_surely_free(bins, moves)], LIGHTEST_QUANTILE)
    fits = (misfits <= max(MISFIT_SIGMAS, misfits.min())) & (masses >= lightest_kg - 2 * step_kg)
    sigmas = np.hypot(np.sqrt(np.linalg.inv(informations)[:, 0, 0]), step_kg / 4)
    return Moves(bins, moves, masses, np.where(fits, sigmas, np.inf), gain)


def _moves(bins: Bins) -> list[np.ndarray]:
    """Return the bins of each move."""
    rows = np.flatnonzero(bins.usable & (bins.speed >= SLOW_RAD_S))
    ends = (np.diff(rows) > 1) | (np.diff(bins.recording[rows]) != 0)
    whole = (one for one in np.split(rows, np.flatnonzero(ends) + 1) if len(one) >= FEWEST_BINS)
    return [part for one in whole for part in np.array_split(one, 1 + len(one) // MOST_BINS)]
