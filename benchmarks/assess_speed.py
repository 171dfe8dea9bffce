"""How long `assess` takes, as a share of its recording's length."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.workload import URDF, Workload

LOG_MINUTES = 5
REGIONS = ("hand", "lower_arm", "chest")


def main(work: Workload) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        log, calibration, record = (Path(scratch) / n for n in ("log.csv", "arm.json", "r.html"))
        work.write_log(log, LOG_MINUTES)
        work.calibration.save(calibration)
        words = ["assess", log, "--robot", URDF, "--calibration", calibration, "--report", record]
        words += [f"--body={region}" for region in REGIONS]
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "torquewatch", *map(str, words)], capture_output=True)
        took_s = time.perf_counter() - start
        assert record.exists()
    print(
        f"assess --report, on {LOG_MINUTES} minutes of {work.robot.n} moving joints at 1 kHz: "
        f"{took_s:.1f} s, {took_s / 60 / LOG_MINUTES:.3f} of their length (target 0.1)"
    )


if __name__ == "__main__":
    main(Workload())
