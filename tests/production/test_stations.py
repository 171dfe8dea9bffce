"""Picks, drops and presses that calibration finds by itself."""

import numpy as np
import pytest

import torquewatch
from tests.production.cell import CYCLE_S, PRESSING_S, wired
from tests.support import causes
from torquewatch import Monitor, settings_from
from torquewatch.hardware.sim.working_arm import (
    DROP_S,
    FIXTURE,
    OVER_BIN,
    PART_KG,
    PICK_S,
    PRESS_N,
    SPANS_S,
    TRAY,
)


@pytest.fixture(params=["found", "announced"])
def stops_of(request, robot):
    """What stops a cell, with no wiring and with it."""
    announce = request.param == "announced"
    settings = wired() if announce else None
    monitor = Monitor(robot, request.getfixturevalue(request.param), settings)
    return lambda cell: cell.stops(monitor, announce=announce)


def holds(region, pose):
    return bool((np.abs(np.subtract(pose, region.centre)) <= region.reach).all())


def test_the_pick_the_drop_and_the_press_are_found_and_the_bump_is_not(found):
    drop, pick = sorted(found.work.loads, key=lambda station: station.after_kg)
    (press,) = (effort for effort in found.work.efforts if effort.kind == "press")
    assert (pick.before_kg, pick.after_kg) == (0, pytest.approx(PART_KG, abs=0.1))
    assert (drop.before_kg, drop.after_kg) == (pick.after_kg, 0)
    assert press.usual_n == pytest.approx((0, 0, -PRESS_N), abs=4)
    assert holds(pick.region, TRAY)
    assert holds(drop.region, OVER_BIN)
    assert holds(press.region, FIXTURE)
    assert (len(found.report.touches), found.report.false_stops) == (1, [])


def test_calibrate_lists_the_stations_and_stores_them(calibrated):
    folder, printed = calibrated
    for station in ("A pick at", "A drop at", "A press at"):
        assert station in printed
        assert station in (folder / "arm.html").read_text()


def test_a_cycle_stops_nothing(worked, stops_of):
    assert stops_of(worked) == []


def test_the_speed_slider_and_pauses_do_not_matter(cell, stops_of):
    for pace, pause_at_s in ((0.4, PICK_S), (1.0, PRESSING_S), (0.7, DROP_S), (1.0, CYCLE_S)):
        cell.path.pace = pace
        cell.run_to(pause_at_s)
        cell.permit = False
        cell.run_for(2)
        cell.permit = True
    assert stops_of(cell) == []


def test_with_stations_turned_off_the_work_stops_the_arm(worked, robot, found):
    monitor = Monitor(robot, found, settings_from({"work": {"stations": False}}))
    assert worked.stops(monitor)[0].start_s == pytest.approx(PICK_S + 0.25, abs=0.3)


@pytest.mark.parametrize("at_s", [PICK_S, SPANS_S["to the fixture"][0], PRESSING_S - 0.2, DROP_S])
def test_a_push_stops_the_arm_at_each_part_of_the_work(cell, stops_of, at_s):
    cell.run_to(at_s)
    began_s = cell.push((0, 30, 0))
    first, *_ = stops_of(cell)
    assert first.cause == "collision"
    assert began_s < first.start_s < began_s + 0.3


def test_a_press_beyond_its_bounds_stops_the_arm(cell, stops_of):
    cell.press_share = 2.0
    cell.run_to(SPANS_S["press"][1])
    first, *_ = stops_of(cell)
    assert first.cause == "collision"
    assert first.start_s > SPANS_S["press"][0]


def test_an_empty_pick_is_named(cell, stops_of):
    cell.grips = False
    cell.run_to(PICK_S + 2)
    events = stops_of(cell)
    # A load that the program still signals is missed by the joints too, as a collision.
    assert sorted(causes(events)) in (["empty_pick"], ["collision", "empty_pick"])
    (named,) = (event for event in events if event.cause == "empty_pick")
    assert PICK_S < events[0].start_s == named.start_s


def test_a_part_that_is_not_let_go_is_named(cell, stops_of):
    cell.run_to(DROP_S - 0.5)
    cell.sticks = True
    cell.run_to(DROP_S + 2)
    first, *_ = stops_of(cell)
    assert (first.cause, first.start_s > DROP_S) == ("extra_part", True)


def test_a_part_lost_on_the_way_stops_at_once_and_is_named_afterwards(cell, robot, found):
    cell.run_to(sum(SPANS_S["to the fixture"]) / 2)
    cell.grips, lost_s = False, cell.t
    cell.run_for(0.1)
    cell.permit = False
    cell.run_for(2)
    events = cell.stops(monitor := Monitor(robot, found))
    assert causes(events) == ["collision", "part_lost"]
    assert lost_s < events[0].start_s < lost_s + 0.1
    assert monitor.reset()


def test_a_press_in_the_wrong_place_is_named(cell, robot, found):
    cell.run_to(SPANS_S["into the fixture"][0])
    cell.permit = False
    cell.run_for(0.5)
    cell.push((0, 0, PRESS_N))
    cell.run_for(1)
    first, *_ = cell.stops(Monitor(robot, found))
    assert "press" in first.message
    assert "in the wrong place" in first.message


def test_a_start_with_the_part_in_the_gripper_stops_nothing(worked, robot, found):
    start = round((PICK_S + 1.5) / worked.period_s)
    worked.samples, worked.announced = worked.samples[start:], worked.announced[start:]
    assert worked.stops(Monitor(robot, found)) == []


def test_a_replay_decides_as_the_loop_does(cell, robot, announced):
    cell.run_to(PRESSING_S)
    cell.push((30, 0, 0))
    cell.run_for(1)
    live = cell.stops(Monitor(robot, announced, wired()), announce=True)
    replayed = torquewatch.replay(cell.arrays(announce=True), robot, announced, wired()).events
    assert [event for event in replayed if event.kind != "contact"] == live != []


def test_announced_work_needs_no_force_in_memory_and_its_bounds_are_told(announced):
    (seen,) = announced.report.profiles
    assert not announced.work.efforts
    assert (seen.name, seen.force_n.z) == ("press", pytest.approx((-PRESS_N, 0), abs=3))
    assert np.abs([seen.force_n.x, seen.force_n.y]).max() < 4


def test_motion_without_work_has_no_stations(calibration):
    assert not calibration.work
