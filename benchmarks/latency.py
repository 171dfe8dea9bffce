"""From a sample leaving its sender to the permit arriving there, beside a bare echo loop."""

import contextlib
import itertools
import json
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.running import Running, free_port, same_priority
from benchmarks.workload import PERIOD_S, Workload
from torquewatch.config.learning import UNDER_WAY, Order
from torquewatch.records import Array

SECONDS = 20
SOAK_MINUTES = 10
LEARNED_MINUTES, LOOK_S = 0.5, 0.5
PATIENCE_S = 10
# A watcher takes samples from one socket only.
SENDER = socket.socket(type=socket.SOCK_DGRAM)
ECHO = """
import socket, sys
s = socket.socket(type=socket.SOCK_DGRAM)
s.bind(("127.0.0.1", int(sys.argv[1])))
peer = ("127.0.0.1", int(sys.argv[2]))
s.sendto(b"ready", peer)
while True:
    s.sendto(s.recv(4096), peer)
"""


def datagrams(work: Workload) -> Iterator[tuple[bytes, bytes]]:
    """Yield each datagram, and the text by which its answer is known."""
    loop = work.loop
    rests = [
        json.dumps({"q": q, "dq": dq, "tau": tau})[1:].encode()
        for q, dq, tau in zip(
            *(part.round(6).tolist() for part in (loop.q, loop.dq, loop.tau)), strict=True
        )
    ]
    for k, rest in enumerate(itertools.cycle(rests), 1000):
        mark = f'"t":{round(k * PERIOD_S, 3)},'.encode()
        yield b"{" + mark + rest, mark


def round_trips(
    stream: Iterator[tuple[bytes, bytes]], port: int, answers: socket.socket, seconds: float
) -> Array:
    taken = np.empty(round(seconds / PERIOD_S))
    answers.settimeout(None)
    # Python's own timeout would add a system call to each trip.
    answers.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", PATIENCE_S, 0))
    with same_priority():
        # Unread heartbeats may have filled the socket, which would then drop the first answer.
        with contextlib.suppress(BlockingIOError):
            while answers.recv(4096, socket.MSG_DONTWAIT):
                pass
        data, mark = next(stream)
        due_at = time.perf_counter()
        for k in range(len(taken)):
            due_at += PERIOD_S
            time.sleep(max(0.0, due_at - time.perf_counter()))
            start = time.perf_counter()
            SENDER.sendto(data, ("127.0.0.1", port))
            while mark not in answers.recv(4096):
                if time.perf_counter() - start > PATIENCE_S:
                    raise TimeoutError("a sample got no answer")
            taken[k] = time.perf_counter() - start
            if k + 1 < len(taken):
                data, mark = next(stream)
    return taken


def echo_trips(work: Workload, seconds: float) -> Array:
    with socket.socket(type=socket.SOCK_DGRAM) as answers:
        answers.bind(("127.0.0.1", 0))
        ports = free_port(), answers.getsockname()[1]
        with same_priority():
            echo = subprocess.Popen([sys.executable, "-c", ECHO, *map(str, ports)])
        try:
            answers.recv(4096)
            return round_trips(datagrams(work), ports[0], answers, seconds)
        finally:
            echo.kill()
            echo.wait()


def main(work: Workload) -> None:
    before, port = echo_trips(work, SECONDS / 2), free_port()
    with contextlib.closing(Running(work, f"udp://127.0.0.1:{port}")) as run:
        stream = datagrams(work)
        round_trips(stream, port, run.permits, 2)
        watched = round_trips(stream, port, run.permits, SECONDS)
        status, watcher_mb, service_mb = run.status, run.resident_mb, run.service_mb
    bare = np.concatenate([before, echo_trips(work, SECONDS / 2)])
    priority = "real-time" if status.realtime else "normal"
    print(f"Sample to permit over UDP, 7 joints at 1 kHz, {priority} priority, {status.state}")
    show_ratios(watched, bare, (("median", 0.5, 1.25), ("p99", 0.99, 3)))
    sizes = f"{watcher_mb:.0f} MB and the service {service_mb:.0f} MB"
    print(f"  The watcher holds {sizes} (target 125 together).")
    while_learning(work)


def while_learning(work: Workload) -> None:
    """One unbroken stream: before learning, through its phases, and after it."""
    port, phases, marks = free_port(), ["idle"], list[str]()
    with contextlib.closing(Running(work, f"udp://127.0.0.1:{port}")) as run:

        def stream() -> Iterator[tuple[bytes, bytes]]:
            for datagram in datagrams(work):
                marks.append(phases[-1])
                yield datagram

        def learn() -> None:
            time.sleep(SECONDS)
            phases.append(run.learning(Order("start", LEARNED_MINUTES, LEARNED_MINUTES / 2)).phase)
            while phases[-1] in UNDER_WAY:
                time.sleep(LOOK_S)
                phases.append(run.learning(Order("show")).phase)
            time.sleep(SECONDS)

        samples, taken = stream(), []
        round_trips(samples, port, run.permits, 2)
        marks.clear()
        with ThreadPoolExecutor(1) as pool:
            learned = pool.submit(learn)
            while not learned.done():
                taken.append(round_trips(samples, port, run.permits, SECONDS))
            state = run.status.state
            learned.result()
    trips_us, phase = 1e6 * np.concatenate(taken), np.array(marks)
    usual = np.quantile(trips_us[~np.isin(phase, UNDER_WAY)], [0.5, 0.99])
    print(f"Sample to permit while learning again, beside the same run without; {phases[-1]}")
    print(f"  {'without':<12}median {usual[0]:4.0f} us, p99 {usual[1]:5.0f} us; it ended {state}")
    for name in filter(set(marks).__contains__, UNDER_WAY):
        median, p99 = np.quantile(trips_us[phase == name], [0.5, 0.99])
        ratios = f"{median / usual[0]:.2f} and {p99 / usual[1]:.2f}"
        print(f"  {name:<12}median {median:4.0f} us, p99 {p99:5.0f} us: {ratios}")


def show_ratios(watched: Array, bare: Array, quantiles: Iterable[tuple[str, float, float]]) -> None:
    for name, share, target in quantiles:
        ours, theirs = np.quantile(watched, share) * 1e6, np.quantile(bare, share) * 1e6
        ratio = f"{ours / theirs:.2f} (target {target})"
        print(f"  {name:<7}{ours:5.0f} us, echo {theirs:5.0f} us: {ratio}")


def soak(work: Workload) -> None:
    print(f"Memory over {SOAK_MINUTES} minutes at 1 kHz (target: 125 MB together, and flat)")
    port, sizes, behind_s = free_port(), [], []

    def stream(run: Running) -> Iterator[tuple[bytes, bytes]]:
        for k, datagram in enumerate(datagrams(work)):
            behind_s.append(time.perf_counter() - k * PERIOD_S)
            if k == round(60 / PERIOD_S):
                sizes.append((run.resident_mb, run.service_mb))
            yield datagram

    with contextlib.closing(Running(work, f"udp://127.0.0.1:{port}")) as run:
        # In one go, since a pause between two would leave the samples' clock behind for good.
        taken = round_trips(stream(run), port, run.permits, 60 * SOAK_MINUTES)
        status = run.status
        sizes.append((run.resident_mb, run.service_mb))
    late_ms, slowest_ms = 1000 * np.ptp(behind_s[1:]), 1000 * taken.max()
    print(f"  The sender was up to {late_ms:.0f} ms late, and an answer took {slowest_ms:.0f} ms")
    for name, first, last in zip(("Watcher", "Service"), sizes[0], sizes[-1], strict=True):
        print(f"  {name}: {first:.1f} MB after a minute, {last:.1f} MB at the end")
    print(f"  It ended {status.state}. {status.cause.message if status.cause else ''}")


if __name__ == "__main__":
    (soak if "--soak" in sys.argv else main)(Workload())
