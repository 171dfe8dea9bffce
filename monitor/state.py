"""The latch, as a table. The kernel looks its answer up in `TRANSITIONS`."""

from enum import IntFlag

import numpy as np

from torquewatch.records import State

STATES = tuple(State)
WATCHING, STOPPED = STATES.index(State.WATCHING), STATES.index(State.STOPPED)


class Trigger(IntFlag):
    HAZARD = 1  # A cause that stops the arm lasts.
    RESET = 2  # An operator asks to clear the latch.
    SETTLED = 4  # The observer has run long enough on good data.


# First match wins, so a hazard beats a reset in the same cycle.
RULES = (
    (Trigger.HAZARD, set(State), State.STOPPED),
    (Trigger.RESET, {State.STOPPED}, State.STARTING),
    (Trigger.SETTLED, {State.STARTING}, State.WATCHING),
)


def next_state(state: State, triggers: Trigger) -> State:
    for trigger, sources, target in RULES:
        if trigger in triggers and state in sources:
            return target
    return state


TRANSITIONS = np.array(
    [
        [STATES.index(next_state(state, Trigger(bits))) for bits in range(2 ** len(Trigger))]
        for state in STATES
    ]
)
