"""Routes for the trend over weeks, and for the zeros of the torque sensors."""

import asyncio
from datetime import date, timedelta
from typing import Annotated

import numpy as np
from fastapi import APIRouter, HTTPException, Query

from torquewatch.api.http.calibration import Replaces, take_up
from torquewatch.api.http.common import (
    MEANINGS,
    Service,
    Who,
    current,
    problems,
    refusals_on_record,
    writing,
)
from torquewatch.api.http.schemas import moment
from torquewatch.api.http.trend_views import (
    DayView,
    HaltView,
    JointZero,
    TrendView,
    WarningView,
    Zeros,
)
from torquewatch.api.parts import Parts
from torquewatch.api.store import trend, warnings
from torquewatch.api.store.database import StoreError
from torquewatch.config.calibration import Calibration
from torquewatch.errors import InputError
from torquewatch.link import OTHER_CALIBRATION
from torquewatch.monitor.drift.changes import Kind, survey
from torquewatch.monitor.drift.days import slow_halts
from torquewatch.monitor.drift.places import centre_of, usual_nearness
from torquewatch.monitor.drift.zeros import most_zeros, own_zeros, set_zeros, zeroed
from torquewatch.records import known

UNCALIBRATED = "There is no calibration to compare the sensors with."
UNSEEN = "The arm has not been seen under this calibration yet."

router = APIRouter(prefix="/v1", tags=["trend"])


@router.get("/trend", responses=problems(422, 503))
async def get_trend(
    parts: Service, days: Annotated[int, Query(ge=1, le=trend.KEPT_DAYS)] = 56
) -> TrendView:
    """Friction, margins, unseen motion and halts over the last days, and the warnings that hold."""
    since, joints = date.today() - timedelta(days - 1), parts.info.arm.joints
    stored = await parts.database.run(trend.days, since=since.isoformat())
    halts = await parts.database.run(trend.halts, with_superseded=True)
    return TrendView(
        days=await asyncio.to_thread(lambda: [_day_view(one, joints) for one in stored]),
        halts=[
            HaltView(time=moment(one.wall_s), speed_rad_s=one.speed, halt_s=one.halt_s)
            for one in halts
            if date.fromtimestamp(one.wall_s) >= since
        ],
        warnings=list(map(WarningView.of, parts.live.outlook.warnings)),
    )


def _day_view(stored: trend.StoredDay, joints: tuple[str, ...]) -> DayView:
    figures, usual = stored.figures, usual_nearness(stored.figures.visits)
    place = max(usual, key=usual.__getitem__, default="")
    return DayView(
        day=date.fromisoformat(stored.day),
        fit=stored.fit,
        friction=dict(zip(joints, known(figures.usual_friction(len(joints), 1)), strict=True)),
        nearness=usual.get(place),
        tool_m=list(centre_of(place)) if place else None,
        new_motion=round(float(np.mean(figures.new_share)), 3),
    )


@router.post("/trend/halts/accept", **writing(409))
async def accept_halts(parts: Service, who: Who) -> TrendView:
    """Make the last halts the measure of those to come, after the stop was changed on purpose."""
    if not any(slow_halts(await parts.database.run(trend.halts))):
        raise HTTPException(409, "The halts take no longer than they did.")
    await parts.database.run(trend.accept_halts, who)
    await _mended(parts, Kind.SLOW_HALT)
    return await get_trend(parts)


@router.get("/zeros", responses=problems(503))
async def get_zeros(parts: Service) -> Zeros:
    """How far each torque sensor has been zeroed, and what zeroing would do now."""
    return (await _zeros(parts))[0]


@router.post("/zeros", **writing(409, 412, 507))
async def zero_sensors(parts: Service, who: Who, replaces: Replaces = None) -> Zeros:
    """Zero the sensors by what was measured, as a change of calibration. No amount can be given."""
    found, calibration = await _zeros(parts)
    async with refusals_on_record(parts, who, "zero"):
        if replaces not in (None, found.calibration_checksum):
            raise HTTPException(412, OTHER_CALIBRATION)
        if found.refusal or calibration is None:
            raise HTTPException(409, found.refusal)
    more = np.array([one.offset_nm for one in found.joints])
    await take_up(parts, zeroed(calibration, more), who, found.calibration_checksum, None)
    moved = [one for one in found.joints if one.offset_nm]
    before = {one.joint: one.zeroed_nm for one in moved}
    after = {one.joint: round(one.zeroed_nm + one.offset_nm, 4) for one in moved}
    try:
        await parts.database.run(trend.audit, who, "zero", before, after)
        await _mended(parts, Kind.OFFSET)
    except StoreError as error:
        raise HTTPException(507, MEANINGS[507]) from error
    return await get_zeros(parts)


async def _mended(parts: Parts, code: Kind) -> None:
    outlook = parts.live.outlook
    await parts.database.run(warnings.mended, code)
    outlook.warnings = [one for one in outlook.warnings if one.change.code is not code]
    outlook.is_outdated.set()
    parts.event_writer.changes += 1


async def _zeros(parts: Parts) -> tuple[Zeros, Calibration | None]:
    info, recent = parts.info, parts.live.outlook.recent
    if (checksum := current(parts).calibration.checksum) is None:
        return Zeros(joints=[], refusal=UNCALIBRATED, calibration_checksum=None), None
    readings = recent.present() if recent.checksum == checksum else []

    def measure() -> tuple[Zeros, Calibration]:
        calibration, chain = parts.calibrations[checksum], info.arm.chain
        found = survey(readings, chain, calibration, info.settings) if readings else None
        so_far = own_zeros(calibration) + set_zeros(info.settings, calibration)
        table = np.array([so_far, most_zeros(chain), found.zeroing if found else 0 * so_far])
        joints = [
            JointZero(joint=name, zeroed_nm=zero, most_nm=most, offset_nm=offset)
            for name, (zero, most, offset) in zip(info.arm.joints, table.T.round(4), strict=True)
        ]
        refusal = found.refusal if found else UNSEEN
        return Zeros(joints=joints, refusal=refusal, calibration_checksum=checksum), calibration

    try:
        return await asyncio.to_thread(measure)
    except InputError:  # The status has overtaken the calibration itself.
        return Zeros(joints=[], refusal=UNSEEN, calibration_checksum=checksum), None
