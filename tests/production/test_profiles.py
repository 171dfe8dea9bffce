"""What the robot's program, or a user's own loop, tells the monitor, and how that fails safe."""

import numpy as np
import pytest

from tests.motions import PERIOD_S, POSE, modelled, signalled, swinging
from tests.production.cell import GUIDE, PRESS, PROFILES, wired
from tests.squeezes import levers, pushed
from tests.support import causes, drive, events_in, latest, stops
from torquewatch import InputError, Monitor, settings_from
from torquewatch.hardware.sim.working_arm import PRESS_N, SPANS_S
from torquewatch.monitor.arm.statics import torque_per_tool_wrench
from torquewatch.records import Notice, NoticeKind


@pytest.fixture
def monitor(robot, calibration):
    return Monitor(robot, calibration, wired())


@pytest.fixture
def at_fixture(cell):
    """The arm stands with its tool pointing down, and holds nothing."""
    cell.grips, cell.press_share = False, 0.0
    cell.run_to(SPANS_S["into the fixture"][0])
    cell.permit = False
    cell.run_for(0.6)
    return cell


def test_an_expected_force_that_bears_a_joints_weight_is_no_dead_drive(robot, calibration):
    bounds = {axis: [-90, 90] for axis in "xyz"}
    settings = settings_from({"profiles": {"press": {"number": PRESS, "expect_n": bounds}}})
    monitor = Monitor(robot, calibration, settings)
    t = np.arange(0, 2, PERIOD_S)
    log = modelled(monitor.model, t, POSE + np.outer(0.05 * t * (1 + t), np.eye(7)[3]))
    bearing_n = log.tau[:, 3] / levers(robot, log.q)[:, 3, 2] * ((t - 1) / 0.03).clip(0, 1)
    log = pushed(robot, log, np.outer(bearing_n, [0, 0, 0.99]))
    assert "torque_loss" not in causes(events_in(signalled(log, profile=PRESS), monitor))


def told(arm, monitor, seconds, **signals):
    for _ in range(round(seconds / arm.period_s)):
        monitor.step(*arm.advance(), **signals)
    return stops(latest(monitor.take_events()))


def lean(arm, monitor, force_n, **signals):
    """Raise a force over half a second, and hold it for as long."""
    for share in np.linspace(0, 1, 125):
        arm.push_n = share * np.array(force_n, float)
        monitor.step(*arm.advance(), **signals)
    return told(arm, monitor, 0.5, **signals)


@pytest.mark.parametrize(
    ("force_n", "profile", "expected"),
    [
        ((0, 0, PRESS_N), PRESS, []),
        ((0, 0, PRESS_N), 0, ["collision"]),
        ((0, 0, 2 * PRESS_N), PRESS, ["collision"]),
        ((0, 0, -20), PRESS, ["collision"]),
        ((0, 25, PRESS_N), PRESS, ["collision"]),
    ],
)
def test_only_a_force_within_the_bounds_is_expected(
    at_fixture, monitor, force_n, profile, expected
):
    assert told(at_fixture, monitor, 1, profile=0) == []
    assert causes(lean(at_fixture, monitor, force_n, profile=profile))[:1] == expected


def test_a_stuck_profile_ends_at_its_time_and_does_not_start_again(at_fixture, monitor):
    told(at_fixture, monitor, 1, profile=0)
    ends_s = at_fixture.t + PROFILES["press"]["max_s"]
    assert lean(at_fixture, monitor, (0, 0, PRESS_N), profile=PRESS) == []
    first, *_ = told(at_fixture, monitor, 6, profile=PRESS)
    assert first.cause == "collision"
    assert ends_s < first.start_s < ends_s + 0.5
    assert monitor.in_force.profile is None


@pytest.mark.parametrize(
    "bad", [{"profile": 9}, {"profile": 1.5}, {"payload_kg": 5000}, {"payload_kg": float("nan")}]
)
def test_a_signal_that_cannot_be_used_bars_a_reset_until_it_can(arm, monitor, bad):
    good = {"profile": 0, "payload_kg": 0}
    assert told(arm, monitor, 1, **good) == []
    assert causes(told(arm, monitor, 2, **good | bad)) == ["signal"]
    assert not monitor.reset()
    told(arm, monitor, 2, **good)
    assert monitor.reset()


def test_a_payload_that_is_no_longer_sent_is_a_fault(arm, monitor):
    told(arm, monitor, 1, payload_kg=0)
    assert causes(told(arm, monitor, 0.1)) == ["signal"]


@pytest.mark.parametrize(("by_signal", "left"), [(False, None), (True, "press")])
def test_only_the_programs_own_profile_outlives_a_stop(arm, monitor, by_signal, left):
    signals = {"profile": PRESS} if by_signal else {}
    told(arm, monitor, 1, **signals)
    if not by_signal:
        monitor.set_profile("press")
    assert monitor.in_force.profile == "press"
    monitor.apply(Notice(NoticeKind.MANUAL_STOP))
    told(arm, monitor, 0.1, **signals)
    assert monitor.in_force.profile == left


def test_a_guided_arm_is_not_stopped_by_the_hand_and_is_watched_again_afterwards(
    at_fixture, monitor
):
    told(at_fixture, monitor, 1, profile=0)
    assert lean(at_fixture, monitor, (30, 20, 0), profile=GUIDE) == []
    assert monitor.permit
    at_fixture.push_n = np.zeros(3)
    assert told(at_fixture, monitor, 0.5, profile=GUIDE) == []
    assert told(at_fixture, monitor, 1, profile=0) == []
    assert causes(lean(at_fixture, monitor, (30, 20, 0), profile=0))[0] == "collision"


@pytest.mark.parametrize("limit", [{"joint_speed_rad_s": 0.1}, {"tool_speed_m_s": 0.05}])
def test_guiding_keeps_a_speed_limit(arm, robot, calibration, limit):
    monitor = Monitor(robot, calibration, wired(guiding=limit))
    assert causes(told(arm, monitor, 2, profile=GUIDE))[0] == "guided_too_fast"


@pytest.mark.parametrize(("torque_nm", "cause"), [(np.nan, "non_finite"), (900, "peak_torque")])
def test_guiding_keeps_the_faults_and_the_torque_limits(at_fixture, monitor, torque_nm, cause):
    assert told(at_fixture, monitor, 1, profile=GUIDE) == []
    t, q, dq, tau, *_ = at_fixture.advance()
    tau[1] = torque_nm
    assert not monitor.step(t, q, dq, tau, profile=GUIDE)
    assert causes(monitor.take_events()) == [cause]


@pytest.mark.parametrize(("has_profile", "expected"), [(True, []), (False, ["collision"])])
def test_the_arms_own_guiding_flag_counts_only_with_a_profile_for_it(
    at_fixture, robot, calibration, has_profile, expected
):
    monitor = Monitor(robot, calibration, wired() if has_profile else None)
    told(at_fixture, monitor, 1)
    monitor.apply(Notice(NoticeKind.GUIDING_ON))
    assert causes(lean(at_fixture, monitor, (30, 20, 0)))[:1] == expected


def test_a_users_own_loop_sets_the_payload(arm, monitor):
    drive(arm, monitor, 1)
    monitor.set_payload(1.5, handover_s=1.0)
    drive(arm, monitor, 0.3)
    arm.carry(1.5)
    assert stops(drive(arm, monitor, 2)) == []
    assert monitor.payload.mass_kg == 1.5


@pytest.mark.parametrize(("scale", "expected"), [(None, ["collision"]), (3, [])])
def test_a_users_own_loop_sets_the_thresholds(at_fixture, monitor, scale, expected):
    monitor.set_thresholds(scale)
    told(at_fixture, monitor, 1)
    assert causes(lean(at_fixture, monitor, (0, 5, 0)))[:1] == expected


@pytest.mark.parametrize(
    "call",
    [
        lambda monitor: monitor.set_profile("polish"),
        lambda monitor: monitor.set_payload(-15),
        lambda monitor: monitor.set_payload(1, (0, 0)),
        lambda monitor: monitor.set_payload(1, handover_s=60),
        lambda monitor: monitor.set_thresholds(50),
        lambda monitor: monitor.set_thresholds({"knee": 2}),
    ],
)
def test_a_value_that_the_settings_do_not_allow_is_refused(monitor, call):
    before = monitor.checkpoint()
    with pytest.raises(InputError):
        call(monitor)
    assert monitor.checkpoint() == before


@pytest.mark.parametrize(
    ("moment_nm", "expected"), [(3, []), (-3, ["collision"]), (8, ["collision"])]
)
def test_only_a_moment_within_the_bounds_is_expected(robot, calibration, moment_nm, expected):
    screw = {"number": 1, "expect_nm": {"z": [0, 4]}}
    monitor = Monitor(robot, calibration, settings_from({"profiles": {"screw": screw}}))
    log = signalled(swinging(monitor.model, 2), profile=1.0)
    about_z = torque_per_tool_wrench(robot, log.q, (0, 0, 0))[..., 5]
    log.tau[:] -= moment_nm * np.clip(2 * (log.t[:, None] - 0.5), 0, 1) * about_z
    assert causes(events_in(log, monitor))[:1] == expected
