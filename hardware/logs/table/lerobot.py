"""A LeRobot data set keeps its names in meta/info.json, and its samples in data/CHUNK/FILE."""

import json
from contextlib import suppress
from pathlib import Path

from torquewatch.errors import InputError
from torquewatch.files import read_text

INFO = Path("meta", "info.json")
STATE = "observation.state"


def data_files(folder: Path) -> list[Path]:
    if files := sorted(folder.glob("data/*/*.parquet")):
        return files
    raise InputError(folder, "this LeRobot data set has no data/*/*.parquet", "Download its data")


def state_names(data_file: Path) -> list[str]:
    """Return what each value of `STATE` is, if the file belongs to a data set that says so."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        if (info := data_file.absolute().parents[2] / INFO).is_file():
            names = json.loads(read_text(info, "LeRobot info"))["features"][STATE]["names"]
            (names,) = names.values() if isinstance(names, dict) else [names]
            return list(map(str, names[0] if isinstance(names[0], list) else names))
    return []
