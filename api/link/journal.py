"""The lines that a running watcher prints."""

import contextlib
import time

from torquewatch.link import Entry, Status
from torquewatch.records import Event, EventKind, NoticeKind
from torquewatch.terminal import show

# A source gets this long to connect before its trouble is worth a line.
PATIENCE_S = 1.0


class Journal:
    def __init__(self, *, shadow: bool, only_warnings: bool) -> None:
        self._mark, self._only_warnings = "[shadow] " if shadow else "", only_warnings
        self._state = self._trouble = ""
        self._troubled_at = 0.0
        self._newest = self._halted = 0
        self._first_guess: Event | None = None
        self._warned: set[tuple[str | None, str]] = set()

    def say(self, label: str, text: str = "") -> None:
        if self._only_warnings and label != "warning":
            return
        # A closed pipe or a full disk must not end the service.
        with contextlib.suppress(OSError):
            show(f"{time.strftime('%H:%M:%S')} {self._mark}{label:<15}{text}".rstrip())

    def warn(self, text: str) -> None:
        self.say("warning", text)

    def entry(self, entry: Entry) -> None:
        if (event := entry.event) and event.number > self._newest:
            self._newest = event.number
            self.say(event.kind, event.message)
            if event.kind is EventKind.COLLISION:
                self._first_guess = event
        guess = self._first_guess
        if event and guess and event.number == guess.number and event.message != guess.message:
            # The link and the force are known only once the force has grown.
            self._first_guess = None
            self.say("located", event.message)
        if event and event.halt_s is not None and event.number != self._halted:
            self._halted = event.number
            self.say("halted", f"The arm halted {event.halt_s * 1000:.0f} ms after the stop.")
        if action := entry.action:
            notice = action.request.notice
            length = f" for {notice.seconds:g} s" if notice.seconds else ""
            outcome = f"refused. {action.refusal}" if action.refusal else "done."
            if notice.kind is NoticeKind.CALIBRATION and not action.refusal:
                outcome = f"{action.after['calibration']} is in force."
            why = f" {action.reason}" if action.reason else ""
            if action.reason and notice.kind is not NoticeKind.RESET:
                self.say(notice.kind, f"Ended.{why}")
            else:
                self.say(notice.kind, f"By {action.request.who}{length}: {outcome}{why}")

    def status(self, status: Status) -> None:
        if (state := status.summary) != self._state:
            self._state = state
            self.say("state", state)
        checksum, warning = status.calibration.checksum, status.stopping_force.warning
        if warning and (checksum, warning) not in self._warned:
            self._warned.add((checksum, warning))
            self.warn(warning)
        if not status.trouble or not self._troubled_at:
            self._trouble, self._troubled_at = "", time.monotonic()
        elif status.trouble != self._trouble and time.monotonic() > self._troubled_at + PATIENCE_S:
            self._trouble, self._troubled_at = status.trouble, time.monotonic()
            self.say("no data", status.trouble)
