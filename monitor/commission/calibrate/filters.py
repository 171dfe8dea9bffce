"""Learns the filters that see a rising force through an arm's own noise and ring."""

import numpy as np

from torquewatch.monitor.kernel.estimate.constants import BANK_RATE, BANK_STAGES
from torquewatch.records import Array

RIDGE = 1e-4
REWEIGHTINGS = 4


def matched_taps(bank: Array, rise_s: float, period_s: float, quietest: float) -> Array:
    """Return the weights on the bank's stages that give the least output in free motion, among
    those that read a force right once it has risen evenly for `rise_s`.

    Args:
        bank: (samples, stages), one joint's bank in free motion.
        quietest: a noise level [N m] below which the data is not believed.
    """
    response = _ramp_response(rise_s, period_s)
    ridge = RIDGE * (np.mean(bank[:, 0] ** 2) + quietest**2) * np.eye(BANK_STAGES)
    weight = np.ones(len(bank))
    for _ in range(REWEIGHTINGS):
        taps = np.linalg.solve(bank.T @ (bank * weight[:, None]) / len(bank) + ridge, response)
        taps /= taps @ response
        # Peaks set a threshold, not the mean, so the loud moments get more say.
        power = (bank @ taps) ** 2
        weight = (weight + power / (power.mean() + 1e-30)) / 2
    return taps


def _ramp_response(rise_s: float, period_s: float) -> Array:
    steps = max(1, round(rise_s / period_s))
    gain = BANK_RATE * period_s / (1 + BANK_RATE * period_s)
    stages = np.zeros(BANK_STAGES)
    for level in np.arange(1, steps + 1) / steps:
        for stage in range(BANK_STAGES):
            level = stages[stage] = stages[stage] + gain * (level - stages[stage])
    return stages
