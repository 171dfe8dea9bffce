"""Tells a sensor whose zero has moved from a person who leans on the arm."""

from collections.abc import Sequence

import numpy as np

from torquewatch.kinematics import Geometry, joint_frames
from torquewatch.monitor.drift.fit import NOTABLE, Fit
from torquewatch.monitor.drift.readings import Readings
from torquewatch.records import Array, Mask

# Two poses differ once a joint has turned this far [rad].
POSE_RAD, LEAST_POSES = 0.3, 4
# A moved zero is the same within this share of itself, in this share of the poses.
SAME_WITHIN, SAME_IN = 0.4, 0.8
NONE_IS_OFF = "No sensor is off by the same amount in all poses."
TOUCHED = "The torques look as if something touched the arm."
MAY_BE_LEAN = "In these poses a steady push would look the same, so turn the joint further first."
# One explanation wins if the other leaves this many times its error.
CLEARLY = 1.3
# A force with less lever than this share of the best one's would be no person's.
LEAST_LEVER_SHARE = 0.01


def poses_of(q: Array) -> list[Mask]:
    left, poses = np.ones(len(q), bool), []
    while left.any():
        poses.append(left & (np.abs(q - q[left.argmax()]).max(axis=1) < POSE_RAD))
        left &= ~poses[-1]
    return poses


def moved_zeros(
    seen: Readings, found: Fit, poses: list[Mask], arm: Geometry, joints: Sequence[str]
) -> tuple[Mask, str | None]:
    """Return the joints whose zero has moved, and why they may not be zeroed, if so.

    A lean changes its lever from pose to pose, and loads other joints too. A zero does neither.
    """
    suspects, size = np.abs(found.offset) >= NOTABLE * found.threshold, np.abs(found.offset)
    none, names = suspects & False, ", ".join(np.array(joints)[suspects])
    if len(poses) < LEAST_POSES:
        return none, (
            f"The arm has been seen in {len(poses)} of the {LEAST_POSES} poses that it takes to "
            "tell a moved zero from a person's lean. Move it about, untouched."
        )
    if not suspects.any():
        return none, NONE_IS_OFF
    q, left, blur = (
        np.array([np.median(values[pose], axis=0) for pose in poses])
        for values in (seen.q, found.left, found.blur)
    )
    tells = blur < SAME_WITHIN * size
    agrees = tells & (np.abs(left - found.offset) <= SAME_WITHIN * size)
    turned = np.where(agrees, q, -np.inf).max(axis=0) - np.where(agrees, q, np.inf).min(axis=0)
    moved = suspects & (agrees.sum(axis=0) >= np.maximum(LEAST_POSES, SAME_IN * tells.sum(axis=0)))
    moved &= turned >= POSE_RAD
    if not moved.any():
        return none, (
            f"The torque of {names} is off, but has not been seen to be so alike in several of its "
            "own positions. Move it both ways, untouched."
        )
    is_quiet = np.abs(left - moved * found.offset) <= NOTABLE * found.threshold + blur
    if (is_quiet[:, ~moved].mean(axis=0) < SAME_IN).any():
        return none, TOUCHED
    weight = 1 / (found.threshold + blur)
    as_zeros = float(np.linalg.norm((left - moved * found.offset) * weight))
    as_lean = _left_by_lean(arm, q, left, weight, int(np.flatnonzero(moved).max()))
    if CLEARLY * as_lean < as_zeros:
        return none, TOUCHED
    return moved, None if as_lean > CLEARLY * as_zeros else MAY_BE_LEAN


def _left_by_lean(arm: Geometry, q: Array, torque: Array, weight: Array, first_link: int) -> float:
    """Return what is left by the best steady force, at any point of this link or a later one."""
    frames, slides = joint_frames(arm, q), np.asarray(arm.slides)[:, None]
    turns, origins = frames[..., :3, :3], frames[..., :3, 3]
    axes = np.einsum("pjab,jb->pja", turns, np.asarray(arm.axis))
    least, wanted = np.inf, (torque * weight).ravel()
    for link in range(first_link, q.shape[1]):
        # Torque is linear in the force, and in its products with the point's coordinates.
        at_origin = np.where(slides, axes, np.cross(axes, origins[:, [link]] - origins))
        by_point = (~slides * np.cross(axes, turns[:, link, None, :, k]) for k in range(3))
        bears = weight * (np.arange(q.shape[1]) <= link)
        rows = (np.dstack([at_origin, *by_point]) * bears[..., None]).reshape(len(wanted), -1)
        amounts = np.linalg.lstsq(rows, wanted, rcond=LEAST_LEVER_SHARE)[0]
        least = min(least, float(np.linalg.norm(wanted - rows @ amounts)))
    return least
