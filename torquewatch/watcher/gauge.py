"""Follows the stopping force between samples, for the status."""

import math
from collections import defaultdict
from dataclasses import replace

from torquewatch.monitor.core import Monitor
from torquewatch.monitor.events.stopping_force import WARNED_TIME_SHARE
from torquewatch.records import StoppingForce

# The status has the highest force of this long, or of up to twice as long.
PEAK_S = 0.25
# Unless the force rises, what makes it up is worked out only this often.
READING_S = 0.05
# Unseen motion is warned of once it has had this much more than its usual share of the time.
LASTING_S = 1.0
# A warning gives way to that of another kind of motion which has had this many times its time.
PREVAILING = 2.0


class Gauge:
    """`unseen_s` is all the time with motion that calibration did not see."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._checksum = monitor, monitor.in_force.checksum
        self._present = self._peak = self._earlier_peak = monitor.stopping_force
        self._peak_at = self._read_at = -math.inf
        self.unseen_s = self._uncounted_s = self._excess_s = 0.0
        self._warned_s: dict[str, float] = defaultdict(float)
        self._warning: str | None = None

    @property
    def reading(self) -> StoppingForce:
        """The recent peak. Its warning is of unseen motion that lasts, and not of a moment."""
        peak = max(self._peak, self._earlier_peak, key=_size)
        warning = self._warning if self._checksum == self._monitor.in_force.checksum else None
        return replace(peak if self._present.force_n else self._present, warning=warning)

    def follow(self, now: float, sampled_s: float) -> None:
        """Call this after each round, with the time of it in which samples came."""
        self._uncounted_s += sampled_s
        has_risen = _size(self._peak) < round(self._monitor.stopping_force_n, 1) < math.inf
        if not has_risen and now - self._read_at < READING_S:
            return
        self._present = present = self._monitor.stopping_force
        self._read_at = now
        if now - self._peak_at >= PEAK_S:
            self._earlier_peak, self._peak, self._peak_at = self._peak, present, now
        elif has_risen:
            self._peak = present
        self._count(present.warning, self._uncounted_s)
        self._uncounted_s = 0.0

    def _count(self, warning: str | None, seconds: float) -> None:
        if (checksum := self._monitor.in_force.checksum) != self._checksum:
            self._checksum, self._excess_s, warning = checksum, 0.0, None
        excess_s = self._excess_s + seconds * (bool(warning) - WARNED_TIME_SHARE)
        self._excess_s = min(max(excess_s, 0.0), LASTING_S)
        if warning:
            self.unseen_s += seconds
            self._warned_s[warning] += seconds
        if not self._excess_s:
            self._warning = None
            self._warned_s.clear()
        elif self._excess_s == LASTING_S:
            commonest = max(self._warned_s, key=self._warned_s.__getitem__)
            if self._warned_s[commonest] > PREVAILING * self._warned_s.get(self._warning or "", 0):
                self._warning = commonest


def _size(force: StoppingForce) -> float:
    return force.force_n or 0.0
