"""The watcher's end of the link. It never waits: what cannot be sent now is kept for later."""

import contextlib
import itertools
import socket
import time
from collections import deque
from collections.abc import Callable

import msgspec

from torquewatch.link import Ack, Action, Entry, Inputs, News, Request, Status
from torquewatch.records import Event, State
from torquewatch.watcher.loop import Watcher

STATUS_S = 0.05
PARTING_S = 3.0
# Each round sends and reads at most this many packets, of at most this many items.
PACKETS_A_ROUND = 4
ITEMS_A_PACKET = 100
# What is kept for a service that is away: about a minute of samples, and the newest entries.
KEPT_PACKETS = 6000
KEPT_ENTRIES = 10_000
MAX_REQUEST_BYTES = 8192


class Uplink:
    """A chore."""

    def __init__(
        self, current_socket: Callable[[], socket.socket | None], *, realtime: bool
    ) -> None:
        self._current_socket, self._realtime = current_socket, realtime
        self._parting = False
        self._socket: socket.socket | None = None
        self._encode = msgspec.msgpack.Encoder().encode
        self._decode = msgspec.msgpack.Decoder(Request | Ack).decode
        self._packets: deque[bytes] = deque(maxlen=KEPT_PACKETS)
        self._unsent: deque[Entry] = deque(maxlen=KEPT_ENTRIES)
        self._unacknowledged: deque[Entry] = deque(maxlen=KEPT_ENTRIES)
        self._inputs, self._serials, self._status_at = 0, itertools.count(1), 0.0

    def __call__(self, watcher: Watcher) -> None:
        if (link := self._current_socket()) is not self._socket:
            self._socket = link
            self._unsent = deque([*self._unacknowledged, *self._unsent], KEPT_ENTRIES)
            self._unacknowledged.clear()
        if link and not self._parting:
            with contextlib.suppress(OSError):
                self._listen(link, watcher)
        self._gather(watcher)
        if link:
            with contextlib.suppress(OSError):
                self._send(link, watcher)

    def part(self, watcher: Watcher) -> None:
        """Send what is left, after the loop has ended. Requests are no longer obeyed."""
        self._parting, deadline = True, time.monotonic() + PARTING_S
        while (self._packets or self._unsent) and time.monotonic() < deadline:
            time.sleep(0.002)
            self(watcher)

    def obey(self, watcher: Watcher, request: Request) -> None:
        self._gather(watcher)
        expired = time.monotonic() > request.expires_at
        refusal = "It reached the watcher too late." if expired else watcher.tell(request.notice)
        self._gather(watcher)
        self._unsent.append(
            Entry(next(self._serials), time.time(), action=Action(request, refusal))
        )

    def _listen(self, link: socket.socket, watcher: Watcher) -> None:
        for _ in range(PACKETS_A_ROUND):
            try:
                message = self._decode(link.recv(MAX_REQUEST_BYTES))
            except msgspec.DecodeError:
                return
            if isinstance(message, Request):
                self.obey(watcher, message)
                continue
            while self._unacknowledged and self._unacknowledged[0].serial <= message.serial:
                self._unacknowledged.popleft()

    def _gather(self, watcher: Watcher) -> None:
        inputs, events = watcher.take_news()
        for start in range(0, len(inputs), ITEMS_A_PACKET):
            part = inputs[start : start + ITEMS_A_PACKET]
            self._packets.append(self._encode(Inputs(self._inputs + start, part)))
        self._inputs += len(inputs)
        self._unsent.extend(map(self._entry, events))

    def _entry(self, event: Event) -> Entry:
        return Entry(next(self._serials), time.time(), event=event)

    def _send(self, link: socket.socket, watcher: Watcher) -> None:
        if self._unsent or time.monotonic() >= self._status_at:
            entries = list(itertools.islice(self._unsent, ITEMS_A_PACKET))
            link.send(self._encode(News(entries, self._status(watcher), time.monotonic())))
            self._unacknowledged.extend(self._unsent.popleft() for _ in entries)
            self._status_at, watcher.peak_nearness = time.monotonic() + STATUS_S, 0.0
        for _ in range(min(PACKETS_A_ROUND, len(self._packets))):
            link.send(self._packets[0])
            self._packets.popleft()

    def _status(self, watcher: Watcher) -> Status:
        monitor, age_s = watcher.monitor, watcher.data_age_s
        is_silent = age_s is None or age_s > monitor.timeout_s
        return Status(
            state=monitor.state,
            permit=monitor.permit,
            shadow=not watcher.outputs,
            drives_off=monitor.drives_off,
            failed_to_halt=monitor.failed_to_halt,
            realtime=self._realtime,
            cause=watcher.cause.message
            if watcher.cause and monitor.state is State.STOPPED
            else None,
            trouble=watcher.source.trouble() if is_silent else None,
            nearness=watcher.peak_nearness,
            samples=watcher.samples,
            data_age_s=age_s,
        )
