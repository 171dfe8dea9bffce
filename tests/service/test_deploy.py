"""The files in deploy/, with the programs that read them."""

import contextlib
import json
import shutil
import subprocess

import httpx

from tests.live.rig import ROOT, client_of, free_port, until
from tests.service.conftest import program

DEPLOY = ROOT / "deploy"


def test_systemd_accepts_the_units(tmp_path):
    shutil.copy(
        DEPLOY / "torquewatch-can@.service", can := tmp_path / "torquewatch-can@can0.service"
    )
    command = [program("systemd-analyze"), "verify", DEPLOY / "torquewatch.service", can]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "torquewatch" in done.stderr) == (0, False), done.stderr


def test_promtool_accepts_the_scrape_job_and_the_rules():
    command = [program("promtool"), "check", "config", DEPLOY / "prometheus.yml"]
    assert "rules found" in subprocess.check_output(command, text=True)


@contextlib.contextmanager
def prometheus(folder, target):
    settings = (DEPLOY / "prometheus.yml").read_text()
    (folder / "prometheus.yml").write_text(
        settings.replace("127.0.0.1:7410", target).replace("5s", "1s")
    )
    shutil.copy(DEPLOY / "alerts.yml", folder)
    address = f"127.0.0.1:{free_port()}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error"]
    command = [program("prometheus"), *flags, f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=folder) as server, client_of(f"http://{address}") as http:

        def query(expression):
            with contextlib.suppress(httpx.TransportError, json.JSONDecodeError):
                return http.get("/api/v1/query", params={"query": expression}).json()["data"][
                    "result"
                ]

        try:
            yield query
        finally:
            server.terminate()


def test_prometheus_answers_grafana_and_fires_for_a_stop_and_a_death(
    start_demo, receiver, tmp_path
):
    process, _, http = start_demo(receiver.settings("hook"))
    http.delete("/v1/profile")  # Any command ends the demo's story.
    subprocess.run(
        [program("promtool"), "check", "metrics"], input=http.get("/metrics").content, check=True
    )
    with prometheus(tmp_path, http.base_url.netloc.decode()) as query:

        def firing():
            return {one["metric"]["alertname"] for one in query('ALERTS{alertstate="firing"}')}

        for panel in json.loads((DEPLOY / "grafana.json").read_text())["panels"]:
            for target in panel["targets"]:
                text = target["expr"].replace("$robot", "demo").replace("$__rate_interval", "1m")
                until(lambda text=text: query(text), panel["title"])
        assert "TorquewatchMonitorDead" not in firing()

        http.post("/v1/demo/push")
        until(lambda: firing() >= {"TorquewatchArmStopped", "TorquewatchCollision"})
        process.kill()
        until(lambda: "TorquewatchMonitorDead" in firing())
