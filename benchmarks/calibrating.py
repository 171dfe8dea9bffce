"""The time and the peak memory of `torquewatch calibrate`, on a shift and on a longer one."""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.detection import SHARED, output
from benchmarks.memory import peak_mb

PLANT = SHARED / "cell" / "plant.py"
MINUTES = (10, 100)


def main() -> None:
    print("Calibrating on a production shift (simulated)")
    if not PLANT.exists():
        print(f"  Skipped: the cell is not in {PLANT.parent}.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        for minutes in MINUTES:
            log = Path(scratch, f"shift-{minutes}")
            output(sys.executable, "-B", PLANT, log, "--minutes", minutes, "--override", "--pauses")
            words = [log.with_suffix(".csv"), "--robot", "ur5e", "--out", log.with_suffix(".json")]
            start = time.perf_counter()
            size_mb = peak_mb("calibrate", *words)
            share = (time.perf_counter() - start) / (60 * minutes)
            print(f"  {minutes} minutes: {share:.3f} of their length, {size_mb:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
