"""Whether samples come in order and in time. It is handed times, and reads no clock."""

import math
from enum import IntEnum

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import NO_JOINT, Record
from torquewatch.monitor.permit.causes import Cause
from torquewatch.monitor.permit.events import Events, report

MAX_TIME_S = 1e13
MIN_TIMEOUT_S = 0.1
TIMEOUT_PERIODS = 5
FIRST_TIMEOUT_S = 1.0
LONGEST_LIVE_TIMEOUT_S = 0.25
PERIOD_MEMORY = 50
MAX_REPEATED_TIMES = 50
# How much slower than ours a sender's clock may run: two quartz clocks, or a simulator's.
CLOCK_DRIFT = 2e-4
SIMULATOR_DRIFT = 0.9
# A clock that goes back to this near its first time has started again.
RESTART_WITHIN_S = 1.0


class Flow(IntEnum):
    """What becomes of a sample."""

    SKIP = 0
    RESTART = 1  # The filters start again from it.
    CONTINUE = 2


class Clock(Record):
    t: float  # Of the last sample, on its sender's clock [s].
    dt: float  # The step to it, or 0 after a break [s].
    watched_s: float  # The sum of all good steps, so it runs on when `t` jumps.
    age_s: float  # Since the last break.
    period_s: float  # The mean of recent steps.
    stray_s: float  # How far the last sample went back in time.
    live: bool  # An arm is waiting for these decisions.
    samples: int
    steps: int
    repeats: int  # Of one and the same time.
    unbroken: bool  # The next sample may follow on from the last.
    settled: bool  # The filters have run long enough since the last break.


@compiled
def timeout_s(clock: Clock, fixed_s: float) -> float:
    """Return how long a silence is a fault. `fixed_s` is the setting, or 0 for none."""
    if fixed_s > 0:
        return fixed_s
    usual_s = (
        max(MIN_TIMEOUT_S, TIMEOUT_PERIODS * clock.period_s) if clock.steps else FIRST_TIMEOUT_S
    )
    return min(usual_s, LONGEST_LIVE_TIMEOUT_S) if clock.live else usual_s


@compiled
def break_off(clock: Clock) -> None:
    clock.unbroken = clock.settled = False


@compiled
def check_time(clock: Clock, events: Events, fixed_s: float, t: float) -> Flow:
    dt, stray_s = t - clock.t, clock.stray_s
    clock.t, clock.stray_s = t, 0.0
    if clock.samples == 0:
        return Flow.RESTART
    if dt == 0:
        clock.repeats += 1
        if clock.repeats >= MAX_REPEATED_TIMES:
            report(events, Cause.CLOCK_STUCK, NO_JOINT, math.nan, float(clock.repeats))
        return Flow.SKIP
    clock.repeats = 0
    if dt < 0:
        report(events, Cause.TIME_BACKWARDS, NO_JOINT, math.nan, -dt)
        clock.stray_s = -dt
        return Flow.RESTART
    if dt > timeout_s(clock, fixed_s):
        # The way forward again, after one stray sample, is not a gap as well.
        if dt - stray_s > timeout_s(clock, fixed_s):
            report(events, Cause.GAP, NO_JOINT, math.nan, dt)
        return Flow.RESTART
    clock.dt = dt
    clock.watched_s += dt
    clock.steps += 1
    clock.period_s += (dt - clock.period_s) / min(clock.steps, PERIOD_MEMORY)
    return Flow.CONTINUE if clock.unbroken else Flow.RESTART


class Lag:
    """How late live samples are. A sender's clock has its own origin, so this counts from the
    least lag that was seen, and lets that grow by `drift` seconds a second."""

    def __init__(self, drift: float) -> None:
        self._drift = drift
        self._first_t = self._last_t = self._last_at = self._last = self._least = math.nan
        self.accept_clock()

    def accept_clock(self) -> None:
        """Take the next sample to be on time."""
        self._is_new = True

    def of(self, t: float, now: float) -> float:
        """Return how late the sample of time `t` is, if it arrives `now` [s]."""
        # This lies between a sample and its permit, where `min` and `max` cost microseconds.
        if not -MAX_TIME_S < t < MAX_TIME_S:
            return 0.0  # It is a fault of its own.
        behind = now - t
        if self._is_new or (t < self._last_t and t < self._first_t + RESTART_WITHIN_S):
            self._is_new, self._first_t, self._least = False, t, behind
        else:
            # It takes two samples to lower it, so that one stamp from the future does no harm.
            drifted = self._least + self._drift * (now - self._last_at)
            shown = self._last if self._last > behind else behind
            self._least = shown if shown < drifted else drifted
        self._last_t, self._last_at, self._last = t, now, behind
        return behind - self._least
