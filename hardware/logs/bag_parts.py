"""A bag that was split into numbered files, and has no metadata.yaml to list them."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from torquewatch.errors import InputError

PART = re.compile(r"(?P<stem>.*?)(?:_(?P<number>\d{1,6}))?\.(?P<suffix>db3|mcap|bag)(\.zstd)?")
KINDS = {"db3": "sqlite", "mcap": "mcap", "bag": "ros1"}
# Each is held open.
MAX_PARTS = 500
# `rosbag record --split` puts the time at which each part began in its name.
BEGUN = re.compile(r"_?\d{4}(-\d\d){5}$")


def parts_in(folder: Path) -> tuple[str, list[Path]]:
    """Return their kind, and the files in the order of recording."""
    found = _found_in(folder)
    if not found:
        raise InputError(folder, "this folder is no bag and no data set", "Name a log in it")
    if len(set(map(_bag_of, found))) > 1 or len(set(map(_number, found))) < len(found):
        names = ", ".join(one[0] for one in found[:5])
        raise InputError(folder, f"it holds more than one bag: {names}", "Name one of them")
    if len(found) > MAX_PARTS:
        cause = f"it has over {MAX_PARTS} parts and no metadata.yaml"
        raise InputError(folder, cause, "Mend it with `ros2 bag reindex`")
    return KINDS[found[0]["suffix"]], [folder / one[0] for one in found]


def kind_of(file: Path) -> str | None:
    """Return what kind of bag its name says that it is."""
    return KINDS[part["suffix"]] if (part := PART.fullmatch(file.name)) else None


def count_parts(file: Path) -> int:
    """Return how many parts the bag has that this file belongs to."""
    own = PART.fullmatch(file.name)
    if not (own and own["number"]):
        return 1
    return sum(_bag_of(one) == _bag_of(own) for one in _found_in(file.parent))


def _found_in(folder: Path) -> list[re.Match[str]]:
    """A recorder that was killed while it packed a part has left the whole one too."""
    every = {path.name for path in folder.glob("[!.]*")}
    names = sorted(every - {f"{name}.zstd" for name in every})
    return sorted(filter(None, map(PART.fullmatch, names)), key=_number)


def _bag_of(part: re.Match[str]) -> tuple[str, str]:
    return BEGUN.sub("", part["stem"]), part["suffix"]


def _number(part: re.Match[str]) -> int:
    return int(part["number"] or -1)


class Parts:
    """Reads files one after the other, as a reader of rosbags reads one."""

    def __init__(self, reader: Callable[[Path], Any], files: Sequence[Path]) -> None:
        self._readers, self._opened = {file.name: reader(file) for file in files}, ExitStack()
        self.connections: list[Any] = []

    def open(self) -> None:
        for name, reader in self._readers.items():
            try:
                reader.open()
            except Exception as error:
                if len(self._readers) == 1:
                    raise
                raise ValueError(f"{name}: {error}") from error
            self._opened.callback(reader.close)
            self.connections += reader.connections

    def close(self) -> None:
        self._opened.close()

    @property
    def end_time(self) -> int:
        ends = (getattr(one, "metadata", one).end_time for one in self._readers.values())
        return int(max(ends))

    def messages(self, connections: Sequence[Any]) -> Iterator[tuple[Any, int, bytes]]:
        wanted = set(map(id, connections))
        for reader in self._readers.values():
            if own := [one for one in reader.connections if id(one) in wanted]:
                yield from reader.messages(own)
