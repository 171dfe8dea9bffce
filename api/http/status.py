"""Routes that say how things stand."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Header, HTTPException, Query, Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from torquewatch import link
from torquewatch.api.http import demo, schemas
from torquewatch.api.http.common import Service, current, problems
from torquewatch.api.http.trend_views import WarningView
from torquewatch.api.link.live import SHOWN_S, Point
from torquewatch.api.parts import Parts
from torquewatch.api.store import outbox
from torquewatch.api.store.database import StoreError
from torquewatch.config.settings import Profile
from torquewatch.records import Wrench

MAX_STREAMS = 16
STREAM_PERIOD_S = 0.2
EVENT_STREAM = "text/event-stream"

router = APIRouter(tags=["status"])


def payload_view(status: link.Status) -> schemas.PayloadChange:
    held = status.payload
    return schemas.PayloadChange(
        mass_kg=held.mass_kg, centre_m=list(held.centre_m), handover_s=status.handover_left_s
    )


def status_view(parts: Parts) -> schemas.Status:
    info, status = parts.info, parts.downlink.status
    known: dict[str, object] = {
        "robot": info.arm.name,
        "state": "unknown",
        "shadow": info.shadow,
        "checksum": parts.checksum,
        "calibration_checksum": parts.calibration.checksum,
        "kernel_digest": info.setup["kernel_digest"],
        "calibration_ready": parts.calibration.checksum and not parts.calibration.not_ready,
        "store_problem": parts.event_writer.problem,
        "warnings": [dict(WarningView.of(one)) for one in parts.live.outlook.warnings],
    }
    if status:
        points, profile, force = parts.live.latest(), status.profile, status.stopping_force
        known |= msgspec.structs.asdict(status) | {
            "state": status.state.value,
            "cause": status.cause and status.cause.message,
            "causes": [asdict(one.event) | msgspec.structs.asdict(one) for one in status.causes],
            "nearness": max((point["nearness"] for point in points), default=None),
            "stopping_force_n": force.force_n,
            "stopping_force": asdict(force) | {"sentence": force.sentence},
            "residuals": [
                _joint(name, j, points) for j, name in enumerate(info.arm.joints) if points
            ],
            "wrench": _wrench(points),
            "payload": payload_view(status),
            "profile": profile
            and {
                "name": profile,
                "left_s": status.profile_left_s,
                "allows": info.profiles[profile],
            },
            "station": msgspec.to_builtins(status.station),
            "friction_adaptation": {
                "shares": status.friction_shares,
                "bound": status.friction_bound,
            },
            "sample_rate_hz": status.rate_hz,
        }
    return schemas.Status.model_validate(known)


def _wrench(points: list[Point]) -> dict[str, object] | None:
    if not points:
        return None
    row = max((point["wrench"] for point in points), key=lambda w: sum(f * f for f in w[:3] if f))
    return {name: row[3 * k : 3 * k + 3] for k, name in enumerate(Wrench._fields)}


def _joint(name: str, j: int, points: list[Point]) -> dict[str, object]:
    worst = max(points, key=lambda point: point["share"][j])
    torques = ("residual", "threshold", "predicted", "measured")
    return {"joint": name, "nearness": worst["share"][j]} | {
        f"{k}_nm": worst[k][j] for k in torques
    }


@router.get("/v1/status")
async def get_status(parts: Service) -> schemas.Status:
    """How the watcher stands. If it has been silent for 0.5 s, the state is unknown."""
    return status_view(parts)


@router.get("/v1/robot")
async def get_robot(parts: Service) -> schemas.Robot:
    """The joints and their kinematics, the calibration, the ceilings and the profiles."""
    return robot_view(parts)


def robot_view(parts: Parts) -> schemas.Robot:
    arm, settings, calibration = parts.info.arm, parts.info.settings, parts.calibration
    joints = [
        schemas.JointFacts(
            name=name,
            unit=arm.units[j],
            usual_threshold_nm=calibration.usual_nm[j] if calibration.usual_nm else None,
            ceiling=schemas.JointSetting(**asdict(calibration.ceilings.joints[name])),
            link=arm.chain.links[j],
            placement=arm.chain.placement[j],
            axis=arm.chain.axis[j],
            slides=arm.chain.slides[j],
        )
        for j, name in enumerate(arm.joints)
    ]
    return schemas.Robot(
        name=arm.name,
        calibration_checksum=calibration.checksum,
        previous_calibration_checksum=calibration.previous,
        joints=joints,
        tip=arm.chain.tip,
        tip_placement=arm.chain.tip_in_last,
        ceiling_n=settings.detection.ceiling_n,
        max_force_n=calibration.ceilings.force_n,
        max_payload_kg=calibration.ceilings.payload_kg,
        max_recovery_s=settings.recovery.max_s,
        recovery_joint_speed_rad_s=settings.recovery.joint_speed_rad_s,
        recovery_tool_speed_m_s=settings.recovery.tool_speed_m_s,
        profiles={
            name: schemas.ProfileFacts(**_plain(profile), allows=parts.info.profiles[name])
            for name, profile in settings.profiles.items()
        },
        places=msgspec.to_builtins(calibration.places),
        configured_thresholds=schemas.Thresholds.model_validate(asdict(calibration.configured)),
        demo=parts.info.demo_token is not None,
    )


def _plain(profile: Profile) -> dict[str, Any]:
    plain = msgspec.structs.asdict(profile)
    return plain | {
        key: plain[key] and msgspec.structs.asdict(plain[key]) for key in ("expect_n", "expect_nm")
    }


class _Stream(StreamingResponse):
    open = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if _Stream.open >= MAX_STREAMS:
            raise HTTPException(429, f"At most {MAX_STREAMS} streams can be open. Close one.")
        _Stream.open += 1
        try:
            await super().__call__(scope, receive, send)
        finally:
            _Stream.open -= 1


def _snapshot(parts: Parts, points: list[Point]) -> bytes:
    status, changes = status_view(parts).model_dump(), parts.event_writer.changes
    snapshot = {"status": status, "t": time.monotonic(), "points": points, "changes": changes}
    return msgspec.json.encode(
        snapshot | {"demo": demo.switches(parts), "demo_scene": demo.scene(parts)}
    )


async def _snapshots(parts: Parts, since: float) -> AsyncIterator[bytes]:
    while not parts.downlink.has_ended:
        points = parts.live.since(since)
        since = points[-1]["t"] if points else since
        yield b"data: %s\n\n" % _snapshot(parts, points)
        await asyncio.sleep(STREAM_PERIOD_S)


@router.get(
    "/v1/live",
    response_model=schemas.Snapshot,
    responses={200: {"content": {EVENT_STREAM: {}}}, **problems(422, 429)},
)
async def get_live(
    parts: Service,
    since: Annotated[
        float, Query(allow_inf_nan=False, description="Only points whose `t` is later.")
    ] = 0.0,
    accept: Annotated[str, Header(include_in_schema=False)] = "",
) -> Response:
    """The status and the last 10 s. If text/event-stream is accepted, new points follow at 5 Hz."""
    since = max(since, time.monotonic() - SHOWN_S)
    if EVENT_STREAM in accept:
        return _Stream(_snapshots(parts, since), media_type=EVENT_STREAM)
    return Response(_snapshot(parts, parts.live.since(since)), media_type="application/json")


@router.get("/healthz", responses=problems(503))
async def get_health(parts: Service) -> dict[str, str]:
    """Succeeds while the watcher answers, whatever its state."""
    return {"state": current(parts).state}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def get_metrics(parts: Service) -> Response:
    """Prometheus' text format."""
    from torquewatch.api.http.metrics import exposition  # 1.4 MB, which many cells never need.

    try:
        backlog = await parts.database.run(outbox.backlog) if parts.info.settings.webhooks else {}
    except StoreError:
        backlog = None
    return Response(exposition(parts, backlog), media_type="text/plain; version=0.0.4")
