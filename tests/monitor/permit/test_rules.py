"""Both sides of each limit in freshness, events, halt and recovery."""

import math

import numpy as np
import pytest

from torquewatch.monitor.permit.causes import Cause, mask
from torquewatch.monitor.permit.events import (
    Change,
    Events,
    clear_old,
    close,
    is_open,
    latest,
    report,
)
from torquewatch.monitor.permit.freshness import (
    CLOCK_DRIFT,
    Clock,
    Flow,
    Lag,
    break_off,
    check_time,
    timeout_s,
)
from torquewatch.monitor.permit.halt import Halt, Phase, check_standing, expect_halt, follow_halt
from torquewatch.monitor.permit.recovery import (
    Ending,
    Recovery,
    RecoveryLimits,
    begin_recovery,
    follow_recovery,
)


def told(events):
    """Return and forget each entry's cause, change, joint and value. No limit applies to any."""
    entries, events.count = events.entries[: events.count], 0
    assert all(math.isnan(entry.threshold) for entry in entries)
    return [
        (e.cause, e.change, e.joint, None if math.isnan(e.value) else round(e.value, 6))
        for e in entries
    ]


def opening(cause, value, joint=-1):
    return [(cause, Change.OPENS, joint, value)]


def test_a_cause_opens_one_event_with_its_figures():
    events = Events()
    close(events, Cause.PEAK_TORQUE)
    for cause, value in ((Cause.GAP, 0.0), (Cause.PEAK_TORQUE, 3.0), (Cause.PEAK_TORQUE, 4.0)):
        report(events, cause, 2, 1.5, value)
    entry = latest(events)
    assert (events.count, entry.joint, entry.link, entry.threshold, entry.value) == (
        2,
        2,
        2,
        1.5,
        3,
    )
    assert np.isnan([entry.spread, entry.residual]).all()
    assert events.open == events.raised == mask([Cause.GAP, Cause.PEAK_TORQUE])

    close(events, Cause.PEAK_TORQUE)
    assert (latest(events).change, latest(events).link) == (Change.CLOSES, -1)
    assert events.open == mask([Cause.GAP])


@pytest.mark.parametrize(
    ("dt", "later_s", "lasts"),
    [(0.01, 0.09, True), (0.01, 0.1, False), (0.5, 0.5, True), (0.5, 0.75, False)],
)
def test_a_fault_clears_after_100_ms_and_never_by_its_own_sample(dt, later_s, lasts):
    events = Events()
    for watched_s in (-5.0, 0.0):
        report(events, Cause.GAP, -1, math.nan, math.nan)
        clear_old(events, watched_s, dt)
    clear_old(events, later_s, dt)
    assert is_open(events, Cause.GAP) == lasts


def test_a_held_cause_does_not_clear_in_time():
    events = Events()
    events.held = mask([Cause.DRIVE])
    for cause in (Cause.DRIVE, Cause.GAP):
        report(events, cause, -1, math.nan, math.nan)
    for watched_s in (7.0, 7.05):
        clear_old(events, watched_s, 0.01)
    assert is_open(events, Cause.GAP)
    clear_old(events, 8.0, 0.01)
    assert events.open == events.held


class Stream:
    def __init__(self, fixed_s=0.0):
        self.clock, self.events, self.fixed_s = Clock(), Events(), fixed_s
        assert self.take(16.0) == Flow.RESTART

    def take(self, *times):
        for t in times:
            flow = check_time(self.clock, self.events, self.fixed_s, t)
            self.clock.samples, self.clock.unbroken = self.clock.samples + 1, True
        return flow


@pytest.mark.parametrize(
    ("steps", "period_s", "live", "fixed_s", "expected_s"),
    [
        (0, 0.0, False, 0.0, 1.0),
        (0, 0.0, True, 0.0, 0.25),
        (9, 0.001, True, 0.0, 0.1),
        (9, 0.04, True, 0.0, 0.2),
        (9, 0.5, True, 0.0, 0.25),
        (9, 0.5, False, 0.0, 2.5),
        (9, 0.5, True, 0.75, 0.75),
    ],
)
def test_the_timeout(steps, period_s, live, fixed_s, expected_s):
    clock = Clock()
    clock.steps, clock.period_s, clock.live = steps, period_s, live
    assert timeout_s(clock, fixed_s) == expected_s


def test_good_steps_add_up_and_set_the_period():
    stream = Stream(0.5)
    assert stream.take(16.5, 16.75) == Flow.CONTINUE
    clock = stream.clock
    assert (clock.dt, clock.watched_s, clock.steps, clock.period_s) == (0.25, 0.75, 2, 0.375)
    stream.take(*(17 + np.arange(400) / 8))
    assert clock.period_s == pytest.approx(0.125, abs=1e-4)

    clock.settled = True
    break_off(clock)
    assert not clock.settled
    assert check_time(clock, stream.events, 0.5, clock.t + 0.1) == Flow.RESTART
    assert told(stream.events) == []


def test_a_gap_is_a_fault():
    stream = Stream(0.5)
    assert stream.take(16.625) == Flow.RESTART
    assert told(stream.events) == opening(Cause.GAP, 0.625)
    assert stream.clock.watched_s == 0


@pytest.mark.parametrize(("next_t", "gaps"), [(16.5, 0), (16.625, 1)])
def test_one_stray_time_is_one_fault(next_t, gaps):
    stream = Stream(0.5)
    assert stream.take(15.25) == Flow.RESTART
    assert told(stream.events) == opening(Cause.TIME_BACKWARDS, 0.75)
    assert stream.take(next_t) == Flow.RESTART
    assert len(told(stream.events)) == gaps


def test_fifty_repeats_in_a_row_are_a_stuck_clock():
    stream = Stream()
    assert stream.take(*[16.0] * 49, *[16.01] * 50) == Flow.SKIP
    assert told(stream.events) == []
    stream.take(16.01)
    assert told(stream.events) == opening(Cause.CLOCK_STUCK, 50)


@pytest.mark.parametrize(
    ("sent_at", "late_s"),
    [
        (lambda now: 1.8e9 + now, 0),
        (lambda now: now * (1 - 2e-4), 0),
        (lambda now: now * (1 - 4e-4), 0.1),
        (lambda now: 0.9 * now, 49.9),
        (lambda now: 9 * now, 0),
        (lambda now: now - 200 * (now > 200), 0),
        (lambda now: now - 199 * (now > 200), 198.94),
        (lambda now: 9 + now - 100 * (now > 200) - 109 * (now > 300), 208.94),
        (lambda now: now + 50 * (now == 200), 0),
        (lambda now: now - 0.2 * (now < 9) - 0.3 * (now > 499), 0.3),
        (lambda now: min(now, 0.5), 499.15),
    ],
    ids=[
        *("another origin", "drift", "twice the drift", "a slow sender", "a fast one"),
        *("a restart", "a step back", "two steps back", "one early stamp", "a late start", "stuck"),
    ],
)
def test_only_drift_and_a_restart_are_forgiven(sent_at, late_s):
    lag = Lag(CLOCK_DRIFT)
    *_, last_s = (lag.of(sent_at(now), now) for now in np.arange(0, 500, 0.25))
    assert max(last_s, 0) == pytest.approx(late_s, rel=2e-3, abs=1e-5)


@pytest.mark.parametrize("t", [math.nan, math.inf, -1e13, 1e13])
def test_a_time_that_is_unusable_leaves_the_lag_alone(t):
    lag = Lag(0.0)
    assert [lag.of(*pair) for pair in [(5, 0), (t, 1), (6, 2)]] == [0, 0, 1]


class Halting:
    """A stop for a collision, with 0.25 s to halt in. Joint 1 is the one that moves."""

    def __init__(self):
        self.halt, self.events = Halt(), Events()
        self.halt.enforcing = self.halt.unseen = True
        self.halt.since_s = self.halt.still_s = 9.0
        expect_halt(self.halt, mask([Cause.CONTACT, Cause.COLLISION]))

    def move(self, steps, speed, dt=0.025, q=(1.0, 2.0)):
        for _ in range(steps):
            follow_halt(self.halt, self.events, 0.25 + 1e-9, dt, q, speed, 1)
        return told(self.events)


def test_a_halt_is_timed_to_the_moment_that_the_arm_stood_for_good():
    arm = Halting()
    assert arm.move(1, 0.04) + arm.move(8, 0.041) + arm.move(1, 0.04) == []
    assert arm.move(1, 0.04) == [(Cause.COLLISION, Change.HALTED, -1, 0.225)]
    assert arm.move(20, 1.0, q=(3.0, 4.0)) == []
    assert (arm.halt.phase, *arm.halt.place[:2]) == (Phase.STANDING, 1, 2)


def test_an_arm_that_still_moves_after_the_timeout_has_not_halted():
    arm = Halting()
    assert arm.move(10, 1.0) + arm.move(1, 0.0) == []
    assert arm.move(1, 1.0) == opening(Cause.NO_HALT, 0.3, joint=1)


def test_a_break_in_the_data_leaves_the_halt_untimed_and_the_place_unknown():
    arm = Halting()
    assert arm.move(1, 1.0, dt=0.0) + arm.move(2, 0.0) + arm.move(1, 0.0, 0.0, (3.0, 4.0)) == []
    assert (arm.halt.phase, *arm.halt.place[:2]) == (Phase.STANDING, 3, 4)


def test_a_halted_arm_must_stay_within_50_mrad():
    arm = Halting()
    arm.move(2, 0.0)
    check_standing(arm.halt, arm.events, 0.25, 0.05, 1)
    assert told(arm.events) == []
    check_standing(arm.halt, arm.events, 0.25, 0.051, 1)
    assert told(arm.events) == opening(Cause.NO_HALT, None, joint=1)

    arm.events.raised = 0
    arm.move(1, 1.0)
    assert arm.events.raised == mask([Cause.NO_HALT])
    assert arm.move(2, 0.0) == []


def recovering(*start_loads):
    """Recoveries of one stop, of which joint 1 began with these loads and may add 100."""
    recovery = Recovery()
    recovery.allowance[:], recovery.stiction[:], recovery.ending = 100.0, 20.0, Ending.PRESSED
    for load in start_loads:
        begin_recovery(recovery, 1.0, [0.0, -load])
    return recovery


def ending_of(recovery, load=0.0, giving_way=0.0, speed=0.0, tool_speed=0.0, dt=0.25):
    limits = RecoveryLimits()
    limits.joint_speed_rad_s, limits.tool_speed_m_s = 0.2, 0.1
    recovery.velocity[1] = -giving_way
    follow_recovery(recovery, limits, dt, speed, tool_speed, [0.0, -load])
    assert (recovery.left_s == 0) == (recovery.ending != Ending.NONE)
    return Ending(recovery.ending).name


@pytest.mark.parametrize(
    ("start_loads", "load", "giving_way", "expected"),
    [
        ([50], 150, -1e-3, "NONE"),
        ([50], 151, 0, "PRESSED"),
        ([50, 200], 206, 0, "NONE"),
        ([50, 200], 207, 0, "PRESSED"),
        ([50, 200], 207, -1e-3, "PRESSED"),
        ([50, 200], 226, 1e-3, "NONE"),
        ([50, 200], 227, 1e-3, "PRESSED"),
        ([200, 50, 100], 151, 0, "PRESSED"),
        ([50], math.nan, 0, "PRESSED"),
    ],
)
def test_the_recoveries_of_a_stop_share_one_allowance(start_loads, load, giving_way, expected):
    assert ending_of(recovering(*start_loads), load, giving_way) == expected


@pytest.mark.parametrize(
    ("speed", "tool_speed", "expected"),
    [(0.2, 0.1, "NONE"), (0.21, 0.1, "TOO_FAST"), (0.2, 0.11, "TOO_FAST")],
)
def test_a_recovery_is_slow(speed, tool_speed, expected):
    assert ending_of(recovering(0), speed=speed, tool_speed=tool_speed) == expected


def test_a_recovery_is_brief():
    recovery = recovering(0)
    assert [ending_of(recovery) for _ in range(4)] == ["NONE"] * 3 + ["TIME_UP"]
