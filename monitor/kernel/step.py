"""One sample through the whole monitor, and the one entry point that live and replay share."""

import math
from collections.abc import Callable

from torquewatch.monitor.kernel import payload
from torquewatch.monitor.kernel.actuators import check_dead_drive, check_weak_drive
from torquewatch.monitor.kernel.contact import baseline_rate, detect_contact
from torquewatch.monitor.kernel.display import update_trace
from torquewatch.monitor.kernel.drive import predict_torque, restart_drives
from torquewatch.monitor.kernel.dynamics import momentum_terms, place_links
from torquewatch.monitor.kernel.events import close, report
from torquewatch.monitor.kernel.handover import allow_old_load, begin_handover
from torquewatch.monitor.kernel.inputs import RESTART, SKIP, accept
from torquewatch.monitor.kernel.intake import add_gravity, align
from torquewatch.monitor.kernel.jit import compiled, entry_point, source_digest
from torquewatch.monitor.kernel.layout import (
    CAUSES,
    EVENT_CAPACITY,
    SETUP,
    STATE,
    Cause,
    Command,
    Record,
)
from torquewatch.monitor.kernel.limits import check_limits
from torquewatch.monitor.kernel.location import follow_touch
from torquewatch.monitor.kernel.observer import SETTLING_S, forget_residuals, observe
from torquewatch.monitor.kernel.power import is_muted
from torquewatch.monitor.kernel.sensor import read_sensor
from torquewatch.monitor.kernel.stopping import begin_recovery, follow_stop, update_permit
from torquewatch.monitor.kernel.thresholds import (
    update_features,
    update_gravity_sigma,
    update_thresholds,
)
from torquewatch.monitor.kernel.wrench import (
    check_force,
    estimate_wrench,
    follow_jacobian,
    forget_wrench,
    update_whitener,
)
from torquewatch.monitor.state import STOPPED, TRANSITIONS, Trigger
from torquewatch.records import Array

# What changes only with the pose is updated this often.
TICK_S = 0.0195
# Limits and faults clear once this much good data has passed without them.
CLEARING_S = 0.1
FIRST_SELF_CLEARING = int(Cause.PEAK_TORQUE)
# These latch a stop and are over at once, so they never stand in the way of a reset.
MOMENTARY = sum(
    1 << cause for cause in (Cause.DRIVES_LIMP, Cause.RESTART, Cause.TEST_STOP, Cause.MANUAL_STOP)
)
HAZARD, RESET, SETTLED = int(Trigger.HAZARD), int(Trigger.RESET), int(Trigger.SETTLED)
# One sample can close, open and close again an event of each cause.
EVENT_ROOM = EVENT_CAPACITY - 3 * CAUSES


@compiled
def _advance_state(setup: Record, now: Record, triggers: int) -> None:
    hazards = now.open_causes & ~(0 if setup.stop_on_contact else 1 << Cause.CONTACT.value)
    if hazards:
        triggers |= HAZARD
        now.nearness = 1.0
    was_stopped = now.state == STOPPED
    now.state = TRANSITIONS[now.state, triggers]
    update_permit(now, hazards, was_stopped)
    if hazards & MOMENTARY:
        for cause in range(CAUSES):
            if MOMENTARY >> cause & 1:
                close(now, cause)


@compiled
def _obey(setup: Record, now: Record, command: int) -> None:
    if command == Command.REPORT.value:
        report(now, now.told_cause, now.told_joint, math.nan, math.nan)
        if now.told_cause == Cause.GAP.value:
            now.unbroken = now.settled = 0
    elif command == Command.RECOVER.value:
        begin_recovery(setup, now)
    elif command == Command.PAYLOAD_ADOPTED.value:
        close(now, Cause.PAYLOAD.value)
        payload.clear_window(now)
        forget_residuals(setup, now)
        now.unbroken = now.settled = 0
    elif command == Command.PAYLOAD_DECLARED.value:
        close(now, Cause.PAYLOAD.value)
        payload.clear_window(now)
        # Otherwise the new mass would seem to have gained its momentum in one step.
        momentum_terms(setup, now)
        for j in range(setup.n):
            now.last_momentum[j] = now.momentum[j]
        begin_handover(setup, now)
    _advance_state(setup, now, RESET if command == Command.RESET.value else 0)


@compiled
def _watch(setup: Record, now: Record, sensor: Array) -> None:
    now.tick_dt += now.dt
    ticks = now.tick_dt >= TICK_S
    if ticks or not now.settled:
        update_gravity_sigma(setup, now)
    predict_torque(setup, now)
    if now.handover_s > 0:
        allow_old_load(setup, now)
    observe(setup, now, baseline_rate(now))
    update_features(setup, now)
    update_thresholds(setup, now)
    if is_muted(setup, now):
        forget_residuals(setup, now)
        forget_wrench(now)
        now.nearness = now.tick_dt = 0.0
        return
    if ticks or not now.settled:
        update_whitener(setup, now)
    follow_jacobian(setup, now)
    now.has_sensor = len(sensor) > 0 and read_sensor(setup, now, sensor)
    if not now.has_sensor:
        estimate_wrench(setup, now)
    detect_contact(setup, now)
    check_force(setup, now)
    follow_touch(setup, now)
    check_dead_drive(setup, now)
    payload.add_sample(setup, now)
    if ticks:
        payload.add_tick(setup, now, now.tick_dt)
        check_weak_drive(setup, now, now.tick_dt)
        now.tick_dt = 0.0


@compiled
def _clear_causes(now: Record) -> None:
    for cause in range(FIRST_SELF_CLEARING, CAUSES if now.open_causes else 0):
        if now.clock - now.last_seen[cause] >= CLEARING_S and not now.held_causes >> cause & 1:
            close(now, cause)


def _build(digest: int) -> Callable[[Array, Array, Array, Array, int], int]:
    # Numba's cache sees changes to this file alone, but it does key on closure values.
    def run(
        setup_memory: Array, state_memory: Array, rows: Array, trace: Array, command: int
    ) -> int:
        """Obey `command`, then step through `rows` until they end or the event list is full.

        Return how many rows were taken. Where `trace` has rows, each gets that sample's signals.
        """
        setup, now = setup_memory.view(SETUP)[0], state_memory.view(STATE)[0]
        if digest and command != Command.NONE.value:
            _obey(setup, now, command)
        for index in range(len(rows)):
            if now.event_count > EVENT_ROOM:
                return index
            align(setup, now, rows[index])
            verdict = accept(setup, now, now.aligned)
            if verdict == SKIP:
                now.dt = 0.0
            else:
                now.settled = now.age >= SETTLING_S
                place_links(setup, now)
                if setup.adds_gravity:
                    add_gravity(setup, now)
                momentum_terms(setup, now)
                if verdict == RESTART:
                    restart_drives(setup, now)
                    now.handover_s = 0.0
                else:
                    _watch(setup, now, rows[index, 1 + 3 * setup.n :])
                check_limits(setup, now)
                follow_stop(setup, now)
                _clear_causes(now)
            if not now.settled:
                forget_wrench(now)
            _advance_state(setup, now, SETTLED if now.settled and verdict != SKIP else 0)
            update_trace(setup, now)
            if len(trace):
                for k in range(trace.shape[1]):
                    trace[index, k] = state_memory[k]
        return len(rows)

    return entry_point(run)


run = _build(source_digest())
