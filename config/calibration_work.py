"""What a calibration knows of the work: the stations that it found, and what it was taught."""

from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from torquewatch.config.calibration_parts import Part, Sizes, Values
from torquewatch.config.settings import ForceBounds, Mass, Vector


class Region(Part, frozen=True, kw_only=True):
    """A box of joint positions, and where the tip link is at its centre, along the base's axes."""

    centre: Values
    reach: Sizes
    tip_m: Vector


class Station(Part, frozen=True, kw_only=True):
    """A place where the same thing happened on `seen` of the arm's `visits`."""

    region: Region
    seen: int
    visits: int


class LoadBounds(Part, frozen=True, kw_only=True):
    """By how much a load may differ from the model's.

    Each is a mass [kg], and a first moment along the last link's axes [kg m].
    """

    low: Annotated[Values, Meta(min_length=4, max_length=4)]
    high: Annotated[Values, Meta(min_length=4, max_length=4)]


class LoadStation(Station, frozen=True, kw_only=True):
    before_kg: Mass
    after_kg: Mass
    # The load need not change here, as it often did not.
    optional: bool = msgspec.field(name="either")
    varies: LoadBounds | UnsetType = UNSET  # The load after it.


class PressStation(Station, frozen=True, kw_only=True):
    """Only older calibrations have these.

    Forces are those on the tool, at `at_m` and along the tip link's axes.
    """

    at_m: Vector
    usual_n: Vector
    expect_n: ForceBounds


class Cell(Part, frozen=True, kw_only=True, omit_defaults=True):
    """What is expected near one state. It has `torques`, `floors`, or only marks the path.

    Attributes:
        heading: the direction of travel, in joint positions.
        torques: each is allowed by an amount between its `low` and its `high`.
        floors: for each band, the least contact threshold of each joint.
        at_rest: those count only while the arm all but stands.
    """

    q: Values
    heading: Values
    seen: int = 0
    visits: int = 0
    torques: Annotated[list[Values], Meta(max_length=3)] = msgspec.field(default_factory=list)
    low: Values = msgspec.field(default_factory=list)
    high: Values = msgspec.field(default_factory=list)
    floors: list[Sizes] = msgspec.field(default_factory=list)
    at_rest: bool = False


class Effort(Station, frozen=True, kw_only=True):
    """A stretch of the path on which something recurs.

    Attributes:
        usual_n: the force on the tool where it is greatest, along the tip link's axes.
        force_n: the most that its cells allow.
    """

    kind: Literal["press", "process", "slight force"]
    usual_n: Vector
    force_n: float
    cells: list[Cell]


class Taught(Part, frozen=True, kw_only=True, omit_defaults=True):
    """A false stop that is allowed for by its `cells`, which lie within its `region`.

    Older calibrations have one set of columns for the whole region, as a `Cell` has them.

    Attributes:
        force_n: the least force that the allowed torques amount to.
    """

    number: int
    recording: str
    t_s: float
    region: Region
    heading: Values = msgspec.field(default_factory=list)
    torques: Annotated[list[Values], Meta(max_length=3)] = msgspec.field(default_factory=list)
    low: Values = msgspec.field(default_factory=list)
    high: Values = msgspec.field(default_factory=list)
    force_n: float
    cells: list[Cell] = msgspec.field(default_factory=list)


Known = LoadStation | PressStation | Effort | Taught


class LearnedWork(Part, frozen=True, kw_only=True):
    """Loads count from the lightest that was seen, and have their centre at `centre_m`."""

    centre_m: Vector = (0.0, 0.0, 0.0)
    loads: list[LoadStation] = msgspec.field(default_factory=list)
    presses: list[PressStation] = msgspec.field(default_factory=list)
    taught: list[Taught] = msgspec.field(default_factory=list)
    efforts: list[Effort] | UnsetType = UNSET
    floors: list[Cell] | UnsetType = UNSET
    path: list[Cell] | UnsetType = UNSET
    # How far a load that the program signals is from the true one.
    signalled: LoadBounds | UnsetType = UNSET

    @property
    def stations(self) -> list[LoadStation | PressStation | Effort]:
        return [*self.loads, *self.presses, *(self.efforts or ())]

    @property
    def levels_kg(self) -> list[float]:
        return sorted({0.0} | {kg for one in self.loads for kg in (one.before_kg, one.after_kg)})
