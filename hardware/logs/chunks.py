"""Bags are packed in chunks, which their libraries unpack whole."""

import re
import struct
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from rosbags.rosbag1.reader import decompressors
from rosbags.rosbag2.storage_mcap import DECOMPRESSORS

from torquewatch.errors import InputError
from torquewatch.files import unreadable
from torquewatch.hardware.logs.unpacking import unpacked

# Recorders close a chunk at about 1 MB, or after one large message such as a point cloud.
MAX_CHUNK_BYTES = 512 << 20
ROS1, MCAP = b"#ROSBAG V2.0\n", b"\x89MCAP0\r\n"
MCAP_RECORD = struct.Struct("<BQ16xQ")
MCAP_LAST, MCAP_MESSAGE, MCAP_CHUNK = 15, 5, 6
ROS1_SIZE = re.compile(rb"\x09\0\0\0size=(.{4})", re.DOTALL)
LONGEST_HEADER_BYTES = 1 << 16


def limit_unpacking() -> None:
    """A chunk may understate its size, and rosbags has no limit of its own."""
    for method in "bz2", "lz4":
        decompressors[method] = partial(unpacked, method=method, most_bytes=MAX_CHUNK_BYTES)
    for method in "zstd", "lz4":
        DECOMPRESSORS[method] = partial(_unpacked_to_stated_size, method)


def _unpacked_to_stated_size(method: str, packed: bytes, size: int) -> bytes:
    return unpacked(packed, method, min(size, MAX_CHUNK_BYTES))


def check_chunks(path: Path) -> None:
    """Refuse by the sizes that the chunks state. Damage is left for the reader to report."""
    try:
        with path.open("rb") as file:
            start = file.read(len(ROS1))
            sizes = _of_ros1(file) if start == ROS1 else _of_mcap(file)
            if start.startswith((ROS1, MCAP)) and any(size > MAX_CHUNK_BYTES for size in sizes):
                cause = f"a chunk of it unpacks to over {MAX_CHUNK_BYTES >> 20} MB"
                raise InputError(path, cause, "Record the joints' topic alone, or copy it again")
    except OSError as error:
        raise unreadable(path, "log", error) from error


def _of_mcap(file: BinaryIO) -> Iterator[int]:
    at, end = len(MCAP), file.seek(0, 2)
    while at + MCAP_RECORD.size <= end:
        file.seek(at)
        kind, length, size = MCAP_RECORD.unpack(file.read(MCAP_RECORD.size))
        if not 0 < kind < MCAP_LAST or kind == MCAP_MESSAGE:
            return  # Its data ends here, or is not in chunks.
        if kind == MCAP_CHUNK and at + length <= end:
            yield size
        at += 9 + length


def _of_ros1(file: BinaryIO) -> Iterator[int]:
    while 0 < (length := int.from_bytes(file.read(4), "little")) < LONGEST_HEADER_BYTES:
        if size := ROS1_SIZE.search(file.read(length)):
            yield int.from_bytes(size[1], "little")
        file.seek(int.from_bytes(file.read(4), "little"), 1)
