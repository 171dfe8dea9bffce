"""Whether samples are arriving as late as a backlog would."""

import math

WINDOW_S = 0.1
# A stream whose own time passes at about the rate of ours is live. One that catches up, or
# falls behind, is not.
SLOWEST_PACE, FASTEST_PACE = 0.6, 1.4


class Lag:
    """The sender's clock has its own origin, so lag is counted from the least that was seen."""

    def __init__(self) -> None:
        self._least = math.inf
        self._last_t = self._window_t = math.nan
        self._window_at = -math.inf

    def of(self, t: float, now: float) -> float:
        """Return how late the sample of time `t` is, if it arrives `now` [s]."""
        behind = now - t
        if not math.isfinite(behind):
            return 0.0
        # A clock that goes back is a fault already, and counts from its new origin.
        if behind < self._least or t < self._last_t:
            self._least = behind
        if now - self._window_at >= WINDOW_S:
            if SLOWEST_PACE <= (t - self._window_t) / (now - self._window_at) <= FASTEST_PACE:
                self._least = behind
            self._window_at, self._window_t = now, t
        self._last_t = t
        return behind - self._least
