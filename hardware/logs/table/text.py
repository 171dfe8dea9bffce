"""A log's bytes as pieces of whole lines, in UTF-8 and ending in LF."""

from collections.abc import Iterator
from typing import BinaryIO

import webencodings

from torquewatch.errors import InputError
from torquewatch.files import unreadable

BLOCK_BYTES = 1 << 20
MAX_LINE_BYTES = 1 << 18


def pieces(file: BinaryIO, name: str) -> Iterator[bytes]:
    """Only the last can lack its LF. It never seeks, so a pipe will do."""
    rest = b""
    for number, block in enumerate(_decoded(file, name)):
        if not number and b"\0" in block[:64]:
            raise InputError(
                name,
                "it is no known log, and no text in UTF-8 or in UTF-16 with a byte order mark",
                "Give a table saved as UTF-8, or another of the logs that docs/logs.md lists",
            )
        # A CR at the very end may be half of a CRLF.
        end = block.rfind(b"\n") + 1
        end = max(end, block.rfind(b"\r", end, -1) + 1)
        text, rest = (rest + memoryview(block)[:end], block[end:]) if end else (b"", rest + block)
        if len(rest) > MAX_LINE_BYTES:
            cause = f"a line is over {MAX_LINE_BYTES >> 10} kB long"
            raise InputError(name, cause, "Give a table with one sample a line")
        if text:
            yield text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
    if rest:
        yield rest.replace(b"\r", b"\n")


def lines(file: BinaryIO, name: str) -> Iterator[str]:
    """Each has its LF, but for a last one that was cut off."""
    for piece in pieces(file, name):
        yield from map(bytes.decode, piece.splitlines(keepends=True))


def _decoded(file: BinaryIO, name: str) -> Iterator[bytes]:
    try:
        blocks = iter(lambda: file.read(BLOCK_BYTES), b"")
        yield from map(str.encode, webencodings.iter_decode(blocks, "utf-8", "replace")[0])
    except OSError as error:
        raise unreadable(name, "log", error) from error
