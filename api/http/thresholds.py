"""Routes for thresholds and profiles."""

from dataclasses import asdict
from typing import Annotated

import msgspec
from fastapi import APIRouter, Header, HTTPException, Query, Response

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
from torquewatch.api.http.status import status_view
from torquewatch.api.parts import Parts
from torquewatch.config.adjustments import under_profile
from torquewatch.config.checks import suggest
from torquewatch.config.settings import Profile
from torquewatch.digests import sha256_of
from torquewatch.link import OUTDATED, Status
from torquewatch.records import Notice, NoticeKind, ThresholdSet

IfMatch = Annotated[str | None, Header(description="The ETag that the change is based on.")]
TAGGED = {"headers": {"ETag": {"schema": {"type": "string"}, "description": "For If-Match."}}}

router = APIRouter(prefix="/v1", tags=["thresholds"])


def _tag(status: Status) -> str:
    digest = sha256_of(msgspec.json.encode(status.thresholds, order="sorted"))
    return f'"{status.adjustments.revision}-{digest[:8]}"'


def _tagged(parts: Parts, response: Response, profile: str | None = None) -> schemas.Thresholds:
    status = current(parts)
    response.headers["etag"] = _tag(status)
    ceilings, settings = status.calibration.ceilings, parts.info.settings
    return schemas.Thresholds.model_validate(
        asdict(under_profile(status.thresholds, ceilings, settings, profile))
    )


def _revision(parts: Parts, if_match: str | None) -> int | None:
    """The watcher checks it once more, since another change may be on its way."""
    if if_match is None or if_match.strip() == "*":
        return None
    status = current(parts)
    if _tag(status).strip('"') not in (tag.strip(' "') for tag in if_match.split(",")):
        raise HTTPException(412, f"{OUTDATED} Read them again.")
    return status.adjustments.revision


def within_ceilings(parts: Parts, body: schemas.Thresholds) -> ThresholdSet:
    if refusal := parts.calibration.ceilings.refuse_thresholds(thresholds := body.as_set()):
        raise HTTPException(422, refusal)
    return thresholds


def _named(parts: Parts, name: str) -> Profile:
    profiles = parts.info.settings.profiles
    if (profile := profiles.get(name)) is None:
        remedy = suggest(name, profiles) if profiles else "Add it under [profiles]"
        raise HTTPException(422, f"The settings have no profile {name!r}. {remedy}.")
    return profile


@router.get("/thresholds", responses={200: TAGGED, **problems(422, 503)})
async def get_thresholds(
    parts: Service,
    response: Response,
    profile: Annotated[
        str | None, Query(max_length=200, description="Give the set as this profile changes it.")
    ] = None,
) -> schemas.Thresholds:
    """The set in force, apart from any profile. It can be put back as it is."""
    if profile is not None:
        _named(parts, profile)
    return _tagged(parts, response, profile)


@router.put("/thresholds", **writing(409, 412, 507))
async def put_thresholds(
    parts: Service, who: Who, body: schemas.Thresholds, response: Response, if_match: IfMatch = None
) -> schemas.Thresholds:
    """Replace the whole set, between two samples. This clears no latch.

    The values that differ from the settings survive a restart. The others follow the settings.
    """
    async with refusals_on_record(parts, who, NoticeKind.THRESHOLDS):
        thresholds, revision = within_ceilings(parts, body), _revision(parts, if_match)
    notice = Notice(NoticeKind.THRESHOLDS, thresholds=thresholds)
    await change(parts, notice, who, revision=revision)
    return _tagged(parts, response)


@router.delete("/thresholds", **writing(409, 412, 507))
async def restore_thresholds(
    parts: Service, who: Who, response: Response, if_match: IfMatch = None
) -> schemas.Thresholds:
    """Return to the thresholds of the settings."""
    async with refusals_on_record(parts, who, NoticeKind.THRESHOLDS):
        revision = _revision(parts, if_match)
    await change(parts, Notice(NoticeKind.THRESHOLDS), who, revision=revision)
    return _tagged(parts, response)


@router.put("/profile", **writing(409))
async def start_profile(parts: Service, who: Who, body: schemas.ProfileChoice) -> schemas.Status:
    """Use a profile from the settings. It ends when its time is up, or the watcher restarts."""
    async with refusals_on_record(parts, who, NoticeKind.PROFILE):
        profile = _named(parts, body.name)
        if (seconds := body.seconds or profile.max_s) > profile.max_s:
            raise HTTPException(422, f"This profile lasts at most {profile.max_s:g} s.")
    await command(parts, Notice(NoticeKind.PROFILE, body.name, seconds=seconds), who)
    return status_view(parts)


@router.delete("/profile", **writing(409))
async def end_profile(parts: Service, who: Who) -> schemas.Status:
    """End the profile before its time."""
    await command(parts, Notice(NoticeKind.PROFILE), who)
    return status_view(parts)
