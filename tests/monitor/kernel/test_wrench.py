"""The force at the tool, from the joints alone and with a wrist sensor."""

import json
import re
from dataclasses import replace

import numpy as np
import pinocchio
import pytest

from tests.support import causes, drive, events_in, stops, write_log
from torquewatch import Monitor, Settings, replay, settings_from
from torquewatch.config.robots import read_urdf
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.logs.mcap_writer import McapWriter
from torquewatch.hardware.sim.arm import UNDECLARED_KG, SimulatedArm
from torquewatch.hardware.streams.udp import DatagramDecoder
from torquewatch.monitor.commission.calibrate.recordings import calibrate_recordings
from torquewatch.records import Recording

BIAS = np.array([1.0, -2.0, 3.0, 0.1, -0.2, 0.05])
MOUNTED = {"sensor": {"origin_m": [0, 0, -0.05], "rpy_deg": [20, 0, 90]}}
SENSOR_IN_TOOL = pinocchio.SE3(
    pinocchio.rpy.rpyToMatrix(*np.radians([20, 0, 90])), np.array([0, 0, -0.05])
)


def test_a_force_on_a_moving_arm_has_its_sign_frame_and_no_moment(arm, monitor):
    drive(arm, monitor, 1, obey=False)
    arm.force_n = (12, -8, 5)
    drive(arm, monitor, 0.3, obey=False)
    found = []
    for _ in range(500):
        monitor.step(*arm.advance())
        found.append(monitor.wrench)
    force, moment, sigma, _ = np.nanmean(found, axis=0)
    assert force == pytest.approx([12, -8, 5], abs=0.6)
    assert moment == pytest.approx([0, 0, 0], abs=0.2)
    assert 0.05 < sigma.min() < sigma.max() < 3


def test_reading_the_wrench_changes_nothing(arm, monitor, robot, calibration):
    unread = Monitor(robot, calibration)
    for k in range(500):
        arm.force_n = (0, 30 * (k > 300), 0)
        sample = arm.advance()
        assert monitor.step(*sample) == unread.step(*sample)
        last = monitor.wrench
    for one in (monitor, unread):
        one.report_silence()
    assert unread.checkpoint() == monitor.checkpoint()
    assert np.array_equal(unread.wrench, last)
    assert set(causes(unread.take_events())) == {"collision", "gap"}


def test_a_collision_carries_its_force_and_then_its_peak(arm, monitor):
    drive(arm, monitor, 1)
    arm.force_n = (0, 30, 0)
    (event,) = stops(drive(arm, monitor, 0.5))
    assert 1 < event.force_n[1] < 30
    assert (event.peak_force_n, event.on_tool) == (pytest.approx(30, abs=5), None)


@pytest.mark.parametrize("link", [3, 4, 6])
def test_a_collision_says_which_way_the_touched_link_was_pushed(arm, monitor, link):
    drive(arm, monitor, 1)
    arm.touched, arm.force_n = link, (0, 48, -36)
    (event,) = stops(drive(arm, monitor, 0.5))
    assert np.dot(event.direction, (0, 0.8, -0.6)) > np.cos(np.radians(20))


@pytest.mark.parametrize("link", [2, 4, 6])
def test_message_and_fields_agree_at_every_update_of_a_growing_push(arm, monitor, link):
    drive(arm, monitor, 1, obey=False)
    arm.touched, updates = link, []
    for force_n in np.linspace(0, 60, 300):
        arm.force_n = (0, force_n, 0)
        monitor.step(*arm.advance())
        updates += stops(monitor.take_events())
    assert len(updates) > 2
    for event in updates:
        assert re.search(r" on (\w+)", event.message)[1] == event.link
        newtons = re.search(r"about (\d+) N", event.message)
        assert (newtons and int(newtons[1])) == pytest.approx(event.peak_force_n, abs=0.51)
    if link == 6:
        assert updates[-1].peak_force_n == pytest.approx(55, abs=8)


def test_a_twist_of_the_tool_is_not_taken_for_a_great_force(clean, monitor):
    clean.tau[1000:1100, 5] += 8
    (event,) = stops(events_in(clean, monitor))
    assert (event.peak_force_n, event.direction) == (None, None)
    assert " N " not in event.message


def test_stretched_upright_the_vertical_is_unknown_and_the_joints_still_watch(robot, calibration):
    arm = SimulatedArm(read_urdf("demo"), centre=0.0)
    arm.path.advance = lambda *_, **__: np.zeros((3, 7))
    arm.q, arm.dq = np.zeros((2, 7))
    monitor = Monitor(robot, calibration)
    drive(arm, monitor, 1)
    arm.force_n = (25, 0, -40)
    (event,) = stops(drive(arm, monitor, 0.05))
    assert (event.kind, event.force_n[2]) == ("collision", None)
    assert np.isnan(monitor.wrench.force_n[2])


@pytest.mark.parametrize(("push_n", "expected"), [(12, []), (18, ["force_limit"])])
def test_a_limit_in_newtons(arm, robot, calibration, push_n, expected):
    settings = settings_from({"limits": {"force_n": 15}, "detection": {"threshold_scale": 10}})
    monitor, events = Monitor(robot, calibration, settings), []
    drive(arm, monitor, 1)
    for share in np.linspace(0, 1, 50):
        arm.force_n = (0, 0, -share * push_n)
        events += drive(arm, monitor, 0.02)
    assert causes(events + drive(arm, monitor, 0.3))[:1] == expected


def test_a_limit_below_the_estimates_own_error_stops_nothing(clean, robot, calibration):
    assert (
        causes(
            events_in(
                clean, Monitor(robot, calibration, settings_from({"limits": {"force_n": 0.1}}))
            )
        )
        == []
    )


class Sensed:
    """The demo's arm with its undeclared mass beyond a sensor, computed by Pinocchio alone."""

    def __init__(self, seed):
        self.arm, self._rng = (
            SimulatedArm(read_urdf("demo"), seed=seed),
            np.random.default_rng(seed),
        )
        self._model = pinocchio.buildModelFromXML(read_urdf("demo"))
        self._data, self._tool = self._model.createData(), self._model.getFrameId("tool")
        self.arm.permit = True

    def record(self, seconds, push_n=(0, 0, 0), link=-1):
        samples, readings, arm = [], [], self.arm
        for k in range(round(seconds / arm.period_s)):
            pushed, dq = np.multiply(push_n, k * arm.period_s > 1), arm.dq
            arm.force_n, arm.touched = pushed, link
            samples.append(arm.advance())
            pinocchio.forwardKinematics(
                self._model, self._data, arm.q, arm.dq, (arm.dq - dq) / arm.period_s
            )
            frame = (self._model, self._data, self._tool)
            tool = pinocchio.updateFramePlacement(*frame)
            moving = pinocchio.getFrameClassicalAcceleration(
                *frame, pinocchio.LOCAL_WORLD_ALIGNED
            ).linear
            force = pushed * (link == -1) + UNDECLARED_KG * (np.array([0, 0, -9.81]) - moving)
            at_tool = pinocchio.Force(tool.rotation.T @ force, np.zeros(3))
            noise = self._rng.normal(0, [0.1] * 3 + [0.005] * 3)
            readings.append(SENSOR_IN_TOOL.actInv(at_tool).vector + BIAS + noise)
        return replace(Recording.of("sensed", samples), wrench=np.array(readings))


@pytest.fixture(scope="module")
def sensed_calibration(robot):
    return calibrate_recordings([Sensed(0).record(24)], robot, settings_from(MOUNTED))


@pytest.fixture
def sensing(robot, sensed_calibration):
    return Monitor(robot, sensed_calibration, settings_from(MOUNTED))


def test_calibration_finds_the_sensors_bias_and_its_load(sensed_calibration):
    assert sensed_calibration.sensor.bias == pytest.approx(BIAS, abs=0.1)
    assert sensed_calibration.sensor.undeclared[0] == pytest.approx(UNDECLARED_KG, abs=0.02)


def test_a_push_on_the_tool_is_the_sensors_and_leaves_the_body_nothing(sensing):
    (event,) = stops(events_in(Sensed(1).record(3, (10, 20, -5)), sensing))
    assert (event.on_tool, event.link) == (True, "hand")
    assert event.direction == pytest.approx(np.array([10, 20, -5]) / 22.9, abs=0.05)
    assert np.hstack(sensing.wrench[:2]) == pytest.approx([10, 20, -5, 0, 0, 0], abs=0.3)
    assert np.abs(sensing.body_torque).max() < 1 < 8 < np.abs(sensing.external_torque).max()


def test_a_push_on_the_elbow_is_the_bodys_and_no_force_on_the_tool(sensing):
    (event,) = stops(events_in(Sensed(1).record(4, (0, 30, 0), link=2), sensing))
    assert event.on_tool is False
    assert np.abs(sensing.wrench.force_n).max() < 0.4
    assert np.abs(sensing.body_torque).max() > 3


def drifted(wrench):
    wrench[250:, 0] += 15


def frozen(wrench):
    wrench[250:] = wrench[250]


def missing(wrench):
    wrench[400, 3] = np.nan


@pytest.mark.parametrize(
    ("spoil", "word"), [(drifted, "disagreed"), (frozen, "the same"), (missing, "missing")]
)
def test_a_bad_sensor_is_a_fault_unless_it_is_switched_off(
    sensing, robot, sensed_calibration, spoil, word
):
    log = Sensed(1).record(4)
    spoil(log.wrench)
    (fault,) = stops(events_in(log, sensing))
    assert (fault.cause, word in fault.message) == ("wrist_sensor", True)
    ignoring = Monitor(robot, sensed_calibration, settings_from({"sensor": {"enabled": False}}))
    assert causes(events_in(log, ignoring)) == []


def test_a_moments_disagreement_is_no_fault(sensing):
    log = Sensed(1).record(4)
    log.wrench[250:400, 0] += 15
    assert causes(events_in(log, sensing)) == []


def test_the_sensor_arrives_by_table_datagram_and_recording(robot, sensed_calibration, tmp_path):
    log, decoder = (
        Sensed(1).record(1.5, (0, 20, 0)),
        DatagramDecoder(Joints.of(robot.joints, Settings().joints)),
    )
    for row in zip(
        log.t, *(part.tolist() for part in (log.q, log.dq, log.tau, log.wrench)), strict=True
    ):
        decoder.feed(
            json.dumps(dict(zip(("t", "q", "dq", "tau", "wrench"), row, strict=True))).encode()
        )
    writer = McapWriter(tmp_path / "log.mcap", robot.joints, {})
    writer.add(decoder.ready)
    writer.close()
    for path in (tmp_path / "log.mcap", write_log(tmp_path / "log.csv", log)):
        (event,) = stops(replay(path, robot, sensed_calibration, settings_from(MOUNTED)).events)
        assert (event.on_tool, event.peak_force_n) == (True, pytest.approx(20, abs=1))
