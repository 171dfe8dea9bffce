"""The stopping force is true, says why it is raised, and stays under the ceiling."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

from tests.motions import POSE, lowering, modelled, ramp, signalled, swinging
from tests.squeezes import against_motion, levers, pushed, squeezes, summary, twin_of, watch
from tests.support import causes, events_in, stops
from torquewatch import Monitor, Settings, load_robot, settings_from
from torquewatch.config.calibration_work import LearnedWork, Region, Taught
from torquewatch.config.robots import read_urdf
from torquewatch.hardware.sim.arm import SimulatedArm
from torquewatch.kinematics import joint_frames
from torquewatch.monitor.commission.calibrate.recordings import calibrate_recordings
from torquewatch.offline.opening import read_whole
from torquewatch.records import Notice, NoticeKind

UP = np.array([0.0, 0.0, 1.0])
ANY_WAY = {axis: [-30, 30] for axis in "xyz"}
PROFILES = {
    "press": {"number": 1, "expect_n": ANY_WAY, "max_s": 600},
    "guide": {"number": 2, "guiding": True, "max_s": 600},
    "rough": {"number": 3, "scale": 3, "max_s": 600},
    "crush": {"number": 4, "scale": 3, "expect_n": {a: [-500, 500] for a in "xyz"}, "max_s": 600},
}
TABLES = {
    "profiles": PROFILES,
    "guiding": {"joint_speed_rad_s": 2, "tool_speed_m_s": 1},
}


def settings(robot, **tables):
    """The peak limits are out of the way, so that they cannot stand in for a missing stop."""
    limits = {"peak_nm": dict.fromkeys(robot.joints, 5000)} | tables.pop("limits", {})
    return settings_from(TABLES | tables | {"limits": limits})


@pytest.fixture
def monitor(robot, calibration):
    return Monitor(robot, calibration, settings(robot))


@pytest.fixture(scope="module")
def slow_calibration(robot):
    arm = SimulatedArm(read_urdf("demo"))
    arm.path.pace = 0.3
    return calibrate_recordings([arm.rehearse(30)], robot, Settings())


def taught_along(robot, calibration, poses, reach_rad, force_n=40.0):
    """Each place allows this force upwards."""
    places = [
        Taught(
            number=number,
            recording="log",
            t_s=0,
            region=Region(centre=q.tolist(), reach=[reach_rad] * robot.n, tip_m=(0, 0, 0)),
            heading=[0.0] * robot.n,
            torques=[(levers(robot, q[None])[0] @ UP).tolist()],
            low=[0.0],
            high=[force_n],
            force_n=force_n,
        )
        for number, q in enumerate(poses, 1)
    ]
    return msgspec.structs.replace(calibration, work=LearnedWork(taught=places))


def assert_true(monitor, log, every_s=0.23):
    """Return the stated median over the true one. A quick squeeze is caught far sooner."""
    times_s = np.arange(log.t[0], log.t[-1], every_s)
    quick, slow = (list(squeezes(twin_of(monitor), log, times_s, rise_s)) for rise_s in (0.5, 3))
    assert len(slow) >= 5
    assert summary(quick + slow)[0] >= 0.98
    _, stated_n, true_n = summary(slow)
    return stated_n / true_n


def force_at_the_stop(monitor, log, force_n):
    first, *_ = stops(events_in(pushed(monitor.model.robot, log, force_n), monitor))
    assert first.kind == "collision"
    return np.linalg.norm(force_n[np.searchsorted(log.t, first.start_s)])


def test_it_is_true_on_a_path_that_calibration_did_not_see(monitor, untouched):
    assert assert_true(monitor, untouched) <= 2


def test_it_is_true_without_a_calibration(robot, untouched):
    monitor = Monitor(robot, None, settings(robot))
    assert assert_true(monitor, untouched) <= 2
    monitor.run(untouched)
    assert monitor.stopping_force.reason == "there is no calibration"


def test_a_slider_turned_up_is_stated_and_warned_of(robot, slow_calibration, monitor, untouched):
    monitor.run(untouched)
    assert monitor.stopping_forces.warning is None
    monitor = Monitor(robot, slow_calibration, settings(robot))
    log = swinging(monitor.model, 8, rate=2.5)
    assert_true(monitor, log)
    steady = modelled(monitor.model, log.t[:1200], POSE + 0.4 * log.t[:1200, None])
    assert assert_true(monitor, steady) <= 2
    monitor.run(log[:160])
    assert monitor.stopping_force.reason == "the arm moves faster than in calibration"
    assert monitor.stopping_force.warning.startswith("Now the arm moves faster")
    assert causes(events_in(log[160:], monitor)) == []
    assert 3 * monitor.stopping_force.calibrated_n < monitor.stopping_forces.worst <= 140
    assert "of the time the arm moves faster than in calibration" in monitor.stopping_forces.warning


def test_a_slider_turned_up_does_not_hide_the_ceilings_force_on_the_forearm(
    robot, slow_calibration
):
    monitor = Monitor(robot, slow_calibration, settings(robot))
    monitor.set_thresholds(2)
    t = np.arange(0, 3, 0.004)
    log = modelled(
        monitor.model, t, np.outer(2 * t, np.eye(7)[0]) + np.array([0, 0.9, 0, 0.6, 0, 0.8, 0])
    )
    elbow = joint_frames(robot, log.q)[:, 3, :3, 3]
    log.tau[:, 0] += np.hypot(*elbow.T[:2]) * ramp(log, 0.5, 100, 1.0)[:, 0]
    first, *_ = stops(events_in(log, monitor))
    assert 40 < 100 * (first.start_s - 0.5 - 0.1) <= 140


@pytest.mark.parametrize(
    ("profile", "allowance"), [(1, "press"), (2, "guiding"), (3, "scale"), (4, "press")]
)
def test_it_is_true_under_each_profile(monitor, profile, allowance):
    log = signalled(swinging(monitor.model, 7, rad=0.15, rate=1.0), profile=profile)
    assert assert_true(monitor, log) <= 2
    monitor.run(log[:400])
    force = monitor.stopping_force
    assert max(force.allowances_n, key=force.allowances_n.get) == allowance
    assert force.calibrated_n + sum(force.allowances_n.values()) == pytest.approx(
        force.force_n, 0.02
    )
    assert force.sentence.startswith(f"Stops at about {force.force_n:.0f} N, since ")


def test_it_is_true_during_a_handover(monitor):
    log = lowering(monitor.model, 9, 0.02)
    log = signalled(log, payload_kg=4.0 * (log.t > 0.5))
    assert_true(monitor, log)
    monitor.run(log[:500])
    assert monitor.stopping_force.allowances_n["handover"] > 35


def test_it_is_true_with_a_declared_tool_in_a_pose_that_calibration_did_not_see(robot, calibration):
    monitor = Monitor(robot, calibration, settings(robot, tool={"mass_kg": 4}))
    far_off = np.array([2.0, -1.0, 1.5, -1.4, 1.0, -0.9, 2.0])
    assert assert_true(monitor, swinging(monitor.model, 8, rate=0.5, pose=far_off)) <= 2


@pytest.mark.parametrize(
    "tables", [{"limits": {"force_n": 20}}, {"detection": {"stop_on_contact": True}}]
)
def test_it_is_true_where_something_else_stops_first(robot, calibration, tables):
    monitor = Monitor(robot, calibration, settings(robot, **tables))
    log = signalled(swinging(monitor.model, 7, rad=0.15, rate=1.0), profile=1)
    if "limits" in tables:
        assert_true(monitor, log)
    plain = Monitor(robot, calibration, settings(robot))
    assert np.median(watch(monitor, log)[0]) <= np.median(watch(plain, log)[0])


@pytest.mark.parametrize("ceiling_n", [140, 60, 300])
@pytest.mark.parametrize("profile", [2, 4])
def test_no_sum_of_allowances_passes_the_ceiling(robot, calibration, profile, ceiling_n):
    tables = {} if ceiling_n == 140 else {"detection": {"ceiling_n": ceiling_n}}
    monitor = Monitor(robot, calibration, settings(robot, **tables))
    monitor.set_thresholds(3)
    log = signalled(lowering(monitor.model, 7.5, 0.06), profile=profile)
    assert watch(twin_of(monitor), log)[0].max() == pytest.approx(ceiling_n)
    force_n = ramp(log, 1, 60, against_motion(robot, log)[-1])
    assert 0.7 * ceiling_n < force_at_the_stop(monitor, log, force_n) <= ceiling_n + 3


def test_a_stop_at_the_ceiling_names_it_and_bars_a_reset(monitor, robot):
    log = signalled(lowering(monitor.model, 3, 0.0), profile=4)
    (stop,) = stops(events_in(pushed(robot, log, ramp(log, 1, 400, UP, 200)), monitor))
    assert "detection.ceiling_n" in stop.message
    assert not monitor.reset()


def test_drives_that_are_said_to_be_off_do_not_hide_a_force_over_the_ceiling(monitor, robot):
    monitor.apply(Notice(NoticeKind.DRIVES_OFF))
    log = lowering(monitor.model, 6, 0.0)
    assert 100 < force_at_the_stop(monitor, log, ramp(log, 1, 50, -UP)) <= 140


def test_no_force_is_stated_while_the_torques_say_nothing(monitor):
    assert monitor.stopping_force_n == np.inf
    log = lowering(monitor.model, 3, 0.0)
    monitor.run(replace(log, tau=0 * log.tau))
    assert (monitor.stopping_force_n, monitor.stopping_forces) == (np.inf, None)
    assert monitor.stopping_force.sentence == "No force is seen, since the drives are off."


def test_taught_places_that_overlap_allow_no_more_than_one(robot, calibration):
    log = lowering(Monitor(robot, calibration).model, 5, 0.1)
    forces_n = []
    for poses, reach_rad in ((log.q[[600]], 1.0), (log.q[::15], 0.01)):
        monitor = Monitor(robot, taught_along(robot, calibration, poses, reach_rad))
        if len(poses) > 1:
            assert_true(monitor, log)
            within = pushed(robot, log, ramp(log, 1, 50, UP, 38))
            assert causes(events_in(within, twin_of(monitor))) == []
        forces_n.append(force_at_the_stop(monitor, log, ramp(log, 1, 50, UP)))
    assert 40 < forces_n[1] < 1.1 * forces_n[0]


def test_the_worst_is_placed_where_it_was(monitor):
    t = np.arange(0, 4, 0.004)
    log = modelled(monitor.model, t, POSE + np.outer(0.1 * t, np.eye(7)[0]))
    monitor.run(signalled(log, profile=1.0 * (abs(t - 2.5) < 0.2)))
    over_time = monitor.stopping_forces
    assert over_time.t_s == pytest.approx(2.5, abs=0.3)
    assert over_time.q[0] == pytest.approx(0.1 * over_time.t_s, abs=1e-3)
    assert over_time.worst > over_time.median + 25
    assert over_time.watched_s == pytest.approx(3.8, abs=0.05)


@pytest.mark.parametrize(
    ("folder", "calibrated", "log"),
    [
        ("ur10e", "ur10e", "free-2.csv"),
        ("ur10e-days", "ur10e", "free-19_10_29-20_sec.csv"),
        ("m0609", "m0609", "test-4.csv"),
        ("m0609-tool", "m0609-tool", "test-0315-1-1.csv"),
    ],
)
def test_it_is_true_on_real_arms(data, calibrated_on, folder, calibrated, log):
    robot = load_robot(data / folder / "robot.urdf")
    recording, *_ = read_whole(data / folder / log, robot, None).recordings
    monitor = Monitor(robot, calibrated_on(calibrated))
    assert assert_true(monitor, recording, every_s=0.61) <= 2
