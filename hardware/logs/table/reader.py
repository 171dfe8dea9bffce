"""Reads a table in blocks. A block that the fast parser refuses is read row by row."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.csv

from torquewatch.errors import InputError
from torquewatch.files import PathLike
from torquewatch.hardware.joints import POSITION, VELOCITY
from torquewatch.hardware.logs.log import Log
from torquewatch.hardware.logs.table import cells
from torquewatch.hardware.logs.table.clock import UNITS, Dates, find_unit
from torquewatch.hardware.logs.table.columns import Wanted, holds_currents
from torquewatch.hardware.logs.table.survey import controller_gains, survey
from torquewatch.hardware.logs.table.text import pieces
from torquewatch.records import Array, Recording

# The parser is a quarter faster on pieces that fit the processor's cache.
PARSED_BYTES = 1 << 17
# With more than this, the table has been misunderstood rather than damaged.
MAX_DAMAGED_SHARE = 0.5
SPACES = re.compile(rb"[ \t]+")


class TableLog(Log):
    def __init__(self, path: PathLike, wanted: Wanted) -> None:
        self._wanted = wanted
        super().__init__(path)

    def _open(self, path: Path) -> None:
        self._open_file(path)
        rest = pieces(self._file, self.name)
        start = list(itertools.islice(rest, 2))
        self._found = found = survey(b"".join(start), self._wanted, self.name)
        for _ in range(found.skipped):
            start[0] = start[0].partition(b"\n")[2]
        self._pieces, self._line = itertools.chain(start, rest), found.skipped
        self._dates, columns = Dates(), found.columns
        self._unit = self._wanted.given.time_unit or found.header.unit(columns.time)
        self.joint_count, self.joint_names = len(columns.groups[POSITION]), columns.joint_names
        self.has_velocity = bool(columns.groups[VELOCITY])
        if holds_currents(columns, found.header):
            self.currents = controller_gains(found, self.joint_count)

    def _read(self, *, with_contact: bool) -> Iterator[Recording]:
        """The contact column is not even parsed unless it is asked for."""
        columns, count = self._found.columns, 0
        extras = [columns.nanoseconds, columns.contact if with_contact else None]
        wanted = [columns.time, *itertools.chain(*columns.groups), *columns.wrench]
        wanted += [column for column in extras if column is not None]
        for text in self._pieces:
            values = self._parse(text, wanted)
            self._line += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
            if columns.sparse:
                values = values[~np.isnan(values[:, 1 : 1 + self.joint_count]).all(axis=1)]
            count += len(values)
            if self._flaws.damaged > MAX_DAMAGED_SHARE * (count + self._flaws.damaged):
                raise InputError(
                    f"{self.name}, {self._flaws.first_damage}",
                    "and most rows are no better",
                    "Write plain numbers, or set log.separator and log.decimal_mark",
                )
            if len(values):
                yield self._recording(
                    values, labelled=extras[1] is not None, is_first=count == len(values)
                )
        if not count:
            raise InputError(self.name, "it has a header but no samples", "Record it again")

    def _recording(self, values: Array, *, labelled: bool, is_first: bool) -> Recording:
        n, factors = self.joint_count, self._found.factors
        sensed = len(self._found.columns.wrench)
        wrench = values[:, 1 + len(factors) :][:, :sensed] if sensed else None
        t, joints = values[:, 0], values[:, 1 : 1 + len(factors)]
        if set(factors) != {1.0}:
            joints = joints * factors
        q, dq, tau = (
            joints[:, :n],
            joints[:, n : 2 * n] if self.has_velocity else None,
            joints[:, -n:] if self._wanted.needs_torque else np.zeros((len(t), n)),
        )
        if self._found.columns.nanoseconds is not None:
            t = t + values[:, 1 + len(factors) + sensed] / 1e9
        if is_first:
            self._settle_time(t, q, dq)
        t = t if self._unit == "s" else t / UNITS[self._unit]
        return Recording(self.name, t, q, dq, tau, values[:, -1] != 0 if labelled else None, wrench)

    def _settle_time(self, t: Array, q: Array, dq: Array | None) -> None:
        if self._found.has_dates:
            self._unit = "s"
            if len(t) > 10 and len(np.unique(t)) < len(t) / 3:
                cause = "its times are too coarse to tell the samples apart"
                raise InputError(self.name, cause, "Save them with fractions of a second")
        elif self._unit not in UNITS:
            self._unit = find_unit(t, q, dq, self.name)
            if self._unit != "s" and not self._found.columns.labels:
                self.warnings.append(f"{self.name}: its times are taken as {self._unit}.")

    def _parse(self, text: bytes, wanted: list[int]) -> Array:
        found = self._found
        if text.endswith(b"\n") and not (found.has_dates or found.columns.labels):
            with contextlib.suppress(pyarrow.ArrowException):
                values = self._parse_fast(text, wanted)
                if found.columns.sparse or not np.isnan(values[:, 0]).any():
                    return values
        rows = []
        for number, line in enumerate(text.decode(errors="replace").split("\n"), self._line + 1):
            row = cells.split(line.strip("\x1a"), found.separator)
            if not any(row):
                continue
            if not text.endswith(b"\n") and self._is_cut(row, wanted):
                self._flaws.is_cut = True
                continue
            try:
                rows.append(self._parse_row(row, wanted))
            except ValueError as error:
                self._flaws.add_damage(f"line {number}", str(error))
        return np.array([row for row in rows if row], dtype=float).reshape(-1, len(wanted))

    def _parse_fast(self, text: bytes, wanted: list[int]) -> Array:
        found, names = self._found, list(map(str, dict.fromkeys(wanted)))
        if found.separator == " ":
            text = (b"\n" + SPACES.sub(b" ", text)).replace(b" \n", b"\n").replace(b"\n ", b"\n")
        table = pyarrow.csv.read_csv(
            pyarrow.BufferReader(text),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(found.width))),
                use_threads=False,
                block_size=PARSED_BYTES,
            ),
            pyarrow.csv.ParseOptions(delimiter=found.separator),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pyarrow.float64()),
                include_columns=names,
                null_values=cells.MISSING,
                decimal_point=found.decimal_mark,
            ),
        )
        return np.array([table[str(column)].to_numpy() for column in wanted]).T

    def _parse_row(self, row: list[str], wanted: list[int]) -> list[float] | None:
        """Return None for another publisher's row."""
        found, labels = self._found, self._found.columns.labels
        if labels and not set(row) & set(labels.values()) and len(row) > min(labels):
            return None
        if any(row[found.width :]) or len(row) < found.width - (not found.rows[0][-1]):
            raise ValueError(f"it has {len(row)} values, not {found.width}")
        row = [*row, ""]
        if any(row[column] != name for column, name in labels.items()):
            raise ValueError("its joints come in another order")
        return [self._parse_cell(row[column], column) for column in wanted]

    def _parse_cell(self, cell: str, column: int) -> float:
        found = self._found
        try:
            if found.has_dates and column == found.columns.time:
                return self._dates.seconds(cell)
            if column == found.columns.contact and cell.lower() in cells.TRUTHS:
                return cells.TRUTHS[cell.lower()]
            return cells.number(cell, found.decimal_mark)
        except ValueError:
            name = found.header.names[column] if found.header.names else f"column {column + 1}"
            raise ValueError(f"{name} is {cell[:30]!r}") from None

    def _is_cut(self, row: list[str], wanted: list[int]) -> bool:
        """A last line without its LF is whole, unless it lacks cells or its last one digits."""
        found = self._found
        if len(row) < found.width or found.width - 1 not in wanted:
            return len(row) < found.width
        decimals = {len(one[-1].partition(found.decimal_mark)[2]) for one in found.rows[:-1]}
        is_short = len(row[-1].partition(found.decimal_mark)[2]) < min(decimals, default=0)
        return (is_short and len(decimals) == 1) or row[-1] in ("", "-")
