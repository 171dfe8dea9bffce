"""Readings and URDFs that look like one mistake and are another, or none."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from tests.monitor.commission.test_doctor import channel, times
from torquewatch import Settings, load_robot
from torquewatch.config.robots import read_urdf
from torquewatch.monitor.arm.model import nominal_model
from torquewatch.monitor.arm.statics import gravity_torques
from torquewatch.monitor.commission.doctor import diagnose
from torquewatch.monitor.commission.doctor.findings import Mends
from torquewatch.monitor.commission.doctor.moving_base import find_moving_base
from torquewatch.monitor.commission.doctor.smoothing import prepare, resample
from torquewatch.monitor.commission.doctor.trial import Trial


@pytest.fixture
def log(rehearsal):
    return rehearsal[:4000]


def found(log, robot):
    return diagnose([log], nominal_model(robot, Settings())).findings


def test_a_joint_that_has_made_many_turns_is_not_in_degrees(log, robot):
    assert found(channel("q", 7, lambda q: q - 6 * np.pi)(log, None), robot) == []


def test_one_slow_joint_in_degrees_is_still_found(log, robot):
    log = replace(times(180 / np.pi, [2], ("q", "dq"))(log, None), t=10 * log.t, dq=None)
    degrees = [one.joint for one in found(log[:800], robot) if one.code == "degrees"]
    assert degrees == [robot.joints[1]]


@pytest.mark.parametrize(("part", "per_count"), [("tau", 0.01), ("dq", 0.001)])
def test_a_reading_taken_as_unsigned_is_named(log, robot, part, per_count):
    wrapped = channel(part, 1, lambda v: np.round(v / per_count) % 65536 * per_count)
    (finding,) = found(wrapped(log, None), robot)
    assert (finding.code, finding.joint) == ("misfit", robot.joints[0])
    assert "read as unsigned" in finding.message


def test_torques_that_are_too_weak_by_less_than_half_get_their_gain(log, robot):
    diagnosis = diagnose([replace(log, tau=0.6 * log.tau)], nominal_model(robot, Settings()))
    assert [one.joint for one in diagnosis.findings if one.code == "scale"] == list(robot.joints)
    assert diagnosis.mends.torque_factor[1] == pytest.approx(1 / 0.6, rel=0.15)


@pytest.mark.parametrize("token", [r'effort="[^"]*"', r'effort="[12]?\d"'], ids=["all", "wrists"])
def test_token_efforts_are_named_and_nothing_else_is(log, tmp_path, token):
    (tmp_path / "a.urdf").write_text(re.sub(token, 'effort="1"', read_urdf("demo")))
    assert [one.code for one in found(log, load_robot(tmp_path / "a.urdf"))] == ["effort"]


def pulses(t):
    """As a rail that sets off, brakes, and comes back."""
    return np.tanh(8 * np.sin(np.pi * t)) * (t % 4 < 2) * (np.abs(np.sin(np.pi * t)) > 0.6)


@pytest.mark.parametrize("along", [[0, 1, 0], [0, 0, 1]])
def test_a_base_that_speeds_up_and_brakes_is_named(log, robot, along):
    per_m_s2 = gravity_torques(robot, robot.inertial, -np.array(along, float), log.q)
    (finding,) = found(replace(log, tau=log.tau + 2 * pulses(log.t)[:, None] * per_m_s2), robot)
    size, line = re.search(r"about (\S+) m/s2, along (\[.*\])", finding.message).groups()
    assert (finding.code, float(size)) == ("moving_base", pytest.approx(2, abs=0.2))
    assert np.abs(json.loads(line)) == pytest.approx(along, abs=0.11)


def test_a_tool_that_is_pushed_to_and_fro_is_no_moving_base(log, robot):
    model = nominal_model(robot, Settings())
    per_n = np.array([model.rigid.torque_per_force(q)[:, 1] for q in log.q])
    smoothed = prepare(
        [resample(replace(log, tau=log.tau + 20 * pulses(log.t)[:, None] * per_n), 0)]
    )
    assert find_moving_base(Trial(smoothed, model, Mends.none(model))) == []
