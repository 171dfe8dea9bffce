"""The trend in the service: what it stores, and whom it tells."""

import asyncio
import contextlib
import json
import shutil
import sqlite3
import subprocess
from dataclasses import replace
from datetime import date, timedelta

import msgspec
import numpy as np
import pytest
from standardwebhooks import Webhook

from tests.api.conftest import program
from tests.api.support import SECRET, store_weeks
from tests.live.rig import ROOT, until
from torquewatch import Monitor, Settings
from torquewatch.api.link.outlook import KEPT_READINGS, Outlook, Recent
from torquewatch.api.link.trend import PERIOD_S, Trend
from torquewatch.api.recording.calibrations import Calibrations
from torquewatch.api.store import outbox, trend, warnings
from torquewatch.api.store.database import STORE_VERSION, Database, connect
from torquewatch.api.store.trend import StoredDay
from torquewatch.hardware.sim.arm import COULOMB, VISCOUS
from torquewatch.link import Chunk
from torquewatch.monitor.drift.changes import Change, Kind
from torquewatch.monitor.drift.days import DAY_S, Day
from torquewatch.monitor.drift.readings import Reading
from torquewatch.monitor.drift.zeros import fit_of
from torquewatch.watcher import calibrations
from torquewatch.watcher.plan import Plan
from torquewatch.watcher.run_info import describe_run

ELBOW, OFFSET_NM = 3, 4.0


@pytest.fixture
def db(tmp_path):
    with contextlib.closing(connect(tmp_path / "events.db")) as opened:
        yield opened


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_released_store_keeps_its_rows_and_takes_the_trend(tmp_path, release):
    path = shutil.copy(ROOT / "tests/released" / release / "state/events.db", tmp_path)
    queries = "SELECT id, event FROM events", "SELECT id, who FROM actions", "SELECT * FROM outbox"
    with contextlib.closing(sqlite3.connect(path)) as old:
        before = [old.execute(query).fetchall() for query in queries]
    store_weeks(tmp_path, "fit", days=2)
    with contextlib.closing(connect(path)) as db:
        assert [list(map(tuple, db.execute(query))) for query in queries] == before
        assert db.execute("PRAGMA user_version").fetchone()[0] == STORE_VERSION
        assert len(trend.days(db)) == len(trend.halts(db)) == 2


def test_the_trend_keeps_to_its_share_of_the_disk_and_keeps_its_first_day(db):
    for k in range(100, 200):
        trend.add_period(db, StoredDay(str(k), "fit", Day([[0.123] * 7] * 20, [0.0])), 1e5)
    kept = [one.day for one in trend.days(db)]
    assert (kept[0], kept[-1]) == ("100", "199")
    assert 5 < len(kept) < 15


def test_a_warning_is_owed_once_until_it_is_mended_or_long_gone(db):
    def owed_after(day):
        warnings.note(db, [Change(Kind.WEAR, "worn", 0.3, "elbow")], day * DAY_S, ["plant"])
        return outbox.backlog(db)["plant"]

    assert [owed_after(day) for day in (1, 2, 5, 20)] == [1, 1, 1, 2]
    warnings.mended(db, Kind.WEAR)
    assert owed_after(20) == 3
    outbox.refused(db, "plant", first := outbox.first(db, "plant"))
    assert outbox.first(db, "plant").id != first.id


def test_a_long_pause_does_not_push_out_the_motion_and_a_stop_has_its_own_readings():
    recent = Recent()
    for q, armed in [(0, True), (1, False), (2, False), *[(3, False)] * KEPT_READINGS]:
        recent.add(Reading(np.full((8, 7), float(q))), armed=armed)
    assert [one.row[0, 0] for one in recent.present()] == [1, 2, *[3] * 10]


def test_work_becomes_a_stored_day_and_a_second_worn_day_a_warning(tmp_path, monitor, rehearsal):
    robot, fit = monitor.model.robot, fit_of(monitor.calibration)
    log = rehearsal[rehearsal.t < 16]
    more = 0.2 * robot.effort_limit * (COULOMB * np.tanh(log.dq / 0.01) + VISCOUS * log.dq)
    rows = replace(log, tau=log.tau + more).rows()
    plan = Plan("demo", Settings(), "udp://127.0.0.1:0", [], tmp_path)
    info = describe_run(plan, monitor, calibrations.Calibrations(monitor, tmp_path))
    outlook, said, today = Outlook(), [], date.today()

    async def follow():
        database = Database(tmp_path / "events.db", said.append)
        follower = Trend(info, database, Calibrations(info), outlook, said.append)
        for index, part in enumerate(parts := np.array_split(rows, 160), 1):
            samples, traces = [row.tobytes() for row in part], b""
            for sample in samples:
                monitor.step_packed(sample)
                traces += bytes(monitor.trace_view)
            at = PERIOD_S * (index == len(parts))
            follower.add(Chunk(index, at, samples, traces, [], None, monitor.checkpoint(), True))
        await follower.review()
        (stored,) = await database.run(trend.days)
        assert outlook.warnings == said == []
        for day in today - timedelta(2), today - timedelta(1):
            figures = Day(stored.figures.friction * 4, [0.0])
            await database.run(trend.add_period, StoredDay(day.isoformat(), fit, figures), 1e9)
        outlook.is_outdated.set()
        await follower.review()
        database.close()
        return stored

    stored = asyncio.run(follow())
    assert (stored.fit, stored.day >= today.isoformat()) == (fit, True)
    assert len(stored.figures.visits) > 5
    assert np.median(list(outlook.friction.values())) == pytest.approx(0.2, abs=0.04)
    assert {one.change.code for one in outlook.warnings} == {"wear"}
    assert said == [one.change.message for one in outlook.warnings]


def with_moved_zero(calibration):
    """To the monitor this is the same as a sensor of the elbow that reads too much."""
    content = msgspec.to_builtins(calibration)
    for tuning in ("with_measured_velocity", "with_estimated_velocity"):
        content[tuning]["dynamics"]["drive"]["offset"][ELBOW] -= OFFSET_NM
    return msgspec.convert(content, type(calibration))


def test_status_metrics_and_webhooks_warn_and_a_sensor_is_zeroed_on_record(
    make_cell, receiver, calibration
):
    settings = receiver.settings("plant") + receiver.settings(
        "hits", 'format = "slack"\nkinds = ["contact"]'
    )
    cell, joint = make_cell(settings=settings), calibration.joints[ELBOW]
    with_moved_zero(calibration).save(cell.folder / "arm.json")
    config = cell.folder / "cell.toml"
    config.write_text(config.read_text().replace("threshold_scale = 3", "threshold_scale = 1"))
    store_weeks(cell.state, fit_of(calibration))
    cell.device.set(obeys=False)
    with cell.start("--shadow", stops=[]).connect() as http:

        def codes():
            return {one["code"] for one in http.get("/v1/status").json()["warnings"]}

        def sent():
            messages = (
                Webhook(SECRET).verify(body, headers) for headers, body in receiver.at("plant")
            )
            return {one["type"] for one in messages if one["type"].startswith("warning.")}

        expected = {"wear", "margin", "slow_halt", "offset"}
        until(lambda: codes() >= expected, "the warnings")
        until(lambda: sent() >= {f"warning.{code}" for code in expected}, "the webhooks")
        assert not any("warning" in json.loads(body)["text"] for _, body in receiver.at("hits"))
        metrics = http.get("/metrics").text
        for line in (
            'warnings{code="wear",robot="demo"} 1.0',
            'warnings{code="load",robot="demo"} 0.0',
            f'friction_drift_ratio{{joint="{calibration.joints[1]}",robot="demo"}} 0.4',
            'place_nearness_ratio{robot="demo"} 0.75',
            'halt_seconds{robot="demo"} 0.2',
        ):
            assert f"torquewatch_{line}\n" in metrics
        shown = http.get("/v1/trend", params={"days": 14}).json()
        assert 12 <= len(shown["days"]) <= 14
        assert shown["days"][-1]["tool_m"] == [0.4, 0, 0.5]

        assert http.post("/v1/zeros", json={joint: 1}).status_code == 422
        assert http.post("/v1/zeros", params={"replaces": "other"}).status_code == 412
        until(lambda: http.post("/v1/zeros").status_code != 409, "the zeroing")
        until(lambda: http.get("/v1/status").json()["state"] == "watching", "the end of the stop")
        assert http.post("/v1/zeros").status_code == 409
        rows = http.get("/v1/audit", params={"kind": "zero"}).json()["actions"]
        (row,) = (one for one in rows if not one["refusal"])
        assert rows[0]["refusal"]
        assert row["after"] == {joint: pytest.approx(OFFSET_NM, abs=0.5)}
        assert json.loads((cell.state / "adjustments.json").read_text())["calibration"]

        assert [http.post("/v1/trend/halts/accept").status_code for _ in "12"] == [200, 409]
        until(lambda: codes() - {"new_motion"} == {"wear", "margin"}, "the mended warnings to go")


def test_each_warning_fires_an_alert():
    command = [program("promtool"), "test", "rules", ROOT / "tests/api/trend_alerts_test.yml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_trend_ends_when_it_is_woken_and_cancelled_at_once(tmp_path, robot):
    """The service does both as it ends, and the next start waits for that end."""
    monitor = Monitor(robot)
    plan = Plan("demo", Settings(), "udp://127.0.0.1:0", [], tmp_path)
    info = describe_run(plan, monitor, calibrations.Calibrations(monitor, tmp_path))

    async def end():
        outlook, database = Outlook(), Database(tmp_path / "events.db", print)
        follower = Trend(info, database, Calibrations(info), outlook, print)
        await follower.review()
        task = asyncio.create_task(follower.run())
        for _ in range(3):
            await asyncio.sleep(0)
        await follower.flush()
        task.cancel()
        await asyncio.wait([task], timeout=5)
        database.close()
        return task.cancelled()

    assert asyncio.run(end())
