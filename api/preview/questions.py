"""What the service asks `torquewatch.whatif`, and the answers. Calibrations are packed."""

from msgspec import Struct

from torquewatch.config.settings import Settings
from torquewatch.link import Allowance
from torquewatch.records import Bounds, Event, ThresholdSet


class Conditions(Struct):
    """All that decides in a replay: what is in force, with the change that is asked about."""

    settings: Settings
    calibration: str | None
    bounds: Bounds
    thresholds: ThresholdSet


class Replay(Struct):
    """`without_profile` leaves out every profile, also from how the recording ran."""

    recording: str
    conditions: Conditions
    without_profile: bool = False


class Teach(Struct):
    """`at_s` is the time of the false stop, on the recording's clock."""

    recording: str
    conditions: Conditions
    at_s: float


Question = Replay | Teach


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
