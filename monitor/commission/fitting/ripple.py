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


def ripple_frequency(q: Array, error: Array, load: Array) -> float:
    """Return the phase per radian of the strongest ripple in a moving joint's error, or 0.

    Part of a ripple changes sign with the `load`, the gravity torque, and that part alone would
    show as two peaks beside the true one. So the error is also searched times the load.
    """
    if len(q) < MIN_SAMPLES:
        return 0.0
    per_rad = 2 * np.pi * np.fft.rfftfreq(GRID_POINTS, GRID_RAD)
    in_range = (per_rad > LOWEST_PER_RAD) & (per_rad < HIGHEST_PER_RAD)
    cell = np.round(q / GRID_RAD).astype(int) % GRID_POINTS
    ripple = error - uniform_filter1d(error, TREND_SAMPLES)
    plain, loaded = (
        np.abs(np.fft.rfft(np.bincount(cell, ripple * weight, GRID_POINTS)))
        for weight in (1.0, load / (np.sqrt(np.mean(load**2)) + 1e-9))
    )
    amplitude = max(plain, loaded, key=lambda spectrum: spectrum[in_range].max())
    peak = np.argmax(amplitude * in_range)
    around = np.median(amplitude[np.abs(per_rad - per_rad[peak]) < NEIGHBOURHOOD_PER_RAD])
    return float(per_rad[peak]) if amplitude[peak] > MIN_PROMINENCE * around else 0.0
