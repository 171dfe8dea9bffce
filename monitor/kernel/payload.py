"""Naming a collision as a change of payload, when a mass at the tip explains it for long enough.

Samples are averaged into blocks. A window of blocks grows for as long as one mass and one centre
fit them all, and starts again at the first block that disagrees.
"""

import math

from torquewatch.monitor.kernel.dynamics import holding_row, tip_motion
from torquewatch.monitor.kernel.events import close, is_open, latest, report
from torquewatch.monitor.kernel.jit import compiled
from torquewatch.monitor.kernel.layout import PAYLOAD_UNKNOWNS, Band, Cause, Record
from torquewatch.monitor.kernel.maths import add, larger, times

BLOCK_S = 0.25
# Longer than a person pushes evenly.
MIN_WINDOW_S = 2.0
PATIENCE_S = 10.0
MAX_WINDOW_S = 30.0
# Model error changes with the pose, so travel brings new evidence and waiting does not.
TRAVEL_PER_READING = 1.0
STILL_TRAVEL = 0.005

THRESHOLD_SIGMAS = 4.0
MIN_SIGMA_SHARE = 0.002
STICTION_SIGMA_SHARE = 0.6
# Of the arm's reach.
CENTRE_SIGMA = 0.1
MAX_CENTRE = 0.35
MISFIT_SHARE = 0.05
MOVING_DRIFT_SHARE = 0.1
PRECISE_KG = 0.08
PRECISE_SHARE = 0.03
SIGNIFICANT_SIGMAS = 5.0

RIGHT_SIDE, UNIT_SIDE = PAYLOAD_UNKNOWNS, PAYLOAD_UNKNOWNS + 1


@compiled
def add_sample(setup: Record, now: Record) -> None:
    travel = 0.0
    for j in range(setup.n):
        now.block_torque[j] -= now.dt * now.centred[j]
        travel = larger(travel, abs(now.dq[j]) * (1.0 - now.sticking[j]))
    now.block_travel += travel * now.dt


@compiled
def add_tick(setup: Record, now: Record, dt: float) -> None:
    """Add the torque that a unit load would have needed since the last tick."""
    last = setup.n - 1
    tip, velocity = tip_motion(setup, now)
    before = (now.tip_velocity[0], now.tip_velocity[1], now.tip_velocity[2])
    now.tip_velocity[0], now.tip_velocity[1], now.tip_velocity[2] = velocity
    gravity = (setup.gravity[0], setup.gravity[1], setup.gravity[2])
    impulse = add(add(velocity, times(-1.0, before)), times(-dt, gravity))
    for j in range(setup.n):
        unit = holding_row(setup, now, j, last, tip, impulse)
        for k in range(PAYLOAD_UNKNOWNS):
            now.block_rows[j, k] += unit[k]
        sigma = larger(now.steady_error[j] / THRESHOLD_SIGMAS, MIN_SIGMA_SHARE * setup.scale[j])
        now.block_variance[j] += dt * (sigma**2 + (STICTION_SIGMA_SHARE * now.slack[j]) ** 2)
    now.block_s += dt
    if now.block_s >= BLOCK_S:
        _end_block(setup, now)


@compiled
def _extend_window(setup: Record, now: Record) -> None:
    """Add the block, and fit mass and first moment by weighted least squares."""
    now.window_s += now.block_s
    now.window_blocks += 1
    now.window_travel += now.block_travel
    weight = (1.0 + now.window_travel / TRAVEL_PER_READING) / now.window_blocks
    normal, solved = now.normal, now.solved
    for a in range(PAYLOAD_UNKNOWNS):
        for j in range(setup.n):
            weighted = now.block_rows[j, a] / now.block_variance[j]
            normal[a, RIGHT_SIDE] += weighted * now.block_torque[j]
            for b in range(PAYLOAD_UNKNOWNS):
                normal[a, b] += weighted * now.block_rows[j, b]
        for b in range(UNIT_SIDE):
            solved[a, b] = weight * normal[a, b]
        solved[a, UNIT_SIDE] = 1.0 if a == 0 else 0.0
        moment_sigma = CENTRE_SIGMA * setup.reach_m * (abs(now.fit[0]) + 0.5)
        solved[a, a] += 1e-6 if a == 0 else moment_sigma**-2
    for pivot in range(PAYLOAD_UNKNOWNS):
        for a in range(PAYLOAD_UNKNOWNS):
            factor = 0.0 if a == pivot else solved[a, pivot] / solved[pivot, pivot]
            for b in range(UNIT_SIDE + 1):
                solved[a, b] -= factor * solved[pivot, b]
    for a in range(PAYLOAD_UNKNOWNS):
        now.fit[a] = solved[a, RIGHT_SIDE] / solved[a, a]
    now.fit_sigma = math.sqrt(solved[0, UNIT_SIDE] / solved[0, 0])


@compiled
def _block_agrees(setup: Record, now: Record) -> bool:
    information = pull = 0.0
    fits = True
    for j in range(setup.n):
        fitted = 0.0
        for k in range(PAYLOAD_UNKNOWNS):
            fitted += now.block_rows[j, k] * now.fit[k]
        miss, variance = now.block_torque[j] - fitted, now.block_variance[j]
        if not abs(miss) <= THRESHOLD_SIGMAS * math.sqrt(variance) + MISFIT_SHARE * abs(fitted):
            fits = False
        information += now.block_rows[j, 0] ** 2 / variance
        pull += now.block_rows[j, 0] * miss / variance
    # A slow squeeze fits a mass at each moment, but not the same mass as at first.
    mass, sigma = now.fit[0] + pull / (information + 1e-9), (information + 1e-9) ** -0.5
    if now.window_blocks == 1:
        now.first_mass, now.first_sigma = mass, sigma
    allowed = 3 * math.hypot(sigma, now.first_sigma)
    if now.window_travel > STILL_TRAVEL * now.window_blocks:
        allowed += MOVING_DRIFT_SHARE * abs(mass)
    return bool(fits and abs(mass - now.first_mass) <= allowed)


@compiled
def clear_window(now: Record) -> None:
    now.window_s = now.window_blocks = now.window_travel = 0.0
    for a in range(PAYLOAD_UNKNOWNS):
        for b in range(UNIT_SIDE):
            now.normal[a, b] = 0.0


@compiled
def _is_plausible_load(setup: Record, now: Record) -> bool:
    mass, sigma = now.fit[0], now.fit_sigma
    moment = math.sqrt(now.fit[1] ** 2 + now.fit[2] ** 2 + now.fit[3] ** 2)
    known_enough = sigma <= larger(PRECISE_KG, PRECISE_SHARE * abs(mass))
    # A stopped arm will learn no more, so it reports what it has.
    waited = now.window_s >= PATIENCE_S or now.rest_s >= MIN_WINDOW_S
    return bool(
        now.window_s >= MIN_WINDOW_S
        and (known_enough or waited)
        and abs(mass) >= SIGNIFICANT_SIGMAS * sigma
        and moment <= MAX_CENTRE * setup.reach_m * abs(mass)
        # An arm pressing down on something also feels lighter.
        and mass >= -setup.droppable_kg - 2 * sigma
    )


@compiled
def _name_load(setup: Record, now: Record) -> None:
    joint, worst = 0, 0.0
    for j in range(setup.n):
        share = abs(now.steady[j]) / now.threshold[Band.STEADY.value, j]
        if share > worst:
            joint, worst = j, share
    close(now, Cause.PAYLOAD.value)
    report(now, Cause.PAYLOAD.value, joint, now.threshold[Band.STEADY.value, joint], now.fit[0])
    event = latest(now)
    event.link, event.spread = setup.n - 1, now.fit_sigma
    for k in range(PAYLOAD_UNKNOWNS):
        now.named[k] = now.fit[k]


@compiled
def _judge_window(setup: Record, now: Record) -> None:
    mass, sigma = now.fit[0], now.fit_sigma
    if not is_open(now, Cause.PAYLOAD.value):
        if is_open(now, Cause.COLLISION.value) and _is_plausible_load(setup, now):
            _name_load(setup, now)
        return
    named = now.named[0]
    if now.window_blocks < 2 or abs(mass - named) < larger(4 * sigma, 0.2 * abs(named)):
        return
    if abs(mass) <= larger(2 * sigma, 0.1 * abs(named)):
        # The load has gone again, which the model already matches.
        _name_load(setup, now)
        close(now, Cause.PAYLOAD.value)
    elif _is_plausible_load(setup, now):
        _name_load(setup, now)


@compiled
def _end_block(setup: Record, now: Record) -> None:
    for j in range(setup.n):
        now.block_torque[j] /= now.block_s
        now.block_variance[j] /= now.block_s
        for k in range(PAYLOAD_UNKNOWNS):
            now.block_rows[j, k] /= now.block_s
    now.rest_s = now.rest_s + now.block_s if now.block_travel < STILL_TRAVEL else 0.0

    unloaded = abs(now.fit[0]) < 2 * now.fit_sigma and not is_open(now, Cause.COLLISION.value)
    if unloaded or now.window_s > MAX_WINDOW_S:
        clear_window(now)
    for _ in range(2):
        _extend_window(setup, now)
        if _block_agrees(setup, now):
            _judge_window(setup, now)
            break
        clear_window(now)

    now.block_s = now.block_travel = 0.0
    for j in range(setup.n):
        now.block_torque[j] = now.block_variance[j] = 0.0
        for k in range(PAYLOAD_UNKNOWNS):
            now.block_rows[j, k] = 0.0
