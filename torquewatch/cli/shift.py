"""What `torquewatch status` prints: how the watcher stands, and the summary of its run."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from torquewatch.config.calibration import Calibration
from torquewatch.link import CalibrationFacts, Status
from torquewatch.records import StoppingForces
from torquewatch.wording import OFF_THE_PATH, median_and_worst, not_ready

SHOWN_PLACES = 5
SHOWN_CALLS = 3
STANDINGS = {True: "Lasts: ", False: "Cleared: ", None: ""}
# Less adaptation than this is not worth a line.
NOTABLE_SHARE = 0.01


def status_lines(status: Status) -> Iterator[str]:
    yield status.summary
    for cause in status.causes:
        yield f"{STANDINGS[cause.lasts]}{cause.event.message}"
    yield from filter(None, (status.trouble, status.advice))
    yield from filter(None, (status.stopping_force.sentence, status.stopping_force.warning))
    if status.station:
        yield f"At the {status.station.title}. {status.station.allows}"
    if status.off_the_path:
        yield OFF_THE_PATH
    if status.held_kg:
        yield f"The tool holds {status.held_kg:.2f} kg more than its declared load."
    if status.calibration.not_ready:
        yield not_ready(status.calibration.not_ready)
    shares = status.friction_shares.items()
    if adapted := [f"{name} {share:+.0%}" for name, share in shares if abs(share) >= NOTABLE_SHARE]:
        yield (
            f"Friction has adapted since calibration, within {status.friction_bound:.0%}: "
            f"{', '.join(adapted)}."
        )


def bound_lines(facts: CalibrationFacts, calibration: Calibration | None) -> Iterator[str]:
    """Say how the ceilings bear on a calibration that has just been taken up."""
    ceilings, wanted_nm = facts.ceilings, (calibration.peak_nm if calibration else None) or {}
    if wider := [name for name, factor in ceilings.widening.items() if factor > 1]:
        scales = ", ".join(f"{name} {ceilings.joints[name].scale:g}" for name in wider)
        yield (
            "In places it is wider than the one that this run started with, "
            f"so these scales are now the most: {scales}."
        )
    for name, joint in facts.configured.joints.items():
        if joint.peak_nm and wanted_nm.get(name, 0.0) > joint.peak_nm:
            yield (
                f"The peak limit of {name} stays at its ceiling of {joint.peak_nm:g}, "
                f"below this calibration's {wanted_nm[name]:g}."
            )


def shift_lines(shift: dict[str, Any]) -> Iterator[str]:
    """`shift` is what `GET /v1/shift` gives."""
    count, stops, places = shift["stop_count"], shift["stops"], shift["places"]
    made = "would have made" if shift["shadow"] else "made"
    yield (
        f"Watched for {shift['watched_h']:.2f} h since {_when(shift['began'])}. "
        f"It {made} {count or 'no'} stop{'' if count == 1 else 's'}."
    )
    by_place = Counter(stop["place"] for stop in stops).most_common(SHOWN_PLACES)
    for place, here in by_place:
        causes = Counter(stop["cause"] for stop in stops if stop["place"] == place)
        named = ", ".join(f"{times} {cause}" for cause, times in causes.most_common())
        yield f"  {here} {_where(places, place)}: {named}"
    if rest := count - sum(here for _, here in by_place):
        yield f"  {rest} more"
    if shift["close_calls"]:
        yield "Closest calls:"
    for call in shift["close_calls"][:SHOWN_CALLS]:
        yield (
            f"  {call['nearness']:.0%} of a stop on {call['joint']}, "
            f"{_where(places, call['place'])}, at {_when(call['time'])}"
        )
    if forces := shift["stopping_force_n"] and StoppingForces(**shift["stopping_force_n"]):
        yield from filter(None, (median_and_worst(forces), forces.warning))
    if readiness := shift["readiness"]:
        yield f"{'Ready' if readiness['ready'] else 'Not ready'} to go live. {readiness['reason']}"


def _where(places: list[dict[str, Any]], index: int | None) -> str:
    if index is None:
        return "at an unknown place"
    (x, y, z), station = places[index]["tool_m"], places[index].get("station")
    tool = f"with the tool at x {x:.2f}, y {y:.2f}, z {z:.2f} m"
    return f"{tool} ({station})" if station else tool


def _when(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M:%S}"
