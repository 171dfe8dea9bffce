"""Counts what is wrong with a log's rows, so that none of it passes in silence."""

import math

import numpy as np

from torquewatch.records import MAX_READING, Recording

# A run of fewer rows than this, between two breaks in time, belongs somewhere else.
STRAY_ROWS = 8
BREAK_PERIODS = 5
BREAK_S = 0.09
LONGEST_PERIOD_S = 1.0


class Flaws:
    def __init__(self) -> None:
        self.damaged, self.first_damage, self.is_cut = 0, "", False
        self._unusable = self._repeated = self._backwards = 0
        self._last_t = math.nan
        self._sound = self._damaged_at_start = self._damaged_at_end = 0
        self._span_s = 0.0

    @property
    def rows(self) -> int:
        return self._sound + self.damaged

    def add_sound(self, rows: int = 1) -> None:
        self._sound, self._damaged_at_end = self._sound + rows, 0

    def add_damage(self, place: str, cause: str) -> None:
        self.damaged += 1
        self._damaged_at_end += 1
        self._damaged_at_start += not self._sound
        self.first_damage = self.first_damage or f"{place}: {cause}"

    def look_at(self, block: Recording) -> None:
        parts = [block.q, block.tau, *([] if block.dq is None else [block.dq])]
        if not all(part.min() > -MAX_READING and part.max() < MAX_READING for part in parts):
            self._unusable += int((~(np.abs(np.hstack(parts)) < MAX_READING).all(axis=1)).sum())
        self._unusable += int(np.count_nonzero(~np.isfinite(block.t)))
        with np.errstate(invalid="ignore", over="ignore"):
            steps = np.diff(block.t, prepend=self._last_t)
        self._repeated += int(np.count_nonzero(steps == 0))
        self._backwards += int(np.count_nonzero(steps < 0))
        self._span_s += float(steps[(steps > 0) & (steps < LONGEST_PERIOD_S)].sum())
        self._last_t = float(block.t[-1])

    def unread_s(self) -> tuple[float, float]:
        """Return about how long the damaged rows at the start and at the end stand for.

        Between two sound rows, damage shows as a gap by itself.
        """
        row_s = self._span_s / max(self._sound, 1)
        return self._damaged_at_start * row_s, self._damaged_at_end * row_s

    def report(self) -> list[str]:
        counts = {
            f"cannot be read, and left out (the first at {self.first_damage})": self.damaged,
            "with a value that is missing or absurd, which is a fault": self._unusable,
            "with a repeated time, and left out": self._repeated,
            "out of order, which is a fault": self._backwards,
        }
        lines = [f"{n} row{'s' * (n > 1)} {what}." for what, n in counts.items() if n]
        return lines + ["the last line is cut off, and left out."] * self.is_cut


def without_strays(log: Recording) -> Recording:
    """A misplaced row would cost a calibration the good data on both sides of it."""
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.diff(log.t)
    if len(log) < 2 * STRAY_ROWS or not (steps > 0).any():
        return log
    longest_s = max(BREAK_S, BREAK_PERIODS * float(np.median(steps[steps > 0])))
    run = np.cumsum(np.append(False, ~((steps >= 0) & (steps < longest_s))))
    kept = np.bincount(run)[run] >= STRAY_ROWS
    return log if kept.all() or not kept.any() else log[kept]
