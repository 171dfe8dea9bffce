"""What each release stored still opens, and what it offered is still there."""

import contextlib
import json
import re
import shutil
from pathlib import Path

import pytest

from tests.api.support import Receiver
from tests.live.rig import Cell, DeviceProcess, until
from tests.released.interface import offered
from tests.released.manual import shown
from torquewatch import load_calibration, load_settings, replay
from torquewatch.config.robots import read_urdf
from torquewatch.offline.opening import open_for
from torquewatch.offline.replaying import monitor_for

RELEASES = [path.parent for path in sorted(Path(__file__).parent.glob("*/interface.txt"))]
OF_A_WORKING_CELL = [path for path in RELEASES if (path / "state/calibrations").exists()]
# What has changed on purpose. Each has an upgrade step in the changelog.
CHANGED = {
    "command simulate --delay required=False default=0.004": (
        "command simulate --delay required=False default=0.1"
    ),
}


@pytest.fixture(scope="module", params=RELEASES, ids=lambda path: path.name)
def release(request, tmp_path_factory):
    return shutil.copytree(request.param, tmp_path_factory.mktemp("release") / "copy")


@pytest.fixture(scope="module")
def answers(release):
    return json.loads((release / "answers.json").read_text())


@pytest.fixture(scope="module")
def receiver(release):
    with contextlib.closing(Receiver()) as listening:
        yield listening


@pytest.fixture(scope="module")
def upgraded(release, receiver):
    """Today's watcher, on the release's settings, calibration and state folder."""
    address = re.search(r"http://[\d.:]+", receiver.settings("any"))[0]
    settings = re.sub(r"http://[\d.:]+", address, (release / "cell.toml").read_text())
    device = DeviceProcess("udp", read_urdf("demo"), [])
    flags = ["--robot", "demo", "--calibration", release / "arm.json"]
    with contextlib.closing(Cell(release, device, flags, "")) as cell:
        (release / "cell.toml").write_text(settings)
        with cell.start().connect() as http:
            yield cell, http


def holds(now, then):
    """Whether all that was said then is said now. Lists may have grown at their start."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) >= len(then) and all(map(holds, now[::-1], then[::-1]))
    return now == then


def test_its_settings_and_calibration_open(release, answers):
    assert load_settings(release / "cell.toml").profiles["sanding"].max_s == 30
    robot = answers["/v1/robot"]
    started_with = robot.get("previous_calibration_checksum") or robot["calibration_checksum"]
    assert load_calibration(release / "arm.json").checksum == started_with
    for path in release.glob("state/calibrations/*.json"):
        assert load_calibration(path).checksum == path.stem


@pytest.mark.parametrize("pattern", ["run.mcap", "state/recordings/*.mcap"])
def test_its_recording_and_its_black_box_replay_to_their_stop(release, answers, pattern):
    stop = next(e for e in answers["/v1/events"]["events"][::-1] if e["kind"] == "collision")
    replayed = replay(max(release.glob(pattern)), "demo")
    first = next(e for e in replayed.events if e.cause not in ("contact", "manual_stop"))

    assert (first.cause, first.joint, replayed.warnings) == ("collision", stop["joint"], [])
    assert first.start_s == pytest.approx(stop["start_s"], abs=0.005)


@pytest.mark.parametrize("folder", OF_A_WORKING_CELL, ids=lambda path: path.name)
def test_its_black_box_goes_on_with_the_part_that_a_station_had_handed_over(folder):
    with open_for(max(folder.glob("state/recordings/*.mcap")), "demo", None) as log:
        monitor = monitor_for(log, "demo", None, None)
    work = monitor.calibration.work
    assert (len(work.loads), len(work.presses), len(work.taught)) == (2, 1, 1)
    assert (monitor.state, monitor.held_kg) == ("watching", pytest.approx(1, abs=0.05))


def test_its_state_folder_opens_whole_and_latched(upgraded, answers):
    cell, http = upgraded
    assert not any(cell.permits.next(150))
    assert "set by this: Sudden load" in http.get("/v1/status").json()["cause"]
    for path, then in answers.items():
        # A handover is not stored. A cell with stations begins one at each start.
        stored = {key: value for key, value in then.items() if key != "handover_s"}
        assert holds(http.get(path).json(), stored), path
    stop = next(e for e in answers["/v1/events"]["events"] if e["has_recording"])
    assert http.get(f"/v1/events/{stop['id']}/plot").json()["points"]


def test_the_webhooks_that_it_still_owed_are_delivered(release, upgraded, answers, receiver):
    def delivered(name):
        return {json.loads(body)["data"]["id"] for _, body in receiver.at(name)}

    owed = {event["id"] for event in answers["/v1/events"]["events"]}
    if not (names := load_settings(release / "cell.toml").webhooks):
        pytest.skip("this release's cell had no webhook")
    until(lambda: all(owed <= delivered(name) for name in names), "the old events")


def test_all_that_it_offered_is_still_offered_and_documented(release, upgraded):
    _, http = upgraded
    until(lambda: http.get("/v1/status").json()["wrench"])
    today = offered(http, release / "run.mcap", release / "arm.json")
    then = {
        CHANGED.get(line, line) for line in (release / "interface.txt").read_text().splitlines()
    }
    assert sorted(then - set(today)) == []
    assert sorted(then - set(shown(today))) == []
