"""A PLC, a change of calibration and a shadow run, with real processes."""

import contextlib
import json
import os
import resource
import signal
import time
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace
from pymodbus.client import ModbusTcpClient

from benchmarks.release import with_memory
from tests.api.support import HIT_N, SETTINGS, make_watching, recorded_collision, scaled, state_of
from tests.live.rig import free_port, until
from torquewatch import Monitor, load_calibration, replay
from torquewatch.config.adjustments import Adjustments, load_adjustments, store_calibration
from torquewatch.config.calibration_packing import packed
from torquewatch.errors import InputError
from torquewatch.hardware.logs.mcap_reader import McapLog
from torquewatch.link import MAX_CALIBRATION_BYTES, MAX_PACKET_BYTES, Request, calibration_notice
from torquewatch.monitor.permit.causes import Cause
from torquewatch.records import Notice
from torquewatch.watcher.calibrations import Calibrations
from torquewatch.watcher.commands import CommandHandler
from torquewatch.watcher.lasting import NO_STORE, NOT_CHECKED, LastingCommands
from torquewatch.watcher.loop import Watcher
from torquewatch.watcher.trial import RECURRING

STATE, PERMIT, CAUSE, NEARNESS, HEARTBEAT, SHADOW, PROFILE, RESULT = range(8)
GRAVEST = 9
SET_PROFILE, SET_PAYLOAD, RESET = range(100, 103)
DONE, REFUSED = 2, 3


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def more_settings(port):
    return f"[plc]\nport = {port}\nallow_writes = true\n[profiles.press]\nnumber = 3\nscale = 5\n"


def connect_plc(port):
    client = ModbusTcpClient("127.0.0.1", port=port, timeout=10)
    until(client.connect, "the PLC's port")
    return client


@pytest.fixture
def plc(http, port):
    with connect_plc(port) as client:
        yield client


def read(plc):
    return plc.read_input_registers(0, count=8).registers


def result_of_edge(plc):
    for level in (0, 1):
        plc.write_register(RESET, level)
    return until(lambda: (result := read(plc)[RESULT]) > 1 and result)


def audit(http):
    return http.get("/v1/audit?limit=1000").json()["actions"]


def widened(calibration, factor, padding_bytes=0):
    """Return one with other thresholds. Its robot's name takes the padding."""

    def wider(tuning):
        bands = {
            name: replace(one, collision_floor=[factor * nm for nm in one.collision_floor])
            for name, one in tuning.thresholds.bands.items()
        }
        return replace(tuning, thresholds=replace(tuning.thresholds, bands=bands))

    return replace(
        calibration,
        robot=calibration.robot + np.random.default_rng(0).bytes(padding_bytes).hex(),
        peak_nm={"elbow": 70.0},
        with_measured_velocity=wider(calibration.with_measured_velocity),
    )


def checksum_in_force(http):
    return http.get("/v1/robot").json()["calibration_checksum"]


def assert_its_box_replays(http, event, folder):
    (folder / "box.mcap").write_bytes(http.get(f"/v1/events/{event['id']}/recording").content)
    (again,) = [
        e for e in replay(folder / "box.mcap", "demo").events if e.number == event["number"]
    ]
    for key in ("start_s", "joint", "predicted_nm", "threshold_nm", "message"):
        assert getattr(again, key) == event[key]


def test_a_plc_reads_the_state_and_a_heartbeat_that_stops_with_the_watcher(plc, http, shared_cell):
    first = until(lambda: (now := read(plc))[NEARNESS] < 1000 and now)
    assert (first[:NEARNESS], first[SHADOW]) == ([2, 1, 0xFFFF], 0)
    until(lambda: read(plc)[HEARTBEAT] != first[HEARTBEAT])
    http.post("/v1/stop")
    assert plc.read_holding_registers(0, count=3).registers == [3, 0, Cause.MANUAL_STOP]
    shared_cell.process.send_signal(signal.SIGSTOP)
    try:
        silent = until(lambda: (now := read(plc))[STATE] == 0 and now)
        time.sleep(0.25)
        assert (read(plc)[HEARTBEAT], silent[PERMIT]) == (silent[HEARTBEAT], 0)
        assert plc.write_register(SET_PROFILE, 3).exception_code == 6
    finally:
        shared_cell.process.send_signal(signal.SIGCONT)


def test_a_plc_is_told_what_stopped_the_arm_and_of_a_graver_cause_since(plc, http, shared_cell):
    def causes():
        registers = plc.read_input_registers(0, count=GRAVEST + 1).registers
        return registers[CAUSE], registers[GRAVEST]

    assert causes() == (0xFFFF, 0xFFFF)
    http.post("/v1/stop")
    assert causes() == (Cause.MANUAL_STOP, Cause.MANUAL_STOP)
    shared_cell.device.set(force_n=HIT_N)
    until(lambda: causes() == (Cause.MANUAL_STOP, Cause.COLLISION))


def test_only_an_edge_on_one_connection_resets_and_only_the_stop_it_saw(plc, http, port):
    http.post("/v1/stop")
    rows = len(audit(http))
    plc.write_register(RESET, 0)
    with connect_plc(port) as other:
        other.write_register(RESET, 1)
    plc.close()
    plc.connect()
    for _ in range(2):
        plc.write_register(RESET, 1)
    read(plc)
    http.post("/v1/stop")
    assert result_of_edge(plc) == REFUSED
    assert (state_of(http), len(audit(http))) == ("stopped", rows + 2)
    assert "stopped again" in audit(http)[0]["refusal"]

    until(lambda: result_of_edge(plc) == DONE)
    row = audit(http)[0]
    assert (row["who"], row["kind"]) == ("the PLC from 127.0.0.1", "reset")
    assert http.get(f"/v1/events/{row['event']}").json()["cause"] == "manual_stop"
    http.post("/v1/stop")
    plc.write_register(RESET, 1)
    assert (read(plc)[RESULT], state_of(http)) == (DONE, "stopped")


def test_what_is_not_in_the_register_map_is_refused(plc):
    answers = [
        plc.write_register(PERMIT, 1),
        plc.read_holding_registers(GRAVEST, count=2),
        plc.write_register(103, 1),
        plc.write_register(RESET, 2),
        plc.write_coil(RESET, True),
    ]
    assert [answer.exception_code for answer in answers[:4]] == [2, 2, 2, 3]
    assert answers[4].isError()


def test_idle_connections_make_way_for_one_in_use(plc, port):
    idle = []
    for _ in range(20):
        idle.append(connect_plc(port))
        assert len(read(plc)) == 8
    idle[0].socket.settimeout(10)
    assert idle[0].socket.recv(1) == b""
    for one in idle:
        one.close()


def test_signals_are_recorded_on_change_and_have_no_audit_row(plc, http, shared_cell, tmp_path):
    rows = len(audit(http))
    for values in ([3, 5], [3, 5], [0, 5], [0, 0]):
        assert not plc.write_registers(SET_PROFILE, values).isError()
        samples = shared_cell.status.samples
        until(lambda: shared_cell.status.samples > samples + 20)  # noqa: B023
    http.post("/v1/stop")
    (event,) = http.get("/v1/events?limit=1").json()["events"]
    box = until(lambda: (got := http.get(f"/v1/events/{event['id']}/recording")).is_success and got)
    (tmp_path / "box.mcap").write_bytes(box.content)
    with McapLog(tmp_path / "box.mcap") as log:
        notices = [item for item in log._inputs() if isinstance(item, Notice)]
    told = [(one.kind, one.value) for one in notices if one.kind.endswith("_signal")]
    assert told == [
        ("payload_signal", 0.05),
        ("profile_signal", 3),
        ("profile_signal", 0),
        ("payload_signal", 0),
    ]
    assert len(audit(http)) == rows + 1


def test_a_profile_of_every_cycle_counts_as_a_trial_and_a_handover_does_not(plc, http, shared_cell):
    def progress_after(profile):
        plc.write_register(SET_PROFILE, profile)
        until(lambda: (shared_cell.status.profile is None) == (profile == 0))
        return shared_cell.status.progress

    http.put("/v1/thresholds", json=scaled(http, 2.9)).raise_for_status()
    for cycle in range(1, RECURRING + 1):
        progress_after(3)
        time.sleep(0.03)
        assert (progress_after(0).loosened_s < 1e-6) == (cycle == RECURRING)
    http.put("/v1/payload", json={"mass_kg": 0.1, "handover_s": 2}).raise_for_status()
    until(lambda: shared_cell.status.progress.loosened_s > 0.1)


def test_a_live_run_takes_up_a_calibration_only_while_stopped(http, shared_cell, calibration):
    folder, other = shared_cell.folder, widened(calibration, 1.2, 1_250_000)
    assert 0.85 < len(packed(other)) / MAX_CALIBRATION_BYTES <= 1
    other.save(folder / "other.json")
    body, before = (folder / "other.json").read_bytes(), http.get("/v1/status").json()
    assert "Stop the arm first" in http.put("/v1/calibration", content=body).json()["detail"]
    http.post("/v1/stop")
    assert "no previous" in http.post("/v1/calibration/previous").json()["detail"]
    assert http.put("/v1/calibration", content=body[:-9]).status_code == 422
    assert http.put("/v1/calibration?replaces=0", content=body).status_code == 412
    replace(calibration, model_hash="another").save(folder / "wrong.json")
    wrong = http.put("/v1/calibration", content=(folder / "wrong.json").read_bytes())
    assert (wrong.status_code, checksum_in_force(http)) == (409, calibration.checksum)

    done = shared_cell.command("use", folder / "other.json")
    assert (done.returncode, other.checksum in done.stdout) == (0, True)
    robot = http.put("/v1/calibration", content=b"\xef\xbb\xbf" + body).json()
    assert robot["previous_calibration_checksum"] == calibration.checksum
    assert "The peak limit of elbow stays at its ceiling of 60" in done.stdout
    assert robot["joints"][3]["ceiling"]["peak_nm"] == 60
    elbow = http.get("/v1/thresholds").json()["joints"]["elbow"]
    assert (elbow["peak_nm"], elbow["scale"]) == (60, pytest.approx(3 / 1.2, abs=0.02))
    sanding = http.get("/v1/thresholds?profile=sanding").json()["joints"]["elbow"]
    assert sanding["scale"] == pytest.approx(10 / 1.2, abs=0.05)
    assert http.put("/v1/thresholds", json=scaled(http, 3)).status_code == 422
    status = http.get("/v1/status").json()
    assert (status["state"], status["checksum"] != before["checksum"]) == ("stopped", True)
    assert len(status["q"]) == 7
    too_loose, _, row = audit(http)[:3]
    assert too_loose["refusal"].startswith("The scale of")
    assert (row["before"], row["after"]) == tuple(
        {"calibration": one.checksum} for one in (calibration, other)
    )
    make_watching(http)
    until(lambda: shared_cell.device.speed > 0.2)
    assert_its_box_replays(http, recorded_collision(http, shared_cell.device), folder)

    http.post("/v1/stop")
    assert http.post("/v1/calibration/previous").is_success
    assert http.get("/v1/status").json()["checksum"] == before["checksum"]
    assert http.get("/v1/shift").json()["readiness"] is None


def test_a_memory_of_3000_cells_is_taken_up(http, shared_cell, robot, calibration, rehearsal):
    work = SimpleNamespace(robot=robot, calibration=calibration, loop=rehearsal)
    with_memory(work).save(path := shared_cell.folder / "large.json")
    assert len(packed(large := load_calibration(path))) > MAX_PACKET_BYTES
    http.post("/v1/stop")
    assert shared_cell.command("use", path).returncode == 0
    assert checksum_in_force(http) == large.checksum
    assert http.post("/v1/calibration/previous").is_success
    assert http.put("/v1/calibration", content=path.read_bytes()).is_success
    assert checksum_in_force(http) == large.checksum
    make_watching(http)
    assert len(http.get("/v1/robot").json()["places"]) == 1
    http.post("/v1/stop")
    assert http.post("/v1/calibration/previous").is_success


def test_a_looser_calibration_is_refused_at_once_and_in_steps(http, shared_cell, calibration):
    def put(one):
        return http.put("/v1/calibration", content=one.signed())

    http.post("/v1/stop")
    high = put(replace(calibration, peak_nm={"elbow": 600.0}))
    assert (high.status_code, "peak limit for elbow is 600" in high.text) == (409, True)
    assert put(step := widened(calibration, 2)).is_success
    widened(calibration, 4).save(path := shared_cell.folder / "wide.json")
    said = shared_cell.command("use", path)
    assert (said.returncode, "max_threshold_scale allows 3" in said.stdout) == (1, True)
    assert (checksum_in_force(http), "too loose" in audit(http)[0]["refusal"]) == (
        step.checksum,
        True,
    )
    assert put(calibration).is_success
    assert http.get("/v1/robot").json()["joints"][3]["ceiling"]["scale"] == 3


@contextlib.contextmanager
def no_room_for(*pids):
    """Permissions would not hold back a test that runs as root."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        for pid in pids:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, before[1]))
        yield
    finally:
        for pid in pids:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, before)


def test_a_calibration_that_cannot_be_stored_is_refused_but_a_stop_is_not(
    http, shared_cell, calibration
):
    (other := widened(calibration, 1.1)).save(path := shared_cell.folder / "unstored.json")
    before = shared_cell.status
    with no_room_for(shared_cell.process.pid, shared_cell.service_pid):
        assert shared_cell.command("stop").returncode == 0
        shared_cell.permits.wait_for(False)
        said = shared_cell.command("use", path)
        assert (said.returncode, "nothing has changed" in said.stdout) == (1, True)
        assert http.put("/v1/calibration", content=other.signed()).status_code == 409
        after = shared_cell.status
        assert (after.calibration, after.adjustments) == (before.calibration, before.adjustments)
    assert shared_cell.command("use", path).returncode == 0
    stored = load_adjustments(shared_cell.state, calibration.model_hash)
    assert stored.calibration == other.checksum
    assert shared_cell.command("use", "--previous").returncode == 0


def test_a_calibration_changes_only_if_a_service_is_there_to_store_it(
    http, shared_cell, calibration
):
    widened(calibration, 1.1).save(path := shared_cell.folder / "unstored.json")
    before, pid = checksum_in_force(http), shared_cell.service_pid
    os.kill(pid, signal.SIGSTOP)
    try:
        assert shared_cell.command("stop").returncode == 0
        said = shared_cell.command("use", path)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)
    stored = load_adjustments(shared_cell.state, calibration.model_hash).calibration
    in_force = shared_cell.status.calibration.checksum
    # A new service may have taken over in time.
    assert (said.returncode == 0) == (in_force != before)
    assert (stored or calibration.checksum) == in_force
    if in_force != before:
        assert shared_cell.command("use", "--previous").returncode == 0


def test_an_adopted_payload_that_cannot_be_stored_is_not_called_done(http, shared_cell):
    until(lambda: shared_cell.device.speed > 0.2)
    shared_cell.device.set(payload_kg=4.0)
    until(lambda: "payload" in [one.event.cause for one in shared_cell.status.causes if one.lasts])
    with no_room_for(shared_cell.service_pid):
        said = shared_cell.command("reset", "--adopt-payload")
    assert (said.returncode, "is not stored" in said.stdout) == (1, True)
    assert shared_cell.status.payload.mass_kg == pytest.approx(4, abs=1)
    until(lambda: http.put("/v1/payload", json={"mass_kg": 0}).is_success)


def test_a_taught_calibration_has_its_digest_and_is_taken_up(http, shared_cell, calibration):
    until(lambda: shared_cell.device.speed > 0.2)
    event = recorded_collision(http, shared_cell.device, rise_s=0.5)
    http.put(f"/v1/events/{event['id']}/verdict", json={"verdict": "false"})
    text = http.post(f"/v1/events/{event['id']}/teach").raise_for_status().json()["calibration"]
    changed = http.put("/v1/calibration", content=text.replace('"number":1,', '"number":2,'))
    assert (changed.status_code, "changed since it was written" in changed.text) == (422, True)
    assert http.put("/v1/calibration", content=text).json()["joints"][3]["ceiling"]["scale"] == 3
    assert http.post("/v1/calibration/previous").is_success


@pytest.mark.parametrize(
    ("cut", "is_served", "refusal"),
    [("STORING_S", True, None), ("STORING_S", False, NO_STORE), ("CHECKING_S", True, NOT_CHECKED)],
    ids=["a slow check", "no service", "an endless check"],
)
def test_the_check_of_a_calibration_has_its_own_time_and_its_own_refusal(
    tmp_path, monkeypatch, monitor, calibration, cut, is_served, refusal
):
    monkeypatch.setattr(f"torquewatch.watcher.lasting.{cut}", 0.0)
    watcher, calibrations = Watcher(monitor, None, {}), Calibrations(monitor, tmp_path)
    commands = CommandHandler(watcher, Adjustments(model_hash=""), "run", calibrations)
    link = SimpleNamespace(entered=0, stored=0, is_served=is_served, obey=commands.obey)
    lasting, other, replies = (
        LastingCommands(watcher, calibrations, link),
        widened(calibration, 1),
        [],
    )
    lasting.submit(Request("", calibration_notice(other), "a test"), replies.append)
    until(lambda: lasting.carry_on(may_obey=True) or replies)
    assert (replies, monitor.in_force.checksum == other.checksum) == ([refusal], refusal is None)


def test_one_that_is_too_large_is_refused_with_a_remedy(calibration):
    with pytest.raises(InputError, match="--calibration"):
        calibration_notice(widened(calibration, 1, 1_500_000))


def assert_that_loosened_time_does_not_count(cell, http):
    http.put("/v1/profile", json={"name": "sanding"}).raise_for_status()
    began = cell.status.progress
    until(lambda: cell.status.progress.armed_s > began.armed_s + 0.5)
    readiness = http.get("/v1/shift").json()["readiness"]
    assert readiness["watched_h"] * 3600 == pytest.approx(began.trial_s)
    assert "does not count" in readiness["reason"]
    http.delete("/v1/profile")
    until(lambda: cell.status.progress.trial_s > began.trial_s)


def test_a_shadow_run_rearms_changes_calibration_and_leaves_no_latch(make_cell, calibration, robot):
    port, other = free_port(), widened(calibration, 1.2)
    cell = make_cell(settings=f"{SETTINGS}[plc]\nport = {port}\n")
    device, folder = cell.device, cell.folder
    other.save(folder / "other.json")
    device.set(obeys=False)
    with cell.start("--shadow", "--record", folder / "run.mcap").connect() as http:
        until(lambda: state_of(http) == "watching")
        with connect_plc(port) as plc:
            assert (read(plc)[SHADOW], plc.write_register(SET_PROFILE, 1).exception_code) == (1, 1)
        assert http.put("/v1/calibration", content=(folder / "other.json").read_bytes()).is_success
        until(lambda: state_of(http) == "watching")
        event = recorded_collision(http, device)
        until(lambda: state_of(http) == "watching")
        before = http.get("/v1/shift").json()
        assert event["id"] in [one["event"] for one in before["stops"]]
        assert ("shadow mode", event["id"]) in [(row["who"], row["event"]) for row in audit(http)]
        said = cell.command("status").stdout
        assert ("SHADOW MODE" in said, "Not ready to go live. In 0.00 h" in said) == (True, True)
        assert_that_loosened_time_does_not_count(cell, http)
        maps = Path(f"/proc/{cell.service_pid}/maps").read_text()
        assert ("numba" in maps, "pinocchio" in maps) == (False, False)

    stored, (pid, address) = cell.events, (cell.service_pid, cell.address)
    os.kill(pid, signal.SIGKILL)
    until(lambda: cell.service_pid != pid and cell.address != address)
    replayed = [asdict(one) for one in replay(folder / "run.mcap", "demo").events]
    assert event["number"] in [one["number"] for one in replayed]
    assert [(e["cause"], e["start_s"], e["threshold_nm"]) for e in replayed] == [
        (e["cause"], e["start_s"], e["threshold_nm"]) for e in stored[: len(replayed)]
    ]
    assert "keeps the one" in replay(folder / "run.mcap", "demo", other).warnings[-1]
    with cell.connect() as http:
        after = http.get("/v1/shift").json()
        assert after["stops"][-len(before["stops"]) :] == before["stops"]
        assert after["watched_h"] > before["watched_h"] > 0
        until(lambda: state_of(http) == "watching")
        assert_its_box_replays(http, recorded_collision(http, device), folder)
    device.set(force_n=HIT_N)
    until(lambda: cell.status.state == "stopped")
    assert json.loads(cell.command("status", "--json").stdout)["shift"]["shadow"]
    cell.end(signal.SIGKILL)
    assert ("no_halt" in [one["cause"] for one in cell.events], cell.permits.heard) == (False, [])
    assert "[shadow] state          watching" in cell.output.read_text()

    device.set(force_n=None, obeys=True)
    cell.start().permits.wait_for(True)
    assert cell.status.calibration.checksum == other.checksum
    assert cell.status.calibration.ceilings.joints["elbow"].scale < 2.6
    cell.command("stop")
    assert cell.address
    assert calibration.checksum in cell.command("use", "--previous").stdout
    cell.end()
    latch = (cell.state / "latch.json").read_text()
    assert json.loads(latch)["cause"]

    widened(calibration, 1.1).save(folder / "arm.json")
    cell.start("--shadow").wait_for_text("is not used, as this run was given another")
    until(lambda: cell.status.state == "watching")
    assert cell.status.calibration.checksum == load_calibration(folder / "arm.json").checksum
    cell.end()
    assert (cell.state / "latch.json").read_text() == latch
    assert "the next live run will start stopped" in cell.output.read_text()
    assert load_adjustments(cell.state, robot.model_hash).calibration is None


def test_a_stored_calibration_that_is_gone_refuses_the_start(tmp_path, robot, calibration):
    stored = replace(
        load_adjustments(tmp_path, robot.model_hash),
        calibration="0" * 12,
        calibration_basis=calibration.checksum,
    )
    with pytest.raises(InputError, match="cannot be taken up again"):
        Calibrations(Monitor(robot, calibration), tmp_path).restore(stored)


def test_a_stored_calibration_that_is_too_loose_is_dropped_at_the_start(
    tmp_path, robot, calibration
):
    store_calibration(wide := widened(calibration, 10), tmp_path)
    stored = replace(
        load_adjustments(tmp_path, robot.model_hash),
        calibration=wide.checksum,
        calibration_basis=calibration.checksum,
    )
    stored.save(tmp_path)
    monitor = Monitor(robot, calibration)
    (warning,) = Calibrations(monitor, tmp_path).restore(stored)
    assert ("too loose" in warning, monitor.calibration) == (True, calibration)
    assert load_adjustments(tmp_path, robot.model_hash).calibration is None
