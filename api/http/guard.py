"""What stands before every route: the token, the cap on bodies, and the defence of browsers."""

import asyncio
import hmac
import re
import time
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from torquewatch.api.http.connections import connection_of
from torquewatch.api.http.lanes import Lanes
from torquewatch.api.listening.slots import Standing

MAX_BODY_BYTES = 64 << 10
LARGER_BODIES = {"/v1/calibration": 8 << 20}
BODY_S = 10.0
BEGAN_AT = "torquewatch.began_at"
READS = ("GET", "HEAD")
STOP = ("POST", "/v1/stop")
# A page elsewhere can point its own name at this machine, but it cannot send one of these.
LOCAL_HOST = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
SAFE_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


class RefusalError(Exception):
    def __init__(self, status: int, detail: str) -> None:
        challenge = {"www-authenticate": "Bearer"} if status == 401 else {}
        self.response = JSONResponse({"detail": detail}, status, challenge)


class Guard:
    """There are no cookies, so a browser adds nothing to a request from another page."""

    def __init__(self, app: ASGIApp, token: str, *, local: bool) -> None:
        self._app, self._token, self.local = app, token.encode(), local
        self._lanes = Lanes()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *SAFE_HEADERS]
            await send(message)
            connection.note_use()  # A stream that is being read is in use.

        scope[BEGAN_AT], connection, app = time.monotonic(), connection_of(scope), self._app
        try:
            self._admit(scope)
            connection.note_use(standing := _standing(scope))
            # A stop does not wait for its body.
            if standing is Standing.WRITES:
                receive = await _buffered(receive, LARGER_BODIES.get(scope["path"], MAX_BODY_BYTES))
        except RefusalError as refusal:
            app, standing = refusal.response, Standing.READS
            connection.note_use()
        await self._lanes.run(app, standing, scope, receive, send_safely)

    def _admit(self, scope: Scope) -> None:
        headers, reads = Headers(scope=scope), scope["method"] in READS
        host = headers.get("host", "")
        # The page holds no data, and must load before it can ask for the token.
        if reads and (scope["path"] == "/" or scope["path"].startswith("/static/")):
            return
        if "origin" in headers and not _same_origin(headers["origin"], host):
            raise RefusalError(403, "Requests from other web pages are refused.")
        if reads and self.local and LOCAL_HOST.fullmatch(host):
            return
        scheme, _, token = headers.get("authorization", "").partition(" ")
        given = token.strip().encode("latin-1")
        if scheme.lower() != "bearer" or not hmac.compare_digest(given, self._token):
            raise RefusalError(401, "Send the token, as the header Authorization: Bearer TOKEN.")


def _standing(scope: Scope) -> Standing:
    if scope["method"] in READS:
        return Standing.READS
    return Standing.STOPS if (scope["method"], scope["path"]) == STOP else Standing.WRITES


def _same_origin(origin: str, host: str) -> bool:
    try:
        return bool(host) and urlsplit(origin).netloc.lower() == host.lower()
    except ValueError:
        return False


async def _buffered(receive: Receive, max_bytes: int) -> Receive:
    """Read the body, whatever length it claims, and return a way to receive it again."""
    body, more = bytearray(), True
    try:
        async with asyncio.timeout(BODY_S):
            while more:
                if (message := await receive())["type"] != "http.request":
                    raise RefusalError(400, "The body is cut off.")
                body += message.get("body", b"")
                more = message.get("more_body", False)
                if len(body) > max_bytes:
                    raise RefusalError(413, f"A body is at most {max_bytes} bytes.")
    except TimeoutError as error:
        raise RefusalError(408, "The body came too slowly.") from error
    whole: list[Message] = [{"type": "http.request", "body": bytes(body)}]

    async def receive_again() -> Message:
        return whole.pop() if whole else await receive()

    return receive_again
