"""Carries out operators' requests, and keeps track of what they have changed."""

import time
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import msgspec

from torquewatch.config.adjustments import Adjustments, carried_over
from torquewatch.digests import sha256_of
from torquewatch.link import NEWER_STOP, OUTDATED, Action, Request
from torquewatch.monitor.core import Monitor
from torquewatch.records import EventKind, Notice, NoticeKind, State
from torquewatch.watcher.calibrations import Calibrations
from torquewatch.watcher.endings import Endings
from torquewatch.watcher.loop import Watcher
from torquewatch.watcher.senders import Sender

# In shadow mode the causes of a stop must have been gone this long, so that one hit is one stop.
REARM_S = 0.5
ABOUT_THE_STOP = (NoticeKind.RESET, NoticeKind.RECOVER, NoticeKind.ACCEPT_CLOCK)
STOPS = (NoticeKind.MANUAL_STOP, NoticeKind.TEST_STOP)


class CommandHandler:
    def __init__(
        self, watcher: Watcher, stored: Adjustments, run: str, calibrations: Calibrations
    ) -> None:
        self._run, self.calibrations, self.endings = run, calibrations, Endings(watcher)
        self._watcher, self._monitor = watcher, watcher.monitor
        self._basis = _payload_basis(watcher.monitor)
        self._troubled_s, self._adopted_for, self._handover_ends_s = 0.0, 0, 0.0
        self.adjustments = stored
        self.warnings = [*self._restore_thresholds(), *self._restore_payload()]
        self._note_changes(revised=self._monitor.in_force.own_thresholds != stored.thresholds)
        self._note_payload()

    def obey(
        self, request: Request, reason: str | None = None, refusal: str | None = None
    ) -> Action:
        """With a `refusal`, the request is only put on record."""
        notice = request.notice
        before, event = self._subject(notice.kind), self._event_of(notice.kind)
        refusal = refusal or self._objection(request) or self._carry_out(request)
        self.endings.expect(notice.kind, is_refused=refusal is not None)
        if refusal is None:
            if notice.kind in STOPS:
                event = self._watcher.latest_stop
            if notice.kind is NoticeKind.ADOPT_PAYLOAD and self._watcher.cause:
                self._adopted_for = self._watcher.cause.number
            if notice.kind in (NoticeKind.PAYLOAD, NoticeKind.ADOPT_PAYLOAD):
                self._note_payload()
                self._handover_ends_s = self._monitor.watched_s + notice.seconds
            self._note_changes(revised=notice.kind is NoticeKind.THRESHOLDS)
        if notice.kind is NoticeKind.CALIBRATION:
            # The audit trail has the checksums, and recordings have the text.
            request = msgspec.structs.replace(request, notice=Notice(notice.kind))
        return Action(request, refusal, before, self._subject(notice.kind), event, reason)

    def signal(self, values: Mapping[NoticeKind, float]) -> None:
        for kind, value in values.items():
            if self._watcher.senders.values.get((Sender.PLC, kind)) != value:
                self._watcher.senders.hear(Sender.PLC, Notice(kind, value=value))

    def due(self) -> tuple[Request, str] | None:
        """Return what the watcher must now do unasked, and why. Take the endings first."""
        if not self._watcher.outputs and self._may_rearm():
            return Request("", Notice(NoticeKind.RESET), "shadow mode"), "Its cause had cleared."
        return None

    @property
    def profile_left_s(self) -> float | None:
        return self._monitor.profile_clock.left_s if self.endings.is_commanded else None

    @property
    def is_handing_over(self) -> bool:
        """Whether a command has the old payload accepted beside the new."""
        return self._monitor.handover_s > 0 and self._monitor.watched_s < self._handover_ends_s

    @property
    def has_adopted(self) -> bool:
        """Whether a payload has been adopted during the present stop."""
        return self._watcher.cause is not None and self._watcher.cause.number == self._adopted_for

    @property
    def stop(self) -> str | None:
        """A token for the latest stop. No other stop has it, in this run or another."""
        number = self._watcher.latest_stop
        return f"{self._run}-{number}" if number else None

    def _may_rearm(self) -> bool:
        monitor = self._monitor
        is_clear = monitor.state is State.STOPPED and not any(
            map(self._watcher.stops, monitor.lasting)
        )
        is_due = is_clear and monitor.watched_s - self._troubled_s >= REARM_S
        if is_due or not is_clear:
            self._troubled_s = monitor.watched_s
        return is_due

    def _carry_out(self, request: Request) -> str | None:
        if request.notice.kind is not NoticeKind.CALIBRATION:
            return self._watcher.tell(request.notice)
        if (refusal := self.calibrations.change(request, self._watcher)) is None:
            self._basis = _payload_basis(self._monitor)
        return refusal

    def _event_of(self, kind: NoticeKind) -> int | None:
        if kind is NoticeKind.ADOPT_PAYLOAD:
            changes = (one for one in self._monitor.lasting if one.kind is EventKind.PAYLOAD_CHANGE)
            event = next(changes, None)
        else:
            event = self._watcher.cause if kind in ABOUT_THE_STOP else None
        return event.number if event else None

    def _objection(self, request: Request) -> str | None:
        notice = request.notice
        if time.monotonic() > request.expires_at and notice.kind is not NoticeKind.MANUAL_STOP:
            return "It reached the watcher too late."
        if request.stop not in (None, self.stop or "") and not _ends_recovery(notice):
            return NEWER_STOP
        if request.revision not in (None, self.adjustments.revision):
            return OUTDATED
        return None

    def _subject(self, kind: NoticeKind) -> dict[str, Any]:
        """Return what a request of this kind can change."""
        monitor = self._monitor
        match kind:
            case NoticeKind.THRESHOLDS:
                return vars(monitor.thresholds)
            case NoticeKind.PROFILE:
                return {"profile": monitor.in_force.profile}
            case NoticeKind.PAYLOAD | NoticeKind.ADOPT_PAYLOAD:
                return asdict(monitor.payload)
            case NoticeKind.CALIBRATION:
                return {"calibration": monitor.in_force.checksum}
        return {"state": monitor.state, "permit": monitor.permit}

    def _note_changes(self, *, revised: bool) -> None:
        self.adjustments = msgspec.structs.replace(
            self.calibrations.noted_in(self.adjustments),
            revision=self.adjustments.revision + revised,
            thresholds=(own := self._monitor.in_force.own_thresholds),
            thresholds_basis=own and self._monitor.in_force.configured,
            payload_basis=self._basis if self.adjustments.payload else "",
        )

    def _note_payload(self) -> None:
        """Only an operator's is stored. One that the program has signalled holds for a moment."""
        payload = self._monitor.in_force.own_payload
        self.adjustments = msgspec.structs.replace(
            self.adjustments, payload=payload, payload_basis=self._basis if payload else ""
        )

    def _restore_thresholds(self) -> list[str]:
        own, basis = self.adjustments.thresholds, self.adjustments.thresholds_basis
        if (stored := carried_over(own, basis, self._monitor.in_force.configured)) is None:
            return []
        allowed = self._monitor.in_force.ceilings.cut(stored)
        notice = Notice(NoticeKind.THRESHOLDS, thresholds=allowed)
        if refusal := self._watcher.tell(notice):
            return [f"The stored thresholds are not used. {refusal}"]
        cut = "" if allowed == stored else ", cut down to the ceilings in the settings"
        return [f"Thresholds that an operator has changed are in force{cut}."]

    def _restore_payload(self) -> list[str]:
        if (stored := self.adjustments.payload) is None:
            return []
        refusal: str | None = "The calibration or the declared loads have changed since."
        if self.adjustments.payload_basis == self._basis:
            refusal = self._watcher.tell(Notice(NoticeKind.PAYLOAD, payload=stored))
        if refusal:
            return [f"The stored payload of {stored.mass_kg:.2f} kg is not used. {refusal}"]
        return [f"The model carries the payload of {stored.mass_kg:.2f} kg that an operator set."]


def _ends_recovery(notice: Notice) -> bool:
    return notice.kind is NoticeKind.RECOVER and not notice.seconds


def _payload_basis(monitor: Monitor) -> str:
    parts = monitor.calibration, monitor.settings.tool, monitor.settings.payload
    text = msgspec.json.encode([monitor.model.robot.model_hash, *parts])
    return sha256_of(text)[:16]
