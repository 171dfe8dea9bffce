"""Measures a MATLAB file of version 5 to 7 before SciPy loads it.

SciPy follows cells to any depth, which overflows the stack, and tells only the outermost sizes.
This walks the same elements in the same order, and keeps none of them.
"""

import math
import struct
import zlib
from pathlib import Path
from typing import BinaryIO

from torquewatch.errors import InputError
from torquewatch.hardware.logs.table.limits import (
    MAX_CELLS,
    MAX_NESTING,
    SAVE_LESS,
    check_count,
    check_nesting,
    check_size,
)

HEADER_BYTES, BLOCK_BYTES = 128, 1 << 16
COMPRESSED, COMPLEX = 15, 0x800
CELL, STRUCTURE, OBJECT, TEXT, SPARSE, FUNCTION, OPAQUE = 1, 2, 3, 4, 5, 16, 17


def check_matlab(file: BinaryIO, path: Path) -> None:
    file.seek(HEADER_BYTES - 2)
    walk = _Walk(file, path, "<" if file.read(2) == b"IM" else ">")
    start, variables = HEADER_BYTES, 0
    while file.seek(start) and len(tag := file.read(8)) == 8:
        check_count(variables := variables + 1, path)
        kind, size = struct.unpack(f"{walk.order}II", tag)
        if kind != COMPRESSED:
            file.seek(start)
        walk.variable(is_packed=kind == COMPRESSED)
        start += 8 + size


class _Walk:
    def __init__(self, file: BinaryIO, path: Path, order: str) -> None:
        self._file, self._path, self.order = file, path, order
        self._bytes = self._cells = 0

    def variable(self, *, is_packed: bool) -> None:
        self._inflater = zlib.decompressobj() if is_packed else None
        # Numbers are passed over only when something after them is needed.
        self._unskipped, self._buffer = 0, bytearray()
        self._matrix(0)

    def _matrix(self, depth: int) -> None:
        check_nesting(depth, self._path)
        _, size = struct.unpack(f"{self.order}II", self._read(8))
        if not size:
            return
        check_size(self._bytes + size, self._path)
        flags = self._numbers()[0]
        kind = flags & 0xFF
        count = 1 if kind == OPAQUE else abs(math.prod(self._numbers()))
        for _ in range({OPAQUE: 3, OBJECT: 2}.get(kind, 1)):
            self._skip()  # Its name, and that of its class.
        if kind in (STRUCTURE, OBJECT):
            name_bytes = self._numbers()[0]
            fields = self._skip() // max(name_bytes, 1)
            self._count(count * (not fields))
            count *= fields
        if kind in (CELL, STRUCTURE, OBJECT, FUNCTION, OPAQUE):
            self._count(count)
            for _ in range(count):
                self._matrix(depth + 1)
            return
        self._bytes += 0 if kind == SPARSE else 8 * count
        check_size(self._bytes, self._path)
        for _ in range((3 if kind == SPARSE else 1) + bool(flags & COMPLEX and kind != TEXT)):
            self._bytes += max(self._skip() - (0 if kind == SPARSE else 8 * count), 0)
            check_size(self._bytes, self._path)

    def _count(self, cells: int) -> None:
        self._cells += cells
        if self._cells > MAX_CELLS:
            raise InputError(self._path, f"it has over {MAX_CELLS:,} cells and fields", SAVE_LESS)

    def _tag(self) -> tuple[int, bytes | None]:
        """Return an element's size, and its content if that is within the tag."""
        kind, size = struct.unpack(f"{self.order}II", tag := self._read(8))
        return (kind >> 16, tag[4 : 4 + (kind >> 16)]) if kind >> 16 else (size, None)

    def _skip(self) -> int:
        size, content = self._tag()
        self._unskipped = size + -size % 8 if content is None else 0
        return size

    def _numbers(self) -> tuple[int, ...]:
        size, content = self._tag()
        if size > 4 * MAX_NESTING:
            raise ValueError("an array has too many dimensions")
        content = self._read(size + -size % 8) if content is None else content
        return struct.unpack_from(f"{self.order}{size // 4}i", content)

    def _read(self, size: int) -> bytes:
        while len(self._buffer) < self._unskipped + size:
            dropped = min(self._unskipped, len(self._buffer))
            del self._buffer[:dropped]
            self._unskipped -= dropped
            self._buffer += self._more()
        content = bytes(self._buffer[self._unskipped : self._unskipped + size])
        del self._buffer[: self._unskipped + size]
        self._unskipped = 0
        return content

    def _more(self) -> bytes:
        inflater = self._inflater
        block = (inflater and inflater.unconsumed_tail) or self._file.read(BLOCK_BYTES)
        more = inflater.decompress(block, 16 * BLOCK_BYTES) if inflater else block
        if not more and (not block or (inflater and inflater.eof)):
            raise ValueError("it is cut off")
        return more
