"""The memory of the cycle, and the verdict that tries it."""

import importlib
import re
import sys
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from msgspec import structs

from tests.motions import POSE, lowering, modelled, ramp, swinging
from tests.squeezes import levers, pushed
from tests.support import causes, events_in, stops, write_log
from torquewatch import Monitor, Settings, calibrate, load_calibration, replay, settings_from
from torquewatch.cli import main
from torquewatch.config.calibration_work import Cell, LearnedWork, Region, Taught
from torquewatch.monitor.commission.calibrate.rehearsal import Rehearsal
from torquewatch.monitor.commission.calibrate.trial import tried
from torquewatch.monitor.commission.calibrate.verdict import sort_stops
from torquewatch.offline.commissioning import examine_the_arm
from torquewatch.offline.opening import read_whole

CYCLE_S = 2 * np.pi / 1.5
SIDEWAYS = np.array([0.0, 1.0, 0.0])


def working(model, cycles, *, rate=1.5, drag_n=20.0, shake_nm=0.0):
    """On the first half of each way out the tool drags, and the elbow's gear may rattle."""
    log = swinging(model, cycles * 2 * np.pi / rate, rate=rate)
    phase = (rate * log.t) % (2 * np.pi)
    share = np.clip(4 * np.minimum(phase - 0.6, 1.8 - phase), 0, 1)
    log.tau[:, 3] += shake_nm * share * np.sin(2 * np.pi * 11 * log.t)
    return pushed(model.robot, log, np.outer(drag_n * share, SIDEWAYS))


@pytest.fixture(scope="module")
def model(robot, calibration):
    return Monitor(robot, calibration).model


class Rehearsed(Rehearsal):
    """Each quarter of the log is tried with the memory of the others."""

    def __init__(self, calibration, robot, log):
        super().__init__(calibration, [log], robot, Settings())
        edges = np.linspace(0, len(log), 5).astype(int)
        quarters = [[(0, slice(*pair))] for pair in pairwise(edges)]
        turns = ((self.without(calibration, spans), spans) for spans in quarters)
        self.trial = tried(turns, [log], robot, Settings())


@pytest.fixture(scope="module")
def remembering(calibration, robot, model):
    """One pass has a bump as well, which is far harder than the work."""
    log = working(model, 8, shake_nm=4.0)
    bump_n = np.outer(60 * (abs(log.t - 3 * CYCLE_S - 0.8) < 0.15), [0, 0, 1])
    return Rehearsed(calibration, robot, pushed(robot, log, bump_n))


@pytest.mark.parametrize("rate", [1.5, 0.9], ids=["as calibrated", "with the slider down"])
def test_a_force_and_a_vibration_that_recur_stop_nothing(remembering, monitor, robot, model, rate):
    log = working(model, 2, rate=rate, shake_nm=4.0)
    assert "collision" in causes(events_in(log, monitor))
    assert causes(events_in(log, Monitor(robot, remembering.calibration))) == []


@pytest.mark.parametrize("start_s", [0.5, 0.65, 0.8, 0.95, 1.1])
def test_a_monitor_may_start_in_the_midst_of_the_force(remembering, robot, model, start_s):
    log = working(model, 1)
    assert causes(events_in(log[log.t > start_s], Monitor(robot, remembering.calibration))) == []


def test_the_same_force_stops_the_arm_on_the_way_back(remembering, robot, model):
    log = working(model, 1)
    back_n = np.outer(20 * (abs(log.t - (CYCLE_S - 0.8)) < 0.2), SIDEWAYS)
    first, *_ = stops(
        events_in(pushed(robot, log, back_n), Monitor(robot, remembering.calibration))
    )
    assert first.start_s == pytest.approx(CYCLE_S - 1.0, abs=0.05)


def test_one_bump_never_enters_the_memory(remembering, robot, model):
    log, monitor = working(model, 1), Monitor(robot, remembering.calibration)
    first, *_ = stops(events_in(pushed(robot, log, ramp(log, 0.7, 200, [0, 0, 1], 60)), monitor))
    assert 200 * (first.start_s - 0.7) < 30
    (bump,), false_stops = sort_stops(remembering.trial.stops, [], model)
    assert (bump.start_s, false_stops) == (pytest.approx(3 * CYCLE_S + 0.65, abs=0.05), [])


def test_the_trial_says_at_what_force_planted_pushes_stopped_the_arm(remembering):
    planted = remembering.trial.planted
    assert (planted.count >= 10, planted.missed) == (True, 0)
    assert 3 < planted.median_n < planted.nine_in_ten_n < 50


@pytest.mark.parametrize(
    "moved_rad", [[0.03, 0.02, 0, 0, 0, 0, 0], [0.07, 0, 0, 0, -0.08, 0, 0.06]]
)
def test_a_pause_in_mid_move_and_a_touch_up_do_not_matter(remembering, robot, model, moved_rad):
    t = np.arange(0, CYCLE_S + 3, 0.004)
    pace = np.clip(4 * np.abs(t - 2.3) - 5, 0, 1)
    phase = 1.5 * np.cumsum(pace) * 0.004
    log = modelled(model, t, POSE + moved_rad + 0.4 * (1 - np.cos(phase))[:, None])
    drag_n = 20 * np.clip(4 * np.minimum(phase - 0.6, 1.8 - phase), 0, 1)
    assert drag_n[np.searchsorted(t, 2.3)] == 20
    monitor = Monitor(robot, remembering.calibration)
    assert causes(events_in(pushed(robot, log, np.outer(drag_n, SIDEWAYS)), monitor)) == []
    assert monitor.off_the_path_s == 0


def test_a_touch_up_along_the_way_keeps_the_last_cell_of_a_force(calibration, robot, model):
    """The arm ends 0.1 rad beyond the path's last cell, and 0.16 beyond the force's."""
    log, heading = lowering(model, 4, 0.05), np.eye(7)[1]
    force, path = (
        Cell(q=(log.q[-1] - rad * heading).tolist(), heading=heading.tolist())
        for rad in (0.16, 0.1)
    )
    torques = [(levers(robot, log.q[-1:])[0] @ SIDEWAYS).tolist()]
    region = Region(centre=force.q, reach=[0.1] * 7, tip_m=(0, 0, 0))
    cells = [structs.replace(force, torques=torques, low=[0], high=[30])]
    place = Taught(number=1, recording="log", t_s=0, region=region, force_n=30, cells=cells)
    moved = structs.replace(calibration, work=LearnedWork(taught=[place], path=[path]))
    log = pushed(robot, log, ramp(log, 1.5, 100, SIDEWAYS, 20))
    assert causes(events_in(log, Monitor(robot, calibration)))[0] == "collision"
    assert causes(events_in(log, Monitor(robot, moved))) == []


def test_off_its_path_the_arm_is_watched_by_the_model_and_that_is_said(remembering, robot, model):
    log = swinging(model, 3, pose=POSE + 0.5 * np.eye(7)[0])
    log = pushed(robot, log, ramp(log, 2.5, 200, SIDEWAYS, 20))
    result = replay(vars_of(log), robot, remembering.calibration)
    (stop,) = stops(result.events)
    assert stop.start_s == pytest.approx(2.55, abs=0.05)
    assert "off the path that calibration remembers" in stop.message
    assert any("was off the path" in warning for warning in result.warnings)


def vars_of(log):
    return {name: getattr(log, name) for name in ("t", "q", "dq", "tau")}


def test_the_memory_counts_in_the_stopping_force(remembering, robot, model):
    log, monitor = working(model, 1), Monitor(robot, remembering.calibration)
    monitor.run(log[log.t < 0.8])
    assert monitor.stopping_force.reason == "the work has a force of its own here"


@pytest.mark.parametrize("at_rest", [False, True])
def test_floors_for_an_arm_at_rest_do_not_count_while_it_moves(calibration, robot, model, at_rest):
    log = lowering(model, 2, 0.2)
    floors = [[9.0] * 7] * 5
    cells = [
        Cell(q=q.tolist(), heading=np.eye(7)[1].tolist(), floors=floors, at_rest=at_rest)
        for q in log.q[::50]
    ]
    floored = structs.replace(calibration, work=LearnedWork(floors=cells))
    log = pushed(robot, log, ramp(log, 1, 200, SIDEWAYS, 12))
    assert causes(events_in(log, Monitor(robot, floored))) == ["collision"] * at_rest


def test_work_that_does_not_repeat_fails_its_own_trial(calibration, robot, model):
    """Each cycle drags in another direction."""
    log = working(model, 8, drag_n=0.0)
    turn = 2.4 * (log.t // CYCLE_S)
    way = np.column_stack([np.cos(turn), np.sin(turn), 0 * turn])
    log = pushed(robot, log, 25 * way * (abs(log.t % CYCLE_S - 0.8) < 0.3)[:, None])
    found = Rehearsed(calibration, robot, log).trial.stops
    _, false_stops = sort_stops(found, [], model)
    assert len(false_stops) >= 3
    labelled = [stop._replace(recording=replace(log, contact=log.t > 0)) for stop in found]
    assert sort_stops(labelled, [], model) == ([], [])


def test_one_that_is_not_ready_never_replaces_one_that_is(tmp_path, calibration, rehearsal, capsys):
    ready = structs.replace(calibration, report=structs.replace(calibration.report, usable_s=120.0))
    ready.save(out := tmp_path / "arm.json")
    short = write_log(tmp_path / "short.csv", rehearsal[:1500])
    assert main(["calibrate", str(short), "--robot", "demo", "--out", str(out)]) == 1
    assert load_calibration(out) == ready
    assert "was kept" in capsys.readouterr().err
    (warning,) = replay(short, "demo", tmp_path / "arm.not-ready.json").warnings
    assert re.match(r"The calibration is not ready for shadow mode\. .*Only \d s of data", warning)


def test_the_order_and_the_names_of_the_files_do_not_matter(rehearsal):
    parts = rehearsal[:1100], rehearsal[1100:2300]
    one, other = (calibrate(list(map(vars_of, logs)), "demo") for logs in (parts, parts[::-1]))
    assert structs.replace(one, report=other.report) == other
    assert one.report.planted == other.report.planted


GRIPPER = {"tool": {"mass_kg": 1.0, "centre_m": [0, 0, 0.06]}}


@pytest.fixture
def day(data, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(data.parent / "cell")
    jobs = importlib.import_module("jobs")

    def simulate(job, layout, seed, minutes, signals=(), **how):
        log, _ = jobs.day(job, layout, seed, minutes, **how)
        return {name: log[name] for name in ("t", "q", "dq", "tau", *signals)}

    return simulate


# In that layout of sanding, one wrist slides over no more than two degrees.
# In that of the bin, a wrist starts with a jolt after each pick.
@pytest.mark.parametrize(("job", "layout"), [("sanding", 13), ("changer", 11), ("bin", 8)])
def test_a_job_in_a_layout_of_its_own_is_learned(day, job, layout):
    settings = settings_from(GRIPPER)
    calibration = calibrate(day(job, layout, 0, 5), "ur5e", settings)
    assert calibration.report.not_ready == [], "The doctor finds no mistake, and the trial no stop"
    later = day(job, layout, 1, 3, warm=60, speed=0.7)
    events = replay(later, "ur5e", calibration, settings).events
    assert causes(events) == []
    assert len(events) <= 5, "Light touches are few"


def test_a_short_recording_of_a_second_product_is_learned_beside_the_first(day):
    settings = settings_from(GRIPPER)
    calibration = calibrate([day("bar", 8, 0, 5), day("screws", 8, 0, 3)], "ur5e", settings)
    assert calibration.report.not_ready == []
    for job in ("bar", "screws"):
        assert (
            causes(replay(day(job, 8, 1, 1, warm=30), "ur5e", calibration, settings).events) == []
        )


def test_the_fit_knows_the_load_that_was_carried(day):
    """That arm's friction grows by 0.03 of its load. Its wrists bear little but the parts."""
    calibration = calibrate(day("tending", 16, 0, 4), "ur5e", settings_from(GRIPPER))
    drive = calibration.with_measured_velocity.dynamics.drive
    assert np.add(drive["load"], drive["dahl_load"])[1:4] == pytest.approx(0.03, abs=0.06)


def test_signalled_parts_do_not_pass_for_torques_without_gravity(day):
    settings = settings_from(GRIPPER | {"payload": {"centre_m": [0, 0, 0.16]}})
    log = day("double", 42, 0, 3, signals=["payload_kg"])
    assert examine_the_arm(read_whole(log, "ur5e", settings)).findings == []


@pytest.mark.parametrize("job", ["screws", "bar", "door"])
def test_the_doctor_tells_work_from_a_mistake(day, job):
    def examined(log):
        return examine_the_arm(read_whole(log, "ur5e", settings_from(GRIPPER)))

    log = day(job, 5, 50, 3)
    healthy = examined(log)
    assert (healthy.findings, healthy.lines) == ([], "")
    log["tau"][:, 1] *= -1
    assert ("sign", "shoulder_lift_joint") in [(f.code, f.joint) for f in examined(log).findings]
