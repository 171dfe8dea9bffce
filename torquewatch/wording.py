"""Sentences that several commands share."""

from torquewatch.records import StoppingForces

OFF_THE_PATH = "The arm is off the path that calibration remembers, so only its model is in force."


def median_and_worst(forces: StoppingForces, when: str = "") -> str:
    """`when` places the worst in time, as in "at 3.2 s"."""
    x, y, z = (round(value, 2) + 0.0 for value in forces.tip_m)
    where = f"{when} with the tool at x {x:.2f}, y {y:.2f}, z {z:.2f} m".lstrip()
    why = f", since {forces.reason}" if forces.reason else ""
    return (
        f"The stopping force was {forces.median:.0f} N in the median. "
        f"Its worst was {forces.worst:.0f} N, {where}{why}."
    )


def not_ready(reasons: list[str]) -> str:
    return " ".join(["The calibration is not ready for shadow mode.", *reasons])
