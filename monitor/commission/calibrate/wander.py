"""Whether an arm's servos wind up at rest with nothing to hold against."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.fitting.stretches import Stretch
from torquewatch.monitor.kernel.estimate.observer import Band
from torquewatch.monitor.setup.defaults import default_thresholds
from torquewatch.records import Array

QUANTILE = 0.99
# Shares of the stiction that a servo's own creep passes for. On a UR5 of 2013 that was 0.4, and on
# a UR10e and an M0609 under 0.02.
STEADY_SHARE, WANDERING_SHARE = 0.05, 0.25


def wander_of(stretches: Sequence[Stretch], model: Model) -> float:
    """Return `Model.wander`. One joint speaks for all, since they share their servo's design."""

    def left(wander: float) -> Array:
        doubting, thresholds = replace(model, wander=wander), default_thresholds(model.robot)
        sizes = []
        for one in stretches:
            seen = one.trace(doubting, thresholds, "residual", "sticking")
            sizes.append((np.abs(seen["residual"][:, Band.STEADY]) * seen["sticking"])[one.usable])
        return np.asarray(np.quantile(np.concatenate(sizes), QUANTILE, axis=0))

    stiction = model.stiction(np.zeros(model.robot.n))
    share = ((left(0.0) - left(1.0)) / np.where(stiction > 0, stiction, np.inf)).max()
    return round(float(np.interp(share, [STEADY_SHARE, WANDERING_SHARE], [0.0, 1.0])), 2)
