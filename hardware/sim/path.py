"""A looping path that a simulated arm follows, and can halt on."""

import numpy as np

from torquewatch.records import Array

LOOP_S = 12.0
HARMONICS = np.array([[1], [2], [5]])
AMPLITUDES_RAD = np.array([[0.3], [0.2], [0.06]])
STARTING_S = 0.5
STOPPING_S = 0.15


class LoopingPath:
    """Sums of sines around a pose. A stop slows the path's own clock, so the arm stays on it."""

    def __init__(self, centre: Array, rng: np.random.Generator) -> None:
        self._centre = centre
        self._phase = rng.uniform(0, 2 * np.pi, (len(HARMONICS), len(centre)))
        self._rate = 2 * np.pi / LOOP_S * HARMONICS
        self._ramp = 0.0
        self.progress_s = 0.0

    def advance(self, dt: float, *, go: bool) -> tuple[Array, Array, Array]:
        """Return the wanted position, velocity and acceleration."""
        ramp_rate = 1 / STARTING_S if go else -1 / STOPPING_S
        x = self._ramp = min(max(self._ramp + ramp_rate * dt, 0.0), 1.0)
        pace, pace_rate = x * x * (3 - 2 * x), 6 * x * (1 - x) * ramp_rate
        self.progress_s += pace * dt
        angle = self._rate * self.progress_s + self._phase
        sin, cos = AMPLITUDES_RAD * np.sin(angle), AMPLITUDES_RAD * np.cos(angle)
        slope, curve = self._rate[:, 0] @ cos, -(self._rate[:, 0] ** 2) @ sin
        return self._centre + sin.sum(axis=0), pace * slope, pace * pace * curve + pace_rate * slope
