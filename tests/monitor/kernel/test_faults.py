import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.motions import lowering
from tests.support import causes, drive, events_in, stops, without
from torquewatch import InputError, Monitor, State, settings_from

AT = 1000


def faults(recording, monitor):
    return [event for event in events_in(recording, monitor) if event.kind == "fault"]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300])
@pytest.mark.parametrize("group", ["q", "dq", "tau"])
def test_an_unusable_reading_is_one_fault_and_spoils_nothing_after_it(clean, monitor, group, value):
    getattr(clean, group)[AT : AT + 5, 2] = value
    clean.tau[1500:1550, 3] += 10
    fault, collision = stops(events_in(clean, monitor))

    assert (fault.cause, fault.joint, fault.start_s) == (
        "non_finite",
        "upper_arm_roll",
        clean.t[AT],
    )
    assert collision.start_s == pytest.approx(clean.t[1500], abs=0.02)


def test_a_time_that_is_not_a_number_is_a_fault(clean, monitor):
    clean.t[AT] = np.nan
    assert [(e.cause, e.start_s) for e in events_in(clean, monitor)] == [
        ("non_finite", clean.t[AT - 1])
    ]


@pytest.mark.parametrize(("lost", "expected"), [(23, []), (25, ["gap"])])
def test_a_gap_is_a_fault_beyond_100_ms(clean, monitor, lost, expected):
    assert causes(events_in(without(clean, slice(AT, AT + lost)), monitor)) == expected


def test_the_timeout_can_be_set(clean, robot, calibration):
    monitor = Monitor(robot, calibration, settings_from({"detection": {"timeout_s": 0.02}}))
    assert causes(events_in(without(clean, slice(AT, AT + 6)), monitor)) == ["gap"]


def test_a_slow_stream_gets_five_periods(clean, robot):
    monitor = Monitor(robot)
    assert events_in(without(clean[::10], slice(100, 103)), monitor) == []
    assert monitor.timeout_s == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize("rows", [slice(AT, None), AT], ids=["for good", "one sample"])
def test_time_going_back_is_one_fault(clean, monitor, rows):
    clean.t[rows] -= 0.5
    assert causes(events_in(clean, monitor)) == ["time_backwards"]


def test_a_repeated_time_is_ignored_but_a_stuck_clock_is_a_fault(clean, robot, calibration):
    clean.t[AT : AT + 2] = clean.t[AT]
    assert causes(events_in(clean, Monitor(robot, calibration))) == []
    clean.t[AT:] = clean.t[AT]
    assert causes(events_in(clean, Monitor(robot, calibration))) == ["clock_stuck"]


def test_jitter_is_no_fault(clean, monitor):
    dropped = np.flatnonzero(np.random.default_rng(0).random(len(clean)) < 0.3)
    assert causes(events_in(without(clean, dropped), monitor)) == []


@pytest.mark.parametrize("joint", [0, 3, 6])
def test_a_joint_frozen_on_a_moving_arm_is_a_fault(clean, monitor, robot, joint):
    for values in (clean.q, clean.dq, clean.tau):
        values[AT:, joint] = values[AT, joint]
    (fault,) = faults(clean, monitor)

    assert (fault.cause, fault.joint) == ("frozen_joint", robot.joints[joint])
    assert 0.24 < fault.start_s - clean.t[AT] < 0.35


def test_rows_repeated_at_rest_are_no_fault(arm, robot):
    """Unless a calibration has shown that this arm's torque is never still."""
    arm.permit, monitor = False, Monitor(robot)
    _, q, dq, tau = arm.advance()
    assert [monitor.step(t, q, 0 * dq, tau) for t in np.arange(0, 5, 0.004)][-1]


@pytest.mark.parametrize("has_velocity", [True, False])
def test_an_encoder_jump_is_a_fault(clean, robot, calibration, has_velocity):
    clean.q[AT:, 6] += 0.08
    (fault,) = faults(clean, Monitor(robot, calibration, has_velocity=has_velocity))
    assert (fault.cause, fault.joint, fault.start_s) == ("encoder_jump", "flange_turn", clean.t[AT])


@pytest.mark.parametrize("calibrated", [True, False])
@pytest.mark.parametrize("joint", [1, 3])
def test_a_dead_drive_is_named_as_the_arm_falls(arm, robot, calibration, joint, calibrated):
    monitor = Monitor(robot, calibration if calibrated else None)
    drive(arm, monitor, 2)
    arm.strength[joint] = 0
    lost = [event for event in drive(arm, monitor, 0.3) if event.cause == "torque_loss"]
    assert [event.joint for event in lost] == [robot.joints[joint]]


@pytest.mark.parametrize("share", [0.0, 0.5])
def test_a_torque_reading_that_falls_short_is_named(clean, monitor, share):
    clean.tau[500:, 1] *= share
    (fault,) = faults(clean, monitor)
    assert (fault.cause, fault.joint) == ("torque_loss", "shoulder_lift")


def test_a_torque_of_exactly_zero_is_a_fault_even_uncalibrated(clean, robot):
    clean.tau[500:, 3] = 0
    assert {(e.cause, e.joint) for e in faults(clean, Monitor(robot))} == {("torque_loss", "elbow")}


def test_a_fault_is_reported_during_a_collision(clean, monitor):
    clean.tau[AT:, 2] += 10
    clean.q[AT + 50, 0] = np.nan
    assert causes(events_in(clean, monitor))[:2] == ["collision", "non_finite"]


def test_a_malformed_sample_stops_the_arm_even_if_its_error_is_swallowed(arm, monitor):
    drive(arm, monitor, 1)
    t, q, dq, _ = arm.advance()
    with pytest.raises(InputError, match="must each hold 7 numbers"):
        monitor.step(t, q, dq, [0.0])
    assert not monitor.step(*arm.advance())


@given(st.lists(st.lists(st.floats(), min_size=22, max_size=22), min_size=1, max_size=6))
def test_no_garbage_leaves_the_monitor_blind(robot, calibration, untouched, rows):
    monitor = Monitor(robot, calibration)
    monitor.run(untouched[:100])
    for row in rows:
        monitor.step(row[0], row[1:8], row[8:15], row[15:])
    monitor.run(untouched[100:1500])
    assert monitor.state is State.STOPPED or all(row[0] == untouched.t[99] for row in rows)

    pushed = untouched[1500:1520]
    monitor.take_events()
    for t, q, dq, tau in zip(pushed.t, pushed.q, pushed.dq, pushed.tau, strict=True):
        monitor.step(t, q, dq, tau + 15)
    assert monitor.nearness == 1
    assert not monitor.reset()


@pytest.mark.parametrize("every", [2, 3, 20])
@pytest.mark.parametrize("moves", [True, False])
def test_samples_with_zero_efforts_among_good_ones_are_a_fault_with_or_without_a_permit(
    clean, monitor, every, moves
):
    log = clean if moves else lowering(monitor.model, 8, 0.0)
    log.tau[1::every] = 0
    first, *_ = stops(events_in(log, monitor))
    assert first.start_s < 3.2
    assert moves or (first.cause, "second publisher" in first.message) == ("blind", True)
