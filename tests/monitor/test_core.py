"""One deterministic, causal core."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support import events_in, latest
from torquewatch import Monitor, State


@pytest.fixture
def eventful(clean):
    clean.tau[500:600, 1] += 8
    clean.q[900, 4] = np.nan
    clean.tau[1300:1310, 3] = 70
    return clean


def test_live_steps_and_replayed_blocks_decide_alike(eventful, robot, calibration):
    live, blocks = Monitor(robot, calibration), Monitor(robot, calibration)
    for sample in zip(eventful.t, eventful.q, eventful.dq, eventful.tau, strict=True):
        live.step(*sample)
    for start in range(0, len(eventful), 333):
        blocks.run(eventful[start : start + 333])

    events = live.take_events()
    assert {event.kind for event in events} >= {"collision", "fault", "torque_limit"}
    assert events == blocks.take_events()
    assert (live.external_torque == blocks.external_torque).all()


def test_no_later_sample_affects_a_decision(eventful, robot, calibration):
    for event in events_in(eventful, Monitor(robot, calibration)):
        upto = np.searchsorted(eventful.t, event.start_s)
        before = events_in(eventful[:upto], Monitor(robot, calibration))
        after = events_in(eventful[: upto + 1], Monitor(robot, calibration))
        assert len(before) < event.number
        assert after[event.number - 1] == replace(
            event, end_s=None, peak_force_n=None, link=after[-1].link
        )


def test_the_clocks_origin_does_not_matter(eventful, robot, calibration):
    plain = events_in(eventful, Monitor(robot, calibration))
    epoch = events_in(replace(eventful, t=eventful.t + 1.8e9), Monitor(robot, calibration))
    assert [e.start_s - 1.8e9 for e in epoch] == pytest.approx([e.start_s for e in plain], abs=1e-5)


def test_there_is_no_permit_until_the_observer_has_settled(clean, monitor):
    assert monitor.state is State.STARTING
    permits = [
        monitor.step(*row) for row in zip(clean.t, clean.q, clean.dq, clean.tau, strict=True)
    ]
    first = permits.index(True)
    assert 0.1 < clean.t[first] - clean.t[0] < 0.3
    assert all(permits[first:])


def test_no_event_is_lost_however_many_a_block_holds(clean, monitor):
    clean.tau[30::30, 0] = np.nan
    monitor.run(clean)
    assert len(latest(monitor.take_events())) == len(clean.t[30::30])
