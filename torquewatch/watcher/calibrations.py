"""The calibration in force and the one before it, during a run and across restarts."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from torquewatch.config.adjustments import (
    ADJUSTMENTS_FILE,
    START_AFRESH,
    Adjustments,
    calibration_path,
)
from torquewatch.config.calibration import load_calibration
from torquewatch.config.calibration_packing import packed, unpack_calibration
from torquewatch.config.calibration_work import Known
from torquewatch.errors import InputError
from torquewatch.link import OTHER_CALIBRATION, Allowance, CalibrationFacts, Request, keep_newest
from torquewatch.monitor.core import Monitor
from torquewatch.monitor.events.places import allowance, kind_of, title
from torquewatch.monitor.setup.bounds import TooLooseError
from torquewatch.records import Notice, NoticeKind, State
from torquewatch.watcher.candidate import Candidate, judge, prepare
from torquewatch.watcher.forked import Forked
from torquewatch.watcher.loop import Watcher

MAY_MOVE = "Stop the arm first. A calibration changes only while it may not move."
BUSY = "Another calibration is being checked and stored. Try again in a moment."


def allowance_of(place: Known) -> Allowance:
    return Allowance(title(place), allowance(place), kind_of(place), place.region.tip_m)


class Calibrations:
    """
    Attributes:
        texts: the recent ones, packed, by checksum.
        on_change: is called after each change. It must not block.
    """

    def __init__(self, monitor: Monitor, folder: Path) -> None:
        self.texts: dict[str, str] = {}
        self.on_change: Callable[[], None] = lambda: None
        self._monitor, self._basis = monitor, monitor.in_force.checksum
        self._started_with, self._folder = monitor.in_force, folder
        self._work: Forked[Candidate] | None = None
        self._candidate: Candidate | None = None
        self._text = ""
        self._previous: str | None = None
        self._facts: CalibrationFacts | None = None
        if monitor.calibration and self._basis:
            self.texts[self._basis] = packed(monitor.calibration)

    @property
    def facts(self) -> CalibrationFacts:
        """Each status has them, so their sentences are composed only after a change."""
        in_force, facts = self._monitor.in_force, self._facts
        if facts and (facts.checksum, facts.previous) == (in_force.checksum, self._previous):
            return facts
        calibration = in_force.calibration
        self._facts = CalibrationFacts(
            checksum=in_force.checksum,
            previous=self._previous,
            usual_nm=calibration.report.sensitivity.sudden_nm if calibration else None,
            ceilings=in_force.ceilings,
            configured=in_force.configured,
            places=list(map(allowance_of, in_force.places)),
            not_ready=(calibration.report.not_ready or []) if calibration else [],
        )
        return self._facts

    def noted_in(self, adjustments: Adjustments) -> Adjustments:
        checksum = self._monitor.in_force.checksum
        has_changed = checksum != self._basis or self._previous is not None
        return replace(
            adjustments,
            calibration=checksum if has_changed else None,
            previous_calibration=self._previous,
            calibration_basis=self._basis if has_changed else None,
        )

    def restore(self, stored: Adjustments) -> list[str]:
        """Take up what the last run had, before anything is watched. Return the warnings."""
        if stored.calibration is None:
            return []
        named = f"The calibration {stored.calibration} that an operator took up"
        if stored.calibration_basis != self._basis:
            self._forget(stored)
            is_given = stored.calibration == self._basis
            return [] if is_given else [f"{named} is not used, as this run was given another."]
        warnings = []
        if stored.previous_calibration:
            try:
                self._load(stored.previous_calibration)
                self._previous = stored.previous_calibration
            except InputError as error:
                warnings.append(f"There is no going back to {error.place}: {error.cause}.")
        if stored.calibration == self._basis:
            return warnings
        try:
            text = self._load(stored.calibration)
            bounds = Forked(lambda: judge(unpack_calibration(text), self._started_with)).result()
            refusal = self._monitor.apply(Notice(NoticeKind.CALIBRATION, text, bounds=bounds))
        except TooLooseError as error:
            self._previous = None
            self._forget(stored)
            return [f"{named} is not used, as {error.cause}. {error.remedy}."]
        except InputError as error:
            refusal = f"{error.place}: {error.cause}"
        if refusal:
            # It may be stricter than the one that the run was given.
            cause = f"its calibration cannot be taken up again ({refusal.rstrip('.')})"
            raise InputError(self._folder / ADJUSTMENTS_FILE, cause, START_AFRESH)
        return [*warnings, f"{named} is in force."]

    def prepare(self, request: Request, watcher: Watcher) -> str | None:
        """Begin to judge and store what a request asks for. Return why not, if it is refused.

        A notice without a text asks for the previous one.
        """
        self.prepared()
        if self._work:
            return BUSY
        if refusal := self._objection(request, watcher):
            return refusal
        if not (text := request.notice.detail or self.texts.get(self._previous or "")):
            return "There is no previous calibration."
        self._text, self._candidate, present = text, None, self._monitor.calibration
        try:
            self._work = Forked(lambda: prepare(text, present, self._started_with, self._folder))
        except OSError as error:
            return f"The calibration cannot be checked now: {error.strerror}."
        return None

    def prepared(self) -> Candidate | None:
        """Return what came of `prepare`, once that is known."""
        if (work := self._work) and work.is_done:
            self._work = None
            try:
                self._candidate = work.result()
            except InputError as error:
                refusal = f"The calibration cannot be used: {error.cause}. {error.remedy}."
                self._candidate = Candidate(refusal=refusal)
        return self._candidate

    def abandon(self) -> None:
        if self._work:
            self._work.abandon()

    def change(self, request: Request, watcher: Watcher) -> str | None:
        """Take up what has been prepared. Return why not, if it is refused."""
        candidate, before = self.prepared(), self._monitor.in_force.checksum
        if candidate is None:
            return BUSY
        self._candidate = None
        if refusal := candidate.refusal or self._objection(request, watcher):
            return refusal
        # A command that is sent twice must not lose the way back.
        if candidate.checksum == before:
            return None
        notice = Notice(NoticeKind.CALIBRATION, self._text, bounds=candidate.bounds)
        if refusal := watcher.tell(notice):
            return refusal
        self._previous = before
        keep_newest(self.texts, candidate.checksum, self._text)
        self.on_change()
        return None

    def _objection(self, request: Request, watcher: Watcher) -> str | None:
        monitor = self._monitor
        # The monitor would refuse too, but unpacking takes too long beside a moving arm.
        if watcher.outputs and (monitor.state is not State.STOPPED or monitor.permit):
            return MAY_MOVE
        is_other = request.replaces not in (None, monitor.in_force.checksum)
        return OTHER_CALIBRATION if is_other else None

    def _forget(self, stored: Adjustments) -> None:
        """Or it would come back, with the old calibration or looser settings."""
        with contextlib.suppress(InputError):
            self.noted_in(stored).save(self._folder)

    def _load(self, checksum: str) -> str:
        if checksum not in self.texts:
            calibration = load_calibration(path := calibration_path(self._folder, checksum))
            if calibration.checksum != checksum:
                raise InputError(path, "it holds another calibration", START_AFRESH)
            self.texts[checksum] = packed(calibration)
        return self.texts[checksum]
