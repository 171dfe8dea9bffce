"""What a PLC reads and writes, apart from Modbus itself. docs/plc.md has the register map."""

import asyncio
import math
import time
from dataclasses import dataclass
from enum import IntEnum

from torquewatch.api.link.downlink import Downlink, NoAnswerError
from torquewatch.api.link.live import Live
from torquewatch.api.plc.signals import SignalRelay
from torquewatch.link import RunInfo, StopCause
from torquewatch.monitor.permit.causes import BY_NAME
from torquewatch.records import Event, Notice, NoticeKind, State

READINGS = range(10)
PROFILE, PAYLOAD, RESET = WRITABLE = range(100, 103)
# Each register's signal, and its counts for one unit of that.
SIGNALS = {PAYLOAD: (NoticeKind.PAYLOAD_SIGNAL, 100), PROFILE: (NoticeKind.PROFILE_SIGNAL, 1)}
STATES = {State.STARTING: 1, State.WATCHING: 2, State.STOPPED: 3}
NONE = 0xFFFF
BEATS_HZ = 10


class ResetResult(IntEnum):
    NONE = 0
    PENDING = 1
    DONE = 2
    REFUSED = 3
    UNKNOWN = 4


@dataclass(eq=False)
class Client:
    """One connection.

    Attributes:
        is_low: whether it has written 0 to the reset register since it last wrote 1.
        seen_stop: the token of the latest stop when it last read the status.
        heard_at: when its latest request reached this machine.
    """

    address: str
    is_low: bool = False
    seen_stop: str | None = None
    heard_at: float = 0.0


def cause_number(first: Event | None, causes: list[StopCause]) -> int:
    """A PLC needs to know of a lost part, although a collision set the latch."""
    event = next((one.event for one in causes if one.is_about_part), first)
    return int(BY_NAME[event.cause]) if event else NONE


def gravest_number(causes: list[StopCause]) -> int:
    return next((int(BY_NAME[one.event.cause]) for one in causes if one.leads), NONE)


class Registers:
    """`written` has what the `WRITABLE` registers hold."""

    def __init__(self, info: RunInfo, downlink: Downlink, live: Live) -> None:
        self._info, self._downlink, self._live = info, downlink, live
        self.written, self._signals = dict.fromkeys(WRITABLE, 0), SignalRelay(downlink)
        self._reset: asyncio.Task[ResetResult] | None = None

    def read(self, client: Client) -> list[int]:
        """Return the `READINGS`. While the watcher is silent, they say that nothing may move."""
        state, permit, profile, nearness = 0, False, 0, 1.0
        cause = gravest = stopping_n = NONE
        if status := self._downlink.status:
            client.seen_stop = status.stop or ""
            state, permit = STATES[status.state], status.permit
            cause = cause_number(status.cause, status.causes)
            gravest = gravest_number(status.causes)
            nearness = max((point["nearness"] for point in self._live.latest()), default=1.0)
            if (force_n := status.stopping_force.force_n) is not None:
                stopping_n = math.ceil(force_n)
            if status.profile:
                profile = self._info.settings.profiles[status.profile].number or NONE
        beat = int(self._downlink.spoke_at * BEATS_HZ) & 0xFFFF
        readings = state, permit, cause, round(1000 * nearness), beat, self._info.shadow, profile
        return [*map(int, readings), int(self._reset_result), stopping_n, gravest]

    async def write(self, client: Client, values: dict[int, int]) -> None:
        """Raise `NoAnswerError` if the watcher cannot be told."""
        is_edge, began_at = client.is_low and values.get(RESET) == 1, time.monotonic()
        if RESET in values:
            client.is_low = values[RESET] == 0
        if (status := self._downlink.status) is None:
            raise NoAnswerError("The watcher is silent.")
        signals = {kind: values[at] / unit for at, (kind, unit) in SIGNALS.items() if at in values}
        await self._signals.write(client, signals, client.heard_at)
        self.written |= values
        if is_edge and self._reset_result is not ResetResult.PENDING:
            stop = status.stop or "" if client.seen_stop is None else client.seen_stop
            client.seen_stop = None
            self._reset = asyncio.create_task(self._ask_reset(client, stop, began_at))

    def renew(self, client: Client) -> None:
        """Call this after each request. Any request keeps alive what this client has written."""
        self._signals.renew(client, client.heard_at)

    @property
    def _reset_result(self) -> ResetResult:
        if self._reset is None:
            return ResetResult.NONE
        return self._reset.result() if self._reset.done() else ResetResult.PENDING

    async def _ask_reset(self, client: Client, stop: str, began_at: float) -> ResetResult:
        if self._downlink.has_stopped_since(began_at):
            return ResetResult.REFUSED
        who = f"the PLC from {client.address}"
        try:
            outcome = await self._downlink.ask(Notice(NoticeKind.RESET), who, stop=stop)
        except NoAnswerError:
            return ResetResult.UNKNOWN
        return ResetResult.REFUSED if outcome.action.refusal else ResetResult.DONE
