"""Data and commands that must not be trusted, through a real run."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import time
from urllib.parse import urlsplit

import pytest

from tests.api.plc import repeating
from tests.api.support import HIT_N, make_watching, state_of
from tests.live.rig import TOKEN, until

HEALTHY = {"pace": 1, "works": True, "obeys": True, "sticks": [], "enabling": [0, 1]}


def status_of(http):
    return http.get("/v1/status").json()


@pytest.fixture
def device(shared_cell, http):
    yield shared_cell.device
    shared_cell.device.set(**HEALTHY, creep_rad_s=0)
    with shared_cell.connect() as client:
        client.post("/v1/stop")
        client.post("/v1/clock/accept")


def next_stop(http, *causes):
    newest = http.get("/v1/events").json()["events"][0]["id"]

    def found():
        events = http.get("/v1/events", params={"after": newest}).json()["events"]
        return [event for event in events if event["cause"] in causes]

    return lambda: until(found, f"an event of {causes}")[0]


@pytest.fixture
def resting(device, http):
    http.post("/v1/stop")
    device.set(works=False)
    until(lambda: device.speed < 0.005)
    make_watching(http)
    return device


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        ({"pace": 0.9}, "backlog"),
        ({"enabling": [1, 0], "creep_rad_s": 0.03}, "unpowered_motion"),
        ({"enabling": [1, 74]}, "blind"),
        ({"sticks": ["tau"]}, "stuck_torque"),
    ],
    ids=["falling behind", "creep", "flicker", "stuck"],
)
def test_data_that_cannot_be_trusted_ends_the_permit(shared_cell, http, resting, trouble, cause):
    stop = next_stop(http, cause)
    resting.set(**trouble)
    stop()
    assert not any(shared_cell.permits.next(10))


def test_a_stream_that_resumes_behind_is_refused_until_its_clock_is_accepted(
    shared_cell, http, resting
):
    stop = next_stop(http, "backlog")
    resting.set(pause_s=1)
    stop()
    until(
        lambda: [one["cause"] for one in status_of(http)["causes"] if one["lasts"]] == ["backlog"]
    )
    assert "--accept-clock" in http.post("/v1/reset").json()["detail"]

    assert shared_cell.command("reset", "--accept-clock").returncode == 0
    shared_cell.permits.wait_for(True)
    until(lambda: "accept_clock" in http.get("/v1/audit").text)


def test_the_very_first_status_of_a_stop_has_its_cause(shared_cell, http):
    seen = []
    with repeating(*[lambda: seen.append(shared_cell.status)] * 4, pause_s=0):
        until(lambda: len(seen) > 8)
        shared_cell.device.set(force_n=HIT_N)
        until(lambda: seen[-1].state == "stopped")
    assert all(one.cause and one.advice for one in seen if one.state == "stopped")


def test_a_halted_arm_that_moves_again_is_a_fault(http, resting):
    stop = next_stop(http, "no_halt")
    http.post("/v1/stop")
    until(lambda: http.get("/v1/events").json()["events"][0]["halt_s"] is not None)
    resting.set(works=True, obeys=False)
    assert "has moved again" in stop()["message"]


@pytest.mark.parametrize("route", ["reset", "recover", "payload/adopt", "clock/accept"])
def test_a_command_that_names_an_older_stop_is_refused(http, route):
    older = http.post("/v1/stop").json()["stop"]
    newer = http.post("/v1/stop").json()["stop"]
    refused = http.post(f"/v1/{route}", json={"stop": older})
    assert (refused.status_code, "stopped again" in refused.text) == (409, True)
    assert http.post(f"/v1/{route}", json={"stop": 7}).status_code == 422
    assert http.post("/v1/reset", json={"stop": newer}).status_code == 200


@pytest.mark.parametrize("body", [b"", b"\r\n", b"{}", b'{"stop": null}'])
def test_a_reset_need_not_name_its_stop(http, body):
    http.post("/v1/stop")
    assert http.post("/v1/reset", content=body).status_code == 200


@pytest.mark.parametrize("route", ["reset", "recover", "payload/adopt", "clock/accept"])
def test_a_stop_that_is_named_in_any_other_way_is_refused_and_never_ignored(http, route):
    older = http.post("/v1/stop").json()["stop"]
    http.post("/v1/stop")
    for given, named in [
        ({"json": {"stpo": older}}, "stpo"),
        ({"json": {"Stop": older}}, "Stop"),
        ({"json": older}, "body"),
        ({"data": {"stop": older}}, "JSON"),
        ({"content": f"{{stop: {older}}}"}, "JSON"),
        ({"content": json.dumps({"stop": older}).encode("utf-16")}, "JSON"),
        ({"params": {"stop": older}, "json": {}}, "query"),
    ]:
        refused = http.post(f"/v1/{route}", **given)
        assert refused.status_code == 422, given
        assert named.lower() in refused.text.lower(), given
    escaped = f'{{"\\u0073top": "{older}"}}'
    headers = {"content-type": "application/json"}
    assert http.post(f"/v1/{route}", content=escaped, headers=headers).status_code == 409
    assert (status_of(http)["state"], status_of(http)["permit"]) == ("stopped", False)


def test_no_write_but_a_stop_ignores_what_it_is_given(http):
    for given in ({"params": {"replace": "0"}}, {"json": {"replaces": "0"}}):
        assert http.post("/v1/calibration/previous", **given).status_code == 422
        assert http.request("DELETE", "/v1/thresholds", **given).status_code == 422
        assert http.post("/v1/stop", **given).status_code == 200


def test_the_control_socket_refuses_a_misspelt_key_too(shared_cell, http):
    http.post("/v1/stop")
    with socket.socket(socket.AF_UNIX) as local:
        local.connect(str(shared_cell.state / "control.sock"))
        local.sendall(b'{"notice": {"kind": "reset"}, "stpo": "older"}\n')
        assert local.recv(1) == b""
    assert shared_cell.status.state == "stopped"


def connection_to(http):
    address = urlsplit(str(http.base_url))
    return socket.create_connection((address.hostname, address.port))


RESET = f"POST /v1/reset HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {TOKEN}\r\n"


def test_a_bare_reset_whose_body_was_held_up_does_not_clear_a_newer_stop(http):
    with connection_to(http) as client:
        client.sendall(f"{RESET}content-length: 2\r\n\r\n{{".encode())
        state_of(http)
        http.post("/v1/stop")
        client.sendall(b"}")
        assert b" 409 " in client.recv(100)
    assert state_of(http) == "stopped"


@pytest.mark.parametrize("waits", [True, False], ids=["a newer stop", "its client has gone"])
def test_a_bare_reset_that_waited_for_a_hung_service_is_dropped(shared_cell, http, waits):
    http.post("/v1/stop")
    with connection_to(http) as client:
        os.kill(service := shared_cell.service_pid, signal.SIGSTOP)
        try:
            client.sendall(f"{RESET}\r\n".encode())
            if waits:
                assert shared_cell.command("stop").returncode == 0
                time.sleep(0.5)
            else:
                client.close()
        finally:
            os.kill(service, signal.SIGCONT)
        until(lambda: state_of(http) == "stopped")
        assert not any(shared_cell.permits.next(100))


def test_idle_connections_do_not_shut_commands_out(shared_cell, http):
    with contextlib.ExitStack() as stack:
        for count in range(300):
            client = stack.enter_context(connection_to(http))
            client.sendall([b"", b"GET /", f"{RESET}content-length: 9\r\n\r\n".encode()][count % 3])
        for _ in range(40):
            local = stack.enter_context(socket.socket(socket.AF_UNIX))
            local.connect(str(shared_cell.state / "control.sock"))
        with shared_cell.connect() as fresh:
            assert fresh.post("/v1/stop").json()["state"] == "stopped"
        assert shared_cell.command("reset").returncode == 0


def test_a_payload_that_leaves_the_tool_a_negative_mass_is_invalid(http):
    refused = http.put("/v1/payload", json={"mass_kg": -5})
    assert (refused.status_code, "negative mass" in refused.text) == (422, True)


def test_commands_work_while_the_service_hangs_and_it_is_replaced(cell):
    assert cell.address
    os.kill(service := cell.service_pid, signal.SIGSTOP)
    assert cell.command("stop").returncode == 0
    until(lambda: cell.device.speed < 0.02)
    assert [cell.command(word).returncode for word in ("recover", "reset")] == [0, 0]
    until(lambda: cell.service_pid != service)
    until(lambda: len(cell.rows("SELECT * FROM actions WHERE reason IS NULL")) == 3)
    assert cell.events[0]["cause"] == "manual_stop"


def test_a_store_that_is_deleted_in_a_run_is_written_again(cell):
    cell.command("stop")
    cell.wait_for_event("manual_stop")
    for path in cell.state.glob("events.db*"):
        path.unlink()
    cell.wait_for_text("It has been written again")
    assert cell.end() == 0
    assert cell.events[0]["cause"] == "manual_stop"
    assert "operator stopped" in json.loads((cell.state / "latch.json").read_text())["cause"]


def test_a_read_only_state_folder_is_refused(make_cell):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("a read-only disk needs a mount namespace")
    cell = make_cell()
    cell.state.mkdir()
    script = f'mount -t tmpfs -o ro tmpfs {cell.state}; exec "$@"'
    assert cell.start(prefix=["unshare", "-rm", "sh", "-c", script, "-"]).process.wait() == 2
    assert "the folder is read-only" in cell.output.read_text()
