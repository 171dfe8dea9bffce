"""What the calibration, the settings and the profile in force say of the work."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import MAX_JOINTS, Record, Triple
from torquewatch.monitor.kernel.estimate.dynamics import Arm, MassAndMoment
from torquewatch.monitor.kernel.intake.sample import CurrentSample, short_way
from torquewatch.records import Array

MAX_PLACES = 128
MAX_LEVELS = 8
OFF_THE_PATH = -1
# The load that has been declared or signalled follows the levels.
TOLD = MAX_LEVELS


class Work(Record):
    """Picks and drops are numbered from 1, as people know them."""

    count: int
    boxes: Annotated[Array, MAX_PLACES, 2, MAX_JOINTS]  # A centre, and a reach to each side [rad].
    loads_kg: Annotated[Array, MAX_PLACES, 2]  # Before and after.
    optional: Annotated[NDArray[np.int64], MAX_PLACES]  # The load does not always change here.
    handover_s: float
    level_count: int
    levels_kg: Annotated[Array, MAX_LEVELS]  # The loads that the stations hand over.
    # The least and the most by which each one's mass and first moment differ from the model's.
    load_bounds: Annotated[Array, TOLD + 1, 2, 4]
    has_range: bool  # The load may change wherever the arm nearly stands.
    per_kg: MassAndMoment
    profile_expects: bool
    profile_point: Triple  # Where its force acts, in the last joint's frame [m].
    profile_bounds: Annotated[Array, 2, 6]  # Along the tip link's axes [N], and about them [N m].
    guiding: bool
    guiding_joint_rad_s: float
    guiding_tool_m_s: float


class Stations(Record):
    loads_told: bool  # The program declares its loads, so the stations' own are not used.
    load_known: bool  # Not so at a start, until the arm has moved.
    visited: int  # The place of the last pick or drop, until the arm has left it. 0 is none.
    current: int  # The place in force, for people. 0 is none. It may be `OFF_THE_PATH`.
    lost_kg: float  # The fading peak of a sudden change of load, each way.
    gained_kg: float
    matching_s: float  # How long another load has explained the open collision.


@compiled
def is_inside(arm: Arm, sample: CurrentSample, work: Work, place: int) -> bool:
    inside, j = True, 0
    while inside and j < arm.n:
        apart = short_way(arm, j, sample.q[j] - work.boxes[place, 0, j])
        inside, j = abs(apart) <= work.boxes[place, 1, j], j + 1
    return inside
