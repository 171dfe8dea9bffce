"""The socket that `torquewatch status` reads the service's report from, as one line of JSON."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from pathlib import Path

import msgspec

from torquewatch.link import REPORT_SOCKET, ServiceReport, listen_in


async def serve_reports(
    folder: Path, report: Callable[[], Awaitable[ServiceReport]]
) -> asyncio.Server:
    async def answer(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer):
            writer.write(msgspec.json.encode(await report()) + b"\n")

    return await asyncio.start_unix_server(answer, sock=listen_in(folder, REPORT_SOCKET))
