"""The parts of a step that allow for something, and that add it all up."""

import math

from torquewatch.monitor.build.jit import compiled
from torquewatch.monitor.kernel.allow.budget import (
    add_up,
    count,
    follow_heading,
    price_thresholds,
)
from torquewatch.monitor.kernel.allow.ceiling import update_gains
from torquewatch.monitor.kernel.allow.constants import FADE_S, REST_S
from torquewatch.monitor.kernel.allow.expected import (
    SLOTS,
    WEIGHT,
    Kind,
    explain,
    is_due,
    open_fit,
    remember_amounts,
    set_load_columns,
    set_place_columns,
)
from torquewatch.monitor.kernel.allow.handover import follow_handover, resume_handover
from torquewatch.monitor.kernel.allow.loads import (
    follow_loads,
    follow_spread,
    follow_sudden_load,
    judge_handover,
    name_old_load,
    name_other_load,
    pause_handover,
    set_excess_column,
)
from torquewatch.monitor.kernel.allow.memory import recall_cell, set_memory_columns
from torquewatch.monitor.kernel.allow.places import choose_places, share_of_bounds
from torquewatch.monitor.kernel.allow.table import NO_ALLOWANCE, Allowance
from torquewatch.monitor.kernel.estimate.observer import Band
from torquewatch.monitor.kernel.state import KernelState, Setup
from torquewatch.monitor.permit.causes import Cause, mask
from torquewatch.monitor.permit.events import is_open

CLAMPING = mask([Cause.COLLISION, Cause.PAYLOAD])


@compiled
def expect_forces(setup: Setup, state: KernelState) -> None:
    """Call this between the prediction and the observer."""
    arm, links, handover, expected = setup.arm, state.links, state.handover, state.expected
    work, drives, observer, dt = setup.work, state.drives, state.observer, state.clock.dt
    recall = state.recall
    if work.profile_expects and not expected.active:
        choose_places(arm, work, state.sample, state.stations, expected, 0.0)
    if handover.left_s <= 0:
        handover.rested_s += dt
    if not (is_due(expected, handover) or recall.gate > 0 or state.excess.spread_kg > 0):
        for j in range(arm.n if expected.active else 0):
            observer.explained[j] = expected.widening[j] = 0.0
        expected.active = False
        return
    if not expected.active:
        open_fit(arm, expected)
        recall.is_new, state.excess.begun = recall.gate > 0, False
    set_load_columns(arm, setup.drives, links, handover, expected, dt)
    for slot in range(SLOTS):
        if not expected.wanted[slot]:
            expected.gate[slot] = max(expected.gate[slot] - dt / FADE_S, 0.0)
    for slot in range(SLOTS):
        place, gate = work.places[expected.place[slot]], share_of_bounds(work, expected, slot)
        set_place_columns(arm, links, place, expected, slot, gate, dt)
        if expected.wanted[slot]:
            is_press = place.kind == Kind.PRESS
            expected.widened_for = Allowance.PRESS.value if is_press else Allowance.TAUGHT.value
    set_memory_columns(arm, setup.cells, recall, expected, dt)
    set_excess_column(arm, work, links, handover, state.excess, expected, dt)
    if recall.is_near:
        expected.widened_for = Allowance.MEMORY.value
    noise = state.thresholds.collision[Band.STEADY]
    explain(
        arm,
        setup.drives,
        state.sample,
        drives,
        handover,
        observer,
        expected,
        noise,
        state.clock,
        recall.gate,
    )


@compiled
def _follow_handover(setup: Setup, state: KernelState, has_loads: bool) -> None:
    arm, work, links, drives = setup.arm, setup.work, state.links, state.drives
    handover, expected, events = state.handover, state.expected, state.events
    resume_handover(handover, work.handover_s, state.sample.speed)
    is_over = handover.left_s > 0 and follow_handover(
        handover,
        state.clock.dt,
        expected.amount[WEIGHT],
        state.sample.speed,
        state.stations.visited > 0,
        is_open(events, Cause.COLLISION),
    )
    if is_over and handover.paused:
        allowed = state.thresholds.collision[Band.STEADY]
        pause_handover(arm, handover, expected, allowed, has_loads)
    # Where the load varies, nothing tells a light part from none.
    is_judged = is_over and handover.judged and state.excess.spread_kg == 0
    stays = is_judged and judge_handover(handover, events)
    if stays or (handover.suspect and is_open(events, Cause.COLLISION)):
        name_old_load(arm, work, links, drives, handover, expected, events, has_loads)
    handover.suspect &= handover.rested_s < REST_S


@compiled
def follow_work(setup: Setup, state: KernelState, tick_s: float) -> None:
    """Call this after detection. `tick_s` is the time since the last tick, if this is one."""
    arm, work, sample, links = setup.arm, setup.work, state.sample, state.links
    drives, observer, stations, events = state.drives, state.observer, state.stations, state.events
    has_loads = work.level_count > 1 and not stations.loads_told
    _follow_handover(setup, state, has_loads)
    if has_loads and (tick_s or not stations.load_known):
        allowed = state.thresholds.collision[Band.STEADY]
        follow_loads(arm, work, sample, links, drives, state.handover, stations)
        follow_sudden_load(arm, work, links, observer, stations, allowed, tick_s)
        if is_open(events, Cause.COLLISION) and state.handover.left_s <= 0:
            name_other_load(arm, work, links, drives, observer, stations, events, allowed, tick_s)
        else:
            stations.matching_s = 0.0
    if tick_s:
        choose_places(arm, work, sample, stations, state.expected, tick_s)
        recall_cell(arm, setup.cells, sample, stations.velocity, state.recall)
        if state.recall.is_near and not stations.current:
            stations.current = setup.cells.place[state.recall.cell]
        follow_spread(work, links, state.handover, stations, state.excess, tick_s)


@compiled
def is_guided(setup: Setup, state: KernelState) -> bool:
    """Guiding does not end a collision, so the bands are watched until that has gone."""
    return bool(setup.work.guiding and not state.events.open & CLAMPING)


@compiled
def add_up_allowances(setup: Setup, state: KernelState, tick_s: float) -> None:
    """Call this at each tick, after the thresholds."""
    arm, sample, links, budget = setup.arm, state.sample, state.links, state.budget
    observer, thresholds = state.observer, state.thresholds
    mute = Allowance.GUIDING.value if is_guided(setup, state) else NO_ALLOWANCE
    mute = Allowance.DRIVES_OFF.value if state.power.muted else mute
    follow_heading(arm, sample, links, budget)
    update_gains(arm, budget.levers, state.ceiling)
    contact_stops = bool(setup.stopping >> Cause.CONTACT & 1)
    price_thresholds(arm, setup.tuning, observer, thresholds, state.recall, budget, contact_stops)
    budget.spread_kg = state.excess.spread_kg
    remember_amounts(state.expected, sample.speed, tick_s)
    add_up(
        arm,
        setup.work,
        state.handover,
        state.expected,
        state.drives,
        observer,
        thresholds,
        state.wrench,
        state.ceiling,
        budget,
        setup.limits,
        mute,
        tick_s,
    )
    if state.clock.settled and not (state.power.muted or state.history.lacks_torque):
        count(arm, state.clock, sample, links, budget, state.tally, tick_s)


@compiled
def stated_force(state: KernelState) -> float:
    """It is infinite while the torques say nothing, and in a recovery, which has its own rules."""
    is_blind = state.power.limp or state.history.lacks_torque or state.recovery.left_s > 0
    is_known = state.budget.force_n > 0 and not is_blind
    return float(state.budget.force_n) if is_known else math.inf
