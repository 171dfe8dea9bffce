"""Which touches in a calibration are the work's own: the tool presses there on each visit."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from torquewatch.config.calibration_report import Touch
from torquewatch.config.calibration_work import PressStation, Region
from torquewatch.config.settings import ForceBounds, Vector
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.calibrate.motion import describe_motion
from torquewatch.monitor.commission.calibrate.places import (
    at_places,
    grouped,
    inside,
    region_around,
    runs,
)
from torquewatch.monitor.commission.calibrate.touches import labelled
from torquewatch.monitor.commission.fitting.identify import identify
from torquewatch.monitor.commission.fitting.stretches import BIN_S, Stretch, deal, survey
from torquewatch.monitor.kernel.motion import MOVING_RAD_S
from torquewatch.monitor.setup.defaults import default_thresholds
from torquewatch.records import Array, Mask, Recording

LEAST_SEEN = 3
LEAST_SHARE = 0.5
# A light press is taken for a touch on only some visits. The others count if the arm all but stops
# there, and they show this share of the same force.
FAINT_SHARE = 0.5
MARGIN_RAD = 0.04
SMOOTHING_S = 0.15
STEP_S = 0.05
# The point that presses is looked for this far along the tip link's z axis, in shares of the reach.
TOOL_SHARES = np.linspace(0.0, 0.3, 7)
CLEARLY_BETTER = 0.5
ROUNDS, RIDGE_SHARE = 30, 1e-3
# A force at the tool must explain this much of the touches, and point one way within this cosine.
EXPLAINED_SHARE = 0.75
SAME_WAY = 0.8
# Bounds lie this far beyond what was seen, and further by a share of the usual force.
BOUND_SIGMAS, HEADROOM, SPARE_SHARE = 2.0, 1.1, 0.08


@dataclass(frozen=True)
class _Pressing:
    """Moments at one place. Torques are in deviations of their noise.

    Attributes:
        slack: how much of the residual stiction could be.
        wrenches: (moments, n, 6), the torque per force and moment at the tip, along its axes.
    """

    residual: Array
    slack: Array
    wrenches: Array

    def beyond_stiction(self, torque: Array) -> Array:
        return np.asarray(torque - torque.clip(-self.slack, self.slack))

    def levers(self, at_m: Array) -> Array:
        return np.asarray(self.wrenches[:, :, :3] + np.cross(self.wrenches[:, :, 3:], at_m))

    def least_forces(self, at_m: Array) -> tuple[Array, Array]:
        """Return the least force at this point that each moment needs, and the chi-square left."""
        lever, force = self.levers(at_m), np.zeros((len(self.residual), 3))
        normal = lever.transpose(0, 2, 1) @ lever
        ridge = RIDGE_SHARE * np.trace(normal, axis1=1, axis2=2)[:, None, None] * np.eye(3)
        inverse = np.linalg.solve(normal + ridge, lever.transpose(0, 2, 1))
        for _ in range(ROUNDS):
            explained = np.einsum("mna,ma->mn", lever, force)
            left = self.beyond_stiction(self.residual - explained)
            force = np.einsum("man,mn->ma", inverse, explained + left)
        return force, (left**2).sum(axis=1)


@dataclass(frozen=True)
class _Candidate:
    """`visits` are rows of a recording, by its index. The masks have a value for each."""

    region: Region
    visits: list[tuple[int, slice]]
    touched: Mask
    may_press: Mask


def find_presses(
    recordings: Sequence[Recording], touches: Sequence[Touch], nominal: Model, likely_m: Vector
) -> list[PressStation]:
    """`likely_m` is the point of the tool that presses, unless the torques clearly disagree."""
    by_name = {recording.name: recording for recording in recordings}
    poses = [
        log.q[(log.t >= touch.start_s) & (log.t <= touch.end_s)]
        for touch in touches
        for log in [by_name[touch.recording]]
    ]
    if not poses:
        return []
    middles, candidates = np.array([q[len(q) // 2] for q in poses]), []
    for group in grouped(nominal, middles):
        region = _region([poses[k] for k in group], nominal)
        visits = _visits(recordings, region, nominal)
        touched = np.array(
            [
                any(_overlaps(touches[k], recordings[index], rows) for k in group)
                for index, rows in visits
            ]
        )
        halts = np.array([_halts(recordings[index][rows]) for index, rows in visits])
        if touched.any() and _is_usual(touched | halts):
            candidates.append(_Candidate(region, visits, touched, touched | halts))
    if not candidates:
        return []
    left_out = [at_places(log, [one.region for one in candidates], nominal) for log in recordings]
    seen_by_log, model = _residuals(labelled(left_out, touches), nominal)
    stations = (_station(candidate, seen_by_log, model, likely_m) for candidate in candidates)
    return [station for station in stations if station]


def _is_usual(on_visit: Mask) -> bool:
    return bool(on_visit.sum() >= max(LEAST_SEEN, LEAST_SHARE * len(on_visit)))


def _halts(visit: Recording) -> bool:
    later = np.searchsorted(visit.t, visit.t + SMOOTHING_S)
    has_later = later < len(visit)
    travel = np.abs(visit.q[later[has_later]] - visit.q[has_later]).max(axis=1)
    return bool((travel < MOVING_RAD_S * SMOOTHING_S).any())


def _region(poses: list[Array], model: Model) -> Region:
    """A stray touch that began here and went on elsewhere must not widen the place."""
    sizes = np.array([np.ptp(q, axis=0).max() for q in poses])
    usual = [
        q for q, size in zip(poses, sizes, strict=True) if size <= 2 * np.median(sizes) + MARGIN_RAD
    ]
    return region_around(model, np.vstack(usual), MARGIN_RAD)


def _visits(
    recordings: Sequence[Recording], region: Region, model: Model
) -> list[tuple[int, slice]]:
    return [
        (index, rows)
        for index, recording in enumerate(recordings)
        for rows in runs(inside(model, region, recording.q))
        # An arm that never leaves has not come here to press.
        if rows.start > 0 or rows.stop < len(recording)
    ]


def _overlaps(touch: Touch, log: Recording, rows: slice) -> bool:
    first_s, last_s = log.t[rows][[0, -1]]
    return bool(touch.recording == log.name and touch.start_s <= last_s and touch.end_s >= first_s)


def _residuals(
    recordings: Sequence[Recording], nominal: Model
) -> tuple[list[dict[str, Array]], Model]:
    """Return each recording's pose, residual and noise, under a model of the untouched motion."""
    estimate_velocity = any(recording.dq is None for recording in recordings)
    surveys = survey(recordings, nominal, estimate_velocity)
    folds = deal(surveys, estimate_velocity)
    halves = [[one for fold in folds[half::2] for one in fold] for half in range(2)]
    motion = describe_motion(halves[0] + halves[1], nominal)
    model, _ = identify(
        halves, replace(nominal, velocity_noise=motion.velocity_noise), motion.moved
    )
    traces = []
    for one in surveys:
        whole = Stretch(one.recording, one.usable, one.stride, estimate_velocity)
        seen = whole.trace(
            model, default_thresholds(model.robot), "q", "centred", "slack", "external"
        )
        size = round(SMOOTHING_S / BIN_S) * one.stride
        for name in ("centred", "slack"):
            seen[name] = ndimage.uniform_filter1d(np.nan_to_num(seen[name]), size, 0)
        usual = seen["external"][one.usable] if one.usable.any() else seen["external"]
        seen["noise"] = (
            np.maximum(usual.std(axis=0), 1e-3 * model.robot.torque_scale) + 0 * seen["q"]
        )
        traces.append(seen | {"step": np.array(round(STEP_S / BIN_S) * one.stride)})
    return traces, model


def _station(
    candidate: _Candidate,
    traces: list[dict[str, Array]],
    model: Model,
    likely_m: Vector,
) -> PressStation | None:
    parts = [
        {
            name: traces[k][name][rows][:: int(traces[k]["step"])]
            for name in ("q", "centred", "slack", "noise")
        }
        for k, rows in candidate.visits
    ]
    q, residual, slack, noise = (np.vstack([part[name] for part in parts]) for name in parts[0])
    wrenches = np.array([model.rigid.torque_per_tip_wrench(pose) for pose in q])
    pressing = _Pressing(residual / noise, slack / noise, wrenches / noise[:, :, None])
    size = (pressing.beyond_stiction(pressing.residual) ** 2).sum(axis=1)
    each_visit = list(
        itertools.starmap(slice, itertools.pairwise(np.cumsum([0, *(len(p["q"]) for p in parts)])))
    )
    peaks = np.array([rows.start + size[rows].argmax() for rows in each_visit])
    at_m = _point(pressing, model, likely_m)
    force, left = pressing.least_forces(at_m)
    found = np.median(force[peaks[candidate.touched]], axis=0)
    along = force[peaks] @ found / max(np.linalg.norm(found), 1e-9)
    least_n = FAINT_SHARE * np.linalg.norm(found) * ~candidate.touched
    pressed = candidate.may_press & (along > SAME_WAY * np.linalg.norm(force[peaks], axis=1))
    pressed &= along > least_n
    if not _is_usual(pressed) or pressed[candidate.touched].mean() < SAME_WAY:
        return None
    peaks = peaks[pressed]
    if np.median(left[peaks] / size[peaks]) > 1 - EXPLAINED_SHARE:
        return None
    usual = np.median(force[peaks], axis=0)
    # One visit's extremes may be a person's doing, so the bounds come from the usual ones.
    extremes = [(force[rows].min(axis=0), force[rows].max(axis=0)) for rows in each_visit]
    by_visit = np.array(extremes)[pressed]
    middle = np.median(by_visit, axis=0)
    spread = BOUND_SIGMAS * 1.5 * np.median(np.abs(by_visit - middle), axis=0)
    spare = SPARE_SHARE * np.linalg.norm(usual)
    low = HEADROOM * np.minimum(middle[0] - spread[0], 0.0) - spare
    high = HEADROOM * np.maximum(middle[1] + spread[1], 0.0) + spare
    x, y, z = zip(low.round(1).tolist(), high.round(1).tolist(), strict=True)
    return PressStation(
        region=candidate.region,
        seen=int(pressed.sum()),
        visits=len(pressed),
        at_m=_vector(at_m.round(3)),
        usual_n=_vector(usual.round(1)),
        expect_n=ForceBounds(x=x, y=y, z=z),
    )


def _point(pressing: _Pressing, model: Model, likely_m: Vector) -> Array:
    """Nothing shows how far out a force along the tool's axis acts, so the likely points lead."""
    likely = [np.array(likely_m), np.array([0.0, 0.0, likely_m[2]])]
    points = [*likely, *np.outer(TOOL_SHARES * model.robot.lever_m[0], [0.0, 0.0, 1.0])]
    misfits = np.array([pressing.least_forces(point)[1].sum() for point in points])
    misfits[: len(likely)] *= CLEARLY_BETTER
    return points[int(misfits.argmin())]


def _vector(values: Array) -> Vector:
    x, y, z = values.tolist()
    return x, y, z
