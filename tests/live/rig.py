"""Real processes: a device, and `torquewatch run`."""

import contextlib
import json
import os
import signal
import socket
import sqlite3
import ssl
import subprocess
import sys
import threading
import time
from pathlib import Path

import httpx

from torquewatch.cli.control import report_of, status_of

ROOT = Path(__file__).parents[2]
# Only a failing test waits this long.
PATIENCE_S = 40
TOKEN = "a-token-for-tests"
# Each client would otherwise read all the public certificates, which takes longer than most tests.
TRUSTS_NOBODY = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def until(condition, what="the condition"):
    began = time.monotonic()
    while not (result := condition()):
        waited_s = time.monotonic() - began
        assert waited_s < PATIENCE_S, f"gave up waiting for {what}"
        # Most conditions cost a request, and take the processor from what is waited for.
        time.sleep(min(0.01 + waited_s / 20, 0.05))
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def client_of(address, **options):
    headers = {"authorization": f"Bearer {TOKEN}"}
    options.setdefault("verify", TRUSTS_NOBODY)
    return httpx.Client(base_url=address, headers=headers, trust_env=False, timeout=90, **options)


class DeviceProcess:
    def __init__(self, kind, urdf, names):
        self.process = subprocess.Popen(
            [sys.executable, "-m", "tests.live.device", kind, urdf, *names],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=ROOT,
        )
        self.source, self.stop = json.loads(self.process.stdout.readline())

    def set(self, **attributes):
        print(json.dumps(attributes), file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    @property
    def speed(self):
        return self.set()

    def close(self):
        self.process.kill()
        self.process.communicate()


class Permits:
    """Listens to the UDP permit, beside whatever the device obeys."""

    def __init__(self):
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.url = f"udp://127.0.0.1:{self.socket.getsockname()[1]}"
        self.heard = []
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        with self.socket:
            while data := self.socket.recv(4096):
                self.heard.append(json.loads(data))

    def close(self):
        self.socket.sendto(b"", self.socket.getsockname())

    def next(self, count):
        start = len(self.heard)
        until(lambda: len(self.heard) >= start + count, f"{count} permits")
        return [message["permit"] for message in self.heard[start : start + count]]

    def wait_for(self, permit):
        until(lambda: self.next(1) == [permit], f"permit {permit}")

    def wait_for_silence(self):
        def is_silent():
            count = len(self.heard)
            time.sleep(0.3)
            return len(self.heard) == count

        until(is_silent, "silence")


class Cell:
    """A device and its watcher. The timeout is long, so that a busy machine is not a fault."""

    def __init__(self, folder, device, arm_flags, settings):
        self.folder, self.device, self.permits = folder, device, Permits()
        self.state, self.output = folder / "state", folder / "output.txt"
        config = folder / "cell.toml"
        config.write_text(f"{settings}\n[detection]\nthreshold_scale = 3\ntimeout_s = 0.3\n")
        self.arm_flags = [*arm_flags, "--config", config]
        self.process, self.environment = None, {"TORQUEWATCH_TOKEN": TOKEN}

    def start(self, *flags, stops=None, prefix=(), code=None):
        stops = [self.device.stop, self.permits.url] if stops is None else stops
        words = ["run", *self.arm_flags, "--source", self.device.source, "--state-dir", self.state]
        words += ["--port", 0, *flags, *(word for url in stops for word in ("--stop", url))]
        program = ["-c", code] if code else ["-m", "torquewatch"]
        with self.output.open("a") as output:
            self.process = subprocess.Popen(
                [*prefix, sys.executable, *program, *map(str, words)],
                stdout=output,
                stderr=output,
                env=os.environ | self.environment,
            )
        return self

    def start_moving(self, *flags, **options):
        self.start(*flags, **options).permits.wait_for(True)
        until(lambda: self.device.speed > 0.2, "motion")
        return self

    def end(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(PATIENCE_S)

    def command(self, *words):
        command = [sys.executable, "-m", "torquewatch", *words, "--state-dir", self.state]
        return subprocess.run(command, capture_output=True, text=True)

    def reset_once_clear(self):
        until(lambda: self.command("reset").returncode == 0, "a reset")

    def wait_for_text(self, text):
        until(lambda: text in self.output.read_text(), repr(text))

    @property
    def status(self):
        until(lambda: (self.state / "control.sock").exists(), "the service")
        return status_of(self.state)

    @property
    def address(self):
        until(lambda: (self.state / "report.sock").exists(), "the service")
        return until(lambda: report_of(self.state, PATIENCE_S).address, "its address")

    def connect(self, **options):
        return client_of(self.address, **options)

    @property
    def service_pid(self):
        tasks = Path(f"/proc/{self.process.pid}/task")
        return until(lambda: int("".join(p.read_text() for p in tasks.glob("*/children")) or 0))

    def rows(self, query):
        with contextlib.suppress(sqlite3.Error):
            address = f"file:{self.state / 'events.db'}?mode=ro"
            with contextlib.closing(sqlite3.connect(address, uri=True)) as store:
                return store.execute(query).fetchall()
        return []

    @property
    def events(self):
        return [json.loads(text) for (text,) in self.rows("SELECT event FROM events ORDER BY id")]

    def wait_for_event(self, *causes, having="cause"):
        def found():
            return [e for e in self.events if e["cause"] in causes and e[having] is not None]

        return until(found, f"an event of {causes}")[0]

    def close(self):
        if self.process and self.process.poll() is None:
            self.process.kill()
            self.process.wait()
        self.device.close()
        self.permits.close()
        if self.output.exists():
            print(self.output.read_text())
