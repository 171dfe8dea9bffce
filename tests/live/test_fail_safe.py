"""Whatever breaks, the permit is withdrawn or goes silent."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.live.rig import PATIENCE_S, until
from tests.live.servers import Modbus
from torquewatch.watcher.uplink import LONGEST_PARTING_S

HIT_N = [0, 50, 0]


def test_a_killed_watcher_is_silence_and_comes_back_stopped(cell):
    cell.end(signal.SIGKILL)
    cell.permits.wait_for_silence()
    until(lambda: cell.device.speed < 0.02)

    cell.start()
    assert not any(cell.permits.next(200))
    assert "did not shut down cleanly" in cell.status.cause.message
    cell.reset_once_clear()
    cell.permits.wait_for(True)


def test_a_hung_watcher_is_silence_and_its_backlog_is_not_fresh(cell):
    cell.process.send_signal(signal.SIGSTOP)
    cell.permits.wait_for_silence()
    until(lambda: cell.command("status").stdout.startswith("unknown"))
    woken = len(cell.permits.heard)
    cell.process.send_signal(signal.SIGCONT)

    cell.wait_for_event("backlog", "gap")
    cell.permits.next(100)
    # It may have been frozen with one datagram in hand.
    assert not any(message["permit"] for message in cell.permits.heard[woken + 1 :])


def test_a_silent_source_stops_the_arm_which_does_not_resume_by_itself(cell):
    cell.device.set(silent=True)
    cell.permits.wait_for(False)
    refused = cell.command("reset")
    assert refused.returncode == 1
    assert "Nothing arrives" in refused.stdout

    cell.device.set(silent=False)
    cell.wait_for_event("gap", having="end_s")
    assert not any(cell.permits.next(100))
    cell.reset_once_clear()
    cell.permits.wait_for(True)


@pytest.mark.parametrize(
    ("spoil", "causes"),
    [
        ("garbage", ["gap"]),
        ("oversized", ["gap"]),
        ("repeated", ["clock_stuck", "backlog"]),
        ("reordered", ["time_backwards"]),
        ("ever later", ["backlog"]),
    ],
)
def test_spoiled_datagrams_withdraw_the_permit(cell, spoil, causes):
    cell.device.set(spoil=spoil)
    cell.wait_for_event(*causes)
    assert cell.command("reset").returncode == 1
    assert not any(cell.permits.next(100))


def test_one_silent_joint_is_named(make_cell):
    cell = make_cell("dbc").start_moving()
    cell.device.set(lost_id=0x204)
    assert "missing from elbow." in cell.wait_for_event("gap")["message"]
    assert not any(cell.permits.next(20))


def test_bus_off_is_a_fault_although_frames_go_on(make_cell):
    cell = make_cell("dbc").start_moving()
    cell.device.set(error=0x040)
    assert "bus-off" in cell.wait_for_event("source")["message"]
    assert not any(cell.permits.next(20))


@pytest.mark.parametrize("kind", ["dbc", "rtde"])
def test_a_link_that_goes_down_is_a_fault_and_reconnects_by_itself(make_cell, kind):
    cell = make_cell(kind).start_moving()
    cell.device.set(link_up=False)
    cell.wait_for_event("gap")
    assert not any(cell.permits.next(20))

    cell.device.set(link_up=True)
    cell.wait_for_event("gap", having="end_s")
    assert not any(cell.permits.next(100))
    cell.reset_once_clear()
    cell.permits.wait_for(True)


def test_a_source_that_is_not_there_yet_is_waited_for_without_a_permit(make_cell):
    cell = make_cell("rtde")
    cell.device.set(link_up=False)
    cell.start().wait_for_text("no data")
    assert (cell.status.state, any(cell.permits.next(20))) == ("starting", False)
    cell.device.set(link_up=True)
    cell.permits.wait_for(True)


CORE_THAT_BREAKS = """
import itertools, sys
from torquewatch.cli import main
from torquewatch.monitor.core import Monitor
step, count = Monitor.step_packed, itertools.count()
Monitor.step_packed = lambda *given: step(*given) if next(count) < 200 else 1 / 0
sys.exit(main())
"""


def test_an_exception_in_the_core_withdraws_the_permit_and_latches(make_cell):
    cell = make_cell().start(code=CORE_THAT_BREAKS)
    assert cell.process.wait() == 1
    cell.permits.wait_for_silence()
    assert [message["permit"] for message in cell.permits.heard[-2:]] == [True, False]
    assert not any(cell.start().permits.next(200))


@pytest.mark.parametrize("failure", ["hangs", "is gone"])
def test_a_dead_output_is_a_fault_on_the_others(make_cell, failure):
    cell = make_cell()
    with Modbus() as module:
        cell.start_moving("--stop", f"modbus://127.0.0.1:{module.port}?coil=0")
        until(lambda: module.coil)
        module.answer, module.accepting = lambda _: b"", failure == "hangs"
        if failure == "is gone":
            module.hang_up()
        assert "modbus://" in cell.wait_for_event("stop_output")["message"]
        assert not any(cell.permits.next(20))
        assert cell.command("reset").returncode == 1
        cell.wait_for_event("stop_output", having="halt_s")
        stopped = len(cell.permits.heard)
        assert cell.command("recover").returncode == 0
        # The arm may move too fast for a recovery, and end it, before the command has returned.
        until(lambda: any(message["permit"] for message in cell.permits.heard[stopped:]))


@pytest.mark.parametrize("step_s", [3600, -3600])
def test_a_step_of_the_wall_clock_neither_stops_nor_blinds(make_cell, step_s):
    cell = make_cell("dbc").start_moving()
    cell.device.set(clock_step_s=step_s)
    assert all(cell.permits.next(200))
    cell.device.set(force_n=HIT_N)
    cell.wait_for_event("collision")


def test_a_full_disk_does_not_blind_it(make_cell):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("a small disk needs a mount namespace")
    cell = make_cell()
    cell.state.mkdir()
    script = f'mount -t tmpfs -o size=4k tmpfs {cell.state} && yes > {cell.state}/fill; exec "$@"'
    prefix = ["unshare", "-rm", "sh", "-c", script, "-"]
    cell.start_moving("--record", cell.state / "run.mcap", prefix=prefix)
    cell.wait_for_text("The recording has ended")
    assert all(cell.permits.next(100))

    cell.device.set(force_n=HIT_N)
    cell.permits.wait_for(False)
    cell.wait_for_text("Events wait in memory")
    cell.wait_for_text("collision")
    assert cell.end() == 0
    cell.wait_for_text("The next start will be stopped")
    cell.wait_for_text("The service did not store the last events")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_losing_the_service_as_it_starts_stops_nothing_and_loses_no_event(cell, number):
    os.kill(service := cell.service_pid, number)
    assert all(cell.permits.next(30))
    cell.device.set(force_n=HIT_N)
    cell.permits.wait_for(False)
    cell.process.terminate()
    assert cell.process.wait(LONGEST_PARTING_S + PATIENCE_S) == 0
    assert "collision" in [event["cause"] for event in cell.events]
    assert not Path(f"/proc/{service}").exists()
