"""The stopping force and its warning, as the status has them."""

from itertools import pairwise

import pytest

from tests.support import as_if_slower
from torquewatch import Monitor, settings_from
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.sources import source_setup
from torquewatch.link import calibration_notice
from torquewatch.watcher.gauge import PEAK_S, Gauge

ROUND = 2


def readings(monitor, recording, act=lambda row: None):
    gauge, found = Gauge(monitor), []
    for row in range(0, len(recording) - ROUND, ROUND):
        act(row)
        monitor.run(recording[row : row + ROUND])
        gauge.follow(recording.t[row], recording.t[row + ROUND] - recording.t[row])
        found.append((recording.t[row], monitor.stopping_force.force_n, gauge.reading))
    return found


def test_the_reading_is_never_below_a_recent_force_and_lets_go_of_an_old_one(
    robot, calibration, untouched
):
    monitor = Monitor(robot, calibration, settings_from({"profiles": {"wide": {"scale": 10}}}))
    changes = {500: "wide", 506: None}
    found = readings(
        monitor, untouched[:1000], lambda row: row in changes and monitor.set_profile(changes[row])
    )
    for now, _, reading in found[50:]:
        recent_n = max(n for t, n, _ in found[25:] if now - PEAK_S < t <= now)
        lately_n = max(n or 0 for t, n, _ in found if now - 3 * PEAK_S < t <= now)
        assert recent_n <= reading.force_n <= lately_n
    assert "the thresholds have been raised" in {reading.reason for *_, reading in found}


@pytest.mark.parametrize(("share", "changes"), [(1, 0), (0.3, 1)])
def test_the_warning_comes_only_for_lasting_motion_and_then_stands(
    robot, calibration, untouched, share, changes
):
    found = readings(Monitor(robot, as_if_slower(calibration, share)), untouched)
    warnings = [reading.warning for *_, reading in found]
    assert sum(old != new for old, new in pairwise(warnings)) == changes


def test_what_the_checksum_is_made_of_has_the_ceiling(robot):
    def deciding(ceiling_n):
        settings = settings_from({"detection": {"ceiling_n": ceiling_n}})
        return source_setup("udp://127.0.0.1:7400", Joints.of(robot.joints, {}), settings)

    assert deciding(140) != deciding(141)


def test_the_warning_does_not_outlive_its_calibration(robot, calibration, untouched):
    monitor = Monitor(robot, as_if_slower(calibration, 0.3))
    gauge = Gauge(monitor)
    for row in range(0, 1000, 10):
        monitor.run(untouched[row : row + 10])
        gauge.follow(untouched.t[row], 0.04)
    assert gauge.reading.warning
    assert monitor.apply(calibration_notice(calibration)) is None
    assert gauge.reading.warning is None
