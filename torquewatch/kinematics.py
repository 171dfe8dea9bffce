"""Where an arm's joints are in a pose. It needs only NumPy, so the service can use it too."""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from torquewatch.records import Array


class Geometry(Protocol):
    """With the meanings that `Robot` gives these names."""

    @property
    def placement(self) -> ArrayLike: ...
    @property
    def axis(self) -> ArrayLike: ...
    @property
    def slides(self) -> ArrayLike: ...


def turn_terms(arm: Geometry) -> tuple[Array, Array, Array]:
    """Return A, B and C, each (n, 3, 3): a joint's rotation in its parent is A + B sin q + C cos q.

    This is Rodrigues' formula, with the fixed placement multiplied in beforehand.
    """
    turning_axes = np.asarray(arm.axis) * ~np.asarray(arm.slides)[:, None]
    skew, fixed = np.cross(np.eye(3), turning_axes[:, None]), np.asarray(arm.placement)[:, :3, :3]
    return fixed @ (np.eye(3) + skew @ skew), fixed @ skew, -(fixed @ skew @ skew)


def joint_frames(arm: Geometry, q: Array) -> Array:
    """Return each joint's frame in the base's, (poses, n, 4, 4), for `q` of (poses, n)."""
    placement, (still, by_sin, by_cos) = np.asarray(arm.placement), turn_terms(arm)
    sliding_axes = np.asarray(arm.axis) * np.asarray(arm.slides)[:, None]
    frames, angle = np.tile(placement, (len(q), 1, 1, 1)), q[..., None, None]
    frames[..., :3, :3] = still + by_sin * np.sin(angle) + by_cos * np.cos(angle)
    frames[..., :3, 3] += q[..., None] * np.einsum("jab,jb->ja", placement[:, :3, :3], sliding_axes)
    for j in range(1, len(placement)):
        frames[:, j] = frames[:, j - 1] @ frames[:, j]
    return frames
