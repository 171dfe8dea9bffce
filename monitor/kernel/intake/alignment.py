"""Makes up for a source whose torque lags its positions, or leaves gravity out."""

from typing import Annotated

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import MAX_JOINTS, Record
from torquewatch.monitor.kernel.estimate.dynamics import Arm, Links, holding_row
from torquewatch.monitor.kernel.intake.sample import CurrentSample, Source, short_way
from torquewatch.monitor.kernel.maths import row
from torquewatch.records import MAX_READING, Array

HISTORY = 16
ROW_WIDTH = 1 + 3 * MAX_JOINTS


class History(Record):
    """A row is t, q, dq and tau."""

    count: int  # Of the rows in use.
    rows: Annotated[Array, HISTORY, ROW_WIDTH]
    aligned: Annotated[Array, ROW_WIDTH]
    lacks_torque: bool  # Only a torque of this sample was unusable, so the last one stands in.


@compiled
def _remember(arm: Arm, history: History, given: Array, lag_s: float) -> None:
    """Row 0 is the newest sample. The others are kept far enough apart to span the lag."""
    past, width = history.rows, 1 + 3 * arm.n
    if not history.count or not 0 <= given[0] - past[0, 0] < 1.0:
        history.count = 1
    elif history.count == 1 or past[0, 0] - past[1, 0] >= lag_s / (HISTORY - 3):
        history.count = min(history.count + 1, HISTORY)
        for age in range(history.count - 1, 0, -1):
            for k in range(width):
                past[age, k] = past[age - 1, k]
    for k in range(width):
        past[0, k] = given[k]


@compiled
def align(arm: Arm, source: Source, sample: CurrentSample, history: History, given: Array) -> None:
    """Set `aligned`: the sample, with whatever is early held back by the lag."""
    n, lag_s, past, usable = arm.n, abs(source.torque_lag_s), history.rows, True
    history.lacks_torque = False
    for k in range(1 + 3 * n):
        history.aligned[k] = given[k]
        if k == 0 or abs(given[k]) < MAX_READING:
            continue
        if k > 2 * n:
            history.aligned[k], history.lacks_torque = sample.given_tau[k - 1 - 2 * n], True
        else:
            usable = False
    if lag_s == 0 or not usable:
        return
    _remember(arm, history, history.aligned, lag_s)
    then, older = given[0] - lag_s, 0
    while older < history.count - 1 and past[older, 0] > then:
        older += 1
    newer, since_s = max(older - 1, 0), then - past[older, 0]
    share = since_s / (past[newer, 0] - past[older, 0]) if since_s > 0 else 0.0
    first, end = (1, 1 + 2 * n) if source.torque_lag_s > 0 else (1 + 2 * n, 1 + 3 * n)
    for k in range(first, end):
        step = past[newer, k] - past[older, k]
        if k <= n:
            step = short_way(arm, k - 1, step)
        history.aligned[k] = past[older, k] + share * step
        if k <= n and since_s < 0:
            # Before the first sample, the arm is taken to have moved as it then did.
            history.aligned[k] += since_s * past[older, k + n]


@compiled
def add_gravity(arm: Arm, source: Source, sample: CurrentSample, links: Links) -> None:
    """Add what the URDF's links weigh, as the controller will have taken it off."""
    lift = (-arm.gravity[0], -arm.gravity[1], -arm.gravity[2])
    for j in range(arm.n):
        for link in range(j, arm.n):
            unit = holding_row(arm, links, j, link, row(links.origin, link), lift)
            for k in range(len(unit)):
                sample.tau[j] += unit[k] * source.omitted[link, k]
