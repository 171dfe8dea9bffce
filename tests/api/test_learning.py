"""Learning again in a running gateway, and choosing an earlier calibration."""

import asyncio
import contextlib
import json
import os
import resource
import socket
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace

from tests.api.support import HIT_N, make_watching, state_of
from torquewatch import Monitor, Settings, settings_from
from torquewatch.api.learning import tape
from torquewatch.api.learning.learner import BUSY, NOT_READY, OUTDATED, Learner
from torquewatch.api.learning.shelf import INTERRUPTED, UNREADABLE, Shelf
from torquewatch.api.learning.tape import Tape
from torquewatch.api.link.downlink import Downlink
from torquewatch.api.recording import history
from torquewatch.api.recording.calibrations import Calibrations
from torquewatch.api.recording.history import History
from torquewatch.api.store.database import Database
from torquewatch.cli import main
from torquewatch.config.calibration_packing import packed, unpack_calibration
from torquewatch.config.calibration_work import LearnedWork, Region, Taught
from torquewatch.config.learning import UNDER_WAY, deciding
from torquewatch.config.robots import read_urdf
from torquewatch.config.settings import Load
from torquewatch.errors import InputError
from torquewatch.hardware.address import Address
from torquewatch.hardware.logs.mcap_reader import McapLog
from torquewatch.hardware.sim.arm import SimulatedArm
from torquewatch.link import Chunk
from torquewatch.offline.relearning import compare, fit
from torquewatch.records import Recording, State
from torquewatch.watcher import calibrations as of_watcher
from torquewatch.watcher.plan import Plan
from torquewatch.watcher.run_info import describe_run

BATCH = 125  # Half a second.


@pytest.fixture
def run_of(tmp_path, robot, calibration):
    """Gives a run without its processes: what its service knows, and the chunks that it gets."""

    def make(*, shadow, in_force=calibration):
        monitor = Monitor(robot, in_force)
        outputs = [] if shadow else [Address.parse("udp://127.0.0.1:9", ["udp"])]
        plan = Plan("demo", Settings(), "udp://127.0.0.1:9", outputs, tmp_path)
        info = describe_run(plan, monitor, of_watcher.Calibrations(monitor, tmp_path))

        def chunks(recording, resets_at=()):
            for index, start in enumerate(range(0, len(recording), BATCH)):
                if shadow or index in resets_at:
                    monitor.reset()
                was_stopped, part = monitor.state is State.STOPPED, recording[start:][:BATCH]
                monitor.run(part)
                events, is_stopped = monitor.take_events(), monitor.state is State.STOPPED
                stop = events[-1].number if is_stopped and not was_stopped else None
                inputs, armed = [row.tobytes() for row in part.rows()], not is_stopped
                yield Chunk(index, 0.0, inputs, b"", events, stop, monitor.checkpoint(), armed)

        def record(chunks, seconds=600):
            made = Tape(tmp_path / "work", seconds, info, Calibrations(info))
            for chunk in chunks:
                if not made.is_complete:
                    made.write([chunk])
            return made

        return SimpleNamespace(info=info, chunks=chunks, record=record)

    return make


@pytest.fixture(scope="module")
def pushed():
    """Ten seconds of work, with a push of 25 N at 3 s."""
    arm = SimulatedArm(read_urdf("demo"), seed=1)
    arm.permit, samples = True, []
    for force_n, seconds in ((None, 3.1), ([0, 25, 0], 0.3), (None, 6.6)):
        arm.force_n = force_n and np.array(force_n)
        samples += arm.record(seconds)
    return Recording.of("pushed", samples)


def spans_of(made):
    spans = []
    for path in made.pieces:
        with McapLog(path) as log:
            times = np.concatenate([block.t for block in log.blocks()])
        spans.append((round(times[0], 1), round(times[-1], 1)))
    return spans


def wider(calibration, factor):
    tuning = calibration.with_measured_velocity
    bands = {
        name: replace(one, collision_floor=[factor * nm for nm in one.collision_floor])
        for name, one in tuning.thresholds.bands.items()
    }
    tuning = replace(tuning, thresholds=replace(tuning.thresholds, bands=bands))
    return replace(calibration, with_measured_velocity=tuning)


def test_a_live_arms_standstill_after_a_stop_is_not_taken_for_work(run_of, pushed):
    run = run_of(shadow=False)
    made = run.record(run.chunks(pushed, resets_at=[13]), seconds=4.9)
    assert spans_of(made) == [(0.5, 4.5), (7.0, 9.5)]
    assert list(made.stops_s) == [pytest.approx(3.1, abs=0.1)]


def test_shadow_mode_records_through_what_the_old_calibration_would_stop(run_of, pushed):
    run = run_of(shadow=True)
    made = run.record(run.chunks(pushed), seconds=5.9)
    assert (spans_of(made), made.stops_s) == ([(0.5, 6.5)], set())


def test_lost_samples_begin_a_new_piece(run_of, pushed):
    run = run_of(shadow=True)
    made = run.record((one for one in run.chunks(pushed) if one.index != 4), seconds=2.9)
    assert spans_of(made) == [(0.5, 2.0), (3.0, 4.5)]


def test_an_arm_that_stands_still_is_waited_for(run_of, tmp_path):
    run, standing = run_of(shadow=True), SimulatedArm(read_urdf("demo")).record(2)
    made = run.record(run.chunks(Recording.of("standing", standing)))
    assert (made.done_s, made.pause, list(tmp_path.iterdir())) == (0, tape.STILL, [])


@pytest.mark.parametrize(("cap", "value"), [("MAX_BYTES", 60_000), ("MAX_SAMPLES", 300)])
def test_a_recording_ends_at_its_cap(run_of, pushed, monkeypatch, cap, value):
    monkeypatch.setattr(tape, cap, value)
    monkeypatch.setattr("torquewatch.hardware.logs.mcap_writer.SYNC_S", 0.0)
    run = run_of(shadow=True)
    made = run.record(run.chunks(pushed))
    assert made.is_complete
    assert 0 < made.done_s < 3
    assert len(made.pieces) == 1


def learn_from(run, chunks, then):
    """Feed a learner until its phase is no longer the first, or else call `then`."""

    async def main():
        ours, theirs = socket.socketpair()
        with ours, theirs:
            database = Database(Path(run.info.state_dir) / "events.db", print)
            learner = Learner(run.info, Downlink(ours), database, Calibrations(run.info))
            assert learner.start(10, 1) is None
            assert learner.start(10, 1) == BUSY
            while not learner.state.wanted_s:
                await asyncio.sleep(0.005)
            for chunk in chunks:
                learner.add(chunk)
            while learner.state.phase == "recording" and learner.state.done_s < 9:
                await asyncio.sleep(0.005)
            await then(learner)
            return learner.state

    return asyncio.run(main())


@pytest.mark.parametrize("how", ["nearly", "suddenly"])
def test_a_full_disk_ends_learning_and_leaves_nothing(run_of, pushed, tmp_path, monkeypatch, how):
    run, limits = run_of(shadow=True), resource.getrlimit(resource.RLIMIT_FSIZE)
    chunks = list(run.chunks(pushed))
    monkeypatch.setattr("torquewatch.hardware.logs.mcap_writer.SYNC_S", 0.0)
    try:
        if how == "nearly":
            monkeypatch.setattr(tape, "RESERVE_BYTES", 1 << 62)
        else:
            resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
        state = learn_from(run, chunks, Learner.end)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert state.phase == "failed"
    assert "could not be stored" in state.sentence
    assert list(tmp_path.iterdir()) == []


def test_discarding_leaves_nothing(run_of, pushed, tmp_path):
    run = run_of(shadow=True)
    assert learn_from(run, run.chunks(pushed), Learner.discard).phase == "idle"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("text", "problem"),
    [(None, INTERRUPTED), ('{"learning": {"pha', UNREADABLE), ('{"version": 2}', UNREADABLE)],
)
def test_what_a_crash_has_left_is_cleared_and_named(tmp_path, text, problem):
    (shelf := Shelf(tmp_path)).begin()
    (shelf.folder / "work.part").write_bytes(b"half")
    if text:
        (shelf.folder / "learning.json").write_text(text)
    assert Shelf(tmp_path).recover().learning.sentence == problem
    assert list(tmp_path.iterdir()) == []


def test_the_candidate_keeps_what_was_taught_and_declared_and_learns_no_stop(
    run_of, pushed, calibration
):
    region = Region(centre=[2.0] * 7, reach=[0.1] * 7, tip_m=(0.0, 0.0, 1.0))
    place = Taught(
        number=1,
        recording="stop.mcap",
        t_s=1.0,
        region=region,
        heading=[0.0] * 7,
        torques=[[1.0] * 7],
        low=[0.0],
        high=[1.0],
        force_n=5.0,
    )
    old = replace(calibration, tool=Load(mass_kg=0.2), work=LearnedWork(taught=[place]))
    run = run_of(shadow=True, in_force=old)
    paths = list(map(str, run.record(run.chunks(pushed), seconds=8.9).pieces))
    new = unpack_calibration(fit(paths, packed(old), [(0.0, 4.0)]))
    assert (new.work.taught, new.tool) == ([place], old.tool)
    assert 4 < new.report.usable_s < 5.6
    with pytest.raises(InputError, match="learn it in shadow mode"):
        fit(paths, packed(old), [(0.0, 9.0)])


def test_the_comparison_gives_stops_and_newtons_and_keeps_the_bounds(run_of, pushed, calibration):
    run = run_of(shadow=True)
    paths = list(map(str, run.record(run.chunks(pushed), seconds=4.9).pieces))
    tight, loose, blind = (packed(wider(calibration, factor)) for factor in (1, 2, 100))

    found = compare(paths, tight, loose, tight, None)
    assert [(stop.by, round(stop.at_s)) for stop in found.stops] == [("both", 3)]
    assert (found.in_force.stops, found.candidate.stops, found.unusable) == (1, 1, None)
    assert found.in_force.median_n < found.candidate.median_n <= found.candidate.worst_n

    found = compare(paths, tight, blind, tight, None)
    assert [stop.by for stop in found.stops] == ["in_force"]
    assert "The candidate is looser" in found.warnings[0]
    assert any("would not make 1 of" in warning for warning in found.warnings)
    assert "too loose beside the one that this run started with" in found.unusable


@pytest.mark.parametrize("skipped", [4, 5])
def test_a_stop_counts_however_early_in_the_trial_it_comes(run_of, pushed, calibration, skipped):
    run = run_of(shadow=True)
    chunks = list(run.chunks(pushed))[skipped:]
    paths = list(map(str, run.record(chunks, seconds=1.9).pieces))
    tight, blind = (packed(wider(calibration, factor)) for factor in (1, 100))
    assert compare(paths, blind, tight, blind, None).candidate.stops == 1
    assert [stop.by for stop in compare(paths, tight, tight, tight, None).stops] == ["both"]


@pytest.mark.parametrize(
    ("change", "counts"),
    [
        ({"stop": {"shadow": True, "urls": ["gpio://gpiochip0/17"]}}, False),
        ({"robot": {"name": "cell 3", "urdf": "/etc/arm.urdf"}, "plc": {}}, False),
        ({"detection": {"timeout_s": 0.2}, "watcher": {"priority": 0}}, False),
        ({"detection": {"ceiling_n": 100}}, True),
        ({"joints": {"elbow": {"torque_sign": -1}}}, True),
        ({"robot": {"torque_lag_s": 0.01}}, True),
        ({"tool": {"mass_kg": 1}}, True),
        ({"profiles": {"press": {"scale": 2}}}, True),
    ],
)
def test_only_settings_that_bear_on_a_calibration_outdate_a_candidate(change, counts):
    assert (deciding(settings_from(change)) != deciding(Settings())) == counts


def test_the_history_is_bounded_but_spares_what_is_needed(tmp_path, calibration, monkeypatch):
    kept, all_four = History(tmp_path), [wider(calibration, k) for k in (1.1, 1.2, 1.3, 1.4)]
    first, _, third, fourth = checksums = [one.checksum for one in all_four]
    for k, one in enumerate(all_four):
        kept.keep(one, [])
        os.utime(path := tmp_path / "calibrations" / f"{one.checksum}.json", (k, k))
    assert [one.checksum for one in kept.listed(calibration.model_hash)] == checksums[::-1]
    assert kept.listed("another arm") == []
    monkeypatch.setattr(history, "MAX_BYTES", 2.5 * path.stat().st_size)
    kept.keep(all_four[-1], [first])
    assert [one.checksum for one in kept.listed(calibration.model_hash)] == [fourth, third, first]
    path.write_text(path.read_text()[:-99])
    assert History(tmp_path).listed(calibration.model_hash)[0].checksum == third
    with pytest.raises(InputError, match="no such calibration"):
        kept.load("../adjustments")


def test_a_live_cell_learns_under_protection_and_the_engineer_decides(
    make_cell, calibration, capsys
):
    cell, first = make_cell(), calibration.checksum
    # Seconds of work must be recorded without a fault, however busy the machine is.
    settings = cell.folder / "cell.toml"
    text = settings.read_text().replace("timeout_s = 0.3", "timeout_s = 10")
    settings.write_text(f"{text}[stop]\nhalt_timeout_s = 10\n")
    cell.start_moving()

    def command(*words):
        status = main([*words, "--state-dir", str(cell.state)])
        return status, capsys.readouterr().out

    def learning():
        return http.get("/v1/learning").json()

    def wait_for_the_result():
        """A process of the lowest priority takes as long as a busy machine lets it."""
        while learning()["phase"] in UNDER_WAY:
            if state_of(http) == "stopped":
                make_watching(http)
            hurry_idle_helper()
            time.sleep(0.1)

    def hurry_idle_helper():
        """Return whether there is one. Where that is allowed, it gets this test's priority."""
        service, found = cell.service_pid, False
        for pid in map(int, Path(f"/proc/{service}/task/{service}/children").read_text().split()):
            with contextlib.suppress(OSError):
                if os.sched_getscheduler(pid) == os.SCHED_IDLE:
                    found = True
                    os.sched_setscheduler(pid, os.SCHED_OTHER, os.sched_param(0))
                    os.setpriority(os.PRIO_PROCESS, pid, os.nice(0))
        return found

    with cell.connect() as http:
        lengths = {"minutes": 0.07, "trial_minutes": 0.05}
        assert "still protects" in http.post("/v1/learning", json=lengths).json()["sentence"]
        assert command("learn")[0] == 1
        while not hurry_idle_helper():
            assert learning()["phase"] in ("recording", "calibrating")
            time.sleep(0.05)
        cell.device.set(force_n=HIT_N)
        cell.permits.wait_for(False)
        cell.device.set(force_n=None)
        wait_for_the_result()

        status, said = command("learn", "--show")
        comparison = learning()["comparison"]
        assert comparison["in_force"]["checksum"] == first
        assert all(comparison[side]["median_n"] > 0 for side in ("in_force", "candidate"))
        assert (status, NOT_READY in said, "Slow squeeze, median [N]" in said) == (1, True, True)
        http.post("/v1/stop")
        short = comparison["candidate"]["checksum"]
        assert http.post(f"/v1/learning/apply?candidate={short}").json()["detail"] == NOT_READY

    # A ready one takes a minute to record, so one is put in its place between two runs.
    cell.end()
    ready, stored = wider(calibration, 1.2), cell.state / "learning/learning.json"
    content = json.loads(stored.read_text())
    content["learning"]["comparison"]["unusable"] = None
    content["learning"]["comparison"]["candidate"].update(checksum=ready.checksum, not_ready=[])
    stored.write_text(json.dumps(content))
    ready.save(cell.state / "learning/candidate.json")
    settings.write_text(f"{text}[stop]\nhalt_timeout_s = 9\n")

    with cell.start().connect() as http:
        make_watching(http)
        assert "Stop the arm first" in command("learn", "--apply")[1]
        thresholds = http.get("/v1/thresholds").json() | {"force_n": 500.0}
        assert http.put("/v1/thresholds", json=thresholds).is_success
        assert learning()["objection"] == OUTDATED
        http.delete("/v1/thresholds")
        http.post("/v1/stop")
        assert f"{ready.checksum} is in force" in command("learn", "--apply")[1]

        wider(calibration, 1.1).save(cell.folder / "third.json")
        assert command("use", str(cell.folder / "third.json"))[0] == 0
        assert learning()["phase"] == "idle"
        assert len(command("use", "--list")[1].splitlines()) == 1 + 3
        assert command("use", first)[0] == 0
        assert (cell.status.calibration.checksum, state_of(http)) == (first, "stopped")
