"""The states, and who gets a permit."""

import math

import pytest

from torquewatch import State
from torquewatch.monitor.permit.causes import BARS_RECOVERY, STOPPING, Cause, Clears, Effect, mask
from torquewatch.monitor.permit.events import Events, report
from torquewatch.monitor.permit.freshness import Clock
from torquewatch.monitor.permit.halt import NO_CAUSE, Halt, Phase
from torquewatch.monitor.permit.latch import (
    RESET,
    SETTLED,
    STOPPED,
    Latch,
    Trigger,
    decide,
    next_state,
)
from torquewatch.monitor.permit.recovery import Ending, Recovery, begin_recovery


@pytest.mark.parametrize("state", State)
@pytest.mark.parametrize("others", range(8))
def test_a_hazard_beats_everything(state, others):
    assert next_state(state, Trigger(others) | Trigger.HAZARD) is State.STOPPED


@pytest.mark.parametrize("triggers", [Trigger(0), Trigger.SETTLED])
def test_a_stop_outlasts_its_cause(triggers):
    assert next_state(State.STOPPED, triggers) is State.STOPPED


def test_a_reset_alone_gives_no_permit():
    assert next_state(State.STOPPED, Trigger.RESET | Trigger.SETTLED) is State.STARTING
    assert next_state(State.STARTING, Trigger.RESET) is State.STARTING
    assert next_state(State.STARTING, Trigger.SETTLED) is State.WATCHING


class Permit:
    """The records that `decide` works on, watching on good data."""

    def __init__(self):
        self.latch, self.events, self.clock = Latch(), Events(), Clock()
        self.halt, self.recovery = Halt(), Recovery()
        self.halt.enforcing = self.clock.settled = True
        self.decide(SETTLED)

    def decide(self, triggers=0, raising=()):
        for cause in raising:
            report(self.events, cause, -1, math.nan, math.nan)
        records = self.latch, self.events, self.clock, self.halt, self.recovery
        self.hazard = decide(*records, STOPPING, triggers)
        return self.latch.permit

    def recover(self):
        begin_recovery(self.recovery, 5.0, [0.0])
        return self.decide()


@pytest.mark.parametrize("cause", Cause, ids=lambda cause: cause.name)
def test_each_cause_does_what_its_row_says(cause):
    permit, stops = Permit(), cause.effect is not Effect.NOTED
    assert permit.decide(SETTLED, [cause]) != stops
    assert permit.hazard == stops
    assert cause.advice.endswith(".")
    if not stops:
        return
    assert (permit.halt.phase, permit.halt.cause) == (Phase.HALTING, cause)
    permit.recover()
    assert permit.decide(raising=[cause]) == (cause.effect is Effect.STOPS)
    permit.decide(RESET)
    assert (permit.latch.state != STOPPED) == (cause.clears is Clears.AT_ONCE)
    permit.clock.watched_s = 1.0
    permit.decide(RESET)
    assert (permit.latch.state == STOPPED) == (cause.clears is Clears.BY_CHECK)


def test_a_recovery_is_barred_by_all_that_hides_the_arms_speed():
    barring = {cause.name.lower() for cause in Cause if BARS_RECOVERY >> cause & 1}
    assert barring >= {
        *("gap", "time_backwards", "clock_stuck", "frozen_joint", "encoder_jump"),
        *("source", "backlog", "no_output", "manual_stop"),
    }
    assert not barring & {"collision", "force_limit", "peak_torque", "stop_output", "no_halt"}
    assert not barring & {"stuck_torque", "torque_loss"}
    assert mask([Cause.CONTACT, Cause.PAYLOAD]) == 0b101


def test_the_end_of_a_recovery_expects_a_halt_but_times_none():
    permit = Permit()
    permit.decide(raising=[Cause.COLLISION])
    assert permit.recover()
    assert permit.halt.phase == Phase.FREE
    assert not permit.decide(raising=[Cause.GAP])
    assert (permit.halt.phase, permit.halt.cause) == (Phase.HALTING, NO_CAUSE)
    assert permit.recovery.ending == Ending.INTERRUPTED


def test_an_arm_that_is_stopped_before_its_permit_must_stand_too():
    permit = Permit()
    permit.decide(raising=[Cause.RESTART])
    permit.decide(RESET)
    assert permit.halt.phase == Phase.FREE
    permit.decide(raising=[Cause.GAP])
    assert (permit.halt.phase, permit.halt.cause) == (Phase.HALTING, NO_CAUSE)
    permit.halt.phase = Phase.STANDING
    permit.decide(raising=[Cause.COLLISION])
    assert permit.halt.phase == Phase.STANDING


def test_a_reset_ends_a_recovery_and_renews_its_allowance():
    permit = Permit()
    permit.decide(raising=[Cause.MANUAL_STOP])
    assert permit.recover()
    assert permit.recovery.begun
    assert not permit.decide(RESET)
    assert (permit.recovery.begun, permit.recovery.left_s) == (False, 0)
    assert permit.recovery.ending == Ending.NONE


def test_a_momentary_cause_clears_no_other():
    permit = Permit()
    permit.decide(raising=[Cause.COLLISION, Cause.GAP, Cause.MANUAL_STOP])
    assert (permit.events.open, permit.events.raised) == (mask([Cause.COLLISION, Cause.GAP]), 0)


def test_a_recovery_lasts_to_its_very_end():
    permit = Permit()
    permit.decide(raising=[Cause.COLLISION])
    permit.recovery.left_s = 1e-3
    assert permit.decide()
