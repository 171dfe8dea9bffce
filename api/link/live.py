"""The last seconds of the arm, thinned for display, and peaks for metrics."""

import math
import time
from collections import deque
from typing import Any

import numpy as np

from torquewatch.api.link.outlook import Outlook
from torquewatch.link import Chunk
from torquewatch.records import Array, Trace, known

POINT_S = 0.04
SHOWN_S = 10.0
# A status shows each joint's worst in this long.
STATUS_S = 0.25
PEAK_S = 60.0

# As `schemas.Point` describes it.
Point = dict[str, Any]


def point_of(t: float, trace: Trace, rows: slice = slice(None)) -> Point:
    """Return the worst of some samples."""
    nearness, stopping_n = known([trace.nearness[rows].max(), trace.stopping_force_n[rows].max()])
    return {"t": t, "nearness": nearness, "stopping_force_n": stopping_n, **trace.worst(rows)}


class Peaks:
    """The highest values of the last minute, or since the last reading if that is longer ago.

    So no peak falls between two scrapes, and one scraper does not take it from another.
    """

    def __init__(self, size: int) -> None:
        self._seconds: deque[tuple[int, Array]] = deque()
        self._unread = np.zeros(size)

    def add(self, at: float, values: Array) -> None:
        self._unread = np.maximum(self._unread, values)
        if self._seconds and self._seconds[-1][0] == int(at):
            values = np.maximum(self._seconds.pop()[1], values)
        self._seconds.append((int(at), values))
        while self._seconds[0][0] < at - PEAK_S - 1:
            self._seconds.popleft()

    def read(self, now: float) -> Array:
        recent = [values for second, values in self._seconds if second >= now - PEAK_S - 1]
        peaks: Array = np.max([self._unread, *recent], axis=0)
        self._unread = np.zeros_like(peaks)
        return peaks


class Live:
    """`peaks` holds the nearness, the force, the stopping force, and shares and residuals by joint.

    The stopping force's is 0 if none was known.
    """

    def __init__(self, joints: int) -> None:
        self.peaks, self.outlook = Peaks(3 + 2 * joints), Outlook()
        self._joints, self._due_at = joints, -math.inf
        self._waiting: list[bytes] = []
        self._points: deque[Point] = deque(maxlen=round(SHOWN_S / POINT_S))

    def add(self, chunk: Chunk) -> None:
        self._waiting.append(chunk.traces)
        if chunk.ended_at < self._due_at:
            return
        packed, self._waiting = b"".join(self._waiting), []
        if packed:
            trace, at = Trace.unpack(packed, self._joints), chunk.ended_at
            self._due_at = at + POINT_S
            stopping_n = np.nan_to_num(trace.stopping_force_n, posinf=0.0).max()
            sizes = trace.share.max(axis=0), np.abs(trace.residual).max(axis=0)
            self.peaks.add(
                at, np.hstack([trace.nearness.max(), trace.force_n.max(), stopping_n, *sizes])
            )
            self._points.append(point_of(at, trace))

    def since(self, t: float) -> list[Point]:
        fresh = []
        for point in reversed(self._points):
            if point["t"] <= t:
                break
            fresh.append(point)
        return fresh[::-1]

    def latest(self) -> list[Point]:
        return self.since(time.monotonic() - STATUS_S)
