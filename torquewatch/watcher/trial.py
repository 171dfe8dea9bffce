"""Which of a shadow run's time speaks for a live run: none in which the monitor was looser."""

import math
import time
from collections import Counter

from torquewatch.link import Progress
from torquewatch.monitor.core import Monitor
from torquewatch.monitor.setup.in_force import InForce

# A profile is a part of the work once the program has begun and ended it this often. One that stays
# for longer at a time has been left on.
RECURRING, LONGEST_SPELL_S = 10, 600.0


class Trial:
    """Keeps `progress`. A trial begins anew with each change of calibration or thresholds.

    Time under a profile that loosens is set aside. It counts after all if that profile is a part
    of the work, since the live run will then have it too.
    """

    def __init__(self, monitor: Monitor) -> None:
        now = time.time()
        self.progress = Progress(began_wall_s=now, trial_wall_s=now)
        self._monitor, self._in_force, self._loosens = monitor, monitor.in_force, False
        self._signalled: str | None = None
        self._spell_s = 0.0
        self._spells: Counter[str] = Counter()
        self._spells_s: dict[str, float] = {}

    def add(self, armed_s: float, *, is_handing_over: bool) -> None:
        """Count time with the latch clear. A handover that a command began loosens too."""
        self.progress.armed_s += armed_s
        if self._loosens or is_handing_over:
            self.progress.loosened_s += armed_s
            self._spell_s += 0.0 if is_handing_over else armed_s
        else:
            self.progress.trial_s += armed_s

    def follow(self, newest_event: int, *, is_armed: bool) -> None:
        """Call this after each round."""
        before, now, clock = self._in_force, self._monitor.in_force, self._monitor.profile_clock
        signalled = now.profile if clock.by_signal else None
        if signalled != self._signalled:
            is_by_program = is_armed and not clock.ran_out and signalled == now.profile
            if self._signalled and is_by_program and self._spell_s <= LONGEST_SPELL_S:
                self._credit(self._signalled)
        if signalled != self._signalled or not signalled:
            self._signalled, self._spell_s = signalled, 0.0
        if now is not before:
            self._in_force, self._loosens = now, _loosens(now)
            if (now.checksum, now.thresholds) != (before.checksum, before.thresholds):
                self._begin(newest_event)

    def _credit(self, profile: str) -> None:
        self._spells[profile] += 1
        self._spells_s[profile] = self._spells_s.get(profile, 0.0) + self._spell_s
        if self._spells[profile] >= RECURRING:
            worked_s = self._spells_s.pop(profile)
            self.progress.trial_s += worked_s
            self.progress.loosened_s = max(self.progress.loosened_s - worked_s, 0.0)

    def _begin(self, newest_event: int) -> None:
        progress = self.progress
        progress.trial_wall_s, progress.trial_after = time.time(), newest_event
        progress.trial_s = progress.loosened_s = self._spell_s = 0.0
        self._spells.clear()
        self._spells_s.clear()
        self._monitor.forget_stopping_forces()


def _loosens(in_force: InForce) -> bool:
    if in_force.profile is None:
        return False
    profile, own = in_force.settings.profiles[in_force.profile], in_force.thresholds
    limits = in_force.limits
    return (
        profile.guiding
        or profile.expects
        or (limits.force_n or math.inf) > (own.force_n or math.inf)
        or any(limits.joints[name].scale > joint.scale for name, joint in own.joints.items())
    )
