"""Explains the model's error by friction, by a load on the tip, and by the zeros of sensors.

-error = wear * friction + warmth * what warmth does to friction + load * lever + offset

Warmth thins the grease, so it changes the part of friction that grows with speed far more than
the dry part, and it does so in all joints. Wear is what changes both parts alike.
"""

from typing import NamedTuple

import numpy as np

from torquewatch.kinematics import Geometry, joint_frames
from torquewatch.monitor.drift.readings import Readings
from torquewatch.records import Array

# Slower than this, friction depends on where the joint came from [rad/s].
SLIDING_RAD_S, SLIDING_BELOW = 0.03, 0.2
LEAST_READINGS_EACH_WAY = 15
# Friction that is a smaller share of the threshold neither matters nor can be measured.
LEAST_FRICTION_SHARE = 0.4
# A figure is not trusted where the fit leaves more than this share of friction unexplained.
MOST_MISFIT = 0.15
# What warmth does to dry friction, as a share of what it does to the rest.
DRY_WARMTH = 1 / 3
# The priors' weights. That against a joint's own warmth is for each reading, as errors repeat.
SHARE_PRIOR, SMALL_PRIOR, OWN_WARMTH_PRIOR = 0.5, 0.05, 1.0
# In a joint that goes only one way, friction could stand in for any offset.
ONE_WAY_PRIOR = 20.0
# A load or an offset is taken in if it removes this share of the error of the joints it acts on.
LEAST_GAIN = 0.25
# Errors under this share of the threshold are noise.
NOISE_SHARE = 0.1
# A load or an offset is named once it uses this share of a threshold.
NOTABLE = 0.5
# Expected work hides a part of any change, so each threshold of it adds this many to the doubt.
WORK_DOUBT = 10.0
ROUNDS = 8
LOAD = -1


class Fit(NamedTuple):
    """
    Attributes:
        friction: (n,), by what share it exceeds the calibrated one at the same warmth, or nan.
        load_kg: what the tip carries beyond the model's load.
        load_share: its usual torque, as a share of the threshold of the joint that it loads most.
        offset: (n,), what each sensor reads too much, or 0 [N m].
        left: (readings, n), what friction and load leave of the measured torque [N m].
        blur: (readings, n), how much of that the friction of a joint at rest may be [N m].
        threshold: (n,), the usual one for a steady force [N m].
    """

    friction: Array
    load_kg: float
    load_share: float
    offset: Array
    left: Array
    blur: Array
    threshold: Array


def fit(seen: Readings, arm: Geometry, gravity_m_s2: Array) -> Fit:
    n, threshold = seen.q.shape[1], np.median(seen.threshold, axis=0)
    slides = (seen.sticking < SLIDING_BELOW) & (np.abs(seen.dq) > SLIDING_RAD_S)
    dry, whole = slides * np.sign(seen.dq) * seen.stiction, slides * seen.friction
    warmed = (whole - (1 - DRY_WARMTH) * dry)[..., None]
    blur = np.where(slides, 0.0, seen.stiction + seen.slack)
    work = np.abs(seen.work).max(axis=1, keepdims=True) / threshold.max()
    weight = 1 / (threshold * (1 + WORK_DOUBT * work) + blur)
    own = np.eye(n) * np.ones((len(seen.q), 1, 1))
    friction = np.dstack([own * whole[..., None], warmed, own * warmed])
    shares = friction.shape[2]
    each_way = np.minimum(*((slides & (way * seen.dq > 0)).sum(axis=0) for way in (1, -1)))
    reverses = each_way >= LEAST_READINGS_EACH_WAY
    causes = {LOAD: _per_load(arm, gravity_m_s2, seen.q)} | {j: own[..., [j]] for j in range(n)}

    def solved(chosen: list[int]) -> tuple[Array, Array]:
        columns = np.dstack([friction, *(causes[one] for one in chosen)]) * weight[..., None]
        prior = np.full(columns.shape[2], SMALL_PRIOR)
        prior[:n] = np.where(reverses, SHARE_PRIOR, ONE_WAY_PRIOR)
        prior[n], prior[n + 1 : shares] = SHARE_PRIOR, OWN_WARMTH_PRIOR * len(columns)
        return _least_sizes(columns, -seen.error * weight, prior)

    chosen: list[int] = []
    amounts, cost = solved(chosen)
    while tried := {one: solved([*chosen, one]) for one in causes if one not in chosen}:
        best = min(tried, key=lambda one: tried[one][1].sum())
        if (tried[best][1] > (1 - LEAST_GAIN) * cost).all():
            break
        chosen, (amounts, cost) = [*chosen, best], tried[best]

    offset, load, at = np.zeros(n), np.zeros(4), shares
    for one in chosen:
        if one == LOAD:
            load = amounts[at : at + 4]
        else:
            offset[one] = amounts[at]
        at += causes[one].shape[2]
    usual = np.abs(whole).sum(axis=0) / slides.sum(axis=0).clip(1)
    is_told = reverses & (usual >= LEAST_FRICTION_SHARE * threshold)
    loaded = causes[LOAD] @ load
    left = -seen.error - friction @ amounts[:shares] - loaded
    for j in np.flatnonzero(is_told):
        misfit, size = (np.median(np.abs(one[slides[:, j], j])) for one in (left - offset, whole))
        is_told[j] = misfit <= MOST_MISFIT * size
    return Fit(
        friction=np.where(is_told, amounts[:n], np.nan),
        load_kg=float(load[0]),
        load_share=float(np.median(np.abs(loaded) / (threshold + blur), axis=0).max()),
        offset=offset,
        left=left,
        blur=blur,
        threshold=threshold,
    )


def _least_sizes(columns: Array, target: Array, prior: Array) -> tuple[Array, Array]:
    """Minimise the sum of the errors' sizes, which a touch hardly moves. Return it by joint too."""
    rows, wanted = columns.reshape(-1, columns.shape[2]), target.ravel()
    trust = np.ones(len(rows))
    for _ in range(ROUNDS):
        weighted = rows.T * trust
        amounts = np.linalg.solve(weighted @ rows + np.diag(prior), weighted @ wanted)
        trust = 1 / np.hypot(wanted - rows @ amounts, NOISE_SHARE)
    return np.asarray(amounts, float), (1 / trust).reshape(target.shape).sum(axis=0)


def _per_load(arm: Geometry, gravity_m_s2: Array, q: Array) -> Array:
    """Return the torque that holds a mass and a first moment on the last link, (poses, n, 4)."""
    frames, slides = joint_frames(arm, q), np.asarray(arm.slides)[:, None]
    axes = np.einsum("pjab,jb->pja", frames[..., :3, :3], np.asarray(arm.axis))
    turning = np.where(slides, 0.0, np.cross(axes, gravity_m_s2))
    levers = frames[:, -1:, :3, 3] - frames[..., :3, 3]
    per_kg = (turning * levers - slides * axes * gravity_m_s2).sum(axis=2)
    return np.dstack([per_kg, turning @ frames[:, -1, :3, :3]])
