"""Small dense systems, in place and without allocation."""

import math

from torquewatch.monitor.build.marks import compiled
from torquewatch.records import Array


@compiled
def invert_root(matrix: Array, size: int) -> None:
    """Replace the lower triangle of A = L L^T by that of the inverse of L."""
    for a in range(size):
        for b in range(a + 1):
            total = matrix[a, b]
            for k in range(b):
                total -= matrix[a, k] * matrix[b, k]
            # The diagonal is kept as its inverse.
            matrix[a, b] = 1.0 / math.sqrt(total) if a == b else total * matrix[b, b]
    for a in range(size):
        for b in range(a):
            total = 0.0
            for k in range(b, a):
                total += matrix[a, k] * matrix[k, b]
            matrix[a, b] = -total * matrix[a, a]


@compiled
def fit(whitener: Array, table: Array, n: int, unknowns: int, prior: Array, work: Array) -> float:
    """Fit a table's last column with its first ones, and return the chi-square that is left.

    Args:
        whitener: (n, n), from `invert_root` of the covariance of that column.
        prior: each unknown's precision.
        work: (9, 7). Row 7 gets the fitted values, and row 8 their standard deviations.
    """
    last, total = table.shape[1] - 1, 0.0
    for a in range(unknowns):
        work[a, last] = 0.0
        for b in range(a + 1):
            work[a, b] = prior[a] if a == b else 0.0
    for j in range(n):
        target = 0.0
        for k in range(j + 1):
            target += whitener[j, k] * table[k, last]
        total += target * target
        for a in range(unknowns):
            value = 0.0
            for k in range(j + 1):
                value += whitener[j, k] * table[k, a]
            work[6, a] = value
            work[a, last] += value * target
            for b in range(a + 1):
                work[a, b] += value * work[6, b]
    invert_root(work, unknowns)
    for a in range(unknowns):
        work[6, a] = 0.0
        for b in range(a + 1):
            work[6, a] += work[a, b] * work[b, last]
        total -= work[6, a] ** 2
    for a in range(unknowns):
        value = variance = 0.0
        for b in range(a, unknowns):
            value += work[b, a] * work[6, b]
            variance += work[b, a] ** 2
        work[7, a], work[8, a] = value, math.sqrt(variance)
    return total
