"""Workbooks, tables with no clock, data sets of episodes, and bags in parts."""

import json
import shutil
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from tests.hardware.test_arrays import flat, npz, parquet, read
from tests.support import stops, write_log
from torquewatch import InputError, load_settings, replay


@pytest.fixture
def run(clean):
    return clean[:60]


def cells(run):
    return [list(flat(run)), *run.rows().tolist()]


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


SHEETS = {
    "plain": lambda rows: rows,
    "under a title": lambda rows: [["Monday"], [], *([None, *row] for row in rows), []],
    "with a note": lambda rows: [
        [*row, "a\nb" if k == 5 else None] for k, row in enumerate([[*rows[0], "note"], *rows[1:]])
    ],
    "numbers as text": lambda rows: [[str(v).replace(".", ",") for v in row] for row in rows],
    "each line in one cell": lambda rows: [[",".join(map(str, row))] for row in rows],
    "with dates": lambda rows: [
        rows[0],
        *([datetime(2024, 5, 1) + timedelta(seconds=t), *rest] for t, *rest in rows[1:]),
    ],
}


@pytest.mark.parametrize("form", SHEETS)
def test_a_workbook_gives_the_log_of_its_sheet(tmp_path, run, form):
    path = workbook(tmp_path / "log", notes=[["by", "night shift"]], data=SHEETS[form](cells(run)))
    log, warnings = read(path)
    assert (log.rows()[:, 1:], warnings) == (pytest.approx(run.rows()[:, 1:]), "")
    assert np.diff(log.t) == pytest.approx(np.diff(run.t), abs=1e-6)


def test_of_two_sheets_with_a_log_one_must_be_named(tmp_path, run):
    path = workbook(tmp_path / "log", first=cells(run[:20]), second=cells(run))
    with pytest.raises(InputError, match=r"first, second.*log\.sheet"):
        read(path)
    assert len(read(path, sheet="second")[0]) == 60


def test_a_table_with_no_clock_takes_the_rate_and_a_damaged_row_its_time(tmp_path, run):
    lines = [",".join(map(str, row[1:])) for row in cells(run)]
    (path := tmp_path / "log").write_text("\n".join(lines) + "\n")
    with pytest.raises(InputError, match=r"log\.rate_hz"):
        read(path)
    assert read(path, rate_hz=250)[0].t == pytest.approx(np.arange(60) / 250)
    path.write_text("\n".join([*lines[:31], "garbage", "", *lines[32:]]) + "\n")
    assert read(path, rate_hz=250)[0].t == pytest.approx(np.delete(np.arange(60), 30) / 250)


def test_arrays_and_bare_columns_take_the_rate_but_a_clock_comes_first(tmp_path, run):
    npz(tmp_path / "arrays", q=run.q, dq=run.dq, tau=run.tau)
    np.savetxt(tmp_path / "bare", np.c_[run.q, run.tau])
    columns = {"position": [*range(1, 8)], "torque": [*range(8, 15)]}
    for name, given in ("arrays", {}), ("bare", columns):
        log, _ = read(tmp_path / name, rate_hz=2, **given)
        assert (log.t == np.arange(60) / 2).all()
        assert (log.q == run.q).all()
    log, warnings = read(write_log(tmp_path / "timed", run), rate_hz=2)
    assert log.t == pytest.approx(run.t)
    assert "log.rate_hz is not used" in warnings


def data_set(folder, joints, *files):
    """Each file is a list of episodes. A gripper comes last, and has only a position."""
    names = [f"{joint}.{what}" for joint in joints for what in ("pos", "vel", "torque")]
    for part in "meta", "data/chunk-000":
        (folder / part).mkdir(parents=True)
    features = {"observation.state": {"names": [*names, "gripper.pos"]}}
    (folder / "meta/info.json").write_text(json.dumps({"features": features}))
    numbers = iter(range(100))
    for k, logs in enumerate(files):
        states = [np.c_[np.dstack([r.q, r.dq, r.tau]).reshape(len(r), -1), r.t] for r in logs]
        parquet(
            folder / f"data/chunk-000/file-{k:03}.parquet",
            timestamp=np.concatenate([r.t - r.t[0] for r in logs]),
            episode_index=np.concatenate([np.full(len(r), next(numbers)) for r in logs]),
            **{"observation.state": np.vstack(states)},
        )
    return folder


def test_a_data_set_gives_every_sample_with_a_break_between_episodes(tmp_path, clean, robot):
    episodes = clean[900:1000], clean[:100], clean[500:600]
    for rows in slice(997, 1000), slice(3):  # The arm rests at both sides of the break.
        clean.dq[rows], clean.q[rows] = 0, clean.q[rows][0] + 1e-6 * np.arange(3)[:, None]
    log, _ = read(data_set(tmp_path / "set", robot.joints, episodes[:2], episodes[2:]))
    assert (log.rows()[:, 1:] == np.vstack([one.rows()[:, 1:] for one in episodes])).all()
    assert np.diff(log.t)[[98, 99, 100, 199]] == pytest.approx([0.004, 1, 0.004, 1])
    assert len(read(tmp_path / "set/data/chunk-000/file-000.parquet")[0]) == 200


def bag_part(path, joints, log):
    kind, is_ros1 = "sensor_msgs/msg/JointState", path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)
    pack, scratch = store.serialize_ros1 if is_ros1 else store.serialize_cdr, path.parent / "draft"
    plugin = rosbag2.StoragePlugin["MCAP" if path.suffix == ".mcap" else "SQLITE3"]
    with (
        rosbag1.Writer(path)
        if is_ros1
        else rosbag2.Writer(scratch, version=8, storage_plugin=plugin) as writer
    ):
        topic = writer.add_connection("/joint_states", kind, typestore=store)
        for t, *values in zip(log.t, log.q, log.dq, log.tau, strict=True):
            ns = round((100 + t) * 1e9)
            stamp = store.types["builtin_interfaces/msg/Time"](*divmod(ns, 10**9))
            header = store.types["std_msgs/msg/Header"](*[0] * is_ros1, stamp, "")
            writer.write(topic, ns, pack(store.types[kind](header, list(joints), *values), kind))
    if not is_ros1:
        (scratch / f"draft{path.suffix}").rename(path)
        shutil.rmtree(scratch)


@pytest.mark.parametrize("suffix", ["db3", "mcap", "bag"])
def test_a_split_bag_needs_no_metadata_and_one_part_alone_says_so(tmp_path, run, robot, suffix):
    for k in range(3):
        bag_part(tmp_path / f"run_{k + 8}.{suffix}", robot.joints, run[20 * k : 20 * k + 20])
    log, warnings = read(tmp_path)
    assert (log.tau.tolist(), warnings) == (run.tau.tolist(), "")
    assert "one of a bag's 3 parts" in read(tmp_path / f"run_9.{suffix}")[1]
    (tmp_path / "run_11.bag.active").touch()
    assert "run_11.bag.active is not read" in read(tmp_path)[1]
    (tmp_path / f"run_11.{suffix}").write_bytes(b"cut")
    with pytest.raises(InputError, match=f"run_11.{suffix}"):
        read(tmp_path)
    (tmp_path / f"run_11.{suffix}").rename(tmp_path / f"other_0.{suffix}")
    with pytest.raises(InputError, match="more than one bag"):
        read(tmp_path)


def test_a_column_of_the_tool_is_not_taken_for_the_joints(tmp_path, run):
    parquet(tmp_path / "log", t=run.t, q=run.q, tau=run.tau, tcp_vel=run.t, gripper_pos=run.t)
    log, _ = read(tmp_path / "log")
    assert (log.q.tolist(), log.dq) == (run.q.tolist(), None)


@pytest.mark.parametrize(
    ("text", "is_named"), [("", True), ("\ufeff# x\n", True), ("version = 1", False)]
)
def test_an_empty_settings_file_is_named(tmp_path, capsys, text, is_named):
    (tmp_path / "cell.toml").write_text(text)
    load_settings(tmp_path / "cell.toml")
    assert ("cell.toml: this settings file is empty" in capsys.readouterr().err) == is_named


def test_each_episode_is_watched_by_itself(tmp_path, clean, robot, calibration):
    clean.tau[1850:, 1] += 30
    folder = data_set(tmp_path, robot.joints, [clean[800:1600], clean[:800]], [clean[1600:]])
    result = replay(folder, robot, calibration)
    assert (result.samples, result.warnings[1:]) == (len(clean), [])
    ((cause, start_s),) = [(event.cause, event.start_s) for event in stops(result.events)]
    assert (cause, start_s) == ("collision", pytest.approx(2 * (799 / 250 + 1) + 1, abs=0.03))
