"""Moves that are harder than any in calibration, on warm joints, are no reason to stop."""

import numpy as np
import pytest

from benchmarks.endurance import Worker
from torquewatch import Monitor


@pytest.fixture(scope="module")
def cold_calibration():
    return Worker().rehearse()


def stops(robot, calibration, start, way, durations_s):
    worker, monitor = Worker(), Monitor(robot, calibration)
    worker.q, worker.warmth = np.array(start, dtype=float), 1.0
    monitor.run(worker.travel(0 * worker.q, 1.0))
    for moving_s in durations_s:
        for heading in (1, -1):
            monitor.run(worker.travel(heading * np.array(way), moving_s))
    return [event.message for event in monitor.take_events() if event.kind != "contact"]


def test_a_hard_start_is_no_collision(robot, cold_calibration):
    start, way = [0, 0.3, 0, 0.6, 0, 0.8, 0], [0.55, 0.55, 0, 0.4, 0, 0, 0]
    assert stops(robot, cold_calibration, start, way, np.linspace(0.6, 0.8, 15)) == []


def test_braking_that_takes_the_torque_to_zero_is_no_dead_drive(robot, cold_calibration):
    start, way = [0, 0.1, 0, 1.5, 0, 0.3, 0], [0, 0, 0, -1.3, 0, 0, 0]
    assert stops(robot, cold_calibration, start, way, np.linspace(0.9, 1.8, 40)) == []
