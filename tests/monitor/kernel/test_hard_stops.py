"""A halt that the drives made is the controller's own, and any other is a blow."""

import numpy as np
import pytest

from tests.motions import PERIOD_S, POSE, modelled
from tests.support import causes, events_in, stops
from torquewatch import Monitor, load_robot
from torquewatch.offline.opening import read_whole
from torquewatch.records import Recording

HALT = 250


def halted(log, at, resting_nm, pushing):
    """The arm halts within one sample. For 30 ms its drives give `pushing` times what they did."""
    log = log[: at + 100]
    q, dq, tau = log.q.copy(), log.dq.copy(), log.tau.copy()
    over = np.searchsorted(log.t, log.t[at] + 0.035)
    q[at:], dq[at + 1 :] = q[at], 0
    tau[at + 1 :] = resting_nm + np.random.default_rng(0).normal(0, 0.05, tau[at + 1 :].shape)
    tau[at + 1 : over] += pushing * (log.tau[at] - resting_nm)
    return Recording(log.name, log.t, q, dq, tau)


def halted_from(monitor, rad_s, pushing):
    t = np.arange(0, 2, PERIOD_S)
    log = modelled(monitor.model, t, POSE + rad_s * t[:, None])
    return halted(log, HALT, monitor.predict(log.q[HALT], np.zeros(7), np.zeros(7)).total, pushing)


@pytest.mark.parametrize("rad_s", [0.1, 0.3, 1.0])
@pytest.mark.parametrize("pushing", [1, 2])
def test_a_halt_against_drives_that_push_on_is_a_blow(monitor, rad_s, pushing):
    log = halted_from(monitor, rad_s, pushing)
    first, *_ = stops(events_in(log, monitor))
    assert (first.cause, first.start_s - log.t[HALT] < 0.05) == ("collision", True)


@pytest.mark.parametrize(("rad_s", "expected"), [(0.05, []), (1.0, ["collision"])])
def test_drives_that_let_up_made_the_halt_if_they_are_strong_enough(monitor, rad_s, expected):
    assert causes(events_in(halted_from(monitor, rad_s, 0), monitor))[:1] == expected


def test_a_real_ur10e_that_a_blow_halts_is_stopped_wherever_it_is(data, calibrated_on):
    robot = load_robot(data / "ur10e" / "robot.urdf")
    (log,) = read_whole(data / "ur10e" / "free-1.csv", robot, None).recordings
    moving = [at for at in range(300, len(log) - 200, 70) if np.abs(log.dq[at]).max() > 0.05]
    assert len(moving) > 40
    for at in moving:
        monitor, still = Monitor(robot, calibrated_on("ur10e")), np.zeros(6)
        blow = halted(log, at, monitor.predict(log.q[at], still, still).total, 2)
        first, *_ = stops(events_in(blow[at - 200 :], monitor))
        assert 0 < first.start_s - log.t[at] < 0.06, log.t[at]
