"""Unpacks compressed data within a limit, whatever size it claims to have."""

import bz2
import io
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import lz4.frame
import zstandard

ZSTD = b"\x28\xb5\x2f\xfd"
# Joint states pack to about a tenth. Only a little data, such as an empty map, packs far better.
FREE_BYTES, MOST_RATIO = 128 << 20, 200
PIECE_BYTES = 1 << 18
OPENERS: dict[str, Callable[[BinaryIO], Any]] = {
    "zstd": lambda file: zstandard.ZstdDecompressor().stream_reader(
        file, read_across_frames=True, closefd=False
    ),
    "lz4": lz4.frame.open,
    "bz2": bz2.open,
}


def pieces_of(packed: BinaryIO, method: str) -> Iterator[bytes]:
    total = 0
    with OPENERS[method](packed) as stream:
        while piece := stream.read(PIECE_BYTES):
            if (total := total + len(piece)) > max(FREE_BYTES, MOST_RATIO * packed.tell()):
                raise ValueError(f"it unpacks to over {MOST_RATIO} times its size")
            yield piece


def unpacked(packed: bytes, method: str, most_bytes: int) -> bytes:
    whole = io.BytesIO()
    for piece in pieces_of(io.BytesIO(packed), method):
        if whole.tell() + len(piece) > most_bytes:
            raise ValueError(f"a part of it unpacks to over {most_bytes:,} bytes")
        whole.write(piece)
    return whole.getvalue()
