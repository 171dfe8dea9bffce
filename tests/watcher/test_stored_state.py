"""The latch across restarts, and the rest of the state folder."""

import shutil

import pytest

from torquewatch import InputError, load_calibration, load_settings
from torquewatch.watcher.latch import MISSING, NO_EVENTS, UNCLEAN, Latch


def test_only_a_new_folder_or_a_clean_end_starts_unlatched(tmp_path):
    def start(*cause):
        with Latch(tmp_path / "state") as latch:
            found = latch.take()
            if cause:
                latch.store(*cause)
        return found

    assert [start(None), start("a hit"), start(None), start(), start(), start(None)] == [
        *(None, None, "a hit"),
        *(None, UNCLEAN, UNCLEAN),
    ]
    (tmp_path / "state" / "latch.json").write_text('{"version": 1, "cau')
    assert start() == UNCLEAN


@pytest.fixture
def used(tmp_path):
    """A folder after a run that ended cleanly, and unlatched."""
    with Latch(tmp_path / "state") as latch:
        assert (latch.take(), latch.warnings) == (None, [])
        for name in ("events.db", "service.lock"):
            (tmp_path / "state" / name).touch()
        latch.store(None)
    return tmp_path / "state"


@pytest.mark.parametrize("text", ['{"version": 2, "cause": null}', '{"a":' + "[" * 9999])
def test_a_latch_that_cannot_be_understood_is_not_trusted(used, text):
    (used / "latch.json").write_text(text)
    with Latch(used) as latch:
        assert latch.take() == UNCLEAN


def test_a_deleted_latch_starts_stopped(used):
    (used / "latch.json").unlink()
    with Latch(used) as latch:
        assert latch.take() == MISSING


def test_a_folder_deleted_during_a_run_keeps_its_latch(used):
    with Latch(used) as latch:
        latch.take()
        shutil.rmtree(used)
        latch.store("a hit")
    with Latch(used) as latch:
        assert latch.take() == "a hit"


def test_deleted_events_are_told_of(used):
    (used / "events.db").unlink()
    with Latch(used) as latch:
        assert latch.warnings == [NO_EVENTS]


def test_a_first_start_that_was_refused_leaves_the_folder_new(tmp_path):
    with Latch(tmp_path):
        (tmp_path / "service.lock").touch()
    with Latch(tmp_path) as latch:
        assert (latch.warnings, latch.take()) == ([], None)


def test_one_changed_digit_in_a_calibration_is_refused(calibration_file, calibration):
    text = calibration_file.read_text()
    calibration_file.write_text(text.replace("\n", "\r\n").replace("  ", "\t"))
    assert load_calibration(calibration_file) == calibration

    at = text.index(".", text.index("collision_floor")) + 1
    calibration_file.write_text(f"{text[:at]}{(int(text[at]) + 1) % 10}{text[at + 1 :]}")
    with pytest.raises(InputError, match="changed since it was written"):
        load_calibration(calibration_file)


@pytest.mark.parametrize("text", ["a = " + "[" * 1000 + "]" * 1000, "[a" + ".a" * 1000 + "]"])
def test_deeply_nested_settings_get_a_message(tmp_path, text):
    (tmp_path / "deep.toml").write_text(text)
    with pytest.raises(InputError, match=r"deep\.toml"):
        load_settings(tmp_path / "deep.toml")
