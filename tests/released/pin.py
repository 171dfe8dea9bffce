"""Has this checkout store one of everything, from the simulated arm, and list what it offers.

Run `python -m tests.released.pin NAME` at a release. The tests open each folder ever after.
"""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

from tests.api.support import HIT_N, SETTINGS, recorded_collision, scaled
from tests.live.rig import Cell, DeviceProcess, until
from tests.released.interface import offered
from torquewatch import Settings, load_robot
from torquewatch.config.robots import read_urdf
from torquewatch.hardware.sim.arm import SimulatedArm
from torquewatch.monitor.commission.calibrate.recordings import calibrate_recordings

STORED = ("latch.json", "adjustments.json", "events.db", "recordings")


def pin(folder):
    urdf = read_urdf("demo")
    rehearsal = SimulatedArm(urdf).rehearse(40)
    calibration = calibrate_recordings([rehearsal], load_robot("demo"), Settings())
    calibration.save("arm.json")
    device = DeviceProcess("udp", urdf, calibration.joints)
    flags = ["--robot", "demo", "--calibration", "arm.json"]
    with contextlib.closing(Cell(Path(), device, flags, SETTINGS)) as cell:
        with cell.start_moving("--record", "run.mcap").connect() as http:
            http.put("/v1/thresholds", json=scaled(http, 2)).raise_for_status()
            http.put("/v1/payload", json={"mass_kg": 0.1}).raise_for_status()
            until(lambda: cell.status.samples > 700)
            stop = recorded_collision(http, device, rise_s=0.1, hold_s=0.3)
            mark = {"verdict": "real", "note": f"A push of {max(HIT_N)} N."}
            http.put(f"/v1/events/{stop['id']}/verdict", json=mark).raise_for_status()
            until(lambda: all(event["end_s"] for event in cell.events))
            paths = ("/v1/events", "/v1/audit", "/v1/thresholds", "/v1/payload", "/v1/robot")
            answers = {path: http.get(path).raise_for_status().json() for path in paths}
        cell.end()
        state = shutil.copytree(cell.state, folder / "state", ignore=_not_stored)
        shutil.rmtree(cell.state)
        with cell.start_moving().connect() as http:
            until(lambda: http.get("/v1/status").json()["wrench"])
            lines = offered(http, "run.mcap", "arm.json")
    for name in ("cell.toml", "arm.json", "run.mcap"):
        shutil.copy(name, state.parent)
    (folder / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")
    (folder / "interface.txt").write_text("\n".join(lines) + "\n")


def _not_stored(folder, names):
    return [name for name in names if Path(folder).name == "state" and name not in STORED]


if __name__ == "__main__":
    target = Path(__file__).parent / sys.argv[1]
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        # The files hold relative paths alone.
        pin(target)
