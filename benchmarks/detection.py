"""Scores torquewatch and the textbook detector on real recordings, through their command lines."""

import json
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.textbook import read

SHARED = Path(__file__).parents[2] / "shared"
COMMANDS = {
    "textbook": [sys.executable, "-m", "benchmarks.textbook"],
    "torquewatch": [sys.executable, "-m", "torquewatch"],
}
ARMS = {"m0609": [], "panda-touch": ["--touch"], "ur10e": []}
TRUE_PAYLOAD_KG = 2.805


def output(*words: object) -> str:
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True).stdout


def calibrate(command: list[str], folder: Path, out: Path) -> list[object]:
    robot = ["--robot", folder / "robot.urdf"]
    output(*command, "calibrate", *sorted(folder.glob("calibrate*.csv")), *robot, "--out", out)
    return [*robot, "--calibration", out, "--json"]


def pushes_and_payload(command: list[str], scratch: Path) -> str:
    folder = SHARED / "data" / "ur10e"
    flags = calibrate(command, folder, scratch / "ur10e.json")

    def events(log: str, kind: str) -> list[dict[str, float]]:
        found = json.loads(output(*command, "replay", folder / log, *flags))["events"]
        return [event for event in found if event["kind"] == kind]

    stops = len(events("pushes.csv", "collision"))
    masses = [f"{event['mass_kg']:.2f} kg" for event in events("loaded.csv", "payload_change")]
    payload = ", ".join(masses) or "not named"
    return f"{stops} stops for 4 pushes; payload of {TRUE_PAYLOAD_KG} kg: {payload}"


def calibration_share(scratch: Path) -> str:
    folder = SHARED / "data" / "m0609"
    recorded_s = sum(np.ptp(read(path).t) for path in folder.glob("calibrate*.csv"))
    start = time.perf_counter()
    calibrate(COMMANDS["torquewatch"], folder, scratch / "m0609.json")
    taken_s = time.perf_counter() - start
    return f"{taken_s:.1f} s for {recorded_s:.0f} s: {taken_s / recorded_s:.3f} (target 0.1)"


def main() -> None:
    print("Detection on real recordings (development figures)")
    if not (SHARED / "score.py").exists():
        print(f"  Skipped: the recordings and their scorer are not in {SHARED}.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        for arm, flags in ARMS.items():
            for name, command in COMMANDS.items():
                score = [sys.executable, SHARED / "score.py", SHARED / "data" / arm, *flags]
                line = output(*score, "--command", shlex.join(command)).splitlines()[-1]
                if arm == "ur10e":
                    line += f"; {pushes_and_payload(command, Path(scratch))}"
                print(f"  {arm:<12} {name:<12} {line}", flush=True)
        print(f"  Calibrating m0609 takes {calibration_share(Path(scratch))}")


if __name__ == "__main__":
    main()
