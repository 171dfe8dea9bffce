"""Whether a source's torque is ever still, which decides if a still one is a fault."""

from collections.abc import Sequence

import numpy as np

from torquewatch.monitor.commission.fitting.stretches import Survey
from torquewatch.records import Array

LONGEST_SAME_S = 0.15
LEAST_STUCK_S = 0.5
STUCK_MARGIN = 8.0
# Some drives give a lively torque in motion and a constant one at rest. So a torque that repeats
# at all must also have been seen at rest for a while.
RARE_SHARE = 0.002
REST_S = 1.0
REST_RAD = 0.002


def stuck_after(surveys: Sequence[Survey]) -> Array:
    """Return how long each joint's torque may read the same, or zeros where it may for ever."""
    n = surveys[0].recording.tau.shape[1]
    longest_s, repeated_s, rested = np.zeros(n), np.zeros(n), np.zeros(n, dtype=bool)
    for one in surveys:
        dt, same = one.dt[1:] * one.usable[1:], np.diff(one.recording.tau, axis=0) == 0
        clock = np.cumsum(dt)[:, None]
        changed_at = np.maximum.accumulate(np.where(same, 0.0, clock), axis=0)
        longest_s = np.maximum(longest_s, (clock - changed_at).max(axis=0, initial=0.0))
        repeated_s += dt @ same
        q = one.recording.q[one.usable]
        if len(q) and (size := max(2, round(REST_S / one.period_s))) <= len(q):
            windows = q[: len(q) // size * size].reshape(-1, size, n)
            rested |= np.ptp(windows, axis=1).min(axis=0) < REST_RAD
    total_s = sum(one.dt[one.usable].sum() for one in surveys)
    # One joint that can be still speaks for all, since they share their firmware.
    shown = (rested.any() | (repeated_s < RARE_SHARE * total_s)) & (
        longest_s.max() < LONGEST_SAME_S
    )
    return np.where(shown, np.maximum(LEAST_STUCK_S, STUCK_MARGIN * longest_s), 0.0)
