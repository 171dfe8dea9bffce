"""A load whose mass and centre are weighed as the arm moves off."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from tests.motions import PERIOD_S, POSE, modelled, ramp, signalled, standing_on, swinging
from tests.squeezes import pushed
from tests.support import causes, events_in, stops
from torquewatch import InputError, Monitor, settings_from
from torquewatch.config.calibration_work import LearnedWork, LoadBounds, LoadStation, Region
from torquewatch.records import Payload

# The arm swings, and stands for a moment at each end.
SWING_S = np.pi / 1.5
DOWN = np.array([0.0, 0.0, -1.0])
RANGE = {"payload": {"range_kg": [0, 2]}}


def carrying(model, loads, from_s=None):
    """One swing with each load, which is taken up where the arm turns round."""
    log = swinging(model, len(loads) * SWING_S)
    for k, (mass_kg, centre_m) in enumerate(loads):
        rows = log.t >= (k * SWING_S if from_s is None else k * from_s)
        log.tau[rows] = modelled(model.carrying(Payload(mass_kg, centre_m)), log.t, log.q).tau[rows]
    return log


@pytest.fixture
def ranged(robot, calibration):
    return Monitor(robot, calibration, settings_from(RANGE))


def test_any_load_in_the_range_is_weighed_wherever_the_arm_nearly_stands(ranged, monitor):
    loads = [(0, (0, 0, 0)), (1.8, (0.1, 0, 0.03)), (0.4, (0, 0, 0)), (1.2, (0, -0.1, 0))]
    log = carrying(monitor.model, loads)
    assert "collision" in causes(events_in(log, monitor))
    for k, (mass_kg, _) in enumerate(loads):
        part = log[(log.t >= (k - 0.5) * SWING_S) & (log.t < (k + 0.5) * SWING_S)]
        assert causes(events_in(part, ranged)) == []
        assert ranged.held_kg == pytest.approx(mass_kg, abs=0.15)


def test_the_same_weight_stops_an_arm_that_is_under_way(ranged):
    log = carrying(ranged.model, [(0, (0, 0, 0)), (1.8, (0, 0, 0))], from_s=SWING_S / 2)
    first, *_ = stops(events_in(log, ranged))
    assert first.start_s == pytest.approx(SWING_S / 2, abs=0.05)


@pytest.mark.parametrize(("way", "least_n", "most_n"), [(DOWN, 2 * 9.81, 35), (-DOWN, 0, 18)])
def test_a_lean_is_not_weighed_in_beyond_the_range(ranged, robot, way, least_n, most_n):
    log = standing_on(swinging(ranged.model, SWING_S), 9)
    first, *_ = stops(events_in(pushed(robot, log, ramp(log, 3, 5, way)), ranged))
    assert least_n < 5 * (first.start_s - 3) < most_n


def test_a_push_that_was_weighed_in_is_forgotten_when_it_ends(ranged, robot):
    log = carrying(ranged.model, [(0.3, (0, 0, 0))] * 3)
    push_n = ramp(log, SWING_S - 0.8, 200, DOWN, most_n=150) * (log.t < SWING_S + 0.1)[:, None]
    log = pushed(robot, log, push_n)
    (stop,) = stops(events_in(log[log.t < 1.9 * SWING_S], ranged))
    assert stop.end_s < SWING_S + 1.5
    assert ranged.held_kg == pytest.approx(0.3, abs=0.3)


@pytest.mark.parametrize("start", ["at once", "in a station", "after a long wait"])
@pytest.mark.parametrize("mass_kg", [0.0, 1.2, 2.6])
def test_a_monitor_may_start_with_any_known_load_in_hand(robot, calibration, mass_kg, start):
    centre = POSE + (0 if start == "in a station" else 2)
    region = Region(centre=centre.tolist(), reach=[0.1] * robot.n, tip_m=(0, 0, 0))
    loads = [
        LoadStation(region=region, seen=9, visits=9, before_kg=a, after_kg=b, optional=False)
        for a, b in [(0.0, 1.2), (1.2, 2.6), (2.6, 0.0)]
    ]
    monitor = Monitor(robot, structs.replace(calibration, work=LearnedWork(loads=loads)))
    wait_s = 12 if start == "after a long wait" else 0
    t = np.arange(0, wait_s + 1.5 * SWING_S, PERIOD_S)
    q = POSE + 0.4 * (1 - np.cos(1.5 * (t - wait_s).clip(0)))[:, None]
    log = modelled(monitor.model.carrying(Payload(mass_kg, (0, 0, 0))), t, q)
    assert stops(events_in(log, monitor)) == []
    assert monitor.held_kg == pytest.approx(mass_kg, abs=0.01)


def test_the_first_station_corrects_a_load_that_was_weighed_wrong_at_the_start(robot, calibration):
    def station(centre, before_kg, after_kg):
        region = Region(centre=centre.tolist(), reach=[0.1] * robot.n, tip_m=(0, 0, 0))
        return LoadStation(
            region=region, seen=9, visits=9, before_kg=before_kg, after_kg=after_kg, optional=False
        )

    loads = [station(POSE + 0.8, 0.0, 2.6), station(POSE + 2, 2.6, 0.5)]
    monitor = Monitor(robot, structs.replace(calibration, work=LearnedWork(loads=loads)))
    log = carrying(monitor.model, [(0.35, (0, 0, 0)), (2.6, (0, 0, 0))])
    assert (events_in(log[log.t < 1.8], monitor), monitor.held_kg) == ([], 0.5)
    assert (stops(events_in(log[log.t >= 1.8], monitor)), monitor.held_kg) == ([], 2.6)


def test_the_range_counts_in_the_stopping_force(ranged, monitor):
    log = swinging(monitor.model, SWING_S / 2)
    for one in (ranged, monitor):
        one.run(log)
    assert ranged.stopping_force_n > monitor.stopping_force_n + 10
    assert ranged.stopping_force.reason == "the load varies from part to part"


def test_a_signalled_payload_may_be_as_far_off_as_it_was_in_calibration(robot, calibration):
    bounds = LoadBounds(low=[-0.9, 0, 0, 0], high=[0.9, 0.2, 0, 0])
    approximate = structs.replace(calibration, work=LearnedWork(signalled=bounds))
    log = carrying(Monitor(robot, calibration).model, [(0, (0, 0, 0)), (1.9, (0.1, 0, 0))])
    log = replace(signalled(log), payload_kg=1.1 * (log.t > SWING_S - 0.1))
    assert causes(events_in(log, Monitor(robot, calibration))) != []
    assert causes(events_in(log, Monitor(robot, approximate))) == []


def test_what_a_servo_winds_up_in_a_pause_is_not_kept_as_load(robot, calibration):
    bounds = LoadBounds(low=[-1.5, 0, 0, 0], high=[1.5, 0, 0, 0])
    approximate = structs.replace(calibration, work=LearnedWork(signalled=bounds))
    model = Monitor(robot, calibration).model.carrying(Payload(1.5, (0, 0, 0)))
    t = np.arange(0, 3 * SWING_S + 6, PERIOD_S)
    paused_s = (t - 2 * SWING_S).clip(0, 6)
    log = modelled(model, t, POSE + 0.4 * (1 - np.cos(1.5 * (t - paused_s)))[:, None])
    log = pushed(robot, log, np.outer(2.2 * paused_s * (paused_s < 6), DOWN))
    log = signalled(log, payload_kg=1.5)
    assert stops(events_in(log, Monitor(robot, approximate))) == []


@pytest.mark.parametrize(("mass_kg", "added_kg"), [(1.5, 0), (2, 0), (3, 1)])
def test_a_load_that_calibration_carried_is_not_an_unseen_one(
    robot, calibration, mass_kg, added_kg
):
    region = Region(centre=POSE.tolist(), reach=[0.1] * 7, tip_m=(0, 0, 0))
    pick = LoadStation(region=region, seen=3, visits=3, before_kg=0, after_kg=2, optional=False)
    working = structs.replace(calibration, work=LearnedWork(loads=[pick]))
    monitor = Monitor(robot, working, settings_from({"payload": {"mass_kg": mass_kg}}))
    assert monitor.model.added_load[0] == pytest.approx(added_kg)


@pytest.mark.parametrize(
    ("range_kg", "said"), [([2, 1], "lower number first"), ([0, 20], "ceiling")]
)
def test_a_range_that_cannot_hold_is_refused(range_kg, said):
    with pytest.raises(InputError, match=said):
        settings_from({"payload": {"range_kg": range_kg}})
