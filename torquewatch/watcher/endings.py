"""Notices a profile or a recovery that ends without a command, for the audit trail."""

from torquewatch.link import Action, Request
from torquewatch.monitor.permit.recovery import Ending
from torquewatch.records import Notice, NoticeKind, State
from torquewatch.watcher.loop import Watcher

WATCHER, TIME_LIMIT = "the watcher", "its time limit"
TIME_UP = "Its time was up."
ON_REQUEST = "on_request"
RECOVERY_ENDINGS = {
    Ending.NONE: "The latch was cleared.",
    Ending.TIME_UP: TIME_UP,
    Ending.TOO_FAST: "The arm moved faster than a recovery allows.",
    Ending.PRESSED: "The arm pressed harder than a recovery allows.",
    Ending.INTERRUPTED: "A fault or a stop command interrupted it.",
}


class Endings:
    """
    Attributes:
        is_commanded: whether a command has started the profile that was last seen.
        recovery_ending: why this stop's last recovery ended, unless another was asked for since.
    """

    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._monitor = watcher, watcher.monitor
        self._profile: str | None = None
        self.is_commanded = self._is_recovering = False
        self.recovery_ending: str | None = None

    def expect(self, kind: NoticeKind, *, is_refused: bool) -> None:
        """What a command that has just been obeyed did is in that command's own row."""
        was_recovering = self._is_recovering
        if kind is NoticeKind.PROFILE and not is_refused:
            self._note_profile()
        elif kind in (NoticeKind.RECOVER, NoticeKind.RESET) and not is_refused:
            self._is_recovering = self._monitor.recovery[0] > 0
        if kind is NoticeKind.RECOVER and (is_refused or self._is_recovering):
            self.recovery_ending = None
        elif kind is NoticeKind.RECOVER and was_recovering:
            self.recovery_ending = ON_REQUEST

    def take(self) -> list[Action]:
        return [action for action in (self._of_profile(), self._of_recovery()) if action]

    def _note_profile(self) -> None:
        self._profile = self._monitor.in_force.profile
        self.is_commanded = self._profile is not None and not self._monitor.profile_clock.by_signal

    def _of_profile(self) -> Action | None:
        before, was_commanded = self._profile, self.is_commanded
        self._note_profile()
        if before is None or before == self._profile:
            return None
        has_run_out = self._monitor.profile_clock.ran_out
        who, max_s = WATCHER, self._monitor.settings.profiles[before].max_s
        if not was_commanded and not has_run_out:
            return None  # The program has ended it, as it does in every cycle.
        if not was_commanded:
            reason = f"Its signal stayed on, and it lasts at most {max_s:g} s."
        elif self._profile is not None:
            reason = "The program's signal took its place."
        elif has_run_out:
            who, reason = TIME_LIMIT, TIME_UP
        elif self._monitor.state is State.STOPPED:
            reason = "The arm stopped."
        else:
            reason = "The program's signal ended it."
        change = {"profile": before}, {"profile": self._profile}
        return self._action(NoticeKind.PROFILE, *change, reason, who)

    def _of_recovery(self) -> Action | None:
        left_s, ending = self._monitor.recovery
        if self._monitor.state is not State.STOPPED:
            self.recovery_ending = None
        if not self._is_recovering or left_s > 0:
            return None
        self._is_recovering, self.recovery_ending = False, ending.name.lower() if ending else None
        before = {"state": State.STOPPED, "permit": True}
        after = {"state": self._monitor.state, "permit": self._monitor.permit}
        return self._action(NoticeKind.RECOVER, before, after, RECOVERY_ENDINGS[ending])

    def _action(
        self, kind: NoticeKind, before: object, after: object, reason: str, who: str = WATCHER
    ) -> Action:
        cause = self._watcher.cause
        request = Request("", Notice(kind), who)
        return Action(request, None, before, after, cause.number if cause else None, reason)
