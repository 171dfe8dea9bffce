"""The smallest force that stops the arm, by link and pose. Every such figure comes from here.

The monitor itself is asked: a torque is added to one joint's samples, and raised until it stops.
A force stops the arm when it puts that much on any joint.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from torquewatch.config.calibration import Thresholds
from torquewatch.config.calibration_report import Sensitivity
from torquewatch.config.settings import DetectionSettings, Settings
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.build.engine import Engine
from torquewatch.monitor.commission.fitting.stretches import Stretch
from torquewatch.monitor.permit.causes import Cause
from torquewatch.monitor.permit.events import is_open
from torquewatch.monitor.setup.packing import packed_setup
from torquewatch.records import Array, Recording

LEAD_IN_S = 1.2
# How long each kind of force takes to rise, and is then held.
PUSH_S = (0.06, 0.2)
SQUEEZE_S = (6.0, 0.1)
# A squeeze is so slow that this is as good as any faster stream.
SQUEEZE_PERIOD_S = 0.02
# The torque is sought between these shares of the joint's scale, to within 2 %.
SOUGHT_SHARES = (0.004, 4.0)
HALVINGS = 8
# A push is tried for every few seconds of data, within these counts.
SECONDS_A_PUSH, FEWEST_PUSHES, MOST_PUSHES = 4.0, 3, 41
USUAL_CEILING_N = DetectionSettings().ceiling_n
NEVER_N = 5000.0
DIRECTIONS = 300


@dataclass(frozen=True)
class Trial:
    """The least torque on each joint alone that is a collision in one pose.

    Attributes:
        torques: (2, n), forward and back.
        ceiling_n: the one that it was made under. A force that takes more counts as unseen.
    """

    q: Array
    torques: Array
    ceiling_n: float


@dataclass(frozen=True)
class Reach:
    """What stops the arm at the end of one link, in one pose [N]. Infinite is never.

    Attributes:
        blind: along the base's axes, the direction that takes most, if that is over the ceiling.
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


def at_rest(model: Model, q: Array, seconds: float, period_s: float) -> Recording:
    t = np.arange(0, LEAD_IN_S + seconds, period_s)
    still = np.zeros((len(t), len(q)))
    holding = model.torque(q, still[0], still[0]).total
    holding -= model.rigid.regressor(q, still[0], still[0]) @ model.omitted.ravel()
    return Recording("at rest", t, q + still, still, holding + still)


def push_trials(
    stretches: Sequence[Stretch], model: Model, thresholds: Thresholds, ceiling_n: float
) -> list[Trial]:
    """Try a push at even intervals of the usable data. The most sensitive moment comes first."""
    starts = [_unbroken_starts(stretch) for stretch in stretches]
    usable_s = sum(one.usable.sum() * _period_s(one.recording) for one in stretches)
    count = int(np.clip(usable_s / SECONDS_A_PUSH, FEWEST_PUSHES, MOST_PUSHES))
    chosen = ((np.arange(count) + 0.5) / count * sum(map(len, starts))).astype(int)
    trials = []
    for stretch, rows in zip(stretches, starts, strict=True):
        own, chosen = rows[chosen[chosen < len(rows)]], chosen[chosen >= len(rows)] - len(rows)
        log, size = stretch.recording, _push_rows(stretch.recording)
        engine, fed = _engine(model, thresholds, stretch.estimate_velocity, ceiling_n), 0
        for start in own:
            _collides(engine, log[fed:start])
            fed = start
            if not is_open(engine.state.events, Cause.COLLISION):
                trials.append(_try(engine, model, log[start : start + size], PUSH_S[0]))
    if not trials:
        # The data is in pieces shorter than a push, so the arm is taken to rest in a pose of it.
        first = stretches[0]
        q, period_s = first.recording.q[first.usable][0], _period_s(first.recording)
        motion = at_rest(model, q, sum(PUSH_S), period_s)
        trials = [
            trial_after(motion, PUSH_S, model, thresholds, first.estimate_velocity, ceiling_n)
        ]
    return sorted(trials, key=lambda trial: reach_of(model, trial).median_n)


def squeeze_trial(
    q: Array,
    model: Model,
    thresholds: Thresholds,
    estimate_velocity: bool,
    ceiling_n: float = USUAL_CEILING_N,
) -> Trial:
    """It is tried at rest, where it must overcome stiction too."""
    motion = at_rest(model, q, sum(SQUEEZE_S), SQUEEZE_PERIOD_S)
    return trial_after(motion, SQUEEZE_S, model, thresholds, estimate_velocity, ceiling_n)


def trial_after(
    motion: Recording,
    shape: tuple[float, float],
    model: Model,
    thresholds: Thresholds,
    estimate_velocity: bool,
    ceiling_n: float = USUAL_CEILING_N,
) -> Trial:
    """Try a force at the end of a motion."""
    engine = _engine(model, thresholds, estimate_velocity, ceiling_n)
    is_touched = motion.t > motion.t[-1] - sum(shape)
    _collides(engine, motion[~is_touched])
    return _try(engine, model, motion[is_touched], shape[0])


def sensitivity(
    stretches: Sequence[Stretch], model: Model, thresholds: Thresholds, ceiling_n: float
) -> Sensitivity:
    """Return what stops the arm at the median moment of a motion, in the median direction."""
    pushes = push_trials(stretches, model, thresholds, ceiling_n)
    typical = pushes[len(pushes) // 2]
    squeeze = squeeze_trial(typical.q, model, thresholds, stretches[0].estimate_velocity, ceiling_n)
    return Sensitivity(
        sudden_nm=np.median([one.torques for one in pushes], axis=(0, 1)).tolist(),
        steady_nm=squeeze.torques.mean(axis=0).tolist(),
        sudden_at_tool_n=min(reach_of(model, typical).median_n, NEVER_N),
        steady_at_tool_n=min(reach_of(model, squeeze).median_n, NEVER_N),
    )


def force_along(model: Model, trial: Trial, link: int, directions: Array) -> Array:
    """Return the force that stops the arm along each of the directions, (3, count)."""
    per_newton, torques = model.rigid.torque_per_force(trial.q, link) @ directions, trial.torques
    worst = np.maximum(per_newton / torques[0, :, None], -per_newton / torques[1, :, None]).max(0)
    forces: Array = np.where(worst > 1e-5, 1 / np.maximum(worst, 1e-5), np.inf)
    return forces


def reach_of(model: Model, trial: Trial, link: int = -1) -> Reach:
    per_newton = model.rigid.torque_per_force(trial.q, link) / trial.torques.mean(axis=0)[:, None]
    weakest, half = np.linalg.svd(per_newton)[2][-1], half_sphere(DIRECTIONS)
    weakest *= np.sign(weakest[np.abs(weakest).argmax()])
    forces = force_along(model, trial, link, np.column_stack([half, -half, weakest, -weakest]))
    return Reach(
        best_n=float(forces.min()),
        median_n=float(np.sort(forces)[len(forces) // 2]),
        worst_n=float(forces.max()),
        blind=weakest if forces.max() > trial.ceiling_n else None,
        blind_share=float(np.mean(forces[:-2] > trial.ceiling_n)),
    )


def _engine(
    model: Model, thresholds: Thresholds, estimate_velocity: bool, ceiling_n: float
) -> Engine:
    settings = Settings(detection=DetectionSettings(ceiling_n=ceiling_n))
    return Engine(packed_setup(model, thresholds, settings, estimate_velocity=estimate_velocity))


def _collides(engine: Engine, part: Recording) -> bool:
    blocks = engine.feed(part, traced=False)
    return Cause.COLLISION in {entry.cause for _ in blocks for entry in engine.take_entries()}


def _try(engine: Engine, model: Model, touched: Recording, rise_s: float) -> Trial:
    """The engine has been brought to the start of `touched`, and is left there."""
    before, robot = engine.state.memory.copy(), model.robot
    level = np.clip((touched.t - touched.t[0] + _period_s(touched)) / rise_s, 0, 1)

    def least(unit: Array) -> float:
        low, high = np.log(abs(unit @ robot.torque_scale) * np.array(SOUGHT_SHARES))
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            pushed = replace(touched, tau=touched.tau - np.outer(level, np.exp(middle) * unit))
            low, high = (low, middle) if _collides(engine, pushed) else (middle, high)
            engine.state.memory[:] = before
        return float(np.exp((low + high) / 2))

    torques = [[least(sign * unit) for unit in np.eye(robot.n)] for sign in (1, -1)]
    return Trial(touched.q[-1], np.array(torques), engine.setup.limits.ceiling_n)


def _period_s(recording: Recording) -> float:
    steps = np.diff(recording.t)
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else SQUEEZE_PERIOD_S


def _push_rows(recording: Recording) -> int:
    return max(2, round(sum(PUSH_S) / _period_s(recording)))


def _unbroken_starts(stretch: Stretch) -> NDArray[np.intp]:
    """Return the rows from which the data is usable for the length of a push."""
    usable, size = np.cumsum(np.append(0, stretch.usable)), _push_rows(stretch.recording)
    return np.flatnonzero(usable[size:] - usable[:-size] == size)
