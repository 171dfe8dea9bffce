"""A push loads several joints, and a gear's rough spot shows in its own joint alone."""

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.kernel.detect.constants import LEAST_THRESHOLD_SHARE, SECOND_JOINT_SHARE
from torquewatch.monitor.kernel.detect.thresholds import Thresholds, Tuning
from torquewatch.monitor.kernel.estimate.dynamics import Arm
from torquewatch.monitor.kernel.estimate.observer import BANDS, FIRST_TAPPED_BAND, Observer
from torquewatch.monitor.kernel.maths import larger


@compiled
def weigh_evidence(arm: Arm, tuning: Tuning, observer: Observer, thresholds: Thresholds) -> None:
    """In each band of change, lower the nearest joint's threshold by the second nearest joint."""
    for band in range(FIRST_TAPPED_BAND, BANDS):
        first, second, nearest = 0.0, 0.0, 0
        for j in range(arm.n):
            share = abs(observer.residual[band, j]) / thresholds.collision[band, j]
            if share > first:
                first, second, nearest = share, first, j
            else:
                second = larger(second, share)
        help_given = tuning.second_joint_weight * larger(second - SECOND_JOINT_SHARE, 0.0)
        thresholds.collision[band, nearest] *= larger(1.0 - help_given, LEAST_THRESHOLD_SHARE)
