"""The memory of the cycle: what recurs at a place, and in a direction of travel, is expected there.

The path is covered by cells of two sorts, and the nearest of each is in force. One holds a force of
the work, as a few columns of joint torque with their bounds. The other holds least thresholds, for
what no column explains or is too small to need one: vibration, a rough gear, the model's own error.
"""

import math
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from torquewatch.monitor.build.jit import compiled
from torquewatch.monitor.build.memory import MAX_JOINTS, Record
from torquewatch.monitor.kernel.allow.constants import FADE_S, HEADING_RAD, RECALL_RAD
from torquewatch.monitor.kernel.allow.expected import FIRST_OF_MEMORY, Expected
from torquewatch.monitor.kernel.detect.constants import CONTACT_SHARE, PEAK_FADE_RATE
from torquewatch.monitor.kernel.detect.thresholds import Thresholds
from torquewatch.monitor.kernel.estimate.dynamics import Arm
from torquewatch.monitor.kernel.estimate.observer import BANDS, PerBand
from torquewatch.monitor.kernel.intake.sample import CurrentSample, short_way
from torquewatch.monitor.kernel.maths import gain, larger
from torquewatch.monitor.kernel.motion import SLIDE_M_PER_RAD
from torquewatch.records import Array

MAX_CELLS = 4096
NO_CELL = -1


class Cells(Record):
    count: int
    key: Annotated[Array, MAX_CELLS]  # One joint of `state`, side by side for a quick search.
    key_joint: int
    state: Annotated[Array, MAX_CELLS, 2, MAX_JOINTS]  # Positions [rad], and a unit heading.
    torques: Annotated[Array, MAX_CELLS, 3, MAX_JOINTS]  # For a unit amount [N m].
    bounds: Annotated[Array, MAX_CELLS, 2, 3]  # The least and the most of each.
    floors: Annotated[Array, MAX_CELLS, BANDS, MAX_JOINTS]  # Of the contact thresholds [N m].
    has_floors: Annotated[NDArray[np.int64], MAX_CELLS]  # In place of columns.
    place: Annotated[NDArray[np.int64], MAX_CELLS]  # The place that people know it by.


class Recall(Record):
    cell: int  # The one that gave the columns.
    is_near: bool  # The arm is still at it.
    gate: float  # Scales its bounds, and fades once the arm has left.
    is_new: bool
    floored: int  # The cell whose floors are in force, or `NO_CELL`.
    floors: PerBand  # Those, or what is left of an earlier cell's [N m].


@compiled
def recall_cell(
    arm: Arm, cells: Cells, sample: CurrentSample, travel: Array, recall: Recall
) -> None:
    """`travel` is the joints' velocity, as it last was while they moved."""
    n, key_joint, speed = arm.n, cells.key_joint, 1e-12
    for j in range(n if cells.count else 0):
        speed += travel[j] ** 2
    per_speed, nearest, least = 1.0 / math.sqrt(speed), NO_CELL, RECALL_RAD**2
    recall.floored, least_floored = NO_CELL, least
    for cell in range(cells.count):
        if abs(sample.q[key_joint] - cells.key[cell]) > RECALL_RAD and not arm.wraps[key_joint]:
            continue
        square = 0.0
        for j in range(n):
            apart = short_way(arm, j, sample.q[j] - cells.state[cell, 0, j])
            square += (apart / SLIDE_M_PER_RAD if arm.slides[j] else apart) ** 2
            square += (HEADING_RAD * (per_speed * travel[j] - cells.state[cell, 1, j])) ** 2
        if cells.has_floors[cell]:
            if square < least_floored:
                recall.floored, least_floored = cell, square
        elif square < least:
            nearest, least = cell, square
    recall.is_near = nearest != NO_CELL
    if recall.is_near:
        recall.is_new |= nearest != recall.cell or recall.gate == 0
        recall.cell, recall.gate = nearest, 1.0


@compiled
def set_memory_columns(
    arm: Arm, cells: Cells, recall: Recall, expected: Expected, dt: float
) -> None:
    """Cells overlap, so the nearest one takes over from the last at once."""
    if not recall.is_near:
        recall.gate = max(recall.gate - dt / FADE_S, 0.0)
    for a in range(3):
        c = FIRST_OF_MEMORY + a
        expected.low[c] = recall.gate * cells.bounds[recall.cell, 0, a]
        expected.high[c] = recall.gate * cells.bounds[recall.cell, 1, a]
        for j in range(arm.n if recall.is_new else 0):
            expected.column[c, j] = cells.torques[recall.cell, a, j]
    expected.fresh |= recall.is_new
    recall.is_new = False


@compiled
def raise_to_floors(
    arm: Arm, cells: Cells, recall: Recall, thresholds: Thresholds, dt: float
) -> None:
    fade = 1.0 - gain(PEAK_FADE_RATE, dt)
    for band in range(BANDS):
        for j in range(arm.n):
            floor = cells.floors[recall.floored, band, j] if recall.floored >= 0 else 0.0
            floor = recall.floors[band, j] = larger(floor, fade * recall.floors[band, j])
            thresholds.contact[band, j] = larger(thresholds.contact[band, j], floor)
            thresholds.collision[band, j] = larger(
                thresholds.collision[band, j], floor / CONTACT_SHARE
            )
