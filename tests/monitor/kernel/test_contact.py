import numpy as np
import pytest

from tests.support import causes, drive, events_in, stops
from torquewatch import Monitor, State, settings_from
from torquewatch.config.robots import read_urdf
from torquewatch.hardware.sim.arm import SimulatedArm
from torquewatch.monitor.kernel.estimate.observer import Band
from torquewatch.records import Recording

ELBOW = 3


def lean(recording, torque_nm, start_s=3.0, length_s=0.4):
    """Add a smooth bump to the elbow's torque."""
    phase = np.clip((recording.t - start_s) / length_s, 0, 1)
    recording.tau[:, ELBOW] += torque_nm * np.sin(np.pi * phase) ** 2
    return recording


@pytest.mark.parametrize("has_velocity", [True, False])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_unseen_motion_with_halts_stops_nothing(robot, calibration, seed, has_velocity):
    motion = SimulatedArm(read_urdf("demo"), seed=seed).rehearse(12)
    assert causes(events_in(motion, Monitor(robot, calibration, has_velocity=has_velocity))) == []


def test_a_light_touch_clears_itself_and_stops_nothing(clean, monitor):
    (event,) = events_in(lean(clean, 0.65), monitor)

    assert (event.kind, event.joint, event.link) == ("contact", "elbow", "elbow_housing")
    assert 3.0 < event.start_s < 3.2 < event.end_s < 3.8
    assert monitor.state is State.WATCHING


def test_a_light_touch_stops_the_arm_where_that_is_asked_for(clean, robot, calibration):
    monitor = Monitor(robot, calibration, settings_from({"detection": {"stop_on_contact": True}}))
    assert [event.kind for event in events_in(lean(clean, 0.65), monitor)] == ["contact"]
    assert monitor.state is State.STOPPED


def test_a_collision_carries_its_figures_and_a_sentence(clean, monitor):
    (event,) = stops(events_in(lean(clean, 10.0), monitor))

    assert (event.kind, event.joint) == ("collision", "elbow")
    assert event.measured_nm == clean.tau[clean.t == event.start_s, ELBOW]
    assert event.measured_nm - event.predicted_nm >= event.threshold_nm > 0
    assert "elbow" in event.message


def test_each_collision_is_reported_once_without_a_reset(clean, monitor):
    for start_s in (2.0, 3.0, 5.0):
        lean(clean, 10.0, start_s)
    starts = [event.start_s for event in stops(events_in(clean, monitor))]
    assert starts == pytest.approx([2.05, 3.05, 5.05], abs=0.04)


def test_wider_thresholds_let_a_push_pass(clean, robot, calibration):
    wide = settings_from({"detection": {"threshold_scale": 4}})
    lean(clean, 3.0)
    assert causes(events_in(clean, Monitor(robot, calibration))) == ["collision"]
    assert causes(events_in(clean, Monitor(robot, calibration, wide))) == []


def test_a_hit_halts_the_arm_until_it_is_reset(arm, monitor):
    drive(arm, monitor, 2)
    hit_s, arm.force_n = arm.t, (0, 40, 0)
    (event,) = stops(drive(arm, monitor, 0.5))
    assert event.start_s - hit_s < 0.015
    assert not monitor.reset()

    arm.force_n = None
    drive(arm, monitor, 1.5)
    assert monitor.state is State.STOPPED
    assert np.abs(arm.dq).max() < 0.01

    assert monitor.reset()
    assert drive(arm, monitor, 1.5) == []
    assert np.abs(arm.dq).max() > 0.1


@pytest.mark.parametrize(("left_share", "can_reset"), [(0.7, True), (1.2, False)])
def test_what_is_left_of_a_push_bars_a_reset_only_if_it_would_stop_the_arm(
    arm, monitor, left_share, can_reset
):
    arm.permit = False
    resting = Recording.of("resting", arm.record(12))
    monitor.run(resting[:500])
    allowed = monitor._state.thresholds.collision[Band.STEADY, ELBOW]
    unit = resting[500:]
    unit.tau[:, ELBOW] += monitor._state.observer.slack[ELBOW] + left_share * allowed
    unit.tau[:10, ELBOW] += 2 * allowed
    assert causes(events_in(unit, monitor))[0] == "collision"
    assert monitor.reset() is can_reset


def test_a_blow_of_one_sample_is_caught(arm, monitor):
    drive(arm, monitor, 2)
    arm.force_n = (0, 150, 0)
    monitor.step(*arm.advance())
    arm.force_n = None
    assert causes(drive(arm, monitor, 0.012)) == ["collision"]


@pytest.mark.parametrize("moving", [True, False])
def test_a_slow_squeeze_is_not_learned_away(arm, monitor, moving):
    arm.permit, force_n = moving, 0.0
    while monitor.state is not State.STOPPED and force_n < 12:
        force_n += 0.05
        arm.force_n = (0, force_n, 0)
        events = drive(arm, monitor, 0.1, obey=False)
    assert causes(events) == ["collision"]
    assert force_n > 1


def test_nearness_rises_with_the_push_and_is_one_at_the_stop(clean, monitor):
    lean(clean, 4.0, length_s=4.0)
    nearness = []
    for sample in zip(clean.t, clean.q, clean.dq, clean.tau, strict=True):
        monitor.step(*sample)
        nearness.append(monitor.nearness)
        if monitor.state is State.STOPPED:
            break
    assert 0 < np.mean(nearness[200:700]) < 0.5 < nearness[-2] < nearness[-1] == 1


def test_without_a_calibration_only_a_hard_collision_stops(clean, robot):
    assert events_in(lean(clean, 3.0), Monitor(robot)) == []
    assert causes(events_in(lean(clean, 45.0), Monitor(robot))) == ["collision"]
