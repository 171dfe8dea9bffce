"""Either process is killed at random moments. `make kills` does it 50 times."""

import contextlib
import itertools
import json
import os
import random
import signal
import threading
import time

import httpx

from tests.api.support import SETTINGS, scaled
from tests.live.rig import client_of, free_port, until

KILLS = int(os.environ.get("KILLS", 6))


class Operator(threading.Thread):
    """Stops the arm and changes a limit, over and over, and notes what was acknowledged."""

    def __init__(self, http):
        super().__init__(daemon=True)
        self.http, self.ending = http, False
        self.stops, self.limits, self.seen, self.lost = 0, [1000], {}, []

    def run(self):
        for limit in itertools.count(1001):
            if self.ending:
                return
            with contextlib.suppress(httpx.HTTPError, KeyError):
                self._work(limit)
            time.sleep(0.02)

    def _work(self, limit):
        body = scaled(self.http, 3)
        if (body["joints"]["elbow"]["continuous_nm"] or 1000) < self.limits[-1]:
            self.lost.append(self.limits[-1])
        body["joints"]["elbow"]["continuous_nm"] = limit
        if self.http.put("/v1/thresholds", json=body).is_success:
            self.limits.append(limit)
        self.stops += self.http.post("/v1/stop").is_success
        for event in self.http.get("/v1/events?limit=5").json()["events"]:
            self.seen[event["id"]] = event["time"]


def everything(http, route, key):
    found, before = [], 10**9
    while before:
        page = http.get(route, params={"limit": 1000, "before": before}).json()
        found, before = found + page[key], page["next"]
    return found


def test_kills_lose_no_event_no_acknowledged_change_and_no_delivery(make_cell, receiver):
    rng, port = random.Random(1), free_port()
    receiver.answer = lambda *_: 503
    cell = make_cell(settings=SETTINGS + receiver.settings("hook")).start("--port", port)
    with client_of(f"http://127.0.0.1:{port}") as http:
        operator = Operator(http)

        def wait_for_progress():
            stops = operator.stops
            until(lambda: operator.stops > stops + 1, "an acknowledgement")

        operator.start()
        for turn in range(KILLS):
            wait_for_progress()
            time.sleep(rng.uniform(0, 0.6))
            if turn % 3 != 1:
                os.kill(cell.service_pid, signal.SIGKILL)
            if turn % 3 != 0:
                cell.end(signal.SIGKILL)
                cell.start("--port", port)
        wait_for_progress()
        receiver.answer = lambda *_: 200
        wait_for_progress()
        operator.ending = True
        operator.join()
        events, actions = (
            everything(http, "/v1/events", "events"),
            everything(http, "/v1/audit", "actions"),
        )

    assert operator.lost == []
    assert operator.seen.items() <= {event["id"]: event["time"] for event in events}.items()
    assert sum(event["cause"] == "manual_stop" for event in events) >= operator.stops
    changes = [one["after"]["joints"]["elbow"] for one in actions if one["kind"] == "thresholds"]
    assert set(operator.limits[1:]) <= {change["continuous_nm"] for change in changes}

    def delivered():
        return {json.loads(body)["data"]["id"] for _, body in receiver.at("hook")}

    until(lambda: delivered() >= {event["id"] for event in events}, "every delivery")
