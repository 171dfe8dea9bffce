"""Routes that command the watcher."""

from fastapi import APIRouter, HTTPException, Request

from torquewatch.api.http import schemas
from torquewatch.api.http.common import (
    Service,
    Who,
    change,
    command,
    current,
    problems,
    refusals_on_record,
    writing,
)
from torquewatch.api.http.status import payload_view, status_view
from torquewatch.api.http.stop_token import OPTIONAL_BODY, meant_stop, stop_in_body
from torquewatch.records import Notice, NoticeKind, Payload

router = APIRouter(prefix="/v1", tags=["commands"])


@router.post("/sign-in", **writing())
async def sign_in(who: Who) -> schemas.Operator:
    """Check the token before a command needs it. This changes nothing."""
    return schemas.Operator(who=who)


@router.post("/reset", openapi_extra=OPTIONAL_BODY, **writing(409))
async def reset(parts: Service, who: Who, request: Request) -> schemas.Status:
    """Clear the latch. This is refused while a cause of the stop lasts."""
    stop = await stop_in_body(request, parts, who, NoticeKind.RESET)
    await command(parts, Notice(NoticeKind.RESET), who, stop=stop)
    return status_view(parts)


@router.post("/clock/accept", openapi_extra=OPTIONAL_BODY, **writing(409))
async def accept_clock(parts: Service, who: Who, request: Request) -> schemas.Status:
    """Take the samples that arrive now to be on time, after their sender has paused its clock."""
    stop = await stop_in_body(request, parts, who, NoticeKind.ACCEPT_CLOCK)
    await command(parts, Notice(NoticeKind.ACCEPT_CLOCK), who, stop=stop)
    return status_view(parts)


@router.post("/stop", **writing(409, takes_anything=True))
async def stop(parts: Service, who: Who) -> schemas.Status:
    """Withdraw the permit and set the latch. This is no emergency stop."""
    await command(parts, Notice(NoticeKind.MANUAL_STOP), who)
    return status_view(parts)


@router.post("/recover", **writing(409))
async def recover(
    parts: Service, who: Who, body: schemas.Recovery, request: Request
) -> schemas.Status:
    """Let a stopped arm move slowly for a while, although the cause of its stop lasts."""
    stop = await meant_stop(request, parts, who, NoticeKind.RECOVER, body.stop)
    await command(parts, Notice(NoticeKind.RECOVER, seconds=body.seconds), who, stop=stop)
    return status_view(parts)


@router.get("/payload", responses=problems(503))
async def get_payload(parts: Service) -> schemas.PayloadChange:
    """What the model carries."""
    return payload_view(current(parts))


@router.put("/payload", **writing(409, 507))
async def put_payload(
    parts: Service, who: Who, body: schemas.PayloadChange
) -> schemas.PayloadChange:
    """Declare the payload. Just before a pick or a place, give handover_s too."""
    x, y, z = body.centre_m
    payload = Payload(body.mass_kg, (x, y, z))
    async with refusals_on_record(parts, who, NoticeKind.PAYLOAD):
        if refusal := parts.calibration.ceilings.refuse_payload(payload):
            raise HTTPException(422, refusal)
    await change(parts, Notice(NoticeKind.PAYLOAD, seconds=body.handover_s, payload=payload), who)
    return payload_view(current(parts))


@router.post("/payload/adopt", openapi_extra=OPTIONAL_BODY, **writing(409, 507))
async def adopt_payload(parts: Service, who: Who, request: Request) -> schemas.PayloadChange:
    """Take in the load that an open payload_change has named. The latch stays as it is."""
    stop = await stop_in_body(request, parts, who, NoticeKind.ADOPT_PAYLOAD)
    await change(parts, Notice(NoticeKind.ADOPT_PAYLOAD), who, stop=stop)
    return payload_view(current(parts))
