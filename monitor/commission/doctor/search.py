"""Looks for the mistakes that put the whole model out, by trying each and keeping the best."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from torquewatch.monitor.arm.robot import STANDARD_GRAVITY_M_S2, Robot
from torquewatch.monitor.commission.doctor.findings import Code
from torquewatch.monitor.commission.doctor.trial import Trial, rms
from torquewatch.records import Array, Payload

MAX_ROUNDS = 6
# What each must take off the cost. Where two explain the same, the commoner mistake is cheaper.
PRICES = {
    Code.SWAPPED: 0.2,
    Code.SIGN: 0.4,
    Code.ZERO: 0.9,
    Code.TILTED: 0.25,
    Code.GRAVITY_MISSING: 0.25,
    Code.PAYLOAD: 0.25,
}
# Of the arm's mass. A heavier tool could stand in for the arm's own weight.
LIGHT_TOOL = 0.15
# The first moments of most tools and of longer ones, in shares of the arm's mass times its reach.
TOOL_MOMENTS = (0.01, 0.03, 0.1)
# Of the arm's reach: how far from the tip a heavy tool's centre can be.
TOOL_REACH = 0.3
# A smaller tilt passes for a tool or for the URDF's error, unless nearly all joints move.
PLAIN_TILT_RAD, NEARLY_ALL = math.radians(10), 0.8
LEAST_TILT_RAD = math.radians(3)
# A base this near to level, upside down or on a wall is taken to be just that.
SNAP_RAD = math.radians(3)
# Without gravity the torques are small, and any mistake explains a larger share of them.
WEIGHTLESS_PRICE = 3.0
LACKS_GRAVITY = (False, True, "with_payload")


def search(trial: Trial) -> Trial:
    for _ in range(MAX_ROUNDS):
        times = WEIGHTLESS_PRICE if trial.mends.lacks_gravity else 1.0
        prices = {code: price * times for code, price in PRICES.items()} | {
            code: PRICES[code] for code in (Code.GRAVITY_MISSING, Code.PAYLOAD)
        }
        code, best = min(_candidates(trial), key=lambda one: one[1].cost + prices[one[0]])
        if best.cost + prices[code] >= trial.cost:
            break
        trial = best
    return _with_likelier_weight(trial)


def _other_weights(trial: Trial) -> Iterator[Trial]:
    """Without a known load, the two ways to lack gravity are the same."""
    now = trial.mends.lacks_gravity
    ways = LACKS_GRAVITY if trial.shows_payload else (False, now or True)
    return (trial.having(lacks_gravity=way) for way in ways if way != now)


def _with_likelier_weight(trial: Trial) -> Trial:
    """A fitted load can stand in for the weight of a known one, so they are compared without it."""
    if not (trial.mends.lacks_gravity and trial.shows_payload):
        return trial
    usual = trial.nominal.torque_lacks_gravity or True
    best = min(
        (trial.having(lacks_gravity=way, payload=trial.nominal.held) for way in LACKS_GRAVITY[1:]),
        key=lambda one: (
            one.cost + PRICES[Code.GRAVITY_MISSING] * (one.mends.lacks_gravity != usual)
        ),
    )
    return trial if best.mends.lacks_gravity == trial.mends.lacks_gravity else best


def _candidates(trial: Trial) -> Iterator[tuple[Code, Trial]]:
    mends, robot = trial.mends, trial.model.robot
    for other in _other_weights(trial):
        yield Code.GRAVITY_MISSING, other
        # What is left without the arm's weight may be mostly that of a tool.
        tool = fit_payload(other, np.ones(robot.n))[0] if trial.is_weightless else None
        if tool and tool.mass_kg < LIGHT_TOOL * robot.mass_kg:
            yield Code.GRAVITY_MISSING, other.having(payload=tool)
    yield Code.TILTED, trial.having(gravity_m_s2=0.0 - mends.gravity_m_s2)
    for gains in {(1.0,) * robot.n, tuple(trial.gains)}:
        if payload := fit_payload(trial, np.array(gains))[0]:
            yield Code.PAYLOAD, trial.having(payload=payload)
        if trial.has_motion and (gravity := fit_gravity(trial, np.array(gains))) is not None:
            yield Code.TILTED, trial.having(gravity_m_s2=gravity)
    if not trial.has_motion:
        return
    for pair in itertools.combinations(range(robot.n), 2):
        order = np.arange(robot.n)
        order[list(pair)] = pair[::-1]
        torque = {key: getattr(mends, key)[order] for key in ("torque_reads", "torque_factor")}
        motion = ("reads", "position_factor", "velocity_factor", "shift")
        whole = torque | {key: getattr(mends, key)[order] for key in motion}
        yield Code.SWAPPED, trial.having(**torque)
        if robot.slides[pair[0]] == robot.slides[pair[1]]:
            yield Code.SWAPPED, trial.having(**whole)
    for j in range(robot.n):
        flip = np.where(np.arange(robot.n) == j, -1.0, 1.0)
        keys = ("position_factor", "velocity_factor", "shift", "torque_factor")
        for count in (3, 4):
            yield (
                Code.SIGN,
                trial.having(**{k: flip * getattr(mends, k) for k in keys[:count]}),
            )
        for turn in () if robot.slides[j] else (-math.pi / 2, math.pi / 2, math.pi):
            yield Code.ZERO, trial.having(shift=mends.shift + turn * (flip < 0))


def _fit_shared(trial: Trial, columns: Array, target: Array, prior: Array) -> tuple[Array, Array]:
    """Fit what all joints share, beside each one's own drive. Return it and its covariance.

    Args:
        columns, target: (rows, n, unknowns) and (rows, n).
        prior: how far each unknown may be from 0.
    """
    scale, parts = trial.model.robot.torque_scale, []
    for j in range(len(scale)):
        weights = trial.weights(j)[:, None]
        both = weights * np.column_stack([columns[:, j], target[:, j]])
        if trial.moves[j]:
            drive = weights * trial.drive_columns(j)
            both -= drive @ np.linalg.lstsq(drive, both, rcond=1e-8)[0]
        parts.append(both)
    # A joint at rest gives one reading, which its stiction and offset blur.
    readings = np.where(trial.moves, 20.0, 1.0)
    errors = floors = np.where(trial.moves, 0.002, 0.03) * scale
    for _ in range(3):
        sums = [
            n / len(p) * p.T @ p / e**2 for p, n, e in zip(parts, readings, errors, strict=True)
        ]
        products = np.sum(sums, axis=0)
        covariance = np.linalg.inv(products[:-1, :-1] + np.diag(prior**-2))
        fitted = covariance @ products[:-1, -1]
        errors = np.hypot(floors, [rms(part @ np.append(fitted, -1)) for part in parts])
    return fitted, covariance


def fit_gravity(trial: Trial, gains: Array) -> Array | None:
    """Return the gravity that fits best, if that is of the right size and points another way."""
    if trial.mends.lacks_gravity:
        return None
    model, (q, dq, _) = trial.model, trial.states
    per_axis = [
        replace(model, gravity_m_s2=axis).rigid.torques(model.inertial, q, 0 * dq, 0 * dq)
        for axis in np.eye(3)
    ]
    columns, left = np.stack(per_axis, -1), trial.tau / gains - trial.rigid
    gravity = model.gravity_m_s2 + _fit_shared(trial, columns, left, np.full(3, 100.0))[0]
    # Once more, since a mass that the URDF lacks would pull the direction off.
    loads = trial.having(gravity_m_s2=gravity).load_torques
    prior = np.append(np.full(3, 100.0), _load_prior(trial))
    gravity = (
        model.gravity_m_s2 + _fit_shared(trial, np.dstack([columns, loads]), left, prior)[0][:3]
    )
    size = np.linalg.norm(gravity)
    least_tilt = LEAST_TILT_RAD if trial.moves.mean() >= NEARLY_ALL else PLAIN_TILT_RAD
    if (
        not 0.5 < size / STANDARD_GRAVITY_M_S2 < 2
        or angle(gravity, model.gravity_m_s2) < least_tilt
    ):
        return None
    nearest = min([*np.eye(3), *-np.eye(3)], key=lambda axis: angle(axis, gravity))
    direction = nearest if angle(nearest, gravity) < SNAP_RAD else gravity / size
    return np.asarray(np.round(STANDARD_GRAVITY_M_S2 * direction, 2) + 0.0)


def fit_payload(trial: Trial, gains: Array) -> tuple[Payload | None, float]:
    """Return the whole payload that fits best, if an arm could carry it, and its mass's sigma."""
    robot = trial.model.robot
    left, held = trial.tau / gains - trial.rigid, robot.about_tip(trial.mends.payload)
    fits = []
    for moment in TOOL_MOMENTS:
        prior = _load_prior(trial, moment)
        added, covariance = _fit_shared(trial, trial.load_torques, left, prior)
        payload = robot.payload_of(_within_reach(held + added, covariance, robot))
        if -robot.inertial[-1, 0] < payload.mass_kg < 0.7 * robot.mass_kg:
            price = PRICES[Code.PAYLOAD] * TOOL_MOMENTS.index(moment)
            cost = trial.having(payload=payload).cost + price
            fits.append((cost, payload, float(np.sqrt(covariance[0, 0]))))
        if np.linalg.norm(added[1:]) < prior[1] / 2:
            break
    return min(fits, key=lambda fit: fit[0])[1:] if fits else (None, np.inf)


def _within_reach(about_tip: Array, covariance: Array, robot: Robot) -> Array:
    """A large moment takes a mass to match. Return the likeliest load that has enough of it."""
    if np.linalg.norm(about_tip[1:]) < 2 * TOOL_MOMENTS[0] * robot.mass_kg * robot.lever_m[0]:
        return about_tip
    more_kg = np.linspace(0, robot.mass_kg, 100)[:, None]
    loads = about_tip + more_kg * covariance[0] / covariance[0, 0]
    reaches = np.linalg.norm(loads[:, 1:], axis=1) < TOOL_REACH * robot.lever_m[0] * loads[:, 0]
    return np.asarray(loads[reaches.argmax()])


def _load_prior(trial: Trial, moment: float = TOOL_MOMENTS[0]) -> Array:
    robot = trial.model.robot
    return np.append(robot.mass_kg, np.full(3, moment * robot.mass_kg * robot.lever_m[0]))


def angle(a: Array, b: Array) -> float:
    return math.atan2(np.linalg.norm(np.cross(a, b)), a @ b)
