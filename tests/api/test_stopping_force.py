"""The stopping force of a real run, wherever it is shown."""

import contextlib
import math
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.api.plc import connect, plc_settings
from tests.api.support import SETTINGS, make_watching, recorded_collision, scaled
from tests.live.rig import Cell, DeviceProcess, free_port, until
from tests.support import as_if_slower
from torquewatch.config.robots import read_urdf

CEILING_N = 120
FASTER = "the arm moves faster than in calibration"


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def shared_cell(tmp_path_factory, calibration, port):
    """A shadow run of an arm that moves three times as fast as it did in calibration."""
    folder = tmp_path_factory.mktemp("cell")
    as_if_slower(calibration).save(folder / "arm.json")
    device = DeviceProcess("udp", read_urdf("demo"), calibration.joints)
    flags = ["--robot", "demo", "--calibration", folder / "arm.json"]
    with contextlib.closing(Cell(folder, device, flags, SETTINGS + plc_settings(port))) as cell:
        with (folder / "cell.toml").open("a") as settings:
            settings.write(f"ceiling_n = {CEILING_N}\n")
        device.set(obeys=False)
        yield cell.start("--shadow", stops=[])


def status(http):
    return http.get("/v1/status").json()


def metrics(http):
    families = text_string_to_metric_families(http.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return {sample.name.removeprefix("torquewatch_"): sample.value for sample in samples}


def test_motion_faster_than_in_calibration_is_shown_counted_and_journaled_once(shared_cell, http):
    until(lambda: (status(http)["stopping_force"] or {}).get("warning"), "the warning")
    warning = status(http)["stopping_force"]["warning"]
    assert FASTER in warning
    until(lambda: metrics(http)["unseen_motion_seconds_total"] > 2)
    assert shared_cell.output.read_text().count(warning) == 1
    assert warning in shared_cell.command("status").stdout
    assert FASTER in http.get("/v1/shift").json()["stopping_force_n"]["warning"]


def test_the_status_has_the_force_with_parts_that_add_up_to_it(http):
    now = until(lambda: (one := status(http))["stopping_force_n"] and one)
    force_n, parts = now["stopping_force_n"], now["stopping_force"]
    assert parts["calibrated_n"] < force_n
    assert parts["calibrated_n"] + sum(parts["allowances_n"].values()) == pytest.approx(
        force_n, abs=0.5
    )
    assert parts["sentence"].startswith(f"Stops at about {force_n:.0f} N, since ")
    assert parts["ceiling_n"] == http.get("/v1/robot").json()["ceiling_n"] == CEILING_N


def test_a_standing_arm_has_one_force_everywhere_and_a_brief_rise_is_kept(shared_cell, http, port):
    def agreed_n():
        with connect(port) as plc:
            (register,) = plc.read_input_registers(8, count=1).registers
        force_n, point = status(http)["stopping_force_n"], http.get("/v1/live").json()["points"][-1]
        others = [metrics(http)["stopping_force_newtons"], point["stopping_force_n"]]
        is_alike = others == pytest.approx([force_n] * 2, abs=0.1)
        return is_alike and register == math.ceil(force_n) and force_n

    shared_cell.device.set(works=False)
    try:
        until(lambda: shared_cell.device.speed < 1e-3)
        usual_n = until(agreed_n)
        http.put("/v1/profile", json={"name": "sanding", "seconds": 0.1})
        until(lambda: not status(http)["profile"])
        raised_n = max(
            one["stopping_force_n"] or 0 for one in http.get("/v1/live").json()["points"]
        )
        until(lambda: status(http)["stopping_force_n"] < 1.2 * usual_n)
        assert metrics(http)["stopping_force_peak_newtons"] >= raised_n - 0.01 > 1.5 * usual_n
    finally:
        shared_cell.device.set(works=True)


def test_without_fresh_data_no_force_is_stated(shared_cell, http, port):
    shared_cell.device.set(silent=True)
    until(lambda: status(http)["stopping_force_n"] is None)
    with connect(port) as plc:
        assert plc.read_input_registers(8, count=1).registers == [65535]
    assert "stopping_force_newtons" not in metrics(http)
    assert "No force is seen, since no fresh samples come." in shared_cell.command("status").stdout


def test_the_summary_states_the_force_of_the_present_trial_alone(shared_cell, http):
    def after_a_second_at(scale):
        changed_at = time.monotonic()
        http.put("/v1/thresholds", json=scaled(http, scale)).raise_for_status()
        time.sleep(1)
        forces = http.get("/v1/shift").json()["stopping_force_n"]
        assert 0 < forces["watched_s"] < time.monotonic() - changed_at + 0.4
        return forces

    forces = after_a_second_at(2)
    assert 0 < forces["median"] <= forces["worst"]
    assert (len(forces["q"]), len(forces["tip_m"])) == (7, 3)
    assert "N in the median. Its worst was" in shared_cell.command("status").stdout


def test_a_black_box_has_the_force_and_its_ceiling(shared_cell, http):
    shared_cell.device.set(works=False)
    try:
        until(lambda: shared_cell.device.speed < 1e-3)
        time.sleep(1)
        stated_n = status(http)["stopping_force_n"]
        event = recorded_collision(http, shared_cell.device)
    finally:
        shared_cell.device.set(works=True)
    plot = http.get(f"/v1/events/{event['id']}/plot").json()
    before = [point["stopping_force_n"] for point in plot["points"] if point["t"] < -0.1]
    assert (before[-1], plot["ceiling_n"]) == (pytest.approx(stated_n, rel=0.2), CEILING_N)
    make_watching(http)
