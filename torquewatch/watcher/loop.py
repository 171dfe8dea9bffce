"""The live loop: a sample in, a permit out, and only then anything else."""

import bisect
import math
import time
from collections.abc import Callable, Mapping, Sequence

from torquewatch.hardware.outputs.output import Decision, StopOutput
from torquewatch.hardware.source import Source
from torquewatch.link import LATENCY_BOUNDS_S
from torquewatch.monitor.core import Monitor
from torquewatch.monitor.permit.freshness import CLOCK_DRIFT, SIMULATOR_DRIFT, Lag
from torquewatch.records import TIME_LAYOUT, Event, EventKind, Input, Notice, NoticeKind, State
from torquewatch.watcher.senders import SIGNALS, Sender, Senders

# The longest wait for a sample. Outputs hear from the watcher after each.
HEARTBEAT_S = 0.005
CHORES_S = 0.01
# A fault that lasts is told to the monitor again this often, or it would clear.
REMINDER_SAMPLE_S = 0.02
SENDER_IS_BEHIND = (
    " If the sender only paused its clock, use `torquewatch reset --accept-clock`."
    " A slow simulator needs source.use_sim_time."
)

Chore = Callable[["Watcher"], None]


class Watcher:
    """Runs in one thread. Chores run in it too, between samples, so they must never block.

    Attributes:
        cause: the event that set the latch.
        latest_stop: the number of the newest event that stops the arm, or 0.
        latest_sample: empty until one has come.
        senders: takes the program's signals, from a source or a PLC.
        latencies: how many samples took each of `LATENCY_BOUNDS_S`, or more, to the last output.
    """

    def __init__(
        self,
        monitor: Monitor,
        source: Source,
        outputs: Mapping[str, StopOutput],
        chores: Sequence[Chore] = (),
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.monitor, self.source, self.outputs = monitor, source, outputs
        self._inputs: list[Input] = []
        self._traces: list[bytes] = []
        self._events: list[Event] = []
        self.cause: Event | None = None
        self.samples = self.latest_stop = 0
        self.latest_sample = b""
        self.senders = Senders(self.tell)
        self.latencies, self.latency_sum_s = [0] * (len(LATENCY_BOUNDS_S) + 1), 0.0
        self._chores, self._clock = chores, clock
        self._decision = Decision(tau_ext=monitor.external_view)
        drift = SIMULATOR_DRIFT if monitor.settings.source.use_sim_time else CLOCK_DRIFT
        self._lag, self._timeout_s = Lag(drift), monitor.timeout_s
        # Before the first sample there is no permit, so waiting is no fault.
        self._sampled_at = math.inf
        self._empty_at = self._written_at = self._chores_at = -math.inf
        self._wait_s, self._silent, self._ending = 0.0, False, False
        self._reminded: dict[NoticeKind, float] = {}
        self.tell(Notice(NoticeKind.LIVE))
        if outputs:
            self.tell(Notice(NoticeKind.ENFORCING))

    def run(self) -> None:
        """Watch until `end` is called. However this returns, the permit is withdrawn."""
        try:
            while not self._ending:
                self.cycle()
        finally:
            decision = self._decision
            decision.halt |= decision.permit
            decision.permit, decision.t = False, None
            self._write_all()
        self._do_chores()

    def end(self) -> None:
        self._ending = True

    def cycle(self) -> None:
        asked_at = self._clock()
        item = self.source.read(self._wait_s)
        now = self._clock()
        if isinstance(item, bytes):
            self._take_sample(item, now)
        elif item is None:
            self._empty_at = asked_at
        elif item.kind in SIGNALS:
            self.senders.hear(Sender.SOURCE, item)
        elif self.samples or item.kind is not NoticeKind.SOURCE_FAULT:
            self.tell(item)
        if now - self._sampled_at > self._timeout_s and not self._silent:
            self._silent = True
            self.tell(Notice(NoticeKind.SILENCE, self.source.trouble()))
        changed = self.monitor.permit != self._decision.permit
        if changed or (item is None and self._wait_s) or now - self._written_at >= HEARTBEAT_S:
            self._announce(self.monitor.permit, None, now)
        # Looking once without waiting is how the watcher knows that it has caught up.
        self._wait_s = HEARTBEAT_S if item is None else 0.0
        if now - self._chores_at >= CHORES_S:
            self._chores_at = now
            self._do_chores()

    def tell(self, notice: Notice) -> str | None:
        """Give the monitor a notice, on record. Return why it was refused, if it was."""
        self._take_events()
        self._inputs.append(notice)
        refusal = self.monitor.apply(notice)
        self._take_events()
        if notice.kind is NoticeKind.ACCEPT_CLOCK and not refusal:
            self._lag.accept_clock()
        if self.monitor.state is not State.STOPPED:
            self.cause = None
        return refusal

    def take_recent(self) -> tuple[list[Input], list[Event], list[bytes]]:
        """Return the inputs, the events and the samples' traces since the last call."""
        self._take_events()
        recent = self._inputs, self._events, self._traces
        self._inputs, self._events, self._traces = [], [], []
        return recent

    def stops(self, event: Event) -> bool:
        return (
            event.kind is not EventKind.CONTACT or self.monitor.settings.detection.stop_on_contact
        )

    @property
    def data_age_s(self) -> float | None:
        return self._clock() - self._sampled_at if self.samples else None

    def _take_sample(self, sample: bytes, now: float) -> None:
        # It cannot have waited in our queue for longer than since that was last empty.
        queued_s, t = now - self._empty_at, TIME_LAYOUT.unpack_from(sample)[0]
        if not self.samples and queued_s > 10 * HEARTBEAT_S:
            return
        lag_s = self._lag.of(t, now)
        if queued_s > self._timeout_s or lag_s > self._timeout_s:
            late_s = max(queued_s, lag_s)
            hint = "" if queued_s > self._timeout_s else SENDER_IS_BEHIND
            self._remind(NoticeKind.BACKLOG, f"One came {late_s * 1000:.0f} ms late.{hint}")
        permit = self.monitor.step_packed(sample)
        self._inputs.append(sample)
        self._announce(permit, t, now)
        taken_s = self._clock() - now
        self.latencies[bisect.bisect_left(LATENCY_BOUNDS_S, taken_s)] += 1
        self.latency_sum_s += taken_s
        self._traces.append(self.monitor.trace_view.tobytes())
        self.samples += 1
        self.latest_sample, self._sampled_at, self._silent = sample, now, False

    def _announce(self, permit: bool, t: float | None, now: float) -> None:
        self._written_at = now
        self._note_decision(permit, t)
        if failures := self._write_all():
            halted = self._decision.halt
            self._remind(NoticeKind.OUTPUT_FAULT, failures[-1])
            if len(failures) == len(self.outputs):
                self._remind(NoticeKind.NO_OUTPUT, "")
            self._note_decision(self.monitor.permit, None)
            if self._decision.halt and not halted:
                self._write_all()

    def _note_decision(self, permit: bool, t: float | None) -> None:
        decision = self._decision
        decision.permit, decision.t = permit, t
        decision.halt = not permit and self.monitor.state is State.STOPPED

    def _write_all(self) -> list[str]:
        """Return a sentence on each output that has failed."""
        failures = []
        for url, output in self.outputs.items():
            try:
                output.write(self._decision)
            except OSError as error:
                failures.append(f"{url}: {error}.")
        return failures

    def _remind(self, kind: NoticeKind, detail: str) -> None:
        # On the samples' clock, since that is what a fault clears by.
        watched_s = self.monitor.watched_s
        if watched_s - self._reminded.get(kind, -math.inf) >= REMINDER_SAMPLE_S:
            self._reminded[kind] = watched_s
            self.tell(Notice(kind, detail))

    def _take_events(self) -> None:
        for event in self.monitor.take_events():
            self._events.append(event)
            stops = event.end_s is None and self.stops(event)
            if stops:
                self.latest_stop = max(self.latest_stop, event.number)
            if event.number == self.cause.number if self.cause else stops:
                self.cause = event

    def _do_chores(self) -> None:
        self._timeout_s = self.monitor.timeout_s
        for chore in self._chores:
            chore(self)
