"""What a PLC has signalled holds only while the PLC is there."""

import contextlib
import os
import signal
import struct
import time

import pytest

from tests.api.plc import (
    READ,
    RESET,
    SET_PAYLOAD,
    SET_PROFILE,
    connect,
    connect_raw,
    is_answered,
    plc_settings,
    repeating,
    write_once,
)
from tests.api.support import make_watching
from tests.live.rig import free_port, until
from tests.safety.page import promised
from torquewatch import replay

PROMISED_S = promised("A PLC sets a profile or a payload, and is gone")


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def more_settings(port):
    return plc_settings(port)


@pytest.fixture
def cell(shared_cell, http, port):
    yield shared_cell
    until(lambda: write_once(port, SET_PROFILE, [0, 0]))


def signal_fault_within_the_promise(cell, gone_at):
    """The watcher is asked, since the service may be what has gone."""
    while True:
        asked_at, status = time.monotonic(), cell.status
        if status.cause:
            break
        assert asked_at < gone_at + PROMISED_S, f"It still watches, under {status.profile}."
    assert (status.cause.cause, status.permit, status.profile) == ("signal", False, None)
    return status.cause


def test_a_plc_that_sets_a_profile_and_is_gone_stops_the_arm_whoever_else_is_there(
    cell, http, port, tmp_path
):
    def panel_that_reconnects():
        with connect(port) as panel:
            panel.read_holding_registers(SET_PROFILE, count=3)

    with (
        connect(port) as panel,
        connect(port) as other_plc,
        repeating(
            panel_that_reconnects,
            lambda: panel.read_input_registers(0, count=8),
            lambda: other_plc.write_registers(SET_PAYLOAD, [1, 0]),
        ),
    ):
        write_once(port, SET_PROFILE, [3])
        gone_at = time.monotonic()
        until(lambda: cell.status.profile == "press")
        fault = signal_fault_within_the_promise(cell, gone_at)
        assert "PLC" in fault.message
        time.sleep(0.5)
        assert http.post("/v1/reset").status_code == 409
        assert http.post("/v1/recover", json={"seconds": 1}).is_success
        recovering = until(lambda: (now := http.get("/v1/status").json())["permit"] and now)
        assert recovering["stopping_force_n"] is None

    (event,) = [e for e in http.get("/v1/events").json()["events"] if e["number"] == fault.number]
    box = until(lambda: (got := http.get(f"/v1/events/{event['id']}/recording")).is_success and got)
    (tmp_path / "box.mcap").write_bytes(box.content)
    replayed = [(one.cause, one.start_s) for one in replay(tmp_path / "box.mcap", "demo").events]
    assert ("signal", fault.start_s) in replayed


def test_a_plc_that_falls_silent_stops_the_arm_and_may_go_on_when_it_is_back(cell, http, port):
    """A cable that is pulled is the same to the service: an open connection with no requests."""
    with connect(port) as plc:
        plc.write_registers(SET_PROFILE, [3, 2])
        signal_fault_within_the_promise(cell, time.monotonic())
        with repeating(lambda: plc.read_input_registers(0, count=8)):
            make_watching(http)
            assert (cell.status.profile, cell.status.payload.mass_kg) == ("press", 0.02)


def test_the_sources_signal_does_not_clear_the_fault_of_a_plc_that_is_gone(cell, http, port):
    write_once(port, SET_PROFILE, [3])
    signal_fault_within_the_promise(cell, time.monotonic())
    cell.device.set(signals={"profile": 0})
    time.sleep(1)
    cell.device.set(signals={})
    assert http.post("/v1/reset").status_code == 409
    write_once(port, SET_PROFILE, [0])
    make_watching(http)


def test_requests_that_a_plc_has_left_in_the_queue_do_not_keep_its_payload_alive(cell, port):
    with connect_raw(port) as plc:
        plc.sendall(struct.pack(">HHHBBHH", 1, 0, 6, 1, 6, SET_PAYLOAD, 2))
        plc.recv(100)
        gone_at = time.monotonic()
        plc.sendall(READ * 50_000)
        signal_fault_within_the_promise(cell, gone_at)


def test_a_plc_keeps_its_signals_by_polling_or_by_writing_on_new_connections(cell, port):
    stop = cell.status.stop
    with connect(port) as plc:
        plc.write_register(SET_PROFILE, 3)
        with repeating(
            lambda: plc.read_input_registers(0, count=8),
            lambda: write_once(port, SET_PAYLOAD, [2]),
            pause_s=0.9,
        ) as errors:
            time.sleep(PROMISED_S + 1)
            status = cell.status
    assert (status.stop, status.profile, status.payload.mass_kg) == (stop, "press", 0.02)
    assert errors == []


def test_a_plc_that_has_taken_its_signals_back_may_leave(cell, port):
    with connect(port) as plc:
        plc.write_registers(SET_PROFILE, [3, 2, 0])
        plc.write_registers(SET_PROFILE, [0, 0, 0])
    time.sleep(PROMISED_S)
    assert cell.status.state == "watching"


def test_what_is_no_request_of_the_map_is_answered_or_ends_only_its_own_connection(cell, port):
    with connect_raw(port) as plc, connect_raw(port) as browser:
        for request, answer in [
            (b"\x08\x00\x00\x12\x34", b"\x88\x01"),
            (b"\x04\x00", b"\x84\x03"),
            (struct.pack(">BHHB", 16, RESET, 2, 4), b"\x90\x03"),
        ]:
            for byte in struct.pack(">HHHB", 7, 0, len(request) + 1, 9) + request:
                plc.send(bytes([byte]))
            assert plc.recv(100) == struct.pack(">HHHB", 7, 0, 3, 9) + answer
        browser.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert browser.recv(100) == b""
        assert is_answered(plc)


def test_a_request_that_waited_for_the_service_is_as_old_as_it_is(cell, port):
    with connect(port) as plc:
        plc.write_register(SET_PROFILE, 3)
        os.kill(service := cell.service_pid, signal.SIGSTOP)
        try:
            plc.socket.sendall(READ)
            gone_at = time.monotonic()
            time.sleep(1)
        finally:
            os.kill(service, signal.SIGCONT)
        signal_fault_within_the_promise(cell, gone_at)


@pytest.mark.parametrize("how", [signal.SIGSTOP, signal.SIGKILL], ids=["hangs", "is killed"])
def test_a_signal_ends_with_the_service_that_carried_it(cell, port, how):
    with connect(port) as plc:
        plc.write_register(SET_PROFILE, 3)
        with repeating(lambda: plc.read_input_registers(0, count=8)):
            os.kill(service := cell.service_pid, how)
            try:
                signal_fault_within_the_promise(cell, time.monotonic())
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(service, signal.SIGCONT)
