"""What the service asks `torquewatch.whatif`, and the answers. Calibrations are packed."""

from msgspec import Struct

from torquewatch.link import Allowance
from torquewatch.records import Event, ThresholdSet


class UnderThresholds(Struct):
    recording: str
    thresholds: ThresholdSet


class UnderCalibration(Struct):
    recording: str
    calibration: str


class Teach(Struct):
    """`at_s` is the time of the false stop, on the recording's clock."""

    recording: str
    calibration: str
    at_s: float


Question = UnderThresholds | UnderCalibration | Teach


class Replayed(Struct):
    """
    Attributes:
        stops: those that thresholds decide, under what was asked about.
        as_it_ran: the same for the recording as it is, with its touches too.
        left_open: the stops that last at its end, and did not as it ran. They may be older than it.
    """

    stops: list[Event]
    as_it_ran: list[Event]
    left_open: list[Event]


class Proposal(Struct):
    """
    Attributes:
        calibration: the taught one.
        places: the new places, each with the force [N] that it allows.
    """

    calibration: str
    places: list[tuple[Allowance, float]]
    warnings: list[str]


class NoAnswer(Struct):
    reason: str
