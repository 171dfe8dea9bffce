"""Routes for events, their recordings, and the audit trail."""

import asyncio
import itertools
import math
import pathlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

import msgspec
import numpy as np
from fastapi import APIRouter, Depends, HTTPException, Path, Query, Response
from fastapi.responses import FileResponse
from pydantic import AwareDatetime

from torquewatch.api.http import schemas
from torquewatch.api.http.common import Service, Who, problems, refusals_on_record, writing
from torquewatch.api.link.live import Point, point_of
from torquewatch.api.parts import Parts
from torquewatch.api.store import events
from torquewatch.api.store.events import LAST_ID, MarkChangedError, Page, StoredEvent
from torquewatch.config.settings import parse_settings
from torquewatch.errors import InputError
from torquewatch.hardware.logs.mcap_reader import McapLog
from torquewatch.records import Event, EventKind

PLOT_POINTS = 1000
MCAP = "application/octet-stream"
EventId = Annotated[int, Path(ge=1, le=LAST_ID)]
PageSize = Annotated[int, Query(ge=1, le=1000)]
Before = Annotated[int | None, Query(ge=1, le=LAST_ID, description="Only ids below this one.")]
After = Annotated[int | None, Query(ge=0, le=LAST_ID, description="Only ids above, oldest first.")]
Since = Annotated[AwareDatetime | None, Query(description="Only from this time on.")]
Until = Annotated[AwareDatetime | None, Query(description="Only before this time.")]

router = APIRouter(prefix="/v1", tags=["history"], responses=problems(422, 503))
# Each plot holds a whole recording in memory.
_plotting = asyncio.Lock()


async def _page(
    limit: PageSize = 50,
    before: Before = None,
    after: After = None,
    since: Since = None,
    until: Until = None,
) -> Page:
    since_s, until_s = (time.timestamp() if time else None for time in (since, until))
    return Page(limit, before, after, since_s, until_s)


Wanted = Annotated[Page, Depends(_page)]


def _and_one_more(page: Page) -> Page:
    """That one tells whether there is a next page."""
    return replace(page, limit=page.limit + 1)


def _found(stored: StoredEvent | None) -> StoredEvent:
    if stored is None:
        raise HTTPException(404, "There is no such event.")
    return stored


async def stored_event(parts: Parts, event_id: int) -> StoredEvent:
    return _found(await parts.database.run(events.find, event_id))


async def recording_of(parts: Parts, event_id: int) -> tuple[StoredEvent, pathlib.Path]:
    stored = await stored_event(parts, event_id)
    folder = parts.black_box.folder
    if not stored.recording or not (folder / stored.recording).is_file():
        raise HTTPException(404, "It has no recording yet, or that has made way for newer ones.")
    return stored, folder / stored.recording


def _with_figures_of(event: Event, point: Point, joints: Sequence[str]) -> None:
    """The trace follows the band that is nearest, which need not be the one that decided."""
    predicted, measured = event.predicted_nm, event.measured_nm
    is_same_arm = len(joints) == len(point["measured"]) and event.joint in joints
    if is_same_arm and predicted is not None and measured is not None:
        j = joints.index(event.joint)
        point["predicted"][j], point["measured"][j] = predicted, measured
        point["residual"][j] = predicted - measured
        if event.cause in ("collision", "contact") and event.threshold_nm is not None:
            point["threshold"][j] = event.threshold_nm


def _plot(path: pathlib.Path, event: Event, joints: Sequence[str]) -> bytes:
    """The predicted torque is the measured one and the residual, as it is in an event."""
    with McapLog(path) as log:
        t, trace = log.trace()
        settings = parse_settings(log.setup.get("settings", "{}"), log.name)
    trace = trace._replace(predicted=trace.measured + trace.residual)
    size, points = math.ceil(len(t) / PLOT_POINTS) or 1, []
    # The sample that decided is a point of its own.
    deciding = np.flatnonzero(t == event.start_s)[:1].tolist()
    edges = {*range(0, len(t), size), len(t), *deciding, *(row + 1 for row in deciding)}
    latest_s = -math.inf
    for first, end in itertools.pairwise(sorted(edges)):
        # A plot needs a time that rises, whatever the samples' own did.
        if latest_s < (at_s := float(t[end - 1]) - event.start_s):
            latest_s = at_s
            points.append(point_of(round(at_s, 5), trace, slice(first, end)))
            if first in deciding:
                _with_figures_of(event, points[-1], joints)
    has_ceiling = any(point["stopping_force_n"] for point in points)
    ceiling_n = settings.detection.ceiling_n if has_ceiling else None
    return msgspec.json.encode({"points": points, "ceiling_n": ceiling_n})


@router.get("/events")
async def list_events(
    parts: Service,
    page: Wanted,
    kind: EventKind | None = None,
    verdict: Literal[schemas.Verdict, "none"] | None = None,
) -> schemas.EventPage:
    """A page of events, newest first."""
    found = await parts.database.run(events.page, _and_one_more(page), kind, verdict)
    limit = page.limit
    return schemas.EventPage(
        events=list(map(schemas.EventView.of, found[:limit])),
        next=found[limit - 1].id if len(found) > limit else None,
    )


@router.get("/events/{event_id}", responses=problems(404))
async def get_event(parts: Service, event_id: EventId) -> schemas.EventView:
    """One event."""
    return schemas.EventView.of(await stored_event(parts, event_id))


@router.put("/events/{event_id}/verdict", **writing(404, 412))
async def judge_event(
    parts: Service, who: Who, event_id: EventId, body: schemas.Judgement
) -> schemas.EventView:
    """Mark an event real or false. This changes nothing in detection."""
    old = (body.replaces.verdict, body.replaces.note) if body.replaces else None
    async with refusals_on_record(parts, who, "verdict", event_id):
        try:
            stored = await parts.database.run(
                events.judge, event_id, body.verdict, body.note, who, old
            )
        except MarkChangedError as error:
            raise HTTPException(412, "Someone else has marked it since. Read it again.") from error
    parts.event_writer.changes += 1
    return schemas.EventView.of(_found(stored))


@router.get(
    "/events/{event_id}/recording",
    response_class=Response,
    responses={200: {"content": {MCAP: {}}}, **problems(404)},
)
async def get_recording(parts: Service, event_id: EventId) -> Response:
    """The seconds around the event as MCAP, which `torquewatch replay` decides alike."""
    _, path = await recording_of(parts, event_id)
    return FileResponse(path, media_type=MCAP, filename=path.name)


@router.get("/events/{event_id}/plot", response_model=schemas.Plot, responses=problems(404))
async def get_plot(parts: Service, event_id: EventId) -> Response:
    """What the watcher made of those seconds, thinned with no peak lost."""
    async with _plotting:
        stored, path = await recording_of(parts, event_id)
        try:
            plot = await asyncio.to_thread(_plot, path, stored.event, parts.info.arm.joints)
        except (InputError, msgspec.DecodeError, ValueError) as error:
            cause = error.cause if isinstance(error, InputError) else error
            raise HTTPException(404, f"Its recording cannot be read: {cause}.") from error
    return Response(plot, media_type="application/json")


@router.get("/audit")
async def list_actions(
    parts: Service,
    page: Wanted,
    kind: Annotated[str | None, Query(max_length=64)] = None,
    event: Annotated[int | None, Query(ge=1, le=LAST_ID, description="Its id.")] = None,
) -> schemas.AuditPage:
    """Each command and change, newest first, with who asked and what it was before and after."""
    rows = await parts.database.run(events.actions, _and_one_more(page), kind, event)
    limit = page.limit
    return schemas.AuditPage(
        actions=[schemas.ActionView(time=schemas.moment(r["wall_s"]), **r) for r in rows[:limit]],
        next=rows[limit - 1]["id"] if len(rows) > limit else None,
    )
