"""The halt after a stop, the recovery permit, and drives that are off."""

import numpy as np
import pytest

from tests.support import causes, drive, latest, stops
from torquewatch import Monitor, State, settings_from
from torquewatch.records import Notice, NoticeKind, Payload


def tell(monitor, kind, **details):
    return monitor.apply(Notice(NoticeKind(kind), **details))


@pytest.fixture
def pressing(arm, monitor):
    """The arm has halted, and still presses on someone."""
    tell(monitor, "enforcing")
    drive(arm, monitor, 2)
    arm.force_n = (0, 20, 0)
    return stops(drive(arm, monitor, 1))


def test_the_halt_is_timed_on_the_event_that_caused_it(pressing):
    (collision,) = pressing
    assert 0.08 < collision.halt_s < 0.25


@pytest.mark.parametrize("enforcing", [True, False])
def test_an_arm_that_goes_on_is_a_fault_only_where_a_stop_was_sent(arm, monitor, enforcing):
    if enforcing:
        tell(monitor, "enforcing")
    drive(arm, monitor, 2)
    arm.force_n = (0, 20, 0)
    events = stops(drive(arm, monitor, 1.5, obey=False))

    assert causes(events) == ["collision", "no_halt"][: 1 + enforcing]
    assert events[-1].start_s - events[0].start_s == pytest.approx(float(enforcing), abs=0.01)


def hold(arm, monitor, seconds):
    arm.permit = False
    return [monitor.step(*sample) for sample in arm.record(seconds)]


def test_a_recovery_is_limited_in_time_and_leaves_the_latch_set(arm, monitor, pressing):
    assert not monitor.reset()
    assert tell(monitor, "recover", seconds=0.5) is None
    assert sum(hold(arm, monitor, 1)) * arm.period_s == pytest.approx(0.5, abs=0.01)
    assert monitor.state is State.STOPPED


@pytest.mark.parametrize(
    "limit",
    [
        {"joint_speed_rad_s": 0.1, "tool_speed_m_s": 0.5},
        {"joint_speed_rad_s": 1, "tool_speed_m_s": 0.05},
    ],
)
def test_a_recovery_ends_at_too_much_speed(arm, robot, calibration, limit):
    monitor = Monitor(robot, calibration, settings_from({"recovery": limit}))
    tell(monitor, "restart")
    hold(arm, monitor, 1)
    assert tell(monitor, "recover", seconds=10) is None
    arm.permit = True
    while monitor.step(*arm.advance()):
        pass
    assert 0.04 < np.abs(arm.dq).max() < 0.15


@pytest.mark.parametrize(("force_n", "lasts"), [(0, True), (50, False)])
def test_a_recovery_ends_if_it_presses_harder(arm, monitor, pressing, force_n, lasts):
    tell(monitor, "recover", seconds=10)
    for force in np.linspace((0, 20, 0), (0, force_n, 0), 100):
        arm.force_n = force
        hold(arm, monitor, 0.02)
    assert monitor.permit is lasts


@pytest.mark.parametrize("kind", ["silence", "backlog", "source_fault", "no_output"])
def test_a_recovery_needs_data_and_a_way_to_stop(monitor, pressing, kind):
    tell(monitor, "recover", seconds=10)
    tell(monitor, kind)
    assert not monitor.permit
    assert "The cause lasts" in tell(monitor, "recover", seconds=10)


@pytest.mark.parametrize("seconds", [3, 0], ids=["refused", "ended before it began"])
def test_a_recovery_that_never_began_uses_none_of_the_allowance(arm, monitor, pressing, seconds):
    def ramp(*forces_n):
        for force_n in np.linspace(*forces_n, 100):
            arm.force_n = (0, force_n, 0)
            hold(arm, monitor, 0.02)

    ramp(20, 0)
    tell(monitor, "silence")
    assert bool(tell(monitor, "recover", seconds=seconds)) == bool(seconds)
    assert monitor.recovery == (0, 0)
    ramp(0, 40)
    assert tell(monitor, "recover", seconds=10) is None
    ramp(40, 43)
    assert monitor.permit


def test_a_drive_fault_lasts_until_the_drive_says_otherwise(arm, monitor):
    drive(arm, monitor, 1)
    tell(monitor, "drive_fault", detail="It is hot.", joint=3)
    (fault,) = drive(arm, monitor, 1)
    assert (fault.message, monitor.reset()) == ("elbow reports a fault. It is hot.", False)

    tell(monitor, "drives_healthy")
    drive(arm, monitor, 0.1)
    assert monitor.reset()


class Braked:
    """A still arm whose drives give a share of the torque, and whose brakes hold the rest."""

    def __init__(self, arm, monitor):
        arm.permit = False
        self.arm, self.monitor = arm, monitor

    def run(self, seconds, shares, speed=0.0):
        samples = self.arm.record(seconds)
        for share, (t, q, dq, tau) in zip(np.linspace(*shares, len(samples)), samples, strict=True):
            self.monitor.step(t, q, dq + speed, share * tau)
        return {event.cause for event in stops(self.monitor.take_events())}


def test_drives_that_say_that_they_are_off_raise_nothing_and_are_watched_again(arm, monitor):
    braked = Braked(arm, monitor)
    assert not braked.run(1, (1, 1))
    tell(monitor, "drives_off")
    assert not braked.run(0.5, (1, 0.3)) | braked.run(2, (0.3, 0.3))
    tell(monitor, "drives_on")
    assert not braked.run(0.3, (0, 1)) | braked.run(1, (1, 1))
    assert monitor.permit
    assert braked.run(0.2, (1.5, 1.5)) == {"collision"}


def test_torques_that_vanish_unannounced_stop_once_but_trap_nobody(arm, monitor):
    braked = Braked(arm, monitor)
    braked.run(1, (1, 1))
    assert braked.run(2, (0, 0)) == {"drives_limp"}
    assert not monitor.permit
    assert monitor.reset()
    assert not braked.run(2, (0, 0)) | braked.run(0.3, (0, 1)) | braked.run(1, (1, 1))
    assert monitor.permit


def test_an_arm_that_starts_with_its_drives_off_is_no_collision_but_must_not_move(arm, monitor):
    braked = Braked(arm, monitor)
    assert not braked.run(2, (0, 0))
    assert braked.run(0.02, (0, 0), speed=0.2) == {"unpowered_motion"}
    assert not monitor.permit


@pytest.mark.parametrize("announced", [True, False], ids=["enabled is false", "no torque"])
@pytest.mark.parametrize("limit_n", [None, 6], ids=["collision", "force limit"])
def test_a_clamp_bars_a_reset_through_drives_off_until_it_is_seen_to_go(
    arm, robot, calibration, announced, limit_n
):
    tables = {"limits": {"force_n": limit_n}, "detection": {"threshold_scale": 10}}
    monitor = Monitor(robot, calibration, settings_from(tables if limit_n else {}))
    braked = Braked(arm, monitor)
    braked.run(1, (1, 1))
    arm.force_n = (0, 20, 0)
    assert braked.run(1, (1, 1)) == {"force_limit" if limit_n else "collision"}
    tell(monitor, "drives_off" if announced else "drives_on")
    braked.run(3, (0, 0))
    assert "Turn them on" in tell(monitor, "reset")

    tell(monitor, "drives_on")
    for _ in range(300):
        braked.run(arm.period_s, (1, 1))
        assert not monitor.reset()
    arm.force_n = None
    braked.run(1, (1, 1))
    assert monitor.reset()


def test_drives_that_need_the_permit_can_come_on_under_a_recovery_and_free_a_clamp(
    arm, monitor, pressing
):
    braked = Braked(arm, monitor)
    braked.run(3, (0, 0))
    assert tell(monitor, "recover", seconds=10) is None
    braked.run(0.3, (0, 1))
    braked.run(1, (1, 1))
    assert monitor.permit
    arm.force_n = None
    braked.run(1, (1, 1))
    assert monitor.reset()


def test_drives_that_let_go_after_a_stop_leave_no_collision_behind(arm, monitor):
    braked = Braked(arm, monitor)
    braked.run(1, (1, 1))
    tell(monitor, "manual_stop")
    assert "collision" in braked.run(0.2, (1, 0))
    braked.run(1, (0, 0))
    assert monitor.reset()


@pytest.mark.parametrize("reading", ["saturated", "not a number"])
def test_a_recovery_is_granted_and_lasts_whatever_the_torques_read(arm, monitor, pressing, reading):
    end_of_range_nm = arm.advance().tau[0] if reading == "saturated" else np.nan

    def run(seconds):
        permits = []
        for t, q, dq, tau in arm.record(seconds):
            permits.append(monitor.step(t, q, dq, np.r_[end_of_range_nm, tau[1:]]))
        return permits

    run(2)
    assert causes(monitor.lasting)[-1] == (
        "stuck_torque" if reading == "saturated" else "non_finite"
    )
    assert not monitor.reset()
    assert tell(monitor, "recover", seconds=3) is None
    arm.path.pace, arm.permit = 0.05, True
    assert all(run(2))


def test_a_recovery_is_refused_without_positions(arm, monitor, pressing):
    t, q, dq, tau = arm.advance()
    monitor.step(t, q * np.nan, dq, tau)
    assert tell(monitor, "recover", seconds=3) is not None


@pytest.mark.parametrize("rate_n_s", [5, 20, 60])
def test_ten_recoveries_add_at_most_three_times_what_one_may(arm, monitor, pressing, rate_n_s):
    """The arm presses on for as long as it has a permit. Then it backs off."""
    added_n = []
    for _ in range(10):
        assert tell(monitor, "recover", seconds=30) is None
        while hold(arm, monitor, arm.period_s)[-1]:
            arm.force_n = np.add(arm.force_n, (0, rate_n_s * arm.period_s, 0))
        added_n.append(arm.force_n[1] - 20)
        hold(arm, monitor, 0.5)
    assert round(added_n[-1] / added_n[0], 6) <= 3

    assert tell(monitor, "recover", seconds=30) is None
    for force in np.linspace(arm.force_n, (0, 0, 0), 100):
        arm.force_n = force
        assert all(hold(arm, monitor, 0.02))


def test_a_halted_arm_that_moves_again_is_a_fault(arm, monitor, pressing):
    arm.permit = True
    (fault,) = [e for e in drive(arm, monitor, 1, obey=False) if e.cause == "no_halt"]
    assert "has moved again" in fault.message
    assert not monitor.reset()


@pytest.mark.parametrize("announced", [True, False], ids=["enabled is false", "no torque"])
def test_an_arm_that_creeps_without_power_is_a_fault_within_50_mrad(arm, monitor, announced):
    arm.permit = False
    _, q, _, tau = arm.record(1)[-1]
    if announced:
        tell(monitor, "drives_off")
    creep = 0.03 * np.eye(7)[1]
    permitted = [
        t for t in np.arange(0, 5, 0.004) if monitor.step(t, q + creep * t, creep, tau * announced)
    ]
    assert 0.03 < 0.03 * permitted[-1] < 0.05
    assert causes(latest(monitor.take_events()))[0] == "unpowered_motion"


@pytest.mark.parametrize(("off_s", "on_s"), [(0.004, 0.3), (0.004, 0.1), (0.25, 0.25), (0.6, 0.4)])
@pytest.mark.parametrize("force_n", [0, 60])
def test_drives_that_keep_going_off_stop_the_arm(arm, monitor, off_s, on_s, force_n):
    hold(arm, monitor, 1)
    began_s = arm.t
    while monitor.permit:
        tell(monitor, "drives_off")
        hold(arm, monitor, off_s)
        arm.force_n = (0, force_n, 0)
        tell(monitor, "drives_on")
        hold(arm, monitor, on_s)
        assert arm.t - began_s < 4.5
    assert force_n or causes(monitor.take_events())[0] == "blind"


def test_drives_that_are_switched_off_and_on_at_a_persons_pace_stop_nothing(arm, monitor):
    hold(arm, monitor, 1)
    for _ in range(6):
        for kind, seconds in (("drives_off", 1), ("drives_on", 2.5)):
            tell(monitor, kind)
            assert all(hold(arm, monitor, seconds))


def declare(monitor, mass_kg, seconds):
    return tell(monitor, "payload", payload=Payload(mass_kg, (0, 0, 0)), seconds=seconds)


def test_a_chain_of_handovers_cannot_hide_a_clamp_for_long(arm, monitor):
    hold(arm, monitor, 1)
    began_s = arm.t
    for mass_kg in [3, 0] * 8:
        assert declare(monitor, mass_kg, 10) is None
        arm.force_n = (0, 0, -15)
        if not all(hold(arm, monitor, 1)):
            break
    assert 9 < arm.t - began_s <= 10


def test_a_handover_lasts_at_most_ten_seconds(monitor):
    assert "at most 10 s" in declare(monitor, 1, 10.1)


def test_a_payload_that_is_declared_twice_changes_nothing(arm, monitor):
    hold(arm, monitor, 1)
    for left_s in (2, 1.5):
        assert declare(monitor, 2, 2) is None
        assert monitor.handover_s == pytest.approx(left_s, abs=0.01)
        assert all(hold(arm, monitor, 0.5))


def test_a_payload_cannot_leave_the_tool_a_negative_mass(monitor):
    assert "negative mass" in declare(monitor, -5, 0)
    assert declare(monitor, -0.4, 0) is None
