import json
from dataclasses import replace

import numpy as np
import pytest

from tests.support import causes, events_in
from torquewatch import InputError, Monitor, Settings, load_calibration, settings_from
from torquewatch.config.robots import read_urdf
from torquewatch.hardware.sim import arm as simulation
from torquewatch.monitor.arm.urdf import parse_urdf
from torquewatch.monitor.commission.calibrate.envelope import upper_envelope
from torquewatch.monitor.commission.calibrate.recordings import calibrate_recordings
from torquewatch.monitor.commission.fitting.ripple import ripple_frequency
from torquewatch.records import Recording


def fit(recording, robot):
    return calibrate_recordings([recording], robot, Settings())


@pytest.fixture
def pushed(rehearsal):
    during = (rehearsal.t > 9) & (rehearsal.t < 10)
    return replace(rehearsal, tau=rehearsal.tau + 12 * during[:, None], contact=during)[:5000]


def test_the_error_on_left_out_data_falls_to_the_noise(calibration, robot):
    report = calibration.report
    assert (np.array(report.after.rms_nm) < 0.3 * np.array(report.before.rms_nm)).all()
    assert (report.after.rms_nm < 1.2 * simulation.TORQUE_NOISE * robot.effort_limit).all()


def test_the_undeclared_mass_and_the_friction_are_found(monitor, robot):
    q, dq = np.array(simulation.CENTRE_POSE), np.full(7, 0.2)
    tool = settings_from({"tool": {"mass_kg": simulation.UNDECLARED_KG}})
    truth, terms = (
        Monitor(robot, settings=tool).predict(q, dq, 0 * q),
        monitor.predict(q, dq, 0 * q),
    )
    friction = robot.effort_limit * (simulation.COULOMB + simulation.VISCOUS * dq)

    assert terms.gravity + terms.offset == pytest.approx(truth.gravity, abs=0.1)
    assert terms.friction == pytest.approx(friction, rel=0.1)


def test_labelled_contacts_are_left_out(pushed, robot):
    calibration = fit(pushed, robot)
    assert max(calibration.report.after.rms_nm) < 0.2
    assert causes(events_in(pushed, Monitor(robot, calibration))) == ["collision"]


def test_faulty_samples_are_left_out_with_a_warning(clean, robot):
    clean.tau[500, 0] = np.nan
    report = fit(clean, robot).report
    assert np.isfinite(report.after.rms_nm).all()
    assert any("faults were left out" in warning for warning in report.warnings)


def test_one_still_pose_is_enough_to_feel_a_push(arm, robot):
    arm.permit = False
    calibration = fit(Recording.of("still", arm.record(2.1)), robot)
    assert any("did not move" in warning for warning in calibration.report.warnings)

    later = Recording.of("later", arm.record(6))
    later.tau[1000:1100, 1] += 6
    (event,) = [e for e in events_in(later, Monitor(robot, calibration)) if e.kind != "contact"]
    assert event.start_s == pytest.approx(later.t[1000], abs=0.02)


def test_thresholds_widen_for_motion_that_a_still_pose_did_not_cover(arm, clean, robot):
    arm.permit = False
    calibration = fit(Recording.of("still", arm.record(5)), robot)
    assert causes(events_in(clean[250:], Monitor(robot, calibration))) == []


def test_under_two_seconds_are_refused(clean, robot):
    with pytest.raises(InputError, match=r"clean: only 1\.90 s .* at least 2 s"):
        fit(clean[:476], robot)


def test_a_noisy_velocity_gives_way_to_the_estimate(clean, robot):
    noise = np.random.default_rng(0).normal(0, 0.02, clean.dq.shape)
    assert fit(replace(clean, dq=clean.dq + noise), robot).with_measured_velocity is None


def test_a_noisy_position_leaves_the_measured_velocity_in_use(clean, robot):
    noise = np.random.default_rng(0).normal(0, 2e-4, clean.q.shape)
    assert fit(replace(clean, q=clean.q + noise), robot).with_measured_velocity is not None


def test_a_saved_calibration_opens_whole(calibration, calibration_file):
    assert load_calibration(calibration_file) == calibration


def test_a_calibration_for_another_arm_is_refused(calibration):
    other = parse_urdf(read_urdf("demo").replace('xyz="0 0 0.19"', 'xyz="0 0 0.25"'))
    with pytest.raises(InputError, match="made for another arm"):
        Monitor(other, calibration)


def test_names_and_limits_may_change_without_calibrating_again(calibration, clean):
    edited = read_urdf("demo").replace("elbow", "knee").replace('effort="90"', 'effort="80"')
    assert events_in(clean, Monitor(parse_urdf(edited), calibration)) == []


def test_a_remounted_arm_needs_a_new_calibration(calibration, robot):
    with pytest.raises(InputError, match="remounting"):
        Monitor(robot, calibration, settings_from({"robot": {"gravity_m_s2": [0, 0, 9.81]}}))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda c: c.update(version=2), "reads version 1, not 2"),
        (lambda c: c.update(format="other"), "not a torquewatch calibration"),
        (lambda c: c.pop("model_hash"), "damaged"),
        (lambda c: c["with_estimated_velocity"]["dynamics"]["inertial"].pop(), "not 7 by 10"),
        (lambda c: c["with_estimated_velocity"]["thresholds"]["channels"].clear(), "no steady"),
    ],
)
def test_a_spoiled_calibration_is_refused(calibration_file, robot, spoil, message):
    content = json.loads(calibration_file.read_text())
    del content["digest"]
    spoil(content)
    calibration_file.write_text(json.dumps(content))
    with pytest.raises(InputError, match=message):
        Monitor(robot, load_calibration(calibration_file), has_velocity=False)


def test_the_envelope_covers_every_error_and_finds_what_it_grows_with():
    rng = np.random.default_rng(0)
    features = np.column_stack([np.ones(20_000), rng.random((20_000, 2))])
    error = rng.random(20_000) ** 4 * (features @ [3, 2, 0])
    slopes = upper_envelope(features, error, np.zeros(3), np.full(3, np.inf))

    assert (features @ slopes >= error - 1e-9).all()
    assert slopes == pytest.approx([3, 2, 0], abs=0.1)


@pytest.mark.parametrize(("amplitude", "per_rad"), [(0.5, 200), (0.0, 0)])
def test_gear_ripple_is_found_only_where_there_is_some(amplitude, per_rad):
    q = 2 * np.sin(np.linspace(0, 9, 8000))
    error = amplitude * np.sin(200 * q) + np.random.default_rng(0).normal(size=len(q))
    assert ripple_frequency(q, error, np.cos(q)) == pytest.approx(per_rad, abs=0.3)
