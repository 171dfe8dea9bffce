"""Every allowance, as one table: how much, for how long, and on what evidence.

A new allowance is a row here, its bounds in `constants`, and its price in `budget`.
docs/safety.md prints this table, and a test keeps the two alike.
"""

from enum import IntEnum

from torquewatch.monitor.kernel.allow.constants import (
    BODY_LEVER_SHARE,
    CREEP_RAD,
    FADE_S,
    FAINT_S,
    FAINT_SHARE,
    FRICTION_BOUND,
    FRICTION_SIGMA,
    HALTING_S,
    JOLT_SCALES,
    MAX_BLIND_S,
    MOST_SLOWER_RATIO,
    MOST_SWING_FACTOR,
    MOVED_RAD,
    RECALL_RAD,
    RECOVERY_THRESHOLDS,
    SLOWER_RATIO,
    STEP_S,
    UNHANDED_S,
    UNKNOWN_INERTIA,
    WAKING_S,
)
from torquewatch.monitor.kernel.estimate.constants import SETTLING_S
from torquewatch.monitor.kernel.motion import SLIDING_RAD_S
from torquewatch.records import MAX_HANDOVER_S

TO_THE_CEILING = "Any force up to the ceiling"
WHILE_IT_LASTS = "While it lasts, and a fading 0.5 s"


class Allowance(IntEnum):
    """Attributes:
    reason: ends the sentence "Stops at about 45 N, since ...". It is empty for a row that only
        delays a stop or acts after one, and so adds nothing to the stopping force.
    """

    _value_: int
    reason: str
    how_much: str
    how_long: str
    evidence: str

    def __new__(cls, number: int, *row: str) -> "Allowance":
        allowance = int.__new__(cls, number)
        allowance._value_ = number
        allowance.reason, allowance.how_much, allowance.how_long, allowance.evidence = row
        return allowance

    STICTION = (
        0,
        "joints at rest hold a part of any force",
        "The static friction that calibration found",
        "While the joint stands",
        f"The joint is slower than about {SLIDING_RAD_S} rad/s",
    )
    FRICTION = (
        1,
        "the joints' friction is not yet known",
        f"{FRICTION_BOUND:.0%} of sliding friction, and up to {FRICTION_SIGMA:.0%} more threshold",
        "While the joint slides",
        "The error turns round with the joint, which no lasting force does",
    )
    SPEED = (
        2,
        "the arm moves faster than in calibration",
        f"With the pose's share, the ceiling's force on {BODY_LEVER_SHARE:.0%} of the reach",
        WHILE_IT_LASTS,
        "A joint is faster than it ever was in calibration",
    )
    ACCELERATION = (
        3,
        "the arm accelerates harder than in calibration",
        f"{UNKNOWN_INERTIA:.0%} of the inertial torque that is new",
        WHILE_IT_LASTS,
        "The inertial torque is larger than it ever was in calibration",
    )
    POSE = (
        4,
        "the arm is in a pose that calibration did not see",
        f"With the speed's share, the ceiling's force on {BODY_LEVER_SHARE:.0%} of the reach",
        WHILE_IT_LASTS,
        "The fitted gravity is less certain here, or a joint moves that never did",
    )
    LOAD = (
        5,
        "the arm carries a load that calibration did not",
        "A share of the jolt that grows with the load",
        "In a hard start or stop",
        "A declared tool or payload",
    )
    SCALE = (
        6,
        "the thresholds have been raised",
        "`detection.max_threshold_scale` times the thresholds",
        "Until it is changed, or for a profile's `max_s`",
        "The settings, a command with the token, or a profile",
    )
    HANDOVER = (
        7,
        "a load may be changing hands",
        "The difference of the two loads",
        f"{MAX_HANDOVER_S:g} s, for one or many in a row, and {STEP_S} s more in a station",
        "A declared or signalled payload, a pick or drop station, or a start",
    )
    PRESS = (
        8,
        "the tool may press here",
        "The bounds of the profile",
        f"For the profile's `max_s`, and a fading {FADE_S} s",
        "A profile with `expect_n` or `expect_nm`",
    )
    TAUGHT = (
        9,
        "a force has been taught at this place",
        "The bounds of one place, however many overlap",
        f"In that place, and a fading {FADE_S} s",
        "The arm passes a taught place the way that it was taught",
    )
    MEMORY = (
        10,
        "the work has a force of its own here",
        "What recurred in calibration, and some headroom",
        f"Within {RECALL_RAD} to {MOVED_RAD} rad of that place, and a fading {FADE_S} s",
        "The arm is where that was, and travels the same way",
    )
    VARYING = (
        11,
        "the load varies from part to part",
        "The range of the parts in calibration, or `payload.range_kg`",
        "While such a part is held, or until an adopted load is weighed again",
        "Parts that varied, that setting, or a load adopted where a force was expected",
    )
    GUIDING = (
        12,
        "the arm is being guided by hand",
        TO_THE_CEILING,
        f"The profile's `max_s`, or {UNHANDED_S:g} s of motion that no hand drives",
        "A guiding profile, and a force that leads the motion",
    )
    DRIVES_OFF = (
        13,
        "the drives are off",
        "Whatever the brakes may hold, and otherwise any force up to the ceiling",
        f"While the arm stands within {CREEP_RAD} rad, and {WAKING_S} s after",
        "The source says so, or no joint gives torque",
    )
    HARD_STOP = (
        14,
        "",
        f"A jolt of up to {JOLT_SCALES:g} times a joint's torque scale",
        f"{1000 * HALTING_S:g} ms",
        "A drive brakes, or the joints halt together and their drives let up",
    )
    RINGING = (
        15,
        "",
        f"{MOST_SWING_FACTOR:g} times the thresholds of the quick bands",
        WHILE_IT_LASTS,
        "The residual has just swung the other way",
    )
    SLOW_STREAM = (
        16,
        "",
        f"{MOST_SLOWER_RATIO**0.5:g} times the thresholds of the quick bands",
        WHILE_IT_LASTS,
        f"Samples come at least {SLOWER_RATIO} times as far apart as in calibration",
    )
    SETTLING = (
        17,
        "",
        "The quick bands are not watched",
        f"{SETTLING_S} s, and {MAX_BLIND_S} s in all with the drives' changes",
        "The filters have started again",
    )
    FAINT = (
        18,
        "",
        f"A load of {FAINT_SHARE:.0%} of the threshold does not bar a reset",
        "After a stop",
        f"It has been steady for {FAINT_S} s",
    )
    RECOVERY = (
        19,
        "",
        f"{RECOVERY_THRESHOLDS:g} thresholds and stiction more than at the stop",
        "`recovery.max_s`",
        "An operator's command, while positions and speeds are good",
    )


PRICED = sum(bool(allowance.reason) for allowance in Allowance)
NO_ALLOWANCE = -1
