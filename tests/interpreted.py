"""The kernel's source, run as plain Python in place of its library."""

import numpy as np

from torquewatch.monitor.build.library import Calls
from torquewatch.monitor.kernel.step import run

NO_ROWS = np.zeros((0, 0))


def interpreted(setup, state):
    def feed(rows, trace=NO_ROWS):
        return run(setup, state, state.memory, rows, trace)

    def take_packed(sample):
        width = 1 + 3 * setup.arm.n + 6 * setup.mounting.enabled
        return state.latch.permit if feed(np.frombuffer(sample)[None, :width]) else None

    return Calls(feed, take_packed, lambda *_: None, lambda: feed(NO_ROWS))
