"""A push goes one way, and an arm's resonance swings both ways. So a swing raises a threshold.

So does a stream that is too slow for the filters to average the swings out as they learned to.
"""

import math

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import Record
from torquewatch.monitor.kernel.allow.constants import (
    MOST_SLOWER_RATIO,
    MOST_SWING_FACTOR,
    PERIOD_RATE,
    SLOWER_RATIO,
    SWING_FACTOR,
    SWING_FADE_RATE,
)
from torquewatch.monitor.kernel.detect.thresholds import Thresholds, Tuning
from torquewatch.monitor.kernel.estimate.dynamics import Arm
from torquewatch.monitor.kernel.estimate.observer import BANDS, FIRST_TAPPED_BAND, Observer, PerBand
from torquewatch.monitor.kernel.maths import gain, larger
from torquewatch.monitor.permit.freshness import Clock


class Swings(Record):
    """The fading peaks of each residual [N m]."""

    up: PerBand
    down: PerBand
    period_s: float  # Lagged. A long step counts for more, as it does in the filters.


@compiled
def allow_ringing(
    arm: Arm,
    tuning: Tuning,
    clock: Clock,
    observer: Observer,
    swings: Swings,
    thresholds: Thresholds,
    is_at_work: bool,
) -> None:
    """A tool that shakes while it works is no light touch either."""
    fade = 1.0 - gain(SWING_FADE_RATE, clock.dt)
    swings.period_s += larger(gain(PERIOD_RATE, clock.dt), clock.dt / clock.age_s) * (
        clock.dt - swings.period_s
    )
    is_slower = 0 < SLOWER_RATIO * tuning.period_s < swings.period_s
    for band in range(FIRST_TAPPED_BAND, BANDS if is_slower else 0):
        noisier = math.sqrt(min(swings.period_s / tuning.period_s, MOST_SLOWER_RATIO))
        for j in range(arm.n):
            thresholds.collision[band, j] *= noisier
            thresholds.contact[band, j] *= noisier
    for band in range(FIRST_TAPPED_BAND, BANDS):
        for j in range(arm.n):
            residual, threshold = observer.residual[band, j], thresholds.collision[band, j]
            up = swings.up[band, j] = larger(residual, fade * swings.up[band, j])
            down = swings.down[band, j] = larger(-residual, fade * swings.down[band, j])
            last = down if residual > 0 else up
            swing = min(SWING_FACTOR * last, MOST_SWING_FACTOR * threshold)
            if swing > thresholds.contact[band, j] and is_at_work:
                thresholds.contact[band, j] = swing
            if swing > threshold:
                thresholds.collision[band, j] = swing
