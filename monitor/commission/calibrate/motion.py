"""What the recorded motion itself shows: its extent, and the noise of its velocities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.fitting.stretches import Stretch
from torquewatch.monitor.kernel.allow.constants import FREE_OFFSET
from torquewatch.monitor.setup.defaults import default_thresholds
from torquewatch.records import Array, Mask

WINDOW_BINS = 40
STILL_RANGE = 5e-4
# Beyond what a gear gives, a joint has slid and has shown its friction.
MOVED_RANGE = 2 * FREE_OFFSET
MOVED_SPEED = 0.005
# A speed counts as covered once this many bins were at least as fast.
COVERING_BINS = 15


@dataclass(frozen=True)
class Motion:
    """Per joint."""

    position_min: Array
    position_max: Array
    speed_backward: Array
    speed_forward: Array
    velocity_noise: Array

    @property
    def moved(self) -> Mask:
        """Several still poses span a range too, but show no friction."""
        return self._slid.any(axis=0) & (self.position_max - self.position_min >= MOVED_RANGE)

    @property
    def turns_round(self) -> bool:
        return bool(self._slid.all(axis=0).any())

    @property
    def _slid(self) -> Mask:
        """Backward, and forward."""
        speeds = np.array([self.speed_backward, self.speed_forward])
        return np.asarray(speeds > MOVED_SPEED + 4 * self.velocity_noise)


def describe_motion(stretches: Sequence[Stretch], model: Model) -> Motion:
    thresholds = default_thresholds(model.robot)
    q, dq = [], []
    for stretch in stretches:
        seen = stretch.trace(model, thresholds, "q", "dq")
        q.append(stretch.bins(seen["q"])[:, -1])
        dq.append(stretch.bins(seen["dq"])[:, -1])
    positions, speeds = np.concatenate(q), np.concatenate(dq)
    ranked = np.sort(speeds, axis=0)
    rank = min(COVERING_BINS, len(ranked) // 2)
    return Motion(
        position_min=positions.min(axis=0),
        position_max=positions.max(axis=0),
        speed_backward=np.maximum(-ranked[rank], 0),
        speed_forward=np.maximum(ranked[-1 - rank], 0),
        velocity_noise=np.array(
            [_noise(*pair) for pair in zip(positions.T, speeds.T, strict=True)]
        ),
    )


def _noise(q: Array, dq: Array) -> float:
    """Return the RMS velocity that a joint reports while it does not move."""
    size = min(WINDOW_BINS, len(q))
    q, dq = (values[: len(values) // size * size].reshape(-1, size) for values in (q, dq))
    still = np.ptp(q, axis=1) < STILL_RANGE
    if still.any():
        return float(np.median(np.sqrt(np.mean(dq[still] ** 2, axis=1))))
    if size < 4:
        return 0.0
    # Never at rest: second differences remove the motion, and scale white noise by root 6.
    return float(np.quantile(np.diff(dq, 2, axis=1).std(axis=1), 0.1) / np.sqrt(6))
