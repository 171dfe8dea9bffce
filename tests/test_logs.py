import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from torquewatch import InputError
from torquewatch.hardware.logs.plain import BLOCK_BYTES, PlainLog

PLAIN = "t,q1,dq1,tau1\n0.00,1,2,3\n0.01,4,5,6\n"


def read(folder, content):
    path = folder / "log.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    with PlainLog(path) as log:
        return log.whole()


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.rstrip(),
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        "\n" + PLAIN + "\n\n",
        PLAIN.replace("\n0.01", "\n  \n,,,\r\n0.01"),
        PLAIN.replace(",", ";"),
        PLAIN.replace(",", ", ").upper(),
        'note,"tau1",dq1,q1,t\n"a, b",3,2,1,0.00\nc,6,5,4,0.01\n',
    ],
)
def test_the_same_log_however_it_was_saved(tmp_path, text):
    log = read(tmp_path, text)
    assert np.column_stack([log.t, log.q, log.dq, log.tau]).tolist() == [
        [0, 1, 2, 3],
        [0.01, 4, 5, 6],
    ]


@pytest.mark.parametrize("cell", ["nan", "NaN", "", "#N/A", "inf", "-Infinity"])
def test_a_missing_value_is_left_for_the_monitor_to_report(tmp_path, cell):
    assert not np.isfinite(read(tmp_path, PLAIN.replace("6", cell)).tau[1, 0])


def test_velocity_is_optional(tmp_path):
    log = read(tmp_path, "t,q1,tau1\n0,1,3\n")
    assert (log.dq, log.tau[0, 0]) == (None, 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("t,q1,dq1,tau1\n", "no samples"),
        ("0,1,2,3\n", "line 1: no joint column"),
        ("t,q1,q2,tau1\n0,1,2,3\n", "line 1: missing columns: tau2"),
        ("t,q0,tau0\n0,1,2\n", "numbered from 0"),
        ("t,q1,q1,tau1\n0,1,2,3\n", "q1 appears twice"),
        (PLAIN + "0.02,7", "line 4: it has 2 values"),
        (PLAIN.replace("5", "five"), "line 3: dq1 is 'five'"),
        ("t,q1,tau1\n0,0,0\n10,0,0\n20,0,0\n30,0,0\n", "cannot be seconds"),
        (PLAIN.encode("utf-16"), "UTF-16"),
    ],
)
def test_a_bad_log_is_refused_with_its_place(tmp_path, content, message):
    with pytest.raises(InputError, match=f"log.csv.*{message}"):
        read(tmp_path, content)


def test_a_long_log_comes_in_bounded_blocks_with_true_line_numbers(tmp_path):
    rows = 3 * BLOCK_BYTES // 10
    path = tmp_path / "log.csv"
    path.write_text("t,q1,tau1\n" + "0.0,1,2.5\n" * rows + "0.0,x,2.5\n")
    with PlainLog(path) as log:
        blocks = log.blocks()
        assert len(next(blocks)) < 0.34 * rows
        assert log.progress == pytest.approx(1 / 3, abs=0.01)
        with pytest.raises(InputError, match=f"line {rows + 2}:"):
            list(blocks)


@given(st.binary(max_size=60) | st.text('0123456789,.-e"\n\r \0', max_size=60).map(str.encode))
def test_any_bytes_give_samples_or_a_clear_error(tmp_path_factory, body):
    try:
        outcome = read(tmp_path_factory.getbasetemp(), PLAIN.encode() + body).q[:2, 0].tolist()
    except InputError as error:
        outcome = error.place.split(",")[0].endswith("log.csv")
    assert outcome in ([1, 4], True)
