"""What several routes share."""

import contextlib
from collections.abc import AsyncIterator
from typing import Annotated, Any, Unpack
from urllib.parse import unquote

from fastapi import Depends, Header, HTTPException, Request
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer

from torquewatch.api.http.schemas import Problem
from torquewatch.api.link.downlink import NoAnswerError, Outcome, Terms
from torquewatch.api.parts import Parts
from torquewatch.api.store import events
from torquewatch.api.store.database import StoreError
from torquewatch.link import OTHER_CALIBRATION, OUTDATED, Status
from torquewatch.records import Notice

MAX_NAME = 64
MEANINGS = {
    400: "The body cannot be read.",
    401: "The token is missing or wrong.",
    403: "The request came from another web page.",
    404: "There is no such thing, or no longer.",
    409: "The watcher has refused, and says why.",
    412: "What was to be replaced has changed since it was read.",
    413: "The body is too large.",
    422: "A value is invalid, or beyond its ceiling.",
    429: "Too many are doing this at once.",
    503: "The watcher is silent, or the store cannot be used.",
    507: "The change is in force, but is not stored and may not survive a restart.",
}
# It only describes the token. The guard checks it.
BEARER = HTTPBearer(auto_error=False, scheme_name="token")


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Problem, "description": MEANINGS[status]} for status in statuses}


def writing(*statuses: int, takes_anything: bool = False) -> dict[str, Any]:
    """Return the options of a route that needs the token."""
    checks = [] if takes_anything else [Depends(_refuse_unread)]
    responses = problems(400, 413, 422, 429, 503, *statuses)
    return {"responses": responses, "dependencies": [Depends(BEARER), *checks]}


async def _refuse_unread(request: Request) -> None:
    """What a write would ignore may be a condition, such as its `stop` or what it `replaces`."""
    route: APIRoute = request.scope["route"]
    known = {one.alias for one in route.dependant.query_params}
    if unknown := sorted(request.query_params.keys() - known):
        takes = ", ".join(sorted(known)) or "none"
        raise HTTPException(422, f"{unknown[0]!r} is not a key of this query, which takes {takes}.")
    takes_body = route.body_field or "requestBody" in (route.openapi_extra or {})
    if not takes_body and (await request.body()).strip() not in (b"", b"{}"):
        raise HTTPException(422, "This route takes no body.")


async def _parts(request: Request) -> Parts:
    parts: Parts = request.app.state.parts
    return parts


async def _who(
    request: Request,
    operator: Annotated[
        str, Header(description="A name for the audit trail, percent-encoded. It is not checked.")
    ] = "",
) -> str:
    name = "".join(filter(str.isprintable, unquote(operator)))[:MAX_NAME].strip()
    return f"{name or 'the token'} from {request.client.host if request.client else 'nowhere'}"


Service = Annotated[Parts, Depends(_parts)]
Who = Annotated[str, Depends(_who)]


def current(parts: Parts) -> Status:
    if (status := parts.downlink.status) is None:
        raise NoAnswerError("The watcher is silent.")
    return status


@contextlib.asynccontextmanager
async def refusals_on_record(
    parts: Parts, who: str, kind: str, event: int | None = None
) -> AsyncIterator[None]:
    """The watcher enters what it refuses in the audit trail. This enters what the service does."""
    try:
        yield
    except HTTPException as refusal:
        with contextlib.suppress(StoreError):
            await parts.database.run(events.add_refusal, who, kind, refusal.detail, event)
            parts.event_writer.changes += 1
        raise


async def command(parts: Parts, notice: Notice, who: str, **terms: Unpack[Terms]) -> Outcome:
    outcome = await parts.downlink.ask(notice, who, **terms)
    if refusal := outcome.action.refusal:
        raise HTTPException(412 if refusal in (OUTDATED, OTHER_CALIBRATION) else 409, refusal)
    return outcome


async def change(parts: Parts, notice: Notice, who: str, **terms: Unpack[Terms]) -> None:
    """A command whose success promises that it survives a restart."""
    if unstored := (await command(parts, notice, who, **terms)).unstored:
        raise HTTPException(507, f"{MEANINGS[507]} {unstored}")
