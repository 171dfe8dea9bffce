"""Samples that are stamped when they arrive, from any log or live source."""

import contextlib
import json
import socket
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.live.rig import free_port
from tests.support import causes, stops, without, write_log
from torquewatch import Settings, replay
from torquewatch.cli import main
from torquewatch.hardware.arrival import ArrivalClock
from torquewatch.hardware.jitter import Jitter
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.sources import Retimed, open_source
from torquewatch.offline.opening import read_whole
from torquewatch.records import time_of


def stalled(log, seconds, starts=(2.001, 3.001, 4.001, 5.001, 6.001)):
    t = log.t.copy()
    for start in starts:
        held = np.flatnonzero((t >= start) & (t < start + seconds))
        t[held] = start + seconds - 1e-5 * np.arange(len(held), 0, -1)
    return replace(log, t=t)


@pytest.mark.parametrize("with_dq", [True, False])
@pytest.mark.parametrize("seconds", [0.014, 0.04, 0.09])
def test_a_stalled_log_gets_its_true_times_and_no_event(
    tmp_path, clean, robot, calibration, seconds, with_dq
):
    log = write_log(
        tmp_path / "a.csv", stalled(replace(clean, dq=clean.dq if with_dq else None), seconds)
    )
    assert read_whole(log, robot, None).recordings[0].t == pytest.approx(clean.t, abs=1e-5)
    result = replay(log, robot, calibration)
    assert result.events == []
    assert "comes in a burst, 5 times" in result.warnings[0]


def test_a_stall_longer_than_the_timeout_is_still_a_gap(tmp_path, clean, robot, calibration):
    log = write_log(tmp_path / "a.csv", stalled(clean, 0.2, [3.001]))
    assert [event.cause for event in replay(log, robot, calibration).events] == ["gap"]


@pytest.mark.parametrize("lost", [2, 3, 10])
def test_lost_samples_keep_their_times(clean, lost):
    log = without(clean, [start + k for start in range(300, 1900, 100) for k in range(lost)])
    assert (ArrivalClock(7).retime_rows(log.t, log.q, log.dq) == log.t).all()


@pytest.mark.parametrize("rows", [1, 7, 501, 5000])
def test_blocks_of_any_length_get_the_times_of_a_live_run(clean, rows):
    log, live, clock = stalled(clean, 0.04), ArrivalClock(7), ArrivalClock(7)
    log.t[1100:1400] = ARRIVALS["jitter of 3 ms"](log.t[1100:1400])
    log.t[1700:] += 0.3
    blocks = [log[at : at + rows] for at in range(0, len(log), rows)]
    times = np.concatenate([clock.retime_rows(one.t, one.q, one.dq) for one in blocks])
    assert times.tolist() == [time_of(live.retime(row.tobytes())) for row in log.rows()]


def test_a_live_source_gets_its_true_times(clean, robot):
    log, port, times = stalled(clean, 0.04)[450:550], free_port(), []
    source = open_source(f"udp://127.0.0.1:{port}", Joints.of(robot.joints, {}), Settings())
    with contextlib.closing(source), socket.socket(type=socket.SOCK_DGRAM) as sender:
        for t, *values in zip(
            log.t, log.q.tolist(), log.dq.tolist(), log.tau.tolist(), strict=True
        ):
            message = {"t": t, **dict(zip(("q", "dq", "tau"), values, strict=True))}
            sender.sendto(json.dumps(message).encode(), ("127.0.0.1", port))
            times.append(time_of(source.read(5)))
    assert times == pytest.approx(clean.t[450:550], abs=1e-5)


def test_the_doctor_names_the_clock(tmp_path, clean, capsys):
    log = write_log(tmp_path / "a.csv", stalled(clean, 0.04))
    assert main(["doctor", str(log), "--robot", "demo", "--json"]) == 1
    assert [one["code"] for one in json.loads(capsys.readouterr().out)["findings"]] == ["clock"]


def test_absurd_values_are_left_for_the_monitor_to_report(clean):
    clean.t[[100, 300, 500]], clean.q[700], clean.dq[900] = (np.inf, np.nan, 1e308), np.inf, 1e308
    np.testing.assert_array_equal(ArrivalClock(7).retime_rows(clean.t, clean.q, clean.dq), clean.t)


def in_order(t):
    apart = 2e-5 * np.arange(len(t))
    return np.maximum.accumulate(t - apart) + apart


ARRIVALS = {
    "jitter of 3 ms": lambda t: in_order(t + np.random.default_rng(0).uniform(0, 0.003, len(t))),
    "jitter of 8 ms": lambda t: in_order(t + np.random.default_rng(0).uniform(0, 0.008, len(t))),
    "polled every 8 ms": lambda t: in_order(np.ceil(t / 0.0081) * 0.0081),
    "on a clock of 64 Hz": lambda t: np.ceil(t * 64) / 64,
}


@pytest.mark.parametrize("with_dq", [True, False])
@pytest.mark.parametrize("form", ARRIVALS)
def test_jitter_and_batches_stop_no_arm_and_hide_no_push(clean, robot, calibration, form, with_dq):
    log = {"t": ARRIVALS[form](clean.t), "q": clean.q, "tau": clean.tau}
    clean.tau[1500:1550, 1] += 10
    result = replay(log | {"dq": clean.dq} if with_dq else log, robot, calibration)
    (stop,) = stops(result.events)
    assert (stop.cause, stop.start_s) == ("collision", pytest.approx(clean.t[1505], abs=0.03))
    assert "the samples were taken evenly" in " ".join(result.warnings)


def test_samples_that_are_lost_from_a_jittering_stream_keep_their_pause(clean):
    log = without(clean, [start + k for start in range(300, 1900, 200) for k in range(start % 3)])
    times = ArrivalClock(7).retime_rows(ARRIVALS["jitter of 3 ms"](log.t), log.q, log.dq)
    assert np.diff(times)[200:] == pytest.approx(np.diff(log.t)[200:], abs=2e-4)


def test_samples_that_were_taken_unevenly_keep_their_times(clean):
    log = clean[np.random.default_rng(0).random(len(clean)) < 0.6]
    assert (Jitter(7).retime_rows(log.t, log.q) == log.t).all()


FAULTS = {
    "gap": lambda log: np.add.at(log.t, slice(1000, None), 0.15),
    "time_backwards": lambda log: np.add.at(log.t, slice(1000, None), -0.02),
    "clock_stuck": lambda log: log.t[1000:].fill(log.t[1000]),
    "encoder_jump": lambda log: np.add.at(log.q[:, 2], slice(1000, None), 0.2),
    "non_finite": lambda log: log.q[1000].fill(np.nan),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_jittering_stream_hides_no_fault(clean, robot, calibration, cause):
    log = replace(clean, t=ARRIVALS["jitter of 3 ms"](clean.t))
    FAULTS[cause](log)
    arrays = {name: getattr(log, name) for name in ("t", "q", "dq", "tau")}
    assert cause in causes(replay(arrays, robot, calibration).events)


@pytest.mark.parametrize("form", ARRIVALS)
def test_a_source_that_skips_the_clock_gives_the_clocks_times(clean, robot, form):
    log, clock = stalled(clean, 0.04), ArrivalClock(7)
    log.t[1100:1400], log.t[1800] = ARRIVALS[form](log.t[1100:1400]), np.nan
    samples = [row.tobytes() for row in log.rows()]
    waiting = iter([item for sample in samples for item in (sample, None)])
    plain = SimpleNamespace(read=lambda _: next(waiting), trouble=None, close=None)
    source = Retimed(plain, Joints.of(robot.joints, {}))
    given = [source.read(0) for _ in range(2 * len(samples))][::2]
    assert given == list(map(clock.retime, samples)) != samples
