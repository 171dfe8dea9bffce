"""The route that sums up a run: its stops and close calls, and whether it is ready to go live."""

import asyncio
import time
from collections.abc import Sequence
from datetime import datetime

import numpy as np
from fastapi import APIRouter

from torquewatch import records
from torquewatch.api.http.common import Service, problems
from torquewatch.api.http.places import group, station_near, tool_positions
from torquewatch.api.http.schemas import Verdict, View, moment
from torquewatch.api.link.downlink import NoAnswerError
from torquewatch.api.parts import Parts
from torquewatch.api.store import shift
from torquewatch.api.store.database import StoreError
from torquewatch.api.store.shift import StoredShift
from torquewatch.link import Allowance, Chain, Progress

HOUR_S = 3600
# An arm's friction changes for about this long as it warms up.
READY_H = 2.0
ROUNDING_S = 1e-3

router = APIRouter(prefix="/v1", tags=["history"])


class Happening(View):
    time: datetime
    joint: str | None
    place: int | None
    """An index of `places`. Null if the pose is unknown."""


class StopView(Happening):
    event: int
    """Its id in /v1/events."""
    kind: records.EventKind
    cause: str
    verdict: Verdict | None


class CloseCallView(Happening):
    nearness: float
    force_n: float
    """As if on the tool."""


class Place(View):
    tool_m: list[float]
    """The tip link's origin in the base's frame."""
    q: list[float]
    station: str | None
    """The station or taught place of the calibration in force that lies here, such as "press"."""
    stops: int
    close_calls: int
    nearness: float | None
    """Of its closest call."""


class Readiness(View):
    ready: bool
    reason: str
    watched_h: float
    """Since the calibration or the thresholds last changed, and as strictly as it will live."""
    needed_h: float


class StoppingForces(View):
    """In newtons, since the calibration or the thresholds last changed."""

    median: float
    worst: float
    watched_s: float
    """The time that these are of, in which contact would have shown."""
    t_s: float
    """Of the worst, on the samples' clock. So are `q`, `tip_m` and `reason`."""
    q: list[float]
    tip_m: list[float]
    reason: str | None
    """Why it was raised, if it was. It follows the word "since"."""
    warning: str | None
    """Of much motion that calibration did not see."""


class Shift(View):
    """The run of the watcher so far. In shadow mode its stops are those it would have made."""

    shadow: bool
    began: datetime
    time: datetime
    """Now, on the gateway's clock."""
    watched_h: float
    """With fresh data, the drives on and the latch clear."""
    stop_count: int
    """Without those by command, or carried over from the last run."""
    stops: list[StopView]
    """The newest 1000, newest first."""
    close_calls: list[CloseCallView]
    """The closest 1000 peaks of nearness, from 0.5 up, that no stop followed. Closest first."""
    places: list[Place]
    """Those with the most stops come first, then those with the closest calls."""
    readiness: Readiness | None
    """Null in a live run."""
    stopping_force_n: StoppingForces | None
    """Null until something has been watched."""


def judge(stored: StoredShift, progress: Progress, *, calibrated: bool) -> Readiness:
    hours, ready = progress.trial_s / HOUR_S, False
    has_changed = progress.trial_s + progress.loosened_s < progress.armed_s - ROUNDING_S
    span = _in_hours(progress.trial_s) + (" since the last change" if has_changed else "")
    if not calibrated:
        reason = "It has no calibration. Make one with `torquewatch calibrate`."
    elif stored.doubtful:
        stops = "1 stop" if stored.doubtful == 1 else f"{stored.doubtful} stops"
        reason = (
            f"In {span} it would have made {stops} that nobody has marked real. "
            "Mark the real ones; teach false collisions away, and mend the cause of faults."
        )
    elif hours < READY_H:
        reason = f"It has watched for {span} without a false stop, and needs {READY_H:g} h."
    else:
        ready, reason = True, f"It has watched for {span} without a false stop."
    if calibrated and (loosened_s := progress.loosened_s) > ROUNDING_S:
        left_out = _in_hours(loosened_s) if loosened_s > HOUR_S / 100 else f"{loosened_s:.1f} s"
        reason += (
            f" Another {left_out} does not count, "
            "since a profile or a handover made it looser than it will be live."
        )
    return Readiness(ready=ready, reason=reason, watched_h=hours, needed_h=READY_H)


def _in_hours(seconds: float) -> str:
    return f"{seconds * 100 // HOUR_S / 100:.2f} h"


def sum_up(
    stored: StoredShift,
    chain: Chain,
    stations: Sequence[Allowance],
    progress: Progress,
    readiness: Readiness | None,
    forces: records.StoppingForces | None = None,
) -> Shift:
    stops, calls = stored.stops, stored.close_calls
    poses = [*(one.event.q for one in stops), *(one.q for one in calls)]
    n, found = len(chain.axis), []
    q = np.array([pose or [None] * n for pose in poses], dtype=float).reshape(-1, n)
    tool_m = tool_positions(chain, q)
    for members in group(q, tool_m):
        close = [calls[k - len(stops)].nearness for k in members if k >= len(stops)]
        place = Place(
            tool_m=(tool_m[members[0]].round(3) + 0.0).tolist(),
            q=q[members[0]].tolist(),
            station=station_near(tool_m[members[0]], stations),
            stops=len(members) - len(close),
            close_calls=len(close),
            nearness=max(close, default=None),
        )
        found.append((place, members))
    found.sort(key=lambda one: (one[0].stops, one[0].nearness or 0), reverse=True)
    place_of = {k: index for index, (_, members) in enumerate(found) for k in members}
    return Shift(
        shadow=readiness is not None,
        began=moment(progress.began_wall_s),
        time=moment(time.time()),
        watched_h=progress.armed_s / HOUR_S,
        stop_count=stored.stop_count,
        stops=[
            StopView.model_validate(
                vars(one.event)
                | {"time": moment(one.wall_s), "place": place_of.get(k)}
                | {"event": one.id, "verdict": one.verdict}
            )
            for k, one in enumerate(stops)
        ],
        close_calls=[
            CloseCallView(
                time=moment(one.wall_s),
                joint=one.joint,
                place=place_of.get(k),
                nearness=one.nearness,
                force_n=one.force_n,
            )
            for k, one in enumerate(calls, len(stops))
        ],
        places=[place for place, _ in found],
        readiness=readiness,
        stopping_force_n=StoppingForces(**vars(forces)) if forces else None,
    )


async def shift_view(parts: Parts) -> Shift:
    if (status := parts.downlink.last_status) is None:
        raise NoAnswerError("The watcher is silent.")
    info, progress = parts.info, status.progress
    # A stop that still waits to be stored must not be missed.
    await asyncio.shield(parts.event_writer.flush())
    if problem := parts.event_writer.problem:
        raise StoreError(problem)
    trial = progress.trial_after, progress.trial_wall_s
    stored = await parts.database.run(shift.read, info.run, *trial)
    calibrated = status.calibration.checksum is not None
    readiness = judge(stored, progress, calibrated=calibrated) if info.shadow else None
    chain, stations = info.arm.chain, status.calibration.places
    forces = status.stopping_forces
    return await asyncio.to_thread(sum_up, stored, chain, stations, progress, readiness, forces)


@router.get("/shift", responses=problems(503))
async def get_shift(parts: Service) -> Shift:
    """The hours watched, the stops and close calls by place, and a shadow run's readiness."""
    return await shift_view(parts)
