"""Runs the application on uvicorn. A port that is taken costs the dashboard and nothing else."""

import asyncio
import contextlib
import ipaddress
import os
import secrets
import socket
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import uvicorn

from torquewatch.api.http.app import make_app
from torquewatch.api.http.connections import MAX_CONNECTIONS, attend
from torquewatch.api.http.guard import Guard
from torquewatch.api.link.journal import Journal
from torquewatch.api.listening.slots import Slots, listen_on
from torquewatch.api.parts import Parts
from torquewatch.config.serving import TOKEN_VARIABLE
from torquewatch.errors import InputError
from torquewatch.files import write_whole

RETRY_S = 0.25
FIRST_STATUS_S = 2.0
TOKEN_FILE = "token"


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The watcher alone says when this process ends."""
        yield


class HttpServer:
    """`address` is None until it listens. `no_address` says what keeps it from that."""

    def __init__(self, parts: Parts, journal: Journal) -> None:
        self.address: str | None = None
        self.no_address: str | None = None
        self._parts, self._journal, self._settings = parts, journal, parts.info.settings.service
        self._server: _Server | None = None
        self._accepting: asyncio.Task[None] | None = None
        self._ending = False

    async def run(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(FIRST_STATUS_S):
                while not (self._parts.downlink.last_status or self._ending):
                    await asyncio.sleep(0.01)
        if (listener := await self._listen()) is None:
            return
        host, port, *_ = listener.getsockname()
        token, origin = self._token()
        guard = Guard(make_app(self._parts), token, local=ipaddress.ip_address(host).is_loopback)
        config = uvicorn.Config(
            guard,
            lifespan="off",
            ws="none",
            log_level="error",
            server_header=False,
            proxy_headers=False,
            http="h11",
            timeout_graceful_shutdown=1,
            ssl_certfile=self._settings.tls_certificate,
            ssl_keyfile=self._settings.tls_key,
        )
        try:
            config.load()
        except OSError as error:
            listener.close()
            self._do_without(f"There is no dashboard: its TLS files cannot be used ({error}).")
            return
        self.no_address = None
        scheme = "https" if config.ssl else "http"
        self.address = f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}/"
        self._journal.say("dashboard", f"{self.address} with the token in {origin}")
        if not config.ssl and not guard.local:
            self._journal.warn("Without service.tls_certificate the token travels in the clear.")
        self._server = _Server(config)
        slots = Slots(MAX_CONNECTIONS, partial(attend, self._server))
        self._accepting = asyncio.create_task(slots.serve(listener))
        # It is given no listener, and only looks after the connections that have a slot.
        await self._server.serve([])

    def end(self) -> None:
        self._ending = True
        if self._server and self._accepting:
            self._accepting.cancel()
            self._server.should_exit = True

    def _do_without(self, why: str) -> None:
        self.no_address = why
        self._journal.warn(why)

    async def _listen(self) -> socket.socket | None:
        host, port = self._settings.host, self._settings.port
        while not self._ending:
            try:
                return listen_on(host, port)
            except OSError as error:
                if not self.no_address:
                    self._do_without(
                        f"There is no dashboard until {host} port {port} can be had ({error}). "
                        "Check service.host, or give another --port. The arm is still watched."
                    )
                await asyncio.sleep(RETRY_S)
        return None

    def _token(self) -> tuple[str, str]:
        """Return the token, and where an operator finds it."""
        info = self._parts.info
        if token := os.environ.get(TOKEN_VARIABLE) or info.demo_token:
            return token, TOKEN_VARIABLE
        path = Path(info.state_dir) / TOKEN_FILE
        with contextlib.suppress(OSError, UnicodeError):
            if token := path.read_text().strip():
                return token, str(path)
        token = secrets.token_urlsafe(24)
        try:
            write_whole(path, f"{token}\n".encode(), mode=0o600)
        except InputError as error:
            self._journal.warn(f"{error} Until then, nobody has the token.")
        return token, str(path)
