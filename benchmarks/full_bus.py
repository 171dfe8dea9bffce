"""A minute of 8,000 CAN frames a second: an arm of 7 joints at 1 kHz, and one other frame.

The frames travel by python-can's udp_multicast, so this runs in a network namespace of its own.
"""

import contextlib
import subprocess
import sys
import time

import can

from benchmarks.running import Running, same_priority
from benchmarks.workload import PERIOD_S, URDF, Workload
from torquewatch.hardware.sim.can_arm import joint_frames
from torquewatch.records import Sample

SECONDS = 60
GROUP = "239.74.163.2"
ISOLATED = 'ip link set lo up multicast on && ip route add 224.0.0.0/4 dev lo && exec "$@"'
BARE_READER = f"""
import can, sys, time
with can.Bus("{GROUP}", "udp_multicast") as bus:
    print(flush=True)
    bus.recv()
    start = time.process_time()
    while bus.recv(1):
        pass
print(time.process_time() - start)
"""


def flood(work: Workload, seconds: float) -> int:
    loop, other = work.loop, can.Message(arbitration_id=0x300, is_extended_id=False, data=bytes(8))
    cycles = [[*joint_frames(one), other] for one in map(Sample, loop.t, loop.q, loop.dq, loop.tau)]
    count = round(seconds / PERIOD_S)
    with can.Bus(GROUP, "udp_multicast") as bus, same_priority():
        due_at = time.perf_counter()
        for k in range(count):
            due_at += PERIOD_S
            time.sleep(max(0.0, due_at - time.perf_counter()))
            for frame in cycles[k % len(cycles)]:
                bus.send(frame)
    return count


def measure(work: Workload) -> None:
    with subprocess.Popen([sys.executable, "-c", BARE_READER], stdout=subprocess.PIPE) as reader:
        reader.stdout.readline()
        flood(work, SECONDS / 6)
        bare = float(reader.stdout.read()) / (SECONDS / 6)
    source = f"can://udp_multicast/{GROUP}"
    with contextlib.closing(Running(work, source, "--config", URDF.with_suffix(".toml"))) as run:
        before_s = run.cpu_s
        sent = flood(work, SECONDS)
        share = (run.cpu_s - before_s) / SECONDS
        time.sleep(0.2)
        taken = run.status.samples
    print(f"  {taken} of {sent} samples arrived")
    print(f"  {share:.2f} of a core (target 0.5), python-can alone {bare:.2f}: {share / bare:.1f}")


def main() -> None:
    print(f"A full CAN bus for {SECONDS} s", flush=True)
    inside = [sys.executable, "-c", "from benchmarks.full_bus import *; measure(Workload())"]
    if subprocess.run(["unshare", "-rn", "sh", "-c", ISOLATED, "-", *inside]).returncode:
        print("  Not measured: it needs unshare, ip, and leave to make a network namespace.")


if __name__ == "__main__":
    main()
