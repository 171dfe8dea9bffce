"""What the start of a table tells of the whole."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from torquewatch.config.tables import LogSettings
from torquewatch.errors import InputError
from torquewatch.hardware.logs.table import cells
from torquewatch.hardware.logs.table.clock import TIME_OF_DAY
from torquewatch.hardware.logs.table.columns import (
    EXPECTED,
    Columns,
    Header,
    Wanted,
    find_columns,
)

SURVEYED_LINES = 200
SPLIT_LINES = 12
# UR's recorder writes about 400, with all its fields.
MAX_COLUMNS = 5000
# The controller's own ratio is steady while a joint is not told to move.
GAIN_SPREAD = 0.03


@dataclass(frozen=True)
class Survey:
    """`skipped` lines come before the data, whose first `rows` have `width` cells each."""

    separator: str
    decimal_mark: str
    skipped: int
    width: int
    header: Header
    columns: Columns
    has_dates: bool
    rows: list[list[str]]


def survey(start: bytes, wanted: Wanted, name: str) -> Survey:
    lines = [line.decode(errors="replace") for line in start.split(b"\n", SURVEYED_LINES)]
    lines = lines[:SURVEYED_LINES]
    if not (filled := [line for line in lines if line.strip()]):
        raise InputError(name, "the log is empty", EXPECTED)
    widths = (max(len(line.split()), *map(line.count, ",;|\t")) for line in filled)
    if max(widths) > MAX_COLUMNS:
        cause = f"it has over {MAX_COLUMNS:,} columns"
        raise InputError(name, cause, "Give a table with one sample a line")
    separator = wanted.given.separator or cells.find_separator(filled[-SPLIT_LINES:])
    # One match tells most rows of data, much sooner than a look at each cell.
    plain = re.compile(rf"-?\d+(?:\.\d+)?(?:{re.escape(separator)}-?\d+(?:\.\d+)?)++")
    table = [cells.split(line, separator) for line in lines]
    data = [k for k, line in enumerate(lines) if plain.fullmatch(line) or cells.is_data(table[k])]
    if not data:
        raise InputError(name, "it has no samples: no row of numbers starts it", EXPECTED)
    first, width = data[0], statistics.mode(len(table[k]) for k in data)
    rows = [table[k] for k in data if len(table[k]) == width]
    line, header, columns = _read_header(table[:first], rows, wanted, name)
    used = [row[column] for row in rows for group in columns.groups for column in group]
    return Survey(
        separator=separator,
        decimal_mark=wanted.given.decimal_mark or cells.find_decimal_mark(used),
        skipped=line,
        width=width,
        header=header,
        columns=columns,
        has_dates=any(TIME_OF_DAY.fullmatch(row[columns.time]) for row in rows[:3]),
        rows=rows,
    )


def _read_header(
    above: Sequence[list[str]],
    rows: Sequence[list[str]],
    wanted: Wanted,
    name: str,
) -> tuple[int, Header, Columns]:
    """Try each line above the data that could be a header, since a title may look like one."""
    fullest = max(rows, key=lambda row: sum(map(bool, row)))
    refusals = []
    for k, row in enumerate(above):
        names = row[1:] if row[:1] in (["#"], ["%"]) else row
        if sum(map(bool, names)) < 2:
            continue
        below = above[k + 1] if k + 1 < len(above) and len(above[k + 1]) == len(row) else []
        units = below if not any(any(map(str.isdigit, cell)) for cell in below) else []
        header, place = Header.of(names, units), f"{name}, line {k + 1}"
        try:
            _check_width(header, fullest, place)
            return k + 1 + bool(units), header, find_columns(header, fullest, wanted, place)
        except InputError as refusal:
            refusals.append((abs(len(names) - len(fullest)), k, refusal))
    if refusals and not _is_numbered(wanted.given):
        raise min(refusals)[2]
    return len(above), Header([], []), find_columns(Header([], []), fullest, wanted, name)


def _is_numbered(given: LogSettings) -> bool:
    named = given.time or (given.rate_hz and given.position) or None
    return isinstance(named[0] if isinstance(named, tuple) else named, int)


def _check_width(header: Header, row: Sequence[str], place: str) -> None:
    """A separator at the end of the one or the other is harmless."""
    if any(header.names[len(row) :]) or any(row[len(header.names) :]):
        raise InputError(
            place,
            f"the header has {len(header.names)} columns and the rows have {len(row)}",
            "Give each column one name; with decimal commas, separate columns by semicolons",
        )


def controller_gains(found: Survey, joints: int) -> list[float | None]:
    """Return Nm/A from a UR's own targets, where the log has those and the joint is loaded."""

    def gain(j: int) -> float | None:
        names = [f"target_{what}_{j}" for what in ("moment", "current", "qd")]
        if not set(names) <= set(found.header.names):
            return None
        at = list(map(found.header.names.index, names))
        ratios = []
        for row in found.rows:
            try:
                moment, current, speed = (cells.number(row[k], found.decimal_mark) for k in at)
            except ValueError:
                continue
            if current and speed == 0 and moment / current > 0:
                ratios.append(moment / current)
        if len(ratios) < 2:
            return None
        low, middle, high = statistics.quantiles(ratios)
        return middle if high - low < GAIN_SPREAD * middle else None

    return list(map(gain, range(joints)))
