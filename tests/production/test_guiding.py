"""Guiding needs a hand, and lifts neither the limits on the force nor the bar on a reset."""

import numpy as np
import pytest

from tests.motions import lowering, ramp, signalled, swinging
from tests.squeezes import against_motion, pushed
from tests.support import causes, events_in, stops
from torquewatch import Monitor, settings_from
from torquewatch.records import Notice, NoticeKind

GUIDE = {"guide": {"number": 1, "guiding": True, "max_s": 600}}
UP = (0, 0, 1)


@pytest.fixture
def monitor(robot, calibration):
    return Monitor(robot, calibration, settings_from({"profiles": GUIDE}))


def slowly(monitor, seconds):
    return swinging(monitor.model, seconds, rad=0.1, rate=0.8)


@pytest.mark.parametrize("by", ["signal", "flag", "command"])
@pytest.mark.parametrize("push_n", [0, 60])
def test_a_program_that_runs_while_guiding_is_on_is_a_fault(monitor, robot, by, push_n):
    log = slowly(monitor, 12)
    log = pushed(robot, log, np.outer(push_n * (log.t % 3 > 2.6), UP))
    if by == "flag":
        monitor.apply(Notice(NoticeKind.GUIDING_ON))
    elif by == "command":
        monitor.set_profile("guide")
    first, *_ = stops(events_in(signalled(log, profile=1) if by == "signal" else log, monitor))
    assert (first.cause, first.start_s <= 10) == ("not_guided", True)
    assert by == "command" or not monitor.reset()


def test_a_guiding_signal_that_flaps_does_not_start_the_time_anew(monitor):
    log = slowly(monitor, 16)
    first, *_ = stops(events_in(signalled(log, profile=1.0 * (log.t % 4 < 3)), monitor))
    assert (first.cause, first.start_s < 13) == ("not_guided", True)


def test_the_fault_ends_with_the_signal(monitor):
    log = slowly(monitor, 12)
    assert causes(events_in(signalled(log, profile=1.0 * (log.t < 11)), monitor)) == ["not_guided"]
    assert monitor.reset()


def test_a_hand_may_lead_the_arm_for_as_long_as_the_profile_lasts(monitor, robot):
    log = slowly(monitor, 40)
    hand_n = -12 * np.nan_to_num(against_motion(robot, log))
    assert causes(events_in(signalled(pushed(robot, log, hand_n), profile=1), monitor)) == []


def test_the_limit_on_the_force_holds_while_guided(robot, calibration):
    settings = settings_from({"profiles": GUIDE, "limits": {"force_n": 50}})
    monitor = Monitor(robot, calibration, settings)
    log = signalled(lowering(monitor.model, 4, 0.0), profile=1)
    first, *_ = stops(events_in(pushed(robot, log, ramp(log, 1, 30, UP)), monitor))
    assert (first.cause, 30 * (first.start_s - 1)) == ("force_limit", pytest.approx(50, abs=5))


@pytest.mark.parametrize("guided_from_s", [2, 0], ids=["after the clamp", "before it"])
def test_guiding_never_lifts_the_bar_on_a_reset(monitor, robot, guided_from_s):
    log = lowering(monitor.model, 6, 0.0)
    log = signalled(log, profile=1.0 * (log.t >= guided_from_s))
    log = pushed(robot, log, np.outer(40 * (abs(log.t - 2.5) < 1.5), UP))
    monitor.run(log[:750])
    monitor.apply(Notice(NoticeKind.MANUAL_STOP))
    for sample in range(750, 950, 20):
        assert not monitor.reset()
        monitor.run(log[sample : sample + 20])
    monitor.run(log[950:])
    assert monitor.reset()
