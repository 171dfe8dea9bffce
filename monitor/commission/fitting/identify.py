"""Identifies inertial parameters and drive terms by least squares, with the URDF as prior.

What the motion cannot show stays at the URDF's value, and keeps the prior's uncertainty. Every
link stays a body that could exist.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.signal import lfilter

from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.fitting.physical import made_physical, nearest_physical
from torquewatch.monitor.commission.fitting.ripple import ripple_frequency
from torquewatch.monitor.commission.fitting.stretches import Carried, Fold, Stretch
from torquewatch.monitor.kernel.estimate.drive import FIRST_RIPPLE, LOAD_RIPPLE_TERMS, TERMS, Term
from torquewatch.monitor.kernel.motion import SLIDING_RAD_S
from torquewatch.monitor.setup.defaults import default_thresholds
from torquewatch.records import Array, Mask

# Both sides of the equation pass one low-pass filter, so noise in acceleration biases little.
SMOOTHING_POLE = 0.74
# Errors persist, so this much time counts as one independent reading.
READING_S = 0.3
# A sticking joint's torque says little about the model.
STICKING_WEIGHT = 0.1
MIN_ERROR_SHARE = 5e-4
REWEIGHTINGS = 3

# The prior's standard deviations. Lengths are shares of the reach.
MASS_SHARE = 0.12
LIGHTEST_LINK_SHARE = 0.03
UNDECLARED_TOOL_SHARE = 0.04
CENTRE_SHARE = 0.2
GYRATION_SHARE = 0.2
TORQUE_SHARE = 0.05
# Only a joint at rest tells friction that is the same both ways from an offset, and its servo may
# wander. So that friction is held to this share of the others, and so is the offset of a joint that
# turns round only in the work.
ONE_WAY_SHARE = 0.01
RATIO_SIGMAS = {
    Term.LOAD: 0.1,
    Term.DAHL_LOAD: 0.1,
    Term.SIGNED_LOAD: 0.05,
    **dict.fromkeys(LOAD_RIPPLE_TERMS, 0.05),
    Term.GRAVITY_GAIN: 0.03,
    Term.FLEX_LINK_SLOW: 0.5,
    Term.FLEX_LINK_FAST: 1.0,
}


@dataclass(frozen=True)
class Evidence:
    """Per joint, the weighted products of [rigid regressor, drive terms, torque] with itself.

    `slid_s` is (2, n), for how long each joint slid each way.
    """

    products: Array
    seconds: Array
    slid_s: Array

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(
            self.products + other.products, self.seconds + other.seconds, self.slid_s + other.slid_s
        )


def identify(
    folds: Sequence[Fold],
    prior: Model,
    moved: Mask,
    carried: Sequence[Carried] = (),
    lacks_work: bool = False,
) -> tuple[Model, list[Model]]:
    """Return the model fitted to all folds, and for each fold one fitted without it.

    The torques lack the weight of what was `carried`, but not the friction that it caused.
    Where the data `lacks_work`, it may lack a joint's only way back.
    """
    stretches = [stretch for fold in folds for stretch in fold]
    # Some drive terms depend on the rigid model, and ripple shows only in a good fit's error.
    rough = _solve(_evidence(stretches, prior, carried), prior, moved, lacks_work)
    rough = replace(rough, ripple_per_rad=_ripple(stretches, rough))
    prior = replace(prior, ripple_per_rad=rough.ripple_per_rad)
    parts = [_evidence(fold, rough, carried) for fold in folds]

    def without(left_out: Evidence | None) -> Model:
        first, *others = (part for part in parts if part is not left_out)
        return _solve(sum(others, first), prior, moved, lacks_work)

    return without(None), [without(part) for part in parts]


def _evidence(stretches: Sequence[Stretch], model: Model, carried: Sequence[Carried]) -> Evidence:
    n, thresholds = model.robot.n, default_thresholds(model.robot)
    width = 10 * n + TERMS + 1
    products, seconds, slid_s = np.zeros((n, width, width)), np.zeros(n), np.zeros((2, n))
    for stretch in stretches:
        seen = stretch.trace(model, thresholds, "dt", "q", "dq", "tau", "terms", carried=carried)
        dt = stretch.bins(seen["dt"])
        duration = dt.sum(axis=1)
        share = dt / np.maximum(duration, 1e-12)[:, None]
        q, dq, tau, terms = (
            np.einsum("bs,bs...->b...", share, stretch.bins(seen[name]))
            for name in ("q", "dq", "tau", "terms")
        )
        # A mean across the turn of a continuous joint would be half a turn off.
        q = np.where(model.robot.wraps, stretch.bins(seen["q"])[:, stretch.stride // 2], q)
        rigid = model.rigid.regressors(q, dq, terms[:, Term.ROTOR])
        slides = np.abs(dq) > SLIDING_RAD_S
        weight = duration[:, None] * np.where(slides, 1.0, STICKING_WEIGHT)
        # A joint at rest stays at one phase, so its ripple would fit any friction at that place.
        terms[:, FIRST_RIPPLE : Term.OFFSET] *= slides[:, None]
        for j in range(n if len(q) else 0):
            columns = np.column_stack([rigid[:, j], terms[:, :, j], tau[:, j]])
            columns *= (duration / duration.mean())[:, None]
            smooth = lfilter([1 - SMOOTHING_POLE], [1, -SMOOTHING_POLE], columns, axis=0)
            products[j] += smooth.T @ (smooth * weight[:, [j]])
        seconds += weight.sum(axis=0)
        slid_s += duration @ np.array([slides & (dq < 0), slides & (dq > 0)])
    return Evidence(products, seconds, slid_s)


def _prior_sigmas(prior: Model, moved: Mask, one_way: Mask) -> Array:
    robot = prior.robot
    mass, reach_m = prior.inertial[:, 0], robot.lever_m[0]
    mass_sigma = MASS_SHARE * np.maximum(mass, LIGHTEST_LINK_SHARE * mass.sum())
    mass_sigma[-1] += UNDECLARED_TOOL_SHARE * mass.sum()
    lengths = [1.0, *[CENTRE_SHARE * reach_m] * 3, *[(GYRATION_SHARE * reach_m) ** 2] * 6]
    drive = np.tile(TORQUE_SHARE * robot.torque_scale, (TERMS, 1))
    for term, sigma in RATIO_SIGMAS.items():
        drive[term] = sigma
    drive[Term.ONE_WAY] *= ONE_WAY_SHARE
    drive[Term.OFFSET, moved & one_way] *= ONE_WAY_SHARE
    # A joint that never moved shows no friction; a fit would only follow noise.
    drive[:FIRST_RIPPLE, ~moved] = drive[Term.ROTOR, ~moved] = 0.0
    return np.concatenate([np.outer(mass_sigma, lengths).ravel(), drive.ravel()])


def _solve(evidence: Evidence, prior: Model, moved: Mask, lacks_work: bool) -> Model:
    n, scale = prior.robot.n, prior.robot.torque_scale
    start = np.concatenate([prior.inertial.ravel(), prior.drive.ravel()])
    sigma = _prior_sigmas(prior, moved, lacks_work & (evidence.slid_s.min(axis=0) < READING_S))
    unknowns = [np.r_[: 10 * n, 10 * n + j + n * np.arange(TERMS)] for j in range(n)]
    error = 0.01 * scale
    for _ in range(REWEIGHTINGS):
        # In units of the prior's deviations, which keeps the system well conditioned.
        normal, pull = np.eye(len(start)), np.zeros(len(start))
        for j, own in enumerate(unknowns):
            products = evidence.products[j] / (READING_S * error[j] ** 2)
            normal[np.ix_(own, own)] += products[:-1, :-1] * np.outer(sigma[own], sigma[own])
            pull[own] += sigma[own] * (products[:-1, -1] - products[:-1, :-1] @ start[own])
        fitted = start + sigma * np.linalg.solve(normal, pull)
        for j, own in enumerate(unknowns):
            misfit = np.append(fitted[own], -1.0)
            square = misfit @ evidence.products[j] @ misfit / max(evidence.seconds[j], 1e-9)
            error[j] = np.sqrt(max(square, (MIN_ERROR_SHARE * scale[j]) ** 2))

    static = np.r_[
        (10 * np.arange(n)[:, None] + np.arange(4)).ravel(),
        10 * n + n * Term.OFFSET + np.arange(n),
        10 * n + n * Term.GRAVITY_GAIN + np.arange(n),
    ]
    covariance = np.linalg.inv(normal) * np.outer(sigma, sigma)
    fitted = _physical_fit(fitted, covariance, prior)
    return replace(
        prior,
        inertial=fitted[: 10 * n].reshape(n, 10),
        drive=fitted[10 * n :].reshape(TERMS, n),
        gravity_covariance=covariance[np.ix_(static, static)],
    )


def _physical_fit(fitted: Array, covariance: Array, prior: Model) -> Array:
    """Move the links to the nearest physical ones, and the drives' terms along with them."""
    robot, links = prior.robot, slice(prior.inertial.size)
    precision = np.linalg.inv(covariance[links, links]).astype(float)
    best = fitted[links].reshape(-1, 10) - prior.loads
    start = made_physical(robot.inertial, 1e-3 * robot.mass_kg, 0.1 * robot.lever_m[0])
    moved = (nearest_physical(best, precision, start) - best).ravel()
    adjusted: Array = fitted + covariance[:, links] @ (precision @ moved)
    adjusted[links] = fitted[links] + moved
    return adjusted


def _ripple(stretches: Sequence[Stretch], model: Model) -> Array:
    thresholds = default_thresholds(model.robot)
    rows = []
    for stretch in stretches:
        seen = stretch.trace(model, thresholds, "q", "dq", "tau", "predicted", "gravity")
        error = seen["tau"] - seen["predicted"]
        rows.append(np.stack([seen["q"], seen["dq"], error, seen["gravity"]])[:, stretch.usable])
    q, dq, error, load = np.concatenate(rows, axis=1)
    moving = np.abs(dq) > SLIDING_RAD_S + 3 * model.velocity_noise
    return np.array(
        [
            ripple_frequency(q[when, j], error[when, j], load[when, j])
            for j, when in enumerate(moving.T)
        ]
    )
