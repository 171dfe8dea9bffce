import base64
import contextlib
import os
import re
import subprocess
import sys
import threading
import time
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.live.rig import until
from torquewatch.api.store import trend
from torquewatch.api.store.database import connect
from torquewatch.api.store.trend import StoredDay
from torquewatch.monitor.drift.days import DAY_S, Day, Halt

HIT_N = [0, 50, 0]
SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()
SETTINGS = """
[black_box]
before_s = 1
after_s = 0.5
[profiles.sanding]
scale = 10
max_s = 30
[recovery]
joint_speed_rad_s = 1
tool_speed_m_s = 0.5
"""


def state_of(http):
    return http.get("/v1/status").json()["state"]


def make_watching(http):
    until(lambda: http.post("/v1/reset").json().get("state") == "watching", "a reset")


def scaled(http, scale):
    thresholds = http.get("/v1/thresholds").json()
    for joint in thresholds["joints"].values():
        joint["scale"] = scale
    return thresholds


def recorded_collision(http, device, rise_s=0.0, hold_s=0.0):
    """Push the arm until it has stopped, and return the event once it has its recording."""
    after = max((event["id"] for event in http.get("/v1/events").json()["events"]), default=0)
    device.set(force_n=HIT_N, rise_s=rise_s)
    until(lambda: state_of(http) == "stopped", "the stop")
    time.sleep(hold_s)
    device.set(force_n=None, rise_s=0.0)

    def found():
        events = http.get("/v1/events", params={"kind": "collision", "after": after}).json()
        return [event for event in events["events"] if event["has_recording"] and event["end_s"]]

    return until(found, "a recording")[0]


def store_weeks(folder, fit, days=21, *, with_halts=True):
    """An arm whose second joint wears, whose margin shrinks at a place, and whose halts slow."""
    folder.mkdir(exist_ok=True)
    with contextlib.closing(connect(folder / "events.db")) as db, db:
        for k in range(days):
            age, day = k / (days - 1), (date.today() - timedelta(days - k)).isoformat()
            visits = {"4,0,5": {5 * round(6 + 9 * age): 50}}
            figures = Day([[0.01, 0.4 * age, *[-0.03] * 5]] * 8, [0.02] * 8, visits)
            trend.add_period(db, StoredDay(day, fit, figures), 1e9)
            halt = Halt(time.time() - (days - k) * DAY_S, 0.5, 0.1 + 0.1 * age)
            trend.add_halts(db, "earlier", [(k, halt)] * with_halts)


class Demo:
    """`torquewatch demo`, which makes a token and prints it."""

    def __init__(self, folder, settings):
        (folder / "demo.toml").write_text(settings)
        words = ["demo", "--port", "0", "--seconds", "1800", "--config", folder / "demo.toml"]
        self.output = folder / "output.txt"
        with self.output.open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "torquewatch", *words],
                stdout=output,
                env=os.environ | {"TORQUEWATCH_TOKEN": "", "TMPDIR": str(folder)},
            )

    def wait_for(self, pattern):
        """It calibrates before it says much, so this is as patient as the process lives."""
        while not (found := re.search(pattern, self.output.read_text())):
            assert self.process.poll() is None, self.output.read_text()
            time.sleep(0.01)
        return found

    @property
    def address(self):
        return self.wait_for(r"Dashboard: (\S+)\n")[1]

    @property
    def state(self):
        return next(self.output.parent.glob("*/control.sock")).parent

    @property
    def children(self):
        tasks = Path(f"/proc/{self.process.pid}/task")
        return [int(pid) for path in tasks.glob("*/children") for pid in path.read_text().split()]

    def close(self):
        self.process.terminate()
        self.process.wait()
        print(self.output.read_text())


class Receiver:
    """`answer` gives the status for a path and a body, and may block."""

    def __init__(self):
        self.heard, self.answer, self.closing = [], lambda path, body: 200, threading.Event()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                status = receiver.answer(self.path, body)
                receiver.heard.append((self.path, status, dict(self.headers), body))
                self.send_response(status)
                self.send_header("location", "/elsewhere")
                self.end_headers()

            def log_message(self, *_):
                """Keeps the tests' output clean."""

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def settings(self, name, more=f'secret = "{SECRET}"'):
        url = f"http://127.0.0.1:{self._server.server_port}/{name}"
        return f'[webhooks.{name}]\nurl = "{url}"\n{more}\n'

    def at(self, name, status=200):
        return [one[2:] for one in self.heard if one[:2] == (f"/{name}", status)]

    def close(self):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()
