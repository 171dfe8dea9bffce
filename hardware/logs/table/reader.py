"""Reads a table of text in blocks. A block that Arrow refuses is read row by row."""

import contextlib
import itertools
import math
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from torquewatch.errors import InputError
from torquewatch.hardware.logs.log import SHUTDOWN_S, silence
from torquewatch.hardware.logs.table import cells
from torquewatch.hardware.logs.table.clock import UNITS, Dates
from torquewatch.hardware.logs.table.samples import ColumnLog
from torquewatch.hardware.logs.table.survey import controller_gains, survey
from torquewatch.hardware.logs.table.text import pieces
from torquewatch.records import Array, Notice, Recording

# Arrow is a quarter faster on pieces that fit the processor's cache.
PARSED_BYTES = 1 << 17
PIECES_AHEAD = 2
# With more than this, the table has been misunderstood rather than damaged.
MAX_DAMAGED_SHARE = 0.5
CODE_FENCE = "```"
SPACES = re.compile(rb"[ \t]+")


class TableLog(ColumnLog):
    def _open(self, path: Path) -> None:
        self._open_file(path)
        self._begin(pieces(self._file, self.name))

    def _begin(self, rest: Iterator[bytes]) -> None:
        start = list(itertools.islice(rest, 2))
        self._found = found = survey(b"".join(start), self._wanted, self.name)
        for _ in range(found.skipped):
            start[0] = start[0].partition(b"\n")[2]
        self._pieces, self._line = itertools.chain(start, rest), found.skipped
        self._dates, self._foreign = Dates(), 0
        # The times of the last row of any publisher, and of the last row of the arm.
        self._heard_s = self._sampled_s = 0.0
        self._take_columns(found.header, found.columns)
        for name, column in list(found.columns.signals.items()):
            filled = [row[column] for row in found.rows if row[column] not in cells.MISSING]
            if filled and all(self._parse_cell(cell, column) == math.inf for cell in filled):
                self._leave_out_signal(name, f"holds no numbers but {filled[0][:30]!r}")
        if found.has_dates:
            self._unit = "date"
        if self.currents is not None:
            self.currents = controller_gains(found, self.joint_count)

    def _read(self, *, with_contact: bool) -> Iterator[Recording | Notice]:
        needed, count = self._needed(with_contact=with_contact), 0
        recorder = self._found.columns.sparse
        # The first column of PlotJuggler's export is the one time that every topic has.
        for values in self._parsed([0] * recorder + needed):
            if recorder:
                values = self._own_rows(values)
            count += len(values)
            if self._flaws.damaged > MAX_DAMAGED_SHARE * (count + self._flaws.damaged):
                raise InputError(
                    f"{self.name}, {self._flaws.first_damage}",
                    "and most rows are no better",
                    "Write plain numbers, or set log.separator and log.decimal_mark",
                )
            if len(values):
                yield from self._episodes(values, with_contact=with_contact)
        if not count:
            raise InputError(self.name, "it has a header but no samples", "Record it again")
        if self._foreign:
            rows = (
                "row of other joints or topics is"
                if self._foreign == 1
                else "rows of other joints or topics are"
            )
            self.warnings.append(f"{self.name}: {self._foreign} {rows} left out.")
        if (after_s := self._heard_s - self._sampled_s) > (SHUTDOWN_S if recorder else 0):
            yield from silence(after_s / (1 if recorder else UNITS[self._unit]), "last")

    def _own_rows(self, values: Array) -> Array:
        own = ~np.isnan(values[:, 2 : 2 + self.joint_count]).all(axis=1)
        self._foreign += int((~own).sum())
        if len(values):
            self._heard_s = values[-1, 0]
        if own.any():
            self._sampled_s = values[own][-1, 0]
        rows: Array = values[own, 1:]
        return rows

    def _parsed(self, wanted: list[int]) -> Iterator[Array]:
        """Arrow parses the next pieces in a thread, while the caller works on this one."""
        with ThreadPoolExecutor(1, "table") as pool:
            jobs = ((t, pool.submit(self._parse_with_arrow, t, wanted)) for t in self._pieces)
            ahead = deque(itertools.islice(jobs, PIECES_AHEAD))
            while ahead:
                text, job = ahead.popleft()
                ahead.extend(itertools.islice(jobs, 1))
                if (values := self._values_of(job.result(), wanted)) is None:
                    yield self._parse_rows(text, wanted)
                else:
                    self._line += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
                    self._number_rows(values, self._flaws.rows)
                    self._flaws.add_sound(len(values))
                    yield values

    def _parse_rows(self, text: bytes, wanted: list[int]) -> Array:
        rows, lines = [], text.decode().split("\n")
        has_clock = self._columns.has_clock
        for number, line in enumerate(lines, self._line + 1):
            row = cells.split(line.strip("\x1a"), self._found.separator)
            if not any(row) or line.strip() == CODE_FENCE:
                continue
            if not text.endswith(b"\n") and self._is_cut(row, wanted):
                self._flaws.is_cut = True
                continue
            try:
                if values := self._parse_row(row, wanted):
                    # A damaged row took its time as well.
                    rows.append(values if has_clock else [self._flaws.rows, *values[1:]])
                    self._flaws.add_sound()
            except ValueError as error:
                self._flaws.add_damage(f"line {number}", str(error))
        self._line += len(lines) - 1
        return np.array(rows, dtype=float).reshape(-1, len(wanted))

    def _parse_with_arrow(self, text: bytes, wanted: list[int]) -> Any:
        """Return Arrow's table, or None. It does no more, since the kernel holds Python's lock."""
        import pyarrow.csv

        found, names = self._found, list(map(str, dict.fromkeys(wanted)))
        if not text.endswith(b"\n") or found.has_dates or found.columns.labels:
            return None
        if found.separator == " ":
            text = (b"\n" + SPACES.sub(b" ", text)).replace(b" \n", b"\n").replace(b"\n ", b"\n")
        try:
            return pyarrow.csv.read_csv(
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
        except pyarrow.ArrowException:
            return None

    def _values_of(self, table: Any, wanted: list[int]) -> Array | None:
        if table is None or not table.num_rows:
            return None
        # Column by column is how the checks that follow read fastest.
        batches = table.select(list(map(str, wanted))).to_batches()
        parts = (one.to_tensor(null_to_nan=True, row_major=False) for one in batches if len(one))
        values = np.hstack([part.to_numpy().T for part in parts]).T
        # A row of bare separators has no time, and only the slow way tells it from a damaged one.
        return values if self._columns.sparse or not np.isnan(values[:, 0]).any() else None

    def _parse_row(self, row: list[str], wanted: list[int]) -> list[float] | None:
        """Return None for another publisher's row."""
        found, labels = self._found, self._found.columns.labels
        if labels and not set(row) & set(labels.values()) and len(row) > min(labels):
            self._foreign += 1
            with contextlib.suppress(ValueError, IndexError):
                self._heard_s = self._parse_cell(row[found.columns.time], found.columns.time)
            return None
        if any(row[found.width :]) or len(row) < found.width - (not found.rows[0][-1]):
            raise ValueError(f"it has {len(row)} values, not {found.width}")
        row = [*row, ""]
        if any(row[column] != name for column, name in labels.items()):
            raise ValueError("its joints come in another order")
        values = [self._parse_cell(row[column], column) for column in wanted]
        if labels:
            self._heard_s = self._sampled_s = values[0]
        return values

    def _parse_cell(self, cell: str, column: int) -> float:
        found = self._found
        try:
            if found.has_dates and column == found.columns.time:
                return self._dates.seconds(cell)
            if column == found.columns.contact and cell.lower() in cells.TRUTHS:
                return cells.TRUTHS[cell.lower()]
            if column == found.columns.signals.get("payload_kg") and self._kg_per_unit == 1:
                cell = cell.removesuffix("kg").rstrip()
            return cells.number(cell, found.decimal_mark)
        except ValueError:
            if column in found.columns.signals.values():
                return math.inf  # The signal is unusable, but its sample is sound.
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
