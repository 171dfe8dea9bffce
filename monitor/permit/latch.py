"""The states, their transitions, and the one function that writes the permit."""

from enum import IntFlag

import numpy as np

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import Record
from torquewatch.monitor.permit.causes import BARS_RECOVERY
from torquewatch.monitor.permit.events import Events, clear_momentary, clear_old
from torquewatch.monitor.permit.freshness import Clock
from torquewatch.monitor.permit.halt import Halt, Phase, expect_halt
from torquewatch.monitor.permit.recovery import Ending, Recovery, end_recovery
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


# The same for compiled code, which has no sets or flags.
HAZARD, RESET, SETTLED = map(int, Trigger)
TRANSITIONS = np.array(
    [
        [STATES.index(next_state(state, Trigger(bits))) for bits in range(2 ** len(Trigger))]
        for state in STATES
    ]
)


class Latch(Record):
    state: int  # An index of `STATES`.
    permit: bool


@compiled
def decide(
    latch: Latch,
    events: Events,
    clock: Clock,
    halt: Halt,
    recovery: Recovery,
    stopping: int,
    triggers: int,
) -> bool:
    """Set the permit, after each sample and each command. Return whether a hazard lasts.

    Args:
        stopping: the set of causes that stop the arm.
        triggers: `RESET` or `SETTLED`, if either holds.
    """
    clear_old(events, clock.watched_s, clock.dt)
    hazards, was_stopped = events.open & stopping, latch.state == STOPPED
    latch.state = TRANSITIONS[latch.state, triggers | HAZARD if hazards else triggers]
    stopped = latch.state == STOPPED
    if not stopped:
        recovery.left_s, recovery.begun, recovery.ending = 0.0, False, Ending.NONE
    elif hazards & BARS_RECOVERY or not clock.settled:
        end_recovery(recovery, Ending.INTERRUPTED)
    permit = latch.state == WATCHING or recovery.left_s > 0
    if permit or not stopped:
        halt.phase = Phase.FREE
    elif latch.permit or not was_stopped:
        # Only the event that took a permit away is told how long the halt took.
        expect_halt(halt, hazards if latch.permit and not was_stopped else 0)
    latch.permit = permit
    clear_momentary(events)
    return hazards != 0
