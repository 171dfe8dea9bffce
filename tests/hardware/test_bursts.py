"""Samples that are stamped when they arrive, from any log or live source."""

import contextlib
import json
import socket
from dataclasses import replace

import numpy as np
import pytest

from tests.live.rig import free_port
from tests.support import without, write_log
from torquewatch import Settings, replay
from torquewatch.cli import main
from torquewatch.hardware.bursts import Bursts
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.sources import open_source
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
    assert (Bursts(7).retime_rows(log.t, log.q, log.dq) == log.t).all()


@pytest.mark.parametrize("rows", [1, 7, 501, 5000])
def test_blocks_of_any_length_get_the_times_of_a_live_run(clean, rows):
    log, live, bursts = stalled(clean, 0.04), Bursts(7), Bursts(7)
    blocks = [log[at : at + rows] for at in range(0, len(log), rows)]
    times = np.concatenate([bursts.retime_rows(one.t, one.q, one.dq) for one in blocks])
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
    np.testing.assert_array_equal(Bursts(7).retime_rows(clean.t, clean.q, clean.dq), clean.t)
