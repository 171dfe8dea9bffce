"""From the kernel's figures to an event with a plain sentence, and a profile in words."""

import math
from dataclasses import replace

from torquewatch.config.settings import Profile
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.build.memory import NO_JOINT
from torquewatch.monitor.events.places import bounds_in_words
from torquewatch.monitor.kernel.estimate.observer import HALTED_BY_BLOW, OVER_CEILING, Band
from torquewatch.monitor.permit.causes import BY_NUMBER, Cause
from torquewatch.monitor.permit.events import Entry
from torquewatch.records import Event, known

READINGS = ("time", "position", "velocity", "torque")
TOUCHES = (Cause.CONTACT, Cause.COLLISION)
FORCEFUL = (*TOUCHES, Cause.FORCE_LIMIT)
SENSOR_TROUBLES = (
    "The wrist sensor's reading is missing or not a usable number.",
    "The wrist sensor has read the same for a while on a moving arm.",
    "The wrist sensor and the joints have disagreed for a second. Check its zero and its mounting.",
)
REMARKS = {
    OVER_CEILING: "No allowance covers it, since it nears the ceiling (detection.ceiling_n).",
    HALTED_BY_BLOW: "The arm halted at once, and its drives did not halt it.",
}


def describe(number: int, entry: Entry, robot: Robot, added_kg: float, detail: str) -> Event:
    """Return the event that `entry` opens. The model already holds `added_kg` of new load."""
    cause, has_joint = BY_NUMBER[entry.cause], entry.joint != NO_JOINT
    has_torques = cause not in (Cause.NON_FINITE, Cause.FORCE_LIMIT)

    def figure(value: float) -> float | None:
        return value if has_torques and math.isfinite(value) else None

    return Event(
        number=number,
        kind=cause.kind,
        cause=cause.name.lower(),
        start_s=entry.t,
        end_s=None,
        joint=robot.joints[entry.joint] if has_joint else None,
        link=robot.links[entry.link] if has_joint else None,
        predicted_nm=figure(entry.measured + entry.residual),
        measured_nm=figure(entry.measured),
        threshold_nm=figure(entry.threshold),
        mass_kg=added_kg + entry.value if cause == Cause.PAYLOAD else None,
        message=f"{_sentence(cause, entry, robot)} {detail}".rstrip(),
        q=known(entry.q[: robot.n]),
        threshold_n=round(entry.threshold, 2) if cause == Cause.FORCE_LIMIT else None,
        force_n=known(entry.force) if cause in FORCEFUL else None,
        force_sigma_n=known(entry.force_sigma) if cause in FORCEFUL else None,
    )


def located(event: Event, entry: Entry, robot: Robot) -> Event:
    """Return the event with what has been learned of its touch since it opened."""
    if entry.cause not in FORCEFUL or not entry.peak_force + (entry.link != NO_JOINT):
        return event
    event = replace(
        event,
        link=event.link if entry.link == NO_JOINT else robot.links[entry.link],
        peak_force_n=round(entry.peak_force, 2) or None,
        direction=_direction(entry),
        on_tool=None if entry.on_tool < 0 else bool(entry.on_tool),
    )
    if entry.cause not in TOUCHES or event.joint not in robot.joints or event.link is None:
        return event
    figures = event.predicted_nm, event.measured_nm
    residual = math.nan if figures[0] is None or figures[1] is None else figures[0] - figures[1]
    title, joint = " ".join(event.message.split()[:2]), robot.joints.index(event.joint)
    message = _touch_sentence(title, event.link, joint, residual, event.peak_force_n, robot)
    return replace(event, message=message)


def profile_allowance(profile: Profile) -> str:
    """Say what a profile allows."""
    sentences = []
    if profile.guiding:
        sentences.append(
            "A person may guide the arm slowly by hand, so contact does not stop it. "
            "Faults, limits and the ceiling on the force still do."
        )
    if profile.expect_n:
        sentences.append(f"The tool may feel {bounds_in_words(profile.expect_n)}.")
    if profile.expect_nm:
        twist = bounds_in_words(profile.expect_nm, is_moment=True)
        sentences.append(f"The tool may be turned with {twist}.")
    if profile.scale:
        sentences.append(f"Thresholds are {profile.scale:g} times the calibrated ones.")
    sentences += [
        f"The threshold of {joint} is {scale:g} times the calibrated one."
        for joint, scale in profile.joints.items()
    ]
    if profile.force_n:
        sentences.append(f"The limit on the force at the tool is {profile.force_n:g} N.")
    return " ".join(sentences) or "It allows nothing more than usual."


def _direction(entry: Entry) -> list[float] | None:
    """An axis that is not known counts as zero."""
    push = [force or 0.0 for force in known(entry.push)]
    size = math.hypot(*push)
    return [round(force / size, 3) for force in push] if entry.peak_force and size else None


def _touch_sentence(
    title: str, link: str, joint: int, residual: float, force_n: float | None, robot: Robot
) -> str:
    size = f" of about {force_n:.0f} N" if force_n else ""
    place = link if link == robot.links[-1] else f"{link} or beyond"
    return (
        f"{title}{size} on {place}, noticed when {robot.joints[joint]} was "
        f"{abs(residual):.1f} {robot.unit(joint)} off its predicted torque."
    )


def _sentence(cause: Cause, entry: Entry, robot: Robot) -> str:
    joint, link = robot.joints[entry.joint], robot.links[entry.link]
    unit, value, threshold = robot.unit(entry.joint), entry.value, entry.threshold
    match cause:
        case Cause.CONTACT | Cause.COLLISION:
            manner = "Steady" if value in (Band.STEADY, OVER_CEILING) else "Sudden"
            what = "touch" if cause == Cause.CONTACT else "load"
            return _touch_sentence(
                f"{manner} {what}", link, entry.joint, entry.residual, None, robot
            )
        case Cause.PAYLOAD if abs(value) <= 2 * entry.spread:
            return "The load is back to what the model expects."
        case Cause.PAYLOAD:
            return (
                f"The tool is {abs(value):.2f} kg {'lighter' if value < 0 else 'heavier'} than "
                f"expected, give or take {2 * entry.spread:.2f} kg. A steady vertical "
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
            distance = "m" if robot.slides[entry.joint] else "rad"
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
            return f"{'The robot' if entry.joint == NO_JOINT else joint} reports a fault."
        case Cause.NO_HALT if math.isnan(value):
            return (
                f"{joint} has moved again, although the permit is still withdrawn. Unless someone "
                "is freeing the arm, use the emergency stop, and check what obeys the stop outputs."
            )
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
        case Cause.FORCE_LIMIT:
            return f"The force on the tool is {value:.1f} N, and {threshold:.1f} N is allowed."
        case Cause.WRIST_SENSOR:
            return SENSOR_TROUBLES[int(value)]
        case Cause.MANUAL_STOP:
            return "An operator stopped the arm."
        case Cause.BLIND:
            return (
                f"The arm has gone unwatched for {value:.1f} s, since its samples keep breaking "
                "off or its drives keep seeming to go off and on. A second publisher of the same "
                "joints, with zero efforts, does that."
            )
        case Cause.NOT_GUIDED:
            return (
                f"Guiding is signalled, but the arm has moved for {value:.0f} s with no hand "
                "leading it. The signal may be stuck while the program runs."
            )
        case Cause.STUCK_TORQUE:
            return (
                f"The torque of {joint} has read exactly the same for {value:.2f} s, "
                "which it never did in calibration."
            )
        case Cause.NO_OUTPUT:
            return "No stop output works, so a permit could not be taken back."
        case Cause.EMPTY_PICK:
            return f"The pick came up empty: the {value:.2f} kg that were expected are not there."
        case Cause.PART_LOST:
            return f"The part was lost on the way: the tool carries {value:.2f} kg less."
        case Cause.EXTRA_PART:
            return f"The tool carries {value:.2f} kg more than it should here. A part may be stuck."
        case Cause.SIGNAL:
            return "A signal of the robot's program is missing or cannot be used."
        case Cause.GUIDED_TOO_FAST:
            what, unit = ("The tool", "m/s") if entry.joint == NO_JOINT else (joint, "rad/s")
            return f"{what} moves at {value:.2f} {unit}, which is too fast for hand-guiding."
