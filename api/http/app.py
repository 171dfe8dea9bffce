"""The FastAPI application: its routes, its errors and the dashboard's files."""

import json
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from torquewatch.api.http import (
    calibration,
    commands,
    demo,
    history,
    learning,
    previews,
    shift,
    status,
    taught,
    thresholds,
    trend,
)
from torquewatch.api.http.common import problems
from torquewatch.api.link.downlink import NoAnswerError
from torquewatch.api.parts import Parts
from torquewatch.api.store.database import StoreError

DASHBOARD = Path(__file__).parents[1] / "dashboard"
DESCRIPTION = (
    "Collision detection for a robot arm. It is not a certified safety function. Units are SI. "
    "Writes need the token; so do reads, unless the service listens on loopback alone."
)
LISTED_ERRORS = 5
PLAIN_ERRORS = {
    "missing": "is missing",
    "extra_forbidden": "is not a known key",
    "json_invalid": "is not valid JSON",
}


def make_app(parts: Parts) -> FastAPI:
    app = FastAPI(
        title="torquewatch",
        version=version("torquewatch"),
        description=DESCRIPTION,
        # Their pages would load scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses=problems(401, 403),
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={
            RequestValidationError: _invalid,
            NoAnswerError: _unavailable,
            StoreError: _unavailable,
        },
    )
    app.state.parts = parts
    for module in (status, commands, thresholds, previews, calibration, taught, history, shift):
        app.include_router(module.router)
    app.include_router(trend.router)
    app.include_router(learning.router)
    if parts.info.demo_token:
        app.include_router(demo.router)
    app.mount("/static", StaticFiles(directory=DASHBOARD))
    app.add_api_route("/", _page, include_in_schema=False)
    return app


async def _page() -> FileResponse:
    return FileResponse(DASHBOARD / "index.html")


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    """The usual answer repeats the input, which JSON cannot always spell."""
    found = [_in_words(one["loc"], one["type"], one["msg"]) for one in error.errors()]
    if isinstance(error.body, bytes):
        found = ["Send the body as Content-Type: application/json."]
    return _problem(422, " ".join(found[:LISTED_ERRORS]))


def _in_words(place: Sequence[str | int], kind: str, message: str) -> str:
    """`place` begins with the part of the request, such as its body, and goes on with keys."""
    part, *keys = place
    field = ".".join(map(str, keys)) if keys and kind != "json_invalid" else f"The {part}"
    if kind in PLAIN_ERRORS:
        return f"{field} {PLAIN_ERRORS[kind]}."
    _, should, demand = message.partition(" should ")
    return f"{field} must {demand}." if should else f"{field}: {message}."


async def _unavailable(_: Request, error: Exception) -> Response:
    return _problem(503, str(error))


def _problem(code: int, detail: str) -> Response:
    return Response(json.dumps({"detail": detail}), code, media_type="application/json")
