"""Has this checkout store one of everything, from a simulated cell, and list what its docs offer.

Run `python -m tests.released.pin VERSION` at a release. The tests open each folder ever after.
"""

import contextlib
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.api.support import SETTINGS, Receiver, make_watching, scaled, state_of
from tests.live.rig import Cell, until
from tests.released.interface import offered
from tests.released.manual import shown
from tests.released.working_device import WorkingDevice, calibrations_of_work

STORED = ("latch.json", "adjustments.json", "events.db", "recordings", "calibrations")
ANSWERED = ("/v1/events", "/v1/audit", "/v1/thresholds", "/v1/payload", "/v1/robot")
PUSH_N = (0, 70, 0)


def pin(folder):
    found, taught = calibrations_of_work()
    found.save("arm.json")
    taught.save("taught.json")
    flags = ["--robot", "demo", "--calibration", "arm.json"]
    with contextlib.closing(Receiver()) as receiver:
        # What it refuses stays in the outbox.
        receiver.answer = lambda *_: 503
        settings = SETTINGS + receiver.settings("line")
        with contextlib.closing(Cell(Path(), WorkingDevice(), flags, settings)) as cell:
            with cell.start("--record", "run.mcap").connect() as http:
                _work_until_pushed(cell, http)
                answers = {path: http.get(path).raise_for_status().json() for path in ANSWERED}
            cell.end()
            shutil.copytree(cell.state, folder / "state", ignore=_not_stored)
            with cell.start().connect() as http:
                until(lambda: http.get("/v1/status").json()["wrench"])
                lines = shown(offered(http, "run.mcap", "arm.json"))
    for name in ("cell.toml", "arm.json", "run.mcap"):
        shutil.copy(name, folder)
    (folder / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")
    (folder / "interface.txt").write_text("\n".join(lines) + "\n")


def _work_until_pushed(cell, http):
    """The push comes in the press, so its black box begins with the part in the gripper."""
    arm = cell.device.arm
    cell.device.start()
    until(lambda: state_of(http) == "watching")
    http.post("/v1/stop").raise_for_status()
    http.put("/v1/calibration", content=Path("taught.json").read_bytes()).raise_for_status()
    http.put("/v1/thresholds", json=scaled(http, 2)).raise_for_status()
    http.put("/v1/payload", json={"mass_kg": 0.1}).raise_for_status()
    make_watching(http)
    until(lambda: arm.pressing_n > 25, "the press")
    arm.push_n = PUSH_N
    until(lambda: state_of(http) == "stopped", "the stop")
    time.sleep(0.2)
    arm.push_n = (0, 0, 0)

    def newest():
        return http.get("/v1/events?kind=collision").json()["events"][0]

    until(lambda: newest()["has_recording"] and all(event["end_s"] for event in cell.events))
    mark = {"verdict": "real", "note": f"A push of {max(PUSH_N)} N."}
    http.put(f"/v1/events/{newest()['id']}/verdict", json=mark).raise_for_status()


def _not_stored(folder, names):
    return [name for name in names if Path(folder).name == "state" and name not in STORED]


if __name__ == "__main__":
    target = Path(__file__).parent / sys.argv[1]
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        # The files hold relative paths alone.
        pin(target)
