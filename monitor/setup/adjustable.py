"""The thresholds that are in force: the settings' own, an operator's set, and a profile on top."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from torquewatch.config.adjustments import Ceilings, narrower
from torquewatch.config.checks import suggest
from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.arm.robot import Robot
from torquewatch.records import Array, Bounds, JointThresholds, ThresholdSet

USUAL_MAX_SCALE = 3.0


def configured_thresholds(
    robot: Robot, settings: Settings, peak_nm: Array | None = None
) -> ThresholdSet:
    """`peak_nm` stands in for the URDF's efforts, on joints that the settings give no limit."""
    limits, peak_nm = settings.limits, robot.effort_limit if peak_nm is None else peak_nm
    _check_names("limits.peak_nm", limits.peak_nm, robot)
    _check_names("limits.continuous_nm", limits.continuous_nm, robot)
    for name, profile in settings.profiles.items():
        _check_names(f"profiles.{name}.joints", profile.joints, robot)
    joints = {
        name: JointThresholds(
            scale=settings.detection.threshold_scale,
            peak_nm=limits.peak_nm.get(name, float(peak) if np.isfinite(peak) else None),
            continuous_nm=limits.continuous_nm.get(name),
        )
        for name, peak in zip(robot.joints, peak_nm, strict=True)
    }
    return ThresholdSet(joints, limits.force_n)


def most_scale(settings: Settings) -> float:
    detection = settings.detection
    return max(detection.max_threshold_scale or USUAL_MAX_SCALE, detection.threshold_scale)


def ceilings_of(
    model: Model, settings: Settings, configured: ThresholdSet, bounds: Bounds | None
) -> Ceilings:
    robot, joints, bounds = model.robot, {}, bounds or Bounds({}, {})
    for name, joint in configured.joints.items():
        # A replay may be given other settings than its run had.
        peak_nm = settings.limits.peak_nm.get(name, bounds.peak_nm.get(name, joint.peak_nm))
        scale = narrower(most_scale(settings), bounds.widening.get(name, 1.0))
        joints[name] = replace(joint, scale=scale, peak_nm=peak_nm)
    return Ceilings(
        joints=joints,
        widening=bounds.widening,
        force_n=configured.force_n,
        payload_kg=settings.limits.payload_kg or round(robot.mass_kg, 1),
        reach_m=round(float(robot.lever_m[0]), 2),
        least_payload_kg=round(model.payload.mass_kg - droppable_kg(model), 3),
    )


def droppable_kg(model: Model) -> float:
    """Return the most that the tip could lose. Calibration may fit a load to any link near it."""
    bare = model.robot.inertial
    return float(bare[-1, 0] + (model.inertial - bare)[model.robot.n // 2 :, 0].clip(0).sum())


def _check_names(key: str, names: Iterable[str], robot: Robot) -> None:
    for name in names:
        if name not in robot.joints:
            raise InputError(key, f"the arm has no joint {name!r}", suggest(name, robot.joints))


def changed_thresholds(
    given: ThresholdSet,
    scale: float | Mapping[str, float] | None,
    peak_nm: Mapping[str, float],
    force_n: float | None,
) -> ThresholdSet:
    scales = (
        scale
        if isinstance(scale, Mapping)
        else dict.fromkeys(given.joints if scale is not None else (), scale or 0.0)
    )
    for name in (scales.keys() | peak_nm.keys()) - given.joints.keys():
        raise InputError(
            "thresholds", f"the arm has no joint {name!r}", suggest(name, given.joints)
        )
    joints = {
        name: replace(
            own, scale=scales.get(name, own.scale), peak_nm=peak_nm.get(name, own.peak_nm)
        )
        for name, own in given.joints.items()
    }
    return ThresholdSet(joints, given.force_n if force_n is None else force_n)
