"""The watcher's status, and the counts that go with it."""

import time
from collections.abc import Iterable

from torquewatch.link import Counters, Status, StopCause, positions_of
from torquewatch.monitor.permit.causes import BY_NAME, Clears
from torquewatch.records import Event, EventKind, State, StoppingForce, known
from torquewatch.watcher.commands import CommandHandler
from torquewatch.watcher.gauge import Gauge
from torquewatch.watcher.gravest import gravest, is_only_the_load
from torquewatch.watcher.loop import Watcher
from torquewatch.watcher.trial import Trial

RATE_WINDOW_S = 1.0
ADOPTED = "The payload is adopted. Now reset."
NO_DATA = "no fresh samples come"
RECOVERY = "a recovery is under way"


class Reporter:
    def __init__(self, watcher: Watcher, commands: CommandHandler, *, realtime: bool) -> None:
        self._watcher, self._commands, self._realtime = watcher, commands, realtime
        self._events, self._newest = dict.fromkeys(map(str, EventKind), 0), 0
        self._watched_s = self._blind_s = self._rate_hz = 0.0
        self._counted_at = self._rated_at = time.monotonic()
        self._rated_samples = 0
        self._latest: dict[str, Event] = {}
        self._change_kg: float | None = None
        self._trial, self._gauge = Trial(watcher.monitor), Gauge(watcher.monitor)

    def count(self, events: Iterable[Event]) -> list[Event]:
        """Call this after each round. Return the events that are new."""
        watcher, now = self._watcher, time.monotonic()
        passed_s, self._counted_at = now - self._counted_at, now
        is_armed = watcher.monitor.state is State.WATCHING
        has_data = not self._is_silent and passed_s <= watcher.monitor.timeout_s
        self._gauge.follow(now, passed_s if has_data else 0.0)
        if not (has_data and watcher.monitor.sees):
            self._blind_s += passed_s
        else:
            self._watched_s += passed_s
            if is_armed:
                self._trial.add(passed_s, is_handing_over=self._commands.is_handing_over)
        if now - self._rated_at >= RATE_WINDOW_S:
            self._rate_hz = (watcher.samples - self._rated_samples) / (now - self._rated_at)
            self._rated_at, self._rated_samples = now, watcher.samples
        opened = []
        for event in events:
            self._latest[event.cause] = event
            if event.number > self._newest:
                self._newest = event.number
                self._events[event.kind] += 1
                opened.append(event)
                if event.mass_kg is not None:
                    self._change_kg = event.mass_kg - watcher.monitor.in_force.added_kg
        self._trial.follow(self._newest, is_armed=is_armed)
        return opened

    def status(self) -> Status:
        watcher, monitor = self._watcher, self._watcher.monitor
        cause = watcher.cause if monitor.state is State.STOPPED else None
        (left_s, _), sample = monitor.recovery, watcher.latest_sample
        causes = self._causes(cause) if cause else []
        is_adopted = self._commands.has_adopted and is_only_the_load(causes)
        facts, friction = self._commands.calibrations.facts, monitor.friction_adaptation
        return Status(
            state=monitor.state,
            permit=monitor.permit,
            shadow=not watcher.outputs,
            drives_off=monitor.drives_off,
            failed_to_halt=monitor.failed_to_halt,
            realtime=self._realtime,
            sim_time=monitor.settings.source.use_sim_time,
            cause=cause,
            advice=ADOPTED if is_adopted else next((c.advice for c in causes if c.leads), None),
            is_adopted=is_adopted,
            stop=self._commands.stop,
            causes=causes,
            recovery_left_s=left_s,
            recovery_ending=self._commands.endings.recovery_ending if cause else None,
            trouble=watcher.source.trouble() if self._is_silent else None,
            samples=watcher.samples,
            rate_hz=self._rate_hz,
            data_age_s=watcher.data_age_s,
            thresholds=monitor.thresholds,
            profile=monitor.in_force.profile,
            profile_left_s=self._commands.profile_left_s,
            payload=monitor.payload,
            handover_left_s=monitor.handover_s,
            station=None if monitor.place is None else facts.places[monitor.place],
            off_the_path=monitor.is_off_the_path,
            held_kg=monitor.held_kg,
            friction_shares=dict(zip(monitor.model.robot.joints, friction.shares, strict=True)),
            friction_bound=friction.bound,
            adjustments=self._commands.adjustments,
            counters=Counters(
                events=self._events,
                latencies=watcher.latencies,
                latency_sum_s=watcher.latency_sum_s,
                watched_s=self._watched_s,
                blind_s=self._blind_s,
                unseen_s=self._gauge.unseen_s,
            ),
            calibration=facts,
            progress=self._trial.progress,
            q=known(positions_of(sample, monitor.model.robot.n)) if sample else None,
            stopping_force=self._stopping_force(),
            stopping_forces=monitor.stopping_forces,
        )

    def _stopping_force(self) -> StoppingForce:
        """A recovery has limits of its own, so the usual force would understate."""
        force, (recovery_s, _) = self._gauge.reading, self._watcher.monitor.recovery
        if not (self._is_silent or recovery_s > 0):
            return force
        return StoppingForce(
            None, None, {}, force.ceiling_n, NO_DATA if self._is_silent else RECOVERY
        )

    def _causes(self, first: Event) -> list[StopCause]:
        """An event that is open counts even if it is older than the one that set the latch."""
        watcher = self._watcher
        lasting = {event.cause: event for event in watcher.monitor.lasting}
        since = {name: one for name, one in self._latest.items() if one.number >= first.number}
        events = ({first.cause: first} | since | lasting).values()
        causes = []
        for event in sorted(filter(watcher.stops, events), key=lambda event: event.number):
            row = BY_NAME[event.cause]
            lasts = None if row.clears is Clears.AT_ONCE else event.cause in lasting
            change_kg = None if event.mass_kg is None else self._change_kg
            causes.append(StopCause(event, lasts, row.advice, change_kg=change_kg))
        if causes:
            gravest(causes).leads = True
        return causes

    @property
    def _is_silent(self) -> bool:
        age_s = self._watcher.data_age_s
        return age_s is None or age_s > self._watcher.monitor.timeout_s
