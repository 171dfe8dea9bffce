"""Scores torquewatch and the textbook detector on real recordings, through their command lines."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection
from pathlib import Path

import numpy as np

from benchmarks.textbook import read

SHARED = Path(__file__).parents[2] / "shared"
DATA = SHARED / "data"
COMMANDS = {
    "textbook": [sys.executable, "-m", "benchmarks.textbook"],
    "torquewatch": [sys.executable, "-m", "torquewatch"],
}
# As in the scorer, labels closer together than this are one push.
SAME_PUSH_S = 0.15
TRUE_PAYLOAD_KG = 2.805


def output(*words: object) -> str:
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True).stdout


def calibrate(command: list[str], folder: Path, out: Path) -> list[object]:
    robot = ["--robot", folder / "robot.urdf"]
    output(*command, "calibrate", *sorted(folder.glob("calibrate*.csv")), *robot, "--out", out)
    return [*robot, "--calibration", out, "--json"]


def pushes_and_payload(command: list[str], scratch: Path) -> str:
    folder = DATA / "ur10e"
    flags = calibrate(command, folder, scratch / "ur10e.json")

    def events(log: str, kind: str) -> list[dict[str, float]]:
        found = json.loads(output(*command, "replay", folder / log, *flags))["events"]
        return [event for event in found if event["kind"] == kind]

    stops = len(events("pushes.csv", "collision"))
    masses = [f"{event['mass_kg']:.2f} kg" for event in events("loaded.csv", "payload_change")]
    payload = ", ".join(masses) or "not named"
    return f"{stops} stops for 4 pushes; payload of {TRUE_PAYLOAD_KG} kg: {payload}"


def calibration_share(scratch: Path) -> str:
    folder = DATA / "m0609"
    recorded_s = sum(np.ptp(read(path).t) for path in folder.glob("calibrate*.csv"))
    start = time.perf_counter()
    calibrate(COMMANDS["torquewatch"], folder, scratch / "m0609.json")
    taken_s = time.perf_counter() - start
    return f"{taken_s:.1f} s for {recorded_s:.0f} s: {taken_s / recorded_s:.3f} (target 0.167)"


def drop_labels(source: Path, target: Path, every: int) -> None:
    """Copy a folder's calibration logs, with the label of one push in `every` taken off."""
    target.mkdir()
    shutil.copyfile(source / "robot.urdf", target / "robot.urdf")
    pushes = 0
    for log in sorted(source.glob("calibrate*.csv")):
        header, *lines = log.read_text().splitlines()
        touched_s = -np.inf
        for index, line in enumerate(lines):
            if line.endswith(",1"):
                now_s = float(line.partition(",")[0])
                pushes, touched_s = pushes + (now_s - touched_s >= SAME_PUSH_S), now_s
                lines[index] = line[:-1] + "0" if pushes % every == 0 else line
        (target / log.name).write_text("\n".join([header, *lines, ""]))


def rows(scratch: Path) -> dict[str, list[object]]:
    """Return the scorer's arguments for each row."""
    m0609, tool = DATA / "m0609", DATA / "m0609-tool"
    drop_labels(m0609, scratch / "tenth", 10)
    drop_labels(m0609, scratch / "all", 1)
    return {
        "m0609": [m0609],
        "panda-touch": [DATA / "panda-touch", "--touch"],
        "ur10e": [DATA / "ur10e"],
        "m0609-tool": [tool],
        "m0609-tool, declared": [tool, "--calibrate-on", m0609, "--config", tool / "declared.toml"],
        "ur10e-days": [DATA / "ur10e-days"],
        "ur10-clamp": [DATA / "ur10-clamp"],
        "ur5-pauses": [DATA / "ur5-pauses"],
        "m0609, a tenth unlabelled": [m0609, "--calibrate-on", scratch / "tenth"],
        "m0609, all unlabelled": [m0609, "--calibrate-on", scratch / "all"],
    }


def main(detectors: Collection[str] = tuple(COMMANDS)) -> None:
    print("Detection on real recordings (development figures)")
    if not (SHARED / "score.py").exists():
        print(f"  Skipped: the recordings and their scorer are not in {SHARED}.")
        return
    totals = {name: np.zeros(2) for name in detectors}
    with tempfile.TemporaryDirectory() as scratch:
        for row, arguments in rows(Path(scratch)).items():
            for name in detectors:
                score = [sys.executable, SHARED / "score.py", *arguments]
                line = output(*score, "--command", shlex.join(COMMANDS[name])).splitlines()[-1]
                totals[name] += np.array(re.findall(r"(\d+) false in (\d+) s", line)[0], dtype=int)
                if row == "ur10e":
                    line += f"; {pushes_and_payload(COMMANDS[name], Path(scratch))}"
                print(f"  {row:<26} {name:<12} {line}", flush=True)
        for name, (false, free_s) in totals.items():
            rate = f"{3600 * false / free_s:.1f} false stops an hour"
            print(f"  {'all rows':<26} {name:<12} {rate}: {false:.0f} in {free_s:.0f} s")
        if "torquewatch" in detectors:
            print(f"  Calibrating m0609 takes {calibration_share(Path(scratch))}")


if __name__ == "__main__":
    main(sys.argv[1:] or COMMANDS)
