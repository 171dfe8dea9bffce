"""An Excel workbook. Its sheet becomes lines of text, and is then read as any table is."""

import itertools
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any

import msgspec
import openpyxl

from torquewatch.config.checks import suggest
from torquewatch.errors import InputError
from torquewatch.hardware.logs.log import BLOCK_SAMPLES, read_as
from torquewatch.hardware.logs.table.columns import Wanted
from torquewatch.hardware.logs.table.reader import TableLog
from torquewatch.hardware.logs.table.survey import SURVEYED_LINES, survey

# Unpacked. A sheet is read row by row, and the other parts, such as its texts, are loaded whole.
MAX_SHEET_BYTES, MAX_LOADED_BYTES = 2 << 30, 16 << 20
# The rows are all that Excel allows.
MAX_SHEETS, MAX_ROWS, MAX_COLUMNS = 100, 1 << 20, 2000
AS_CSV = "Save the log's sheet as CSV"
BREAKS = str.maketrans("\t\r\n", "   ")


class WorkbookLog(TableLog):
    @property
    def progress(self) -> float:
        return 0.0

    def _open(self, path: Path) -> None:
        self._open_file(path)
        with read_as("a workbook", self.name), warnings.catch_warnings(action="ignore"):
            self._check_size()
            book = openpyxl.load_workbook(
                self._file, read_only=True, data_only=True, keep_links=False
            )
        self._opened.callback(book.close)
        self._wanted, pieces = self._choose({sheet.title: sheet for sheet in book.worksheets})
        self._begin(pieces)

    def _check_size(self) -> None:
        with zipfile.ZipFile(self._file) as archive:
            sizes = {one.filename: one.file_size for one in archive.infolist()}
        if "xl/workbook.xml" not in sizes:
            cause = "it is a zip archive, or a spreadsheet that is no .xlsx workbook"
            raise InputError(self.name, cause, "Unpack it, or save it as .xlsx or CSV")
        sheets = [size for name, size in sizes.items() if name.startswith("xl/worksheets/sheet")]
        unread = ("xl/worksheets/", "xl/media/", "xl/charts/", "xl/calcChain")
        loaded = sum(size for name, size in sizes.items() if not name.startswith(unread))
        for is_over, what in (
            (len(sheets) > MAX_SHEETS, f"{MAX_SHEETS} sheets"),
            (sum(sizes.values()) > MAX_SHEET_BYTES, f"{MAX_SHEET_BYTES >> 30} GB when unpacked"),
            (loaded > MAX_LOADED_BYTES, f"{MAX_LOADED_BYTES >> 20} MB of texts and styles"),
        ):
            if is_over:
                raise InputError(self.name, f"it has over {what}", AS_CSV)

    def _choose(self, sheets: dict[str, Any]) -> tuple[Wanted, Iterator[bytes]]:
        """Take the one sheet that is a log. Others may hold notes or sums."""
        named = self._wanted.given.sheet
        if named is not None and named not in sheets:
            cause = f"{self.name} has no sheet {named!r}"
            raise InputError("log.sheet", cause, suggest(named, sheets))
        logs, refusals = {}, []
        for title in sheets if named is None else [named]:
            rows = self._rows(sheets[title])
            start = list(itertools.islice(rows, SURVEYED_LINES))
            width, wanted = max(map(len, start), default=0), self._wanted
            # A CSV file that was opened with the wrong separator has each line in one cell.
            if width > 1:
                given = msgspec.structs.replace(wanted.given, separator="\t")
                wanted = replace(wanted, given=given)
            try:
                survey(_text(start, width), wanted, f"{self.name}, sheet {title!r}")
                logs[title] = wanted, _pieces(itertools.chain(start, rows), width)
            except InputError as refusal:
                refusals.append((len(start), refusal))
        if len(logs) > 1:
            cause = f"several sheets hold a log: {', '.join(logs)}"
            raise InputError(self.name, cause, "Name one as log.sheet in a --config file")
        if not logs:
            empty = 0, InputError(self.name, "it has no sheet of cells", AS_CSV)
            raise max(refusals, key=lambda one: one[0], default=empty)[1]
        return next(iter(logs.values()))

    def _rows(self, sheet: Any) -> Iterator[list[str]]:
        # Some writers state a wrong size, which would cut rows off.
        sheet.reset_dimensions()
        with read_as("a workbook", self.name):
            for number, row in enumerate(sheet.iter_rows(values_only=True)):
                if number >= MAX_ROWS or len(row) > MAX_COLUMNS:
                    cause = f"a sheet has over {MAX_ROWS:,} rows or {MAX_COLUMNS:,} columns"
                    raise InputError(self.name, cause, AS_CSV)
                cells = list(map(_cell, row))
                while cells and not cells[-1]:
                    cells.pop()
                yield cells


def _cell(value: object) -> str:
    if isinstance(value, datetime | time):
        return value.isoformat(timespec="microseconds")
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    return "" if value is None else str(value).translate(BREAKS)


def _pieces(rows: Iterator[list[str]], width: int) -> Iterator[bytes]:
    while block := list(itertools.islice(rows, BLOCK_SAMPLES)):
        yield _text(block, width)


def _text(rows: list[list[str]], width: int) -> bytes:
    """A cell beyond `width` is a note in the margin."""
    return "".join("\t".join([*row, *[""] * width][:width]) + "\n" for row in rows).encode()
