"""Teaching one false stop away, and no more than that."""

import json
from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

import torquewatch
from tests.production.cell import CYCLE_S, Cell
from tests.support import causes, events_in, stops, write_log
from torquewatch import Monitor, load_calibration
from torquewatch.cli import main
from torquewatch.config.calibration_taught import taught_of, with_taught
from torquewatch.hardware.sim.model import ArmModel
from torquewatch.hardware.sim.working_arm import SNAG_AT_S, SNAG_N, SPANS_S
from torquewatch.offline.opening import read_whole
from torquewatch.offline.teaching import TeachingRefused, forget, teach

PAST_S = SPANS_S["to the fixture"][1]


def snagging(seed=1):
    cell = Cell(seed)
    cell.snags = True
    return cell


@pytest.fixture(scope="module")
def snagged():
    cell = snagging()
    cell.run_to(PAST_S + 0.5)
    return cell


@pytest.fixture(scope="module")
def taught(snagged, robot, found):
    return teach(snagged.arrays(), robot, found)


def test_one_pass_teaches_the_stop_away_on_later_ones(snagged, taught, robot, found):
    assert causes(snagged.stops(Monitor(robot, found))) == ["collision"]
    (place,) = taught.taught
    assert np.linalg.norm(SNAG_N) < place.force_n < 2 * np.linalg.norm(SNAG_N)
    later = snagging(seed=2)
    later.run_to(CYCLE_S + PAST_S)
    assert later.stops(Monitor(robot, taught.calibration)) == []


@pytest.mark.parametrize(
    ("at_s", "force_n"),
    [
        (SNAG_AT_S, (0, 25, 0)),
        (SNAG_AT_S, np.multiply(SNAG_N, -1)),
        (SNAG_AT_S, np.multiply(SNAG_N, 3)),
        (SPANS_S["to the tray"][0] + 0.9, SNAG_N),
    ],
    ids=["across", "the other way", "harder", "elsewhere"],
)
def test_any_other_push_still_stops_the_arm(cell, taught, robot, at_s, force_n):
    cell.run_to(at_s)
    cell.push(force_n, rise_s=0.03)
    assert causes(cell.stops(Monitor(robot, taught.calibration)))[0] == "collision"


def test_the_same_force_at_the_same_place_stops_an_arm_that_travels_back(cell, taught, robot):
    cell.run_to(PAST_S)
    cell.path.pace = -1.0
    cell.run_for(0.4)
    while cell.path.progress_s > SNAG_AT_S + 0.15:
        cell.run_for(0.004)
    assert cell.stops(Monitor(robot, taught.calibration)) == []
    cell.push(SNAG_N, rise_s=0.03)
    assert causes(cell.stops(Monitor(robot, taught.calibration))) == ["collision"]


def test_a_monitor_may_start_at_any_moment_of_the_snag(snagged, taught, robot):
    log = snagged.recording()
    for start_s in SNAG_AT_S + np.arange(-0.3, 0.6, 0.05):
        assert stops(events_in(log[log.t > start_s], Monitor(robot, taught.calibration))) == []


def test_a_log_that_ends_in_the_stop_is_enough(robot, found):
    """A live arm halts at the snag, so its black box never shows the rest of the pass."""
    live, monitor = snagging(), Monitor(robot, found)
    while live.t < PAST_S + 2:
        live.run_for(live.period_s)
        live.permit = monitor.step(*live.samples[-1]) or live.t < 1
    assert not live.permit
    calibration = teach(live.arrays(), robot, found).calibration
    later = snagging(seed=2)
    later.run_to(PAST_S + 0.5)
    assert later.stops(Monitor(robot, calibration)) == []


def test_teaching_twice_adds_nothing_and_forgetting_gives_the_calibration_back(
    snagged, taught, robot, found
):
    again = teach(snagged.arrays(), robot, taught.calibration)
    assert (again.taught, again.calibration) == ([], taught.calibration)
    assert forget(taught.calibration, [1]).checksum == found.checksum


def pushed_at_the_snag(force_n, seed=3):
    cell = Cell(seed)
    cell.run_to(SNAG_AT_S)
    cell.push(force_n, rise_s=0.03)
    cell.run_to(PAST_S + 0.5)
    return cell


def as_a_box(calibration):
    """Return it as an older release would have taught it."""
    (place,) = taught_of(calibration)
    cell = max(place.cells, key=lambda one: max(one.high[0], -one.low[0]))
    box = {name: getattr(cell, name) for name in ("heading", "torques", "low", "high")}
    return with_taught(calibration, [structs.replace(place, cells=[], **box)])


@pytest.mark.parametrize(("older", "numbers"), [(lambda one: one, [2]), (as_a_box, [1, 2])])
def test_another_force_at_a_taught_place_is_allowed_beside_the_first(
    snagged, taught, robot, older, numbers
):
    first, across = older(taught.calibration), pushed_at_the_snag((0, 25, 0))
    assert snagged.stops(Monitor(robot, first)) == []
    assert causes(across.stops(Monitor(robot, first))) == ["collision"]
    both = teach(across.arrays(), robot, first).calibration
    assert [place.number for place in taught_of(both)] == numbers
    assert snagged.stops(Monitor(robot, both)) == across.stops(Monitor(robot, both)) == []
    assert pushed_at_the_snag((0, -25, 0)).stops(Monitor(robot, both))


def test_a_snag_on_every_pass_is_one_place(robot, found):
    cell = snagging()
    cell.run_to(CYCLE_S + PAST_S + 0.5)
    assert len(cell.stops(Monitor(robot, found))) == 2
    assert len(teach(cell.arrays(), robot, found).taught) == 1


def test_a_force_over_the_ceiling_is_refused(cell, robot, found):
    cell.run_to(SNAG_AT_S)
    cell.push((60, 0, 60), rise_s=0.05)
    cell.run_for(1)
    with pytest.raises(TeachingRefused, match="60 N"):
        teach(cell.arrays(), robot, found)


def test_a_fault_cannot_be_taught_away(worked, robot, found):
    arrays = worked.arrays()
    arrays["tau"][200, 0] = np.nan
    result = teach(arrays, robot, found)
    assert result.calibration == found
    assert "non_finite at 0.80 s cannot be taught away" in " ".join(result.warnings)


def test_the_command_says_the_cost_lists_the_places_and_removes_one(
    snagged, found, tmp_path, capsys
):
    def run(*words):
        return main(["teach", "--robot", "demo", *map(str, words)]), *capsys.readouterr()

    old, new, back = (tmp_path / f"{name}.json" for name in ("old", "new", "back"))
    found.save(old)
    log = write_log(tmp_path / "snag.csv", snagged.recording())

    status, _, err = run(log, "--calibration", old, "--out", new, "--max-force", 5)
    assert (status, new.exists()) == (1, False)
    assert "Nothing was written" in err
    assert run(log, "--calibration", old, "--out", old)[0] == 2

    status, out, _ = run(log, "--calibration", old, "--out", new)
    (place,) = json.loads(run("--calibration", new, "--json")[1])["places"]
    assert status == 0
    assert f"up to {place['force_n']:.0f} N more" in " ".join(out.split())
    assert place["recording"].endswith("snag.csv")

    assert run("--calibration", new, "--remove", 2, "--out", back)[0] == 2
    assert run("--calibration", new, "--remove", 1, "--out", back)[0] == 0
    assert load_calibration(back).checksum == found.checksum


def test_a_snag_planted_in_a_real_log_goes_and_its_pushes_are_found_as_before(data, calibrated_on):
    folder = data / "m0609"
    robot = torquewatch.load_robot(folder / "robot.urdf")
    calibration = calibrated_on("m0609")
    (log,) = read_whole(folder / "test-1.csv", robot, None).recordings

    def starts(recording, calibration):
        monitor = Monitor(robot, calibration, has_velocity=recording.dq is not None)
        return np.array([event.start_s for event in stops(events_in(recording, monitor))])

    before = starts(log, calibration)
    is_free = np.abs(log.t[:, None] - before).min(axis=1) > 1.5
    speed = np.linalg.norm(np.gradient(log.q, log.t, axis=0), axis=1)
    arm, tau = ArmModel((folder / "robot.urdf").read_text()), log.tau.copy()
    snag_nm = np.array([np.array([25, 25, -28]) @ arm.jacobian(q) for q in log.q])
    # With hardly a lever, the stop would be the model's error more than the snag.
    is_free &= np.abs(snag_nm).max(axis=1) > 15
    row = int(np.argmax(speed * is_free * (log.t > log.t[0] + 5) * (log.t < log.t[-1] - 5)))
    for k, share in enumerate(np.sin(np.linspace(0, np.pi, 30)), row):
        tau[k] -= share * snag_nm[k]
    snag = replace(log, tau=tau)
    assert len(starts(snag, calibration)) == len(before) + 1

    arrays = {name: getattr(snag, name) for name in ("t", "q", "dq", "tau")}
    taught = teach(arrays, robot, calibration, only_at_s=log.t[row + 15]).calibration
    assert starts(snag, taught) == pytest.approx(before, abs=0.011)


def test_what_was_taught_outlives_a_new_calibration(taught, rehearsal, tmp_path, capsys):
    taught.calibration.save(old := tmp_path / "taught.json")
    (config := tmp_path / "cell.toml").write_text(f'[robot]\ncalibration = "{old.name}"\n')
    log, new = write_log(tmp_path / "again.csv", rehearsal[:1500]), tmp_path / "new.json"
    words = ["calibrate", log, "--robot", "demo", "--config", config, "--out", new]
    assert main(list(map(str, words))) == 0
    assert load_calibration(new).work.taught == taught.taught
    assert "taught.json was taught, 1 in all" in " ".join(capsys.readouterr().out.split())
