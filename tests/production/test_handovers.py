"""No wait, signal or reset lets a load's allowance hide a force for long."""

import numpy as np
import pytest

from tests.motions import PERIOD_S, lowering, ramp, signalled, standing_on, swinging
from tests.production.cell import CYCLE_S, PRESSING_S, wired
from tests.squeezes import pushed, twin_of
from tests.support import causes, events_in, stops
from torquewatch import Monitor, settings_from
from torquewatch.config.calibration_packing import packed
from torquewatch.hardware.sim.working_arm import DROP_S, PART_KG, PICK_S, SPANS_S
from torquewatch.records import Notice, NoticeKind

UP = np.array([0, 0, 1.0])
PART_N = 9.81 * PART_KG


def halted_at(cell, progress_s):
    cell.run_to(progress_s)
    cell.permit = False
    cell.run_for(0.8)
    return cell.recording()


@pytest.mark.parametrize(
    "rad_s", [0, 0.02, 0.06, 0.16], ids=["stands", "creeps", "moves", "travels"]
)
@pytest.mark.parametrize("every_s", [0.7, 1.1, 3, 5])
@pytest.mark.parametrize("first_kg", [0, 6])
def test_a_payload_signal_that_keeps_changing_hides_no_force(
    monitor, robot, rad_s, every_s, first_kg
):
    """The force is just the weight that the signal names, which is the worst case."""
    log = lowering(monitor.model, 14, rad_s)
    turn = np.maximum(log.t - 2, -1) // every_s
    is_loaded = np.where(turn < 0, first_kg == 0, (turn % 2 == 0) == (first_kg > 0))
    log = signalled(log, payload_kg=6.0 * is_loaded)
    force_n = np.outer(-6 * 9.81 * ((log.t >= 2) | is_loaded), UP)
    first, *_ = stops(events_in(pushed(robot, log, force_n), monitor))
    assert 2 <= first.start_s <= 12


def test_picks_and_drops_less_than_a_second_apart_are_no_flapping_signal(monitor, robot):
    """The arm stands every 0.8 s, and the load follows its signal a moment later."""
    log = swinging(monitor.model, 20, rad=0.08, rate=np.pi / 0.8)
    is_said, is_held = (((log.t + lead_s) // 0.8) % 2 for lead_s in (0.1, 0.0))
    log = pushed(robot, signalled(log, payload_kg=is_said), np.outer(-9.81 * is_held, UP))
    assert causes(events_in(log, monitor)) == []


def test_one_signal_on_an_arm_that_then_stands_hides_a_force_for_ten_seconds(monitor, robot):
    log = lowering(monitor.model, 14, 0)
    first, *_ = stops(events_in(signalled(log, payload_kg=6.0 * (log.t >= 2)), monitor))
    assert (first.cause, 11 < first.start_s <= 12) == ("collision", True)


def test_a_force_in_a_pick_station_does_not_take_the_place_of_a_part(cell, robot, found):
    log = standing_on(halted_at(cell, PICK_S + 0.02), 14)
    force_n = ramp(log, PICK_S + 1.5, 20, UP, 1.3 * PART_N)
    first, *_ = stops(events_in(pushed(robot, log, force_n), Monitor(robot, found)))
    assert (first.cause, PICK_S + 5 < first.start_s <= PICK_S + 10) == ("collision", True)


@pytest.mark.parametrize("at_s", [PICK_S + 0.02, DROP_S + 0.02], ids=["pick", "drop"])
def test_a_long_wait_after_a_part_has_changed_hands_stops_nothing(cell, robot, found, at_s):
    halted_at(cell, at_s)
    cell.run_for(11)
    cell.permit = True
    cell.run_to(at_s + 2.5)
    assert cell.stops(Monitor(robot, found)) == []


def test_a_long_wait_for_a_part_that_lies_on_its_tray_stops_nothing(cell, robot, found):
    cell.grips = False
    halted_at(cell, PICK_S)
    cell.run_for(11)
    monitor = Monitor(robot, found)
    assert cell.stops(monitor) == []
    assert monitor.stopping_force.allowances_n["handover"] > 0

    cell.samples, cell.announced, cell.permit = [], [], True
    while np.abs(cell.dq).max() < 0.02:
        cell.run_for(PERIOD_S)
    cell.grips = True
    cell.run_to(PICK_S + 2.5)
    assert (cell.stops(monitor), monitor.held_kg) == ([], pytest.approx(PART_KG, abs=0.1))


@pytest.mark.parametrize("announce", [False, True], ids=["found", "announced"])
@pytest.mark.parametrize("at_s", [PICK_S, DROP_S], ids=["pick", "drop"])
def test_the_gripper_may_act_after_a_long_pause_before_the_arm_moves(
    cell, robot, found, announced, at_s, announce
):
    halted_at(cell, at_s - 0.26)
    assert cell.holds_part == (at_s == DROP_S)
    cell.run_for(11)
    cell.permit = True
    cell.run_to(at_s + 2)
    monitor = Monitor(robot, announced, wired()) if announce else Monitor(robot, found)
    assert cell.stops(monitor, announce=announce) == []


def test_a_slight_touch_in_a_long_pause_does_not_use_up_the_grippers_turn(cell, robot, found):
    halted_at(cell, DROP_S - 0.26)
    cell.run_for(10.5)
    cell.push(0.45 * PART_N * UP)
    cell.run_for(1)
    cell.permit = True
    cell.run_to(DROP_S + 2)
    assert cell.stops(Monitor(robot, found)) == []


def test_a_push_in_a_station_is_no_change_of_load_and_can_be_reset(cell, robot, found):
    halted_at(cell, DROP_S - 0.26)
    cell.push(60 * UP)
    cell.run_for(11)
    monitor = Monitor(robot, found)
    assert causes(cell.stops(monitor)) == ["collision"]
    assert monitor.reset()


@pytest.mark.parametrize("scale", [1, 4])
def test_an_operators_scale_does_not_draw_a_handover_out(cell, robot, found, scale):
    cell.run_to(PICK_S + 1.2)
    monitor = Monitor(robot, found, settings_from({"detection": {"threshold_scale": scale}}))
    assert (cell.stops(monitor), monitor.handover_s) == ([], 0)


def test_after_a_long_wait_a_lean_is_not_taken_for_the_part(cell, robot, found):
    cell.grips = False
    log = standing_on(halted_at(cell, PICK_S), 16)
    force_n = ramp(log, PICK_S + 12, 5, -UP, 1.2 * PART_N)
    first, *_ = stops(events_in(pushed(robot, log, force_n), Monitor(robot, found)))
    assert PICK_S + 12 < first.start_s < PICK_S + 14.5


def test_a_signalled_part_too_light_to_stop_a_standing_arm_may_be_waited_for(monitor):
    log = lowering(monitor.model, 14, 0)
    monitor.run(signalled(log, payload_kg=0.4 * (log.t >= 1)))
    assert (monitor.permit, monitor.handover_s) == (True, 0)
    assert 0 < monitor.stopping_force.allowances_n["handover"] < 8


@pytest.mark.parametrize("eased_to", [0.0, 0.4])
@pytest.mark.parametrize("way", [1, -1], ids=["up", "down"])
def test_a_squeeze_after_a_reset_stops_at_the_same_force(cell, robot, found, way, eased_to):
    carrying_s = sum(SPANS_S["to the fixture"]) / 2
    log = halted_at(cell, carrying_s if way > 0 else CYCLE_S - 0.3)
    monitor, rest = Monitor(robot, found), standing_on(log, 30)[len(log) :]
    monitor.run(log)
    lever = pushed(robot, rest[:1], way * UP).tau[0] - rest.tau[0]
    samples, force_n, forces_n = zip(rest.t, rest.q, rest.dq, rest.tau, strict=True), 0.0, []

    def step():
        t, q, dq, tau = next(samples)
        return monitor.step(t, q, dq, tau + force_n * lever)

    for _ in range(3):
        while step():
            force_n += 5 * PERIOD_S
        forces_n.append(force_n)
        for share in np.r_[np.ones(250), np.linspace(1, eased_to, 100), [eased_to] * 100]:
            force_n = share * forces_n[-1]
            step()
        while not monitor.reset():
            step()
        step()
    assert forces_n == pytest.approx([forces_n[0]] * 3, abs=0.25 * PART_N)


@pytest.mark.parametrize("taken_out", [True, False])
def test_a_reset_allows_for_another_load_only_where_the_joints_show_one(
    cell, robot, found, taken_out
):
    monitor = Monitor(robot, found)
    monitor.run(halted_at(cell, sum(SPANS_S["to the fixture"]) / 2))
    monitor.apply(Notice(NoticeKind.MANUAL_STOP))
    before_n, cell.grips, cell.samples = monitor.stopping_force_n, not taken_out, []
    cell.run_for(2)
    monitor.run(cell.recording())
    assert monitor.reset()
    monitor.take_events()

    cell.samples, cell.permit = [], True
    cell.run_to(SPANS_S["into the fixture"][0] - 0.1)
    twin = twin_of(monitor)
    twin.run(cell.recording()[:10])
    assert taken_out or twin.stopping_force_n < before_n + 1
    assert causes(events_in(cell.recording(), monitor)) == []
    assert monitor.held_kg == pytest.approx(PART_KG * (not taken_out), abs=0.1)


def test_a_pause_in_a_press_station_is_stated_and_under_the_ceiling(cell, robot, found):
    cell.press_share = 0.0
    log = halted_at(cell, PRESSING_S)
    monitor, whole = Monitor(robot, found), standing_on(log, 10)
    monitor.run(log)
    stated = monitor.stopping_force
    squeezed = pushed(robot, whole, ramp(whole, log.t[-1], 20, UP))[len(log) :]
    first, *_ = stops(events_in(squeezed, monitor))
    assert stated.reason == "the work has a force of its own here"
    assert 30 < 20 * (first.start_s - log.t[-1]) <= 1.2 * stated.force_n <= 140


def test_a_load_that_comes_soon_after_a_drop_is_weighed_whole(cell, robot, found):
    cell.run_to(SPANS_S["home"][1] - 0.2)
    cell.extra_kg = 1.5
    cell.run_for(0.2)
    cell.permit = False
    cell.run_for(4)
    named = [event for event in cell.stops(Monitor(robot, found)) if event.kind == "payload_change"]
    assert named[-1].mass_kg == pytest.approx(1.5, abs=0.3)


def test_a_part_stays_held_when_a_calibration_is_taken_up(cell, robot, found):
    monitor = Monitor(robot, found)
    monitor.run(halted_at(cell, SPANS_S["into the fixture"][0]))
    monitor.apply(Notice(NoticeKind.MANUAL_STOP))
    assert monitor.apply(Notice(NoticeKind.CALIBRATION, packed(found))) is None
    assert monitor.held_kg == pytest.approx(PART_KG, abs=0.1)
    cell.samples = []
    cell.run_for(2)
    monitor.run(cell.recording())
    assert monitor.reset()
    monitor.take_events()

    cell.samples, cell.permit = [], True
    cell.run_to(CYCLE_S)
    assert stops(events_in(cell.recording(), monitor)) == []
