"""Makes up for a source whose torque lags its positions, or leaves gravity out."""

import math

from torquewatch.monitor.kernel.dynamics import holding_row
from torquewatch.monitor.kernel.jit import compiled
from torquewatch.monitor.kernel.layout import HISTORY, Record
from torquewatch.monitor.kernel.maths import row
from torquewatch.records import MAX_READING, Array


@compiled
def _remember(setup: Record, now: Record, sample: Array, lag_s: float) -> None:
    """Row 0 is the newest sample. The others are kept far enough apart to span the lag."""
    past, width = now.history, 1 + 3 * setup.n
    if not now.remembered or not 0 <= sample[0] - past[0, 0] < 1.0:
        now.remembered = 1
    elif now.remembered == 1 or past[0, 0] - past[1, 0] >= lag_s / (HISTORY - 3):
        now.remembered = min(now.remembered + 1, HISTORY)
        for age in range(now.remembered - 1, 0, -1):
            for k in range(width):
                past[age, k] = past[age - 1, k]
    for k in range(width):
        past[0, k] = sample[k]


@compiled
def align(setup: Record, now: Record, sample: Array) -> None:
    """Set `aligned`: the sample, with whatever is early held back by the lag."""
    n, lag_s, past, usable = setup.n, abs(setup.torque_lag_s), now.history, True
    for k in range(1 + 3 * n):
        now.aligned[k] = sample[k]
        usable &= k == 0 or abs(sample[k]) < MAX_READING
    if lag_s == 0 or not usable:
        return
    _remember(setup, now, sample, lag_s)
    then, older = sample[0] - lag_s, 0
    while older < now.remembered - 1 and past[older, 0] > then:
        older += 1
    newer, since_s = max(older - 1, 0), then - past[older, 0]
    share = since_s / (past[newer, 0] - past[older, 0]) if since_s > 0 else 0.0
    first, end = (1, 1 + 2 * n) if setup.torque_lag_s > 0 else (1 + 2 * n, 1 + 3 * n)
    for k in range(first, end):
        step = past[newer, k] - past[older, k]
        if k <= n and setup.wraps[k - 1]:
            step -= math.tau * math.floor(step / math.tau + 0.5)
        now.aligned[k] = past[older, k] + share * step
        if k <= n and since_s < 0:
            # Before the first sample, the arm is taken to have moved as it then did.
            now.aligned[k] += since_s * past[older, k + n]


@compiled
def add_gravity(setup: Record, now: Record) -> None:
    """Add what the URDF's links weigh, as the controller will have taken it off."""
    lift = (-setup.gravity[0], -setup.gravity[1], -setup.gravity[2])
    for j in range(setup.n):
        for link in range(j, setup.n):
            unit = holding_row(setup, now, j, link, row(now.origin, link), lift)
            for k in range(len(unit)):
                now.tau[j] += unit[k] * setup.omitted[link, k]
