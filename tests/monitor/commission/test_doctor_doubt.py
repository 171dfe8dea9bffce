"""Torques that cannot be used, and logs that cannot tell: the doctor says so, and mends nothing."""

import json
import subprocess
import sys
import tomllib
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import lsq_linear
from scipy.signal import butter, sosfiltfilt

from tests.monitor.commission.test_doctor import channel, late, named, swap, times, under
from tests.support import write_log
from torquewatch import Settings, calibrate, load_robot, settings_from
from torquewatch.cli import main
from torquewatch.monitor.arm.model import nominal_model
from torquewatch.monitor.commission.doctor import diagnose
from torquewatch.monitor.commission.doctor.trial import _bounded
from torquewatch.offline.commissioning import examine
from torquewatch.offline.opening import read_whole
from torquewatch.records import Payload

EVERY_JOINT = [1, 2, 3, 4, 5, 6, 7]


@pytest.fixture(scope="module")
def model(robot):
    return nominal_model(robot, Settings())


@pytest.fixture(scope="module")
def work(rehearsal):
    """Fifteen seconds at 125 Hz."""
    return rehearsal[:3750:2]


@pytest.fixture
def checked(tmp_path, robot):
    return lambda log, arm=robot: examine(read_whole(write_log(tmp_path / "l.csv", log), arm, None))


def filtered(log, values, hertz):
    low_pass = butter(2, hertz, fs=1 / np.median(np.diff(log.t)), output="sos")
    return sosfiltfilt(low_pass, values, axis=0)


def computed(log, model):
    """What a controller's fitted model gives for the measured motion."""
    ddq = np.gradient(log.dq, log.t, axis=0)
    rigid = model.rigid.torques(model.inertial, log.q, log.dq, ddq)
    terms = np.stack([rigid, ddq, np.tanh(log.dq / 0.01), log.dq, np.ones_like(ddq)], axis=-1)
    fits = zip(terms.swapaxes(0, 1), log.tau.T, strict=True)
    return replace(log, tau=np.column_stack([x @ np.linalg.lstsq(x, y)[0] for x, y in fits]))


def planned(log, model):
    q, dq = (filtered(log, values, 3) for values in (log.q, log.dq))
    rigid = model.rigid.torques(model.inertial, q, dq, np.gradient(dq, log.t, axis=0))
    return replace(log, tau=rigid + np.sign(dq) * (np.abs(dq) > 0.01))


def external(log, model):
    """What a controller's fitted model, which knows the tool, leaves of the torque."""
    ddq = np.gradient(filtered(log, log.dq, 40), log.t, axis=0)
    rigid = model.rigid.torques(
        model.carrying(Payload(0.5, (0, 0, 0))).inertial, log.q, log.dq, ddq
    )
    terms = np.stack([rigid, ddq, np.tanh(log.dq / 0.01), log.dq], axis=-1)
    fits = zip(terms.swapaxes(0, 1), log.tau.T, strict=True)
    return replace(log, tau=np.column_stack([y - x @ np.linalg.lstsq(x, y)[0] for x, y in fits]))


def held(hertz, parts=("q", "dq", "tau"), joints=EVERY_JOINT):
    def plant(log, _):
        last = np.searchsorted(log.t, np.floor(log.t * hertz) / hertz)
        chosen = np.isin(np.arange(log.q.shape[1]) + 1, joints)
        values = {part: getattr(log, part) for part in parts}
        return replace(log, **{k: np.where(chosen, v[last], v) for k, v in values.items()})

    return plant


def in_turn(*plants):
    def plant(log, model):
        for one in plants:
            log = one(log, model)
        return log

    return plant


UNUSABLE = {
    "held at 5 Hz": (held(5), {"rate": [None]}),
    "held at 1 Hz": (held(1), {"rate": [None]}),
    "held, and reversed": (in_turn(held(20), times(-1, [2])), {"rate": [None]}),
    "only torques held": (held(10, ["tau"]), {"rate": [None]}),
    "only positions held": (held(10, ["q", "dq"]), {"rate": [None]}),
    "one torque held": (held(10, ["tau"], [4]), {"rate": [4]}),
    "external": (external, {"external": [None]}),
    "external, at rest": (lambda log, m: resting(external(log, m), log.q[0]), {"external": [None]}),
    "computed from the readings": (computed, {"computed": [None]}),
    "computed from the plan": (planned, {"computed": [None]}),
    "computed, in amperes": (in_turn(computed, times(0.1, EVERY_JOINT)), {"computed": [None]}),
    "velocities swapped": (swap(2, 4, ["dq"]), {"misfit": [2, 4]}),
    "a frozen drive": (channel("tau", 2, lambda tau: 0 * tau + tau[0]), {"frozen": [2]}),
}


def resting(log, pose):
    return replace(log, q=0 * log.q + pose, dq=0 * log.dq)


@pytest.mark.parametrize("name", UNUSABLE)
def test_readings_that_no_setting_can_help_are_named_and_get_no_mend(checked, work, model, name):
    plant, expected = UNUSABLE[name]
    checkup = checked(plant(work, model))
    assert named(checkup, model.robot) == expected
    assert checkup.lines == ""


@pytest.mark.parametrize("plant", [held(62.5), lambda x, _: replace(x, tau=filtered(x, x.tau, 5))])
def test_a_torque_that_is_filtered_or_held_briefly_is_healthy(checked, work, model, plant):
    assert checked(plant(work, model)).findings == []


@pytest.mark.parametrize(("unit", "lowest"), [(1, 0), (1, -np.pi), (180 / np.pi, 0)])
def test_wrapped_angles_are_no_mistake(work, model, unit, lowest):
    # The first joint's zero is free, so put it where the angles wrap.
    q = work.q + np.eye(7)[0] * (lowest - np.median(work.q[:, 0]))
    log = replace(work, q=unit * ((q - lowest) % (2 * np.pi) + lowest), dq=unit * work.dq)
    assert np.abs(np.diff(log.q, axis=0)).max() > 6 * unit
    codes = [one.code for one in diagnose([log], model).findings]
    assert codes == ["degrees"] * 7 * (unit != 1)


@pytest.mark.parametrize(
    "plant",
    [
        in_turn(channel("q", 2, lambda q: q - 1.0), times(-1, [4])),
        times(1 / (2 * np.pi), EVERY_JOINT, ("q", "dq")),
    ],
    ids=["an odd zero and a sign", "angles in turns"],
)
def test_no_mend_is_offered_unless_the_log_then_fits(checked, work, model, plant):
    checkup = checked(plant(work, model))
    assert {one.code for one in checkup.findings} == {"misfit"}
    assert "record a minute" in checkup.findings[-1].message
    assert checkup.lines == ""


def test_a_lag_too_long_to_make_up_for_gets_no_mend(checked, work, model):
    checkup = checked(late(0.4)(work, model))
    assert checkup.findings
    assert checkup.lines == ""


def test_a_torque_without_gravity_is_not_taken_for_an_external_one(checked, work, model):
    checkup = checked(under(0, 0, 0)(work, model))
    assert named(checkup, model.robot) == {"gravity_missing": [None]}


def assert_gains(checkup, robot, truth, *, at_least):
    assert {one.code for one in checkup.findings} - {"payload"} == {"scale"}
    scales = [one for one in checkup.findings if one.code == "scale"]
    assert tuple(one.joint for one in scales) == robot.joints
    for finding, gain in zip(scales, truth, strict=True):
        if finding.fix:
            offered = tomllib.loads(finding.fix)["joints"][finding.joint]["torque_gain"]
            assert offered == pytest.approx(gain, rel=0.35), finding.joint
        else:
            assert "cannot tell its gain" in finding.message
    assert sum(bool(one.fix) for one in scales) >= at_least


@pytest.mark.parametrize(
    ("gains", "at_least"),
    [([12, 12, 10, 10, 9, 9, 9], 4), ([0.02, 0.02, 0.02, 0.02, 0.004, 0.004, 0.004], 2)],
)
def test_a_gain_is_right_or_is_withheld(checked, work, robot, gains, at_least):
    assert_gains(checked(replace(work, tau=work.tau / gains)), robot, gains, at_least=at_least)


def test_an_implausible_gain_is_withheld(checked, work):
    checkup = checked(replace(work, tau=work.tau * 1e-5))
    assert {one.code for one in checkup.findings} == {"scale"}
    assert checkup.lines == ""


@pytest.mark.parametrize("flags", [[], ["--dry"]])
def test_amperes_of_an_arm_that_picks_and_presses_are_only_a_scale(data, tmp_path, flags):
    plant = [sys.executable, "-B", data.parent / "cell" / "plant.py", tmp_path / "cell", "--amps"]
    subprocess.run([*plant, "--minutes", "1", *flags], check=True)
    checkup = examine(read_whole(tmp_path / "cell.csv", "ur5e", None))
    assert_gains(checkup, load_robot("ur5e"), [11, 11, 11, 8.5, 8.5, 8.5], at_least=3)


@pytest.mark.parametrize(
    ("name", "arm"), [("ur10e/free-2.csv", "ur10e"), ("m0609/test-3.csv", "m0609")]
)
@pytest.mark.parametrize(("plant", "code"), [(external, "external"), (computed, "computed")])
def test_real_torques_less_or_from_a_model_are_known(checked, data, name, arm, plant, code):
    loaded = read_whole(data / name, arm, None)
    checkup = checked(plant(loaded.recordings[0], nominal_model(loaded.robot, Settings())), arm)
    assert ([one.code for one in checkup.findings], checkup.lines) == ([code], "")


def only_finding(capsys, *words):
    assert main(["doctor", "--json", *map(str, words)]) == 1
    result = json.loads(capsys.readouterr().out)
    assert result["settings"] == ""
    (finding,) = result["findings"]
    return finding


@pytest.mark.parametrize("suffix", [".csv", ".npz"])
def test_the_measured_columns_are_pointed_to(work, model, tmp_path, capsys, suffix):
    work = work[:800]
    arrays = {"q": work.q, "dq": work.dq, "tau": computed(work, model).tau}
    arrays |= {"TauExt": external(work, model).tau, "TauSensor": work.tau}
    if (path := tmp_path / f"log{suffix}").suffix == ".npz":
        np.savez(path, t=work.t, **arrays)
    else:
        header = ",".join(["t", *(f"{name}{j}" for name in arrays for j in EVERY_JOINT)])
        table = np.column_stack([work.t, *arrays.values()])
        np.savetxt(path, table, "%.9g", ",", header=header, comments="")
    finding = only_finding(capsys, path, "--robot", "demo")
    assert finding["code"] == "computed"
    assert "TauSensor" in finding["message"]
    assert "TauExt" not in finding["message"]
    settings = settings_from(tomllib.loads(finding["message"].partition("--config file: ")[2]))
    assert examine(read_whole(path, "demo", settings)).findings == []


def test_a_gen3s_model_torque_is_told_from_its_sensors(data, capsys):
    finding = only_finding(capsys, data / "forms" / "gen3-model-and-sensor.csv", "--robot", "gen3")
    assert finding["code"] == "computed"
    assert 'log.torque = ["TorqueSm1", ' in finding["message"]


def test_calibrate_warns_of_an_external_torque(data, tmp_path):
    loaded = read_whole(data / "ur10e" / "free-2.csv", "ur10e", None)
    log = external(loaded.recordings[0][:1000], nominal_model(loaded.robot, Settings()))
    report = calibrate(write_log(tmp_path / "log.csv", log), "ur10e").report
    assert report.mistakes == ["external"]
    assert any("external torques" in warning for warning in report.warnings)


def test_amperes_of_joints_that_stand_still_borrow_no_gain(data):
    """This UR3's own targets give 11.5 Nm/A for its shoulder, and 4.1 for its wrist."""
    loaded = read_whole(data / "forms" / "ur3-rtde.csv", "ur3e", None, allow_currents=True)
    only_shoulder = [*loaded.logs[0].currents[:2], None, None, None, None]
    diagnosis = diagnose(loaded.recordings, nominal_model(loaded.robot, Settings()), only_shoulder)
    assert diagnosis.mends.torque_factor[[1, 3, 4, 5]] == pytest.approx([11.52, 1, 1, 1], abs=0.01)


def test_the_quick_bounded_fit_agrees_with_scipys():
    rng = np.random.default_rng(0)
    for _ in range(50):
        factor = np.triu(rng.normal(size=(7, 7))) * 10 ** rng.uniform(-2, 2, 7)
        bounds = -rng.uniform(0, 2, 6), rng.choice([0.5, 3.0, np.inf], 6)
        expected = lsq_linear(factor[:, :-1], factor[:, -1], bounds, method="bvls")
        assert _bounded(factor, 1.0, bounds)[1] == pytest.approx(np.sqrt(2 * expected.cost), 1e-3)
