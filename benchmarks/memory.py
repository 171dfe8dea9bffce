"""The peak memory of `torquewatch replay`, on a log and on one ten times as long."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.workload import URDF, Workload

MINUTES = (6, 60)
# The child reads its own peak: the one that its parent is told includes the parent's.
RUN_AND_REPORT = """
import pathlib, sys
from torquewatch.cli import main
status = main(sys.argv[1:])
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
sys.exit(status)
"""


def peak_mb(*words: object) -> float:
    command = [sys.executable, "-c", RUN_AND_REPORT, *map(str, words)]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    return int(done.stdout.split()[-1]) / 1024


def main(work: Workload) -> None:
    print("Peak memory of replay, 7 joints at 1 kHz")
    with tempfile.TemporaryDirectory() as scratch:
        log, calibration, image = (Path(scratch) / name for name in ("l.csv", "c.json", "p.png"))
        work.calibration.save(calibration)
        words = ["replay", log, "--robot", URDF, "--calibration", calibration]
        peaks = []
        for minutes in MINUTES:
            work.write_log(log, minutes)
            peaks.append((peak_mb(*words), peak_mb(*words, "--plot", image)))
    for name, (short, long) in zip(("table", "--plot"), zip(*peaks, strict=True), strict=True):
        sizes = f"{short:.0f} MB at {MINUTES[0]} minutes, {long:.0f} MB at {MINUTES[1]}"
        print(f"  {name:<7} {sizes}: {long / short:.2f}")


if __name__ == "__main__":
    main(Workload())
