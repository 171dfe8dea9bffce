"""The cost of a sample, beside the usual Pinocchio and NumPy observer step."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.textbook import Observer
from benchmarks.workload import URDF, Workload
from torquewatch import Monitor, replay

ROUNDS = 7
LOG_MINUTES = 3


def main(work: Workload) -> None:
    loop, n = work.loop, work.robot.n
    samples = list(zip(loop.t.tolist(), loop.q, loop.dq, loop.tau, strict=True))

    def per_step(step: Callable[..., bool]) -> float:
        start = time.perf_counter()
        for t, q, dq, tau in samples:
            step(t, q, dq, tau)
        return (time.perf_counter() - start) / len(samples)

    def per_row(log: Path) -> float:
        start = time.perf_counter()
        result = replay(log, URDF, work.calibration)
        return (time.perf_counter() - start) / result.samples

    with tempfile.TemporaryDirectory() as scratch:
        work.write_log(log := Path(scratch) / "log.csv", LOG_MINUTES)
        # In turns, so that a busy moment of the machine slows all three alike.
        rounds = [
            (
                per_step(Observer(str(URDF), n, np.full((4, n), 0.1), np.ones(n)).step),
                per_step(Monitor(work.robot, work.calibration).step),
                per_row(log),
            )
            for _ in range(ROUNDS)
        ]
    usual, live, played = np.median(rounds, axis=0) * 1e6
    print(f"Time per sample, {n} joints at 1 kHz, median of {ROUNDS} rounds")
    print(f"  Pinocchio + NumPy observer step {usual:6.2f} us")
    print(f"  complete live step              {live:6.2f} us  {live / usual:.2f} (target 0.18)")
    print(f"  replay, with reading the CSV    {played:6.2f} us  {played / usual:.2f} (target 0.25)")


if __name__ == "__main__":
    main(Workload())
