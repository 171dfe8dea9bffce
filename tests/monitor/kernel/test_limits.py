import copy
import json
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from tests.support import events_in
from torquewatch import InputError, Monitor, Settings, State, load_robot, settings_from
from torquewatch.cli import main
from torquewatch.monitor.commission.calibrate.recordings import calibrate_recordings


def limited(robot, calibration, **limits):
    return Monitor(robot, calibration, settings_from({"limits": limits}))


def limit_events(recording, monitor):
    return [event for event in events_in(recording, monitor) if event.kind == "torque_limit"]


@pytest.mark.parametrize(("torque_nm", "count"), [(59.9, 0), (60.1, 1), (-59.9, 0), (-60.1, 1)])
def test_the_urdfs_effort_is_the_peak_limit(clean, monitor, torque_nm, count):
    clean.tau[1000, 3] = torque_nm
    events = limit_events(clean, monitor)
    assert [(e.joint, e.start_s, e.threshold_nm) for e in events] == [
        ("elbow", clean.t[1000], 60)
    ] * count


@pytest.mark.parametrize(("share", "state"), [(1.01, State.WATCHING), (0.99, State.STOPPED)])
def test_a_configured_peak_limit_replaces_it(clean, robot, calibration, share, state):
    peak_nm = float(np.abs(clean.tau[:, 1]).max())
    monitor = limited(robot, calibration, peak_nm={"shoulder_lift": share * peak_nm})
    monitor.run(clean)
    assert monitor.state is state


def test_the_continuous_limit_allows_a_short_overload_but_not_a_long_one(arm, robot, calibration):
    held = arm.rehearse(0.1)
    load_nm = float(abs(held.tau[-1, 1]))
    limits = {"continuous_nm": {"shoulder_lift": load_nm / 2}, "continuous_window_s": 4}
    monitor = limited(robot, calibration, **limits)
    start_s = arm.t
    for sample in arm.record(3):
        monitor.step(*sample)

    (event,) = monitor.take_events()
    assert event.cause == "continuous_torque"
    # The mean square reaches a quarter of its final value after ln(4/3) time constants.
    assert event.start_s - start_s == pytest.approx(4 * np.log(4 / 3), abs=0.05)


def test_a_limit_is_reported_during_a_collision(clean, monitor):
    clean.tau[1000:, 3] += np.linspace(0, 100, len(clean) - 1000)
    kinds = [event.kind for event in events_in(clean, monitor)]
    assert kinds.index("collision") < kinds.index("torque_limit")


def test_a_limit_for_an_unknown_joint_names_the_nearest(robot, calibration):
    with pytest.raises(InputError, match=r"no joint 'elbo'. Use 'elbow'"):
        limited(robot, calibration, peak_nm={"elbo": 5})


@pytest.fixture(scope="module")
def rated(rehearsal):
    """An arm whose shoulder has an effort that its work passes, and its calibration."""
    seen_nm = float(np.abs(rehearsal.tau[:3000, 1]).max())
    robot = load_robot("demo")
    effort = np.where(np.arange(7) == 1, round(0.8 * seen_nm), robot.effort_limit)
    robot = replace(robot, effort_limit=effort)
    return robot, calibrate_recordings([rehearsal[:3000]], robot, Settings()), seen_nm


def shoulder_limit(robot, calibration, **settings):
    monitor = Monitor(robot, calibration, settings_from(settings))
    return monitor.thresholds.joints["shoulder_lift"].peak_nm


def test_an_effort_that_healthy_motion_passes_is_raised_and_still_limits(rated, rehearsal):
    robot, calibration, seen_nm = rated
    assert calibration.peak_nm == {"shoulder_lift": pytest.approx(1.5 * seen_nm, rel=0.02)}
    assert any("passes the URDF's effort" in text for text in calibration.report.warnings)
    work = copy.deepcopy(rehearsal[:3000])
    work.tau[2900, 1] = 1.6 * seen_nm
    events = limit_events(work, Monitor(robot, calibration))
    assert [(e.start_s, e.threshold_nm) for e in events] == [
        (work.t[2900], calibration.peak_nm["shoulder_lift"])
    ]


def test_check_allows_the_limit_that_the_calibration_stored(calibration, log, tmp_path, capsys):
    def allowed_nm(calibration):
        calibration.save(path := tmp_path / "arm.json")
        words = ["--robot", "demo", "--calibration", path, "--payload", 40, "--json"]
        main(["check", *map(str, (log, *words))])
        breaches = json.loads(capsys.readouterr().out)["breaches"]
        return next(abs(one["allowed"]) for one in breaches if one["joint"] == "shoulder_lift")

    raised_nm = 1.5 * (allowed_nm(calibration) + 4)
    raised = msgspec.structs.replace(calibration, peak_nm={"shoulder_lift": raised_nm})
    assert allowed_nm(raised) == raised_nm


@pytest.mark.parametrize("given_nm", [5, 500])
def test_a_limit_from_the_settings_is_never_changed(rated, given_nm):
    limits = {"peak_nm": {"shoulder_lift": given_nm}}
    assert shoulder_limit(*rated[:2], limits=limits, payload={"mass_kg": 3}) == given_nm


def test_a_declared_load_raises_a_limit_only_where_it_must_and_to_twice_the_effort(
    robot, calibration
):
    rated = msgspec.structs.replace(calibration, peak_nm={"elbow": 99})
    light, heavy, absurd = (
        shoulder_limit(robot, rated, payload={"mass_kg": kg}) for kg in (0.1, 6, 100)
    )
    assert robot.effort_limit[1] == light < heavy < absurd == 2 * light


def test_a_calibration_without_stored_limits_gains_those_that_its_motion_needs(rated):
    robot, calibration, seen_nm = rated
    monitor = Monitor(robot, msgspec.structs.replace(calibration, peak_nm=msgspec.UNSET))
    limits = [joint.peak_nm for joint in monitor.thresholds.joints.values()]
    assert 1.3 * seen_nm < limits[1] <= 2 * robot.effort_limit[1]
    assert np.delete(limits, 1).tolist() == np.delete(robot.effort_limit, 1).tolist()
