"""Delivers the outbox as Standard Webhooks, at least once. Each receiver has a task of its own."""

import asyncio
import base64
import contextlib
import hmac
import html
import random
import time
from collections.abc import Callable
from email.utils import parsedate_to_datetime

import httpx
import msgspec

from torquewatch.api.http.schemas import EventView
from torquewatch.api.http.trend_views import WarningView
from torquewatch.api.store import outbox
from torquewatch.api.store.database import Database, StoreError
from torquewatch.api.store.outbox import Owed
from torquewatch.api.store.warnings import StoredWarning
from torquewatch.config.serving import signing_key
from torquewatch.link import RunInfo

TIMEOUT_S = 15.0
FIRST_PAUSE_S = 1.0
# A receiver that is back hears of a stop within this long.
LONGEST_PAUSE_S = 30.0
LONGEST_RETRY_AFTER_S = 3600.0
GONE = 410


def signature(key: bytes, message_id: str, timestamp: int, body: bytes) -> str:
    digest = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"


def pause_s(failures: int) -> float:
    doubled = FIRST_PAUSE_S * 2.0 ** min(failures - 1, 16)
    return min(doubled, LONGEST_PAUSE_S) * random.uniform(0.7, 1.0)


def retry_after_s(header: str) -> float:
    try:
        asked_s = int(header) if header.isdecimal() else _seconds_until(header)
    except ValueError:
        return 0.0
    return min(max(asked_s, 0.0), LONGEST_RETRY_AFTER_S)


def _seconds_until(date: str) -> float:
    return parsedate_to_datetime(date).timestamp() - time.time()


class WebhookSender:
    """Messages name the receiver and never its URL, which may be a secret."""

    def __init__(
        self, name: str, info: RunInfo, database: Database, warn: Callable[[str], None]
    ) -> None:
        self.idle, self._woken = asyncio.Event(), asyncio.Event()
        self._name, self._info, self._database, self._warn = name, info, database, warn
        self._settings = info.settings.webhooks[name]
        self._key, self._failures = signing_key(name, self._settings), 0

    def wake(self) -> None:
        self.idle.clear()
        self._woken.set()

    async def run(self) -> None:
        async with httpx.AsyncClient(timeout=None) as client:
            while True:
                self._woken.clear()
                try:
                    wait_s = await self._deliver_one(client)
                except StoreError:
                    wait_s = LONGEST_PAUSE_S
                if wait_s != 0 and not self._woken.is_set():
                    self.idle.set()
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(self._woken.wait(), wait_s)

    async def _deliver_one(self, client: httpx.AsyncClient) -> float | None:
        """Return how long to wait, unless there is a new event. None is for ever."""
        if (stored := await self._database.run(outbox.first, self._name)) is None:
            return None
        try:
            response = await self._post(client, stored)
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            return self._failed(type(error).__name__)
        if response.is_success:
            self._failures = 0
            await self._database.run(outbox.delivered, self._name, stored)
            return 0
        if response.status_code == GONE:
            self._warn(f"The webhook {self._name} is gone (410). Its events wait for a restart.")
            await asyncio.Event().wait()
        await self._database.run(outbox.refused, self._name, stored)
        wait_s = self._failed(f"status {response.status_code}")
        await asyncio.sleep(asked_s := retry_after_s(response.headers.get("retry-after", "")))
        return max(wait_s - asked_s, 0.0)

    def _failed(self, cause: str) -> float:
        self._failures += 1
        if self._failures == 1:
            self._warn(
                f"The webhook {self._name} fails ({cause}). Its events wait and are retried."
            )
        return pause_s(self._failures)

    async def _post(self, client: httpx.AsyncClient, stored: Owed) -> httpx.Response:
        now = int(time.time())
        if isinstance(stored, StoredWarning):
            message_id = f"msg_warning_{stored.began_s * 1e6:.0f}_{stored.id}"
        else:
            message_id = f"msg_{stored.run}_{stored.event.number}"
        body = msgspec.json.encode(self._message(stored))
        headers = {"content-type": "application/json", "webhook-id": message_id}
        headers["webhook-timestamp"] = str(now)
        if self._key:
            headers["webhook-signature"] = signature(self._key, message_id, now, body)
        # The answer's body is never read, so it can be neither slow nor large.
        async with (
            asyncio.timeout(TIMEOUT_S),
            client.stream("POST", self._settings.url, content=body, headers=headers) as response,
        ):
            return response

    def _message(self, stored: Owed) -> dict[str, object]:
        robot, shadow = self._info.arm.name, self._info.shadow
        if isinstance(stored, StoredWarning):
            view = WarningView.of(stored).model_dump(mode="json")
            name, kind = "warning", f"warning.{view['code']}"
        else:
            view = EventView.of(stored).model_dump(mode="json")
            name, kind = view["kind"], f"event.{view['kind']}"
        if self._settings.format == "slack":
            mark = " (shadow mode)" if shadow else ""
            text = f"{robot}{mark}: {name} at {view['time']}. {view['message']}"
            # Slack reads <...> as a link or as a call to everyone.
            return {"text": html.escape(text, quote=False), "mrkdwn": False}
        data = {"robot": robot, "shadow": shadow, **view}
        return {"type": kind, "timestamp": view["time"], "data": data}
