"""The peak torque limits that apply where the settings give none.

A URDF's effort is a true limit on some arms, and on others only the rated torque, which healthy
motion passes. So it is raised only for a joint whose work has passed it. Such work also shows that
the arm's efforts are ratings, and only then may a declared load raise its limits further.
"""

import numpy as np

from torquewatch.config.calibration import Calibration, Coverage
from torquewatch.monitor.arm.model import Model, shaped
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.arm.statics import gravity_torques
from torquewatch.records import Array

# The same work on another day has taken 1.3 times the torque.
HEADROOM = 1.5
# A limit that rests on the model alone, and on no measured torque, stays within this many efforts.
MOST_EFFORTS = 2.0
# A load must be accelerated as well as held, and it adds friction.
LOAD_FACTOR = 2.0
POSES = 256


def raised_limits(robot: Robot, seen_nm: Array) -> dict[str, float]:
    """Return a limit for each joint whose healthy torque, `seen_nm`, passed its effort."""
    joints = zip(robot.joints, seen_nm, robot.effort_limit, strict=True)
    return {name: _rounded_up(HEADROOM * seen) for name, seen, effort in joints if seen > effort}


def proven_limits(robot: Robot, calibration: Calibration | None) -> Array:
    """Return the efforts, raised where the calibration's healthy motion passed them."""
    stored = (calibration.peak_nm if calibration else None) or {}
    limits = np.array([stored.get(name, 0.0) for name in robot.joints])
    # Release 0.2 also stored a limit where the work had only neared the effort.
    return np.where(limits > HEADROOM * robot.effort_limit, limits, robot.effort_limit)


def peak_limits(model: Model, calibration: Calibration | None, coverage: Coverage) -> Array:
    """Return each joint's limit with the model's declared loads. Infinite is none."""
    robot, effort = model.robot, model.robot.effort_limit
    if calibration is None:
        return effort
    limits = proven_limits(robot, calibration)
    carried = robot.load_parameters(calibration.tool) + robot.load_parameters(calibration.payload)
    added, is_stored = model.loads[-1] - carried, isinstance(calibration.peak_nm, dict)
    if is_stored and not added.any():
        return limits
    then, now = _expected_peaks(model, coverage, added)
    most = np.maximum(limits, MOST_EFFORTS * effort)
    if not is_stored:
        # Release 0.1 stored no limits. The estimate errs high, so nearing the effort is not enough.
        limits = np.where(then > effort, np.minimum(HEADROOM * then, most), effort)
    if not (limits > effort).any():
        return effort
    loaded = np.minimum(HEADROOM * now, limits + LOAD_FACTOR * (now - then))
    # An effort that the same work can keep to with this load may be a true limit.
    limits = np.where((limits > effort) | (now > effort), np.clip(loaded, limits, most), limits)
    return np.array([_rounded_up(a) if a > b else b for a, b in zip(limits, effort, strict=True)])


def spread_poses(low: Array, high: Array, count: int) -> Array:
    """Irrational steps spread them evenly, and alike on every machine."""
    steps = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37][: len(low)])
    return np.asarray(low + (high - low) * (np.outer(np.arange(count), steps) % 1))


def _expected_peaks(model: Model, coverage: Coverage, added: Array) -> tuple[Array, Array]:
    """Return the most torque that the covered motion takes, without and with an added load."""
    n = model.robot.n
    low, high, backward, forward, inertial = (
        shaped(getattr(coverage, name), name, n)
        for name in (
            "position_min",
            "position_max",
            "speed_backward",
            "speed_forward",
            "inertial_torque",
        )
    )
    q = spread_poses(low, high, POSES)
    unloaded = model.inertial.copy()
    unloaded[-1] -= added

    def peak(links: Array) -> Array:
        gravity = gravity_torques(model.robot, links, model.gravity_m_s2, q)
        moving = [
            gravity + model.sliding_friction(dq + 0 * q, gravity) for dq in (-backward, forward)
        ]
        return np.asarray(np.abs(moving).max(axis=(0, 1)) + inertial)

    return peak(unloaded), peak(model.inertial)


def _rounded_up(limit: float) -> float:
    return float(np.ceil(round(10 * limit, 6)) / 10)
