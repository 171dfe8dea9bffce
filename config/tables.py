"""The settings that say how to read a log, where its content leaves that open."""

from typing import Annotated, Literal

from msgspec import Meta

from torquewatch.config.section import Section


class LogSettings(Section, frozen=True, kw_only=True):
    """A column is its name in the header, or its number from 1.

    `time` may be two columns: seconds, and nanoseconds. `payload_kg` and `profile` may be false,
    for a log whose column of that name means something else. `rate_hz` stands in for a clock.
    """

    time: int | str | tuple[int | str, int | str] | None = None
    position: tuple[int | str, ...] = ()
    velocity: tuple[int | str, ...] = ()
    torque: tuple[int | str, ...] = ()
    wrench: tuple[int | str, ...] = ()
    contact: int | str | None = None
    payload_kg: bool | int | str = True
    profile: bool | int | str = True
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    angle_unit: Literal["rad", "deg"] | None = None
    separator: Literal[",", ";", "\t", "|", " "] | None = None
    decimal_mark: Literal[".", ","] | None = None
    topic: str | None = None
    sheet: str | None = None
    rate_hz: Annotated[float, Meta(ge=0.1, le=1e5)] | None = None
