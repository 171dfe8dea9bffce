"""What a calibration did not see: other friction, hard stops, idle joints and another tool."""

from dataclasses import replace

import numpy as np
import pytest

from tests.motions import PERIOD_S, POSE, modelled, swinging
from tests.support import causes, events_in, stops
from torquewatch import Monitor, load_robot, load_settings
from torquewatch.monitor.stored import LAYOUT
from torquewatch.offline.opening import read_whole

BASE, ELBOW = 0, 3


def adaptation(monitor):
    return monitor.friction_adaptation


@pytest.mark.parametrize("friction", [0.75, 1.0, 1.25])
def test_cold_and_warm_friction_is_learned_and_stops_nothing(monitor, friction):
    assert causes(events_in(swinging(monitor.model, 30, friction), monitor)) == []
    assert adaptation(monitor).shares[:4] == pytest.approx([friction - 1] * 4, abs=0.06)


def test_friction_that_keeps_growing_meets_the_bound_and_stops_the_arm(monitor):
    growing = np.linspace(1, 4, 100_000)[:, None]
    assert "collision" in causes(events_in(swinging(monitor.model, 400, growing), monitor))
    shares, bound = adaptation(monitor)
    assert 0.2 < max(shares) <= bound


def test_a_checkpoint_carries_the_adaptation(monitor, robot, calibration):
    monitor.run(swinging(monitor.model, 10, 1.25))
    restored = Monitor(robot, calibration)
    restored.restore(monitor.checkpoint(), LAYOUT)
    assert adaptation(restored) == adaptation(monitor)
    assert adaptation(restored).shares[BASE] > 0.1


WAYS = {
    "one way": lambda t: 0.05 * t,
    "stop and go": lambda t: 0.05 * (t - np.sin(2 * t) / 2),
    "to and fro": lambda t: 0.4 * (1 - np.cos(1.5 * t)),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("newtons_a_second", [0.5, 5.0])
def test_a_squeeze_against_the_motion_is_not_learned_as_friction(monitor, way, newtons_a_second):
    lever_m, t = 0.5, np.arange(0, 30, PERIOD_S)
    motion = modelled(monitor.model, t, POSE + np.outer(WAYS[way](t), np.arange(7) == BASE))
    force_n = newtons_a_second * (t - 1).clip(0)
    motion.tau[:, BASE] += lever_m * force_n
    first, *_ = stops(events_in(motion, monitor))
    assert first.kind == "collision"
    assert 1 < np.interp(first.start_s, t, force_n) < 8
    assert abs(adaptation(monitor).shares[BASE]) < 0.06


def test_a_torque_that_drifts_to_zero_at_rest_is_no_dead_drive(robot):
    monitor, t = Monitor(robot), np.arange(0, 6, PERIOD_S)
    rest = modelled(monitor.model, t, np.tile(POSE, (len(t), 1)))
    holding = rest.tau[:, ELBOW].mean()
    assert 0.05 < abs(holding) / robot.torque_scale[ELBOW] < 0.2
    rest.tau[:, ELBOW] = np.round(holding * (1 - t / 4).clip(0), 1)
    assert causes(events_in(rest, monitor)) == []


def logs(data, folder, pattern):
    robot = load_robot(data / folder / "robot.urdf")
    return robot, read_whole(sorted((data / folder).glob(pattern)), robot, None).recordings


def test_a_ur10e_of_months_earlier_stops_for_nothing(data, calibrated_on):
    """It was a third stiffer, and its programs end in a halt within one sample."""
    calibration = calibrated_on("ur10e")
    robot, recordings = logs(data, "ur10e-days", "free*.csv")
    for recording in recordings:
        assert causes(events_in(recording, Monitor(robot, calibration))) == [], recording.name


def test_joints_that_never_moved_may_hunt_while_a_clamp_is_found(data, calibrated_on):
    calibration = calibrated_on("ur10-clamp")
    robot, recordings = logs(data, "ur10-clamp", "test*.csv")
    for recording in recordings:
        first, *_ = stops(events_in(recording, Monitor(robot, calibration)))
        assert first.kind == "collision"
        assert 0 < first.start_s - recording.t[recording.contact][0] < 0.12, recording.name


def test_a_heavy_tool_that_is_only_declared_stops_for_nothing(data, calibrated_on):
    calibration = calibrated_on("m0609")
    robot, (free,) = logs(data, "m0609-tool", "free*.csv")
    settings = load_settings(data / "m0609-tool" / "declared.toml")
    assert causes(events_in(free, Monitor(robot, calibration, settings))) == []


def with_sine(recording, joints, size_nm, hertz, start_s=3.0):
    since = (recording.t - start_s).clip(0)
    wave = np.minimum(since / 0.5, 1) * np.sin(2 * np.pi * hertz * since)
    return replace(recording, tau=recording.tau + np.outer(wave, size_nm * joints))


def test_a_resonance_may_grow_past_the_threshold_for_a_push(untouched, robot, calibration):
    def traced(recording, name):
        parts = []
        Monitor(robot, calibration).run(recording, lambda seen: parts.append(seen[name].copy()))
        return np.concatenate(parts)[:, :, ELBOW]

    ringing = with_sine(untouched, np.arange(7) == ELBOW, 1.2, 12)
    assert causes(events_in(ringing, Monitor(robot, calibration))) == []
    assert (np.abs(traced(ringing, "residual")) > traced(untouched, "threshold")).any()


def test_a_push_that_two_joints_feel_stops_sooner_than_either_alone(untouched, robot, calibration):
    def stop_s(*joints):
        ramp = 10 * (untouched.t - 3).clip(0, 1)
        pushed = replace(untouched, tau=untouched.tau + np.outer(ramp, np.isin(range(7), joints)))
        return stops(events_in(pushed, Monitor(robot, calibration)))[0].start_s

    assert 3 < stop_s(2, 3) < min(stop_s(2), stop_s(3)) - 0.01
