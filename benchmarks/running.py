"""A `torquewatch run` to measure."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.workload import URDF, Workload
from torquewatch import Settings
from torquewatch.cli.control import exchange, report_of, status_of
from torquewatch.config.learning import LEARNING_SOCKET, Learning, Order, Receipt
from torquewatch.link import Status

PRIORITY = Settings().watcher.priority


def free_port() -> int:
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def same_priority() -> Iterator[None]:
    """That of the watcher, where it is allowed. Children inherit it."""
    with contextlib.suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(PRIORITY))
    try:
        yield
    finally:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


class Running:
    """Ready once it has sent its first datagram to `permits`. `tree` is another release's."""

    def __init__(
        self, work: Workload, source: str, *flags: object, tree: Path | None = None
    ) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self._scratch.name)
        work.calibration.save(self.folder / "arm.json")
        self.permits = socket.socket(type=socket.SOCK_DGRAM)
        self.permits.bind(("127.0.0.1", 0))
        words = ["run", "--robot", URDF, "--calibration", self.folder / "arm.json", *flags]
        words += ["--source", source, "--stop", f"udp://127.0.0.1:{self.permits.getsockname()[1]}"]
        command = [sys.executable, "-m", "torquewatch", *words, "--state-dir", self.folder]
        command += ["--port", 0]
        environment = os.environ | ({"PYTHONPATH": str(tree)} if tree else {})
        started_at = time.monotonic()
        self.process = subprocess.Popen(
            list(map(str, command)), stdout=subprocess.DEVNULL, env=environment, cwd=tree
        )
        self.permits.settimeout(240)
        self.permits.recv(4096)
        self.start_s = time.monotonic() - started_at

    def close(self) -> None:
        self.process.terminate()
        self.process.wait()
        self.permits.close()
        self._scratch.cleanup()

    @property
    def status(self) -> Status:
        return status_of(self.folder)

    @property
    def resident_mb(self) -> float:
        return resident_mb(self.process.pid)

    @property
    def service_mb(self) -> float:
        return resident_mb(self._service_pid)

    @property
    def anonymous_mb(self) -> float:
        """Of both processes: the part that no file backs, and that Linux so cannot drop."""
        return sum(resident_mb(pid, "RssAnon") for pid in (self.process.pid, self._service_pid))

    @property
    def _service_pid(self) -> int:
        children = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return int("".join(path.read_text() for path in children))

    @property
    def address(self) -> str:
        return report_of(self.folder).address

    def learning(self, order: Order) -> Learning:
        return exchange(self.folder, LEARNING_SOCKET, order, Receipt).learning

    @property
    def cpu_s(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_mb(pid: int, kind: str = "VmRSS") -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{kind}:")[1].split()[0]) / 1024
