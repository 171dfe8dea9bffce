"""Routes for what a calibration allows in newtons, and for removing its taught places."""

import asyncio
import math
from typing import Annotated

import numpy as np
from fastapi import APIRouter, HTTPException, Query

from torquewatch.api.http import schemas
from torquewatch.api.http.calibration import About, Replaces, take_up
from torquewatch.api.http.common import Service, Who, problems, refusals_on_record, writing
from torquewatch.api.http.history import EventId, stored_event
from torquewatch.api.parts import Parts
from torquewatch.api.store.events import StoredEvent
from torquewatch.config.calibration import Calibration
from torquewatch.config.calibration_taught import forget, taught_of
from torquewatch.config.calibration_work import LearnedWork, Taught
from torquewatch.errors import InputError
from torquewatch.link import OTHER_CALIBRATION
from torquewatch.records import NoticeKind

# A place has the time at which its stop came in a replay, which may be this far from the event's.
SAME_STOP_S = 0.3
# Of a run's name, this much is in the names of its recordings.
RUN_IN_NAME = 6

router = APIRouter(prefix="/v1", tags=["calibration"])


class PlaceForce(schemas.View):
    name: str
    """Such as "press" or "taught place 1"."""
    number: int | None
    """Null unless it was taught."""
    tool_m: list[float]
    force_n: float
    """How much more a push like the expected one takes there."""


class Sensitivity(schemas.View):
    """What stops the arm at a typical moment of its work, at a scale of 1."""

    checksum: str
    sudden_n: float
    """A sudden push on the tool."""
    steady_n: float
    """A slow squeeze on the tool."""
    places: list[PlaceForce]
    """Those at which a force is allowed."""


class PlaceOfEvent(PlaceForce):
    is_its_own: bool
    """True if it was taught from this event. Otherwise it only lies where the event was."""


class PlacesOfEvent(schemas.View):
    checksum: str | None
    """Of the calibration in force."""
    places: list[PlaceOfEvent]


async def _calibration(parts: Parts, checksum: str | None) -> Calibration:
    try:
        return await asyncio.to_thread(parts.calibrations.__getitem__, checksum or "")
    except InputError as error:
        raise HTTPException(404, "There is no such calibration at hand.") from error


def _force_of(place: Taught) -> PlaceForce:
    name, tool_m = f"taught place {place.number}", list(place.region.tip_m)
    return PlaceForce(name=name, number=place.number, tool_m=tool_m, force_n=place.force_n)


def _lies_at(place: Taught, stored: StoredEvent) -> bool:
    q = np.array(stored.event.q or (), dtype=float)
    if len(q) != len(place.region.centre):
        return False
    apart = np.abs((q - place.region.centre + np.pi) % (2 * np.pi) - np.pi)
    return bool((apart <= place.region.reach).all())


def places_of(stored: StoredEvent, taught: list[Taught]) -> list[PlaceOfEvent]:
    """One stop may have made several places, and a later one may have taken them in."""
    then = [one for one in taught if abs(one.t_s - stored.event.start_s) <= SAME_STOP_S]
    # Each run's clock may begin at 0, and a recording that was downloaded has another name.
    run = f"-{stored.run[:RUN_IN_NAME]}-"
    sources = {one.recording for one in then if run in one.recording or _lies_at(one, stored)}
    own = [one for one in then if one.recording in sources]
    return [
        PlaceOfEvent(**dict(_force_of(one)), is_its_own=one in own)
        for one in taught
        if one in own or _lies_at(one, stored)
    ]


@router.get("/sensitivity", responses=problems(404, 422))
async def get_sensitivity(
    parts: Service,
    calibration: Annotated[
        str | None, Query(max_length=64, description="A checksum. By default, the one in force.")
    ] = None,
) -> Sensitivity:
    """What a calibration allows in newtons, so that it can be compared before it is taken up."""
    found = await _calibration(parts, calibration or parts.calibration.checksum)
    work, usual = found.work or LearnedWork(), found.report.sensitivity
    stations = [("press", one.region, math.hypot(*one.usual_n)) for one in work.presses]
    stations += [(one.kind, one.region, one.force_n) for one in work.efforts or ()]
    places = [
        PlaceForce(name=name, number=None, tool_m=list(region.tip_m), force_n=force_n)
        for name, region, force_n in stations
    ]
    return Sensitivity(
        checksum=found.checksum,
        sudden_n=usual.sudden_at_tool_n,
        steady_n=usual.steady_at_tool_n,
        places=[*places, *map(_force_of, work.taught)],
    )


@router.get("/events/{event_id}/taught", responses=problems(404, 422, 503))
async def get_taught_places(parts: Service, event_id: EventId) -> PlacesOfEvent:
    """The taught places in force that were taught from this event, or lie where it was."""
    stored, checksum = await stored_event(parts, event_id), parts.calibration.checksum
    taught = taught_of(await _calibration(parts, checksum)) if checksum else []
    return PlacesOfEvent(checksum=checksum, places=places_of(stored, taught))


@router.delete("/calibration/taught", **writing(404, 409, 412, 507))
async def remove_taught_places(
    parts: Service,
    who: Who,
    number: Annotated[list[int], Query(max_length=100, description="Once for each place.")],
    replaces: Replaces = None,
    event: About = None,
) -> schemas.Robot:
    """Take up the calibration in force without these places, while stopped or in shadow mode."""
    async with refusals_on_record(parts, who, NoticeKind.CALIBRATION, event):
        checksum = parts.calibration.checksum
        if replaces not in (None, checksum):
            raise HTTPException(412, OTHER_CALIBRATION)
        try:
            without = forget(await _calibration(parts, checksum), number)
        except InputError as error:
            raise HTTPException(404, f"{error.cause.capitalize()}. {error.remedy}.") from error
    return await take_up(parts, without, who, checksum, event)
