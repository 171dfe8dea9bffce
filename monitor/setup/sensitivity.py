"""How much blinder one calibration is than another, measured on the kernel itself.

Two fits of one arm share out their thresholds among different terms, so their numbers cannot be
compared one by one. Instead both watch the same made-up motion, and what is compared is the torque
that would stop each joint, for each kind of motion and each suddenness of a push.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from torquewatch.config.calibration import Coverage, Thresholds
from torquewatch.config.settings import Settings
from torquewatch.kinematics import joint_frames
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.build.engine import Engine
from torquewatch.monitor.kernel.detect.features import Feature
from torquewatch.monitor.kernel.estimate.constants import (
    BANK_RATE,
    BANK_STAGES,
    IMPACT_RATE,
    OBSERVER_RATE,
    STEADY_RATE,
)
from torquewatch.monitor.kernel.estimate.observer import BANDS, FIRST_TAPPED_BAND, Band
from torquewatch.monitor.kernel.state import Setup
from torquewatch.monitor.setup.packing import packed_setup
from torquewatch.monitor.setup.peak_limits import spread_poses
from torquewatch.records import Array, Recording

PERIOD_S = 0.01
POSES = 4
# Each pose is reached by a jump, after which the filters settle.
SETTLING_S, GAP_S = 0.5, 1.0
# Each part of the motion: its time [s], and its top speed as a share of the covered one.
PARTS = ((0.3, 0.0), (0.8, 0.1), (0.8, -0.1), (0.8, 0.7), (0.8, -0.7), (0.3, 0.3), (0.3, -0.3))
# One more part moves every joint this fast, also those that calibration never saw moving [rad/s].
UNSEEN_SPEED = 0.3
# A sudden push is to be noticed within each of these times, and a slow one in the end [s].
DEADLINES_S = (0.005, 0.03, 0.07, 0.16, 1.0)
FILTER_PERIOD_S = 0.001
# A push raises its own thresholds through the aftershock. It is taken to be this many floors.
PUSH_FLOORS = 3.0
# A second joint at its usual share of a push takes this much of its weight off a threshold.
HELP_SHARE = 0.4
# Traces are wide, so they are taken this many samples at a time.
BLOCK = 128
LEAST_LEVER_M, UNBOUNDED = 1e-3, 1e9


@dataclass(frozen=True)
class Tuned:
    model: Model
    thresholds: Thresholds
    estimates_velocity: bool


@dataclass(frozen=True)
class _Watched:
    """All in N m. `stopping` is (pushes, samples, n), and the others are (samples, n)."""

    stopping: Array
    steady: Array
    stiction: Array
    predicted: Array


class Widening(NamedTuple):
    """How many times as much it takes to stop the arm, in the worst kind of motion and of push.

    Attributes:
        tool: of a typical force on the tool, which the joints notice together.
        joints: of a torque on each joint alone, (n,).
    """

    tool: float
    joints: Array


def widening(new: Tuned, old: Tuned, coverage: Coverage) -> Widening:
    motion, parts = _motion(coverage)
    levers, tool, joints = _levers(old.model.robot, motion.q), [], []
    # Without a band for impacts, what shows in the first milliseconds is a matter of chance.
    deadlines_s = DEADLINES_S if "impact" in old.thresholds.bands else DEADLINES_S[1:]
    scale, floor = old.model.robot.torque_scale, old.thresholds.bands["steady"].collision_floor
    push = PUSH_FLOORS * (floor / scale).min() * scale
    # Beyond its coverage the old one is wide, which would hide the new one's own width.
    for is_covered in (False, True):
        now, then = (
            _watch(one, motion, push, deadlines_s, is_covered=is_covered) for one in (new, old)
        )
        stopping = now.stopping + (now.stiction - then.stiction).clip(0)
        # A model that is off by more than its threshold stops the arm, so it can hide no more.
        stopping[-1] += np.minimum(np.abs(now.predicted - then.predicted), now.steady)
        for part in range(len(PARTS) + (not is_covered)):
            rows = parts == part
            torques = np.array([stopping[:, rows], then.stopping[:, rows]])
            forces = (torques[..., None] / levers[rows]).min(axis=-2)
            joints.append(np.divide(*torques.mean(axis=2)))
            tool.append(np.exp(np.log(np.divide(*forces)).mean(axis=(1, 2))))
    worst = (np.nan_to_num(one, nan=UNBOUNDED, posinf=UNBOUNDED) for one in (tool, joints))
    return Widening(float(next(worst).max()), next(worst).max(axis=(0, 1)))


def _levers(robot: Robot, q: Array) -> Array:
    """Return the size of each joint's torque for a force on the tip, (poses, n, 3) [m]."""
    frames = joint_frames(robot, q)
    axes = np.einsum("pjab,jb->pja", frames[..., :3, :3], robot.axis)
    to_tip = (frames[:, -1] @ robot.tip_in_last)[:, None, :3, 3] - frames[..., :3, 3]
    levers = np.where(robot.slides[:, None], axes, np.cross(axes, to_tip))
    return np.asarray(np.abs(levers).clip(LEAST_LEVER_M))


def _motion(coverage: Coverage) -> tuple[Recording, Array]:
    """Return it with the number of each sample's part, which is negative while it settles."""
    backward, forward = np.array(coverage.speed_backward), np.array(coverage.speed_forward)
    moves = [(SETTLING_S, 0 * forward)]
    moves += [(s, share * (forward if share > 0 else backward)) for s, share in PARTS]
    moves += [(PARTS[1][0], np.maximum(forward, UNSEEN_SPEED))]
    shapes = [np.sin(np.linspace(0, np.pi, round(s / PERIOD_S))) ** 2 for s, _ in moves]
    dq = np.vstack([np.outer(shape, top) for shape, (_, top) in zip(shapes, moves, strict=True)])
    parts = np.repeat(np.arange(len(moves)) - 1, list(map(len, shapes)))
    t, path = PERIOD_S * np.arange(len(dq)), PERIOD_S * (np.cumsum(dq, axis=0) - dq / 2)
    poses = spread_poses(
        np.array(coverage.position_min), np.array(coverage.position_max), POSES + 1
    )
    motion = Recording(
        name="made-up motion",
        t=np.concatenate([t + k * (t[-1] + GAP_S) for k in range(POSES)]),
        # The first pose is a corner.
        q=np.vstack([pose + path - path.mean(axis=0) for pose in poses[1:]]),
        dq=np.tile(dq, (POSES, 1)),
        tau=np.zeros((POSES * len(dq), len(forward))),
    )
    return motion, np.tile(parts, POSES)


def _watch(
    tuned: Tuned, motion: Recording, push: Array, deadlines_s: Sequence[float], *, is_covered: bool
) -> _Watched:
    """The arm gives just the torque that this model expects, so nothing touches it."""
    setup = packed_setup(
        tuned.model, tuned.thresholds, Settings(), estimate_velocity=tuned.estimates_velocity
    )
    setup.source.torque_lag_s, setup.source.lacks_gravity = 0.0, False
    if is_covered:
        seen = setup.coverage
        seen.speed_backward[:] = seen.speed_forward[:] = UNBOUNDED
        seen.inertial_torque[:] = seen.gravity_sigma[:] = UNBOUNDED
    (predicted,) = _trace(setup, motion, "predicted")
    collision, stiction = _trace(setup, replace(motion, tau=predicted), "threshold", "slack")
    stopping = _stopping(setup, collision, push, _gains(setup, deadlines_s))
    return _Watched(stopping, collision[:, Band.STEADY], stiction, predicted)


def _trace(setup: Setup, motion: Recording, *names: str) -> list[Array]:
    engine, blocks = Engine(setup), []
    for start in range(0, len(motion), BLOCK):
        for signals in engine.feed(motion[start : start + BLOCK], traced=True):
            engine.take_entries()
            blocks.append([np.array(signals[name][..., : setup.arm.n]) for name in names])
    return [np.concatenate(one) for one in zip(*blocks, strict=True)]


def _stopping(setup: Setup, collision: Array, push: Array, gains: Array) -> Array:
    """Return the torque that the best band notices, for each kind of push. The last is slow."""
    tuning, n = setup.tuning, setup.arm.n
    lone = tuning.lone_factor[:, None]
    alone = collision + lone * tuning.slopes[:, Feature.AFTERSHOCK, :n] * push
    is_helped = (np.arange(BANDS) >= FIRST_TAPPED_BAND)[:, None]
    helped = alone * (1 - is_helped * HELP_SHARE * min(tuning.second_joint_weight, 1.0))
    # A contact's threshold decides when a touch is over, and so when a reset is granted.
    touch = np.maximum(alone / lone, tuning.contact_floor[:, :n])
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.vstack([(one / gains[:, None]).min(axis=2) for one in (touch, helped, alone)])


def _gains(setup: Setup, deadlines_s: Sequence[float]) -> Array:
    """Return how much of a step each band has shown by each deadline, (deadlines, bands, n)."""
    n, ends = setup.arm.n, [round(s / FILTER_PERIOD_S) - 1 for s in deadlines_s]

    def lagged(*rates: float) -> list[Array]:
        stages = [np.ones(steps := ends[-1] + 1)]
        for rate in rates:
            kept = math.exp(-rate * FILTER_PERIOD_S)
            stages.append(np.convolve(stages[-1], (1 - kept) * kept ** np.arange(steps))[:steps])
        return stages[1:]

    shown = np.einsum(
        "bsj,st->tbj", setup.filters.taps[..., :n], lagged(*[BANK_RATE] * BANK_STAGES)
    )
    shown[:, Band.STEADY] = lagged(OBSERVER_RATE, STEADY_RATE, STEADY_RATE)[-1][:, None]
    shown[:, Band.IMPACT] = lagged(IMPACT_RATE, IMPACT_RATE)[-1][:, None]
    gains = np.maximum.accumulate(np.abs(shown))[ends] * setup.tuning.band_on[:, None]
    # The other bands see only change, so a slow push passes them by.
    gains[-1, np.arange(BANDS) != Band.STEADY] = 0.0
    return np.asarray(gains)
