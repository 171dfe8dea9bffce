"""Calibration on logs with touches that nobody labelled, and the force that it states."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

from tests.support import causes, events_in
from torquewatch import InputError, Monitor, Settings, load_robot
from torquewatch.config.calibration_report import PlantedPushes, Touch
from torquewatch.monitor.arm.model import nominal_model
from torquewatch.monitor.commission.assess.own_work import OwnWork
from torquewatch.monitor.commission.calibrate.readiness import readiness
from torquewatch.monitor.commission.calibrate.recordings import calibrate_recordings
from torquewatch.monitor.commission.calibrate.work import separate_work
from torquewatch.monitor.commission.fitting.stretches import near_contact
from torquewatch.offline.opening import read_whole
from torquewatch.records import Recording


def pushed(recording, starts_s, seconds, torque_nm=12):
    since = recording.t[:, None] - recording.t[0] - np.array(starts_s)
    level = (np.sin(np.pi * since / seconds) * (since > 0) * (since < seconds)).sum(axis=1)
    return replace(recording, tau=recording.tau + np.outer(level, [0, torque_nm, 0, 0, 0, 0, 0]))


def touches_in(recordings, robot):
    return separate_work(recordings, nominal_model(robot, Settings()), Settings()).touches


def real(data, arm, pattern="calibrate*.csv"):
    loaded = read_whole(sorted((data / arm).glob(pattern)), data / arm / "robot.urdf", None)
    return loaded.recordings, loaded.robot


def test_an_untouched_recording_has_no_touches(calibration):
    assert calibration.report.touches == []


@pytest.mark.parametrize("seconds", [0.06, 1, 4])
def test_a_knock_a_push_and_a_lean_are_found_with_their_times(rehearsal, robot, seconds):
    (touch,) = touches_in([pushed(rehearsal[:5000], [9], seconds)], robot)
    expected = rehearsal.t[0] + np.array([9, 9 + seconds])
    assert [touch.start_s, touch.end_s] == pytest.approx(expected, abs=0.1 + 0.05 * seconds)


def test_a_touch_is_listed_and_blunts_nothing(rehearsal, robot, calibration):
    report = calibrate_recordings([pushed(rehearsal[:4000], [9], 1)], robot, Settings()).report
    assert any("looks like a contact at 9." in warning for warning in report.warnings)
    assert report.sensitivity.sudden_nm[1] < 1.5 * calibration.report.sensitivity.sudden_nm[1]


def test_a_recording_with_too_little_left_is_refused(arm, robot):
    arm.permit = False
    still = pushed(Recording.of("still", arm.record(4)), [0.8, 1.8, 2.8], 0.5)
    with pytest.raises(InputError, match=r"still: too much .* looks like contact.* new recording"):
        calibrate_recordings([still], robot, Settings())


@pytest.mark.parametrize(
    ("changes", "is_ready", "advice"),
    [
        ({}, True, "--shadow"),
        ({"usable_s": 59.0}, False, "two minutes"),
        (
            {"planted": PlantedPushes(count=9, missed=4, median_n=9, nine_in_ten_n=9)},
            False,
            "poses",
        ),
        (
            {"touches": [Touch(recording="log", start_s=0, end_s=1, stops=True)] * 5},
            False,
            "repeat",
        ),
        ({"mistakes": ["sign of elbow"]}, False, "doctor"),
        ({"touches": [Touch(recording="log", start_s=0, end_s=10)]}, True, "those times"),
        ({"touches": [Touch(recording="log", start_s=0, end_s=90)]}, False, "new recording"),
    ],
)
def test_the_verdict_says_what_to_do_next(calibration, robot, changes, is_ready, advice):
    report = msgspec.structs.replace(calibration.report, **{"usable_s": 120.0} | changes)
    work = OwnWork(None, "", 140.0, [], [])
    judged = readiness(msgspec.structs.replace(calibration, report=report), robot, work)
    assert judged.is_ready is is_ready
    assert advice in " ".join(judged.next_steps)


def test_the_hard_stops_of_a_real_ur10e_are_not_touches(data):
    assert touches_in(*real(data, "ur10e")) == []


@pytest.fixture(scope="module")
def unlabelled_m0609(data):
    recordings, robot = real(data, "m0609")
    blind = [replace(recording, contact=None) for recording in recordings]
    return recordings, calibrate_recordings(blind, robot, Settings())


def test_real_pushes_are_found_without_their_labels(unlabelled_m0609):
    recordings, calibration = unlabelled_m0609
    for recording in recordings:
        touches = [one for one in calibration.report.touches if one.recording == recording.name]
        during = np.array([(recording.t >= a.start_s) & (recording.t <= a.end_s) for a in touches])
        assert during.any(axis=0)[recording.contact].mean() > 0.85
        is_real = (during & near_contact(recording.t, recording.contact)).any(axis=1)
        # The others are knocks of a few samples, mostly where the arm still rings after a push.
        assert during[~is_real].any(axis=0).mean() < 0.005


def test_half_of_the_pushes_of_the_stated_force_stop_a_real_arm(data, unlabelled_m0609):
    """They are planted in recordings that the calibration never saw."""
    calibration, (recordings, robot) = unlabelled_m0609[1], real(data, "m0609", "test-5.csv")
    log, rng = recordings[0], np.random.default_rng(0)
    pieces = [log[start : start + 200] for start in range(0, len(log) - 200, 100)]
    pieces = [piece for piece in pieces if not piece.contact.any()][:100]

    def stops(piece, share):
        monitor, direction = Monitor(robot, calibration), rng.normal(size=3)
        force = share * calibration.report.sensitivity.sudden_at_tool_n * direction
        torque = monitor.model.rigid.torque_per_force(piece.q[-1]) @ force
        level = np.clip((piece.t - piece.t[-1] + 0.26) / 0.06, 0, 1) / np.linalg.norm(direction)
        planted = replace(piece, tau=piece.tau - np.outer(level, torque))
        return "collision" in causes(events_in(planted, monitor))

    weaker, stronger = (np.mean([stops(one, share) for one in pieces]) for share in (0.7, 1.4))
    assert weaker < 0.5 < stronger


def test_no_push_by_hand_on_a_real_arm_reads_as_a_kilonewton(data, unlabelled_m0609):
    recordings, _ = real(data, "m0609", "test*.csv")
    robot = load_robot(data / "m0609" / "robot.urdf")
    events = [e for log in recordings for e in events_in(log, Monitor(robot, unlabelled_m0609[1]))]
    peaks = [event.peak_force_n for event in events if event.peak_force_n]
    assert len(peaks) > 30
    assert max(peaks) < 600
