"""The detection targets, on real arms. Each is calibrated on recordings that are not scored."""

import re
import subprocess
import sys

import pytest

from tests.support import causes, events_in, stops
from torquewatch import Monitor, Settings, calibrate, load_robot, replay
from torquewatch.monitor.commission.calibrate.recordings import calibrate_recordings
from torquewatch.offline.opening import read_whole


def score(data, arm, *flags):
    command = ["--command", f"{sys.executable} -m torquewatch"]
    words = [sys.executable, data.parent / "score.py", data / arm, *flags, *command]
    line = subprocess.run(words, check=True, capture_output=True, text=True).stdout.splitlines()[-1]
    pattern = (
        r"found (\d+)/(\d+), delay median (\d+) ms, p95 (\d+) ms, (\d+) false .* (\d+) repeats"
    )
    found, contacts, *others = map(int, re.fullmatch(pattern, line).groups())
    return found / contacts, *others


def test_pushes_on_a_moving_m0609(data):
    found, median_ms, p95_ms, false, repeats = score(data, "m0609")
    assert found >= 0.98
    assert median_ms <= 50
    assert p95_ms <= 170
    assert false == 0
    assert repeats <= 10


def test_light_touches_on_a_panda(data):
    found, median_ms, _, false, repeats = score(data, "panda-touch", "--touch")
    assert found >= 0.97
    assert median_ms <= 35
    assert false == 0
    assert repeats <= 10


@pytest.fixture(scope="module")
def ur10e(data, calibrated_on):
    folder = data / "ur10e"
    calibration = calibrated_on("ur10e")
    work = calibration.work
    assert not (work and (work.loads or work.presses or work.efforts)), "A station was invented"

    def stops_in(name, calibration=calibration):
        return stops(replay(folder / f"{name}.csv", folder / "robot.urdf", calibration).events)

    return stops_in


@pytest.mark.parametrize("name", ["one-joint", *(f"free-{k}" for k in range(1, 6))])
def test_free_motion_of_a_ur10e_never_stops(ur10e, name):
    assert ur10e(name) == []
    assert ur10e(name, calibration=None) == []


def test_four_pushes_on_a_ur10e_at_rest(ur10e):
    assert causes(ur10e("pushes")) == ["collision"] * 4


def test_the_load_on_a_ur10e_is_weighed(ur10e):
    collision, change = ur10e("loaded")
    assert collision.kind == "collision"
    assert change.mass_kg == pytest.approx(2.805, abs=0.3)


def test_a_programmed_hard_stop_is_no_collision_though_calibration_saw_none_like_it(data):
    folder = data / "ur10e"
    calibration = calibrate(
        [folder / f"calibrate-{k}.csv" for k in (1, 3, 5)], folder / "robot.urdf"
    )
    assert (
        stops(replay(folder / "calibrate-2.csv", folder / "robot.urdf", calibration).events) == []
    )


@pytest.mark.parametrize("order", [1, -1])
def test_ten_seconds_of_a_fast_panda_calibrate_it_for_the_other_ten(data, order):
    robot = load_robot(data / "panda-excite" / "robot.urdf")
    (motion,) = read_whole(data / "panda-excite" / "motion.csv", robot, None).recordings
    seen, unseen = (motion[:10_000], motion[10_000:])[::order]
    calibration = calibrate_recordings([seen], robot, Settings())
    assert causes(events_in(unseen, Monitor(robot, calibration))) == []


def test_the_wander_of_a_real_servo_is_no_press_and_no_stop(data, calibrated_on):
    folder, calibration = data / "ur5-pauses", calibrated_on("ur5-pauses")
    assert not (calibration.work and calibration.work.stations), "A station was invented"
    assert (calibration.report.touches, calibration.report.not_ready) == ([], [])
    assert calibration.with_measured_velocity.dynamics.wander == 1

    def stops_in(name):
        return stops(replay(folder / f"{name}.csv", folder / "robot.urdf", calibration).events)

    assert [stops_in(f"free-{name}") for name in ("november", "december", "undated-1")] == [[]] * 3
    assert stops_in("pushed-3")[0].start_s == pytest.approx(8.5, abs=0.15)
    # Its shoulder hunts from the last hard push until the end, and stiction hides each force.
    standing = stops_in("test-still-1")
    assert causes(standing) == ["collision"] * len(standing) != []
    assert standing[-1].start_s < 15
    assert {event.peak_force_n for event in standing} == {None}


def test_pushes_on_a_standing_ur5(data):
    found, _, _, false, _ = score(data, "ur5-pauses")
    assert (found > 0.6, false) == (True, 0)


def test_the_stiction_of_a_stretched_m0609_is_no_press_and_no_wander(calibrated_on):
    calibration = calibrated_on("m0609-tool")
    assert not (calibration.work and calibration.work.efforts)
    assert not calibration.with_estimated_velocity.dynamics.wander
