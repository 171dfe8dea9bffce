"""Which stop a command is meant for, so that one that comes late does not clear a newer stop."""

import asyncio
import contextlib
from typing import Any

from fastapi import HTTPException, Request
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from torquewatch.api.http import schemas
from torquewatch.api.http.common import current, refusals_on_record
from torquewatch.api.http.guard import BEGAN_AT
from torquewatch.api.parts import Parts
from torquewatch.link import NEWER_STOP
from torquewatch.records import NoticeKind

# A client that has hung up is only known to have once its socket has been read again.
HANG_UP_S = 0.005

OPTIONAL_BODY: dict[str, Any] = {
    "requestBody": {
        "content": {"application/json": {"schema": schemas.NamedStop.model_json_schema()}}
    }
}


async def meant_stop(
    request: Request, parts: Parts, who: str, kind: NoticeKind, named: str | None
) -> str:
    """A command that names no stop is meant for the one that there was when it was sent."""
    if named is not None:
        return named
    async with refusals_on_record(parts, who, kind):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(HANG_UP_S):
                await request.receive()
            raise HTTPException(409, "Its sender has given up, so the command is dropped.")
        if parts.downlink.has_stopped_since(request.scope[BEGAN_AT]):
            raise HTTPException(409, NEWER_STOP)
    return current(parts).stop or ""


async def stop_in_body(request: Request, parts: Parts, who: str, kind: NoticeKind) -> str:
    """The body is read whatever type it claims, since `curl -d` calls JSON a form."""
    try:
        body = schemas.NamedStop.model_validate_json((await request.body()).strip() or b"{}")
    except ValidationError as error:
        errors = [{**one, "loc": ("body", *one["loc"])} for one in error.errors()]
        raise RequestValidationError(errors) from error
    return await meant_stop(request, parts, who, kind, body.stop)
