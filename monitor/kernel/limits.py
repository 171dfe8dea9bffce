"""Peak and continuous torque limits."""

import math

from torquewatch.monitor.kernel.events import is_open, report
from torquewatch.monitor.kernel.jit import compiled
from torquewatch.monitor.kernel.layout import Cause, Record
from torquewatch.monitor.kernel.maths import gain, larger

# An open event lasts down to this share, so that torque hovering at its limit gives one event.
RELEASE_SHARE = 0.95


@compiled
def check_limits(setup: Record, now: Record) -> None:
    """The continuous limit applies to the RMS torque, as the heat in a winding does."""
    warming = gain(1.0 / setup.continuous_window_s, now.dt)
    peak_share = RELEASE_SHARE if is_open(now, Cause.PEAK_TORQUE.value) else 1.0
    rms_share = RELEASE_SHARE if is_open(now, Cause.CONTINUOUS_TORQUE.value) else 1.0
    for j in range(setup.n):
        size = abs(now.tau[j])
        now.heat[j] += warming * (size * size - now.heat[j])
        rms = math.sqrt(now.heat[j])
        peak_limit, rms_limit = setup.peak_limit[j], setup.continuous_limit[j]
        now.nearness = larger(now.nearness, larger(size / peak_limit, rms / rms_limit))
        if size > peak_share * peak_limit:
            report(now, Cause.PEAK_TORQUE.value, j, peak_limit, size)
        if rms > rms_share * rms_limit:
            report(now, Cause.CONTINUOUS_TORQUE.value, j, rms_limit, rms)
