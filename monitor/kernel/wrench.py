"""The wrench that the surroundings exert on the tool: at the tip, along the base's axes.

It is fitted to the observer's residual, weighted by the covariance that calibration found. An axis
that the pose hides is nan.
"""

import math

from torquewatch.monitor.kernel.algebra import fit, invert_root
from torquewatch.monitor.kernel.dynamics import tip_motion, torque_per_force
from torquewatch.monitor.kernel.events import is_open, report
from torquewatch.monitor.kernel.jit import compiled
from torquewatch.monitor.kernel.layout import NO_JOINT, Cause, Record
from torquewatch.monitor.kernel.maths import gain, larger, row, set_row
from torquewatch.monitor.kernel.observer import OBSERVER_RATE

STICTION_SIGMA = 0.6
# Thresholds widen by about this many sigmas beyond what calibration covered.
WIDENING_SIGMAS = 4.0
# An axis is unknown if it is this much less certain than the best, or nearly as vague as the prior.
HIDDEN_RATIO = 12.0
PRIOR_SHARE = 0.03
# A limit that is lower than the estimate's own error would stop the arm for nothing.
LIMIT_SIGMAS = 4.0
RELEASE_SHARE = 0.9


@compiled
def update_whitener(setup: Record, now: Record) -> None:
    for j in range(setup.n):
        for k in range(j + 1):
            now.whitener[j, k] = setup.residual_covariance[j, k]
        now.whitener[j, j] += (STICTION_SIGMA * now.slack[j]) ** 2
        now.whitener[j, j] += (now.widening[j] / WIDENING_SIGMAS) ** 2
    invert_root(now.whitener, setup.n)


@compiled
def follow_jacobian(setup: Record, now: Record) -> None:
    """It lags as the residual does, so that a steady force reads true while the arm moves."""
    tip, _ = tip_motion(setup, now)
    k = 1.0 if now.age <= now.dt else gain(OBSERVER_RATE, now.dt)
    for j in range(setup.n):
        lever, axis = torque_per_force(setup, now, j, tip), row(now.axis, j)
        for a in range(3):
            now.jacobian[j, a] += k * (lever[a] - now.jacobian[j, a])
            turning = 0.0 if setup.slides[j] else axis[a]
            now.jacobian[j, 3 + a] += k * (turning - now.jacobian[j, 3 + a])
        now.jacobian[j, 6] = now.felt[j]


@compiled
def forget_wrench(now: Record) -> None:
    nothing = (math.nan, math.nan, math.nan)
    for part in range(2):
        set_row(now.wrench, part, nothing)
        set_row(now.wrench_sigma, part, nothing)
    now.force_size = 0.0


@compiled
def estimate_wrench(setup: Record, now: Record) -> None:
    work, parts = now.fitting, 1 if setup.force_only else 2
    fit(now.whitener, now.jacobian, setup.n, 3 * parts, setup.wrench_prior, work)
    forget_wrench(now)
    for part in range(parts):
        best = min(work[8, 3 * part], work[8, 3 * part + 1], work[8, 3 * part + 2])
        vague = PRIOR_SHARE / math.sqrt(setup.wrench_prior[3 * part])
        for a in range(3):
            sigma = work[8, 3 * part + a]
            if sigma <= min(HIDDEN_RATIO * best, vague):
                now.wrench[part, a], now.wrench_sigma[part, a] = work[7, 3 * part + a], sigma


@compiled
def check_force(setup: Record, now: Record) -> None:
    """Only the axes that are known count. Joint thresholds watch the others meanwhile."""
    square = spread = 0.0
    for a in range(3):
        force = now.wrench[0, a]
        if not math.isnan(force):
            square += force * force
            spread += (force * now.wrench_sigma[0, a]) ** 2
    now.force_size = math.sqrt(square)
    if setup.force_limit == math.inf or square == 0 or not now.settled:
        return
    limit = larger(setup.force_limit, LIMIT_SIGMAS * math.sqrt(spread / square))
    now.nearness = larger(now.nearness, now.force_size / limit)
    share = RELEASE_SHARE if is_open(now, Cause.FORCE_LIMIT.value) else 1.0
    if now.force_size > share * limit:
        report(now, Cause.FORCE_LIMIT.value, NO_JOINT, limit, now.force_size)
