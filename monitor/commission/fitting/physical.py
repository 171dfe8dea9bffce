"""Inertial parameters that a real body could have.

They are those whose pseudo-inertia, the second moments of mass about the joint's origin, is
positive definite. That set is convex, so a barrier finds the best fit in it.
"""

import numpy as np

from torquewatch.records import Array

# The barrier's weight at the end, in units of the fit's log-likelihood.
BARRIERS = (1.0, 0.1, 0.01)
MAX_NEWTON_STEPS = 60
CONVERGED = 1e-3


def pseudo_inertia(parameters: Array) -> Array:
    mass, *moment, xx, xy, yy, xz, yz, zz = parameters
    inertia = np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])
    second = np.trace(inertia) / 2 * np.eye(3) - inertia
    return np.block([[second, np.array(moment)[:, None]], [np.array(moment), mass]])


BASIS = np.array([pseudo_inertia(unit) for unit in np.eye(10)])


def is_physical(inertial: Array) -> bool:
    return bool(np.linalg.eigvalsh(np.tensordot(inertial, BASIS, 1)).min() > 0)


def made_physical(inertial: Array, least_kg: float, size_m: float) -> Array:
    """Return a body near each link's own, with at least this mass spread over this size."""
    lengths = np.array([size_m, size_m, size_m, 1.0])
    scale = np.outer(lengths, lengths)
    values, vectors = np.linalg.eigh(np.tensordot(inertial, BASIS, 1) / scale)
    bodies = (vectors * np.maximum(values, least_kg)[:, None]) @ vectors.swapaxes(1, 2) * scale
    return np.asarray(np.linalg.lstsq(BASIS.reshape(10, 16).T, bodies.reshape(-1, 16).T)[0].T)


def nearest_physical(best: Array, precision: Array, start: Array) -> Array:
    """Return the physical links, (n, 10), that are nearest to `best` by the fit's own measure.

    Args:
        precision: (10 n, 10 n), the inverse of the covariance of `best`.
        start: any that are physical.
    """
    inertial, unit = start, np.diag(precision) ** -0.5

    def cost(trial: Array, barrier: float) -> float:
        if not is_physical(trial):
            return np.inf
        miss, volumes = (trial - best).ravel(), np.linalg.slogdet(np.tensordot(trial, BASIS, 1))[1]
        return float(miss @ precision @ miss / 2 - barrier * volumes.sum())

    # A heavy barrier first keeps the way clear of the set's edge.
    far = max(cost(start, 0.0), 1.0)
    for barrier in (*np.geomspace(far, 1, 1 + int(np.log10(far)), endpoint=False), *BARRIERS):
        for _ in range(MAX_NEWTON_STEPS):
            parts = np.linalg.inv(np.tensordot(inertial, BASIS, 1))[:, None] @ BASIS
            slope = precision @ (inertial - best).ravel()
            slope -= barrier * np.trace(parts, axis1=2, axis2=3).ravel()
            curve = precision.copy()
            for j, block in enumerate(np.einsum("jaxy,jbyx->jab", parts, parts)):
                curve[10 * j : 10 * j + 10, 10 * j : 10 * j + 10] += barrier * block
            step = -unit * np.linalg.solve(curve * np.outer(unit, unit), unit * slope)
            if -slope @ step < CONVERGED * barrier:
                break
            step, now = step.reshape(-1, 10), cost(inertial, barrier)
            while cost(inertial + step, barrier) > now:
                step /= 2
            inertial = inertial + step
    return inertial
