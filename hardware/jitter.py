"""The times of evenly taken samples that were stamped unevenly, or in small batches."""

import math
import struct
from collections import deque

import numpy as np

from torquewatch.hardware.bursts import PAUSE_PERIODS, TIME
from torquewatch.records import Array, Mask

# Every so many samples, the clock is judged by those of a window, of which enough must follow on.
JUDGED_EVERY, WINDOW, LEAST_STEPS = 16, 64, 12
# Steps that differ from each other by less than this, in the mean, do no harm.
LEAST_JITTER_S = 4e-4
# Even steps must explain the positions so many times better than the stamps do.
CLEARLY_BETTER = 2.0
# A longer step is left as it is, and so is a stamp that far from its even time.
LONGEST_STEP_S = 0.06
# The period and the phase are those of a line through about so many stamps.
MEMORY = 1000
# The times near that line by this share of their distance, and at most this share of a period.
PULL, MOST_PULL = 1 / 32, 0.05
# Lost samples show in a period's travel of so many times the positions' own roughness.
PLAIN_TRAVEL = 8.0
# A step may hold this share of a period more, and still count as the shorter one.
UNEVEN_PERIODS = 0.75


def _judge(t: Array, q: Array) -> tuple[Mask, Mask, Array]:
    """Return whether the positions speak for even steps, or for the stamps, and their roughness.

    Args:
        t, q: (windows, WINDOW) and (windows, WINDOW, n).
    """
    steps = np.diff(t)
    is_sound = (steps >= 0) & (steps <= LONGEST_STEP_S)
    is_pair = is_sound[:, 1:] & is_sound[:, :-1]
    pairs = is_pair.sum(axis=1)
    is_uneven = np.abs(np.diff(steps)).sum(axis=1, where=is_pair) > LEAST_JITTER_S * pairs
    is_uneven &= pairs >= LEAST_STEPS
    if not is_uneven.any():
        return is_uneven, is_uneven, np.full(len(t), np.inf)
    periods = steps / (steps.sum(axis=1, where=is_sound) / is_sound.sum(axis=1))[:, None]
    travel = np.diff(q, axis=1)
    even, stamped = (
        np.sqrt(np.einsum("wkj,wkj->wk", miss, miss)).sum(axis=1, where=is_pair)
        for miss in (travel[:, 1:] - times * travel[:, :-1] for times in (1, periods[:, 1:, None]))
    )
    return is_uneven & (stamped > CLEARLY_BETTER * even), is_uneven & (stamped < even), even / pairs


class Jitter:
    """Gives samples an even spacing, once the positions have shown that they were taken so.

    A moving arm comes about as far in each period. Where it does so however long the stamps say
    that a step was, the stamps are those of the samples' arrival. The times then follow a line
    through the stamps. Samples that were really taken unevenly keep their times.

    Attributes:
        count: how many samples have been given an even time.
        stalls: how many of them were stamped after a pause.
    """

    def __init__(self, joints: int) -> None:
        self.count = self.stalls = self._taken = self._suspect_until = 0
        self._unpack = struct.Struct(f"{1 + joints}d").unpack_from
        self._recent = deque([(math.nan,) * (1 + joints)] * WINDOW, maxlen=WINDOW)
        self._step_s = math.nan
        # How many stamps the line rests on, or 0 while the stamps are believed.
        self._fitted = 0
        self._is_doubted = False
        self._t = self._line = self._period_s = self._spread_s = math.nan
        self._roughness = self._travel = math.nan

    @property
    def believes_the_next(self) -> bool:
        """A line that is fitted at a sample begins at that sample's own time."""
        return not self._fitted

    def retime(self, sample: bytes) -> bytes:
        row = self._unpack(sample)
        t = self._take(row)
        return TIME.pack(t) + sample[TIME.size :] if self._fitted else sample

    def retime_rows(self, t: Array, q: Array) -> Array:
        """Return the times that `retime` gives these, without a look at each believed sample."""
        rows, times, taken = np.vstack([self._recent, np.column_stack([t, q])]), t.copy(), 0
        ends = np.arange(-self._taken % JUDGED_EVERY or JUDGED_EVERY, len(t) + 1, JUDGED_EVERY)
        windows = np.lib.stride_tricks.sliding_window_view(rows, WINDOW, axis=0).swapaxes(1, 2)
        windows = windows[ends[0] :: JUDGED_EVERY] if len(ends) else windows[:0]
        with np.errstate(all="ignore"):
            is_even = _judge(windows[..., 0], windows[..., 1:])[0]
        for row in (*(ends[is_even] - 1).tolist(), len(t)):
            while taken < min(row + 1, len(t)):
                if taken < row and not self._fitted:
                    self._recent.extend(map(tuple, rows[row : row + WINDOW].tolist()))
                    self._taken += row - taken
                    self._suspect_until, taken = self._taken + WINDOW, row
                else:
                    times[taken] = self._take(tuple(rows[WINDOW + taken].tolist()))
                    taken += 1
        return times

    def _take(self, row: tuple[float, ...]) -> float:
        last, self._taken = self._recent[-1], self._taken + 1
        step_s = row[0] - last[0]
        self._recent.append(row)
        if abs(step_s - self._step_s) > LEAST_JITTER_S:
            self._suspect_until = self._taken + WINDOW
        self._step_s = step_s
        if self._fitted:
            self._follow(row[0], step_s, math.dist(row[1:], last[1:]))
        if not self._taken % JUDGED_EVERY and self._taken <= self._suspect_until:
            self._look_back()
        return self._t if self._fitted else row[0]

    def _look_back(self) -> None:
        rows = np.array(self._recent)
        with np.errstate(all="ignore"):
            is_even, is_stamped, roughness = _judge(rows[None, :, 0], rows[None, :, 1:])
            steps = np.diff(rows[:, 0])
        self._is_doubted = bool(is_stamped[0])
        if roughness[0] < math.inf:
            self._roughness = float(roughness[0])
        if self._fitted or not is_even[0]:
            return
        breaks = np.flatnonzero(~((steps >= 0) & (steps <= LONGEST_STEP_S)))
        stamps = rows[breaks[-1] + 1 if len(breaks) else 0 :, 0] - rows[-1, 0]
        if len(stamps) < LEAST_STEPS or stamps[0] == 0:
            return
        ages = np.arange(1 - len(stamps), 1)
        self._period_s, offset_s = np.polyfit(ages, stamps, 1).tolist()
        self._spread_s = float(np.ptp(stamps - self._period_s * ages))
        self._t, self._fitted, self._travel = float(rows[-1, 0]), len(stamps), math.nan
        self._line = self._t + offset_s

    def _follow(self, stamp: float, step_s: float, travel: float) -> None:
        period_s = self._period_s
        late_s = stamp - self._line - period_s
        is_near = 0 <= step_s <= LONGEST_STEP_S and abs(late_s) <= LONGEST_STEP_S
        is_stuck = period_s <= 0 or stamp == self._recent[0][0]
        if not is_near or is_stuck or (self._is_doubted and stamp > self._t):
            self._fitted = 0
            return
        periods = 1 + self._lost(late_s, travel)
        self._travel, late_s = travel / periods, late_s - (periods - 1) * period_s
        self._spread_s += (min(4 * abs(late_s), LONGEST_STEP_S) - self._spread_s) / WINDOW
        # Least squares, one stamp at a time.
        self._fitted = k = min(self._fitted + 1, MEMORY)
        self._line += periods * period_s + late_s * (4 * k - 2) / (k * (k + 1))
        self._period_s += late_s * 6 / (k * (k + 1))
        t, most_s = self._t + periods * period_s, MOST_PULL * period_s
        self._t = t + min(max(PULL * (self._line - t), -most_s), most_s)
        self.count += 1
        self.stalls += step_s > PAUSE_PERIODS * periods * period_s

    def _lost(self, late_s: float, travel: float) -> int:
        """Return how many samples are missing before this one."""
        if not self._travel > PLAIN_TRAVEL * self._roughness:
            return round(late_s / self._period_s) if late_s > self._spread_s else 0
        # Jitter hides one. More must show in the stamp too, or the leap is an encoder's fault.
        most = max(1.0, (late_s + self._spread_s) / self._period_s)
        return int(max(0.0, min(round(most), travel / self._travel - UNEVEN_PERIODS)))
