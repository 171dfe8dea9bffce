"""The watcher's end of the link. It never waits: what cannot be sent now is kept for later."""

import contextlib
import itertools
import socket
import time
from collections import deque
from collections.abc import Callable

import msgspec

from torquewatch.link import (
    CHECKPOINT_S,
    MAX_PACKET_BYTES,
    Ack,
    Action,
    Chunk,
    Entry,
    Joiner,
    Request,
    Signals,
    Status,
    Update,
    packets_of,
)
from torquewatch.records import Event, Input, State
from torquewatch.watcher.commands import CommandHandler
from torquewatch.watcher.lasting import LastingCommands
from torquewatch.watcher.loop import Watcher
from torquewatch.watcher.plc_signals import PlcSignals
from torquewatch.watcher.reporter import Reporter
from torquewatch.watcher.supervisor import LONGEST_SILENCE_S, Supervisor

STATUS_S = 0.05
# At the end, a service that lives gets this long to store what is left. One that hangs, even
# as it starts, is waited for until it has been replaced.
PARTING_S = 3.0
LONGEST_PARTING_S = LONGEST_SILENCE_S + 10.0
# Each round sends and reads at most this many packets, of at most this many items.
PACKETS_A_ROUND = 12
INPUTS_A_PACKET = 100
ENTRIES_A_PACKET = 25
# What is kept for a service that is away: this much more of the samples, and the newest entries.
KEPT_S = 20.0
KEPT_ENTRIES = 50_000
# How long a chunk that was sent may lie unread in a service that then dies.
UNREAD_S = 4.0


class Uplink:
    """A chore.

    Attributes:
        listener: hears of each entry. It must not block.
        entered, stored: the serials of the newest entry, and of the newest that is on disk.
        submit: takes a request whose sender waits to hear what came of it.
    """

    def __init__(
        self,
        watcher: Watcher,
        commands: CommandHandler,
        supervisor: Supervisor,
        *,
        realtime: bool,
    ) -> None:
        self.listener: Callable[[Entry], None] = lambda _: None
        self._watcher, self._commands, self._supervisor = watcher, commands, supervisor
        self._reporter = Reporter(watcher, commands, realtime=realtime)
        self._lasting = LastingCommands(watcher, commands.calibrations, self)
        self.submit = self._lasting.submit
        self._parting = False
        self._socket: socket.socket | None = None
        self._plc = PlcSignals(watcher, commands)
        self._encode = msgspec.msgpack.Encoder().encode
        self._decode = msgspec.msgpack.Decoder(Request | Signals | Ack).decode
        self._inbox = memoryview(bytearray(MAX_PACKET_BYTES))
        self._joiner = Joiner()
        self._checksum = watcher.monitor.in_force.checksum
        self._packets: deque[tuple[float, bytes]] = deque()
        self._recent: deque[tuple[float, bytes]] = deque()
        box = watcher.monitor.settings.black_box
        self._recent_s = box.before_s + box.after_s + UNREAD_S
        self._unsent: deque[Entry] = deque(maxlen=KEPT_ENTRIES)
        self._unacknowledged: deque[Entry] = deque(maxlen=KEPT_ENTRIES)
        self._indices, self._serials = itertools.count(), itertools.count(1)
        self._status_at = self._checkpoint_at = 0.0
        self.entered = self.stored = 0

    def __call__(self, _: Watcher) -> None:
        if (link := self._supervisor.socket) is not self._socket:
            self._start_over(link)
        request = self._listen(link) if link else None
        if not self._parting:
            self._plc.tell_changes()
            if request:
                self.submit(request)
        self.gather()
        if not self._parting and (due := self._commands.due()):
            self.obey(*due)
        self._lasting.carry_on(may_obey=not self._parting)
        if link:
            with contextlib.suppress(OSError):
                self._send(link)

    def part(self) -> int:
        """Send what is left after the loop, and return how many entries were not stored.

        Requests are no longer obeyed.
        """
        self._parting, began_at, heard_s = True, time.monotonic(), 0.0
        while self._packets or self._unsent or self._unacknowledged:
            before = time.monotonic()
            time.sleep(0.002)
            self(self._watcher)
            heard_s += time.monotonic() - before if self._supervisor.is_answering else 0.0
            if heard_s > PARTING_S or before - began_at > LONGEST_PARTING_S:
                break
        return len(self._unsent) + len(self._unacknowledged)

    def status(self) -> Status:
        """The last sample may have stopped the arm, and its events may not be gathered yet."""
        self.gather()
        return self._reporter.status()

    @property
    def is_served(self) -> bool:
        return self._supervisor.is_answering

    def obey(
        self, request: Request, reason: str | None = None, refusal: str | None = None
    ) -> Action:
        self.gather()
        action = self._commands.obey(request, reason, refusal)
        self.gather(action)
        return action

    def gather(self, *obeyed: Action) -> None:
        """Events are entered first, then the command that caused them, then what it ended."""
        watcher, now = self._watcher, time.monotonic()
        inputs, events, traces = watcher.take_recent()
        opened = self._reporter.count(events)
        for event in events:
            is_stop = watcher.cause is not None and watcher.cause.number == event.number
            self._enter(Entry(next(self._serials), time.time(), event=event, is_stop=is_stop))
        for action in (*obeyed, *self._commands.endings.take()):
            self._enter(Entry(next(self._serials), time.time(), action=action))
        while len(inputs) > INPUTS_A_PACKET:
            part, inputs = inputs[:INPUTS_A_PACKET], inputs[INPUTS_A_PACKET:]
            samples = sum(isinstance(item, bytes) for item in part)
            self._keep(self._chunk(now, part, traces[:samples]))
            traces = traces[samples:]
        if inputs or events or now >= self._checkpoint_at:
            self._keep(self._finished(self._chunk(now, inputs, traces), events, opened))

    def _chunk(self, now: float, inputs: list[Input], traces: list[bytes]) -> Chunk:
        armed = self._watcher.monitor.state is State.WATCHING
        return Chunk(next(self._indices), now, inputs, b"".join(traces), armed=armed)

    def _finished(self, chunk: Chunk, events: list[Event], opened: list[Event]) -> Chunk:
        chunk.events, cause = events[:INPUTS_A_PACKET], self._watcher.cause
        if cause and any(event.number == cause.number for event in opened):
            chunk.stop = cause.number
        if (checksum := self._watcher.monitor.in_force.checksum) != self._checksum:
            chunk.taken_up = self._checksum = checksum
        if chunk.ended_at >= self._checkpoint_at:
            self._checkpoint_at = chunk.ended_at + CHECKPOINT_S
            chunk.checkpoint = self._watcher.monitor.checkpoint()
        return chunk

    def _keep(self, chunk: Chunk) -> None:
        self._packets.extend((chunk.ended_at, one) for one in packets_of(self._encode(chunk)))
        while self._packets[0][0] < chunk.ended_at - self._recent_s - KEPT_S:
            self._packets.popleft()

    def _enter(self, entry: Entry) -> None:
        self._unsent.append(entry)
        self.entered = entry.serial
        self.listener(entry)

    def _start_over(self, link: socket.socket | None) -> None:
        """A new service gets all that the last one may not have stored."""
        self._socket, self._status_at = link, 0.0
        self._unsent.extendleft(reversed(self._unacknowledged))
        self._unacknowledged.clear()
        self._packets.extendleft(reversed(self._recent))
        self._recent.clear()

    def _listen(self, link: socket.socket) -> Request | None:
        """One request and the newest signals a round, so that a flood cannot hold up samples."""
        for _ in range(PACKETS_A_ROUND):
            try:
                whole = self._joiner.message_of(self._inbox[: link.recv_into(self._inbox)])
                if whole is None:
                    continue
                message: Request | Signals | Ack = self._decode(whole)
            except (OSError, msgspec.DecodeError):
                break
            self._supervisor.silent_polls = 0
            if isinstance(message, Ack):
                self.stored = max(self.stored, message.serial)
                while self._unacknowledged and self._unacknowledged[0].serial <= message.serial:
                    self._unacknowledged.popleft()
            elif isinstance(message, Signals):
                self._plc.hear(message.levels)
            else:
                return message
        return None

    def _send(self, link: socket.socket) -> None:
        if self._unsent or time.monotonic() >= self._status_at:
            entries = list(itertools.islice(self._unsent, ENTRIES_A_PACKET))
            link.send(self._encode(Update(entries, self._reporter.status(), time.monotonic())))
            self._unacknowledged.extend(self._unsent.popleft() for _ in entries)
            self._status_at = time.monotonic() + STATUS_S
        for _ in range(min(PACKETS_A_ROUND, len(self._packets))):
            link.send(self._packets[0][1])
            self._recent.append(self._packets.popleft())
        while self._recent and self._recent[0][0] < self._recent[-1][0] - self._recent_s:
            self._recent.popleft()
