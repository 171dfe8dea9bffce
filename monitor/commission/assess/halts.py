"""How long the arm drives on after a stop request: by its test stops, or by cautious defaults."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.polynomial import polynomial

from torquewatch.config.stopping import USUAL_BRAKING_S, USUAL_REACTION_S, USUAL_UP_TO_RAD_S
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.kernel.motion import SLIDE_M_PER_RAD
from torquewatch.records import Array

# An arm that takes longer raises the fault `no_halt`, unless the settings allow it more.
LONGEST_BRAKING_S = 1.0
# The program's own change of speed is read from the time before the request.
BEFORE_S, HIGHEST_DEGREE = 0.25, 3
# The end of a halt is lost in noise, so it is timed to this share of the way.
NEARLY = 0.97
# A test proves little if the program itself was about to slow to this share, on average.
LEAST_PROGRAM_SHARE = 0.6

Origin = Literal["test_stops", "given", "default"]


@dataclass(frozen=True)
class Halt:
    """One test stop, as the time at full speed and the even braking that go as far and as long."""

    log: str
    t_s: float
    joint_rad_s: float
    reaction_s: float
    braking_s: float

    @property
    def overrun_s(self) -> float:
        return self.reaction_s + self.braking_s / 2


@dataclass(frozen=True)
class Stop:
    """`braking_s` holds for joints at up to `up_to_rad_s`, and grows with the speed beyond it."""

    reaction_s: float = USUAL_REACTION_S
    braking_s: float = USUAL_BRAKING_S
    up_to_rad_s: float = USUAL_UP_TO_RAD_S
    reaction_from: Origin = "default"
    braking_from: Origin = "default"

    @classmethod
    def of(cls, halts: Sequence[Halt], reaction_s: float | None) -> "Stop":
        """The test stop that went on for longest stands for all."""
        if not halts:
            return cls() if reaction_s is None else cls(reaction_s, reaction_from="given")
        worst = max(halts, key=lambda halt: halt.overrun_s)
        return cls(
            worst.reaction_s if reaction_s is None else reaction_s,
            worst.braking_s,
            max(halt.joint_rad_s for halt in halts),
            "test_stops" if reaction_s is None else "given",
            "test_stops",
        )

    def overrun_s(self, joint_rad_s: Array) -> Array:
        """Return the time in which the unbraked arm would go as far as it does in its stop."""
        longer_s = np.minimum(self.braking_s * joint_rad_s / self.up_to_rad_s, LONGEST_BRAKING_S)
        return self.reaction_s + np.maximum(self.braking_s, longer_s) / 2

    @property
    def sentence(self) -> str:
        origins = {
            "test_stops": "from this cell's test stops",
            "given": "as given",
            "default": "a cautious default",
        }
        return (
            f"The arm begins to brake {1000 * self.reaction_s:.0f} ms after the stop request "
            f"({origins[self.reaction_from]}). It brakes for {1000 * self.braking_s:.0f} ms "
            f"({origins[self.braking_from]}), and for longer where a joint is faster than "
            f"{self.up_to_rad_s:.2f} rad/s."
        )


def as_turning(robot: Robot, values: Array) -> Array:
    """Return joint positions or speeds, with those of sliding joints on the scale of radians."""
    return values / np.where(robot.slides, SLIDE_M_PER_RAD, 1.0)


def measured_halt(log: str, t: Array, q: Array, request_s: float, halt_s: float) -> Halt | None:
    """Return None if the samples around it cannot tell the stop from the program's own slowing.

    Args:
        q: `as_turning`, unbroken from before the request until the arm stands.
        halt_s: the time that the monitor found the halt to take.
    """
    t = t - request_s
    before = (t >= -BEFORE_S) & (t <= 0)
    if before.sum() <= HIGHEST_DEGREE or t[0] > -BEFORE_S / 2 or t[-1] < halt_s:
        return None
    fit = polynomial.polyfit(t[before], q[before], HIGHEST_DEGREE)
    # The monitor takes a slow joint for halted, so the arm may creep on for a while after that.
    after = (t >= 0) & (t <= 1.5 * halt_s + 2 * np.median(np.diff(t[before])))
    t, gone = t[after], np.maximum.accumulate(np.linalg.norm(q[after] - fit[0], axis=1))
    # The program would have gone on with its acceleration, or with its jerk too.
    # Whichever of these takes longer to get as far is believed.
    overrun_s = 0.0
    for degree in (HIGHEST_DEGREE - 1, HIGHEST_DEGREE):
        planned = np.linalg.norm(polynomial.polyval(t, fit[: degree + 1]).T - fit[0], axis=1)
        planned = np.maximum.accumulate(planned)
        if np.interp(halt_s, t, planned) <= LEAST_PROGRAM_SHARE * halt_s * np.linalg.norm(fit[1]):
            return None
        overrun_s = max(overrun_s, float(np.interp(gone[-1], planned, t)))
    nearly_s = float(np.interp(NEARLY * gone[-1], gone, t))
    overrun_s = min(overrun_s, nearly_s / NEARLY)
    # Even braking over B has (1 - NEARLY) overrun_s to go at sqrt(2 B (1 - NEARLY) overrun_s)
    # before its end, which is at overrun_s + B / 2.
    late_s = nearly_s - NEARLY * overrun_s
    root = np.sqrt(2 * (1 - NEARLY) * overrun_s) + np.sqrt(2 * max(late_s, 0))
    braking_s = float(min(root**2, 2 * overrun_s))
    reaction_s = float(overrun_s - braking_s / 2)
    return Halt(log, request_s, float(np.abs(fit[1]).max()), reaction_s, braking_s)
