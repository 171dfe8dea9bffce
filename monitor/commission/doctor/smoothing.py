"""Smooth states and torques from recordings, with no use of a model or of the log's velocity."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d
from scipy.signal import butter, sosfiltfilt

from torquewatch.errors import InputError
from torquewatch.monitor.commission.fitting.stretches import near_contact
from torquewatch.records import MAX_READING, Array, Mask, Recording

STEP_S = 0.01
SMOOTH = butter(2, 4.0, fs=1 / STEP_S, output="sos")
BRISK = butter(2, 15.0, fs=1 / STEP_S, output="sos")
SLIDING_SPEED = 0.015
EDGE_STEPS = 25
ROWS = 1400
MIN_ROWS = 20
SHORTEST_RUN_S = 0.8
LONGEST_RUN_S = 1200.0


@dataclass(frozen=True)
class Even:
    """An unbroken run in steps of `STEP_S`, with positions in SI. `free` is of contact."""

    q: Array
    sliding: Array
    tau: Array
    payload_kg: Array
    free: Mask

    def rows(self, edge: int) -> NDArray[np.intp]:
        return edge + np.flatnonzero(self.free[edge:-edge])


@dataclass(frozen=True)
class SmoothedLog:
    """Each is (rows, n). `sliding` is about the sign of the velocity.

    `payload_kg` is the program's signal, the same in each column, or nan if it has none.
    """

    q: Array
    dq: Array
    ddq: Array
    sliding: Array
    tau: Array
    payload_kg: Array


def period_of(recordings: Sequence[Recording]) -> float:
    steps = np.concatenate([np.diff(one.t[np.abs(one.t) < 1e13]) for one in recordings])
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else np.inf


def unbroken_runs(recordings: Sequence[Recording], period_s: float) -> list[Recording]:
    """Return the parts in which time rises without a gap, and every value is a number."""
    runs = [run for recording in recordings for run in _runs(recording, period_s)]
    if not runs:
        raise too_little(recordings)
    return runs


def too_little(recordings: Sequence[Recording]) -> InputError:
    return InputError(
        ", ".join(dict.fromkeys(recording.name for recording in recordings)),
        "it has not even a second of unbroken data without contact",
        "Record a minute of ordinary motion",
    )


def _runs(log: Recording, period_s: float) -> Iterator[Recording]:
    values = np.hstack([log.q, log.tau, *([] if log.dq is None else [log.dq])])
    log = log[(np.abs(values) < MAX_READING).all(axis=1) & (np.abs(log.t) < 1e13)]
    log = log[np.diff(log.t, prepend=-np.inf) != 0]
    steps = np.diff(log.t)
    breaks = np.flatnonzero((steps < 0) | (steps > max(0.1, 5 * period_s))) + 1
    for start, end in zip([0, *breaks], [*breaks, len(log)], strict=True):
        if end - start > 2 and log.t[end - 1] - log.t[start] >= SHORTEST_RUN_S:
            run = log[start:end]
            yield run[run.t < run.t[0] + LONGEST_RUN_S]


def resample(run: Recording, lag_s: float) -> Even:
    """Its positions are in SI, and do not wrap."""
    t = run.t - run.t[0]
    times = np.arange(0, t[-1], STEP_S)

    def at(moments: Array, values: Array) -> Array:
        # A mean over each step, so that a fast log's noise does not fold down.
        means = uniform_filter1d(values, len(t) // len(times) | 1, axis=0, mode="nearest")
        return np.column_stack([np.interp(moments, t, column) for column in means.T])

    q = at(times, run.q)
    dq = np.gradient(sosfiltfilt(BRISK, q, axis=0), STEP_S, axis=0)
    near = np.zeros(len(t)) if run.contact is None else near_contact(t, run.contact)
    free = np.interp(times, t, near) == 0
    told_kg = np.nan if run.payload_kg is None else np.interp(times, t, run.payload_kg)[:, None]
    payload_kg = np.broadcast_to(told_kg, q.shape)
    return Even(q, np.tanh(dq / SLIDING_SPEED), at(times + lag_s, run.tau), payload_kg, free)


def prepare(runs: Sequence[Even]) -> SmoothedLog | None:
    """Return None if too little is free of contact."""
    parts = []
    for run in runs:
        q, sliding, tau = (
            sosfiltfilt(SMOOTH, v, 0, padlen=50) for v in (run.q, run.sliding, run.tau)
        )
        dq = np.gradient(q, STEP_S, axis=0)
        states = q, dq, np.gradient(dq, STEP_S, axis=0), sliding, tau, run.payload_kg
        parts.append(np.array(states)[:, run.rows(EDGE_STEPS)])
    joined = np.concatenate(parts, axis=1)
    count = joined.shape[1]
    return SmoothedLog(*joined[:, :: 1 + count // ROWS]) if count >= MIN_ROWS else None
