"""Readings that no longer follow the arm, and healthy ones that only look so."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support import causes, events_in
from torquewatch import Monitor, Settings, calibrate, replay
from torquewatch.monitor.commission.calibrate.recordings import calibrate_recordings
from torquewatch.records import Recording


def faults(recording, monitor):
    return [event for event in events_in(recording, monitor) if event.kind == "fault"]


@pytest.mark.parametrize("calibrated", [True, False])
def test_a_stream_without_velocity_that_freezes_in_motion_is_a_fault(
    untouched, robot, calibration, calibrated
):
    for at in range(400, 1680, 40):
        held = untouched[np.minimum(np.arange(len(untouched)), at)]
        monitor = Monitor(robot, calibration if calibrated else None, has_velocity=False)
        fault, *_ = faults(replace(held, t=untouched.t, dq=None), monitor)
        assert fault.cause == "frozen_joint"
        assert fault.start_s - untouched.t[at] < 0.3


def test_a_position_that_stands_while_its_velocity_goes_on_is_a_fault(clean, monitor, robot):
    joint = np.abs(clean.dq[1000:1100]).min(axis=0).argmax()
    clean.q[1000:, joint] = clean.q[1000, joint]
    fault, *_ = faults(clean, monitor)
    assert (fault.cause, fault.joint) == ("frozen_joint", robot.joints[joint])
    assert fault.start_s - clean.t[1000] < 0.3


@pytest.fixture
def resting(arm):
    arm.permit = False
    return Recording.of("at rest", arm.record(4))


@pytest.mark.parametrize("joints", [slice(None), 2], ids=["all", "one"])
def test_a_torque_that_sticks_at_rest_is_a_fault(resting, monitor, joints):
    resting.tau[500:, joints] = resting.tau[500, joints]
    (fault,) = faults(resting, monitor)
    assert fault.cause == "stuck_torque"
    assert fault.start_s - resting.t[500] == pytest.approx(0.5, abs=0.01)


def test_it_is_no_fault_where_calibration_saw_a_still_torque(resting, rehearsal, robot):
    tau = rehearsal.tau.copy()
    tau[100:170, 6] = tau[100, 6]
    calibration = calibrate_recordings([replace(rehearsal, tau=tau)], robot, Settings())
    resting.tau[500:] = resting.tau[500]
    assert causes(events_in(resting, Monitor(robot, calibration))) == []


def test_real_joints_that_stand_while_others_move_are_not_frozen(data):
    folder = data / "m0609-tool"
    calibration = calibrate([folder / "calibrate-0321-1.csv"], folder / "robot.urdf")
    for name in ("free-0328.csv", "test-0315-1-1.csv"):
        events = replay(folder / name, folder / "robot.urdf", calibration).events
        assert not {"frozen_joint", "stuck_torque"} & {event.cause for event in events}


@pytest.mark.parametrize("lost", [12, 22])
def test_samples_lost_within_the_timeout_are_no_collision_without_velocity(
    untouched, robot, calibration, lost
):
    kept = np.arange(len(untouched)) % 150 < 150 - lost
    monitor = Monitor(robot, calibration, has_velocity=False)
    assert causes(events_in(replace(untouched[kept], dq=None), monitor)) == []
