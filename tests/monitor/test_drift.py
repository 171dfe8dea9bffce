"""What has changed since a calibration: from one log, and over days."""

import json
import tomllib
from dataclasses import replace

import numpy as np
import pytest

from tests.support import causes, events_in, write_log
from torquewatch import Monitor, Settings, calibrate, load_settings, settings_from
from torquewatch.cli import main
from torquewatch.errors import InputError
from torquewatch.hardware.sim.arm import COULOMB, VISCOUS
from torquewatch.kinematics import joint_frames
from torquewatch.monitor.arm.statics import gravity_torques
from torquewatch.monitor.drift.days import (
    DAY_S,
    Day,
    Halt,
    drifted_friction,
    shrunken_margins,
    slow_halts,
)
from torquewatch.monitor.drift.places import count_visits, usual_nearness
from torquewatch.monitor.drift.zeros import fit_of, most_zeros, zeroed
from torquewatch.offline.changes import compare
from torquewatch.offline.commissioning import Checkup
from torquewatch.offline.opening import LoadedLogs, read_whole

ELBOW = 3
JOINTS = ["a", "b", "c", "d"]


@pytest.fixture(scope="module")
def work(rehearsal):
    return rehearsal[rehearsal.t < 14]


def compared(loaded, calibration):
    return compare(loaded, calibration, Checkup([], [], loaded.settings, ""))


@pytest.fixture
def examine(robot, calibration, work):
    def examine(more_torque, log=work, settings=None, calibration=calibration):
        log = replace(log, tau=log.tau + more_torque)
        return compared(LoadedLogs(robot, settings or Settings(), [], [log]), calibration)

    return examine


def named(result):
    return [(one.code, one.joint) for one in result.checkup.findings]


def friction(robot, log, dry, viscous):
    return robot.effort_limit * (
        dry * COULOMB * np.tanh(log.dq / 0.01) + viscous * VISCOUS * log.dq
    )


def on(joint, torque):
    return torque * np.eye(7)[joint]


@pytest.mark.parametrize(("dry", "viscous"), [(0, 0), (-0.12, -0.35), (0.14, 0.5)])
def test_a_warm_or_a_cold_arm_is_not_worn(examine, robot, work, dry, viscous):
    result = examine(friction(robot, work, dry, viscous))
    assert (named(result), result.margins) == ([], [])


def test_wear_is_found_on_a_warm_arm(examine, robot, work):
    found = named(examine(friction(robot, work, 1.3 * 0.88 - 1, 1.3 * 0.65 - 1)))
    assert {code for code, _ in found} == {"wear"}
    assert len(found) >= 4


def test_one_worn_joint_is_named_alone(examine, robot, work):
    found = named(examine(on(ELBOW, friction(robot, work, 0.4, 0.4))))
    assert found == [("wear", robot.joints[ELBOW])]


def test_a_load_is_weighed_and_is_no_offset(examine, robot, work):
    load = np.zeros((7, 10))
    load[-1, :4] = 1.5 * np.r_[1, robot.tip_in_last[:3, 3]]
    result = examine(gravity_torques(robot, load, np.array([0, 0, -9.81]), work.q))
    (finding,) = result.checkup.findings
    assert finding.code == "load"
    assert float(finding.message.split()[3]) == pytest.approx(1.5, abs=0.1)
    assert result.checkup.mended == Settings()


def test_faster_work_is_new_motion_and_no_wear(examine, work):
    faster = replace(work, t=work.t / 1.7, dq=1.7 * work.dq)
    assert named(examine(0, faster)) == [("new_motion", None)]


def test_the_doctor_mends_a_moved_zero(tmp_path, capsys, robot, work, calibration_file, monitor):
    shifted, out = replace(work, tau=work.tau + on(ELBOW, 4.0)), tmp_path / "mended.toml"
    log = write_log(tmp_path / "log.csv", shifted)
    words = ["doctor", log, "--robot", "demo", "--calibration", calibration_file, "--out", out]
    assert main([*map(str, words), "--json"]) == 1

    result = json.loads(capsys.readouterr().out)
    (finding,) = result["findings"]
    assert (finding["code"], finding["joint"]) == ("offset", robot.joints[ELBOW])
    mended = load_settings(out)
    assert mended.zeros.torque_nm == {robot.joints[ELBOW]: pytest.approx(4.0, abs=0.15)}
    for text in finding["fix"], result["settings"]:
        assert settings_from(tomllib.loads(text)) == mended
    assert "collision" in causes(events_in(shifted, monitor))
    assert events_in(shifted, Monitor(robot, monitor.calibration, mended)) == []


@pytest.mark.parametrize("link", [1, 3, 6])
@pytest.mark.parametrize("force_n", [(25, 0, 0), (0, 25, 0), (0, 0, -25), (6, 6, 0)])
def test_a_lean_is_not_zeroed_away(examine, robot, work, link, force_n):
    frames = joint_frames(robot, work.q)
    point = (frames[:, link + 1] if link < 6 else frames[:, 6] @ robot.tip_in_last)[:, None, :3, 3]
    axes = np.einsum("pjab,jb->pja", frames[..., :3, :3], robot.axis)
    torque = np.cross(axes, point - frames[..., :3, 3]) @ force_n * (np.arange(7) <= link)
    result = examine(-torque).checkup
    assert result.mended == Settings()
    assert not any("Zero it" in one.message for one in result.findings)


def test_one_pose_is_not_enough_to_zero(examine, work):
    result = examine(on(ELBOW, 4.0), work[work.t < 0.7]).checkup
    assert (result.findings, result.mended) == ([], Settings())
    assert any("1 of the 4 poses" in line for line in result.unknown)


def test_the_bound_is_on_all_zeroing_together(examine, robot, calibration):
    most, name = float(most_zeros(robot)[ELBOW]), robot.joints[ELBOW]
    once = zeroed(calibration, on(ELBOW, 0.7 * most))
    result = examine(on(ELBOW, 1.4 * most), calibration=once).checkup
    (finding,) = result.findings
    assert (finding.code, finding.fix, result.mended) == ("offset", "", Settings())
    assert "calibrate again" in finding.message

    by_hand = settings_from({"zeros": {"fit": fit_of(once), "torque_nm": {name: 0.4 * most}}})
    Monitor(robot, calibration, by_hand)
    with pytest.raises(InputError, match="its bound"):
        Monitor(robot, once, by_hand)


def test_zeros_hold_only_for_their_fit_and_for_known_joints(robot, calibration, monitor):
    def model(fit, name=robot.joints[ELBOW]):
        settings = settings_from({"zeros": {"fit": fit, "torque_nm": {name: 1.0}}})
        return Monitor(robot, calibration, settings).model

    assert (model("another").drive == monitor.model.drive).all()
    with pytest.raises(InputError, match="no joint 'elbo'"):
        model(fit_of(calibration), "elbo")
    with pytest.raises(InputError, match="missing"):
        model("")


def day(share=0.0, periods=8, **visits):
    cold = [[share + 0.4] * 4] * 2
    counts = {f"{place[1:]},0,0": {nearness: 20, 100: 2} for place, nearness in visits.items()}
    return Day((cold + [[share] * 4] * 6)[:periods], [0.0], counts)


@pytest.mark.parametrize(
    ("shares", "joints"),
    [
        ([0, 0, 0], 0),
        ([0, 0.2], 0),
        ([0, 0.2, 0, 0.2], 0),
        ([0, 0.2, 0.2], 4),
        ([-0.15, 0.1, 0.1], 4),
        ([0, -0.25, -0.25], 4),
        ([-0.25, -0.25, -0.25], 0),
    ],
)
def test_friction_is_warned_of_after_two_days_and_never_for_cold_starts(shares, joints):
    assert len(list(drifted_friction(list(map(day, shares)), JOINTS))) == joints


def test_days_with_only_a_cold_start_do_not_count():
    assert list(drifted_friction([day(), day(periods=2), day(periods=2)], JOINTS)) == []


def test_a_margin_is_warned_of_where_it_has_shrunk():
    days = [day(x1=30, x2=65, x3=30), *[day(x1=70, x2=70, x3=45)] * 2]
    (change,) = shrunken_margins(days)
    assert (change.tool_m, change.amount) == ((0.1, 0, 0), 0.7)
    assert list(shrunken_margins([days[0], days[0], days[1]])) == []


def test_a_pause_at_a_place_does_not_dilute_its_peak(robot):
    visits, cycle = {}, [np.zeros(7)] * 9 + [np.ones(7)]
    count_visits(visits, robot, cycle * 6, ([0.1] * 8 + [0.7, 0.2]) * 6)
    assert sorted(usual_nearness(visits).values()) == [0.2, 0.7]


@pytest.mark.parametrize(
    ("later", "warns"),
    [
        ([(1, 0.21), (1, 0.22)], False),
        ([(1, 0.3)], False),
        ([(1, 0.3), (1, 0.3)], True),
        ([(1, 0.3)] * 9, True),
        ([(1, 0.3), (1, 0.3), (1, 0.05, True)], True),
        ([(1, 0.3), (1, 0.3), (1, 0.2)], False),
        ([(1.8, 0.35), (1.8, 0.35)], False),
        ([(5, 0.9), (5, 0.9)], False),
    ],
)
def test_halts_are_compared_with_the_first_at_a_like_speed(later, warns):
    first = [Halt(0, 1, 0.04, is_hit=True), Halt(1, 1, 0.2)]
    halts = first + [Halt((2 + k) * DAY_S, *one) for k, one in enumerate(later)]
    assert bool(list(slow_halts(halts))) == warns


def changes_in(path, calibration):
    loaded = read_whole(path, path.with_name("robot.urdf"), None)
    return {code for code, _ in named(compared(loaded, calibration))}


@pytest.mark.parametrize("folder", ["ur10e", "ur10e-days", "m0609", "m0609-tool", "ur10-clamp"])
def test_real_arms_have_not_changed_on_other_days_or_by_being_pushed(data, calibrated_on, folder):
    # The second reaches 1.9 rad/s, and its calibration 1.4.
    due = {"loaded.csv": {"load"}, "free-19_10_29-20_sec.csv": {"new_motion"}}
    for path in (data / folder).glob("*.csv"):
        assert changes_in(path, calibrated_on(folder)) == due.get(path.name, set()), path.name


def test_a_real_sensor_is_zeroed(data):
    folder = data / "panda-excite"
    loaded = read_whole(folder / "motion.csv", folder / "robot.urdf", None)
    calibration = calibrate(folder / "motion.csv", folder / "robot.urdf")
    shifted = replace(log := loaded.recordings[0], tau=log.tau + on(5, 1.5))
    result = compared(replace(loaded, recordings=[shifted]), calibration)
    assert named(result) == [("offset", "panda_joint6")]
    assert events_in(shifted, Monitor(loaded.robot, calibration, result.checkup.mended)) == []
