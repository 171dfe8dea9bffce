"""The lowest weighted sum of features that lies above every error."""

import numpy as np
from scipy.optimize import linprog

from torquewatch.records import Array

CONSTRAINTS_A_ROUND = 150
MAX_ROUNDS = 20
# The constant alone covers this share of the errors, so that no state is left with nothing.
CONSTANT_QUANTILE = 0.9


def upper_envelope(features: Array, error: Array, least: Array, most: Array) -> Array:
    """Return slopes from `least` to `most` with features @ slopes >= error and the least mean.

    A least-squares fit would follow the many quiet samples and miss the few that cause stops.

    Args:
        features: (samples, features), not negative; the first is the constant 1.
    """
    size = features.mean(axis=0) + 1e-9
    unit = error.max() + 1e-12
    scaled, target = features / size, error / unit
    lowest = least * size / unit
    lowest[0] = max(lowest[0], np.quantile(target, CONSTANT_QUANTILE))
    bounds = list(zip(lowest, np.maximum(lowest, most * size / unit), strict=True))
    slopes, active = lowest, np.empty(0, dtype=int)
    # Few samples touch the envelope, so they are added as they are found.
    for _ in range(MAX_ROUNDS):
        excess = target - scaled @ slopes
        if excess.max() < 1e-4:
            break
        count = min(CONSTRAINTS_A_ROUND, len(excess))
        active = np.union1d(active, np.argpartition(excess, -count)[-count:])
        solved = linprog(np.ones(len(size)), -scaled[active], -target[active], bounds=bounds)
        if solved.x is None:
            break
        slopes = np.maximum(solved.x, lowest)
    found: Array = slopes * unit / size
    found[0] += max(0.0, (error - features @ found).max())
    return found
