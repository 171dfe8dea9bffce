"""The times of samples that were held up before anything stamped them, from any source or log."""

import math
import struct
from collections import deque

import numpy as np

from torquewatch.records import Array, sample_layout, time_of

# The period is the mean over the first number of samples, and unknown with fewer than the second.
REMEMBERED_SAMPLES, LEAST_SAMPLES = 64, 16
# A pause is looked into if it is longer than both of these. The observer rides out a shorter one.
PAUSE_PERIODS, PAUSE_S = 1.35, 0.01
# A longer pause is a gap, whatever the positions show.
LONGEST_PAUSE_S = 0.5
# With less travel, the encoders' steps hide the speed: over recent samples, and in a period [rad].
LEAST_TRAVEL, LEAST_STEP = 0.002, 5e-5
# A controller's positions and velocities may disagree by this much over a pause [rad].
LEAST_SHORTFALL = 5e-4
# Over how many samples the speed is taken, if there is no velocity: the fewest that will do.
SPEED_SPANS = (2, 4, 8, LEAST_SAMPLES - 1)
# An arm that has come less far than this share of a period's travel contradicts its velocity.
LEAST_PERIODS = 0.4
# Samples that follow each other within this share of a period are a burst.
BURST_PERIODS = 0.75
# After this many bursts, a pause is taken for a stall even where the arm is too slow to tell.
HABIT = 3
TIME = struct.Struct("d")


class Bursts:
    """Gives a burst of samples its spacing back.

    Many adapters, drivers and loggers stamp a sample when it reaches them. After a stall, their
    samples so show a pause and then a burst, as if the arm had halted and leapt. The positions
    tell that from lost samples, over which the arm has moved on. A time is only ever made earlier,
    and only until the burst ends, so the watcher still sees the lag.

    Attributes:
        count: how many bursts have been given their spacing back.
        longest_s: the longest pause before one of them.
    """

    def __init__(self, joints: int) -> None:
        self.count, self.longest_s = 0, 0.0
        self._joints, self._unpack = joints, sample_layout(joints).unpack_from
        self._recent: deque[bytes] = deque(maxlen=REMEMBERED_SAMPLES)
        self._stamp = self._t = self._period_s = math.nan
        self._uncounted_s = 0.0

    @property
    def believed_until(self) -> float:
        """The next sample keeps its time if that is earlier than this."""
        return -math.inf if self._t < self._stamp else self._stamp + 0.99 * PAUSE_S

    def retime(self, sample: bytes) -> bytes:
        t = stamp = time_of(sample)
        step_s = stamp - self._stamp
        if self._t < self._stamp and 0 <= step_s < BURST_PERIODS * self._period_s:
            t = min(stamp, self._t + self._period_s)
            self.count += self._uncounted_s > 0
            self.longest_s, self._uncounted_s = max(self.longest_s, self._uncounted_s), 0.0
        elif PAUSE_S < step_s <= LONGEST_PAUSE_S and len(self._recent) >= LEAST_SAMPLES:
            period_s = (self._t - time_of(self._recent[0])) / (len(self._recent) - 1)
            # After another pause it is rather a stream that loses every other sample.
            follows_on = self._t - time_of(self._recent[-2]) <= PAUSE_PERIODS * period_s
            if step_s > PAUSE_PERIODS * period_s > 0 and follows_on:
                periods = self._periods_passed(sample, period_s, step_s / period_s)
                if periods:
                    t = self._stamp + periods * period_s
                    self._period_s, self._uncounted_s = period_s, step_s
        if t < stamp:
            sample = TIME.pack(t) + sample[TIME.size :]
        self._stamp, self._t = stamp, time_of(sample)
        self._recent.append(sample)
        return sample

    def retime_rows(self, t: Array, q: Array, dq: Array | None) -> Array:
        """Return the times that `retime` gives these, without a look at each steady sample."""
        with np.errstate(invalid="ignore", over="ignore"):
            steps = np.diff(t, prepend=self._stamp)
            pauses = np.flatnonzero(steps > PAUSE_S)
            spans_s = t[pauses - 1] - t[(pauses - REMEMBERED_SAMPLES).clip(0)]
            # Repairs change the mean period by far less than this margin.
            least_s = 0.9 * PAUSE_PERIODS * spans_s / (REMEMBERED_SAMPLES - 1)
            looked_at = pauses[(pauses < REMEMBERED_SAMPLES) | ~(steps[pauses] < least_s)]
        times, taken = t.copy(), 0

        def samples(start: int, end: int) -> list[bytes]:
            rows = np.zeros((end - start, 1 + 3 * self._joints))
            rows[:, 0], rows[:, 1 : 1 + self._joints] = t[start:end], q[start:end]
            if dq is not None:
                rows[:, 1 + self._joints : 1 + 2 * self._joints] = dq[start:end]
            return [row.tobytes() for row in rows]

        for row in (*looked_at.tolist(), len(t)):
            while taken < min(row + 1, len(t)):
                if taken < row and not self._t < self._stamp:
                    self._recent.extend(samples(max(taken, row - REMEMBERED_SAMPLES), row))
                    self._stamp = self._t = float(t[row - 1])
                    taken = row
                else:
                    times[taken] = time_of(self.retime(*samples(taken, taken + 1)))
                    taken += 1
        return times

    def _periods_passed(self, sample: bytes, period_s: float, paused: float) -> int | None:
        """Return how many periods have truly passed in a pause of so many, if that is fewer."""
        travel, per_period = self._travel(sample, period_s)
        if not (paused - 1) * per_period > 2 * LEAST_SHORTFALL and self.count >= HABIT:
            return 1
        is_short = paused * per_period - travel > LEAST_SHORTFALL
        if is_short and LEAST_PERIODS < travel / per_period < (1 + paused) / 2:
            return max(round(travel / per_period), 1)
        return None

    def _travel(self, sample: bytes, period_s: float) -> tuple[float, float]:
        """Return how far this is from the last sample, and a period's travel if that is known."""
        n, last, new = self._joints, self._unpack(self._recent[-1]), self._unpack(sample)
        travel = math.dist(last[1 : 1 + n], new[1 : 1 + n])
        speeds = (a + b for a, b in zip(last[1 + n :][:n], new[1 + n :][:n], strict=True))
        if (step := math.hypot(*speeds) / 2 * period_s) >= LEAST_STEP:
            return travel, step
        for span in SPEED_SPANS:
            before = self._unpack(self._recent[-1 - span])
            if (recent := math.dist(before[1 : 1 + n], last[1 : 1 + n])) >= LEAST_TRAVEL:
                return travel, recent / span
        return travel, math.nan
