"""The HTTP interface of a running watcher."""

import contextlib
import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.api.support import HIT_N, make_watching, recorded_collision, scaled, state_of
from tests.live.rig import TOKEN, until
from torquewatch import replay


@pytest.fixture
def device(shared_cell):
    return shared_cell.device


def last_action(http):
    return http.get("/v1/audit").json()["actions"][0]


def metrics(http):
    return {
        (sample.name.removeprefix("torquewatch_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(http.get("/metrics").text)
        for sample in family.samples
    }


def test_the_status_shows_each_joint_and_fresh_data(http):
    status = until(lambda: (found := http.get("/v1/status").json())["residuals"] and found)
    assert [joint["joint"] for joint in status["residuals"]][3] == "elbow"
    for joint in status["residuals"]:
        assert abs(joint["residual_nm"]) < joint["threshold_nm"]
        assert joint["predicted_nm"] == pytest.approx(joint["measured_nm"], abs=3)
    assert 0 < status["nearness"] < 1
    assert max(abs(force or 0) for force in status["wrench"]["force_n"]) < 8
    assert status["data_age_s"] < 0.3


def test_a_silent_watcher_is_unknown_everywhere_and_takes_no_command(http, shared_cell):
    shared_cell.process.send_signal(signal.SIGSTOP)
    try:
        until(lambda: state_of(http) == "unknown")
        assert http.get("/v1/status").json()["permit"] is None
        assert http.get("/healthz").status_code == http.post("/v1/reset").status_code == 503
        assert metrics(http)["state", "demo", "unknown"] == 1
        assert metrics(http)["state", "demo", "watching"] == 0
    finally:
        shared_cell.process.send_signal(signal.SIGCONT)
    until(lambda: state_of(http) == "stopped")


def test_a_reset_is_refused_while_the_cause_lasts_and_both_tries_are_on_record(http, device):
    device.set(force_n=HIT_N)
    until(lambda: state_of(http) == "stopped")
    assert http.post("/v1/reset", json={}).status_code == 409
    assert "The cause lasts" in last_action(http)["refusal"]
    device.set(force_n=None)
    until(lambda: http.post("/v1/reset", headers={"operator": "night%20shift"}).is_success)
    action = last_action(http)
    assert action["who"] == "night shift from 127.0.0.1"
    assert (action["before"]["state"], action["after"]["state"]) == ("stopped", "starting")


def test_a_manual_stop_withdraws_the_permit_and_a_recovery_gives_it_back(http, shared_cell):
    assert http.post("/v1/recover", json={}).status_code == 409
    assert http.post("/v1/stop").json()["permit"] is False
    shared_cell.permits.wait_for(False)
    until(lambda: shared_cell.device.speed < 0.02)
    assert http.post("/v1/recover", json={"seconds": 31}).status_code == 409
    assert http.post("/v1/recover", json={"seconds": 20}).json()["state"] == "stopped"
    assert last_action(http)["after"] == {"state": "stopped", "permit": True}
    assert http.post("/v1/recover", json={"seconds": 0}).json()["permit"] is False


@pytest.mark.parametrize("silent", [False, True])
def test_what_get_gives_can_be_put_back_once(http, device, silent):
    device.set(silent=silent)
    until(lambda: (state_of(http) == "stopped") == silent)
    got = http.get("/v1/thresholds")
    tagged = {"json": got.json(), "headers": {"if-match": got.headers["etag"]}}
    put = http.put("/v1/thresholds", **tagged)
    assert (put.status_code, put.json()) == (200, got.json())
    assert put.headers["etag"] == http.get("/v1/thresholds").headers["etag"]
    assert http.put("/v1/thresholds", **tagged).status_code == 412


def test_of_changes_that_race_on_one_tag_exactly_one_wins(http):
    tag = {"if-match": http.get("/v1/thresholds").headers["etag"]}
    bodies = [scaled(http, 2 + k / 10) for k in range(6)]
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda b: http.put("/v1/thresholds", json=b, headers=tag), bodies))
    assert sorted(answer.status_code for answer in answers) == [200] + [412] * 5
    assert [a.json() for a in answers if a.is_success] == [http.get("/v1/thresholds").json()]


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("scale", "3.5"),
        ("scale", "NaN"),
        ("scale", '"2"'),
        ("scale", "true"),
        ("peak_nm", "61"),
        ("peak_nm", "null"),
        ("continuous_nm", "-1"),
        ("continuous_nm", "1e999"),
        ("scael", "1"),
    ],
)
def test_an_invalid_value_changes_nothing(http, key, text):
    before, body = http.get("/v1/thresholds").json(), scaled(http, 2)
    body["joints"]["elbow"][key] = "VALUE"
    content = json.dumps(body).replace('"VALUE"', text)
    put = http.put("/v1/thresholds", content=content, headers={"content-type": "application/json"})
    assert put.status_code == 422
    assert "elbow" in put.json()["detail"]
    assert http.get("/v1/thresholds").json() == before


def test_a_change_is_in_force_on_record_and_in_the_checksum_but_clears_no_latch(http):
    checksum, body = http.get("/v1/status").json()["checksum"], scaled(http, 3)
    body["joints"]["shoulder_lift"]["peak_nm"] = 1
    http.put("/v1/thresholds", json=body)
    until(lambda: "peak limit of 1 Nm" in (http.get("/v1/status").json()["cause"] or ""))
    assert http.get("/v1/status").json()["checksum"] != checksum
    action = last_action(http)
    assert (action["before"]["joints"]["shoulder_lift"]["peak_nm"], action["after"]) == (90, body)
    http.delete("/v1/thresholds")
    status = http.get("/v1/status").json()
    assert (status["state"], status["checksum"]) == ("stopped", checksum)


def test_a_force_limit_in_newtons_stops_the_arm_below_the_joint_thresholds(http, device):
    http.put("/v1/thresholds", json=scaled(http, 3) | {"force_n": 6})
    device.set(force_n=[0, 0, -9], rise_s=2)
    cause = until(lambda: http.get("/v1/status").json()["cause"])
    device.set(rise_s=0)
    assert "The force on the tool is" in cause


def test_a_profile_tolerates_a_force_until_it_expires_by_itself(http, device):
    assert http.put("/v1/profile", json={"name": "sanding", "seconds": 31}).status_code == 422
    assert "sanding" in http.put("/v1/profile", json={"name": "sandign"}).json()["detail"]
    http.put("/v1/profile", json={"name": "sanding", "seconds": 2})
    device.set(force_n=[0, 0, -22])
    status = until(lambda: (found := http.get("/v1/status").json())["cause"] and found)
    assert status["profile"] is None
    assert until(lambda: last_action(http)["who"] == "its time limit")


def test_an_announced_pick_does_not_stop_the_arm(http, shared_cell):
    assert http.put("/v1/payload", json={"mass_kg": 900}).status_code == 422
    assert http.post("/v1/payload/adopt").status_code == 409
    assert http.put("/v1/payload", json={"mass_kg": 3, "handover_s": 1.5}).json()["handover_s"] > 1
    shared_cell.device.set(payload_kg=3.0)
    until(lambda: http.get("/v1/payload").json()["handover_s"] == 0)
    assert all(shared_cell.permits.next(100))


def test_a_black_box_replays_to_the_same_decision(http, device, tmp_path):
    http.put("/v1/thresholds", json=scaled(http, 2.5))
    http.put("/v1/payload", json={"mass_kg": 0.1})
    until(lambda: device.speed > 0.2)
    event = recorded_collision(http, device)
    (tmp_path / "box.mcap").write_bytes(http.get(f"/v1/events/{event['id']}/recording").content)
    (again,) = [
        e for e in replay(tmp_path / "box.mcap", "demo").events if e.number == event["number"]
    ]
    for key in ("kind", "start_s", "joint", "predicted_nm", "threshold_nm", "message", "halt_s"):
        assert getattr(again, key) == event[key]

    points = http.get(f"/v1/events/{event['id']}/plot").json()["points"]
    assert points[0]["t"] < -0.8
    assert points[-1]["t"] > 0.3
    assert next(point for point in points if point["t"] >= 0)["nearness"] == 1


def test_a_preview_tells_what_stays_comes_later_and_vanishes(http, device):
    http.put("/v1/thresholds", json=scaled(http, 1.5))
    light = recorded_collision(http, device, rise_s=6)
    make_watching(http)
    hard = recorded_collision(http, device, rise_s=0.2, hold_s=0.2)

    def preview(scale):
        found = http.post("/v1/thresholds/preview?recordings=4", json=scaled(http, scale)).json()
        by_id = {one["event"]["id"]: (one["fate"], one["delay_s"]) for one in found["forecasts"]}
        return by_id[light["id"]], by_id[hard["id"]]

    # The first box may begin before the change, which then comes earlier than it did in the run.
    assert preview(1.5) == (("stays", pytest.approx(0, abs=0.005)), ("stays", 0))
    (light_fate, _), (hard_fate, delay_s) = preview(3)
    assert (light_fate, hard_fate) == ("vanishes", "stays")
    assert 0 < delay_s < 0.2
    assert http.get("/v1/thresholds").json() == scaled(http, 1.5)


def test_a_preview_warns_of_a_limit_that_has_only_just_been_lifted(http):
    low = http.get("/v1/thresholds").json()
    low["joints"]["elbow"]["peak_nm"] = 1
    http.put("/v1/thresholds", json=low)
    samples = http.get("/v1/status").json()["samples"]
    # So long that its stop began before the seconds that are replayed.
    until(lambda: http.get("/v1/status").json()["samples"] > samples + 500)
    http.delete("/v1/thresholds")
    make_watching(http)
    (message,) = http.post("/v1/thresholds/preview?recordings=1", json=low).json()["at_once"]
    assert "over its peak limit of 1 Nm" in message


def test_pages_hold_each_event_once_and_a_verdict_is_kept(http):
    for _ in range(5):
        http.post("/v1/stop")
    everything = [event["id"] for event in http.get("/v1/events?limit=1000").json()["events"]]
    for key, start, expected in (("before", 10**9, everything), ("after", 0, everything[::-1])):
        seen = []
        while start is not None:
            page = http.get("/v1/events", params={"limit": 2, key: start}).json()
            seen, start = seen + [event["id"] for event in page["events"]], page["next"]
        assert seen == expected

    judgement = {"verdict": "false", "note": "'); DROP TABLE events; --"}
    http.put(f"/v1/events/{everything[0]}/verdict", json=judgement)
    assert http.get(f"/v1/events/{everything[0]}").json().items() >= judgement.items()
    assert last_action(http)["after"]["verdict"] == "false"
    assert http.put("/v1/events/999999/verdict", json=judgement).status_code == 404


def test_a_peak_and_a_count_outlast_the_stop_that_made_them(http, device):
    before = metrics(http)
    recorded_collision(http, device)
    make_watching(http)
    for after in (metrics(http), metrics(http)):
        assert after["nearness_peak_ratio", "demo"] == 1
        assert after["force_peak_newtons", "demo"] > 20
        assert after["residual_peak_newton_meters", "shoulder_turn", "demo"] > 10
    for key in (("events_total", "collision", "demo"), ("watched_seconds_total", "demo")):
        assert after[key] > before[key]
    assert (
        after["step_latency_seconds_count", "demo"] > before["step_latency_seconds_count", "demo"]
    )
    device.set(silent=True)
    blind = "blind_seconds_total", "demo"
    until(lambda: metrics(http)[blind] > after[blind] + 0.3)


def test_every_write_needs_the_token(http):
    paths = http.get("/openapi.json").json()["paths"]
    writes = [(m, p.replace("{event_id}", "1")) for p in paths for m in paths[p] if m != "get"]
    assert len(writes) > 8
    for method, path in writes:
        for header in (b"", b"Bearer", b"Bearer wrong", b"Bearer \xe9", f"Basic {TOKEN}".encode()):
            assert http.request(method, path, headers={"authorization": header}).status_code == 401
    assert state_of(http) == "watching"


def test_another_web_page_can_neither_command_nor_read(http):
    assert http.post("/v1/stop", headers={"origin": "http://page.example"}).status_code == 403
    rebound = {"host": "page.example", "authorization": ""}
    assert http.get("/v1/status", headers=rebound).status_code == 401
    assert http.get("/v1/status", headers={"authorization": ""}).status_code == 200
    assert "frame-ancestors 'none'" in http.get("/").headers["content-security-policy"]


def test_a_large_body_is_refused_even_if_it_names_no_length(http):
    assert http.put("/v1/thresholds", content=iter([b" " * 40_000] * 2)).status_code == 413


def test_streams_are_capped_and_a_closed_one_frees_its_place(http):
    def stream():
        return http.stream("GET", "/v1/live", headers={"accept": "text/event-stream"})

    with contextlib.ExitStack() as stack:
        assert [stack.enter_context(stream()).status_code for _ in range(17)] == [200] * 16 + [429]

    def first_message():
        with stream() as response:
            return response.is_success and next(response.iter_lines())

    assert json.loads(until(first_message).removeprefix("data: "))["status"]["state"] == "watching"


def test_the_description_covers_every_answer_and_none_is_a_server_error(http, tmp_path):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    words = ["run", f"{http.base_url}openapi.json", "--checks", checks, "--seed", "1"]
    words += ["--max-examples", "25", "--header", f"Authorization: Bearer {TOKEN}"]
    words += ["--phases", "coverage,fuzzing", "--request-timeout", "90"]
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis as s; s()", *words]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert httpx.codes.is_success(http.get("/healthz").status_code)
