"""A file of arrays, read as a table in which the array q gives the columns q[1], q[2] and so on."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from torquewatch.errors import InputError
from torquewatch.files import PathLike
from torquewatch.hardware.joints import POSITION, QUANTITIES
from torquewatch.hardware.logs.log import read_as
from torquewatch.hardware.logs.names import match_names
from torquewatch.hardware.logs.table.array_files import (
    Arrays,
    arrays_of,
    open_arrays,
    open_data_set,
)
from torquewatch.hardware.logs.table.columns import (
    STEMS,
    Columns,
    Header,
    Wanted,
    find_columns,
)
from torquewatch.hardware.logs.table.samples import ColumnLog
from torquewatch.records import Notice, Recording
from torquewatch.signals import SIGNAL_NAMES

TITLES = {"parquet": "Parquet", "numpy": "NumPy", "matlab": "MATLAB", "hdf5": "MATLAB 7.3 or HDF5"}
NAME_THEM = (
    "Save the arrays as t, q, dq (which is optional) and tau, or name them as log.time, "
    "log.position and log.torque in a --config file"
)


class ArrayLog(ColumnLog):
    def __init__(self, path: PathLike, kind: str, wanted: Wanted) -> None:
        self._kind, self._taken = kind, 0
        super().__init__(path, wanted)

    @property
    def progress(self) -> float:
        return self._taken / max(self._arrays.rows, 1)

    def _open(self, path: Path) -> None:
        with read_as(TITLES[self._kind], self.name):
            self._arrays = arrays = self._load(path)
        self._cells = [(name, k) for name, n in arrays.widths.items() for k in range(n or 1)]
        titles = [_title(arrays, name, k) for name, k in self._cells]
        header = Header.of(titles if any(arrays.widths.keys()) else [])
        self._check_lengths()
        try:
            columns = find_columns(header, self._first_row(), self._spelled_out(), self.name)
        except InputError as error:
            held = ", ".join(name or "one array without a name" for name in arrays.widths)
            notes = "; ".join([f"it holds {held[:300] or 'no numbers'}", *arrays.unread[:3]])
            remedy = NAME_THEM if "--config" in error.remedy else error.remedy
            raise InputError(error.place, f"{error.cause} ({notes})", remedy) from error
        self._take_columns(header, self._by_name(columns))
        if self._cells[columns.time][0] in arrays.dates:
            self._unit = "date"
        held_names = {name.rpartition(".")[2].lower() for name in arrays.names}
        for name in sorted(held_names.intersection(SIGNAL_NAMES) - columns.signals.keys()):
            if getattr(self._wanted.given, name) and self._wanted.needs_torque:
                self._leave_out_signal(name, "is not one number for each sample beside the joints")

    def _load(self, path: Path) -> Arrays:
        if path.is_dir():
            return open_data_set(path)
        self._open_file(path)
        return open_arrays(self._kind, self._file, path)

    def _check_lengths(self) -> None:
        """Otherwise a velocity that is one row short would be passed over without a word."""
        for name, shape in self._arrays.misfits.items():
            if 0 not in shape and any(name.rpartition(".")[2].lower() in one for one in STEMS):
                size = " by ".join(map(str, shape))
                cause = f"{name} is {size}, but there are {self._arrays.rows} samples"
                raise InputError(self.name, cause, "Give each array one row for each sample")

    def _first_row(self) -> list[str]:
        with read_as(TITLES[self._kind], self.name):
            first = next(self._arrays.read(list(self._arrays.widths)), None)
        return [repr(float(first[name][0, k])) if first else "" for name, k in self._cells]

    def _spelled_out(self) -> Wanted:
        """In the settings, the name of an array stands for all its columns."""
        given, widths = self._wanted.given, self._arrays.widths
        numbers: dict[int | str, list[int]] = {}
        for number, (name, k) in enumerate(self._cells, 1):
            numbers.setdefault(name, []).append(number)
            numbers[f"{name}[{k + 1}]" if widths[name] else name] = [number]
        lists = {
            key: tuple(one for name in getattr(given, key) for one in numbers.get(name, [name]))
            for key in (*QUANTITIES, "wrench")
        }
        return replace(self._wanted, given=msgspec.structs.replace(given, **lists))

    def _by_name(self, columns: Columns) -> Columns:
        """Where the file names its joints, they give the order, and leave a gripper out."""
        names, given = self._arrays.joint_names, self._wanted.given
        if len(names) != len(columns.groups[POSITION]) or any(
            name not in self._arrays.widths for name in given.position
        ):
            return columns
        joints = self._wanted.joints()
        matched = match_names(names, joints) or names
        groups = [group and [group[names.index(n)] for n in matched] for group in columns.groups]
        return replace(columns, groups=groups, joint_names=matched)

    def _read(self, *, with_contact: bool) -> Iterator[Recording | Notice]:
        cells = [self._cells[column] for column in self._needed(with_contact=with_contact)]
        with read_as(TITLES[self._kind], self.name):
            for block in self._arrays.read(dict.fromkeys(name for name, _ in cells)):
                values = np.column_stack([block[name][:, k] for name, k in cells])
                self._number_rows(values, self._taken)
                self._taken += len(values)
                yield from self._episodes(values, with_contact=with_contact)
        if not self._taken:
            raise InputError(self.name, "it holds no samples", "Record it again")


class GivenArrays(ArrayLog):
    """Arrays that a program holds, by the names that they would have in a NumPy file."""

    def __init__(self, arrays: Mapping[str, ArrayLike], name: str, wanted: Wanted) -> None:
        self._given = {key: values for key, values in arrays.items() if values is not None}
        super().__init__(name, "numpy", wanted)

    def _load(self, path: Path) -> Arrays:
        return arrays_of(self._given)


def _title(arrays: Arrays, name: str, k: int) -> str:
    if not arrays.widths[name]:
        return name
    if len(titles := arrays.titles.get(name, ())) == arrays.widths[name]:
        return titles[k]
    if name == "observation.state" and "observation.position" not in arrays.widths:
        name = "observation.position"  # LeRobot's word for it.
    stem, unit = re.fullmatch(r"(.*?)(?:_(deg|rad))?", name, re.DOTALL).groups()  # type: ignore[union-attr]
    return f"{stem}[{k + 1}]" + (f" [{unit}]" if unit else "")
