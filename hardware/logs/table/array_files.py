"""Opens NumPy, MATLAB, HDF5 and Parquet files as named arrays with one row a sample.

Each library is imported only for its own kind of file, and nothing is ever unpickled.
"""

import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from torquewatch.errors import InputError
from torquewatch.hardware.logs.log import BLOCK_SAMPLES
from torquewatch.hardware.logs.table import lerobot
from torquewatch.hardware.logs.table.columns import NAMED, TIMES
from torquewatch.hardware.logs.table.limits import check_count, check_nesting, check_size
from torquewatch.hardware.logs.table.matlab_limits import check_matlab
from torquewatch.records import Array

# Anything wider is an image or a scan.
MAX_WIDTH = 256
MAX_DEPTH = 8
NAME_KEYS = ("joint_names", "jointnames", "names", "name", "joints")


@dataclass
class Arrays:
    """An open file.

    Attributes:
        widths: the columns of each numeric array; 0 for one that is a single column.
        read: yields, block by block, the arrays of the given names as (samples, columns).
        dates: the arrays that held dates, and are now in seconds.
        misfits: the shapes of the arrays that do not have a row for each sample.
        names: of all that the file holds, numeric or not.
        titles: of an array's columns, where they hold several quantities.
        unread: what could not be opened, in words.
    """

    rows: int
    widths: dict[str, int]
    read: Callable[[Collection[str]], Iterator[dict[str, Array]]]
    joint_names: list[str] = field(default_factory=list)
    dates: set[str] = field(default_factory=set)
    misfits: dict[str, tuple[int, ...]] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    titles: dict[str, list[str]] = field(default_factory=dict)


def open_arrays(kind: str, file: BinaryIO, path: Path) -> Arrays:
    if kind == "parquet":
        return _parquet(file, path)
    unread: list[str] = []
    loader = {"numpy": _numpy, "matlab": _matlab, "hdf5": _hdf5}[kind]
    arrays = arrays_of(loader(file, path, unread))
    arrays.unread = unread
    return arrays


def open_data_set(folder: Path) -> Arrays:
    """Return a LeRobot data set's files as one. Only one of them is open at a time."""
    import pyarrow.parquet

    files = lerobot.data_files(folder)

    def read(names: Collection[str]) -> Iterator[dict[str, Array]]:
        for path in files:
            with path.open("rb") as file:
                part = _parquet(file, path)
                if part.rows and any(part.widths.get(k) != first.widths[k] for k in names):
                    cause = f"its columns are not those of {files[0].name}"
                    raise InputError(path, cause, "Give one of the files, or a whole data set")
                yield from part.read(names) if part.rows else ()

    with files[0].open("rb") as file:
        first = _parquet(file, files[0])
    rows = sum(pyarrow.parquet.read_metadata(path).num_rows for path in files)
    return replace(first, rows=rows, read=read)


def arrays_of(named: Mapping[str, Any]) -> Arrays:
    return _in_memory(dict(_flat(named)))


def _numpy(file: BinaryIO, path: Path, unread: list[str]) -> dict[str, Any]:
    if not zipfile.is_zipfile(file):
        check_size(path.stat().st_size, path)
        try:
            return {"": np.load(path, mmap_mode="r", allow_pickle=False)}
        except ValueError as error:
            if "object" not in str(error).lower():
                raise
            cause = "it holds pickled Python objects, which are never loaded"
            raise InputError(path, cause, "Save plain arrays with numpy.savez") from error
    with zipfile.ZipFile(file) as archive:
        check_count(len(archive.infolist()), path)
        check_size(sum(one.file_size for one in archive.infolist()), path)
    file.seek(0)
    found = {}
    with np.load(file, allow_pickle=False) as archive:
        for name in archive.files:
            try:
                found[name] = archive[name]
            except ValueError as error:
                if "pickle" not in str(error):
                    raise
                unread.append(f"{name} holds pickled Python objects, which are never loaded")
    return found


def _matlab(file: BinaryIO, path: Path, unread: list[str]) -> dict[str, Any]:
    import scipy.io

    check_size(path.stat().st_size, path)
    check_matlab(file, path)
    listed = scipy.io.whosmat(path, appendmat=False)
    plain = [name for name, _, kind in listed if kind != "opaque" and not name.startswith("__")]
    if len(plain) < len(listed):
        unread.append("it holds MATLAB objects, such as a table, which only MATLAB can open")
    found = scipy.io.loadmat(path, appendmat=False, simplify_cells=True, variable_names=plain)
    return {name: found[name] for name in plain}


def _hdf5(file: BinaryIO, path: Path, unread: list[str]) -> dict[str, Any]:
    """This is MATLAB's format from version 7.3 on."""
    import h5py

    sets: dict[str, Any] = {}
    seen: set[object] = set()

    def note(name: str, item: Any) -> None:
        if "MATLAB_object_decode" in item.attrs:
            unread.append(f"{name} is a MATLAB object, which only MATLAB can open")
        elif isinstance(item, h5py.Dataset) and item.ndim in (1, 2):
            sets[name.replace("/", ".")] = item

    def visit(group: Any, front: str, depth: int) -> None:
        """Links by name are not followed, since they may lead to other files."""
        check_nesting(depth, path)
        check_count(len(seen) + len(group), path)
        for key in group:
            # MATLAB keeps the contents of cells under #refs#.
            if key.startswith("#") or not isinstance(group.get(key, getlink=True), h5py.HardLink):
                continue
            if (item := group[key]).id not in seen:
                seen.add(item.id)
                note(front + key, item)
                if isinstance(item, h5py.Group):
                    visit(item, f"{front}{key}/", depth + 1)

    def loaded(item: Any) -> Any:
        if h5py.check_string_dtype(item.dtype):
            return item.asstr()[()]
        if h5py.check_ref_dtype(item.dtype):
            parts = [store[link] for link in item[()].ravel()[:MAX_WIDTH]]
            texts = [one for one in parts if one.attrs.get("MATLAB_class") == b"char"]
            texts = [one for one in texts if one.size <= MAX_WIDTH]
            return ["".join(map(chr, one[()].ravel())) for one in texts]
        return item[()].T if "MATLAB_class" in item.attrs else item[()]

    with h5py.File(file, "r") as store:
        visit(store, "", 0)
        # An external or virtual set would read other files than the one that was named.
        sets = {name: item for name, item in sets.items() if not (item.external or item.is_virtual)}
        check_size(sum(item.nbytes for item in sets.values()), path)
        return {name: loaded(item) for name, item in sets.items()}


def _flat(found: Mapping[str, Any], depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield the fields of structures too, as STRUCTURE.FIELD."""
    for name, value in found.items():
        if isinstance(value, list) and value and all(isinstance(one, dict) for one in value):
            value = {key: [one[key] for one in value] for key in value[0]}
        elif isinstance(value, np.ndarray) and value.dtype.names:
            value = {key: value[key] for key in value.dtype.names}
        if not isinstance(value, dict):
            with suppress(ValueError):  # Its rows differ in length.
                yield name, np.asarray(value)
        elif depth < MAX_DEPTH:
            for inner, array in _flat(value, depth + 1):
                yield f"{name}.{inner}".lstrip("."), array


def _last_part(name: str) -> str:
    return name.rpartition(".")[2].lower()


def _in_memory(found: Mapping[str, Any]) -> Arrays:
    """An array may lie either way round, so the time's length says which axis counts samples."""
    numeric = {k: v for k, v in found.items() if v.dtype.kind in "biufmM" and v.ndim in (1, 2)}
    timed = [value for name, value in numeric.items() if _last_part(name) in TIMES]
    rows = max((max(value.shape) for value in timed or numeric.values()), default=0)
    tables, dates = {}, set()
    for name, value in numeric.items():
        if rows and rows in value.shape and 0 < value.size <= MAX_WIDTH * rows:
            tables[name] = (value if len(value) == rows else value.T).reshape(rows, -1)
            if value.dtype.kind in "mM":
                tables[name] = _seconds(tables[name])
                dates.add(name)

    def read(names: Collection[str]) -> Iterator[dict[str, Array]]:
        for at in range(0, rows, BLOCK_SAMPLES):
            yield {name: tables[name][at : at + BLOCK_SAMPLES].astype(float) for name in names}

    widths = {name: _width(table.shape[1]) for name, table in tables.items()}
    named = (v for k, v in found.items() if _last_part(k) in NAME_KEYS and v.dtype.kind in "USO")
    names = next(([one.strip() for one in v.astype(str).ravel()] for v in named if v.ndim), [])
    misfits = {name: value.shape for name, value in numeric.items() if name not in tables}
    return Arrays(rows, widths, read, names[: MAX_WIDTH + 1], dates, misfits, list(found))


def _width(columns: int) -> int:
    return 0 if columns == 1 else columns


def _seconds(values: Any) -> Array:
    since = values - np.datetime64(0, "s") if values.dtype.kind == "M" else values
    seconds: Array = since / np.timedelta64(1, "s")
    return seconds


def _parquet(file: BinaryIO, path: Path) -> Arrays:
    import pyarrow
    import pyarrow.parquet
    from pyarrow import types

    source = pyarrow.parquet.ParquetFile(file)
    check_count(source.metadata.num_columns, path)
    _check_blocks(source.metadata, path)

    def is_number(kind: Any) -> bool:
        tests = types.is_integer, types.is_floating, types.is_boolean, types.is_decimal
        return any(test(kind) for test in tests) or is_date(kind)

    def is_date(kind: Any) -> bool:
        return bool(types.is_timestamp(kind) or types.is_duration(kind))

    def batches(names: Iterable[str]) -> Iterator[Any]:
        for batch in source.iter_batches(BLOCK_SAMPLES, columns=list(names), use_threads=False):
            yield pyarrow.Table.from_batches([batch]).flatten()

    kinds = {one.name: one.type for one in source.schema_arrow.empty_table().flatten().schema}
    lists = {name: kind.value_type for name, kind in kinds.items() if hasattr(kind, "value_type")}
    naming = [k for k in lists if _last_part(k) in NAME_KEYS and not is_number(lists[k])][:1]
    widths = {name: 0 for name, kind in kinds.items() if is_number(kind)}
    first: Any = next(batches([*(k for k in lists if is_number(lists[k])), *naming]), None)
    state = lerobot.state_names(path)
    # The state may hold each joint's velocity and torque as well as its position.
    is_mixed = len({match["stem"] for match in map(NAMED.fullmatch, state) if match}) > 1
    joint_names = [] if is_mixed else [name.removesuffix(".pos") for name in state]
    for name in first.column_names if first and lists else ():
        if name in naming:
            joint_names = list(map(str, first[name][0].as_py() or ()))
        elif name in lists:
            lengths = Counter(filter(None, _lengths(first[name]).tolist()))
            if lengths and (usual := lengths.most_common(1)[0][0]) <= MAX_WIDTH:
                widths[name] = _width(usual)

    def read(names: Collection[str]) -> Iterator[dict[str, Array]]:
        for table in batches([*names, *naming]):
            if naming and any(one != joint_names for one in table[naming[0]].to_pylist()):
                cause = f"its rows name different joints in {naming[0]!r}"
                raise InputError(path, cause, "Keep only the arm's rows, or give the bag itself")
            yield {name: _numbers(table[name], widths[name] or 1) for name in names}

    dates = {name for name, kind in kinds.items() if is_date(kind)}
    rows, titles = source.metadata.num_rows, {lerobot.STATE: state} if is_mixed else {}
    return Arrays(rows, widths, read, joint_names, dates, names=list(kinds), titles=titles)


def _check_blocks(metadata: Any, path: Path) -> None:
    """Parquet is read in blocks of rows, but a few bytes can stand for a vast list in each."""
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        values = sum(group.column(k).num_values for k in range(group.num_columns))
        check_size(8 * values * BLOCK_SAMPLES // max(group.num_rows, BLOCK_SAMPLES), path)


def _lengths(column: Any) -> Any:
    return column.combine_chunks().value_lengths().fill_null(0).to_numpy()


def _numbers(column: Any, width: int) -> Array:
    """A list that is null, or of another length, is a row of missing values."""
    if not hasattr(column.type, "value_type"):
        values = column.to_numpy()
        return (_seconds(values) if values.dtype.kind in "mM" else values.astype(float))[:, None]
    whole = _lengths(column) == width
    flat = column.combine_chunks().filter(whole).flatten().to_numpy(zero_copy_only=False)
    table = np.full((len(whole), width), np.nan)
    table[whole] = flat.astype(float).reshape(-1, width)
    return table
