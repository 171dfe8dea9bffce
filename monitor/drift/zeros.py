"""The zeros of torque sensors, as set beside a calibration or within it, and their bound."""

from collections.abc import Sequence
from typing import Protocol

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from torquewatch.config.calibration import Calibration, Tuning
from torquewatch.config.checks import suggest
from torquewatch.config.settings import Settings
from torquewatch.digests import sha256_of
from torquewatch.errors import InputError
from torquewatch.kinematics import Geometry
from torquewatch.records import Array

# Its key among a calibration's drive terms. It is kept apart, so that the bound is on the sum.
ZERO = "zero"
# All zeroing of a joint since the fit is at most what this force makes at its longest lever.
MOST_N, LEAST_LEVER_M = 10.0, 0.1


class Reaching(Geometry, Protocol):
    @property
    def tip_in_last(self) -> ArrayLike: ...


class Named(Reaching, Protocol):
    @property
    def joints(self) -> Sequence[str]: ...


def most_zeros(arm: Reaching) -> Array:
    """Return each joint's bound [N m or N]."""
    steps = [*np.asarray(arm.placement)[1:, :3, 3], np.asarray(arm.tip_in_last)[:3, 3]]
    levers_m = np.cumsum(np.linalg.norm(steps, axis=1)[::-1])[::-1].clip(LEAST_LEVER_M)
    most: Array = MOST_N * np.where(np.asarray(arm.slides), 1.0, levers_m)
    return most


def check_zeros(zeros: Array, arm: Named) -> None:
    for name, zero, most in zip(arm.joints, zeros, most_zeros(arm), strict=True):
        if abs(zero) > most:
            cause = f"{name} is zeroed by {zero:.3g} in all, and its bound is {most:.3g}"
            raise InputError("zeros.torque_nm", cause, "Check the sensor, and calibrate again")


def fit_of(calibration: Calibration) -> str:
    """Return a name for its fitted model, which teaching and zeroing leave as it is."""
    inertial = calibration.with_estimated_velocity.dynamics.inertial
    return sha256_of(msgspec.json.encode(inertial))[:8]


def set_zeros(settings: Settings, calibration: Calibration) -> Array:
    """Another fit has learned the zeros for itself, so those of the settings do not apply to it."""
    given, joints = settings.zeros, calibration.joints
    for name in given.torque_nm.keys() - set(joints):
        raise InputError("zeros.torque_nm", f"the arm has no joint {name!r}", suggest(name, joints))
    if given.torque_nm and not given.fit:
        remedy = "Take the whole table from `torquewatch doctor --calibration`"
        raise InputError("zeros.fit", "it is missing", remedy)
    applies = bool(given.torque_nm) and given.fit == fit_of(calibration)
    return np.array([applies * given.torque_nm.get(name, 0.0) for name in joints])


def own_zeros(calibration: Calibration) -> Array:
    drive = calibration.with_estimated_velocity.dynamics.drive
    return np.array(drive.get(ZERO, [0.0] * len(calibration.joints)))


def zeroed(calibration: Calibration, more: Array) -> Calibration:
    zeros = (own_zeros(calibration) + more).round(4).tolist()

    def changed(tuning: Tuning) -> Tuning:
        drive = tuning.dynamics.drive | {ZERO: zeros}
        return replace(tuning, dynamics=replace(tuning.dynamics, drive=drive))

    measured = calibration.with_measured_velocity
    return replace(
        calibration,
        with_measured_velocity=measured and changed(measured),
        with_estimated_velocity=changed(calibration.with_estimated_velocity),
    )
