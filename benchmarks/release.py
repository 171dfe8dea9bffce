"""The step and replay, beside those of the last release in the same run."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from benchmarks.workload import URDF, Workload
from torquewatch.config.calibration import Calibration
from torquewatch.config.calibration_work import (
    Cell,
    Effort,
    LearnedWork,
    PressStation,
    Region,
    Taught,
)
from torquewatch.config.settings import ForceBounds

RELEASE = "644b63701dc6c023dffd80b1c9a2354908ea970f"
ROOT = Path(__file__).parents[1]
ROUNDS = 31
PLACES, CELLS = 50, 3000
LOG_MINUTES = 2
# It runs in either tree, so it uses only what was released. Each line of input asks for a round.
WORKER = """
import sys, time, numpy as np, torquewatch as tw
urdf, log, saved = sys.argv[1:]
robot, calibration = tw.load_robot(urdf), tw.load_calibration(saved)
rows = np.loadtxt(log, delimiter=",", skiprows=1, max_rows=20_000)
samples = [(row[0], *row[1:].reshape(3, -1)) for row in rows]
for _ in sys.stdin:
    step, start = tw.Monitor(robot, calibration).step, time.process_time()
    for t, q, dq, tau in samples:
        step(t, q, dq, tau)
    middle, clock, own = time.process_time(), time.perf_counter(), time.thread_time()
    count = tw.replay(log, robot, calibration).samples
    replay = time.perf_counter() - clock, time.process_time() - middle, time.thread_time() - own
    print((middle - start) / len(samples), *(s / count for s in replay), flush=True)
"""


def checked_out() -> Path:
    """It is kept, so that its kernel is compiled only once."""
    folder = ROOT / "build" / f"release-{RELEASE[:7]}"
    if not folder.is_dir():
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        folder.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def with_places(work: Workload) -> Calibration:
    """Presses and taught places, spread over the arm's path, so that it is often inside one."""
    poses = work.loop.q[:: len(work.loop) // PLACES][:PLACES]
    n, reach = work.robot.n, np.abs(np.diff(poses, axis=0)).mean(axis=0) / 2
    regions = [Region(centre=q.tolist(), reach=reach.tolist(), tip_m=(0, 0, 0)) for q in poses]
    bounds = ForceBounds(x=(-8, 8), y=(-8, 8), z=(-55, 0))
    presses = [
        PressStation(
            region=region, seen=9, visits=9, at_m=(0, 0, 0), usual_n=(0, 0, -40), expect_n=bounds
        )
        for region in regions[::2]
    ]
    taught = [
        Taught(
            number=number,
            recording="loop",
            t_s=0,
            region=region,
            heading=[0.0] * n,
            torques=np.eye(3, n).tolist(),
            low=[0.0] * 3,
            high=[5.0] * 3,
            force_n=20,
        )
        for number, region in enumerate(regions[1::2], 1)
    ]
    return replace(work.calibration, work=LearnedWork(presses=presses, taught=taught))


def with_memory(work: Workload) -> Calibration:
    """Cells all along the arm's path, so that one of each sort is always in force."""
    rows, n = np.linspace(0, len(work.loop) - 1, CELLS).astype(int), work.robot.n
    q, dq = work.loop.q[rows], work.loop.dq[rows]
    headings = dq / np.linalg.norm(dq, axis=1, keepdims=True).clip(1e-9)
    states = [
        Cell(q=pose.tolist(), heading=heading.tolist(), seen=9, visits=9)
        for pose, heading in zip(q, headings, strict=True)
    ]
    box = {"torques": np.eye(3, n).tolist(), "low": [0.0] * 3, "high": [5.0] * 3}
    effort = Effort(
        region=Region(centre=[0.0] * n, reach=[3.0] * n, tip_m=(0, 0, 0)),
        seen=9,
        visits=9,
        kind="process",
        usual_n=(0, 0, -20),
        force_n=20,
        cells=[replace(cell, **box) for cell in states[::2]],
    )
    floors = [replace(cell, floors=[[2.0] * n] * 5) for cell in states[1::2]]
    return replace(work.calibration, work=LearnedWork(efforts=[effort], floors=floors))


def main(work: Workload) -> None:
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        work.write_log(log := Path(scratch) / "log.csv", LOG_MINUTES)
        work.calibration.save(saved := Path(scratch) / "arm.json")
        with_places(work).save(working := Path(scratch) / "working.json")
        with_memory(work).save(remembering := Path(scratch) / "remembering.json")

        def start(tree: Path, calibration: Path) -> subprocess.Popen[str]:
            command = [sys.executable, "-P", "-c", WORKER, URDF, log, calibration]
            environment = os.environ | {"PYTHONPATH": str(tree)}
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            return stack.enter_context(
                subprocess.Popen(command, env=environment, text=True, **pipes)
            )

        def one_round(worker: subprocess.Popen[str]) -> list[float]:
            print(file=worker.stdin, flush=True)
            return list(map(float, worker.stdout.readline().split()))

        workers = [
            start(checked_out(), saved),
            *(start(ROOT, one) for one in (saved, working, remembering)),
        ]
        # In turns, so that a busy moment of the machine slows both alike.
        rounds = [list(map(one_round, workers)) for _ in range(ROUNDS)]
    print(f"Time per sample beside the last release, median of {ROUNDS} rounds")
    release, plain, at_work, recalling = np.transpose(rounds, (1, 2, 0)) * 1e6
    for name, now, then in (
        ("live step", plain[0], release[0]),
        (f"the same, {PLACES} places", at_work[0], release[0]),
        (f"the same, {CELLS} cells (target 1.35)", recalling[0], release[0]),
        ("replay, with reading the CSV", plain[1], release[1]),
        ("its CPU time, on all cores", plain[2], release[2]),
        ("of that, the monitor's thread", plain[3], release[3]),
    ):
        times = f"{np.median(now):5.2f} us, release {np.median(then):5.2f} us"
        low, middle, high = np.quantile(now / then, [0.25, 0.5, 0.75])
        print(f"  {name:<36}{times}: {middle:.2f}, quartiles {low:.2f} and {high:.2f}")


if __name__ == "__main__":
    main(Workload())
