"""Routes that replay black boxes to tell what a change would do. They change nothing."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import Annotated

import msgspec
from fastapi import APIRouter, HTTPException, Query

from torquewatch.api.http.common import Service, writing
from torquewatch.api.http.history import EventId, recording_of
from torquewatch.api.http.schemas import Allowance, EventView, Thresholds, View
from torquewatch.api.http.thresholds import within_ceilings
from torquewatch.api.parts import Parts
from torquewatch.api.preview import judging as preview
from torquewatch.api.preview.questions import (
    Conditions,
    NoAnswer,
    Proposal,
    Replay,
    Replayed,
    Teach,
)
from torquewatch.api.store import events
from torquewatch.api.store.events import StoredEvent
from torquewatch.config.calibration_packing import unpack_calibration
from torquewatch.errors import InputError
from torquewatch.records import Bounds, EventKind

LISTED_LEFT_OUT = 20
TEACHABLE = ("collision", "contact")
Recordings = Annotated[int, Query(ge=1, le=500, description="How many of the newest to replay.")]

router = APIRouter(prefix="/v1", tags=["thresholds"])


class ForecastView(View):
    event: EventView
    fate: preview.Fate
    """Whether the stop stays or vanishes, or a touch appears as a new one."""
    delay_s: float | None
    """How much later a stop that stays would come. Negative is earlier."""
    reason: str | None
    """Why the fate is unknown."""


class LeftOut(View):
    """Stops that were not replayed: they have no recording, or are older than those that were."""

    count: int
    newest: list[EventView]
    """At most 20."""


class NewStop(View):
    """A stop in a recording, at a time at which nothing touched the arm."""

    near: EventView
    """An event of that recording."""
    message: str


class Preview(View):
    forecasts: list[ForecastView]
    left_out: LeftOut
    new_stops: list[NewStop]
    at_once: list[str] | None
    """The new stops that the last few seconds would have had. Null if they cannot be replayed.

    Under a profile, they are judged without it too, since it will end.
    """
    once_profile_ends: bool
    """True if those stops would come only when the profile that is in force has ended."""


class TaughtPlace(Allowance):
    force_n: float
    """What it costs: a push this large goes unseen there, if it is like the taught one."""


class Teaching(View):
    calibration: str
    """The text of the taught calibration's file, for PUT /v1/calibration."""
    checksum: str
    replaces: str
    """The checksum of the calibration that was taught."""
    places: list[TaughtPlace]
    warnings: list[str]
    forecasts: list[ForecastView]
    """For the stops that are marked real."""
    left_out: LeftOut


@router.post("/thresholds/preview", **writing(429))
async def preview_thresholds(
    parts: Service, body: Thresholds, recordings: Recordings = 30
) -> Preview:
    """Replay saved events and the last few seconds under these thresholds, and change nothing.

    The calibration and the settings are those in force, whichever a recording was made under.
    The recorded arm did stop, so a force that would have gone on rising is not in the data.
    """
    thresholds, stopping = within_ceilings(parts, body), _stopping_kinds(parts)
    conditions = msgspec.structs.replace(_in_force(parts), thresholds=thresholds)
    async with _turn(parts):
        at_once, once_profile_ends = await _at_once(parts, conditions)
        kinds = [*stopping, EventKind.CONTACT]
        saved = await parts.database.run(events.recorded, kinds, recordings)
        replays = await _replays(parts, saved, conditions)
    # A recording is named by its stop, if it has one.
    stops_last = sorted(saved, key=lambda one: one.event.kind in stopping)
    near = {one.recording: one for one in stops_last}
    return Preview(
        forecasts=_forecasts(saved, replays, stopping),
        left_out=await _left_out(parts, saved, None),
        new_stops=[
            NewStop(near=EventView.of(near[name]), message=stop.message)
            for name, replayed in replays.items()
            if isinstance(replayed, Replayed)
            for stop in preview.unprovoked_stops(replayed)[:1]
        ],
        at_once=at_once,
        once_profile_ends=once_profile_ends,
    )


@router.post("/events/{event_id}/teach", **writing(404, 409, 429))
async def teach_event(parts: Service, event_id: EventId, recordings: Recordings = 30) -> Teaching:
    """Work out a calibration that allows for a stop marked false, and change nothing."""
    stored, path = await recording_of(parts, event_id)
    if stored.event.cause not in TEACHABLE:
        raise HTTPException(409, "Only a collision can be taught away. Mend this stop's cause.")
    if stored.verdict != "false":
        raise HTTPException(409, "Mark it false first. Only a false stop is taught away.")
    if (in_force := parts.calibration.checksum) is None:
        raise HTTPException(409, "There is no calibration to teach. Calibrate first.")
    conditions = _in_force(parts)
    async with _turn(parts):
        proposal = await parts.worker.ask(
            Teach(str(path), conditions, stored.event.start_s), Proposal
        )
        if isinstance(proposal, NoAnswer):
            raise HTTPException(409, proposal.reason)
        if not proposal.places:
            raise HTTPException(409, "The calibration in force does not stop the arm for this.")
        stopping, text = _stopping_kinds(parts), proposal.calibration
        real = await parts.database.run(events.recorded, stopping, recordings, "real")
        replays = await _replays(parts, real, msgspec.structs.replace(conditions, calibration=text))
    taught = await asyncio.to_thread(unpack_calibration, text)
    return Teaching(
        calibration=taught.signed().decode(),
        checksum=taught.checksum,
        replaces=in_force,
        places=[
            TaughtPlace(**msgspec.structs.asdict(place), force_n=force_n)
            for place, force_n in proposal.places
        ],
        warnings=proposal.warnings,
        forecasts=_forecasts(real, replays, stopping),
        left_out=await _left_out(parts, real, "real"),
    )


@contextlib.asynccontextmanager
async def _turn(parts: Parts) -> AsyncIterator[None]:
    if parts.worker.busy.locked():
        raise HTTPException(429, "Another preview is running. Try again in a moment.")
    async with parts.worker.busy:
        yield


def _stopping_kinds(parts: Parts) -> list[EventKind]:
    return preview.stopping_kinds(contact_stops=parts.info.settings.detection.stop_on_contact)


def _in_force(parts: Parts) -> Conditions:
    facts, status = parts.calibration, parts.downlink.last_status
    try:
        calibration = facts.checksum and parts.calibrations.packed(facts.checksum)
    except InputError as error:
        raise HTTPException(409, "The calibration has only just changed. Try again.") from error
    peak_nm = {name: most.peak_nm for name, most in facts.ceilings.joints.items()}
    bounds = Bounds(facts.ceilings.widening, peak_nm)
    thresholds = status.thresholds if status else facts.configured
    return Conditions(parts.info.settings, calibration, bounds, thresholds)


async def _at_once(parts: Parts, conditions: Conditions) -> tuple[list[str] | None, bool]:
    """Return the sentences of the new stops, and whether a profile holds them all off."""
    profile = (status := parts.downlink.last_status) and status.profile
    stops: list[dict[str, str]] = []
    async with parts.black_box.present() as path:
        for without_profile in (False, True) if profile else (False,):
            question = Replay(str(path), conditions, without_profile)
            replayed = path and await parts.worker.ask(question, Replayed)
            if not isinstance(replayed, Replayed):
                return None, False
            stops.append({stop.cause: stop.message for stop in preview.stops_at_once(replayed)})
    now, then = stops[0], stops[-1]
    later = [f"Without the profile {profile}: {then[cause]}" for cause in then if cause not in now]
    return [*now.values(), *later], bool(later and not now)


async def _replays(
    parts: Parts, saved: Sequence[StoredEvent], conditions: Conditions
) -> preview.Replays:
    folder = parts.black_box.folder
    return {
        name: await parts.worker.ask(Replay(str(folder / name), conditions), Replayed)
        for name in dict.fromkeys(str(one.recording) for one in saved)
    }


def _forecasts(
    saved: Sequence[StoredEvent], replays: preview.Replays, stopping: Sequence[EventKind]
) -> list[ForecastView]:
    return [
        ForecastView.model_validate(vars(one) | {"event": EventView.of(one.stored)})
        for one in preview.forecasts(saved, replays, stopping)
    ]


async def _left_out(parts: Parts, saved: Sequence[StoredEvent], verdict: str | None) -> LeftOut:
    known, kinds = [one.id for one in saved], _stopping_kinds(parts)
    count, newest = await parts.database.run(events.others, kinds, verdict, known, LISTED_LEFT_OUT)
    return LeftOut(count=count, newest=list(map(EventView.of, newest)))
