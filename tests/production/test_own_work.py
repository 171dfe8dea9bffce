"""What `calibrate` says of the stopping force in the work that it was given."""

import re
from dataclasses import replace

import pytest
from msgspec import structs

import torquewatch
from tests.production.cell import CYCLE_S, PRESS_N, SPANS_S, wired
from torquewatch.monitor.commission.assess.own_work import replay_own_work
from torquewatch.monitor.commission.calibrate.readiness import readiness
from torquewatch.offline.opening import read_whole


def test_calibrate_states_what_a_replay_of_its_recording_does(calibrated):
    folder, printed = calibrated
    replayed = torquewatch.replay(folder / "work.csv", "demo", folder / "arm.json").stopping_force_n
    stated = re.search(
        r"was (\d+) N in the median. Its worst was (\d+) N, at (\S+) s of work", printed
    )
    median_n, worst_n, t_s = map(float, stated.groups())
    assert (median_n, worst_n, t_s) == pytest.approx(
        (replayed.median, replayed.worst, replayed.t_s), abs=1
    )
    assert stated[0] in (folder / "arm.html").read_text()
    assert "since the work has a force of its own here" in printed
    assert "own forces" not in printed


def test_the_median_is_of_all_recordings_and_the_worst_names_its_own(worked, found, robot):
    whole = worked.recording()
    before = whole[whole.t < SPANS_S["press"][0] - 1]
    pair = [replace(before, name="before"), whole]
    alone, both = (replay_own_work(logs, robot, found, wired()) for logs in ([whole], pair))
    assert (both.worst_in, both.forces.worst) == ("cell", alone.forces.worst)
    assert both.forces.watched_s == pytest.approx(CYCLE_S + before.t[-1] - 0.4, abs=0.5)


@pytest.mark.parametrize("is_signalled", [False, True])
@pytest.mark.parametrize(
    ("share", "said"), [(0.8, "which would stop the arm"), (1.2, "come within"), (2, None)]
)
def test_work_near_the_ceiling_is_named(worked, found, announced, robot, is_signalled, share, said):
    settings = wired(detection={"ceiling_n": share * PRESS_N})
    calibration = announced if is_signalled else found
    recordings = read_whole(worked.arrays(announce=is_signalled), robot, settings).recordings
    work = replay_own_work(recordings, robot, calibration, settings)
    judged = readiness(calibration, robot, work)
    named = [said in reason for reason in judged.reasons if "own forces" in reason]
    assert named == [True] * bool(said)
    assert not (judged.is_ready and share < 1)


def test_the_verdicts_squeeze_is_the_stopping_force(worked, found, robot):
    work = replay_own_work([worked.recording()], robot, found, wired())
    longer = structs.replace(found, report=structs.replace(found.report, usable_s=120.0))
    assert (
        f"slow squeeze of about {work.forces.median:.0f} N stops the arm. "
        f"At worst a squeeze takes {work.forces.worst:.0f} N."
    ) in readiness(longer, robot, work).reasons[0]
