"""What people are shown of a sample, as in `records.Trace`. No decision reads its values."""

from typing import Annotated

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import MAX_JOINTS, PerJoint, Record
from torquewatch.monitor.kernel.detect.actuators import Actuators
from torquewatch.monitor.kernel.detect.thresholds import Thresholds
from torquewatch.monitor.kernel.estimate.dynamics import Arm
from torquewatch.monitor.kernel.estimate.observer import BANDS, Band, Observer
from torquewatch.monitor.kernel.estimate.wrench import ToolWrench
from torquewatch.monitor.kernel.intake.sample import CurrentSample
from torquewatch.monitor.permit.freshness import Clock
from torquewatch.records import Array, Trace

# The steady band is shown unless another is this near its threshold, which keeps a plot calm.
NOTABLE_SHARE = 0.5


class Display(Record):
    nearness: float  # The largest share of a threshold or limit that is used. 1 is a stop.
    external: PerJoint  # With the expected forces [N m].
    values: Annotated[Array, Trace.width(MAX_JOINTS)]


@compiled
def update_trace(
    arm: Arm,
    clock: Clock,
    sample: CurrentSample,
    observer: Observer,
    thresholds: Thresholds,
    wrench: ToolWrench,
    actuators: Actuators,
    shown: Display,
) -> None:
    n = arm.n
    shown.values[0] = min(shown.nearness, 1.0)
    for k in range(6):
        shown.values[2 + 5 * n + k] = wrench.value[k // 3, k % 3]
        shown.values[8 + 5 * n + k] = wrench.sigma[k // 3, k % 3]
    for j in range(n):
        nearest, which = 0.0, Band.STEADY.value
        for band in range(BANDS if clock.settled else 1):
            size, threshold = abs(observer.residual[band, j]), thresholds.collision[band, j]
            if size > nearest * threshold:
                nearest = size / threshold
                which = band if nearest > NOTABLE_SHARE else which
        shown.values[1 + j] = min(nearest, 1.0)
        shown.values[1 + n + j] = observer.residual[which, j]
        shown.values[1 + 2 * n + j] = thresholds.collision[which, j]
        shown.values[1 + 3 * n + j] = actuators.smooth_tau[j] + observer.external[j]
        shown.values[1 + 4 * n + j] = sample.tau[j]
