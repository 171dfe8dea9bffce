"""The work's places, in words for people."""

import math

from torquewatch import wording
from torquewatch.config.calibration_report import SeenInProfile
from torquewatch.config.calibration_work import Effort, Known, LoadStation, PressStation, Region
from torquewatch.config.settings import ForceBounds
from torquewatch.monitor.kernel.allow.places import OFF_THE_PATH
from torquewatch.records import Array

# A force within this angle of a station's, as a cosine, and this share of its size, is like it.
ALIKE, LEAST_SHARE = 0.85, 0.3
STATIONS_FOUND = (
    "These stations were found, and will not stop the arm. Check that each is a part of the work. "
    "Places are those of the tip link, and forces are along its axes."
)


def where(region: Region) -> str:
    return "({:.2f}, {:.2f}, {:.2f}) m".format(*(round(value, 2) + 0.0 for value in region.tip_m))


def bounds_in_words(bounds: ForceBounds, *, is_moment: bool = False) -> str:
    axes = zip("xyz", (bounds.x, bounds.y, bounds.z), strict=True)
    form = "{:.1f} to {:.1f} Nm about {}" if is_moment else "{:.0f} to {:.0f} N along {}"
    return ", ".join(form.format(low, high, axis) for axis, (low, high) in axes)


def seen_in_words(seen: SeenInProfile) -> str:
    return (
        f"In {seen.seconds:.0f} s of the profile {seen.name}, the tool felt "
        f"{bounds_in_words(seen.force_n)}, and {bounds_in_words(seen.moment_nm, is_moment=True)}. "
        "Give its expect_n and expect_nm about a third more."
    )


def kind_of(known: Known) -> str:
    if isinstance(known, LoadStation):
        more_kg = known.after_kg - known.before_kg
        return "pick" if more_kg > 0 else "drop" if more_kg < 0 else "change of load"
    if isinstance(known, Effort):
        return known.kind
    return "press" if isinstance(known, PressStation) else f"taught place {known.number}"


def title(known: Known) -> str:
    return f"{kind_of(known)} at {where(known.region)}"


def allowance(known: Known) -> str:
    """Say what a place allows."""
    if isinstance(known, LoadStation):
        verb = "may change" if known.optional else "changes"
        text = f"The load {verb} from {known.before_kg:.2f} to {known.after_kg:.2f} kg"
        if known.varies and known.varies.high[0]:
            text += f", give or take {known.varies.high[0]:.2f} kg"
        if known.varies and any(known.varies.low[1:] + known.varies.high[1:]):
            text += ", and its centre is weighed each time"
        return f"{text}."
    if isinstance(known, Effort):
        return f"It recurs here with up to {known.force_n:.0f} N, which is allowed."
    if isinstance(known, PressStation):
        return (
            f"The tool presses with about {math.hypot(*known.usual_n):.0f} N, and may feel "
            f"{bounds_in_words(known.expect_n)}."
        )
    way = "one way" if known.cells or any(known.heading) else "either way"
    return f"A force of up to {known.force_n:.0f} N is allowed, while the arm travels {way}."


def in_words(station: LoadStation | PressStation | Effort) -> str:
    seen = f"seen on {station.seen} of {station.visits} visits"
    return f"A {title(station)}, {seen}. {allowance(station)}"


def remark_on_force(places: list[Known], current: int, tool_force_n: Array) -> str:
    """Say how a collision stands to the work. The force is along the tip link's axes."""
    if 0 < current <= len(places):
        return f"That is beyond what the {title(places[current - 1])} allows."
    for press in (
        known
        for known in places
        if isinstance(known, PressStation | Effort) and kind_of(known) == "press"
    ):
        along, usual = tool_force_n @ press.usual_n, math.hypot(*press.usual_n)
        if along > usual * max(ALIKE * math.hypot(*tool_force_n), LEAST_SHARE * usual):
            return f"It feels like the {title(press)}, but in the wrong place."
    return wording.OFF_THE_PATH if current == OFF_THE_PATH else ""
