"""What goes into a black box, and what makes way on the disk."""

from dataclasses import replace

import numpy as np
import pytest

from torquewatch.api.link.live import Peaks
from torquewatch.api.recording.black_box import Cutter
from torquewatch.api.store import events, recordings
from torquewatch.api.store.database import connect
from torquewatch.link import Chunk, Entry
from torquewatch.records import Event

EVENT = Event(1, "collision", "collision", 0.0, *[None] * 7, "A hit.")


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


@pytest.fixture
def db(tmp_path):
    return connect(tmp_path / "events.db")


def fill(db, folder, stops):
    for number, is_stop in enumerate(stops, 1):
        events.add(db, "run", [Entry(number, 0.0, replace(EVENT, number=number))], {})
        (path := folder / f"{number}.mcap").write_bytes(bytes(100_000))
        recordings.add(db, path, "run", [number], is_stop=is_stop)
        recordings.trim(db, folder, 1e6)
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
        recordings.trim(db, tmp_path, 1e6)
    db.commit()
    db.close()
    assert 0.7e6 < (tmp_path / "events.db").stat().st_size < 1.1e6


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
