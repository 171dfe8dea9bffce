"""Places, close calls and readiness, and the store that holds them."""

import shutil
import sqlite3
from dataclasses import replace
from pathlib import Path

import numpy as np
import pinocchio
import pytest

from tests.api.test_storage import EVENT
from torquewatch.api.http.places import station_near, tool_positions
from torquewatch.api.http.shift import judge, sum_up
from torquewatch.api.link.close_calls import PeakFinder
from torquewatch.api.plc.registers import cause_number
from torquewatch.api.store import database, events, shift
from torquewatch.cli.shift import shift_lines
from torquewatch.config.robots import read_urdf
from torquewatch.link import Allowance, Chunk, Entry, Progress, StopCause
from torquewatch.monitor.arm.urdf import parse_urdf
from torquewatch.monitor.permit.causes import Cause
from torquewatch.records import EventKind, Trace, sample_layout
from torquewatch.watcher.run_info import chain_of

RELEASED = Path(__file__).parents[1] / "released/0.1.0/state/events.db"
HERE, THERE = [0, 0.5, 0, -1, 0, 0.5, 0], [1.5, 0.5, 0, -1, 0, 0.5, 0]


@pytest.fixture
def db(tmp_path):
    return database.connect(tmp_path / "events.db")


def add_stops(db, *changes, run="run"):
    stops = [replace(EVENT, number=k, **one) for k, one in enumerate(changes, 1)]
    events.add(db, run, [Entry(one.number, 100.0, one, is_stop=True) for one in stops], {})


def progress(hours, **more):
    both_s = {"armed_s": hours * 3600, "trial_s": hours * 3600}
    return Progress(began_wall_s=0, trial_wall_s=0, **both_s | more)


@pytest.mark.parametrize("elbow", ["revolute", "prismatic"])
def test_the_chain_puts_the_tool_where_pinocchio_does(elbow):
    urdf = read_urdf("demo").replace('"elbow" type="revolute"', f'"elbow" type="{elbow}"')
    robot, model = parse_urdf(urdf), pinocchio.buildModelFromXML(urdf)
    assert robot.slides.any() == (elbow == "prismatic")
    poses, data = np.random.default_rng(0).uniform(-2, 2, (5, robot.n)), model.createData()
    for q, tool in zip(poses, tool_positions(chain_of(robot), poses), strict=True):
        pinocchio.framesForwardKinematics(model, data, q)
        assert tool == pytest.approx(data.oMf[model.getFrameId(robot.tip)].translation)


def test_stops_and_close_calls_are_grouped_by_place_and_said_in_words(db, robot):
    beside, turned = [0.03, *HERE[1:]], [*HERE[:6], 2.0]
    poses = THERE, HERE, beside, [2 * np.pi, *HERE[1:]], turned, None, [None] * 7
    add_stops(db, *({"q": q} for q in poses), {"q": HERE, "cause": "manual_stop"})
    add_stops(db, {"q": HERE}, run="an earlier one")
    for _ in range(2):
        shift.add_close_calls(db, "run", [shift.CloseCall(7, 50.0, 0.8, "elbow", 12.0, THERE)])
    (tool_m,) = tool_positions(chain := chain_of(robot), np.array([HERE]))
    stations = [Allowance("", "", "drop", tool_m + 0.05), Allowance("", "", "press", tool_m + 0.02)]
    summary = sum_up(shift.read(db, "run", 0, 0), chain, stations, progress(1.5), None)

    assert [(one.stops, one.close_calls) for one in summary.places] == [(3, 0), (1, 1), (1, 0)]
    assert [one.place for one in summary.stops[::-1]] == [1, 0, 0, 0, 2, None, None]
    lines = list(shift_lines(summary.model_dump(mode="json")))
    x, y, z = summary.places[0].tool_m
    assert lines[0].startswith("Watched for 1.50 h")
    assert lines[0].endswith("It made 7 stops.")
    assert (
        lines[1] == f"  3 with the tool at x {x:.2f}, y {y:.2f}, z {z:.2f} m (press): 3 collision"
    )
    assert lines[2] == "  2 at an unknown place: 2 collision"
    assert lines[-1].startswith("  80% of a stop on elbow")
    assert station_near(tool_m - 0.05, stations) is None


@pytest.mark.parametrize(
    ("hours", "verdict", "trial_after", "calibrated", "ready", "reason"),
    [
        (2.0, "real", 0, True, True, "2.00 h without a false stop."),
        (1.999, "real", 0, True, False, "1.99 h without a false stop, and needs 2 h"),
        (9.0, None, 0, True, False, "made 1 stop that"),
        (9.0, "false", 0, True, False, "made 1 stop that"),
        (2.0, "false", 1, True, True, "without a false stop"),
        (9.0, "real", 0, False, False, "no calibration"),
    ],
)
def test_a_shadow_run_is_ready_after_two_hours_without_a_doubtful_stop(
    db, hours, verdict, trial_after, calibrated, ready, reason
):
    add_stops(db, {})
    events.judge(db, 1, verdict, "", "a test")
    found = judge(shift.read(db, "run", trial_after, 0), progress(hours), calibrated=calibrated)
    assert found.ready == ready
    assert reason in found.reason


@pytest.mark.parametrize(("changed_s", "doubtful"), [(99.9, 0), (90, 1)])
def test_only_a_backlog_right_at_a_change_is_not_held_against_it(db, changed_s, doubtful):
    add_stops(db, {"cause": "backlog"})
    assert shift.read(db, "run", 0, changed_s).doubtful == doubtful


@pytest.mark.parametrize(
    ("nearness", "calls"),
    [
        ([0.2, 0.6, 0.9, 0.7, 0.2, 0.2, 0.2], [0.9]),
        ([0.4] * 9, []),
        ([0.6, 0.9, None, 0.1, 0.1, 0.1, 0.1, 0.1], []),
        ([0.6] * 12 + [0.8] + [0.6] * 6, [0.6, 0.8]),
        ([0.9, *[0.1] * 5, 0.6, *[0.1] * 5], [0.9, 0.6]),
    ],
)
def test_a_close_call_is_a_peak_that_no_stop_follows(nearness, calls):
    """There is a value for each half second, and None is a stop."""
    finder, found = PeakFinder(["pivot"]), []
    for k, value in enumerate(nearness):
        trace = np.zeros(Trace.width(1))
        trace[0] = value or 1
        inputs = [sample_layout(1).pack(k / 2, k, 0, 0)]
        found.append(finder.add(Chunk(k, k / 2, inputs, trace.tobytes(), armed=bool(value))))
    assert [(one.nearness, one.q) for one in found if one] == [
        (value, [nearness.index(value)]) for value in calls
    ]


def test_only_the_closest_calls_of_this_run_are_kept(db):
    calls = [shift.CloseCall(k, 0.0, k / 2000, "elbow", 0.0, HERE) for k in range(1500)]
    shift.add_close_calls(db, "an earlier one", calls[-1:])
    shift.add_close_calls(db, "run", calls)
    assert tuple(db.execute("SELECT count(*), min(chunk) FROM close_calls").fetchone()) == (
        1000,
        500,
    )


def test_the_register_map_gives_each_cause_its_number():
    page = (Path(__file__).parents[2] / "docs/plc.md").read_text()
    assert [one.name for one in Cause if f"| {int(one)} | `{one.name.lower()}` |" not in page] == []


def test_a_plc_is_told_of_a_lost_part_in_place_of_the_collision_before_it():
    hit = StopCause(replace(EVENT, cause="collision"), True, "")
    for cause, lasts, expected in (("part_lost", None, 28), ("payload", True, 1)):
        load = StopCause(replace(EVENT, kind=EventKind.PAYLOAD_CHANGE, cause=cause), lasts, "")
        assert cause_number(hit.event, [hit, load]) == expected


def rows_of(path):
    db = sqlite3.connect(path)
    rows = [db.execute(f"SELECT * FROM {name}").fetchall() for name in ("events", "actions")]
    return rows, db.execute("PRAGMA user_version").fetchone()[0]


def test_a_released_store_is_migrated_whole_or_not_at_all(tmp_path, monkeypatch):
    path = shutil.copyfile(RELEASED, tmp_path / "events.db")
    (old_events, old_actions), version = before = rows_of(path)
    assert version == 1
    with monkeypatch.context() as patch:
        failing = database.FIRST_SCHEMA, database.WITH_SHIFTS + "SELECT nothing_at_all;"
        patch.setattr(database, "MIGRATIONS", failing)
        with pytest.raises(sqlite3.Error):
            database.connect(path)
    assert rows_of(path) == before

    audit = events.actions(database.connect(path), events.Page(100))
    (new_events, new_actions), version = rows_of(path)
    assert ([row[:-1] for row in new_events], version) == (old_events, database.STORE_VERSION)
    assert [row[:-2] for row in new_actions] == old_actions
    (verdict,) = [row for row in audit if row["kind"] == "verdict"]
    assert verdict["event"] == verdict["after"]["event"]
