"""Scores ten simulated jobs, in layouts that the method was not developed on."""

import shlex
import subprocess
import sys

from benchmarks.detection import COMMANDS, SHARED

SCORER = SHARED / "cell" / "score_jobs.py"
LAYOUTS = ("12", "13", "14")


def main(layouts: tuple[str, ...] = LAYOUTS) -> None:
    print("Ten jobs (simulated)", flush=True)
    if not SCORER.exists():
        print(f"  Skipped: the jobs and their scorer are not in {SCORER.parent}.")
        return
    command = ["--command", shlex.join(COMMANDS["torquewatch"])]
    subprocess.run([sys.executable, SCORER, "--layouts", *layouts, *command], check=True)


if __name__ == "__main__":
    main(tuple(sys.argv[1:]) or LAYOUTS)
