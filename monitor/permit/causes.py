"""Everything that can stop the arm, as one table. A new cause is a row here, and its check."""

from collections.abc import Iterable
from enum import Enum, IntEnum, auto

from torquewatch.records import EventKind


class Clears(Enum):
    """How an event ends. While it lasts, it bars a reset."""

    BY_CHECK = auto()  # Its check says when.
    IN_TIME = auto()  # After a stretch of good data in which it was not raised.
    AT_ONCE = auto()  # It only sets the latch, so it never bars a reset.


class Effect(Enum):
    NOTED = auto()  # The arm goes on, unless `detection.stop_on_contact` is set.
    STOPS = auto()  # The arm stops, and an operator may still move it in a recovery.
    # It also bars a recovery, whose speed could not be watched or which could not be ended. So does
    # any break in the positions, such as one that is not a number.
    BARS = auto()


BY_CHECK, IN_TIME, AT_ONCE = Clears
NOTED, STOPS, BARS = Effect
TOUCH, HIT, LOAD, LIMIT, FAULT = EventKind

FREE_THE_ARM = "See that nobody is hurt or trapped, and clear the arm's path. Then reset."
LIGHTEN = "Check the load, and that nothing blocks the joint. Then reset."
CHECK_SOURCE = "Check the sender and its cable. Reset once samples come again."
CHECK_CLOCK = "Check the sender's clock. Then reset."
CHECK_JOINT = "Check this joint's drive, brake and sensors before you reset."
CHECK_ROBOT = "Clear the fault at the robot's controller, and turn its drives on. Then reset."
CHECK_OUTPUTS = "Check the stop outputs and their wiring. Then reset, and run a test stop."
CHECK_LAG = (
    "Check the load on the sender, the network and the gateway. If the sender only paused its "
    "clock, accept the new clock. Then reset."
)
CLEAR_THE_CELL = "See that the cell is clear. Then reset."


class Cause(IntEnum):
    """Why an event is open. Each has at most one. Checkpoints store the numbers: append only.

    Attributes:
        advice: what the operator should do.
    """

    _value_: int
    kind: EventKind
    effect: Effect
    clears: Clears
    advice: str

    def __new__(cls, number: int, *row: object) -> "Cause":
        cause = int.__new__(cls, number)
        cause._value_ = number
        cause.kind, cause.effect, cause.clears, cause.advice = row  # type: ignore[assignment]
        return cause

    CONTACT = 0, TOUCH, NOTED, BY_CHECK, FREE_THE_ARM
    COLLISION = 1, HIT, STOPS, BY_CHECK, FREE_THE_ARM
    PAYLOAD = 2, LOAD, STOPS, BY_CHECK, "Look at the tool. Adopt the load or remove it, then reset."
    PEAK_TORQUE = 3, LIMIT, STOPS, IN_TIME, LIGHTEN
    CONTINUOUS_TORQUE = 4, LIMIT, STOPS, IN_TIME, LIGHTEN
    NON_FINITE = 5, FAULT, STOPS, IN_TIME, CHECK_SOURCE
    GAP = 6, FAULT, BARS, IN_TIME, CHECK_SOURCE
    TIME_BACKWARDS = 7, FAULT, BARS, IN_TIME, CHECK_CLOCK
    CLOCK_STUCK = 8, FAULT, BARS, IN_TIME, CHECK_CLOCK
    FROZEN_JOINT = 9, FAULT, BARS, IN_TIME, CHECK_JOINT
    ENCODER_JUMP = 10, FAULT, BARS, IN_TIME, CHECK_JOINT
    TORQUE_LOSS = 11, FAULT, STOPS, IN_TIME, CHECK_JOINT
    STOP_OUTPUT = 12, FAULT, STOPS, IN_TIME, CHECK_OUTPUTS
    SOURCE = 13, FAULT, BARS, IN_TIME, CHECK_SOURCE
    BACKLOG = 14, FAULT, BARS, IN_TIME, CHECK_LAG
    DRIVE = 15, FAULT, STOPS, IN_TIME, CHECK_ROBOT
    NO_HALT = 16, FAULT, STOPS, IN_TIME, CHECK_OUTPUTS
    UNPOWERED_MOTION = 17, FAULT, STOPS, IN_TIME, "Check the brakes, and turn the drives on."
    DRIVES_LIMP = 18, FAULT, BARS, AT_ONCE, CHECK_ROBOT
    RESTART = 19, FAULT, BARS, AT_ONCE, CLEAR_THE_CELL
    TEST_STOP = 20, FAULT, BARS, AT_ONCE, CLEAR_THE_CELL
    MANUAL_STOP = 21, FAULT, BARS, AT_ONCE, CLEAR_THE_CELL
    FORCE_LIMIT = 22, HIT, STOPS, IN_TIME, FREE_THE_ARM
    WRIST_SENSOR = 23, FAULT, STOPS, IN_TIME, "Check the wrist sensor's cable, zero and mounting."
    BLIND = 24, FAULT, STOPS, IN_TIME, "Check the source's torques and its drives' signal."
    STUCK_TORQUE = 25, FAULT, STOPS, IN_TIME, CHECK_JOINT
    NO_OUTPUT = 26, FAULT, BARS, IN_TIME, CHECK_OUTPUTS
    EMPTY_PICK = 27, LOAD, STOPS, AT_ONCE, "Check the gripper and the supply of parts. Then reset."
    PART_LOST = 28, LOAD, STOPS, AT_ONCE, "Find the part, and see that nobody is hurt. Then reset."
    EXTRA_PART = 29, LOAD, STOPS, AT_ONCE, "Look at what the gripper holds. Then reset."
    SIGNAL = 30, FAULT, STOPS, IN_TIME, "Correct what the robot's program sends. Then reset."
    GUIDED_TOO_FAST = 31, FAULT, STOPS, IN_TIME, "Reset, and guide the arm more slowly."
    NOT_GUIDED = 32, FAULT, STOPS, IN_TIME, "End the guiding signal or profile. Then reset."


def mask(causes: Iterable[Cause]) -> int:
    """Return a set of causes as compiled code holds it: one bit for each."""
    return sum(1 << cause for cause in causes)


CAUSES = len(Cause)
BY_NUMBER = tuple(Cause)
BY_NAME = {cause.name.lower(): cause for cause in Cause}
STOPPING = mask(cause for cause in Cause if cause.effect is not NOTED)
BARS_RECOVERY = mask(cause for cause in Cause if cause.effect is BARS)
CLEARS_IN_TIME = mask(cause for cause in Cause if cause.clears is IN_TIME)
CLEARS_AT_ONCE = mask(cause for cause in Cause if cause.clears is AT_ONCE)
