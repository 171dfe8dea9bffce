"""Naming a collision as a change of payload, when a mass at the tip explains it for long enough.

Samples are averaged into blocks. A window of blocks grows for as long as one mass and one centre
fit them all, and starts again at the first block that disagrees.
"""

import math
from typing import Annotated

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import MAX_JOINTS, PerJoint, Record, Triple
from torquewatch.monitor.kernel.detect.thresholds import Thresholds
from torquewatch.monitor.kernel.estimate.constants import (
    BLOCK_MISFIT_SHARE,
    BLOCK_S,
    CENTRE_SIGMA,
    MAX_CENTRE,
    MAX_WINDOW_S,
    MIN_SIGMA_SHARE,
    MIN_WINDOW_S,
    MOVING_DRIFT_SHARE,
    PATIENCE_S,
    PRECISE_KG,
    PRECISE_SHARE,
    SIGNIFICANT_SIGMAS,
    STICTION_SIGMA,
    STILL_TRAVEL,
    THRESHOLD_SIGMAS,
    TRAVEL_PER_READING,
)
from torquewatch.monitor.kernel.estimate.drive import Drives
from torquewatch.monitor.kernel.estimate.dynamics import (
    Arm,
    Links,
    MassAndMoment,
    holding_row,
    tip_motion,
)
from torquewatch.monitor.kernel.estimate.observer import Band, Observer
from torquewatch.monitor.kernel.intake.sample import CurrentSample
from torquewatch.monitor.kernel.maths import add, larger, times
from torquewatch.monitor.permit.causes import Cause
from torquewatch.monitor.permit.events import Events, close, is_open, latest, report
from torquewatch.monitor.permit.freshness import Clock
from torquewatch.records import Array

PAYLOAD_UNKNOWNS = 4
RIGHT_SIDE, UNIT_SIDE = PAYLOAD_UNKNOWNS, PAYLOAD_UNKNOWNS + 1
Equations = Annotated[Array, PAYLOAD_UNKNOWNS, PAYLOAD_UNKNOWNS + 2]


class PayloadFit(Record):
    """Each block gives rows . load = torque. Its fields are sums over time until it ends."""

    tip_velocity: Triple  # At the last tick [m/s].
    block_rows: Annotated[Array, MAX_JOINTS, PAYLOAD_UNKNOWNS]
    block_torque: PerJoint  # [N m]
    block_variance: PerJoint  # [N^2 m^2]
    block_s: float
    block_travel: float  # [rad]
    window_s: float
    window_blocks: float
    window_travel: float  # [rad]
    rest_s: float  # How long the arm has stood.
    normal: Equations  # The window's normal equations, and their right side.
    solved: Equations  # The same, eliminated. The last column gives the mass's variance.
    fit: MassAndMoment
    fit_sigma: float  # Of its mass [kg].
    first_mass: float  # What the window's first block alone gave [kg].
    first_sigma: float  # [kg]
    named: MassAndMoment  # The load of the open event.


@compiled
def add_sample(
    arm: Arm,
    clock: Clock,
    sample: CurrentSample,
    drives: Drives,
    observer: Observer,
    payload: PayloadFit,
) -> None:
    travel = 0.0
    for j in range(arm.n):
        payload.block_torque[j] -= clock.dt * observer.centred[j]
        travel = larger(travel, abs(sample.dq[j]) * (1.0 - drives.sticking[j]))
    payload.block_travel += travel * clock.dt


@compiled
def add_tick(
    arm: Arm,
    links: Links,
    observer: Observer,
    thresholds: Thresholds,
    payload: PayloadFit,
    events: Events,
    dt: float,
) -> None:
    """Add the torque that a unit load would have needed since the last tick."""
    last = arm.n - 1
    tip, velocity = tip_motion(arm, links)
    before = (payload.tip_velocity[0], payload.tip_velocity[1], payload.tip_velocity[2])
    payload.tip_velocity[0], payload.tip_velocity[1], payload.tip_velocity[2] = velocity
    gravity = (arm.gravity[0], arm.gravity[1], arm.gravity[2])
    impulse = add(add(velocity, times(-1.0, before)), times(-dt, gravity))
    for j in range(arm.n):
        unit = holding_row(arm, links, j, last, tip, impulse)
        for k in range(PAYLOAD_UNKNOWNS):
            payload.block_rows[j, k] += unit[k]
        sigma = larger(
            thresholds.steady_error[j] / THRESHOLD_SIGMAS, MIN_SIGMA_SHARE * arm.scale[j]
        )
        payload.block_variance[j] += dt * (sigma**2 + (STICTION_SIGMA * observer.slack[j]) ** 2)
    payload.block_s += dt
    if payload.block_s >= BLOCK_S:
        _end_block(arm, observer, thresholds, payload, events)


@compiled
def _extend_window(arm: Arm, payload: PayloadFit) -> None:
    """Add the block, and fit mass and first moment by weighted least squares."""
    payload.window_s += payload.block_s
    payload.window_blocks += 1
    payload.window_travel += payload.block_travel
    weight = (1.0 + payload.window_travel / TRAVEL_PER_READING) / payload.window_blocks
    normal, solved = payload.normal, payload.solved
    for a in range(PAYLOAD_UNKNOWNS):
        for j in range(arm.n):
            weighted = payload.block_rows[j, a] / payload.block_variance[j]
            normal[a, RIGHT_SIDE] += weighted * payload.block_torque[j]
            for b in range(PAYLOAD_UNKNOWNS):
                normal[a, b] += weighted * payload.block_rows[j, b]
        for b in range(UNIT_SIDE):
            solved[a, b] = weight * normal[a, b]
        solved[a, UNIT_SIDE] = 1.0 if a == 0 else 0.0
        moment_sigma = CENTRE_SIGMA * arm.reach_m * (abs(payload.fit[0]) + 0.5)
        solved[a, a] += 1e-6 if a == 0 else moment_sigma**-2
    for pivot in range(PAYLOAD_UNKNOWNS):
        for a in range(PAYLOAD_UNKNOWNS):
            factor = 0.0 if a == pivot else solved[a, pivot] / solved[pivot, pivot]
            for b in range(UNIT_SIDE + 1):
                solved[a, b] -= factor * solved[pivot, b]
    for a in range(PAYLOAD_UNKNOWNS):
        payload.fit[a] = solved[a, RIGHT_SIDE] / solved[a, a]
    payload.fit_sigma = math.sqrt(solved[0, UNIT_SIDE] / solved[0, 0])


@compiled
def _block_agrees(arm: Arm, payload: PayloadFit) -> bool:
    information = pull = 0.0
    fits = True
    for j in range(arm.n):
        fitted = 0.0
        for k in range(PAYLOAD_UNKNOWNS):
            fitted += payload.block_rows[j, k] * payload.fit[k]
        miss, variance = payload.block_torque[j] - fitted, payload.block_variance[j]
        if not abs(miss) <= THRESHOLD_SIGMAS * math.sqrt(variance) + BLOCK_MISFIT_SHARE * abs(
            fitted
        ):
            fits = False
        information += payload.block_rows[j, 0] ** 2 / variance
        pull += payload.block_rows[j, 0] * miss / variance
    # A slow squeeze fits a mass at each moment, but not the same mass as at first.
    mass, sigma = payload.fit[0] + pull / (information + 1e-9), (information + 1e-9) ** -0.5
    if payload.window_blocks == 1:
        payload.first_mass, payload.first_sigma = mass, sigma
    allowed = 3 * math.hypot(sigma, payload.first_sigma)
    if payload.window_travel > STILL_TRAVEL * payload.window_blocks:
        allowed += MOVING_DRIFT_SHARE * abs(mass)
    return bool(fits and abs(mass - payload.first_mass) <= allowed)


@compiled
def clear_window(payload: PayloadFit) -> None:
    payload.window_s = payload.window_blocks = payload.window_travel = 0.0
    for a in range(PAYLOAD_UNKNOWNS):
        for b in range(UNIT_SIDE):
            payload.normal[a, b] = 0.0


@compiled
def _is_plausible_load(arm: Arm, payload: PayloadFit) -> bool:
    mass, sigma = payload.fit[0], payload.fit_sigma
    moment = math.sqrt(payload.fit[1] ** 2 + payload.fit[2] ** 2 + payload.fit[3] ** 2)
    known_enough = sigma <= larger(PRECISE_KG, PRECISE_SHARE * abs(mass))
    # A stopped arm will learn no more, so it reports what it has.
    waited = payload.window_s >= PATIENCE_S or payload.rest_s >= MIN_WINDOW_S
    return bool(
        payload.window_s >= MIN_WINDOW_S
        and (known_enough or waited)
        and abs(mass) >= SIGNIFICANT_SIGMAS * sigma
        and moment <= MAX_CENTRE * arm.reach_m * abs(mass)
        # An arm pressing down on something also feels lighter.
        and mass >= -arm.droppable_kg - 2 * sigma
    )


@compiled
def _name_load(
    arm: Arm, observer: Observer, thresholds: Thresholds, payload: PayloadFit, events: Events
) -> None:
    joint, worst = 0, 0.0
    for j in range(arm.n):
        share = abs(observer.steady[j]) / thresholds.collision[Band.STEADY, j]
        if share > worst:
            joint, worst = j, share
    close(events, Cause.PAYLOAD)
    report(events, Cause.PAYLOAD, joint, thresholds.collision[Band.STEADY, joint], payload.fit[0])
    entry = latest(events)
    entry.link, entry.spread = arm.n - 1, payload.fit_sigma
    for k in range(PAYLOAD_UNKNOWNS):
        payload.named[k] = payload.fit[k]


@compiled
def _judge_window(
    arm: Arm, observer: Observer, thresholds: Thresholds, payload: PayloadFit, events: Events
) -> None:
    mass, sigma = payload.fit[0], payload.fit_sigma
    if not is_open(events, Cause.PAYLOAD):
        if is_open(events, Cause.COLLISION) and _is_plausible_load(arm, payload):
            _name_load(arm, observer, thresholds, payload, events)
        return
    named = payload.named[0]
    if payload.window_blocks < 2 or abs(mass - named) < larger(4 * sigma, 0.2 * abs(named)):
        return
    if abs(mass) <= larger(2 * sigma, 0.1 * abs(named)):
        # The load has gone again, which the model already matches.
        _name_load(arm, observer, thresholds, payload, events)
        close(events, Cause.PAYLOAD)
    elif _is_plausible_load(arm, payload):
        _name_load(arm, observer, thresholds, payload, events)


@compiled
def _end_block(
    arm: Arm, observer: Observer, thresholds: Thresholds, payload: PayloadFit, events: Events
) -> None:
    for j in range(arm.n):
        payload.block_torque[j] /= payload.block_s
        payload.block_variance[j] /= payload.block_s
        for k in range(PAYLOAD_UNKNOWNS):
            payload.block_rows[j, k] /= payload.block_s
    payload.rest_s = (
        payload.rest_s + payload.block_s if payload.block_travel < STILL_TRAVEL else 0.0
    )

    unloaded = abs(payload.fit[0]) < 2 * payload.fit_sigma and not is_open(events, Cause.COLLISION)
    if unloaded or payload.window_s > MAX_WINDOW_S:
        clear_window(payload)
    for _ in range(2):
        _extend_window(arm, payload)
        if _block_agrees(arm, payload):
            _judge_window(arm, observer, thresholds, payload, events)
            break
        clear_window(payload)

    payload.block_s = payload.block_travel = 0.0
    for j in range(arm.n):
        payload.block_torque[j] = payload.block_variance[j] = 0.0
        for k in range(PAYLOAD_UNKNOWNS):
            payload.block_rows[j, k] = 0.0
