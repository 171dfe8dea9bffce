"""Finds how often a joint's gear ripple repeats per radian."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from torquewatch.records import Array

GRID_RAD = 1e-3
GRID_POINTS = 1 << 18
# Gears of ratio 15 to 250, twice a motor turn. Finer ripple is too fast to resemble a contact.
LOWEST_PER_RAD, HIGHEST_PER_RAD = 30.0, 500.0
NEIGHBOURHOOD_PER_RAD = 30.0
# Noise alone peaks at about 3.6 times its median over this many frequencies.
MIN_PROMINENCE = 4.5
MIN_SAMPLES = 500
TREND_SAMPLES = 60


def ripple_frequency(q: Array, error: Array) -> float:
    """Return the phase per radian of the strongest ripple in a moving joint's error, or 0."""
    if len(q) < MIN_SAMPLES:
        return 0.0
    cell = np.round(q / GRID_RAD).astype(int) % GRID_POINTS
    by_angle = np.bincount(cell, error - uniform_filter1d(error, TREND_SAMPLES), GRID_POINTS)
    amplitude = np.abs(np.fft.rfft(by_angle))
    per_rad = 2 * np.pi * np.fft.rfftfreq(GRID_POINTS, GRID_RAD)
    peak = np.argmax(amplitude * (per_rad > LOWEST_PER_RAD) * (per_rad < HIGHEST_PER_RAD))
    around = np.median(amplitude[np.abs(per_rad - per_rad[peak]) < NEIGHBOURHOOD_PER_RAD])
    return float(per_rad[peak]) if amplitude[peak] > MIN_PROMINENCE * around else 0.0
