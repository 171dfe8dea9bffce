"""Pairs the time that each halt took with how fast the arm was at its stop."""

import time
from collections import deque

import numpy as np

from torquewatch.link import Chunk, positions_of
from torquewatch.monitor.drift.days import Halt
from torquewatch.records import EventKind, time_of

# The speed is that over this long, from the positions, as not every source has a velocity.
SPAN_S = 0.05
KEPT_SAMPLES = 256
# The halt of a slower arm says nothing of its brakes [rad/s].
LEAST_SPEED = 0.1


class HaltFinder:
    def __init__(self, joints: int) -> None:
        self._joints = joints
        self._samples: deque[bytes] = deque(maxlen=KEPT_SAMPLES)
        self._stop: tuple[int, float] | None = None

    def add(self, chunk: Chunk) -> tuple[int, Halt] | None:
        """Return a halt that is now known, with the number of its event."""
        self._samples.extend(item for item in chunk.inputs if isinstance(item, bytes))
        for event in chunk.events:
            if event.number == chunk.stop:
                self._stop = event.number, self._speed_at(event.start_s)
            if self._stop and event.number == self._stop[0] and event.halt_s is not None:
                speed, self._stop = self._stop[1], None
                if speed >= LEAST_SPEED:
                    is_hit = event.kind is not EventKind.FAULT
                    return event.number, Halt(time.time(), round(speed, 3), event.halt_s, is_hit)
        return None

    def _speed_at(self, t: float) -> float:
        before = [one for one in self._samples if t - SPAN_S <= time_of(one) <= t]
        if not before or (span_s := time_of(before[-1]) - time_of(before[0])) <= 0:
            return 0.0
        first, last = (np.array(positions_of(before[k], self._joints)) for k in (0, -1))
        step = last - first
        return float(np.nan_to_num(np.abs((step + np.pi) % (2 * np.pi) - np.pi).max() / span_s))
