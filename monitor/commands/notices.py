"""What the monitor does with each input other than a sample."""

from torquewatch.config.calibration_packing import unpack_calibration
from torquewatch.monitor.commands.engine import Engine
from torquewatch.monitor.commands.in_force import InForce
from torquewatch.monitor.events.ledger import Ledger
from torquewatch.monitor.build.memory import NO_JOINT
from torquewatch.monitor.permit.causes import BARS_RECOVERY, Cause, mask
from torquewatch.monitor.permit.latch import STOPPED, WATCHING
from torquewatch.monitor.commands.signalling import (
    take_guiding_flag,
    take_payload_signal,
    take_profile_signal,
)
from torquewatch.records import Notice, NoticeKind

TESTED_SPEED = 0.1
REPORTED = {
    NoticeKind.RESTART: Cause.RESTART,
    NoticeKind.SILENCE: Cause.GAP,
    NoticeKind.BACKLOG: Cause.BACKLOG,
    NoticeKind.OUTPUT_FAULT: Cause.STOP_OUTPUT,
    NoticeKind.NO_OUTPUT: Cause.NO_OUTPUT,
    NoticeKind.SOURCE_FAULT: Cause.SOURCE,
    NoticeKind.MANUAL_STOP: Cause.MANUAL_STOP,
}


def obey(notice: Notice, in_force: InForce, ledger: Ledger) -> str | None:
    """Return why it was refused, if it was."""
    engine, now = in_force.engine, in_force.engine.now
    known = notice.joint is not None and 0 <= notice.joint < engine.setup.arm.n
    joint = (notice.joint or 0) if known else NO_JOINT
    match notice.kind:
        case NoticeKind.RESET:
            engine.reset()
            return _lasting(ledger, mask(Cause)) if now.latch.state == STOPPED else None
        case NoticeKind.RECOVER:
            return _recover(in_force, ledger, notice.seconds)
        case NoticeKind.TEST_STOP:
            return _test_stop(engine)
        case NoticeKind.THRESHOLDS:
            return in_force.adjust(notice.thresholds)
        case NoticeKind.PROFILE:
            return in_force.start_profile(notice.detail or None, by_signal=False)
        case NoticeKind.PAYLOAD:
            return in_force.declare_payload(notice.payload, notice.seconds)
        case NoticeKind.ADOPT_PAYLOAD:
            return in_force.adopt_payload()
        case NoticeKind.ACCEPT_CLOCK:
            # The watcher keeps the clock. This only says whether it may.
            return None if now.latch.state == STOPPED else "The arm is not stopped."
        case NoticeKind.CALIBRATION:
            if now.halt.enforcing and (now.latch.state != STOPPED or now.latch.permit):
                return "Stop the arm first. A calibration changes only while it may not move."
            return in_force.take_up(unpack_calibration(notice.detail))
        case NoticeKind.LIVE:
            now.clock.live = True
        case NoticeKind.ENFORCING:
            now.halt.enforcing = True
        case NoticeKind.DRIVES_OFF | NoticeKind.DRIVES_ON:
            now.power.drives_off = notice.kind is NoticeKind.DRIVES_OFF
        case NoticeKind.DRIVES_HEALTHY:
            engine.hold(Cause.DRIVE, False)
        case NoticeKind.DRIVE_FAULT:
            engine.hold(Cause.DRIVE, True, joint)
            ledger.details[Cause.DRIVE] = notice.detail
        case NoticeKind.PAYLOAD_SIGNAL:
            ledger.details[Cause.SIGNAL] = take_payload_signal(in_force, notice)
        case NoticeKind.PROFILE_SIGNAL:
            ledger.details[Cause.SIGNAL] = take_profile_signal(in_force, notice)
        case NoticeKind.GUIDING_ON | NoticeKind.GUIDING_OFF:
            take_guiding_flag(in_force, notice.kind is NoticeKind.GUIDING_ON)
        case NoticeKind.NO_VELOCITY:
            if not in_force.estimates_velocity:
                # The observer would take the change of model and velocity for a blow.
                now.clock.unbroken = False
            in_force.do_without_velocity()
        case kind:
            engine.report(REPORTED[kind], joint)
            ledger.details[REPORTED[kind]] = notice.detail
    return None


def _recover(in_force: InForce, ledger: Ledger, seconds: float) -> str | None:
    latch, max_s = in_force.engine.now.latch, in_force.settings.recovery.max_s
    if latch.state != STOPPED:
        return "The arm is not stopped."
    if not 0 <= seconds <= max_s:
        return f"A recovery lasts at most {max_s:g} s (recovery.max_s)."
    in_force.engine.recover(seconds)
    return None if latch.permit or not seconds else _lasting(ledger, BARS_RECOVERY)


def _test_stop(engine: Engine) -> str | None:
    now = engine.now
    if not now.halt.enforcing:
        return "In shadow mode no stop is sent."
    if now.latch.state != WATCHING or abs(now.sample.dq).max() < TESTED_SPEED:
        return f"A test proves nothing unless the arm is moving, at {TESTED_SPEED} rad/s or more."
    engine.report(Cause.TEST_STOP)
    return None


def _lasting(ledger: Ledger, causes: int) -> str:
    lasting = [event for cause, event in ledger.open.items() if causes >> cause & 1]
    return f"The cause lasts: {lasting[-1].message}" if lasting else "There is no fresh data."
