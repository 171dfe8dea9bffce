"""Tables, however they were saved."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from torquewatch import InputError, settings_from
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.logs import log as log_module
from torquewatch.hardware.logs.formats import open_log
from torquewatch.hardware.logs.table.text import BLOCK_BYTES

ROWS = np.column_stack([np.arange(12) / 100, np.arange(72).reshape(12, 6) / 1000 + np.arange(6)])
NAMES = ["t", "q1", "q2", "dq1", "dq2", "tau1", "tau2"]


def table(
    header=NAMES, separator=",", time=lambda t: f"{t:.2f}", cell=lambda v: f"{v:.3f}", more=()
):
    rows = [[time(t), *more, *map(cell, values)] for t, *values in ROWS]
    return "".join(separator.join(row) + "\n" for row in [header, *rows] if row)


def indexed(*stems):
    return [stem.format(k) for stem in stems for k in (0, 1)]


def comma(value):
    return f"{value:.3f}".replace(".", ",")


def read(folder, content, joints=None, **log):
    path, settings = folder / "log.csv", settings_from({"log": log, "joints": joints or {}})
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    with open_log(path, lambda: Joints.of(["hip", "knee"], settings.joints), settings) as opened:
        opened.wire(["hip", "knee"], settings.joints)
        opened.check_torques()
        whole = opened.whole()
    rows = whole.rows()
    rows[:, 0] -= rows[0, 0]
    return rows, " ".join(opened.warnings)


PLAIN = table()
ROS = [
    "%time",
    "field.name0",
    "field.name1",
    *indexed("field.position{}", "field.velocity{}", "field.effort{}"),
]
JUGGLED = [
    "__time",
    *(f"/js/{j}/{k}" for k in ("position", "velocity", "effort") for j in ("hip", "knee")),
]
SAVED = {
    "plain": PLAIN,
    "no last newline": PLAIN.rstrip(),
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "utf-16": PLAIN.encode("utf-16"),
    "latin-1 title": "Größe\n".encode("latin-1") + PLAIN.encode(),
    "title": "Arm 3, night shift, by A, B\n,,,,,,\n\n" + PLAIN,
    "empty rows": PLAIN.replace("\n0.03", "\n  \n,,,,,,\n0.03") + "\n\n",
    "upper case and spaces": PLAIN.replace(",", " , ").upper(),
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "commented header": "# " + table(separator=" "),
    "aligned": table(separator="   "),
    "code fence": f"```csv\n{PLAIN}```\n",
    "counted from 0 and from 1": table(["t", "q0", "q1", "dq0", "dq1", "tau1", "tau2"]),
    "seconds and nanoseconds": table(
        ["sec", "nanosec", *NAMES[1:]], time=lambda t: f"7,{t * 1e9:.0f}"
    ),
    "windows-1252 units": table(["t [µs]", *NAMES[1:]], time=lambda t: f"{t * 1e6:.0f}").encode(
        "cp1252"
    ),
    "tabs": table(separator="\t"),
    "decimal commas": table(separator=";", time=comma, cell=comma),
    "quoted decimal commas": table(time=lambda t: f'"{comma(t)}"', cell=lambda v: f'"{comma(v)}"'),
    "other columns": table(["t", "note", *NAMES[1:]], more=['"a, b"']),
    "reversed columns": "\n".join(",".join(line.split(",")[::-1]) for line in PLAIN.split()),
    "ms": table(time=lambda t: f"{t * 1e3:.0f}"),
    "ns since 1970": table(time=lambda t: f"{1.7e18 + t * 1e9:.0f}"),
    "unit in the header": table(["Time [ms]", *NAMES[1:]], time=lambda t: f"{t * 1e3:.0f}"),
    "units below": table(time=lambda t: f"{t * 1e6:.0f}").replace(
        "\n", "\nµs,rad,rad,,,Nm,Nm\n", 1
    ),
    "iso dates": table(time=lambda t: f"2024-02-01T10:00:{t:06.3f}+02:00"),
    "local dates": table(time=lambda t: f"01/02/2024 1:00:{t:06.3f} PM"),
    "across midnight": table(
        time=lambda t: f"23:59:{59.95 + t:.2f}" if t < 0.05 else f"00:00:{t - 0.05:05.2f}"
    ),
    "franka": table(["time", *indexed("q{}", "dq{}", "tau_J{}")]),
    "libfranka": table(["time", *indexed("state.q[{}]", "state.dq[{}]", "state.tau_J[{}]")]),
    "rtde": table(
        ["timestamp", *indexed("actual_q_{}", "actual_qd_{}", "actual_current_as_torque_{}")], " "
    ),
    "rostopic": table(
        ROS, time=lambda t: f"{1.7e18 + t * 1e9:.0f}", more=["left_hip", "left_knee"]
    ),
    "plotjuggler": table(JUGGLED).replace("\n0.03", "\n0.025,,,,,,\n0.03"),
}


@pytest.mark.parametrize("name", SAVED)
def test_the_same_log_however_it_was_saved(tmp_path, name):
    rows, warnings = read(tmp_path, SAVED[name])
    assert rows == pytest.approx(ROWS, abs=1e-6)
    assert ("left out" in warnings) == (name == "plotjuggler")


def test_joints_are_matched_by_name_and_a_grippers_rows_are_counted(tmp_path):
    text = table(ROS, more=["knee", "hip"]).replace("\n0.03", "\n0.025,finger,0.1,0,0\n0.03")
    rows, warnings = read(tmp_path, text)
    assert rows == pytest.approx(ROWS[:, [0, 2, 1, 4, 3, 6, 5]])
    assert warnings.endswith("1 row of other joints or topics is left out.")


def test_a_mapping_with_units_and_gains_reads_a_table_without_a_header(tmp_path):
    joints = {"hip": {"torque_gain": 10, "torque_sign": -1}}
    columns = {"time": 1, "position": [3, 2], "torque": [6, 7], "angle_unit": "deg"}
    rows, _ = read(tmp_path, table(None), joints, **columns)
    assert rows[:, 1:3] == pytest.approx(np.radians(ROWS[:, [2, 1]]))
    assert rows[:, 5:] == pytest.approx(ROWS[:, 5:] * [-10, 1])


@pytest.mark.parametrize("cell", ["nan", "NaN", "", "#N/A", "inf", "-Infinity"])
def test_a_missing_value_is_left_for_the_monitor_to_report(tmp_path, cell):
    rows, warnings = read(tmp_path, PLAIN.replace("4.010", cell))
    assert not np.isfinite(rows[1, 5])
    assert "1 row with a value that is missing" in warnings


@pytest.mark.parametrize(
    ("text", "kept", "warning"),
    [
        (PLAIN.replace("2.008", "two"), 11, "line 3: dq1 is 'two'"),
        (PLAIN.replace("2.008", "2,008"), 11, "line 3: it has 8 values, not 7"),
        (PLAIN + PLAIN.split()[0] + "\nTotal,1\n", 12, "2 rows cannot be read"),
        (PLAIN[:-12], 11, "the last line is cut off"),
        (PLAIN[:-2], 11, "the last line is cut off"),
        (PLAIN.replace("\n0.03", "\n0.02"), 12, "1 row with a repeated time"),
        (PLAIN.replace("\n0.03", "\n0.01"), 12, "1 row out of order"),
    ],
)
def test_flawed_rows_are_counted(tmp_path, text, kept, warning):
    rows, warnings = read(tmp_path, text)
    assert len(rows) == kept
    assert warning in warnings


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (",".join(NAMES), "no samples"),
        (table(None), "no header.*log.position"),
        (table(list("abcdefg")), "line 1: no joint column"),
        (PLAIN.replace("tau2", "x"), "line 1: missing columns: tau2"),
        (PLAIN.replace("tau", "x"), "no measured torque"),
        (table([*NAMES, "q1"], more=["1"]), "q1 appears twice"),
        (table(cell=comma), "header has 7 columns and the rows have 13.*semicolons"),
        (table(time=lambda t: f"{100 * t:.0f}").replace("dq", "x"), "1 apart.*log.time_unit"),
        (table(time=lambda t: "2024-02-01 10:00:00"), "too coarse"),
        (PLAIN.replace("q1", "q1 [counts]", 1), "q1 is in 'counts'.*position_gain"),
        (PLAIN.replace("tau", "actual_current_"), "currents.*doctor"),
        (table(ROS, more=["a", "b"]), "its joints are a, b.*joints.NAME.name"),
        (PLAIN.encode("utf-16-le"), "byte order mark"),
        (b"PK\3\4", "workbook"),
        ("t" * 300_000, "over 256 kB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_or_ambiguous_log_is_refused_with_its_remedy(tmp_path, content, message):
    with pytest.raises(InputError, match=f"log.csv.*{message}"):
        read(tmp_path, content)


def test_the_joints_speeds_settle_a_doubtful_unit(tmp_path):
    for period_s in (1.0, 0.001):
        lines = [f"{k},{k * period_s / 2},0,0.5,0,1,1\n" for k in range(30)]
        rows, _ = read(tmp_path, "".join([",".join(NAMES) + "\n", *lines]))
        assert rows[1, 0] == period_s


def test_a_long_log_has_true_line_numbers_and_a_limit(tmp_path, monkeypatch):
    count = 3 * BLOCK_BYTES // 20
    lines = [f"{k / 1000:.3f},1,2,3,4,5,6\n" for k in range(count)]
    text = "".join([",".join(NAMES) + "\n", *lines, "x,1,2,3,4,5,6\n"])
    assert f"line {count + 2}:" in read(tmp_path, text)[1]
    monkeypatch.setattr(log_module, "MAX_WHOLE_SAMPLES", 50_000)
    with pytest.raises(InputError, match="only replay can take"):
        read(tmp_path, text)


NOISE = st.binary(max_size=60) | st.text('0123456789,.;:-e"\n\r \0qt', max_size=60).map(str.encode)


@given(NOISE, NOISE)
def test_any_bytes_give_samples_or_a_clear_error(tmp_path_factory, before, after):
    try:
        rows, _ = read(tmp_path_factory.getbasetemp(), before + b"\n" + PLAIN.encode() + after)
        outcome = ROWS[5, 1] in rows[:, 1]
    except InputError as error:
        outcome = error.place.split(",")[0].endswith("log.csv")
    assert outcome


@pytest.mark.parametrize("form", ["({:.3f})", "{:.3f}-", "\u2212{:.3f}"])
def test_negative_numbers_as_spreadsheets_show_them(tmp_path, form):
    rows, warnings = read(tmp_path, table(cell=form.format).replace("dq", "x"))
    assert (rows[:, [1, 2, 5, 6]], warnings) == (pytest.approx(-ROWS[:, [1, 2, 5, 6]]), "")


def test_the_torque_alone_can_be_named(tmp_path):
    rows, _ = read(
        tmp_path, table([*NAMES[:5], "Sensor1", "Sensor2"]), torque=["Sensor2", "Sensor1"]
    )
    assert rows == pytest.approx(ROWS[:, [0, 1, 2, 3, 4, 6, 5]])
