"""Where the arm goes in some recordings, and at which places something comes back."""

from collections.abc import Sequence

import numpy as np

from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.calibrate.cells import APART_S, Cover
from torquewatch.monitor.commission.calibrate.cycle import STEP_S, recurs
from torquewatch.monitor.commission.fitting.stretches import Stretch
from torquewatch.monitor.kernel.allow.constants import SPACING_RAD
from torquewatch.monitor.setup.defaults import default_thresholds
from torquewatch.records import Array, Mask

# So many states of a recording are looked up, and this share of them makes a path of its own.
PROBES, OWN_SHARE = 200, 0.05


class Route:
    """`speeds` are those of the fastest joint at each sample, by recording [rad/s]."""

    def __init__(self, wholes: Sequence[Stretch], nominal: Model) -> None:
        parts, start_s, thresholds = [], 0.0, default_thresholds(nominal.robot)
        self.speeds: list[Array] = []
        for whole in wholes:
            seen = whole.trace(nominal, thresholds, "dt", "q", "travel", "speed")
            clock_s = start_s + np.cumsum(seen["dt"])
            parts.append((np.nan_to_num(seen["q"]), seen["travel"], clock_s))
            self.speeds.append(seen["speed"])
            start_s = clock_s[-1] + 2 * APART_S
        q, travel, clock_s = map(np.concatenate, zip(*parts, strict=True))
        is_step = np.diff(clock_s // STEP_S, prepend=-1) != 0
        self._steps, self._step_of = np.flatnonzero(is_step), np.cumsum(is_step) - 1
        self._cover = Cover(nominal, q[is_step], travel[is_step])
        self._clock_s = clock_s[is_step]
        self._ends = np.cumsum([len(speed) for speed in self.speeds])
        self._recording = np.searchsorted(self._ends, self._steps, "right")

    def apart(self) -> list[int]:
        """Return the recordings that often go where no other does, as another product's would."""
        found = []
        for index in np.unique(self._recording).tolist():
            steps = np.flatnonzero(self._recording == index)
            near = map(self._cover.near, steps[:: 1 + len(steps) // PROBES])
            if np.mean([(self._recording[rows] == index).all() for rows in near]) > OWN_SHARE:
                found.append(index)
        return found

    def recurring(self, masks: Sequence[Mask]) -> list[Mask]:
        """Return all samples at the places where the masks hold on visit after visit."""
        marked = np.logical_or.reduceat(np.concatenate(masks), self._steps)
        found = np.zeros(len(marked), dtype=bool)
        for centre in self._cover.centres(marked):
            rows, starts = self._cover.visits(centre, self._clock_s, SPACING_RAD)
            found[rows] |= recurs(np.logical_or.reduceat(marked[rows], starts).sum(), len(starts))
        return np.split(found[self._step_of], self._ends[:-1])
