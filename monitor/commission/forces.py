"""The smallest force that stops the arm, by link and pose.

The monitor itself is asked: a torque is raised on each joint of an arm at rest until it stops.
"""

from dataclasses import dataclass

import numpy as np

from torquewatch.config.calibration import Thresholds
from torquewatch.config.settings import Settings
from torquewatch.monitor.engine import Engine
from torquewatch.monitor.kernel.layout import Cause
from torquewatch.monitor.model import Model
from torquewatch.records import Array, Recording

SETTLING_S = 0.6
# How long each kind of force takes to rise, and is then held.
PUSH_S = (0.06, 0.3)
SQUEEZE_S = (6.0, 0.1)
HALVINGS = 11
# ISO/TS 15066:2016 allows 140 N of clamping on a hand. What takes more counts as unseen.
BLIND_N = 140.0
DIRECTIONS = 400


@dataclass(frozen=True)
class Reach:
    """What stops the arm at the end of one link, in one pose [N]. Infinite is never.

    Attributes:
        blind: along the base's axes, the direction that takes most, if that is over `BLIND_N`.
        blind_share: of all directions.
    """

    best_n: float
    median_n: float
    worst_n: float
    blind: Array | None
    blind_share: float


def half_sphere(count: int) -> Array:
    """Return evenly spread unit vectors, (3, count)."""
    index = np.arange(count)
    z, angle = (index + 0.5) / count, index * np.pi * (3 - np.sqrt(5))
    return np.array([np.sqrt(1 - z * z) * np.cos(angle), np.sqrt(1 - z * z) * np.sin(angle), z])


def stopping_torques(
    model: Model,
    thresholds: Thresholds,
    settings: Settings,
    q: Array,
    period_s: float,
    shape: tuple[float, float],
) -> Array:
    """Return the least torque on each joint alone that is a collision, (n,)."""
    n, (rise_s, held_s) = model.robot.n, shape
    t = np.arange(0, SETTLING_S + rise_s + held_s, period_s)
    level, still = np.clip((t - SETTLING_S) / rise_s, 0, 1), np.zeros((len(t), n))
    holding = model.torque(q, still[0], still[0]).total
    if model.torque_lacks_gravity:
        holding -= model.rigid.regressor(q, still[0], still[0]) @ model.robot.inertial.ravel()
    engine = Engine(model, thresholds, settings, estimate_velocity=False)
    fresh = engine.state_memory.copy()

    def stops(torque: Array) -> bool:
        engine.state_memory[:] = fresh
        causes = []
        pushed = Recording("", t, q + still, still, holding - np.outer(level, torque))
        for _ in engine.feed(pushed, traced=False):
            causes += [event["cause"] for event in engine.take_events()]
        return Cause.COLLISION in causes

    def least(unit: Array) -> float:
        low, high = np.log(unit @ model.robot.torque_scale * np.array([1e-3, 4.0]))
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            low, high = (low, middle) if stops(np.exp(middle) * unit) else (middle, high)
        return float(np.exp(high))

    return np.array(list(map(least, np.eye(n))))


def force_along(model: Model, q: Array, link: int, torques: Array, directions: Array) -> Array:
    """Return the force that stops the arm along each of the directions, (3, count)."""
    shares = np.abs(model.rigid.torque_per_force(q, link) @ directions) / torques[:, None]
    worst = shares.max(axis=0)
    forces: Array = np.where(worst > 1e-5, 1 / np.maximum(worst, 1e-5), np.inf)
    return forces


def reach_of(model: Model, q: Array, link: int, torques: Array) -> Reach:
    per_newton = model.rigid.torque_per_force(q, link) / torques[:, None]
    weakest = np.linalg.svd(np.vstack([per_newton, np.zeros((3, 3))]))[2][-1]
    forces = force_along(
        model, q, link, torques, np.column_stack([half_sphere(DIRECTIONS), weakest])
    )
    return Reach(
        best_n=float(forces.min()),
        median_n=float(np.sort(forces)[len(forces) // 2]),
        worst_n=float(forces.max()),
        blind=weakest * np.sign(weakest[np.abs(weakest).argmax()])
        if forces[-1] > BLIND_N
        else None,
        blind_share=float(np.mean(forces[:-1] > BLIND_N)),
    )


def typical_poses(q: Array, count: int) -> Array:
    """Return the recorded pose nearest the median, then those that differ most from the others."""
    low, high = np.quantile(q, [0.02, 0.98], axis=0)
    usual = q[((q >= low) & (q <= high)).all(axis=1)]
    usual = usual if len(usual) else q
    chosen = [usual[np.linalg.norm(usual - np.median(q, axis=0), axis=1).argmin()]]
    while len(chosen) < count:
        distance = np.min([np.linalg.norm(usual - pose, axis=1) for pose in chosen], axis=0)
        if distance.max() < 0.2:
            break
        chosen.append(usual[distance.argmax()])
    return np.array(chosen)
