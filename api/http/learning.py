"""Routes that learn a new calibration in a run, and that choose an earlier one again."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Query, Response
from pydantic import Field

from torquewatch.api.http import schemas
from torquewatch.api.http.calibration import Replaces, take_up
from torquewatch.api.http.common import Service, Who, current, problems, refusals_on_record, writing
from torquewatch.api.learning.learner import NO_CANDIDATE
from torquewatch.api.parts import Parts
from torquewatch.api.recording.history import CHECKSUM, Kept
from torquewatch.config.calibration import Calibration
from torquewatch.config.learning import (
    LEAST_MINUTES,
    MOST_MINUTES,
    USUAL_MINUTES,
    USUAL_TRIAL_MINUTES,
    Learning,
)
from torquewatch.errors import InputError
from torquewatch.records import NoticeKind

Minutes = Annotated[float, Field(ge=LEAST_MINUTES, le=MOST_MINUTES)]
Checksum = Annotated[str, Path(pattern=f"^{CHECKSUM}$")]
Candidate = Annotated[str, Query(pattern=f"^{CHECKSUM}$", description="The candidate's checksum.")]

router = APIRouter(prefix="/v1", tags=["calibration"])


class Lengths(schemas.Body):
    minutes: Minutes = USUAL_MINUTES
    """How much work to calibrate on."""
    trial_minutes: Minutes = USUAL_TRIAL_MINUTES
    """How much further work to try the candidate on."""


class KeptCalibrations(schemas.View):
    calibrations: list[Kept]
    """The most recently used comes first."""


@router.get("/learning")
async def get_learning(parts: Service) -> Learning:
    """How learning stands, and once the candidate has been tried, both side by side."""
    return parts.learner.state


@router.post("/learning", **writing(409))
async def start_learning(parts: Service, body: Lengths) -> Learning:
    """Record the work, calibrate on it, and try the result. Nothing that is in force changes."""
    if refusal := parts.learner.start(body.minutes, body.trial_minutes):
        raise HTTPException(409, refusal)
    return parts.learner.state


@router.delete("/learning", **writing())
async def discard_learning(parts: Service) -> Learning:
    """End learning, and delete its recordings and its candidate."""
    await parts.learner.discard()
    return parts.learner.state


@router.get("/learning/candidate", responses=problems(404))
async def get_candidate(parts: Service) -> Response:
    """The candidate's file."""
    if (found := await parts.learner.candidate()) is None:
        raise HTTPException(404, NO_CANDIDATE)
    return await _as_file(found)


@router.post("/learning/apply", **writing(409, 412, 507))
async def apply_candidate(parts: Service, who: Who, candidate: Candidate) -> schemas.Robot:
    """Take up the candidate, while stopped or in shadow mode. It survives a restart."""
    async with refusals_on_record(parts, who, NoticeKind.CALIBRATION):
        if isinstance(approved := await parts.learner.approved(candidate), str):
            raise HTTPException(409, approved)
    try:
        return await take_up(parts, approved[0], who, approved[1] or None, None)
    finally:
        await parts.learner.note_applied()


@router.get("/calibrations", responses=problems(503))
async def list_calibrations(parts: Service) -> KeptCalibrations:
    """The calibrations that have been in force for this arm."""
    model_hash = current(parts).adjustments.model_hash
    kept = await asyncio.to_thread(parts.calibrations.history.listed, model_hash)
    return KeptCalibrations(calibrations=kept)


@router.get("/calibrations/{checksum}", responses=problems(404, 422))
async def get_calibration(parts: Service, checksum: Checksum) -> Response:
    """The file of a calibration that has been in force."""
    return await _as_file(await _kept(parts, checksum))


@router.post("/calibrations/{checksum}/use", **writing(404, 409, 412, 507))
async def use_calibration(
    parts: Service, who: Who, checksum: Checksum, replaces: Replaces = None
) -> schemas.Robot:
    """Take up a calibration that has been in force before, while stopped or in shadow mode."""
    async with refusals_on_record(parts, who, NoticeKind.CALIBRATION):
        calibration = await _kept(parts, checksum)
    return await take_up(parts, calibration, who, replaces, None)


async def _kept(parts: Parts, checksum: str) -> Calibration:
    try:
        return await asyncio.to_thread(parts.calibrations.history.load, checksum)
    except InputError as error:
        raise HTTPException(404, f"It cannot be had: {error.cause}.") from error


async def _as_file(calibration: Calibration) -> Response:
    return Response(await asyncio.to_thread(calibration.signed), media_type="application/json")
