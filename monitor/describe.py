"""From the kernel's figures to an event with a plain sentence."""

import math

from torquewatch.monitor.kernel.layout import NO_JOINT, Band, Cause, Record
from torquewatch.monitor.robot import Robot
from torquewatch.records import Event, EventKind

KINDS = {
    Cause.CONTACT: EventKind.CONTACT,
    Cause.COLLISION: EventKind.COLLISION,
    Cause.PAYLOAD: EventKind.PAYLOAD_CHANGE,
    Cause.PEAK_TORQUE: EventKind.TORQUE_LIMIT,
    Cause.CONTINUOUS_TORQUE: EventKind.TORQUE_LIMIT,
}
READINGS = ("time", "position", "velocity", "torque")


def describe(number: int, figures: Record, robot: Robot, added_kg: float, detail: str) -> Event:
    """Return the event that `figures` opens. The model already holds `added_kg` of new load."""
    cause, has_joint = Cause(figures["cause"]), figures["joint"] != NO_JOINT
    has_torques = cause != Cause.NON_FINITE

    def known(name: str) -> float | None:
        return float(figures[name]) if has_torques and math.isfinite(figures[name]) else None

    return Event(
        number=number,
        kind=KINDS.get(cause, EventKind.FAULT),
        cause=cause.name.lower(),
        start_s=float(figures["t"]),
        end_s=None,
        joint=robot.joints[figures["joint"]] if has_joint else None,
        link=robot.links[figures["link"]] if has_joint else None,
        predicted_nm=known("predicted"),
        measured_nm=known("measured"),
        threshold_nm=known("threshold"),
        mass_kg=added_kg + float(figures["value"]) if cause == Cause.PAYLOAD else None,
        message=f"{_sentence(cause, figures, robot, added_kg)} {detail}".rstrip(),
    )


def _sentence(cause: Cause, figures: Record, robot: Robot, added_kg: float) -> str:
    joint, link = robot.joints[figures["joint"]], robot.links[figures["link"]]
    unit, value, threshold = robot.unit(figures["joint"]), figures["value"], figures["threshold"]
    match cause:
        case Cause.CONTACT | Cause.COLLISION:
            manner = "Steady" if value == Band.STEADY else "Sudden"
            what = "touch" if cause == Cause.CONTACT else "load"
            return (
                f"{manner} {what} on {link} or beyond: {joint} is "
                f"{abs(figures['measured'] - figures['predicted']):.1f} {unit} off its "
                f"predicted torque, and {threshold:.1f} {unit} is allowed."
            )
        case Cause.PAYLOAD:
            mass_kg = added_kg + value
            return (
                f"The tool carries {abs(mass_kg):.2f} kg {'less' if mass_kg < 0 else 'more'} than "
                f"at calibration, give or take {2 * figures['spread']:.2f} kg. A steady vertical "
                "force feels the same, so look before you adopt it."
            )
        case Cause.PEAK_TORQUE:
            return f"{joint} gave {value:.1f} {unit}, over its peak limit of {threshold:g} {unit}."
        case Cause.CONTINUOUS_TORQUE:
            return f"The RMS torque of {joint} has passed its limit of {threshold:g} {unit}."
        case Cause.NON_FINITE:
            whose = joint if value else "a sample"
            return f"The {READINGS[int(value)]} of {whose} is missing or not a usable number."
        case Cause.GAP if math.isnan(value):
            return "Samples have stopped arriving."
        case Cause.GAP:
            return f"No sample arrived for {value * 1000:.0f} ms, so the arm went unwatched."
        case Cause.TIME_BACKWARDS:
            return f"Time went back by {value * 1000:.1f} ms. Check the order and clock of samples."
        case Cause.CLOCK_STUCK:
            return f"The last {value:.0f} samples all repeat one time. Check the sender's clock."
        case Cause.FROZEN_JOINT:
            return f"The readings of {joint} have not changed for {value:.2f} s on a moving arm."
        case Cause.ENCODER_JUMP:
            distance = "m" if robot.slides[figures["joint"]] else "rad"
            return f"{joint} jumped by {value:+.3f} {distance}, which its speed does not explain."
        case Cause.TORQUE_LOSS:
            lost = "its torque" if value > 0.9 else f"about {value:.0%} of its torque"
            return f"{joint} has lost {lost}. Check its drive, brake and torque reading."
        case Cause.STOP_OUTPUT:
            return "A stop output has failed, so the arm might not stop when told to."
        case Cause.SOURCE:
            return "The source of samples has a fault."
        case Cause.BACKLOG:
            return "Samples are arriving too late to act on."
        case Cause.DRIVE:
            return f"{'The robot' if figures['joint'] == NO_JOINT else joint} reports a fault."
        case Cause.NO_HALT:
            return (
                f"{joint} still moves {value:.1f} s after the permit was withdrawn. "
                "Use the emergency stop, then check what obeys the stop outputs."
            )
        case Cause.UNPOWERED_MOTION:
            return f"{joint} moves while a drive is off, so collisions cannot be detected."
        case Cause.DRIVES_LIMP:
            return "No joint gives any torque: the drives are off, or their readings are lost."
        case Cause.RESTART:
            return "The watcher has started with its latch set."
        case Cause.TEST_STOP:
            return "A test stop was asked for."
        case Cause.MANUAL_STOP:
            return "An operator stopped the arm."
