"""The files in deploy/, with the programs that read them."""

import contextlib
import json
import os
import shutil
import subprocess

import httpx
import pytest

from tests.api.conftest import program
from tests.api.support import HIT_N, store_weeks
from tests.live.rig import ROOT, client_of, free_port, until
from torquewatch.monitor.drift.zeros import fit_of

DEPLOY = ROOT / "deploy"


def test_systemd_accepts_the_units(tmp_path):
    shutil.copy(
        DEPLOY / "torquewatch-can@.service", can := tmp_path / "torquewatch-can@can0.service"
    )
    command = [program("systemd-analyze"), "verify", DEPLOY / "torquewatch.service", can]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "torquewatch" in done.stderr) == (0, False), done.stderr


def values(unit, key):
    lines = (DEPLOY / unit).read_text().splitlines()
    return [line.partition("=")[2] for line in lines if line.startswith(f"{key}=")]


@pytest.mark.parametrize("can_restart", [True, False])
def test_the_can_link_comes_up_whether_or_not_its_driver_can_restart(tmp_path, can_restart):
    refusal = "" if can_restart else 'case "$*" in *restart-ms*) exit 2;; esac\n'
    (tmp_path / "ip").write_text(f'#!/bin/sh\n{refusal}echo "$*"\n')
    (tmp_path / "ip").chmod(0o755)
    unit, done = "torquewatch-can@.service", ""
    environment = dict(line.strip('"').split("=") for line in values(unit, "Environment"))
    environment["PATH"] = f"{tmp_path}{os.pathsep}/bin"
    for line in values(unit, "ExecStart"):
        command = ["sh", "-c", line.removeprefix("-").replace("%i", "no-such-link")]
        may_fail = line.startswith("-")
        done += subprocess.run(
            command, env=environment, check=not may_fail, capture_output=True, text=True
        ).stdout
    assert done.endswith("up type can bitrate 1000000\n")
    assert ("restart-ms 100" in done) == can_restart


def test_the_unit_outlasts_a_late_network_and_a_late_adapter():
    unit = "torquewatch.service"
    first = {"network-online.target", "modprobe@cdc_acm.service", "modprobe@usbserial.service"}
    for key in ("Wants", "After"):
        assert first <= set(" ".join(values(unit, key)).split())
    assert (values(unit, "Restart"), values(unit, "RestartPreventExitStatus")) == (["always"], [])


def test_promtool_accepts_the_scrape_job_and_the_rules():
    command = [program("promtool"), "check", "config", DEPLOY / "prometheus.yml"]
    assert "rules found" in subprocess.check_output(command, text=True)


def test_a_high_stopping_force_and_unseen_motion_fire_only_if_they_last():
    command = [program("promtool"), "test", "rules", ROOT / "tests/api/alerts_test.yml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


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


def test_prometheus_answers_grafana_and_notices_a_stop_and_a_death(
    make_cell, receiver, calibration, tmp_path
):
    cell, port = make_cell(settings=receiver.settings("hook")), free_port()
    store_weeks(cell.state, fit_of(calibration))
    with prometheus(tmp_path, f"127.0.0.1:{port}") as query:

        def alerts(state):
            return {one["metric"]["alertname"] for one in query(f'ALERTS{{alertstate="{state}"}}')}

        with cell.start("--port", port).connect() as http:
            metrics = until(
                lambda: b"halt_seconds" in (got := http.get("/metrics").content) and got
            )
        subprocess.run([program("promtool"), "check", "metrics"], input=metrics, check=True)
        for panel in json.loads((DEPLOY / "grafana.json").read_text())["panels"]:
            for target in panel["targets"]:
                text = target["expr"].replace("$robot", "demo").replace("$__rate_interval", "1m")
                until(lambda text=text: query(text), panel["title"])
        until(lambda: "TorquewatchMonitorDead" not in alerts("pending") | alerts("firing"))

        cell.device.set(force_n=HIT_N)
        until(lambda: alerts("firing") >= {"TorquewatchArmStopped", "TorquewatchCollision"})
        cell.process.kill()
        # How long it is pending before it fires is in alerts_test.yml.
        until(lambda: "TorquewatchMonitorDead" in alerts("pending"))


def test_grafana_plots_each_figure_of_the_trend_over_weeks():
    panels = json.loads((DEPLOY / "grafana.json").read_text())["panels"]
    plotted = str([one["targets"] for one in panels if one.get("timeFrom") == "14d"])
    for name in ("friction_drift", "place_nearness", "unseen_motion", "halt_seconds", "warnings"):
        assert f"torquewatch_{name}" in plotted
