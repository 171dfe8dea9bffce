"""What goes into a black box, and what makes way on the disk."""

import contextlib
import shutil
from dataclasses import replace

import numpy as np
import pytest

from tests.api.support import SETTINGS, make_watching, recorded_collision
from tests.live.rig import ROOT, until
from torquewatch.api.link.live import Peaks
from torquewatch.api.recording.black_box import Cutter
from torquewatch.api.store import events, recordings, room
from torquewatch.api.store.database import connect
from torquewatch.link import Action, Chunk, Entry, Request
from torquewatch.records import Event, Notice, NoticeKind

EVENT = Event(1, "collision", "collision", 0.0, *[None] * 7, "A hit.")


def command(serial, kind=NoticeKind.RESET, refusal=None, event=None):
    state = {"state": "stopped", "permit": False}
    request = Request("", Notice(kind), "the PLC from 192.0.2.1")
    return Entry(serial, 0.0, action=Action(request, refusal, state, state, event))


def boxes(happenings, lost=()):
    """`happenings` says by tenths of a second which event opens, and whether it sets the latch."""
    cutter, found = Cutter(before_s=5, after_s=3), []
    for k in sorted(set(range(300)) - set(lost)):
        number, stops = happenings.get(k, (None, False))
        opened = [replace(EVENT, number=number)] if number else []
        found += cutter.add(
            Chunk(k, k / 10, [], b"", opened, number if stops else None, k % 5 == 0)
        )
    return [(b.numbers, b.is_stop, b.chunks[0].index, b.chunks[-1].index) for b in found]


def test_a_touch_and_what_follows_share_the_box_of_their_stop():
    assert boxes({100: (1, False), 110: (2, True), 130: (3, False)}) == [([1, 2, 3], True, 45, 140)]


def test_a_second_stop_has_its_own_box():
    assert boxes({100: (1, True), 110: (2, True)}) == [([1], True, 45, 130), ([2], True, 55, 140)]


def test_no_box_spans_a_loss():
    found = boxes({100: (1, True), 130: (2, True)}, lost=[111])
    assert found == [([1], True, 45, 110), ([2], True, 115, 160)]


# Recordings here are of 100 kB, and the store's own file is a little larger.
NINE_AND_THE_STORE = 1.08e6


@pytest.fixture
def db(tmp_path):
    return connect(tmp_path / "events.db")


def fill(db, folder, stops):
    for number, is_stop in enumerate(stops, 1):
        events.add(db, "run", [Entry(number, 0.0, replace(EVENT, number=number))], {})
        (path := folder / f"{number}.mcap").write_bytes(bytes(100_000))
        recordings.add(db, path, "run", [number], is_stop=is_stop)
        room.trim(db, folder, NINE_AND_THE_STORE)
    return sorted(int(path.stem) for path in folder.glob("*.mcap"))


def test_the_oldest_recordings_go_first_and_their_events_stay(db, tmp_path):
    assert fill(db, tmp_path, [True] * 20) == list(range(12, 21))
    stored = events.page(db, events.Page(100, after=0))
    assert [one.recording is not None for one in stored] == [False] * 11 + [True] * 9


def test_touches_do_not_push_out_a_stop(db, tmp_path):
    assert fill(db, tmp_path, [True] + [False] * 20) == [1, 20, 21]


def test_the_oldest_events_go_once_they_alone_pass_the_cap(db, tmp_path):
    for first in range(0, 10_000, 100):
        entries = [Entry(k, 0.0, replace(EVENT, number=k)) for k in range(first, first + 100)]
        events.add(db, "run", entries, {})
        room.trim(db, tmp_path, 1e6)
    db.commit()
    db.close()
    assert 0.7e6 < (tmp_path / "events.db").stat().st_size < 1.1e6


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_the_store_of_a_release_loses_nothing_while_it_is_within_its_cap(tmp_path, release):
    state = shutil.copytree(ROOT / "tests/released" / release / "state", tmp_path / "state")
    with contextlib.closing(connect(state / "events.db")) as db:
        before = list(db.iterdump())
        room.trim(db, state / "recordings", 5e6)
        assert list(db.iterdump()) == before


def record(db, folder, number, cause="collision", kind="collision", verdict=None, size=100_000):
    event, is_stop = replace(EVENT, number=number, kind=kind, cause=cause), kind != "contact"
    events.add(db, "run", [Entry(number, 0.0, event, is_stop=is_stop)], {})
    (path := folder / f"{number}.mcap").write_bytes(bytes(size))
    recordings.add(db, path, "run", [number], is_stop=is_stop)
    if verdict:
        events.judge(db, number, verdict, "", "someone")
    room.trim(db, folder, NINE_AND_THE_STORE)
    return sorted(int(path.stem) for path in folder.glob("*.mcap"))


def test_recordings_go_by_their_worth_and_then_by_their_age(db, tmp_path):
    record(db, tmp_path, 1, verdict="real")
    record(db, tmp_path, 2, "contact", "contact", verdict="real")
    record(db, tmp_path, 3)
    for number, cause in enumerate(["manual_stop", "test_stop", "restart"] * 4, 4):
        kept = record(db, tmp_path, number, cause, "fault")
    assert kept == [1, 2, 3, *range(10, 16)]
    for number in range(16, 30):
        kept = record(db, tmp_path, number, verdict="false" if number % 2 else None)
    assert kept == [1, 2, *range(23, 30)]
    assert record(db, tmp_path, 30, "manual_stop", "fault", size=2_000_000) == [1, 2, 30]
    for number in range(31, 45):
        kept = record(db, tmp_path, number, verdict="real")
    assert kept == list(range(35, 45))
    assert len(events.page(db, events.Page(100))) == 44


FLOODS = {
    "resets": command,
    "refused resets of the real stop": lambda k: command(k, refusal="It lasts.", event=1),
    "recoveries from the real stop": lambda k: command(k, NoticeKind.RECOVER, event=1),
    "changes": lambda k: command(k, NoticeKind.THRESHOLDS),
    "touches": lambda k: Entry(k, 0.0, replace(EVENT, number=k, kind="contact", cause="contact")),
    "faults": lambda k: Entry(k, 0.0, replace(EVENT, number=k, kind="fault", cause="gap")),
}


@pytest.mark.parametrize("name", FLOODS)
def test_no_flood_of_rows_pushes_out_a_real_stop_or_a_rarer_row(db, tmp_path, name):
    record(db, tmp_path, 1, verdict="real")
    record(db, tmp_path, 2)
    record(db, tmp_path, 3, "manual_stop", "fault")
    events.add(db, "run", [command(4, NoticeKind.CALIBRATION)], {})
    for first in range(100, 12_000, 500):
        events.add(db, "run", map(FLOODS[name], range(first, first + 500)), {})
        room.trim(db, tmp_path, 1e6)
    db.commit()
    db.execute("PRAGMA wal_checkpoint")
    assert (tmp_path / "events.db").stat().st_size < 1.2e6
    assert events.find(db, 1).recording == "1.mcap"
    is_routine = name not in ("recoveries from the real stop", "faults")
    assert (tmp_path / "2.mcap").exists() == is_routine
    assert bool(events.actions(db, events.Page(1), "calibration")) == (name != "changes")


def test_a_stop_marked_real_outlasts_routine_stops_and_audit_rows_in_a_run(make_cell):
    cell = make_cell(settings=SETTINGS.replace("[black_box]", "[black_box]\nmax_mb = 1"))
    with cell.start_moving().connect() as http:
        real = recorded_collision(http, cell.device)
        http.put(f"/v1/events/{real['id']}/verdict", json={"verdict": "real"})
        for _ in range(8):
            make_watching(http)
            http.post("/v1/stop")
        first, *_ = http.get("/v1/events", params={"kind": "fault", "after": 0}).json()["events"]
        until(lambda: http.get("/v1/events").json()["events"][0]["has_recording"])
        oldest_row = http.get("/v1/audit?after=0&kind=manual_stop").json()["actions"][0]["id"]
        with contextlib.closing(connect(cell.state / "events.db")) as db, db:
            events.add(db, "an earlier run", map(command, range(10_000)), {})
        until(lambda: not cell.rows(f"SELECT id FROM actions WHERE id = {oldest_row}"))

        assert http.get(f"/v1/events/{first['id']}/recording").status_code == 404
        assert http.get(f"/v1/events/{real['id']}/recording").status_code == 200
        about_it = http.get("/v1/audit", params={"event": real["id"]}).json()["actions"]
        assert {row["kind"] for row in about_it} == {"verdict", "reset"}


def test_files_that_a_crash_or_a_person_left_are_accounted_for(db, tmp_path):
    fill(db, tmp_path, [True, True])
    (tmp_path / "1.mcap").rename(tmp_path / "orphan.mcap")
    (tmp_path / "3.part").touch()
    recordings.reconcile(db, tmp_path)
    assert events.find(db, 1).recording is None
    assert [row["name"] for row in db.execute("SELECT * FROM recordings")] == [
        "2.mcap",
        "orphan.mcap",
    ]
    assert not (tmp_path / "3.part").exists()


def test_a_peak_waits_for_a_late_scrape_and_stays_a_minute_for_others():
    peaks = Peaks(1)
    peaks.add(0.0, np.array([0.9]))
    peaks.add(500.0, np.array([0.4]))
    assert [peaks.read(now)[0] for now in (501, 502, 559, 570)] == [0.9, 0.4, 0.4, 0]
