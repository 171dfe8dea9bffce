"""What an operator does with a running watcher."""

import os
import socket
from dataclasses import asdict

import pytest

from tests.live.rig import until
from tests.live.servers import Modbus
from torquewatch import replay

HIT_N = [0, 50, 0]


def test_the_latch_outlives_clean_restarts_and_a_clear_one_stays_clear(cell):
    assert cell.end() == 0
    cell.permits.wait_for_silence()
    assert not cell.permits.heard[-1]["permit"]
    cell.start_moving()

    cell.device.set(force_n=HIT_N)
    cell.wait_for_event("collision")
    cell.device.set(force_n=None)
    for _ in range(2):
        cell.end()
        cell.permits.wait_for_silence()
        assert not any(cell.start().permits.next(150))
    assert "set by this: Sudden load" in cell.status.cause.message


def test_a_second_watcher_cannot_share_the_state_folder(cell):
    words = [*cell.arm_flags, "--source", cell.device.source, "--shadow"]
    second = cell.command("run", *words)
    assert second.returncode == 2
    assert "another watcher" in second.stderr
    assert cell.command("status").returncode == 0


def test_a_recovery_permit_moves_an_arm_that_a_reset_cannot(make_cell):
    cell = make_cell(
        settings="[recovery]\njoint_speed_rad_s = 1\ntool_speed_m_s = 0.5\n"
    ).start_moving()
    cell.device.set(force_n=[0, 20, 0])
    cell.wait_for_event("collision", having="halt_s")
    assert cell.command("reset").returncode == 1
    assert cell.command("recover", "--seconds", "31").returncode == 1

    before = len(cell.permits.heard)
    assert cell.command("recover", "--seconds", "0.3").returncode == 0
    cell.permits.wait_for(False)
    assert any(message["permit"] for message in cell.permits.heard[before:])
    assert cell.status.state == "stopped"
    assert cell.rows("SELECT kind, refusal IS NULL FROM actions WHERE reason IS NULL") == [
        ("reset", False),
        ("recover", False),
        ("recover", True),
    ]
    assert until(lambda: cell.rows("SELECT kind FROM actions WHERE reason IS NOT NULL")) == [
        ("recover",)
    ]
    (stop,) = cell.rows("SELECT id FROM events WHERE is_stop")
    assert cell.rows("SELECT event FROM actions") == [stop] * 4


def test_a_test_stop_times_the_halt(cell):
    done = cell.command("test-stop")
    assert done.returncode == 0
    assert "Passed: the arm halted in" in done.stdout
    assert cell.command("test-stop").returncode == 1
    cell.reset_once_clear()
    cell.permits.wait_for(True)


def test_a_test_stop_finds_an_arm_that_does_not_obey(cell):
    cell.device.set(obeys=False)
    done = cell.command("test-stop")
    assert done.returncode == 1
    assert "FAILED" in done.stdout
    cell.wait_for_event("no_halt")


def test_a_payload_is_adopted_on_command(cell):
    cell.device.set(payload_kg=3.0)
    cell.wait_for_event("payload")
    assert cell.command("reset").returncode == 1
    assert "adopted" in cell.command("reset", "--adopt-payload").stdout
    cell.reset_once_clear()
    cell.permits.wait_for(True)


def test_it_warns_when_no_output_fails_safe_and_leaves_the_coil_off(make_cell):
    cell = make_cell()
    with Modbus() as module:
        cell.start(stops=[f"modbus://127.0.0.1:{module.port}?coil=0"])
        until(lambda: module.coil)
        cell.wait_for_text("No stop output fails safe")
        cell.end()
        assert not module.coil


def test_the_watcher_alone_has_real_time_priority_or_says_that_it_has_not(cell):
    is_realtime = os.sched_getscheduler(cell.process.pid) == os.SCHED_FIFO
    assert cell.status.realtime == is_realtime
    assert ("priority is not allowed" in cell.output.read_text()) != is_realtime
    assert os.sched_getscheduler(cell.service_pid) == os.SCHED_OTHER


def test_it_feeds_systemds_watchdog(make_cell, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        systemd.settimeout(40)
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + systemd.getsockname()[1:].decode())
        monkeypatch.setenv("WATCHDOG_USEC", "200000")
        make_cell().start()
        for _ in range(3):
            assert {b"READY=1", b"WATCHDOG=1"} <= set(systemd.recv(200).split())


@pytest.mark.parametrize("kind", ["udp", "canopen"])
def test_replaying_a_live_run_gives_the_same_events_at_the_same_samples(make_cell, tmp_path, kind):
    cell = make_cell(kind).start_moving("--record", tmp_path / "run.mcap")
    cell.device.set(force_n=HIT_N)
    cell.wait_for_event("collision", having="halt_s")
    cell.device.set(force_n=None)
    cell.reset_once_clear()
    cell.permits.wait_for(True)
    cell.device.set(silent=True)
    cell.wait_for_event("gap")
    cell.device.set(silent=False)
    until(lambda: all(event["end_s"] for event in cell.events))
    cell.end()

    replayed = replay(tmp_path / "run.mcap", tmp_path / "arm.urdf")
    assert [asdict(event) for event in replayed.events] == cell.events
    assert [text for text in replayed.warnings if "was watched" not in text] == []
