"""How good a calibration is: its accuracy, and what to be wary of."""

from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
from scipy.signal import lfilter

from torquewatch.config.calibration import Thresholds
from torquewatch.config.calibration_report import Accuracy, Touch
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.commission.calibrate.thresholds import MAX_MARGIN, Pair
from torquewatch.monitor.commission.fitting.stretches import Stretch, Survey
from torquewatch.monitor.kernel.detect.features import Feature
from torquewatch.monitor.kernel.intake.constants import FROZEN_S
from torquewatch.monitor.setup.defaults import default_thresholds
from torquewatch.records import Array, Mask

# About the observer's own bandwidth, on bins of 10 ms.
SMOOTHING_POLE = 0.6
NEGLIGIBLE_SHARE = 0.002
SHORT_S = 60.0
POOR_SHARE = 0.05
NEAR_SHARE = 0.9
MUCH_DOUBT = 0.4


def accuracy(pairs: Sequence[Pair]) -> Accuracy:
    """Return the error of each pair's model on its fold. NMAE is per mean absolute torque."""
    errors, torques = [], []
    for fold, model in pairs:
        for stretch in fold:
            seen = stretch.trace(model, default_thresholds(model.robot), "dt", "tau", "predicted")
            dt = stretch.bins(seen["dt"])
            if not len(dt):
                continue
            miss = stretch.bins(seen["tau"] - seen["predicted"])
            binned = np.einsum("bs,bsj->bj", dt, miss) / max(dt.sum(axis=1).mean(), 1e-12)
            errors.append(lfilter([1 - SMOOTHING_POLE], [1, -SMOOTHING_POLE], binned, axis=0))
            torques.append(stretch.bins(seen["tau"]).mean(axis=1))
    error, torque = np.concatenate(errors), np.concatenate(torques)
    typical = np.maximum(np.abs(torque).mean(axis=0), 1e-3)
    return Accuracy(
        rms_nm=np.sqrt(np.mean(error**2, axis=0)).tolist(),
        nmae=(np.abs(error).mean(axis=0) / typical).tolist(),
    )


def allowed_error(stretches: Sequence[Stretch], model: Model, thresholds: Thresholds) -> Array:
    """Return the typical learned threshold of the quick bands, before floors, (2, n)."""
    traces = ((one, one.trace(model, thresholds, "features")["features"]) for one in stretches)
    features = np.median(np.concatenate([one.bins(seen)[:, -1] for one, seen in traces]), axis=0)
    errors = np.full((2, model.robot.n), NEGLIGIBLE_SHARE * model.robot.torque_scale)
    for row, band in enumerate(("hit", "push")):
        for name, slopes in thresholds.bands[band].slopes.items():
            errors[row] += features[Feature[name.upper()]] * slopes
    return errors


def fits_poorly(after: Accuracy, thresholds: Thresholds, robot: Robot) -> Mask:
    """A joint that mostly stands errs by its stiction, which the least threshold allows for."""
    least = thresholds.bands["steady"].collision_floor
    return np.asarray(np.array(after.rms_nm) > np.maximum(POOR_SHARE * robot.torque_scale, least))


def is_uneven(thresholds: Thresholds) -> bool:
    """Whether some part of the data has errors that the rest gives no hint of."""
    return any(tuning.margin >= MAX_MARGIN for tuning in thresholds.bands.values())


def warnings_on_data(surveys: Sequence[Survey], robot: Robot) -> list[str]:
    warnings = []
    if (usable_s := sum(one.usable_s for one in surveys)) < SHORT_S:
        warnings.append(
            f"Only {usable_s:.0f} s of usable data. Rare errors may be missing from it; "
            "a few minutes of the arm's real work give safer margins."
        )
    for one in surveys:
        name = one.recording.name
        if one.faulty_samples:
            warnings.append(
                f"{name}: {one.faulty_samples} samples at or just after faults were left out. "
                "`torquewatch replay` lists the faults."
            )
        for j in np.flatnonzero(one.longest_unchanged_s >= FROZEN_S):
            warnings.append(
                f"{name}: {robot.joints[j]} read the same for {one.longest_unchanged_s[j]:.1f} s "
                "on a moving arm. That is taken as normal; if it is not, record again."
            )
    return warnings


def warnings_on_limits(
    seen_nm: Array, raised: Mapping[str, float], given: Mapping[str, float], robot: Robot
) -> list[str]:
    """Say which peak limits were `raised`, and which are tight: those `given`, or the efforts."""
    warnings = []
    for j, name in enumerate(robot.joints):
        unit = robot.unit(j)
        limit = given.get(name, robot.effort_limit[j])
        reached = (
            f"{name} reached {seen_nm[j]:.1f} {unit}, which "
            f"{'passes' if seen_nm[j] > limit else 'nears'}"
        )
        if name in given and seen_nm[j] > NEAR_SHARE * limit:
            warnings.append(
                f"{reached} its limits.peak_nm of {limit:g} {unit}. That limit stays as it is, "
                "so expect stops unless you raise it."
            )
        elif name in raised and name not in given:
            warnings.append(
                f"{reached} the URDF's effort limit of {limit:g} {unit}. That is often only the "
                f"rated torque, so its peak limit is now {raised[name]:g} {unit}. "
                "Set limits.peak_nm to choose another."
            )
        elif seen_nm[j] > NEAR_SHARE * limit:
            warnings.append(
                f"{reached} the URDF's effort limit of {limit:g} {unit}. That stays its peak "
                "limit, so expect stops if the work gets harder. If it is only the rated torque, "
                "set limits.peak_nm to the maker's peak torque."
            )
    return warnings


def warnings_on_fit(thresholds: Thresholds, after: Accuracy, robot: Robot) -> list[str]:
    def names(chosen: np.ndarray) -> str:
        return ", ".join(np.array(robot.joints)[chosen])

    warnings = []
    if (still := ~np.array(thresholds.coverage.moved)).any():
        warnings.append(
            f"{names(still)} did not move, so their friction is unknown. Their thresholds widen "
            "once they move, but a start may stop the arm. Calibrate on the motion it will make."
        )
    if (poor := fits_poorly(after, thresholds, robot)).any():
        warnings.append(
            f"The model fits {names(poor)} poorly, so thresholds are wide. "
            "Check the sign, unit and order of the joints, and the direction of gravity."
        )
    if is_uneven(thresholds):
        warnings.append(
            "Parts of the data differ so much from the rest that the margins could not be "
            "validated. Record more of each kind of motion."
        )
    return warnings


def warnings_on_touches(touches: Sequence[Touch], usable_s: float) -> list[str]:
    warnings = []
    for name, own in groupby(touches, key=lambda touch: touch.recording):
        times = ", ".join(f"at {one.start_s:.1f} to {one.end_s:.1f} s" for one in own)
        warnings.append(f"{name}: left out what looks like a contact {times}.")
    if (share := doubt_share(touches, usable_s)) > MUCH_DOUBT:
        warnings.append(
            f"{share:.0%} of the data looks like contact, so the rest is in doubt too. "
            "Make a new recording in which nothing touches the arm."
        )
    return warnings


def doubt_share(touches: Sequence[Touch], usable_s: float) -> float:
    touched_s = sum(touch.end_s - touch.start_s for touch in touches)
    return touched_s / (touched_s + usable_s)
