"""How near a stop the arm usually comes, at each place of its work."""

import numpy as np
from numpy.typing import ArrayLike

from torquewatch.kinematics import joint_frames
from torquewatch.monitor.drift.zeros import Reaching

# A place is a cube with this side, in which the tool is.
SIDE_M = 0.1
LEAST_VISITS = 5
# The margin at a place is narrow once most visits come this near a stop.
NARROW = 0.6

# By place, how many visits had each whole percentage of nearness as their peak, in steps of five.
Visits = dict[str, dict[int, int]]


def count_visits(visits: Visits, arm: Reaching, q: ArrayLike, nearness: ArrayLike) -> None:
    """Add the peaks of consecutive spells, each with the pose that it was in."""
    tips = (joint_frames(arm, np.asarray(q))[:, -1] @ np.asarray(arm.tip_in_last))[:, :3, 3]
    cubes = np.rint(tips / SIDE_M).astype(int)
    starts = np.flatnonzero(np.r_[True, np.diff(cubes, axis=0).any(axis=1)])
    for cube, peak in zip(cubes[starts], np.maximum.reduceat(nearness, starts), strict=True):
        counts, percent = visits.setdefault(",".join(map(str, cube)), {}), 5 * round(20 * peak)
        counts[percent] = counts.get(percent, 0) + 1


def usual_nearness(visits: Visits) -> dict[str, float]:
    """Return the median visit's, so that a touch now and then does not count."""
    usual = {}
    for place, counts in visits.items():
        if (total := sum(counts.values())) >= LEAST_VISITS:
            levels = sorted(counts)
            middle = np.searchsorted(np.cumsum([counts[level] for level in levels]), total / 2)
            usual[place] = levels[middle] / 100
    return usual


def centre_of(place: str) -> tuple[float, float, float]:
    x, y, z = (round(SIDE_M * int(index), 2) for index in place.split(","))
    return x, y, z


def margin_sentence(place: str, nearness: float) -> str:
    x, y, z = centre_of(place)
    return (
        f"With the tool near x {x:.1f}, y {y:.1f}, z {z:.1f} m, the arm usually comes to "
        f"{nearness:.0%} of a stop"
    )
