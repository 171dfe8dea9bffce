"""From stretches of motion that stopped the arm for nothing, to cells of the memory for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from torquewatch.config.calibration_work import Cell, Taught
from torquewatch.errors import InputError
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.calibrate.cells import (
    LEARNED_RAD,
    Cover,
    allowing,
    cell_at,
    least_force_n,
    states_of,
)
from torquewatch.monitor.commission.calibrate.places import offsets, per_rad, region_around
from torquewatch.monitor.kernel.allow.constants import RECALL_RAD, SPACING_RAD
from torquewatch.monitor.setup.places import box_cell, most_torques
from torquewatch.records import Array

# A snag that was cut short is taken to go on as far again, but for no more than this.
AHEAD_RAD = 0.5
# A force that lasts over more travel than this belongs to no place.
LONGEST_RAD = 2.0
# On the force that was seen, for each try at a stop that would not go.
HEADROOMS = (1.3, 1.6, 2.0, 3.0)
# A further direction is allowed for, if without it this share of a threshold would be left.
LEFT_SHARE = 0.35


class TeachingRefused(InputError):  # noqa: N818
    """The input is sound, but it would not be safe, or of no use, to allow for it."""


@dataclass(frozen=True)
class Snag:
    """Samples in a row. The arrays are (samples, n).

    Attributes:
        travel: the direction in which the joints last moved.
        torque: what the surroundings exerted.
        threshold: the steady band's.
        tries: how often it has been allowed for in vain.
        is_cut_short: the arm halted, or the log ended, before the snag was passed.
    """

    recording: str
    t_s: float
    q: Array
    travel: Array
    torque: Array
    threshold: Array
    tries: int
    is_cut_short: bool

    @property
    def place(self) -> str:
        return f"{self.recording} at {self.t_s:.2f} s"

    @property
    def peak(self) -> int:
        return int(np.linalg.norm(self.torque / np.median(self.threshold, axis=0), axis=1).argmax())


def allow_for(
    snags: Sequence[Snag], known: Sequence[Taught], model: Model, max_force_n: float
) -> list[Taught]:
    """Return the known places that stay, followed by the new ones.

    Only the nearest cell is in force, so snags and older places that meet become one place.
    """
    for snag in snags:
        _check(snag, model, max_force_n)
    older = [place for place in known if place.cells]
    parts = [_drawn_out(snag, model) for snag in snags]
    parts += [_as_snag(place, snags[0]) for place in older]
    trees = [KDTree(states_of(model, part.q, part.travel)) for part in parts]
    meet = [[one.count_neighbors(other, LEARNED_RAD) for other in trees] for one in trees]
    label = connected_components(np.array(meet), directed=False)[1]
    new_labels, boxes = np.unique(label[: len(snags)]), [one for one in known if not one.cells]
    first = 1 + max((place.number for place in known), default=0)
    new = [
        _place(number, list(compress(parts, label == one)), boxes, model, max_force_n)
        for number, one in enumerate(new_labels, first)
    ]
    replaced = list(compress(older, np.isin(label[len(snags) :], new_labels)))
    return [place for place in known if place not in replaced] + new


def _check(snag: Snag, model: Model, max_force_n: float) -> None:
    threshold = np.median(snag.threshold, axis=0)
    (force_n,) = least_force_n(model, snag.q[snag.peak], snag.torque[[snag.peak]], threshold)
    if force_n > max_force_n:
        cause = f"the force is about {force_n:.0f} N, over the ceiling of {max_force_n:g} N"
        remedy = "Remove its cause. If a person could bear that much there, raise --max-force"
        raise TeachingRefused(snag.place, cause, remedy)
    if _size_rad(snag.q, model) > LONGEST_RAD:
        cause = f"the force lasts over {_size_rad(snag.q, model):.1f} rad of travel, so is no snag"
        raise TeachingRefused(snag.place, cause, "Declare the load, or calibrate again")


def _size_rad(poses: Array, model: Model) -> float:
    return float((np.ptp(offsets(model, poses, poses[0]), axis=0) / per_rad(model)).max())


def _drawn_out(snag: Snag, model: Model) -> Snag:
    """Where the rest of the pass was not seen, its peak is taken to last."""
    if not snag.is_cut_short:
        return snag
    length = float(np.linalg.norm(offsets(model, snag.q[-1], snag.q[0]) / per_rad(model)))
    ahead = np.arange(0.0, min(length, AHEAD_RAD), SPACING_RAD / 2)
    rows = np.append(np.arange(len(snag.q)), np.full(len(ahead), snag.peak))
    return replace(
        snag,
        q=np.vstack([snag.q, snag.q[-1] + np.outer(ahead, snag.travel[-1] * per_rad(model))]),
        travel=np.vstack([snag.travel, np.tile(snag.travel[-1], (len(ahead), 1))]),
        torque=snag.torque[rows],
        threshold=snag.threshold[rows],
    )


def _taught_torques(cell: Cell) -> Array:
    """Its headroom must not grow each time that it is taught over."""
    return most_torques(cell) / HEADROOMS[0]


def _as_snag(place: Taught, like: Snag) -> Snag:
    rows = [(cell.q, cell.heading, one) for cell in place.cells for one in _taught_torques(cell)]
    q, travel, torque = map(np.array, zip(*rows, strict=True))
    threshold = np.tile(np.median(like.threshold, axis=0), (len(q), 1))
    return Snag(place.recording, place.t_s, q, travel, torque, threshold, 0, False)


def _place(
    number: int, snags: Sequence[Snag], boxes: Sequence[Taught], model: Model, max_force_n: float
) -> Taught:
    """A cell takes over from the box of an older calibration, so it must serve for that too."""
    q, travel, torque, threshold = (
        np.vstack([getattr(snag, name) for snag in snags])
        for name in ("q", "travel", "torque", "threshold")
    )
    tries = max(snag.tries for snag in snags)
    wanted = HEADROOMS[min(max(one.tries + one.is_cut_short for one in snags), len(HEADROOMS) - 1)]
    cover, cells, forces_n = Cover(model, q, travel), [], []
    for centre in cover.centres(np.ones(len(q), dtype=bool)):
        rows, at = cover.near(centre), cell_at(q[centre], travel[centre])
        under = (box for box in boxes if _reaches(box, q[centre], travel[centre], model))
        older = (_taught_torques(box_cell(box, model.robot)) for box in under)
        seen = np.vstack([torque[rows], *older])
        unit, may_leave = np.median(threshold[rows], axis=0), LEFT_SHARE / (1 + tries) ** 2
        bare = most_torques(allowing(at, seen, unit, 1.0, may_leave))
        force_n = float(least_force_n(model, q[centre], bare, unit).max())
        headroom = min(wanted, max_force_n / max(force_n, 1e-9))
        cells.append(allowing(at, seen, unit, headroom, may_leave))
        forces_n.append(headroom * force_n)
    return Taught(
        number=number,
        recording=snags[0].recording,
        t_s=round(snags[0].t_s, 3),
        region=region_around(model, q, RECALL_RAD),
        force_n=round(max(forces_n), 1),
        cells=cells,
    )


def _reaches(box: Taught, q: Array, travel: Array, model: Model) -> bool:
    beyond = np.abs(offsets(model, q, np.array(box.region.centre))) - box.region.reach
    return bool((beyond < RECALL_RAD * per_rad(model)).all() and travel @ box.heading >= 0)
