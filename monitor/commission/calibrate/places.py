"""Boxes of joint positions around where something happened."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from torquewatch.config.calibration_work import Region
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.kernel.motion import SLIDE_M_PER_RAD
from torquewatch.records import Array, Mask, Recording

# Poses that differ by less than this in every joint are one place.
SAME_PLACE_RAD = 0.1


def per_rad(model: Model) -> Array:
    return np.where(model.robot.slides, SLIDE_M_PER_RAD, 1.0)


def offsets(model: Model, q: Array, centre: Array) -> Array:
    offset = q - centre
    return np.where(model.robot.wraps, (offset + np.pi) % (2 * np.pi) - np.pi, offset)


def grouped(model: Model, poses: Array) -> list[np.ndarray]:
    """Return the indices of the poses, by place."""
    tree = KDTree(offsets(model, poses, poses[0]) / per_rad(model))
    near = tree.sparse_distance_matrix(tree, SAME_PLACE_RAD, np.inf, output_type="coo_matrix")
    near.data[:] = 1.0
    count, label = connected_components(near, directed=False)
    return [np.flatnonzero(label == k) for k in range(count)]


def region_around(model: Model, poses: Array, margin_rad: float, sampled: bool = False) -> Region:
    """Poses that are only `sampled` from an area fall short of its edges, the more if few."""
    around = offsets(model, poses, poses[0])
    low, high = around.min(axis=0), around.max(axis=0)
    centre, reach = poses[0] + (low + high) / 2, (high - low) / 2 + margin_rad * per_rad(model)
    reach += sampled * (high - low) / np.sqrt(len(poses))
    x, y, z = model.rigid.link_ends(centre)[-1].round(3).tolist()
    return Region(centre=centre.round(4).tolist(), reach=reach.round(4).tolist(), tip_m=(x, y, z))


def inside(model: Model, region: Region, q: Array) -> Mask:
    return np.asarray((np.abs(offsets(model, q, np.array(region.centre))) <= region.reach).all(1))


def marked(recording: Recording, rows: Mask) -> Recording:
    """Return the recording with these rows left out of any fit, as a contact is."""
    if not rows.any():
        return recording
    return replace(
        recording, contact=rows if recording.contact is None else rows | recording.contact
    )


def runs(mask: Mask) -> list[slice]:
    return [rows for (rows,) in ndimage.find_objects(ndimage.label(mask)[0])] if mask.any() else []
