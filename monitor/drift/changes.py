"""Names what some minutes of readings show to have changed since the calibration."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from msgspec import Struct

from torquewatch.config.calibration import Calibration
from torquewatch.config.settings import Settings
from torquewatch.monitor.drift.fit import NOTABLE, fit
from torquewatch.monitor.drift.offsets import LEAST_POSES, moved_zeros, poses_of
from torquewatch.monitor.drift.readings import Reading, Readings
from torquewatch.monitor.drift.zeros import Reaching, most_zeros, own_zeros, set_zeros
from torquewatch.records import Array, Mask

# Healthy arms, real and simulated, stay under these: in the median of their joints, and in each.
WORN_ARM, WORN_JOINT, LEAST_JOINTS = 0.125, 0.28, 3
# Ordinary work passes what calibration saw for moments. Beyond the second, the model is not judged.
NEW_SHARE, UNJUDGED_SHARE, LEAST_READINGS = 0.15, 0.3, 60
# A joint is faster than in calibration beyond this factor and this noise.
FASTER, FASTER_RAD_S = 1.1, 0.05


class Kind(StrEnum):
    WEAR = "wear"
    OFFSET = "offset"
    LOAD = "load"
    NEW_MOTION = "new_motion"
    MARGIN = "margin"
    SLOW_HALT = "slow_halt"


class Change(Struct, frozen=True):
    """`amount` is a share for wear, new motion and a margin, and otherwise in N m, kg or s."""

    code: Kind
    message: str
    amount: float
    joint: str | None = None
    tool_m: tuple[float, float, float] | None = None


@dataclass(frozen=True)
class Survey:
    """
    Attributes:
        friction: (n,), as in `Fit`.
        fits: whether the calibrated model, with these changes, explains the torques.
        changes: all but wear, which one log and many days judge differently.
        zeroing: (n,), what may be added to the zeros now.
        refusal: why nothing may, if so.
    """

    friction: Array
    new_share: float
    fits: bool
    changes: list[Change]
    zeroing: Array
    refusal: str | None


def survey(
    readings: Sequence[Reading], arm: Reaching, calibration: Calibration, settings: Settings
) -> Survey:
    seen, joints = Readings.of([one.row for one in readings]), calibration.joints
    found, poses = fit(seen, arm, np.array(calibration.gravity_m_s2)), poses_of(seen.q)
    is_new = _is_faster(seen.dq, calibration) | [one.is_new_motion for one in readings]
    new_share, changes = float(is_new.mean()), []
    if new_share >= NEW_SHARE and len(readings) >= LEAST_READINGS:
        text = (
            f"For {new_share:.0%} of the time the arm moves in a way that calibration did not see. "
            "There it is less sensitive, or stops for its own work. Calibrate again on this work."
        )
        changes.append(Change(Kind.NEW_MOTION, text, new_share))
    is_judged = new_share < UNJUDGED_SHARE
    is_loaded = found.load_share >= NOTABLE and len(poses) >= LEAST_POSES
    if is_judged and is_loaded:
        word = "heavier" if found.load_kg > 0 else "lighter"
        text = (
            f"The tool is {abs(found.load_kg):.2f} kg {word} than the model has it, or its centre "
            "has moved. Declare the load as it is now."
        )
        changes.append(Change(Kind.LOAD, text, round(found.load_kg, 2)))

    moved, refusal = moved_zeros(seen, found, poses, arm, joints)
    # Whoever moves the arm about to zero it leaves the path, and the model holds there too.
    is_known = np.mean([one.is_unseen for one in readings]) < UNJUDGED_SHARE
    moved, lean = moved & is_known, refusal
    offset = moved * found.offset.round(2)
    in_all = offset + own_zeros(calibration) + set_zeros(settings, calibration)
    beyond = moved & (np.abs(in_all) > (most := most_zeros(arm)))
    for j in np.flatnonzero(moved):
        unit = "N" if joints[j] in calibration.sliding_joints else "Nm"
        text = (
            f"The torque of {joints[j]} reads {abs(offset[j]):.2f} {unit} too "
            f"{'high' if offset[j] > 0 else 'low'}, alike in {len(poses)} poses: its sensor's zero "
            f"{'may have' if lean else 'has'} moved. "
        )
        if beyond[j]:
            text = refusal = (
                f"{text}It can be zeroed by at most {most[j]:.2f} {unit} in all. Check the sensor, "
                "and calibrate again."
            )
        else:
            text += lean or "Zero it."
        changes.append(Change(Kind.OFFSET, text, float(offset[j]), joints[j]))
    if not is_known:
        refusal = "Calibration did not see this motion, so the zeros cannot be judged by it."
    elif is_loaded:
        refusal = "The load differs from the model's. Declare it first."
    # A load adds friction of its own.
    friction = found.friction + (0.0 if is_judged and not is_loaded else np.nan)
    errors = np.abs(found.left - offset) / (found.threshold + found.blur)
    fits = bool(np.median(errors, axis=0).max() <= NOTABLE)
    return Survey(friction, new_share, fits, changes, offset * (not refusal), refusal)


def _is_faster(dq: Array, calibration: Calibration) -> Mask:
    """The monitor calls motion unseen only once it has had to widen a threshold by much."""
    seen = calibration.with_estimated_velocity.thresholds.coverage
    covered = np.where(dq > 0, seen.speed_forward, seen.speed_backward)
    return np.asarray((np.abs(dq) > FASTER * covered + FASTER_RAD_S).any(axis=1))


def worn(friction: Array) -> Mask:
    """One joint's figure is less sure than what most joints have in common."""
    told = friction[np.isfinite(friction)]
    is_general = len(told) >= LEAST_JOINTS and np.median(told) >= WORN_ARM
    return friction >= (WORN_ARM if is_general else WORN_JOINT)


def wear(friction: Array, which: Mask, joints: Sequence[str], since: str) -> Iterator[Change]:
    for j in np.flatnonzero(which).tolist():
        share = round(float(friction[j]), 3)
        text = (
            f"The friction of {joints[j]} is {abs(share):.0%} {'higher' if share > 0 else 'lower'} "
            f"than {since}, and warmth does not explain it. Have the joint looked at, and then "
            "calibrate again."
        )
        yield Change(Kind.WEAR, text, share, joints[j])
