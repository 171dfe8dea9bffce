"""Reads a plain CSV log in blocks, so that memory does not grow with its length."""

import codecs
import contextlib
import csv
import re
from collections.abc import Iterator
from typing import NoReturn

import numpy as np
import pyarrow
import pyarrow.csv

from torquewatch.errors import InputError
from torquewatch.files import PathLike, unreadable
from torquewatch.hardware.logs.header import EXPECTED, parse_header
from torquewatch.hardware.logs.log import Log
from torquewatch.records import Array, Recording

BLOCK_BYTES = 1 << 20
MAX_LINE_BYTES = 1 << 16
# The parser is a quarter faster on pieces that fit the processor's cache.
PARSED_BYTES = 2 * MAX_LINE_BYTES
# Each of these reads as nan, which the monitor reports as a fault.
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None")
BLANK_LINE = re.compile(rb"^[ \t\r,;]+$", re.MULTILINE)
SLOWEST_PERIOD_S = 0.4


class PlainLog(Log):
    """It never seeks, so a pipe will do."""

    def __init__(self, path: PathLike) -> None:
        super().__init__(path)
        self._line = 0
        try:
            self.header = parse_header(self._first_line(), f"{self.name}, line {self._line}")
        except BaseException:
            self._file.close()
            raise
        self.joint_count, self.has_velocity = self.header.joints, self.header.has_velocity

    def blocks(self, *, with_contact: bool = False) -> Iterator[Recording]:
        """Yield the samples in order. The contact column is not even parsed unless asked for."""
        labelled = with_contact and self.header.has_contact
        columns = self.header.wanted + ["contact"] * labelled
        found = False
        while text := self._read_lines():
            values = self._parse(text, columns)
            self._line += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
            if not len(values):
                continue
            if not found:
                self._check_time_unit(values[:, 0])
            found = True
            n = self.header.joints
            tau_at = 1 + n * (1 + self.header.has_velocity)
            yield Recording(
                name=self.name,
                t=values[:, 0],
                q=values[:, 1 : 1 + n],
                dq=values[:, 1 + n : tau_at] if self.header.has_velocity else None,
                tau=values[:, tau_at : tau_at + n],
                contact=values[:, -1] != 0 if labelled else None,
            )
        if not found:
            raise InputError(self.name, "it has a header but no samples", "Record it again")

    def _first_line(self) -> str:
        while line := self._read_lines(0):
            self._line += 1
            if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise InputError(self.name, "it is UTF-16 text", "Save it as UTF-8")
            if b"\0" in line:
                raise InputError(self.name, "it is not a text file", "Give a plain CSV log")
            text = line.decode("utf-8-sig", errors="replace").strip("\r\n")
            if "\r" in text:
                raise InputError(self.name, "its lines end in CR alone", "Save it with LF or CRLF")
            if text.strip():
                return text
        raise InputError(self.name, "the log is empty", EXPECTED)

    def _read_lines(self, at_least: int = BLOCK_BYTES) -> bytes:
        try:
            text = self._file.read(at_least)
            rest = self._file.readline(MAX_LINE_BYTES)
        except OSError as error:
            raise unreadable(self.name, "log", error) from error
        if len(rest) == MAX_LINE_BYTES:
            raise InputError(
                f"{self.name}, line {self._line + text.count(10) + 1}",
                f"it is over {MAX_LINE_BYTES >> 10} kB long",
                "Give a CSV log with one sample a line, ending in LF or CRLF",
            )
        return text + rest

    def _parse(self, text: bytes, columns: list[str]) -> Array:
        with contextlib.suppress(pyarrow.ArrowInvalid):
            values = self._table(text, columns)
            if not np.isnan(values[:, 0]).any():
                return values
        # Editors and spreadsheets leave lines of only spaces or separators. Looking is slow.
        text = BLANK_LINE.sub(b"", text)
        try:
            return self._table(text, columns)
        except pyarrow.ArrowInvalid as error:
            self._explain(text, columns, error)

    def _table(self, text: bytes, columns: list[str]) -> Array:
        if not text.strip():
            return np.empty((0, len(columns)))
        table = pyarrow.csv.read_csv(
            pyarrow.BufferReader(text),
            pyarrow.csv.ReadOptions(
                column_names=self.header.names, use_threads=False, block_size=PARSED_BYTES
            ),
            pyarrow.csv.ParseOptions(delimiter=self.header.separator),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(columns, pyarrow.float64()),
                include_columns=columns,
                null_values=MISSING,
            ),
        )
        return np.array([column.to_numpy() for column in table.columns]).T

    def _explain(self, text: bytes, columns: list[str], error: Exception) -> NoReturn:
        """Find the line at fault, which the fast parser does not name."""
        names = self.header.names
        for number, line in enumerate(text.decode(errors="replace").splitlines(), self._line + 1):
            place = f"{self.name}, line {number}"
            cells = next(csv.reader([line[:MAX_LINE_BYTES]], delimiter=self.header.separator))
            if cells and len(cells) != len(names):
                raise InputError(
                    place,
                    f"it has {len(cells)} values where the header has {len(names)}",
                    "Mend or remove that line",
                ) from error
            for name, cell in zip(names, cells, strict=False):
                if name in columns and not _is_number(cell):
                    raise InputError(
                        place,
                        f"{name} is {cell[:30]!r}, which is not a number",
                        "Write plain numbers with decimal points, and nan for a missing value",
                    ) from error
        raise InputError(
            f"{self.name}, after line {self._line}", str(error)[:200], "Mend or remove that line"
        ) from error

    def _check_time_unit(self, t: Array) -> None:
        steps = np.diff(t[np.abs(t) < 1e30])
        if np.count_nonzero(steps > 0) >= 3 and np.median(steps[steps > 0]) > SLOWEST_PERIOD_S:
            raise InputError(
                f"{self.name}, column t",
                f"samples are {np.median(steps[steps > 0]):g} apart, which cannot be seconds",
                "Convert t to seconds",
            )


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace("_", "?"))
    except ValueError:
        return cell in MISSING
    return True
