"""What a command does to the kernel's memory.

Commands are rare, so these run from Python, and call the functions that a sample runs compiled.
"""

import math

from torquewatch.monitor.build.memory import NO_JOINT
from torquewatch.monitor.kernel.allow.ceiling import forget_unforgiven
from torquewatch.monitor.kernel.allow.expected import FIRST_OF_LOAD
from torquewatch.monitor.kernel.allow.handover import begin_handover
from torquewatch.monitor.kernel.allow.loads import hidden_kg, hold, seems_to_hold_another
from torquewatch.monitor.kernel.allow.memory import NO_CELL
from torquewatch.monitor.kernel.allow.step import is_guided
from torquewatch.monitor.kernel.estimate.observer import Band, forget_residuals
from torquewatch.monitor.kernel.estimate.payload import clear_window
from torquewatch.monitor.kernel.state import KernelState, Setup
from torquewatch.monitor.kernel.step import check_bands, conclude
from torquewatch.monitor.permit.causes import Cause
from torquewatch.monitor.permit.events import close, report
from torquewatch.monitor.permit.freshness import break_off
from torquewatch.monitor.permit.latch import RESET, STOPPED
from torquewatch.monitor.permit.recovery import begin_recovery
from torquewatch.records import Array


def report_cause(setup: Setup, state: KernelState, cause: Cause, joint: int = NO_JOINT) -> None:
    report(state.events, cause, joint, math.nan, math.nan)
    if cause is Cause.GAP:
        break_off(state.clock)
    conclude(setup, state, 0)


def hold_cause(
    setup: Setup, state: KernelState, cause: Cause, holds: bool, joint: int = NO_JOINT
) -> None:
    """Raise a cause that lasts until this is called again."""
    events = state.events
    events.held = events.held & ~(1 << cause) | holds << cause
    if holds:
        report_cause(setup, state, cause, joint)


def reset(setup: Setup, state: KernelState) -> None:
    was_stopped = state.latch.state == STOPPED
    if was_stopped and is_guided(setup, state) and not state.power.muted:
        # A load that guiding hides bars a reset like any other.
        check_bands(setup, state)
    conclude(setup, state, RESET)
    if not was_stopped or state.latch.state == STOPPED:
        return
    state.power.blind_s = 0.0
    was_loaded, state.power.stopped_loaded = state.power.stopped_loaded, False
    allowed = state.thresholds.collision[Band.STEADY]
    # Someone may have taken a part out of the gripper, or put one in. After a collision, what is
    # left of a person's force would look the same.
    if state.clock.settled and not was_loaded:
        state.stations.load_known &= not seems_to_hold_another(
            setup.arm, setup.work, state.links, state.observer, allowed
        )


def recover(setup: Setup, state: KernelState, seconds: float) -> None:
    is_unseen = state.power.muted and state.power.load_s > 0
    load = state.power.last_load if is_unseen else state.display.external
    begin_recovery(state.recovery, seconds, load)
    conclude(setup, state, 0)


def adopt_load(setup: Setup, state: KernelState) -> None:
    """Call this once the model carries the load that was named."""
    _forget_load(state)
    state.tracked.doubt_kg = hidden_kg(
        setup.arm, setup.work, state.links, state.handover, state.expected
    )
    forget_residuals(setup.arm, state.observer)
    forget_unforgiven(setup.arm, state.ceiling)
    break_off(state.clock)
    conclude(setup, state, 0)


def settle_load(setup: Setup, state: KernelState) -> None:
    """Call this once the model carries what an adopted load was found to weigh."""
    expected, more_kg = state.expected, state.tracked.reweighed_kg
    expected.found[:] -= more_kg * expected.column[FIRST_OF_LOAD]
    expected.amount[FIRST_OF_LOAD] -= more_kg
    expected.fresh = True
    hold(setup.arm, state.links, state.drives, state.links.held_kg)
    _forget_load(state)


def hand_over(setup: Setup, state: KernelState, old_load: Array, seconds: float | None) -> None:
    """Call this once the model carries a new load. For a while `old_load` more will do.

    Without `seconds`, that is until the arm has moved on.
    """
    _forget_load(state)
    state.handover.load[:] = old_load
    if seconds != 0:
        leave_loads_to_program(setup, state)
    hold(setup.arm, state.links, state.drives, state.links.held_kg)
    if seconds is None:
        begin_handover(state.handover, setup.work.handover_s, True, not state.clock.settled)
    else:
        begin_handover(state.handover, seconds if state.clock.settled else 0.0, False, False)
    conclude(setup, state, 0)


def leave_loads_to_program(setup: Setup, state: KernelState) -> None:
    """Whoever announces loads announces all, so a station's own would count twice."""
    if not state.stations.loads_told:
        state.handover.load[:] += state.links.held_kg * setup.work.per_kg
        state.handover.paused = state.handover.reverted = False
        state.stations.loads_told, state.stations.visited, state.links.held_kg = True, 0, 0.0


def end_guiding(setup: Setup, state: KernelState) -> None:
    """The hand may let go at this very sample, which the filters would take for a blow."""
    if is_guided(setup, state):
        forget_residuals(setup.arm, state.observer)
        state.clock.unbroken = False


def forget_work(setup: Setup, state: KernelState) -> None:
    """Call this once the places have changed. A part stays held if the new work has its like."""
    levels_kg, handover = setup.work.levels_kg[: setup.work.level_count], state.handover
    is_sure = state.stations.load_known and handover.left_s <= 0 and not handover.paused
    keeps_part = is_sure and state.links.held_kg > 0 and state.links.held_kg in levels_kg
    state.links.held_kg *= keeps_part
    recall = state.recall
    recall.near[:], recall.source[:] = NO_CELL, 0
    recall.gates[:] = recall.floors[:] = state.tracked.memory[:] = recall.astray_s = 0.0
    state.expected.memory[:] = handover.left_s = 0.0
    handover.paused = handover.reverted = False
    state.stations.visited = state.stations.current = 0
    state.stations.load_known = keeps_part


def _forget_load(state: KernelState) -> None:
    close(state.events, Cause.PAYLOAD)
    clear_window(state.payload)
    tracked = state.tracked
    tracked.doubt_kg, tracked.reweighed_s, tracked.reweighed_kg, tracked.due = 0.0, 0.0, 0.0, False
