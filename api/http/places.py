"""Groups poses by their place in the work cycle."""

from collections.abc import Sequence

import numpy as np

from torquewatch.kinematics import joint_frames
from torquewatch.link import Allowance, Chain
from torquewatch.records import Array

# Two poses are at one place if the tool is this near, and each joint too: the same tool position
# with the elbow the other way is another part of the cycle.
TOOL_M = 0.1
JOINT_RAD = 0.35


def tool_positions(chain: Chain, q: Array) -> Array:
    """Return the tip link's origin in the base's frame, (poses, 3) [m], for (poses, joints)."""
    return np.asarray(joint_frames(chain, q)[:, -1] @ chain.tip_in_last)[:, :3, 3]


def station_near(tool_m: Array, stations: Sequence[Allowance]) -> str | None:
    """Return the name of the nearest station or taught place, if it is at this place."""
    distances = [(float(np.linalg.norm(tool_m - one.tool_m)), one.name) for one in stations]
    return min((one for one in distances if one[0] <= TOOL_M), default=(0.0, None))[1]


def group(q: Array, tool_m: Array) -> list[list[int]]:
    """Return each place as indices of the poses. A pose that is not finite is in none.

    A place lies around its first pose, so that poses all along a path do not merge into one.
    """
    left, places = np.asarray(np.isfinite(q).all(axis=1)), []
    for first in np.flatnonzero(left):
        if left[first]:
            near = np.flatnonzero(left & (np.linalg.norm(tool_m - tool_m[first], axis=1) <= TOOL_M))
            turned = np.abs((q[near] - q[first] + np.pi) % (2 * np.pi) - np.pi)
            members = near[(turned <= JOINT_RAD).all(axis=1)]
            left[members] = False
            places.append(members.tolist())
    return places
