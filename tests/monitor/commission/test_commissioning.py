"""Weighing, exciting, and the report."""

import json
import re

import numpy as np
import pinocchio
import pytest

from tests.support import causes, drive, write_log
from torquewatch import Monitor, Settings, calibrate, load_calibration, load_robot
from torquewatch.cli import main
from torquewatch.config.robots import read_urdf
from torquewatch.hardware.sim.arm import SimulatedArm
from torquewatch.monitor.arm.model import nominal_model
from torquewatch.monitor.commission.assess import forces
from torquewatch.monitor.commission.calibrate.recordings import calibrate_recordings
from torquewatch.monitor.commission.fitting.physical import is_physical
from torquewatch.monitor.commission.trajectory.excite import Designer, Limits
from torquewatch.monitor.kernel.detect.constants import LEAST_THRESHOLD_SHARE
from torquewatch.records import Recording


def run(*words):
    return main(list(map(str, words)))


@pytest.fixture(scope="module")
def ur10e(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("ur10e") / "arm.json"
    calibrate(sorted((data / "ur10e").glob("calibrate*.csv")), "ur10e").save(path)
    return path


@pytest.mark.parametrize(
    ("name", "mass_kg"),
    [
        ("loaded", 2.805),
        ("free-1", 0),
        ("free-2", 0),
        ("free-5", 0),
        ("one-joint", None),
        ("free-4", None),
    ],
)
def test_a_real_load_is_weighed_or_declined(data, ur10e, capsys, name, mass_kg):
    assert (
        run(
            "weigh",
            data / "ur10e" / f"{name}.csv",
            "--robot",
            "ur10e",
            "--calibration",
            ur10e,
            "--json",
        )
        == 0
    )
    assert json.loads(capsys.readouterr().out)["mass_kg"] == pytest.approx(mass_kg, abs=0.1)


def test_the_truth_is_within_the_stated_uncertainty(arm, calibration_file, tmp_path, capsys):
    arm.carry(1.2)
    log = write_log(tmp_path / "loaded.csv", Recording.of("", arm.record(12)))
    run("weigh", log, "--robot", "demo", "--calibration", calibration_file, "--json")
    found = json.loads(capsys.readouterr().out)
    assert abs(found["mass_kg"] - 1.2) < 2 * found["sigma_kg"] < 0.15
    assert (np.abs(found["centre_m"]) < 3 * np.array(found["centre_sigma_m"])).all()


def test_identified_links_are_physical_on_a_real_arm(ur10e):
    tuning = load_calibration(ur10e).with_estimated_velocity
    assert is_physical(np.array(tuning.dynamics.inertial))
    assert not is_physical(np.array([[1.0, 0, 0, 0, 1, 0, 1, 0, 0, 3]]))


def test_a_designed_trajectory_keeps_every_limit(tmp_path):
    start, box = [0, -1.57, 1, -1, 1, 0], np.array([[-0.6, -0.6, 0.1], [0.6, 0.6, 1.1]])
    flags = [
        "--start",
        *start,
        "--box",
        *box.ravel(),
        "--seconds",
        12,
        "--torque",
        0.2,
        "--speed",
        0.4,
    ]
    assert run("excite", "--robot", "ur5e", "--out", tmp_path / "path.csv", *flags) == 0
    t, q, dq = np.split(
        np.loadtxt(tmp_path / "path.csv", delimiter=",", skiprows=1), [1, 7], axis=1
    )
    ddq = np.gradient(dq, t[:, 0], axis=0)
    model = pinocchio.buildModelFromXML(read_urdf("ur5e"))
    data = model.createData()

    assert q[[0, -1]] == pytest.approx(np.array([start] * 2))
    assert np.abs([dq[[0, -1]], ddq[[0, -1]] / 100]).max() < 1e-3
    assert np.gradient(q, t[:, 0], axis=0) == pytest.approx(dq, abs=1e-3)
    assert (np.abs(dq) <= 0.4 * model.velocityLimit).all()
    assert np.abs(q - start).max() <= 1.2
    assert np.ptp(q, axis=0).min() > 0.5
    for state in zip(q.copy(), dq.copy(), ddq.copy(), strict=True):
        assert (np.abs(pinocchio.rnea(model, data, *state)) <= 0.2 * model.effortLimit).all()
        pinocchio.forwardKinematics(model, data, state[0])
        origins = np.array([frame.translation for frame in data.oMi[3:]])
        assert ((box[0] <= origins) & (origins <= box[1])).all()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--start", 0], "Give 6"),
        (["--box", 0, 0, 2, 1, 1, 3], "outside the box"),
        (["--torque", 0.01], "torque limit"),
    ],
)
def test_an_impossible_design_is_refused(tmp_path, capsys, flags, message):
    assert run("excite", "--robot", "ur5e", "--out", tmp_path / "path.csv", *flags) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "path.csv").exists()


def test_a_design_is_better_conditioned_and_identifies_better_than_random_ones():
    robot, rng, ones = load_robot("ur5e"), np.random.default_rng(0), np.ones(6)
    model, start = nominal_model(robot, Settings()), np.array([0, -1.57, 1, -1, 1, 0])
    limits = Limits(
        start, start - 1.2, start + 1.2, 1.5 * ones, 4 * ones, robot.effort_limit, None, 20
    )
    designer = Designer(model, limits)
    designed, others = designer.design(rng), [designer.random(rng) for _ in range(15)]
    usual = np.median([designer.conditions(one) for one in others], axis=0)
    assert designer.conditions(designed).balanced < usual[0] / 3
    assert designer.conditions(designed).in_si < usual[1] / 1.8

    true = robot.inertial * rng.uniform(0.9, 1.1, (6, 1))
    t, trials = np.arange(0, 20, 0.01), rng.uniform(-1.2, 1.2, (3, 200, 6))
    trials[0] += start

    def torque(q, dq, ddq):
        return model.rigid.torques(true, q, dq, ddq) + robot.effort_limit * 0.02 * (
            dq + np.sign(dq)
        )

    def error(weights):
        q, dq, ddq = designer.states(weights, t)
        noisy = torque(q, dq, ddq) + 0.005 * robot.effort_limit * rng.standard_normal(q.shape)
        monitor = Monitor(
            robot, calibrate_recordings([Recording("", t, q, dq, noisy)], robot, Settings())
        )
        predicted = [monitor.predict(*state).total for state in trials.swapaxes(0, 1)]
        return np.sqrt(np.mean(((predicted - torque(*trials)) / robot.effort_limit) ** 2))

    assert error(designed) < np.median([error(one) for one in others[:3]])


@pytest.mark.parametrize("shape", [forces.PUSH_S, forces.SQUEEZE_S], ids=["push", "squeeze"])
@pytest.mark.parametrize(
    ("link", "direction"), [(6, (0, 0, -1)), (6, (0, 1, 0)), (4, (1, 0, 0)), (2, (0, -1, 0))]
)
def test_the_stated_smallest_force_is_near_a_simulated_one(
    robot, calibration, link, direction, shape
):
    def settled():
        arm, monitor = SimulatedArm(read_urdf("demo"), seed=2), Monitor(robot, calibration)
        arm.permit, arm.touched = shape == forces.PUSH_S, link
        return arm, monitor

    arm, monitor = settled()
    motion = Recording.of("", arm.record(2 + sum(shape)))
    tuned = monitor.model, monitor.in_force.learned_thresholds, monitor.in_force.estimates_velocity
    trial = (
        forces.trial_after(motion, shape, *tuned)
        if arm.permit
        else forces.squeeze_trial(arm.q, *tuned)
    )
    along = np.array(direction, dtype=float)
    (stated_n,) = forces.force_along(monitor.model, trial, link, along[:, None])

    def stops(share):
        arm, monitor = settled()
        events = drive(arm, monitor, 2, obey=False)
        for t in np.arange(arm.period_s, sum(shape), arm.period_s):
            arm.force_n = min(t / shape[0], 1) * share * stated_n * along
            events += drive(arm, monitor, arm.period_s, obey=False)
        return "collision" in causes(events)

    # The stated force leaves out the help that a second joint gives a push.
    least = LEAST_THRESHOLD_SHARE if shape == forces.PUSH_S else 0.8
    assert (stops(least), stops(1.25)) == (False, True)


def test_the_report_shows_drift_and_the_urdf_has_the_identified_torque(
    calibration_file, rehearsal, tmp_path, capsys
):
    markup = "&lt;script&gt;"
    (urdf := tmp_path / "arm.urdf").write_text(read_urdf("demo").replace('"elbow"', f'"{markup}"'))
    worn = rehearsal[:6000]
    tau = worn.tau.copy()
    tau[:, 0] += 1.0 * np.tanh(worn.dq[:, 0] / 0.01)
    tau[:, 5] += 0.9
    log = write_log(tmp_path / "log.csv", Recording("", worn.t, worn.q, worn.dq, tau))
    out, report, exported = (tmp_path / name for name in ("new.json", "new.html", "new.urdf"))
    flags = ["--out", out, "--report", report, "--urdf", exported, "--previous", calibration_file]
    assert run("calibrate", log, "--robot", urdf, *flags) == 0

    page = report.read_text()
    assert load_calibration(out).checksum in page
    assert (markup in page, "<script" in page, page.count("data:image/png")) == (True, False, 3)
    flagged = re.findall(
        r"<tr><td>([^<]*)</td>(?:<td>[^<]*</td>){5}<td>(friction|offset)</td>", page
    )
    assert flagged == [("shoulder_turn", "friction"), ("wrist_bend", "offset")]
    assert "Blindest" in page
    assert re.search(r"<h2>(.*?)</h2>", page)[1] == "Not ready for shadow mode."
    assert "Record two minutes or more" in page
    printed = re.search(r"at the tool +(\d+ N) +(\d+ N)", capsys.readouterr().out).groups()
    typical = page[page.index("Typical moment") : page.index("Most sensitive moment")]
    tool_row = re.findall(r"<td>([^<]*)</td>", typical)[-7:]
    assert (tool_row[1], tool_row[4]) == printed
    assert "a rate under 4" in page

    identified = Monitor(load_robot(urdf), load_calibration(out)).model.inertial
    assert load_robot(exported).inertial == pytest.approx(identified, abs=1e-8)
