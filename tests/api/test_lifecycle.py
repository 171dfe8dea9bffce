"""Starting, restarting, and who may connect."""

import contextlib
import os
import resource
import signal
import socket
import ssl
import subprocess
import sys

import pytest

from tests.api.conftest import program
from tests.api.support import HIT_N, SETTINGS, make_watching, scaled
from tests.live.rig import until
from torquewatch import replay
from torquewatch.cli import main
from torquewatch.cli.control import report_of


def test_changes_survive_a_restart_within_the_ceilings_and_a_profile_does_not(make_cell):
    cell = make_cell(settings=SETTINGS).start_moving()
    with cell.connect() as http:
        changed = scaled(http, 2)
        changed["joints"]["elbow"]["peak_nm"] = 55
        tag = http.put("/v1/thresholds", json=changed).headers["etag"]
        http.put("/v1/payload", json={"mass_kg": 0.2, "centre_m": [0, 0, 0.05]})
        http.put("/v1/profile", json={"name": "sanding"})
    cell.end()
    config = cell.folder / "cell.toml"
    config.write_text(config.read_text() + "[limits]\npeak_nm = { elbow = 50 }\n")

    with cell.start_moving().connect() as http:
        got, status = http.get("/v1/thresholds"), http.get("/v1/status").json()
    assert got.json()["joints"]["elbow"] == {"scale": 2, "peak_nm": 50, "continuous_nm": None}
    assert got.headers["etag"] != tag
    assert (status["payload"]["centre_m"], status["profile"]) == ([0, 0, 0.05], None)
    cell.wait_for_text("cut down to the ceilings")


def test_a_stop_while_the_service_is_dead_keeps_its_black_box(make_cell, tmp_path):
    cell = make_cell(settings=SETTINGS).start_moving()
    until(lambda: cell.status.samples > 500)
    os.kill(service := cell.service_pid, signal.SIGSTOP)
    cell.device.set(force_n=HIT_N)
    cell.permits.wait_for(False)
    os.kill(service, signal.SIGKILL)

    query = "SELECT recording FROM events WHERE kind = 'collision' AND recording IS NOT NULL"
    box = cell.state / "recordings" / until(lambda: cell.rows(query))[0][0]
    replayed = replay(box, "demo")
    assert cell.wait_for_event("collision")["start_s"] in [e.start_s for e in replayed.events]
    assert replayed.duration_s > 1.3


def test_a_port_that_is_taken_costs_only_the_dashboard_and_only_meanwhile(make_cell):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cell = make_cell().start_moving("--port", taken.getsockname()[1])
        cell.wait_for_text("There is no dashboard")
        assert all(cell.permits.next(50))
        assert "give another --port" in report_of(cell.state).no_address
    with cell.connect() as http:
        make_watching(http)


def test_tls_with_a_generated_token(make_cell, tmp_path):
    words = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=gateway"
    command = [program("openssl"), *words.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    cell = make_cell(settings='[service]\ntls_certificate = "cert.pem"\ntls_key = "key.pem"\n')
    cell.environment = {"TORQUEWATCH_TOKEN": ""}
    trust = ssl.create_default_context(cafile=tmp_path / "cert.pem")

    with cell.start().connect(verify=trust) as http, contextlib.ExitStack() as stack:
        # More never begin their handshake than the service may have files open.
        resource.prlimit(cell.service_pid, resource.RLIMIT_NOFILE, (512, 512))
        for _ in range(600):
            stack.enter_context(socket.create_connection(("127.0.0.1", http.base_url.port)))
        assert http.base_url.scheme == "https"
        assert http.post("/v1/stop").status_code == 401
        token = (cell.state / "token").read_text().strip()
        signed = {"authorization": f"Bearer {token}"}
        assert http.post("/v1/stop", headers=signed, timeout=6).is_success
        large = http.put("/v1/calibration", headers=signed, content=bytes(3 << 20))
        assert large.status_code == 422
    assert (cell.state / "token").stat().st_mode & 0o077 == 0
    assert "Traceback" not in cell.output.read_text()
    assert token not in cell.output.read_text()


READS_FROM_INSIDE = """
import http.client, pathlib, subprocess, sys, time
subprocess.run("ip link set lo up".split(), check=True)
watcher = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
def status(path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", 7410)
    connection.request("GET", path, headers=headers)
    return connection.getresponse().status
for _ in range(400):
    try:
        print(*map(status, ("/", "/v1/status", "/metrics")))
        print(status("/metrics", authorization="Bearer t"))
        break
    except OSError:
        time.sleep(0.1)
watcher.terminate()
watcher.wait()
"""


def test_on_another_address_reads_need_the_token_too(tmp_path):
    program("ip")
    if subprocess.run(["unshare", "-rn", "true"]).returncode:
        pytest.skip("listening on all addresses needs a network namespace")
    (tmp_path / "open.toml").write_text('[service]\nhost = "0.0.0.0"')
    words = "-m torquewatch run --robot demo --source udp://127.0.0.1:7400 --shadow --state-dir ."
    python = sys.executable
    command = ["unshare", "-rn", python, "-c", READS_FROM_INSIDE, python, *words.split()]
    environment = os.environ | {"TORQUEWATCH_TOKEN": "t"}
    found = subprocess.check_output(
        [*command, "--config", "open.toml"], cwd=tmp_path, env=environment
    )
    assert found.split() == [b"200", b"401", b"401", b"200"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[service]\ntls_certificate = "none.pem"', "service.tls_certificate"),
        ('[webhooks.a]\nurl = "file:///x"', "webhooks.a.url"),
        ('[webhooks.a]\nurl = "http://127.0.0.1/"', "webhooks.a.secret: it is missing"),
        ('[webhooks.a]\nurl = "http://127.0.0.1/"\nsecret = "short"', "24 to 64 bytes"),
        ('[webhooks.a]\nurl = "http://127.0.0.1/"\nsecret_env = "UNSET_"', "UNSET_ is not set"),
        ('[webhooks.a]\nurl = "http://127.0.0.1/"\nkinds = ["colision"]', "Use 'collision'"),
        ("[profiles.a]\njoints = { elbo = 2 }", "Use 'elbow'"),
    ],
)
def test_bad_settings_are_refused_before_anything_runs(tmp_path, capsys, text, message):
    (tmp_path / "bad.toml").write_text(text)
    words = ["run", "--robot", "demo", "--source", "udp://127.0.0.1:1", "--shadow"]
    assert main([*words, "--config", str(tmp_path / "bad.toml"), "--state-dir", str(tmp_path)]) == 2
    assert message in capsys.readouterr().err
