"""The part of a step that expects the work."""

from torquewatch.monitor.build.jit import compiled
from torquewatch.monitor.kernel.allow.constants import FADE_S, REST_S
from torquewatch.monitor.kernel.allow.expected import (
    SLOTS,
    WEIGHT,
    explain,
    is_due,
    open_fit,
    set_load_columns,
    set_place_columns,
)
from torquewatch.monitor.kernel.allow.guiding import check_guided_speed
from torquewatch.monitor.kernel.allow.handover import follow_handover
from torquewatch.monitor.kernel.allow.loads import (
    follow_loads,
    judge_handover,
    name_old_load,
    name_other_load,
)
from torquewatch.monitor.kernel.allow.places import choose_places
from torquewatch.monitor.kernel.detect.actuators import check_dead_drive
from torquewatch.monitor.kernel.estimate.observer import Band, forget_residuals
from torquewatch.monitor.kernel.state import TICK_S, KernelState, Setup
from torquewatch.monitor.permit.causes import Cause
from torquewatch.monitor.permit.events import close, is_open


@compiled
def expect_forces(setup: Setup, state: KernelState) -> None:
    """Call this between the prediction and the observer."""
    arm, links, handover, expected = setup.arm, state.links, state.handover, state.expected
    drives, observer, dt = state.drives, state.observer, state.clock.dt
    if setup.work.profile_expects and not expected.active:
        choose_places(arm, setup.work, state.sample, state.stations, expected, 0.0)
    if handover.left_s <= 0:
        handover.rested_s += dt
    if not is_due(expected, handover):
        for j in range(arm.n if expected.active else 0):
            observer.explained[j] = expected.widening[j] = 0.0
        expected.active = False
        return
    if not expected.active:
        open_fit(arm, expected)
    set_load_columns(arm, setup.drives, links, handover, expected, dt)
    for slot in range(SLOTS):
        if not expected.wanted[slot]:
            expected.gate[slot] = max(expected.gate[slot] - dt / FADE_S, 0.0)
        set_place_columns(arm, links, setup.work.places[expected.place[slot]], expected, slot, dt)
    noise = state.thresholds.collision[Band.STEADY]
    explain(
        arm, setup.drives, state.sample, drives, handover, observer, expected, noise, state.clock
    )


@compiled
def follow_work(setup: Setup, state: KernelState, tick_s: float) -> None:
    """Call this after detection. `tick_s` is the time since the last tick, if this is one."""
    arm, work, sample, links, drives = (
        setup.arm,
        setup.work,
        state.sample,
        state.links,
        state.drives,
    )
    handover, expected, stations, events = (
        state.handover,
        state.expected,
        state.stations,
        state.events,
    )
    has_loads = work.level_count > 1 and not stations.loads_told
    share, at_station = expected.amount[WEIGHT], stations.visited > 0
    is_over = handover.left_s > 0 and follow_handover(
        handover, state.clock.dt, share, sample.speed, at_station
    )
    stays = is_over and judge_handover(handover, events)
    if stays or (handover.suspect and is_open(events, Cause.COLLISION)):
        name_old_load(arm, work, links, drives, handover, expected, events, has_loads)
    handover.suspect &= handover.rested_s < REST_S
    if has_loads and (tick_s or not stations.load_known):
        follow_loads(arm, work, sample, links, drives, handover, stations)
        if is_open(events, Cause.COLLISION) and handover.left_s <= 0:
            allowed = state.thresholds.collision[Band.STEADY]
            name_other_load(
                arm, work, links, drives, state.observer, stations, events, allowed, tick_s
            )
        else:
            stations.matching_s = 0.0
    if tick_s:
        choose_places(arm, work, sample, stations, expected, tick_s)


@compiled
def watch_guided(setup: Setup, state: KernelState) -> None:
    """A hand on the arm is no collision. Its speed and its drives are still watched."""
    arm, sample, links, observer, events = (
        setup.arm,
        state.sample,
        state.links,
        state.observer,
        state.events,
    )
    for cause in (Cause.CONTACT, Cause.COLLISION, Cause.PAYLOAD):
        close(events, cause)
    forget_residuals(arm, observer)
    state.display.nearness = check_guided_speed(arm, setup.work, sample, links, events)
    check_dead_drive(
        arm,
        state.clock,
        sample,
        links,
        state.drives,
        observer,
        state.features,
        state.thresholds,
        state.actuators,
        events,
    )
    state.tick_s = 0.0 if state.tick_s >= TICK_S else state.tick_s
