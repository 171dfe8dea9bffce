"""No client of the service, however greedy, keeps a stop or the working PLC out."""

import contextlib
import json
import selectors
import socket
import time

import pytest

from tests.api import test_plc
from tests.api.plc import (
    READ,
    SET_PROFILE,
    connect,
    connect_raw,
    is_answered,
    repeating,
    write_once,
)
from tests.live.rig import TOKEN, until

HOST = "HTTP/1.1\r\nhost: localhost\r\n"
SIGNED = f"{HOST}authorization: Bearer {TOKEN}\r\n"
PAYLOAD = json.dumps({"mass_kg": 0})
DECLARE = (
    f"PUT /v1/payload {SIGNED}content-type: application/json\r\n"
    f"content-length: {len(PAYLOAD)}\r\n\r\n{PAYLOAD}"
)
ENDLESS_BODY = f"PUT /v1/payload {HOST}transfer-encoding: chunked\r\n\r\n"
# The listener, how many connect, and what each sends at once.
CROWDS = {
    "100,000 Modbus reads": ("plc", 1, READ * 100_000),
    "40 such readers": ("plc", 40, READ * 10_000),
    "300 HTTP readers": ("http", 300, f"GET /v1/live {HOST}\r\n".encode() * 100),
    "300 readers of the store": ("http", 300, f"GET /v1/shift {HOST}\r\n".encode() * 100),
    "bodies in crumbs": ("http", 40, ENDLESS_BODY.encode() + b"1\r\nx\r\n" * 50_000),
    "300 that command": ("http", 300, DECLARE.encode() * 2),
    "500 that ask for the report": ("report", 500, b""),
}

port, more_settings = test_plc.port, test_plc.more_settings


@contextlib.contextmanager
def crowd(address, count, data):
    """Each sends as much of the data as is taken, and reads whatever comes."""
    family = socket.AF_UNIX if isinstance(address, str) else socket.AF_INET

    def go_on():
        for key, _ in selector.select(0):
            with contextlib.suppress(OSError):
                key.fileobj.recv(1 << 20)
        for client, rest in unsent.items():
            with contextlib.suppress(OSError):
                unsent[client] = rest and rest[client.send(rest) :]

    with contextlib.ExitStack() as stack, selectors.DefaultSelector() as selector:
        unsent = {stack.enter_context(socket.socket(family)): data for _ in range(count)}
        for client in unsent:
            client.connect(address)
            client.setblocking(False)
            unsent[client] = data and data[client.send(data) :]
            selector.register(client, selectors.EVENT_READ)
        with repeating(go_on):
            yield


@pytest.mark.parametrize("name", CROWDS)
def test_a_crowd_keeps_neither_a_stop_nor_the_working_plc_out(shared_cell, http, port, name):
    listener, count, data = CROWDS[name]
    addresses = {
        "plc": ("127.0.0.1", port),
        "http": (http.base_url.host, http.base_url.port),
        "report": str(shared_cell.state / "report.sock"),
    }
    service = shared_cell.service_pid
    with connect(port) as plc, shared_cell.connect() as operator:
        plc.write_register(SET_PROFILE, 3)
        connection = plc.socket
        with (
            repeating(lambda: plc.read_input_registers(0, count=8)) as errors,
            crowd(addresses[listener], count, data),
        ):
            time.sleep(0.5)
            # The dashboard gives up on a command after this long.
            answer = operator.post("/v1/stop", timeout=6)
            status = shared_cell.status
        assert (errors, plc.socket is connection) == ([], True)
        until(lambda: not plc.write_register(SET_PROFILE, 0).isError())
    assert (answer.status_code, answer.json()["state"]) == (200, "stopped")
    assert [one.event.cause for one in status.causes] == ["manual_stop"]
    assert shared_cell.service_pid == service
    assert "Traceback" not in shared_cell.output.read_text()


@pytest.mark.parametrize("speak", [False, True], ids=["silent", "after one read"])
def test_connections_that_stay_idle_never_displace_a_plc_that_only_reads(http, port, speak):
    assert until(lambda: write_once(port, SET_PROFILE, [0]))
    with contextlib.ExitStack() as stack:
        plc = stack.enter_context(connect_raw(port))
        assert (is_answered(plc), is_answered(plc)) == (True, True)
        for _ in range(200):
            idle = stack.enter_context(connect_raw(port))
            assert not speak or is_answered(idle)
        assert is_answered(stack.enter_context(connect_raw(port)))
        time.sleep(0 if speak else 1.2)
        assert is_answered(plc)


def test_a_stop_is_obeyed_although_its_sender_hangs_up_in_mid_body(shared_cell, http):
    with socket.create_connection((http.base_url.host, http.base_url.port)) as client:
        client.sendall(f"POST /v1/stop {SIGNED}content-length: 2\r\n\r\n".encode())
    shared_cell.permits.wait_for(False)
