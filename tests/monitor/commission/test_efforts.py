"""An effort is taken for a true limit until healthy work has passed it."""

import numpy as np
import pytest
from msgspec import UNSET
from msgspec.structs import replace

from torquewatch import Monitor, settings_from
from torquewatch.monitor.commission.calibrate.quality import warnings_on_limits
from torquewatch.monitor.setup.peak_limits import proven_limits, raised_limits


def test_only_a_joint_whose_work_passed_its_effort_gets_a_higher_limit(robot):
    shares = np.array([0.72, 0.99, 1.0, 1.1, 0.5, 0.5, 0.5])
    assert raised_limits(robot, shares * robot.effort_limit) == {"elbow": pytest.approx(99)}


@pytest.mark.parametrize(("stored_nm", "limit_nm"), [(65, 60), (90, 60), (99, 99)])
def test_a_stored_limit_of_work_that_only_neared_the_effort_is_not_used(
    robot, calibration, stored_nm, limit_nm
):
    stored = replace(calibration, peak_nm={"elbow": stored_nm})
    assert proven_limits(robot, stored)[3] == limit_nm
    assert Monitor(robot, stored).thresholds.joints["elbow"].peak_nm == limit_nm


def shares_of_effort(robot, calibration, mass_kg):
    monitor = Monitor(robot, calibration, settings_from({"payload": {"mass_kg": mass_kg}}))
    return [one.peak_nm for one in monitor.thresholds.joints.values()] / robot.effort_limit


@pytest.mark.parametrize("stored", [{}, {"elbow": 65}, UNSET])
@pytest.mark.parametrize("mass_kg", [6, 100])
def test_no_declared_load_raises_a_limit_of_an_arm_that_kept_to_its_efforts(
    robot, calibration, stored, mass_kg
):
    assert (shares_of_effort(robot, replace(calibration, peak_nm=stored), mass_kg) == 1).all()


def test_on_an_arm_with_rated_efforts_a_load_raises_no_limit_that_the_work_can_keep_to(
    robot, calibration
):
    rated = replace(calibration, peak_nm={"elbow": 99})
    seen = np.delete([shares_of_effort(robot, rated, mass_kg) for mass_kg in range(1, 12)], 3, 1)
    # Work that passes the effort gets its headroom, so no limit lies just over it.
    assert seen.max() > 1.4
    assert not ((seen > 1) & (seen < 1.2)).any()


def test_work_that_nears_an_effort_is_warned_of_unless_the_settings_give_more(robot):
    seen_nm = np.array([0.89, 0.5, 0.5, 0.95, 0.5, 0.5, 0.5]) * robot.effort_limit
    (warning,) = warnings_on_limits(seen_nm, raised_limits(robot, seen_nm), {}, robot)
    assert warning.startswith("elbow reached 57.0 Nm, which nears the URDF's effort limit of 60")
    assert warnings_on_limits(seen_nm, {}, {"elbow": 90}, robot) == []
