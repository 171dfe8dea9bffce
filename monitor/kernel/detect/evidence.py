"""Moves the thresholds of the bands of change by what the residuals themselves look like.

A push goes one way and loads several joints. An arm's resonance swings both ways, and a gear's
rough spot shows in its own joint alone.
"""

from torquewatch.monitor.build.jit import compiled
from torquewatch.monitor.build.memory import Record
from torquewatch.monitor.kernel.detect.thresholds import Thresholds, Tuning
from torquewatch.monitor.kernel.estimate.dynamics import Arm
from torquewatch.monitor.kernel.estimate.observer import BANDS, FIRST_TAPPED_BAND, Observer, PerBand
from torquewatch.monitor.kernel.maths import gain, larger
from torquewatch.monitor.permit.freshness import Clock

# A residual must be this many times its own last swing to the other side.
SWING_FACTOR = 1.7
SWING_FADE_RATE = 6.0
# A swing that passed its threshold was a touch, and must not hide the next one.
MOST_SWING_FACTOR = 2.0
# A second joint counts from this share of its own threshold, which noise seldom passes.
NOISE_SHARE = 0.2
# However many joints agree, a threshold keeps this share of itself.
LEAST_SHARE = 0.6


class Swings(Record):
    """The fading peaks of each residual [N m]."""

    up: PerBand
    down: PerBand


@compiled
def weigh_evidence(
    arm: Arm,
    tuning: Tuning,
    clock: Clock,
    observer: Observer,
    swings: Swings,
    thresholds: Thresholds,
) -> None:
    """Raise each threshold for a swing, and lower the nearest one by the second nearest joint."""
    fade = 1.0 - gain(SWING_FADE_RATE, clock.dt)
    for band in range(FIRST_TAPPED_BAND, BANDS):
        first, second, nearest = 0.0, 0.0, 0
        for j in range(arm.n):
            residual, threshold = observer.residual[band, j], thresholds.collision[band, j]
            up = swings.up[band, j] = larger(residual, fade * swings.up[band, j])
            down = swings.down[band, j] = larger(-residual, fade * swings.down[band, j])
            swing = SWING_FACTOR * (down if residual > 0 else up)
            if swing > threshold:
                threshold = min(swing, MOST_SWING_FACTOR * threshold)
                thresholds.collision[band, j] = threshold
            share = abs(residual) / threshold
            if share > first:
                first, second, nearest = share, first, j
            else:
                second = larger(second, share)
        help_given = tuning.second_joint_weight * larger(second - NOISE_SHARE, 0.0)
        thresholds.collision[band, nearest] *= larger(1.0 - help_given, LEAST_SHARE)
