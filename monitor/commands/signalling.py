"""What the monitor does with the signals of the robot's program. They are levels, so one that is
told again changes nothing."""

import math

from torquewatch.monitor.commands.engine import Engine
from torquewatch.monitor.commands.in_force import InForce
from torquewatch.monitor.permit.causes import Cause
from torquewatch.records import Notice, Payload


def take_payload_signal(in_force: InForce, notice: Notice) -> str:
    """Return what is wrong with it, if anything is."""
    engine, trouble = in_force.engine, notice.detail or "Its payload is not a number."
    if notice.value is not None:
        payload = notice.payload or Payload(notice.value, in_force.declared_centre_m)
        trouble = in_force.declare_payload(payload, None) or ""
    engine.now.program.bad_payload = bool(trouble)
    _hold_fault(engine)
    return trouble


def take_profile_signal(in_force: InForce, notice: Notice) -> str:
    engine, number = in_force.engine, math.nan if notice.value is None else notice.value
    program, profiles = engine.now.program, in_force.settings.profiles
    if number == program.number:
        return ""
    name = next((name for name, one in profiles.items() if one.number == number), None)
    program.number, program.bad_number = number, name is None and number != 0
    if name or program.by_signal:
        in_force.start_profile(name, by_signal=True)
    _hold_fault(engine)
    return notice.detail or f"No profile in the settings has the number {number:g}."


def take_guiding_flag(in_force: InForce, is_guided: bool) -> None:
    """The arm's own flag counts only where the settings have a profile for guiding."""
    name = next((name for name, one in in_force.settings.profiles.items() if one.guiding), None)
    if name and is_guided != (in_force.profile == name):
        in_force.start_profile(name if is_guided else None, by_signal=True)


def _hold_fault(engine: Engine) -> None:
    program = engine.now.program
    engine.hold(Cause.SIGNAL, program.bad_payload or program.bad_number)
