"""What the monitor does with each input other than a sample."""

import math
from dataclasses import replace

from torquewatch.config.adjustments import carried_over
from torquewatch.config.calibration import Calibration
from torquewatch.config.calibration_packing import unpack_calibration
from torquewatch.errors import InputError
from torquewatch.monitor.build.engine import Engine
from torquewatch.monitor.build.memory import NO_JOINT
from torquewatch.monitor.events.ledger import Ledger
from torquewatch.monitor.kernel import changes
from torquewatch.monitor.kernel.allow.places import TOLD
from torquewatch.monitor.kernel.allow.profile import begin_profile
from torquewatch.monitor.permit.causes import BARS_RECOVERY, Cause, mask
from torquewatch.monitor.permit.events import is_open
from torquewatch.monitor.permit.latch import STOPPED, WATCHING
from torquewatch.monitor.setup.in_force import InForce
from torquewatch.monitor.setup.packing import pack_limits, pack_masses
from torquewatch.monitor.setup.places import pack_profile
from torquewatch.records import (
    MAX_HANDOVER_S,
    Bounds,
    Checkpoint,
    EventKind,
    Notice,
    NoticeKind,
    Payload,
    ThresholdSet,
)

REPORTED = {
    NoticeKind.RESTART: Cause.RESTART,
    NoticeKind.SILENCE: Cause.GAP,
    NoticeKind.BACKLOG: Cause.BACKLOG,
    NoticeKind.OUTPUT_FAULT: Cause.STOP_OUTPUT,
    NoticeKind.NO_OUTPUT: Cause.NO_OUTPUT,
    NoticeKind.SOURCE_FAULT: Cause.SOURCE,
    NoticeKind.MANUAL_STOP: Cause.MANUAL_STOP,
}
UNSEEN_LOAD = (
    " With the drives off, nothing shows whether that load has gone. Turn them on, under a "
    "recovery if they need the permit."
)
# A test stop must have some motion to end [rad/s].
TESTED_SPEED = 0.1


class Commands:
    """Replaces what is in force, and keeps the kernel in step with it.

    A method that returns text says why it refused. The program's signals are levels, so one that
    is told again changes nothing.
    """

    def __init__(self, in_force: InForce, engine: Engine, ledger: Ledger) -> None:
        self.in_force, self._ledger = in_force, ledger
        self._setup, self._state = self._kernel = engine.setup, engine.state

    def obey(self, notice: Notice) -> str | None:
        state, details = self._state, self._ledger.details
        known = notice.joint is not None and 0 <= notice.joint < self._setup.arm.n
        joint = (notice.joint or 0) if known else NO_JOINT
        match notice.kind:
            case NoticeKind.RESET:
                changes.reset(*self._kernel)
                return self._lasting(mask(Cause)) if state.latch.state == STOPPED else None
            case NoticeKind.RECOVER:
                return self._recover(notice.seconds)
            case NoticeKind.TEST_STOP:
                return self._test_stop()
            case NoticeKind.THRESHOLDS:
                return self._adjust(notice.thresholds)
            case NoticeKind.PROFILE:
                return self._start_profile(notice.detail or None, notice.seconds)
            case NoticeKind.PAYLOAD:
                return self._declare_payload(notice.payload, notice.seconds)
            case NoticeKind.ADOPT_PAYLOAD:
                return self._adopt_payload()
            case NoticeKind.ACCEPT_CLOCK:
                # The watcher keeps the clock. This only says whether it may.
                return None if state.latch.state == STOPPED else "The arm is not stopped."
            case NoticeKind.CALIBRATION:
                if state.halt.enforcing and (state.latch.state != STOPPED or state.latch.permit):
                    return "Stop the arm first. A calibration changes only while it may not move."
                return self._take_up(unpack_calibration(notice.detail), notice.bounds)
            case NoticeKind.LIVE:
                state.clock.live = True
            case NoticeKind.ENFORCING:
                state.halt.enforcing = True
            case NoticeKind.DRIVES_OFF | NoticeKind.DRIVES_ON:
                state.power.drives_off = notice.kind is NoticeKind.DRIVES_OFF
            case NoticeKind.DRIVES_HEALTHY:
                changes.hold_cause(*self._kernel, Cause.DRIVE, False)
            case NoticeKind.DRIVE_FAULT:
                changes.hold_cause(*self._kernel, Cause.DRIVE, True, joint)
                details[Cause.DRIVE] = notice.detail
            case NoticeKind.PAYLOAD_SIGNAL:
                details[Cause.SIGNAL] = self._take_payload_signal(notice)
                return details[Cause.SIGNAL] or None
            case NoticeKind.PROFILE_SIGNAL:
                details[Cause.SIGNAL] = self._take_profile_signal(notice)
                return details[Cause.SIGNAL] or None
            case NoticeKind.GUIDING_ON | NoticeKind.GUIDING_OFF:
                self._take_guiding_flag(notice.kind is NoticeKind.GUIDING_ON)
            case NoticeKind.NO_VELOCITY:
                if not self.in_force.estimates_velocity:
                    # The observer would take the change of model and velocity for a blow.
                    state.clock.unbroken = False
                self._do_without_velocity()
            case kind:
                changes.report_cause(*self._kernel, REPORTED[kind], joint)
                details[REPORTED[kind]] = notice.detail
        return None

    def end_profile(self) -> None:
        """Call this when the kernel says that the profile's end is due."""
        self._start_profile(None)

    def settle_load(self) -> None:
        """Call this when the kernel has weighed an adopted load again."""
        model, more = (
            self.in_force.model,
            self._state.tracked.reweighed_kg * self._setup.work.per_kg,
        )
        payload = model.robot.payload_of(model.robot.about_tip(model.held) + more)
        if self.in_force.ceilings.refuse_payload(payload):
            self._state.tracked.reweighed_kg = 0.0
        else:
            self._carry(payload)
        changes.settle_load(*self._kernel)

    def restore(self, checkpoint: Checkpoint) -> None:
        """Put in force what had been changed when a checkpoint was taken."""
        if checkpoint.bounds:
            old = self.in_force
            self.in_force = InForce.of(
                old.model.robot, old.calibration, old.settings, old.has_velocity, checkpoint.bounds
            )
        if not checkpoint.has_velocity:
            self._do_without_velocity()
        if checkpoint.payload:
            self._carry(checkpoint.payload)
        self._adjust(checkpoint.thresholds)
        self._start_profile(checkpoint.profile)

    def _recover(self, seconds: float) -> str | None:
        state, max_s = self._state, self.in_force.settings.recovery.max_s
        latch = state.latch
        if latch.state != STOPPED:
            return "The arm is not stopped."
        if not 0 <= seconds <= max_s:
            return f"A recovery lasts at most {max_s:g} s (recovery.max_s)."
        is_barred = state.events.open & self._setup.stopping & BARS_RECOVERY
        # A stop's recoveries share an allowance from the least load at which one began. So one
        # that does not begin must leave no trace.
        if latch.permit or (seconds and state.clock.settled and not is_barred):
            changes.recover(*self._kernel, seconds)
        return None if latch.permit or not seconds else self._lasting(BARS_RECOVERY)

    def _test_stop(self) -> str | None:
        state = self._state
        if not state.halt.enforcing:
            return "In shadow mode no stop is sent."
        if state.latch.state != WATCHING or abs(state.sample.dq).max() < TESTED_SPEED:
            return (
                f"A test proves nothing unless the arm is moving, at {TESTED_SPEED} rad/s or more."
            )
        changes.report_cause(*self._kernel, Cause.TEST_STOP)
        return None

    def _lasting(self, causes: int) -> str:
        lasting = [event for cause, event in self._ledger.open.items() if causes >> cause & 1]
        if not lasting:
            return "There is no fresh data."
        is_unseen = self._state.power.muted and lasting[-1].kind is EventKind.COLLISION
        return f"The cause lasts: {lasting[-1].message}" + UNSEEN_LOAD * is_unseen

    def _adjust(self, thresholds: ThresholdSet | None) -> str | None:
        if thresholds and (refusal := self.in_force.ceilings.refuse_thresholds(thresholds)):
            return refusal
        self.in_force = replace(self.in_force, own_thresholds=thresholds)
        pack_limits(self._setup, self.in_force.model, self.in_force.limits)
        return None

    def _start_profile(
        self, name: str | None, seconds: float = 0.0, *, by_signal: bool = False
    ) -> str | None:
        """Without `seconds` it lasts for its `max_s`. Without a name, the one in force ends."""
        profile = None if name is None else self.in_force.settings.profiles.get(name)
        if name is not None and profile is None:
            return f"The settings have no profile {name!r}."
        if profile and not 0 <= seconds <= profile.max_s:
            return f"This profile lasts at most {profile.max_s:g} s."
        setup, state = self._kernel
        if not (profile and profile.guiding):
            changes.end_guiding(setup, state)
        lasts_s = (seconds or profile.max_s) if profile else 0.0
        begin_profile(state.program, state.clock.watched_s, lasts_s, by_signal)
        self.in_force = replace(self.in_force, profile=name)
        pack_profile(setup, self.in_force.model.robot, profile)
        pack_limits(setup, self.in_force.model, self.in_force.limits)
        return None

    def _adopt_payload(self) -> str | None:
        state, model = self._state, self.in_force.model
        if not is_open(state.events, Cause.PAYLOAD):
            return "No payload change is open."
        if model.lacks_payload:
            return "Set this load in the controller, since its torques lack the payload's weight."
        payload = model.robot.payload_of(model.robot.about_tip(model.held) + state.payload.named)
        if refusal := self.in_force.ceilings.refuse_payload(payload):
            return refusal
        self._carry(payload)
        changes.adopt_load(*self._kernel)
        return None

    def _declare_payload(self, payload: Payload | None, handover_s: float | None) -> str | None:
        """Without `handover_s`, the old load will do until the arm has moved on."""
        if payload is None or not 0 <= (handover_s or 0) <= MAX_HANDOVER_S:
            return f"Give a payload, and at most {MAX_HANDOVER_S:g} s for its handover."
        if refusal := self.in_force.ceilings.refuse_payload(payload):
            return refusal
        held, robot = self.in_force.model.held, self.in_force.model.robot
        if payload == held and not (self._state.links.held_kg and handover_s != 0):
            # A command that is sent twice must not end the handover that it began.
            self.in_force = replace(self.in_force, own_payload=payload)
            if handover_s is None:
                changes.leave_loads_to_program(*self._kernel)
            return None
        self._carry(payload)
        old_load = robot.about_tip(held) - robot.about_tip(payload)
        changes.hand_over(*self._kernel, old_load, handover_s)
        return None

    def _carry(self, payload: Payload) -> None:
        self.in_force = self.in_force.carrying(payload)
        pack_masses(self._setup, self.in_force.model, self.in_force.sensor)
        self._setup.work.load_bounds[TOLD] = self.in_force.load_bounds

    def _do_without_velocity(self) -> None:
        self.in_force = self.in_force.without_velocity()
        self._setup.memory[:] = self.in_force.setup().memory

    def _take_up(self, calibration: Calibration, bounds: Bounds | None) -> str | None:
        """Go on with another calibration, and with all that operators have changed."""
        old = self.in_force
        try:
            new = InForce.of(old.model.robot, calibration, old.settings, old.has_velocity, bounds)
            own = carried_over(old.own_thresholds, old.configured, new.configured)
            new = replace(new, own_thresholds=own, profile=old.profile)
            new = new.carrying(old.own_payload) if old.own_payload else new
            setup = new.setup()
        except InputError as error:
            return f"The calibration cannot be used: {error.cause}."
        if own and (refusal := new.ceilings.refuse_thresholds(own)):
            return f"The thresholds in force do not suit it. {refusal}"
        self.in_force, self._setup.memory[:] = new, setup.memory
        changes.forget_work(*self._kernel)
        changes.adopt_load(*self._kernel)
        return None

    def _take_payload_signal(self, notice: Notice) -> str:
        """Return what is wrong with it, if anything is."""
        trouble = notice.detail or "Its payload is not a number."
        if notice.value is not None:
            payload = notice.payload or Payload(notice.value, self.in_force.declared_centre_m)
            trouble = self._declare_payload(payload, None) or ""
        self._state.program.bad_payload = bool(trouble)
        self._hold_signal_fault()
        return trouble

    def _take_profile_signal(self, notice: Notice) -> str:
        number = math.nan if notice.value is None else notice.value
        program, profiles = self._state.program, self.in_force.settings.profiles
        if number != program.number:
            name = next((name for name, one in profiles.items() if one.number == number), None)
            program.number, program.bad_number = number, name is None and number != 0
            if name or program.by_signal:
                self._start_profile(name, by_signal=True)
            self._hold_signal_fault()
        trouble = notice.detail or f"No profile in the settings has the number {number:g}."
        return trouble if program.bad_number else ""

    def _take_guiding_flag(self, is_guided: bool) -> None:
        """The arm's own flag counts only where the settings have a profile for guiding."""
        profiles = self.in_force.settings.profiles
        name = next((name for name, one in profiles.items() if one.guiding), None)
        if name and is_guided != (self.in_force.profile == name):
            self._start_profile(name if is_guided else None, by_signal=True)

    def _hold_signal_fault(self) -> None:
        program = self._state.program
        changes.hold_cause(*self._kernel, Cause.SIGNAL, program.bad_payload or program.bad_number)
