"""The speeds and accelerations that a table of positions tells, and how finely it tells them."""

import math
from statistics import NormalDist

import numpy as np

from torquewatch.records import Array

DECIMALS = range(1, 10)
# Angles may have been rounded as degrees, and lengths as millimetres, which is decimal too.
UNITS = (1.0, math.pi / 180)
# Noise is told from the motion's own corners only where samples come this closely.
DENSE_S, LEAST_DENSE_SAMPLES = 0.0101, 50
# A difference of this order leaves noise and corners, and nothing of a smooth motion.
NOISE_ORDER = 6
# Noise is read at the highest quantile that so many corners a second leave alone.
CORNERS_PER_S, HIGHEST_QUANTILE, NOISE_SIGMAS = 7.0, 0.9, 3.0
# No wider span is tried once the rounding can put a derivative off by no more than this.
NEGLIGIBLE = {1: 1e-3, 2: 0.02}
# An acceleration [rad/s^2] that the rounding must not hide, for a span of time to count as seen.
PLAIN_ACCELERATION = 2.0


def decimal_step(values: Array) -> float:
    """Return the step that they were all rounded to, or 0."""
    steps = (unit * 10.0**-decimals for decimals in DECIMALS for unit in UNITS)
    return next((s for s in steps if np.abs(values / s - np.round(values / s)).max() < 0.01), 0.0)


def unrounded_times(t: Array) -> Array:
    """At 300 Hz, times in whole milliseconds would make a steady motion seem to shake."""
    even, steps = np.linspace(t[0], t[-1], len(t)), np.diff(t)
    rounding = 1.01 * decimal_step(t)
    is_even = np.ptp(steps) <= rounding < steps.min() and np.abs(t - even).max() <= rounding
    return even if is_even else t


def value_errors(t: Array, values: Array) -> Array:
    """Return how far each joint's values may be off, by their rounding or their noise."""
    changing, step_s = np.ptp(values, axis=0) > 0, float(np.median(np.diff(t)))
    errors: Array = changing * (decimal_step(values[:, changing]) / 2 if changing.any() else 0.0)
    if step_s > DENSE_S or len(t) <= LEAST_DENSE_SAMPLES:
        return errors
    ripple = values
    for order in range(1, NOISE_ORDER + 1):
        ripple = np.diff(ripple, axis=0) * order * step_s / (t[order:] - t[:-order])[:, None]
    ripple = np.abs(ripple) / math.sqrt(math.comb(2 * NOISE_ORDER, NOISE_ORDER))
    share = min(1 - CORNERS_PER_S * (NOISE_ORDER + 1) * step_s, HIGHEST_QUANTILE)
    for j, moves in enumerate((values[NOISE_ORDER:] != values[:-NOISE_ORDER]).T):
        if moves.sum() >= LEAST_DENSE_SAMPLES:
            sigma = np.quantile(ripple[moves, j], share) / NormalDist().inv_cdf((1 + share) / 2)
            errors[j] = max(errors[j], NOISE_SIGMAS * sigma)
    return errors


def derivative(t: Array, values: Array, errors: Array, order: int) -> Array:
    """Return the first or the second derivative, without the noise that `errors` can cause.

    A wide span has little noise but blurs a hard start, and a narrow one the reverse. So the
    widest span's estimate is moved only as far as each narrower one proves it wrong.
    """
    strides = [1]
    step_s = float(np.median(np.diff(t)))
    while 4 * strides[-1] < len(t) and (
        4 * errors.max() > NEGLIGIBLE[order] * (strides[-1] * step_s) ** order
    ):
        strides.append(2 * strides[-1])
    estimate, _ = _by_parabola(t, values, strides.pop(), order)
    for stride in reversed(strides):
        narrower, gain = _by_parabola(t, values, stride, order)
        estimate = estimate.clip(narrower - gain * errors, narrower + gain * errors)
    return estimate


def resolution_s(t: Array, q: Array, errors: Array, order: int) -> Array:
    """Return, for each sample, the shortest time in which a change of speed would show.

    `errors` are of the values that the acceleration is the derivative of this `order` of.
    """
    moving_s = np.diff(t) * (np.diff(q, axis=0) != 0).any(axis=1)
    rounding_s = (order**2 * errors.max() / PLAIN_ACCELERATION) ** (1 / order)
    beside_s: Array = np.maximum(np.append(moving_s, 0), np.append(0, moving_s))
    return beside_s.clip(rounding_s)


def _by_parabola(t: Array, values: Array, stride: int, order: int) -> tuple[Array, Array]:
    """Return the derivative through three samples `stride` apart, and its gain on their errors."""
    middle = np.arange(len(t)).clip(stride, len(t) - 1 - stride)
    estimate, gain = np.zeros_like(values), np.zeros((len(t), 1))
    for own, *others in ((-1, 0, 1), (0, 1, -1), (1, -1, 0)):
        at, a, b = (t[middle + stride * k] - t for k in (own, *others))
        weight = ((2 if order == 2 else -a - b) / ((at - a) * (at - b)))[:, None]
        estimate += weight * (values[middle + stride * own] - values[middle])
        gain += np.abs(weight)
    return estimate, gain
