"""A table's bytes as pieces of whole lines, in UTF-8 and ending in LF."""

import codecs
from collections.abc import Iterator
from typing import BinaryIO

from torquewatch.errors import InputError
from torquewatch.files import unreadable

BLOCK_BYTES = 1 << 20
MAX_LINE_BYTES = 1 << 18


def pieces(file: BinaryIO, name: str) -> Iterator[bytes]:
    """Only the last can lack its LF. It never seeks, so a pipe will do."""
    rest = b""
    for block in _decoded(file, name):
        text = rest + block
        # A CR at the very end may be half of a CRLF.
        end = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1
        text, rest = text[:end], text[end:]
        if len(rest) > MAX_LINE_BYTES:
            cause = f"a line is over {MAX_LINE_BYTES >> 10} kB long"
            raise InputError(name, cause, "Give a table with one sample a line")
        if text:
            yield text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
    if rest:
        yield rest.replace(b"\r", b"\n")


def _decoded(file: BinaryIO, name: str) -> Iterator[bytes]:
    try:
        block = file.read(BLOCK_BYTES)
        if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            decoder = codecs.getincrementaldecoder("utf-16")("replace")
            while block:
                yield decoder.decode(block).encode()
                block = file.read(BLOCK_BYTES)
        if b"\0" in block[:64]:
            raise InputError(
                name,
                "it is no known log, and no text in UTF-8 or in UTF-16 with a byte order mark",
                "Give a table saved as UTF-8, a ROS bag, a CAN log or a recording",
            )
        block = block.removeprefix(codecs.BOM_UTF8)
        while block:
            yield block
            block = file.read(BLOCK_BYTES)
    except OSError as error:
        raise unreadable(name, "log", error) from error
