"""The memory of the cycle: what recurs at a place, and in a direction of travel, is expected there.

The path is covered by cells in layers, and the nearest cell of each layer is in force. Overlapping
cells therefore never add up. Where no cell is near, the monitor has only its model.
"""

import math
from enum import IntEnum
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import MAX_JOINTS, PerJoint, Record
from torquewatch.monitor.kernel.allow.constants import (
    FADE_S,
    HEADING_RAD,
    LEASH_RAD,
    MOVED_RAD,
    PUSHED_LEASHES,
    RECALL_RAD,
    SAME_WAY,
    SPACING_RAD,
)
from torquewatch.monitor.kernel.allow.expected import FIRST_OF_MEMORY, Expected
from torquewatch.monitor.kernel.detect.constants import CONTACT_SHARE, PEAK_FADE_RATE
from torquewatch.monitor.kernel.detect.thresholds import Thresholds
from torquewatch.monitor.kernel.estimate.dynamics import Arm
from torquewatch.monitor.kernel.estimate.observer import BANDS, PerBand
from torquewatch.monitor.kernel.intake.sample import CurrentSample, short_way
from torquewatch.monitor.kernel.maths import gain, larger
from torquewatch.monitor.kernel.motion import MOVING_RAD_S, SLIDE_M_PER_RAD, UNDER_WAY_RAD_S
from torquewatch.records import Array

MAX_CELLS = 8192
NO_CELL = -1
# The row of `Cells.table` that follows a box's three columns.
REACH = 3


class Layer(IntEnum):
    WORK = 0  # A force of the work, as up to three columns of joint torque with their bounds.
    TAUGHT = 1  # The same for a force that `teach` has added.
    FLOORS = 2  # Least thresholds, for what no column explains: vibration, a rough gear.
    PATH = 3  # Only that the arm comes here.
    RESTING_FLOORS = 4  # Floors that count only while the arm all but stands.


LAYERS, FORCE_LAYERS = len(Layer), int(Layer.FLOORS)
PerCell = Annotated[NDArray[np.int64], MAX_CELLS]


class Cells(Record):
    """They are in the order of `key`, the position of one joint, for a quick search."""

    count: int
    has_path: bool  # They cover all that the arm does again and again.
    key_joint: int
    key_reach: float  # No cell is in force from farther than this [rad].
    key: Annotated[Array, MAX_CELLS]
    layer: PerCell
    place: PerCell  # The place that people know it by.
    is_box: PerCell  # As in older calibrations, it reaches by its own `REACH` in each joint.
    state: Annotated[Array, MAX_CELLS, 2, MAX_JOINTS]  # Positions [rad], and a heading.
    table: Annotated[Array, MAX_CELLS, BANDS, MAX_JOINTS]  # Its columns, or its floors [N m].
    bounds: Annotated[Array, MAX_CELLS, 2, 3]  # The least and the most of each column.


class Recall(Record):
    trail: PerJoint  # From a point that the arm drags along, in lengths of its leash.
    heading: PerJoint  # The same, no longer than 1.
    near: Annotated[NDArray[np.int64], LAYERS]  # The cell in force, or `NO_CELL`.
    least: Annotated[Array, LAYERS]  # Room for its distance, squared.
    source: Annotated[NDArray[np.int64], FORCE_LAYERS]  # The cell that gave the columns.
    gates: Annotated[Array, FORCE_LAYERS]  # On its bounds. It fades once the arm has left.
    floors: PerBand  # Those in force, or what is left of an earlier cell's [N m].
    astray_s: float  # How long no cell has been near.
    astray_in_all_s: float


@compiled
def follow_trail(
    arm: Arm, sample: CurrentSample, recall: Recall, is_pushed: bool, is_starting: bool
) -> None:
    """The heading turns with travel and not with time, so neither a pause nor the slider counts.

    An arm that is pushed aside comes back, so the leash is then let out, and the two ways cancel.
    One that is already moving when the monitor starts has come the way that it goes.
    """
    square, leash = 0.0, PUSHED_LEASHES if is_pushed else 1.0
    for j in range(arm.n):
        per_step = 1.0 / (LEASH_RAD * SLIDE_M_PER_RAD) if arm.slides[j] else 1.0 / LEASH_RAD
        recall.trail[j] += per_step * sample.step[j]
        square += recall.trail[j] ** 2
    has_come = is_starting and sample.speed > MOVING_RAD_S
    per_length = 1.0 / math.sqrt(larger(square, 1e-12 if has_come else 1.0))
    for j in range(arm.n):
        recall.heading[j] = per_length * recall.trail[j]
        recall.trail[j] *= min(leash * per_length, 1.0)


@compiled
def _distance(
    arm: Arm, cells: Cells, cell: int, sample: CurrentSample, heading: Array, most: float
) -> float:
    """Return its square, or anything from `most` on. No touch-up turns the heading."""
    square = turned = 0.0
    for j in range(arm.n):
        apart = short_way(arm, j, sample.q[j] - cells.state[cell, 0, j])
        square += (apart / SLIDE_M_PER_RAD if arm.slides[j] else apart) ** 2
        turned += (HEADING_RAD * (heading[j] - cells.state[cell, 1, j])) ** 2
        if square + turned >= most or turned >= RECALL_RAD**2:
            return most
    return square + turned


@compiled
def _is_in_box(arm: Arm, cells: Cells, cell: int, sample: CurrentSample, heading: Array) -> bool:
    along = own = taught = 0.0
    for j in range(arm.n):
        apart = short_way(arm, j, sample.q[j] - cells.state[cell, 0, j])
        if abs(apart) > cells.table[cell, REACH, j]:
            return False
        along += heading[j] * cells.state[cell, 1, j]
        own += heading[j] ** 2
        taught += cells.state[cell, 1, j] ** 2
    return taught == 0 or along > SAME_WAY * math.sqrt(own)


@compiled
def _first_from(cells: Cells, key: float) -> int:
    low, high = 0, cells.count
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if cells.key[middle] < key else (low, middle)
    return low


@compiled
def recall_cells(
    arm: Arm, cells: Cells, sample: CurrentSample, recall: Recall, has_profile: bool, dt: float
) -> None:
    """A profile's force takes the place of a press's box, since both stand for the same press."""
    for layer in range(LAYERS):
        recall.near[layer], recall.least[layer] = NO_CELL, MOVED_RAD**2
    key, nearest = sample.q[cells.key_joint], MOVED_RAD**2
    for cell in range(_first_from(cells, key - cells.key_reach), cells.count):
        if cells.key[cell] > key + cells.key_reach:
            break
        layer = cells.layer[cell]
        if not cells.is_box[cell]:
            square = _distance(arm, cells, cell, sample, recall.heading, recall.least[layer])
        elif has_profile and layer == Layer.WORK:
            continue
        elif _is_in_box(arm, cells, cell, sample, recall.heading):
            # A cell serves for a box that it lies in, and the newest box for older ones.
            square = RECALL_RAD**2 - 1e-9 * cells.place[cell]
        else:
            continue
        if square < recall.least[layer]:
            recall.near[layer], recall.least[layer], nearest = cell, square, min(square, nearest)
    reach = max(RECALL_RAD, math.sqrt(nearest) + SPACING_RAD)
    for layer in range(LAYERS):
        if recall.least[layer] > reach**2:
            recall.near[layer] = NO_CELL
    is_astray = cells.has_path and nearest == MOVED_RAD**2
    recall.astray_s = recall.astray_s + dt if is_astray else 0.0
    recall.astray_in_all_s += dt * (recall.astray_s > FADE_S)
    for layer in range(FORCE_LAYERS):
        if recall.near[layer] != NO_CELL:
            recall.gates[layer] = 1.0


@compiled
def set_memory_columns(
    arm: Arm, cells: Cells, recall: Recall, expected: Expected, dt: float
) -> None:
    """Cells overlap, so the nearest one takes over from the last at once."""
    for layer in range(FORCE_LAYERS):
        first, near, is_new = FIRST_OF_MEMORY + 3 * layer, recall.near[layer], True
        if recall.gates[layer] == 0:
            continue
        for a in range(3):
            is_new &= expected.low[first + a] == expected.high[first + a] == 0
        if near == NO_CELL:
            recall.gates[layer] = max(recall.gates[layer] - dt / FADE_S, 0.0)
        elif near != recall.source[layer]:
            recall.source[layer], is_new = near, True
        cell, gate = recall.source[layer], recall.gates[layer]
        is_new &= gate > 0
        for a in range(3):
            expected.low[first + a] = gate * cells.bounds[cell, 0, a]
            expected.high[first + a] = gate * cells.bounds[cell, 1, a]
            for j in range(arm.n if is_new else 0):
                expected.column[first + a, j] = cells.table[cell, a, j]
        expected.fresh |= is_new


@compiled
def follow_floors(arm: Arm, cells: Cells, recall: Recall, speed: float, dt: float) -> None:
    fade, cell = 1.0 - gain(PEAK_FADE_RATE, dt), recall.near[Layer.FLOORS]
    resting = recall.near[Layer.RESTING_FLOORS] if speed < UNDER_WAY_RAD_S else NO_CELL
    for band in range(BANDS):
        for j in range(arm.n):
            floor = cells.table[cell, band, j] if cell != NO_CELL else 0.0
            floor = larger(floor, cells.table[resting, band, j] if resting != NO_CELL else 0.0)
            recall.floors[band, j] = larger(floor, fade * recall.floors[band, j])


@compiled
def raise_to_floors(arm: Arm, recall: Recall, thresholds: Thresholds) -> None:
    for band in range(BANDS):
        for j in range(arm.n):
            floor = recall.floors[band, j]
            thresholds.contact[band, j] = larger(thresholds.contact[band, j], floor)
            thresholds.collision[band, j] = larger(
                thresholds.collision[band, j], floor * (1.0 / CONTACT_SHARE)
            )
