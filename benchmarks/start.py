"""How soon a new installation and a run are of use, and how much memory the run then holds."""

import contextlib
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.latency import PATIENCE_S, SENDER, datagrams, round_trips
from benchmarks.release import ROOT, checked_out
from benchmarks.running import Running, free_port, same_priority
from benchmarks.workload import PERIOD_S, Workload

ROUNDS = 5
# By then the seconds that are kept for a black box have filled up.
FILLING_S = 15
FIRST_MONITOR = "import torquewatch as tw; tw.Monitor(tw.load_robot('demo')); print(tw.__file__)"


def first_monitor() -> None:
    def seconds(code: str, folder: Path) -> tuple[float, str]:
        began_at = time.perf_counter()
        said = subprocess.check_output([sys.executable, "-c", code], cwd=folder, text=True)
        return time.perf_counter() - began_at, said

    pip, rounds = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"], []
    with tempfile.TemporaryDirectory() as scratch:
        building = ["wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", scratch, ROOT]
        subprocess.run([*pip, *building], check=True)
        (wheel,) = Path(scratch).glob("*.whl")
        for number in range(ROUNDS):
            folder = Path(scratch, str(number))
            subprocess.run([*pip, "install", "--no-deps", "--target", folder, wheel], check=True)
            ours, imported = seconds(FIRST_MONITOR, folder)
            assert Path(imported).is_relative_to(folder)
            rounds.append((ours, seconds("import numpy, pinocchio", folder)[0]))
    ours, theirs = np.median(rounds, axis=0) * 1000
    print(f"From a new installation to the first Monitor, median of {ROUNDS} rounds")
    ratio = f"{ours / theirs:.2f} (target 3)"
    print(f"  {ours:.0f} ms, importing NumPy and Pinocchio {theirs:.0f} ms: {ratio}")


def one_run(work: Workload, tree: Path, seconds: float) -> list[float]:
    port, stream = free_port(), datagrams(work)
    with contextlib.closing(Running(work, f"udp://127.0.0.1:{port}", tree=tree)) as run:
        with same_priority():
            permitted_s = run.start_s + until_permitted(stream, port, run.permits)
        trips_us = np.quantile(round_trips(stream, port, run.permits, seconds), [0.5, 0.99]) * 1e6
        sizes = run.resident_mb, run.service_mb
        starts_ms = run.start_s * 1000, permitted_s * 1000
        return [*starts_ms, *sizes, sum(sizes), run.anonymous_mb, *trips_us]


def until_permitted(
    stream: Iterator[tuple[bytes, bytes]], port: int, answers: socket.socket
) -> float:
    began_at = time.perf_counter()
    for k, (data, _) in enumerate(stream):
        time.sleep(max(0.0, began_at + k * PERIOD_S - time.perf_counter()))
        SENDER.sendto(data, ("127.0.0.1", port))
        with contextlib.suppress(BlockingIOError):
            answers.setblocking(False)
            while b'"permit":true' not in answers.recv(4096):
                pass
            return time.perf_counter() - began_at
        if k * PERIOD_S > PATIENCE_S:
            break
    raise TimeoutError("no permit came")


def main(work: Workload) -> None:
    first_monitor()
    trees = ROOT, checked_out()
    for tree in trees:
        one_run(work, tree, 1)  # The release compiles its kernel, and both fill their caches.
    # In turns, so that a busy moment of the machine slows both alike.
    rounds = [[one_run(work, tree, FILLING_S) for tree in trees] for _ in range(ROUNDS)]
    print(f"Watching at 1 kHz with no client, beside the last release, median of {ROUNDS} rounds")
    names = ["start to the first datagram, ms", "to the first permit, ms (target 0.5)"]
    names += ["watcher, MB", "service, MB", "both, MB (target 125)", "of that anonymous, MB"]
    names += ["sample to permit, median, us", "the same, p99, us"]
    for name, (now, then) in zip(names, np.median(rounds, axis=0).T, strict=True):
        print(f"  {name:<38}{now:6.0f}, release {then:6.0f}: {now / then:.2f}")


if __name__ == "__main__":
    main(Workload())
