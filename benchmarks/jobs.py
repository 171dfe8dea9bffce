"""Scores ten simulated jobs, in layouts that the method was not developed on."""

import shlex
import subprocess
import sys

from benchmarks.detection import COMMANDS, SHARED

SCORER = SHARED / "cell" / "score_jobs.py"
RUNS = {
    "with no wiring": ([], ("41", "42", "43")),
    "wired": (["--wired"], ("41", "42", "43")),
    "aged": (["tending", "door", "screws", "--aged"], ("44", "45", "46")),
}


def main(layouts: tuple[str, ...] = ()) -> None:
    if not SCORER.exists():
        print(f"Ten jobs\n  Skipped: the jobs and their scorer are not in {SCORER.parent}.")
        return
    command = ["--command", shlex.join(COMMANDS["torquewatch"])]
    for name, (words, usual) in RUNS.items():
        print(f"Jobs, {name} (simulated)", flush=True)
        scoring = [sys.executable, SCORER, *words, "--layouts", *(layouts or usual), *command]
        subprocess.run(scoring, check=True)


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
