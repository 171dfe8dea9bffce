"""The parts of a step that allow for something, and that add it all up."""

import math

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.kernel.allow.budget import (
    add_up,
    count,
    follow_heading,
    price_thresholds,
)
from torquewatch.monitor.kernel.allow.ceiling import update_gains
from torquewatch.monitor.kernel.allow.constants import CLEAR_S, FADE_S, JUDGED_SPREAD, REST_S
from torquewatch.monitor.kernel.allow.expected import (
    WEIGHT,
    explain,
    open_fit,
    remember_amounts,
    set_load_columns,
    set_profile_columns,
)
from torquewatch.monitor.kernel.allow.handover import follow_handover, resume_handover
from torquewatch.monitor.kernel.allow.loads import (
    follow_loads,
    follow_step,
    follow_sudden_load,
    hold_nearest_level,
    is_at_a_station,
    judge_handover,
    name_old_load,
    name_other_load,
    pause_handover,
    weigh_old_load,
)
from torquewatch.monitor.kernel.allow.memory import (
    FORCE_LAYERS,
    NO_CELL,
    Layer,
    follow_floors,
    follow_trail,
    recall_cells,
    set_memory_columns,
)
from torquewatch.monitor.kernel.allow.places import OFF_THE_PATH
from torquewatch.monitor.kernel.allow.table import NO_ALLOWANCE, Allowance
from torquewatch.monitor.kernel.allow.tracking import (
    follow_centre,
    follow_load_bounds,
    reweigh,
    set_tracked_columns,
)
from torquewatch.monitor.kernel.estimate.observer import Band
from torquewatch.monitor.kernel.state import KernelState, Setup
from torquewatch.monitor.permit.causes import Cause, mask
from torquewatch.monitor.permit.events import is_open

CLAMPING = mask([Cause.COLLISION, Cause.PAYLOAD])


@compiled
def force_gate(setup: Setup, state: KernelState) -> float:
    """Return, from 0 to 1, how far a force is expected."""
    gates, profile_gate = state.recall.gates, state.expected.profile_gate
    return float(max(1.0 * setup.work.profile_expects, profile_gate, gates[0], gates[1]))


@compiled
def expect_forces(setup: Setup, state: KernelState) -> None:
    """Call this between the prediction and the observer."""
    arm, links, handover, expected = setup.arm, state.links, state.handover, state.expected
    work, drives, observer, dt = setup.work, state.drives, state.observer, state.clock.dt
    recall, tracked, is_starting = state.recall, state.tracked, not state.clock.settled
    follow_trail(arm, state.sample, recall, is_open(state.events, Cause.COLLISION), is_starting)
    if is_starting:
        # A force that is there already must be explained before the baseline takes it in.
        _follow_memory(setup, state, 0.0)
    gate = force_gate(setup, state)
    if handover.left_s <= 0:
        handover.rested_s += dt
    if not (gate > 0 or handover.left_s > 0 or handover.reverted or tracked.is_on):
        for j in range(arm.n if expected.active else 0):
            observer.explained[j] = expected.widening[j] = 0.0
        expected.active = False
        return
    if not expected.active:
        open_fit(arm, expected)
        tracked.begun = False
    set_load_columns(arm, setup.drives, links, handover, expected, dt)
    set_profile_columns(arm, work, links, expected, dt)
    set_memory_columns(arm, setup.cells, recall, expected, dt)
    set_tracked_columns(arm, work, links, handover, tracked, expected, state.sample.speed, dt)
    if recall.near[Layer.TAUGHT] != NO_CELL:
        expected.widened_for = Allowance.TAUGHT.value
    elif work.profile_expects:
        expected.widened_for = Allowance.PRESS.value
    elif recall.near[Layer.WORK] != NO_CELL:
        expected.widened_for = Allowance.MEMORY.value
    for j in range(arm.n):
        scale = max(setup.tuning.scale[j], 1.0)
        expected.noise[j] = state.thresholds.collision[Band.STEADY, j] / scale
    sample, clock = state.sample, state.clock
    explain(arm, setup.drives, sample, drives, handover, observer, expected, clock, gate)


@compiled
def _end_weighing(setup: Setup, state: KernelState) -> None:
    """An arm that has only stood is weighed again as it moves off, or follows its station."""
    handover = state.handover
    if not is_open(state.events, Cause.COLLISION):
        share = handover.carried_share if handover.carried_s >= CLEAR_S else handover.share
        hold_nearest_level(
            setup.arm, setup.work, state.links, state.drives, handover, state.expected, share
        )
    state.stations.visited *= not handover.paused


@compiled
def _follow_handover(setup: Setup, state: KernelState, has_loads: bool) -> None:
    arm, work, links, drives = setup.arm, setup.work, state.links, state.drives
    handover, expected, events = state.handover, state.expected, state.events
    if resume_handover(handover, work.handover_s, state.sample.speed) and handover.any_level:
        state.stations.load_known = False
    # Where the load varies much, nothing tells a light part from none.
    spread_kg = max(-state.tracked.bounds[0, 0], state.tracked.bounds[1, 0])
    varies = spread_kg > JUDGED_SPREAD * abs(handover.load[0])
    is_over = handover.left_s > 0 and follow_handover(
        handover,
        state.clock.dt,
        expected.amount[WEIGHT],
        state.sample.speed,
        state.stations.visited > 0,
        is_open(events, Cause.COLLISION),
        varies,
    )
    allowed = state.thresholds.collision[Band.STEADY]
    if is_over and handover.any_level:
        _end_weighing(setup, state)
    elif is_over and handover.paused:
        at_station = has_loads or is_at_a_station(arm, work, state.sample, -handover.load[0])
        pause_handover(arm, handover, expected, allowed, at_station)
    elif handover.reverted and handover.may_step:
        follow_step(arm, handover, expected, allowed, state.clock.dt)
    is_judged = is_over and handover.judged and not (varies or handover.any_level)
    stays = is_judged and judge_handover(handover, events)
    if stays or (handover.suspect and is_open(events, Cause.COLLISION)):
        name_old_load(
            arm, work, links, drives, state.observer, handover, expected, events, has_loads
        )
    handover.suspect &= handover.rested_s < REST_S


@compiled
def follow_work(setup: Setup, state: KernelState, tick_s: float) -> None:
    """Call this after detection. `tick_s` is the time since the last tick, if this is one."""
    arm, work, sample, links = setup.arm, setup.work, state.sample, state.links
    drives, observer, stations, events = state.drives, state.observer, state.stations, state.events
    has_loads = work.level_count > 1 and not (stations.loads_told or work.has_range)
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
        _follow_memory(setup, state, tick_s)
        handover, tracked = state.handover, state.tracked
        follow_load_bounds(work, links, handover, stations, tracked, sample.speed, tick_s)
        weigh_old_load(arm, observer, handover, state.expected, stations, sample.speed, tick_s)
        follow_centre(arm, drives, handover, tracked, tick_s)
        is_free = handover.left_s <= 0 and force_gate(setup, state) == 0 and not events.open
        if tracked.doubt_kg > 0 and is_free:
            reweigh(tracked, state.expected, sample.speed, tick_s)


@compiled
def _follow_memory(setup: Setup, state: KernelState, tick_s: float) -> None:
    cells, recall, stations = setup.cells, state.recall, state.stations
    stations.current = stations.visited
    if not cells.count:
        return
    recall_cells(setup.arm, cells, state.sample, recall, setup.work.profile_expects, tick_s)
    follow_floors(setup.arm, cells, recall, state.sample.speed, tick_s)
    for layer in range(FORCE_LAYERS):
        cell = recall.near[layer]
        if cell != NO_CELL and (layer == Layer.TAUGHT or not stations.current):
            stations.current = cells.place[cell]
    if recall.astray_s > FADE_S and not stations.current:
        stations.current = OFF_THE_PATH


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
    remember_amounts(state.expected, sample.speed, tick_s)
    add_up(
        arm,
        state.tracked,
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
