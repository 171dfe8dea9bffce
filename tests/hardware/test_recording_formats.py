"""MCAP recordings and CAN logs."""

import json
import re

import can
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.reader import make_reader
from mcap.writer import Writer

from tests.live.frames import dbc
from tests.support import causes
from torquewatch import InputError, Settings, load_robot, load_settings, replay, settings_from
from torquewatch.config.robots import BUILT_IN
from torquewatch.hardware.logs import mcap_writer
from torquewatch.offline.opening import open_for
from torquewatch.records import Notice, NoticeKind, Sample

DEMO = load_settings(BUILT_IN["demo"].with_suffix(".toml"))


def whole(path, settings=None, robot="demo"):
    with open_for(path, robot, settings or Settings()) as log:
        return log.whole(), log.warnings


@pytest.fixture(scope="module")
def mcap(tmp_path_factory, untouched, robot):
    """A chunk for each 100 samples."""
    path = tmp_path_factory.mktemp("mcap") / "run.mcap"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mcap_writer, "SYNC_S", 0)
        writer = mcap_writer.McapWriter(path, robot.joints, {})
        for rows in np.split(untouched[:500].rows(), 5):
            writer.add(row.tobytes() for row in rows)
        writer.close()
    return path


def test_a_recording_keeps_every_bit_and_opens_by_its_index_too(mcap, untouched):
    read, warnings = whole(mcap)
    assert (read.rows().tobytes(), warnings) == (untouched[:500].rows().tobytes(), [])
    with mcap.open("rb") as file:
        assert len(list(make_reader(file).iter_messages(topics=["/joints"]))) == 500


@pytest.mark.parametrize("tail", [b"", bytes(5000)], ids=["cut", "zeros after the cut"])
@pytest.mark.parametrize("share", [0.3, 0.5, 0.9])
def test_a_file_cut_by_power_loss_opens_up_to_the_cut(mcap, untouched, tmp_path, share, tail):
    content = mcap.read_bytes()
    (tmp_path / "cut").write_bytes(content[: int(share * len(content))] + tail)
    read, (warning,) = whole(tmp_path / "cut")

    assert len(read) >= 500 * share - 100
    assert (read.tau == untouched.tau[: len(read)]).all()
    assert "read up to there" in warning


@given(st.floats(0, 1), st.binary(min_size=1, max_size=40))
def test_damage_never_gives_a_wrong_sample(mcap, untouched, share, damage):
    content = bytearray(mcap.read_bytes())
    at = 8 + int(share * (len(content) - 8))
    content[at : at + len(damage)] = damage
    mcap.with_name("damaged").write_bytes(content)
    try:
        read, warnings = whole(mcap.with_name("damaged"))
    except InputError:
        return
    assert np.isin(read.tau, untouched.tau).all()
    assert len(read) == 500 or warnings


def test_notices_and_unusable_numbers_replay_from_a_recording(tmp_path, clean, robot, calibration):
    clean.tau[300, 0] = np.inf
    inputs = [row.tobytes() for row in clean[:600].rows()]
    inputs.insert(500, Notice(NoticeKind.DRIVE_FAULT, "It is hot.", 2))
    writer = mcap_writer.McapWriter(tmp_path / "run", robot.joints, {})
    writer.add(inputs)
    writer.close()
    assert causes(replay(tmp_path / "run", robot, calibration).events) == ["non_finite", "drive"]


@pytest.mark.parametrize(
    ("name", "version", "message"),
    [("other", "1", "cannot be read as a ROS bag"), (mcap_writer.RECORDING_FORMAT, "2", "not 2")],
)
def test_a_foreign_or_newer_mcap_is_refused(tmp_path, name, version, message):
    with (tmp_path / "log").open("wb") as file:
        writer = Writer(file)
        writer.start()
        writer.add_metadata(name, {"version": version})
        writer.finish()
    with pytest.raises(InputError, match=message):
        whole(tmp_path / "log")


def write_frames(path, recording, lost=lambda t, frame_id: False):
    with can.Logger(path) as logger:
        for sample in map(Sample, recording.t, recording.q, recording.dq, recording.tau):
            for frame_id, data in dbc(sample):
                if not lost(sample.t, frame_id):
                    stamp = 1.8e9 + sample.t
                    logger(can.Message(stamp, frame_id, is_extended_id=False, data=data, channel=0))
    return path.rename(path.with_suffix(""))


@pytest.mark.parametrize("suffix", ["log", "asc", "blf"])
def test_a_can_log_replays_through_the_live_decoder(tmp_path, clean, calibration, suffix):
    clean.tau[400:450, 1] += 10
    result = replay(
        write_frames(tmp_path / f"bus.{suffix}", clean[:700]), "demo", calibration, DEMO
    )
    assert (result.samples, causes(result.events)) == (700, ["collision"])


def test_a_joint_that_falls_silent_for_the_rest_of_a_can_log_is_a_fault(
    tmp_path, clean, calibration
):
    log = write_frames(tmp_path / "bus.log", clean[:500], lambda t, i: t > 1 and i == 0x204)
    (fault,) = replay(log, "demo", calibration, DEMO).events
    assert "missing from elbow" in fault.message


@pytest.mark.parametrize("suffix", ["log", "asc", "blf"])
def test_a_cut_can_log_opens_up_to_the_cut(tmp_path, clean, suffix):
    log = write_frames(tmp_path / f"bus.{suffix}", clean[:1500])
    log.write_bytes(log.read_bytes()[: log.stat().st_size * 2 // 3])
    read, _ = whole(log, DEMO)
    assert 600 < len(read) < 1100
    assert read.q == pytest.approx(clean.q[: len(read)], abs=1e-6)


@pytest.mark.parametrize(
    ("suffix", "damage"), [("log", "garbage"), ("asc", "0.1 1 201\xa0 Rx d 8")]
)
def test_a_damaged_line_of_a_can_log_is_counted(tmp_path, clean, suffix, damage):
    log = write_frames(tmp_path / f"bus.{suffix}", clean[:20])
    lines = log.read_text().splitlines()
    log.write_text("\n".join([*lines[:50], damage, *lines[50:]]))
    read, (warning,) = whole(log, DEMO)
    assert len(read) == 20
    assert "1 row cannot be read" in warning
    assert "line 51" in warning


def test_the_log_of_a_real_piper_decodes(data):
    piper = settings_from({"can": {"protocol": "piper"}})
    read, _ = whole(
        data / "forms" / "piper-candump.log", piper, load_robot(data / "urdf" / "piper.urdf")
    )

    assert len(read) == 5  # Its motor frames come in every other cycle.
    # Its angles and its speeds come in different frames, so each checks the other.
    speed = (read.q[-1] - read.q[0]) / (read.t[-1] - read.t[0])
    assert np.sign(speed[:3]).tolist() == np.sign(read.dq.mean(axis=0)[:3]).tolist()
    assert read.q[0, 0] == pytest.approx(np.radians(4.696))


def shown(log, time=lambda t, before: f"{t:.6f}", flags="", after=""):
    """Rewrite a log of candump as that program shows it on screen."""
    lines, before = [], None
    for stamp, frame_id, data in re.findall(r"\((\S+)\) \S+ (\w+)#(\w*)", log.read_text()):
        frame = f"{frame_id}   [{len(data) // 2}]  {bytes.fromhex(data).hex(' ').upper()}"
        lines.append(
            f" ({time(float(stamp), before or float(stamp))})  can0  {flags}{frame}{after}\n"
        )
        before = float(stamp)
    return "".join(lines)


SCREENS = {
    "-ta": lambda log: shown(log).encode(),
    "-td": lambda log: shown(log, lambda t, before: f"{t - before:010.6f}").encode(),
    "-tA": lambda log: shown(log, lambda t, _: f"2027-01-15 08:00:{t % 60:09.6f}").encode(),
    "-x -a": lambda log: shown(log, flags="RX - -  ", after="   '....'").encode(),
    "utf-16": lambda log: shown(log).encode("utf-16"),
}


@pytest.mark.parametrize("form", SCREENS)
def test_candump_is_read_as_it_shows_on_screen(tmp_path, clean, form):
    log = write_frames(tmp_path / "bus.log", clean[:40])
    (tmp_path / "screen").write_bytes(SCREENS[form](log))
    (read, warnings), (logged, _) = whole(tmp_path / "screen", DEMO), whole(log, DEMO)
    assert (read.t - read.t[0], warnings) == (pytest.approx(logged.t - logged.t[0], abs=1e-5), [])
    assert (read.rows()[:, 1:] == logged.rows()[:, 1:]).all()


def test_a_can_log_without_times_or_some_frames_says_so(tmp_path, clean):
    log = write_frames(tmp_path / "bus.log", clean[:20], lambda t, i: i == 0x204)
    with pytest.raises(InputError, match=r"lacks the frames 0x204.*of elbow"):
        whole(log, DEMO)
    log.write_text(re.sub(r" \(\S+\)", "", shown(log)))
    with pytest.raises(InputError, match="candump -l"):
        whole(log, DEMO)


def test_a_bus_off_frame_in_a_candump_log_is_a_fault(tmp_path, clean, calibration):
    log = write_frames(tmp_path / "bus.log", clean[:20])
    log.write_text(
        log.read_text() + f"({1.8e9 + clean.t[19]:.6f}) can0 20000040#0000000000000000\n"
    )
    (fault,) = replay(log, "demo", calibration, DEMO).events
    assert "bus-off" in fault.message


def test_the_unread_rest_of_a_damaged_recording_is_a_gap(mcap, tmp_path, calibration):
    content = bytearray(mcap.read_bytes())
    content[len(content) // 2] ^= 0xFF
    (tmp_path / "damaged").write_bytes(content)
    assert causes(replay(tmp_path / "damaged", "demo", calibration).events) == ["gap"]


def viewable_fields(schema):
    """The rules of parseJsonSchema.ts in Foxglove's open source, which Lichtblick continues."""
    if schema["type"] == "array":
        assert schema["items"]["type"] != "array"
        return viewable_fields(schema["items"])
    if schema["type"] == "object":
        return {name: viewable_fields(field) for name, field in schema["properties"].items()}
    assert schema["type"] in ("boolean", "string", "number", "integer")
    return schema["type"]


def test_every_topic_has_a_schema_that_foxglove_reads(mcap):
    with mcap.open("rb") as file:
        schemas = make_reader(file).get_summary().schemas.values()
    fields = {one.name: viewable_fields(json.loads(one.data)) for one in schemas}
    assert (len(fields), fields["StoredSample"]["q"]) == (4, "number")
    assert (fields["Event"]["kind"], fields["Notice"]["payload"]["centre_m"]) == (
        "string",
        "number",
    )
