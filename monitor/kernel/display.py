"""What people are shown of a sample, as in `records.Trace`. No decision reads it."""

from torquewatch.monitor.kernel.jit import compiled
from torquewatch.monitor.kernel.layout import BANDS, Band, Record

# The steady band is shown unless another is this near its threshold, which keeps a plot calm.
NOTABLE_SHARE = 0.5


@compiled
def update_trace(setup: Record, now: Record) -> None:
    n = setup.n
    now.trace[0] = min(now.nearness, 1.0)
    for k in range(6):
        now.trace[1 + 5 * n + k] = now.wrench[k // 3, k % 3]
        now.trace[7 + 5 * n + k] = now.wrench_sigma[k // 3, k % 3]
    for j in range(n):
        nearest, shown = 0.0, Band.STEADY.value
        for band in range(BANDS if now.settled else 1):
            size, threshold = abs(now.residual[band, j]), now.threshold[band, j]
            if size > nearest * threshold:
                nearest = size / threshold
                shown = band if nearest > NOTABLE_SHARE else shown
        now.trace[1 + j] = min(nearest, 1.0)
        now.trace[1 + n + j] = now.residual[shown, j]
        now.trace[1 + 2 * n + j] = now.threshold[shown, j]
        now.trace[1 + 3 * n + j] = now.smooth_tau[j] + now.external[j]
        now.trace[1 + 4 * n + j] = now.tau[j]
