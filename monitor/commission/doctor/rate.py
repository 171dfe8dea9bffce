"""How often new readings come. A logger that is faster than its source repeats them."""

from collections.abc import Iterator, Sequence

import numpy as np

from torquewatch.monitor.commission.doctor.channels import resolution
from torquewatch.monitor.commission.doctor.findings import Code, Finding
from torquewatch.monitor.kernel.motion import MOVING_RAD_S
from torquewatch.records import Array, Recording

LEAST_RATE_HZ = 45.0
# To judge the whole arm by, and one joint.
LEAST_CHANGES, LEAST_OWN_CHANGES = 3, 8
# Readings that mostly come at least this many rows apart are held.
HELD_ROWS = 1.5
# Any logger has a hiccup now and then.
LEAST_STALLS = 3


def check_rows(period_s: float) -> list[Finding]:
    if period_s * LEAST_RATE_HZ <= 1:
        return []
    return [_slow(None, f"There are only {1 / period_s:.3g} new samples a second", period_s)]


def check_clock(stalls: int) -> list[Finding]:
    """`stalls` is how many bursts the logs' readers have given their spacing back."""
    text = (
        f"Samples are stamped when they arrive: {stalls} times the clock stalls and then comes in "
        "a burst. Such times are repaired, but a contact during a stall is seen only after it. "
        "Use the controller's own time, and a wired link that nothing else loads."
    )
    return [Finding(Code.CLOCK, None, text)] if stalls >= LEAST_STALLS else []


def find_held(
    runs: Sequence[Recording], joints: Sequence[str], period_s: float
) -> Iterator[Finding]:
    """Yield the readings that are renewed too seldom, and repeated in the rows between."""
    positions, torques = (_hold_times(runs, part, LEAST_CHANGES) for part in ("q", "tau"))
    longest = max(1 / LEAST_RATE_HZ, HELD_ROWS * period_s)
    # On an arm at rest an encoder rightly repeats, so the torques alone have a say.
    of_arm = np.fmax(_shortest(positions), _shortest(torques))
    if np.isnan(of_arm):
        of_arm = _time_between_torques(runs)
    rows = f"among {1 / period_s:.3g} rows that repeat them"
    if of_arm > longest:
        fresh = [_shortest(times) <= longest for times in (torques, positions)]
        what = "positions" if fresh[0] else "torques" if fresh[1] else "samples"
        yield _slow(None, f"There are only {1 / of_arm:.3g} new {what} a second, {rows}", of_arm)
        return
    own = np.fmax(*(_hold_times(runs, part, LEAST_OWN_CHANGES) for part in ("q", "tau")))
    for name, hold_s in zip(joints, own, strict=True):
        if hold_s > longest:
            yield _slow(name, f"It has only {1 / hold_s:.3g} new readings a second, {rows}", hold_s)


def _slow(joint: str | None, seen: str, period_s: float) -> Finding:
    late = f"so a hit shows {2000 * period_s:.0f} ms late or not at all"
    return Finding(Code.RATE, joint, f"{seen}, {late}. Use a stream of 100 Hz or more.")


def _shortest(times: Array) -> float:
    return float(np.fmin.reduce(times))


def _hold_times(runs: Sequence[Recording], part: str, least: int) -> Array:
    """Return the usual time between each joint's new values while it moves, or nan."""
    times = np.full(runs[0].q.shape[1], np.nan)
    for j in range(len(times)):
        step = resolution(np.concatenate([getattr(run, part)[:, j] for run in runs]))
        spans, sizes = [], []
        for run in runs:
            values = getattr(run, part)[:, j]
            new = 1 + np.flatnonzero(np.diff(values))
            moving = np.abs(np.diff(run.q[new, j])) > MOVING_RAD_S * np.diff(run.t[new])
            spans.append(np.diff(run.t[new])[moving])
            sizes.append(np.abs(np.diff(values[new]))[moving])
        span, size = np.concatenate(spans), np.concatenate(sizes)
        # A coarse sensor repeats too, but then goes on to its very next level.
        if len(span) >= least and np.median(size) > 1.5 * step:
            times[j] = np.median(span)
    return times


def _time_between_torques(runs: Sequence[Recording]) -> float:
    """It is nan unless they come at a steady pace: a servo at rest may idle for any time."""
    steps = np.concatenate(
        [np.diff(run.t[1:][np.diff(run.tau, axis=0).any(axis=1)]) for run in runs]
    )
    if len(steps) < LEAST_OWN_CHANGES:
        return np.nan
    low, usual, high = np.quantile(steps, [0.25, 0.5, 0.75])
    return float(usual) if high < 2.1 * low else np.nan
