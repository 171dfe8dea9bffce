"""The memory of the cycle, and the verdict that tries it."""

import importlib
import sys
from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from tests.motions import ramp, swinging
from tests.squeezes import pushed
from tests.support import causes, events_in, stops, write_log
from torquewatch import Monitor, calibrate, load_calibration, replay, settings_from
from torquewatch.cli import main
from torquewatch.config.calibration_report import FalseStop
from torquewatch.config.calibration_work import LearnedWork
from torquewatch.monitor.commission.calibrate.rehearsal import Rehearsal
from torquewatch.monitor.commission.calibrate.verdict import sort_stops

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


def rehearsed(calibration, robot, log):
    return Rehearsal(calibration, [log], robot, settings_from({}))


@pytest.fixture(scope="module")
def remembering(calibration, robot, model):
    """One pass has a bump as well, which is far harder than the work."""
    log = working(model, 8, shake_nm=4.0)
    bump_n = np.outer(60 * (abs(log.t - 3 * CYCLE_S - 0.8) < 0.15), [0, 0, 1])
    return rehearsed(calibration, robot, pushed(robot, log, bump_n))


@pytest.mark.parametrize("rate", [1.5, 0.9], ids=["as calibrated", "with the slider down"])
def test_a_force_and_a_vibration_that_recur_stop_nothing(remembering, monitor, robot, model, rate):
    log = working(model, 2, rate=rate, shake_nm=4.0)
    assert "collision" in causes(events_in(log, monitor))
    assert causes(events_in(log, Monitor(robot, remembering.calibration))) == []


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
    starts_s = [stop.start_s for _, stop in remembering.stops()]
    assert starts_s[0] == pytest.approx(3 * CYCLE_S + 0.65, abs=0.05)
    assert starts_s[-1] < 4 * CYCLE_S, "Only the pass with the bump stops"


def test_the_memory_counts_in_the_stopping_force(remembering, robot, model):
    log, monitor = working(model, 1), Monitor(robot, remembering.calibration)
    monitor.run(log[log.t < 0.8])
    assert monitor.stopping_force.reason == "the work has a force of its own here"


def test_work_that_does_not_repeat_fails_its_own_trial(calibration, robot, model):
    """Each cycle drags in another direction."""
    log = working(model, 8, drag_n=0.0)
    turn = 2.4 * (log.t // CYCLE_S)
    way = np.column_stack([np.cos(turn), np.sin(turn), 0 * turn])
    log = pushed(robot, log, 25 * way * (abs(log.t % CYCLE_S - 0.8) < 0.3)[:, None])
    rehearsal = rehearsed(calibration, robot, log)
    found = rehearsal.stops()
    work = rehearsal.calibration.work or LearnedWork()
    touches, false_stops = sort_stops(found, [], [log], work, model)
    assert (touches, len(false_stops) >= 3) == ([], True)
    labelled = [(replace(log, contact=log.t > 0), event) for _, event in found]
    assert sort_stops(labelled, [], [log], work, model) == ([], [])


def test_a_calibration_that_failed_its_trial_says_so_in_each_replay(calibration, log):
    stop = FalseStop(recording="work.csv", t_s=1.0, cause="collision", tip_m=(0, 0, 0))
    failed = structs.replace(
        calibration, report=structs.replace(calibration.report, false_stops=[stop])
    )
    assert "not ready for shadow mode" in replay(log, "demo", failed).warnings[0]


def test_one_that_is_not_ready_never_replaces_one_that_is(tmp_path, calibration, rehearsal, capsys):
    ready = structs.replace(calibration, report=structs.replace(calibration.report, usable_s=120.0))
    ready.save(out := tmp_path / "arm.json")
    short = write_log(tmp_path / "short.csv", rehearsal[:1500])
    assert main(["calibrate", str(short), "--robot", "demo", "--out", str(out)]) == 1
    assert load_calibration(out) == ready
    assert load_calibration(tmp_path / "arm.not-ready.json").report.usable_s < 10
    assert "was kept" in capsys.readouterr().err


@pytest.mark.parametrize("job", ["door", "bin"])
def test_a_job_in_a_layout_of_its_own_is_learned(data, monkeypatch, job):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(data.parent / "cell")
    jobs = importlib.import_module("jobs")
    settings = settings_from({"tool": {"mass_kg": 1.0, "centre_m": [0, 0, 0.06]}})

    def day(seed, minutes, **how):
        log, _ = jobs.day(job, 11, seed, minutes, **how)
        return {name: log[name] for name in ("t", "q", "dq", "tau")}

    calibration = calibrate(day(0, 4), "ur5e", settings)
    assert causes(replay(day(1, 3, warm=60, speed=0.7), "ur5e", calibration, settings).events) == []
