"""No field of a calibration that is taken up in a run can blind the monitor."""

from pathlib import Path

import msgspec
import numpy as np
import pytest

from torquewatch import Calibration, Monitor, calibrate, load_calibration, load_robot, settings_from
from torquewatch.config.calibration_packing import packed
from torquewatch.config.robots import read_urdf
from torquewatch.hardware.sim.arm import SimulatedArm
from torquewatch.monitor.setup.bounds import TooLooseError
from torquewatch.monitor.stored import LAYOUT
from torquewatch.records import Notice, NoticeKind
from torquewatch.watcher.candidate import judge

CELL = Path(__file__).parents[1] / "released/0.2.0"
MEASURED, ESTIMATED = "with_measured_velocity", "with_estimated_velocity"
BANDS, DRIVE = f"{MEASURED}.thresholds.channels", f"{MEASURED}.dynamics.drive"

STATE = {"q": [0.0] * 7, "heading": [0.0] * 7, "seen": 9, "visits": 9}
EFFORT = {
    "region": {"centre": [0.0] * 7, "reach": [0.1] * 7, "tip_m": [0, 0, 0]},
    **{"seen": 9, "visits": 9, "kind": "process", "usual_n": [0, 0, 9], "force_n": 9},
    "cells": [STATE | {"torques": [[1.0] * 7], "low": [0.0], "high": [900.0]}],
}


def times(factor):
    return lambda old: (factor * np.array(old)).tolist()


def every(value):
    return lambda _: [value] * 7


def edited(calibration, changes):
    """Each key is a path, in which * stands for all. A change is a function or a value."""

    def edit(part, keys, change):
        key, *rest = keys
        for name in list(part) if key == "*" else [int(key) if key.isdigit() else key]:
            if rest:
                edit(part[name], rest, change)
            else:
                old = part.get(name) if isinstance(part, dict) else part[name]
                part[name] = change(old) if callable(change) else change

    content = msgspec.json.decode(msgspec.json.encode(calibration))
    for path, change in changes.items():
        edit(content, path.split("."), change)
    return msgspec.convert(content, Calibration)


def widened(calibration, factor):
    return edited(
        calibration,
        {f"{BANDS}.*.{key}": times(factor) for key in ("collision_floor", "slopes.*")},
    )


def judged(new, basis, robot, **settings):
    return judge(new, Monitor(robot, basis, settings_from(settings)).in_force)


@pytest.fixture(scope="module")
def found():
    return load_calibration(CELL / "arm.json")


@pytest.fixture(scope="module")
def taught(found):
    stored = map(load_calibration, CELL.glob("state/calibrations/*.json"))
    return next(one for one in stored if one != found)


BLINDING = {
    "floors": {f"{BANDS}.*.collision_floor": times(4)},
    "the steady floor alone": {f"{BANDS}.steady.collision_floor": times(5)},
    "one joint's floor": {f"{BANDS}.*.collision_floor.0": 50.0},
    "contact floors": {f"{BANDS}.*.contact_floor": times(20)},
    "lone factor": {f"{BANDS}.*.lone_factor": 10.0},
    **{
        f"slope of {name}": {f"{BANDS}.*.slopes.{name}": every(50.0)}
        for name in ("constant", "standstill", "speed", "arm_speed", "arm_moving", "jerk")
    },
    **{
        f"slope of {name}": {f"{BANDS}.steady.slopes.{name}": every(50.0)}
        for name in ("aftershock", "friction", "gravity", "inertia", "breakaway")
    },
    "taps": {f"{BANDS}.*.taps": times(0.01)},
    "missing bands": {BANDS: lambda bands: {"steady": bands["steady"]}},
    "stiction": {f"{DRIVE}.coulomb": every(30.0)},
    "stiction that sliding does not show": {
        f"{DRIVE}.dahl_coarse": every(40.0),
        f"{DRIVE}.soft_coulomb": every(-40.0),
    },
    "stiction by load": {f"{DRIVE}.load": every(5.0)},
    "rotor inertia": {f"{DRIVE}.rotor": every(100.0)},
    "masses": {f"{MEASURED}.dynamics.inertial": times(30)},
    "an offset under wide floors": {
        f"{BANDS}.*.collision_floor": times(2.5),
        f"{DRIVE}.offset": every(4.0),
    },
    "velocity noise": {f"{MEASURED}.dynamics.velocity_noise": every(1.0)},
    "doubt of gravity": {f"{MEASURED}.dynamics.gravity_covariance": times(1e6)},
    "no covered speed": {f"{MEASURED}.thresholds.coverage.speed_forward": every(0.0)},
    "no joint that moved": {
        f"{MEASURED}.thresholds.coverage.moved": every(False),
        f"{MEASURED}.thresholds.coverage.position_min": every(9.0),
    },
    "frozen time": {f"{MEASURED}.thresholds.frozen_s": every(60.0)},
    "stuck time": {f"{MEASURED}.thresholds.stuck_s": every(60.0)},
    "no stuck time": {f"{MEASURED}.thresholds.stuck_s": every(0.0)},
    "noise of the force": {f"{MEASURED}.thresholds.residual_covariance": times(1e6)},
    "lag": {"torque_lag_s": 0.25},
    "peak limit": {"peak_nm": {"elbow": 91.0}},
    "a load that it did not carry": {"payload": {"mass_kg": 200.0}},
    "the tuning that is not yet in use": {
        f"{ESTIMATED}.thresholds.channels.*.collision_floor": times(10)
    },
}


@pytest.mark.parametrize("changes", BLINDING.values(), ids=BLINDING)
def test_a_calibration_that_blinds_is_refused(changes, calibration, robot):
    is_of_thresholds = all(BANDS in path or DRIVE in path for path in changes)
    with pytest.raises(TooLooseError, match="to stop the arm" if is_of_thresholds else None):
        judged(edited(calibration, changes), calibration, robot)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"work.taught.0.high": times(100), "work.taught.0.low": times(100)}, "the ceiling is 140"),
        ({"work.taught.0.force_n": 1.0}, "is shown as 1 N"),
        ({"work.taught.0.region.reach": every(3.0)}, "is no place"),
        ({"work.taught.0.region.reach": every(0.9)}, "fill most"),
        ({"work.presses.0.expect_n.z": [-600, 0]}, "allows 600 N"),
        ({"work.presses.0.at_m": [0, 0, 9]}, "from the tip"),
        ({"work.efforts": [EFFORT]}, "its process allows"),
        ({"work.floors": [STATE | {"floors": [[900.0] * 7] * 5}]}, "raises a threshold"),
        ({"work.signalled": {"low": [0] * 4, "high": [20.0, 0, 0, 0]}}, "loads vary"),
        ({"work.loads.0.after_kg": 40.0}, "pick allows 392 N"),
        ({"work.centre_m": [9, 0, 0]}, "too much"),
    ],
)
def test_a_place_that_blinds_is_refused(changes, cause, found, taught, robot):
    with pytest.raises(TooLooseError, match=cause):
        judged(edited(taught, changes), found, robot)


def test_teaching_uses_none_of_the_budget(found, taught, robot):
    bounds = judged(taught, found, robot, detection={"max_threshold_scale": 1})
    assert set(bounds.widening.values()) == {1}


def test_other_calibrations_of_the_same_arm_are_accepted(calibration, found, robot):
    log = SimulatedArm(read_urdf("demo"), seed=2).rehearse(20)
    again = calibrate({name: getattr(log, name) for name in ("t", "q", "dq", "tau")}, robot)
    for new, basis in ((again, calibration), (found, calibration), (calibration, found)):
        assert max(judged(new, basis, robot).widening.values()) > 1
    assert judged(calibration, None, robot).peak_nm["elbow"] == 60


@pytest.mark.parametrize("arm", ["panda-touch", "ur10-clamp", "ur10e"])
def test_a_real_arm_takes_up_a_calibration_on_half_of_its_recordings(data, calibrated_on, arm):
    robot = load_robot(data / arm / "robot.urdf")
    half = calibrate(sorted((data / arm).glob("calibrate*.csv"))[::2], robot)
    assert max(judged(half, calibrated_on(arm), robot).widening.values()) > 1


def test_the_settings_alone_raise_the_ceilings(calibration, robot):
    wide = edited(widened(calibration, 4), {"peak_nm": {"elbow": 600.0}})
    settings = {"detection": {"max_threshold_scale": 5}, "limits": {"peak_nm": {"elbow": 80}}}
    bounds = judged(wide, calibration, robot, **settings)
    assert (bounds.widening["elbow"], bounds.peak_nm["elbow"]) == (pytest.approx(4, abs=0.1), 80)


def stopping_torque(monitor, clean):
    """Of a squeeze on the shoulder that rises slowly."""
    for k, t in enumerate(clean.t):
        torque = 4 * max(t - 1, 0.0) * np.eye(7)[1]
        monitor.step(t, clean.q[k], clean.dq[k], clean.tau[k] - torque)
        if monitor.state == "stopped":
            return torque[1]
    return np.inf


def test_no_scale_multiplies_a_wider_calibration_past_the_ceiling(calibration, robot, clean):
    settings = settings_from({"detection": {"threshold_scale": 3}})
    wide, monitor = widened(calibration, 2.5), Monitor(robot, calibration, settings)
    bounds = judge(wide, monitor.in_force)
    assert monitor.apply(Notice(NoticeKind.CALIBRATION, packed(wide), bounds=bounds)) is None
    with pytest.raises(ValueError, match=r"the calibration uses 2\.5"):
        monitor.set_thresholds(1.5)
    replayed = Monitor(robot, wide, settings)
    replayed.restore(monitor.checkpoint(), LAYOUT)

    most_nm = stopping_torque(Monitor(robot, calibration, settings), clean)
    assert stopping_torque(monitor, clean) == stopping_torque(replayed, clean) <= 1.02 * most_nm
    assert stopping_torque(Monitor(robot, wide, settings), clean) > 1.5 * most_nm


def test_an_operators_scale_that_would_pass_the_ceiling_bars_the_change(calibration, monitor):
    monitor.set_thresholds(2)
    wide = widened(calibration, 2)
    notice = Notice(NoticeKind.CALIBRATION, packed(wide), bounds=judge(wide, monitor.in_force))
    assert "thresholds in force do not suit it" in monitor.apply(notice)
    assert monitor.calibration == calibration
