"""One sample through the whole monitor, and the one entry point that live and replay share."""

import math
from collections.abc import Callable

from torquewatch.monitor.build.jit import compiled, entry_point, source_digest, viewer
from torquewatch.monitor.build.memory import NO_JOINT
from torquewatch.monitor.kernel.allow.coverage import update_gravity_sigma, widen
from torquewatch.monitor.kernel.allow.friction import adapt
from torquewatch.monitor.kernel.allow.hard_stop import read_raw
from torquewatch.monitor.kernel.allow.mute import check_blindness, check_creep, is_muted
from torquewatch.monitor.kernel.allow.profile import time_profile
from torquewatch.monitor.kernel.allow.ringing import allow_ringing
from torquewatch.monitor.kernel.allow.step import expect_forces, follow_work, watch_guided
from torquewatch.monitor.kernel.detect.actuators import check_dead_drive, check_weak_drive
from torquewatch.monitor.kernel.detect.contact import TOUCH_CAUSES, baseline_rate, detect_contact
from torquewatch.monitor.kernel.detect.evidence import weigh_evidence
from torquewatch.monitor.kernel.detect.features import update_features
from torquewatch.monitor.kernel.detect.limits import check_force, check_limits
from torquewatch.monitor.kernel.detect.location import follow_touch
from torquewatch.monitor.kernel.detect.thresholds import update_thresholds
from torquewatch.monitor.kernel.display import update_trace
from torquewatch.monitor.kernel.estimate.constants import SETTLING_S
from torquewatch.monitor.kernel.estimate.drive import predict_torque, restart_drives
from torquewatch.monitor.kernel.estimate.dynamics import momentum_terms, place_links
from torquewatch.monitor.kernel.estimate.observer import Band, forget_residuals, observe
from torquewatch.monitor.kernel.estimate.payload import add_sample, add_tick
from torquewatch.monitor.kernel.estimate.sensor import read_sensor
from torquewatch.monitor.kernel.estimate.wrench import (
    estimate_wrench,
    follow_jacobian,
    forget_wrench,
    update_whitener,
)
from torquewatch.monitor.kernel.intake.alignment import add_gravity, align
from torquewatch.monitor.kernel.intake.checks import check_sample
from torquewatch.monitor.kernel.intake.frozen import check_frozen
from torquewatch.monitor.kernel.intake.sample import take_sample
from torquewatch.monitor.kernel.maths import dot, larger, row
from torquewatch.monitor.kernel.state import SIGNAL_WORDS, TICK_S, KernelState, Setup
from torquewatch.monitor.kernel.stopping import follow_stop
from torquewatch.monitor.permit.causes import Cause
from torquewatch.monitor.permit.events import ENTRY_ROOM, Change
from torquewatch.monitor.permit.freshness import Flow
from torquewatch.monitor.permit.latch import SETTLED, STOPPED, decide
from torquewatch.records import Array

view_setup, view_state = viewer(Setup), viewer(KernelState)


@compiled
def complete_entries(setup: Setup, state: KernelState) -> None:
    """Add to each new entry how the arm stands."""
    arm, events, x, y, z = setup.arm, state.events, state.links.x, state.links.y, state.links.z
    n = arm.n
    for index in range(events.completed, events.count):
        estimate_wrench(arm, setup.fitting, state.wrench)
        entry = events.entries[index]
        entry.t, entry.measured = state.clock.t, math.nan
        entry.on_tool, entry.peak_force = state.touch.on_tool, state.touch.peak_force_n
        for a in range(3):
            entry.force[a], entry.force_sigma[a] = (
                state.wrench.value[0, a],
                state.wrench.sigma[0, a],
            )
            entry.push[a] = state.touch.push[a]
        entry.place = state.stations.current
        for j in range(n):
            entry.q[j] = state.sample.q[j]
        force = row(state.wrench.value, 0)
        in_last = dot(force, row(x, n - 1)), dot(force, row(y, n - 1)), dot(force, row(z, n - 1))
        for a in range(3):
            entry.tool_force[a] = dot(in_last, row(arm.tip_axes, a))
        if entry.change != Change.OPENS:
            entry.link = state.touch.link
        elif entry.joint != NO_JOINT:
            entry.measured = state.sample.tau[entry.joint]
            if math.isnan(entry.residual):
                entry.residual = state.observer.external[entry.joint]
    events.completed = events.count


@compiled
def conclude(setup: Setup, state: KernelState, triggers: int) -> None:
    """End a sample or a command."""
    was_stopped = state.latch.state == STOPPED
    if decide(
        state.latch, state.events, state.clock, state.halt, state.recovery, setup.stopping, triggers
    ):
        state.display.nearness = 1.0
    time_profile(
        state.program, state.clock.watched_s, state.latch.state == STOPPED and not was_stopped
    )
    complete_entries(setup, state)


@compiled
def _observe(setup: Setup, state: KernelState, refresh: bool) -> None:
    arm, clock, sample, links, drives = (
        setup.arm,
        state.clock,
        state.sample,
        state.links,
        state.drives,
    )
    observer, thresholds, features = state.observer, state.thresholds, state.features
    if refresh:
        update_gravity_sigma(arm, setup.coverage, links, drives, thresholds)
    predict_torque(arm, setup.drives, clock, sample, links, drives)
    expect_forces(setup, state)
    works = state.expected.active or setup.work.guiding
    untouched = not (state.events.open & TOUCH_CAUSES or works or state.power.muted)
    adapt(arm, clock, sample, drives, state.adaptation, untouched)
    rate, bounds = baseline_rate(state.contact, state.events), thresholds.contact[Band.STEADY]
    read_raw(arm, setup.drives, clock, sample, links, drives, observer)
    observe(arm, setup.filters, clock, drives, observer, rate, bounds)
    update_features(arm, clock, sample, links, drives, observer, features)
    widen(arm, setup.coverage, clock, sample, state.handover, state.expected, features, thresholds)
    update_thresholds(arm, setup.tuning, drives, state.adaptation, features, thresholds)
    allow_ringing(arm, clock, observer, state.swings, thresholds)
    weigh_evidence(arm, setup.tuning, observer, thresholds)


@compiled
def _find_wrench(setup: Setup, state: KernelState, reading: Array, refresh: bool) -> None:
    arm, clock, links, observer, wrench = (
        setup.arm,
        state.clock,
        state.links,
        state.observer,
        state.wrench,
    )
    thresholds, sensor = state.thresholds, state.sensor
    if refresh:
        update_whitener(arm, setup.fitting, observer, thresholds, wrench)
    follow_jacobian(arm, clock, links, observer, wrench)
    sensor.in_use = len(reading) > 0 and read_sensor(
        arm,
        setup.mounting,
        clock,
        links,
        observer,
        thresholds,
        wrench,
        sensor,
        state.events,
        reading,
    )
    wrench.due = not sensor.in_use


@compiled
def _detect(setup: Setup, state: KernelState) -> None:
    arm, clock, sample, links, events = (
        setup.arm,
        state.clock,
        state.sample,
        state.links,
        state.events,
    )
    observer, thresholds, features, wrench = (
        state.observer,
        state.thresholds,
        state.features,
        state.wrench,
    )
    contact_stops = bool(setup.stopping >> Cause.CONTACT & 1)
    nearness = detect_contact(
        arm, setup.tuning, clock, observer, thresholds, state.contact, events, contact_stops
    )
    if setup.limits.force_n < math.inf or state.sensor.in_use:
        estimate_wrench(arm, setup.fitting, wrench)
        nearness = larger(nearness, check_force(setup.limits, clock, wrench, events))
    state.display.nearness = nearness
    # An event that has just closed still needs the figures of its touch.
    complete_entries(setup, state)
    follow_touch(
        arm,
        setup.fitting,
        clock,
        links,
        observer,
        features,
        wrench,
        state.sensor,
        state.touch,
        events,
    )
    check_dead_drive(
        arm,
        clock,
        sample,
        links,
        state.drives,
        observer,
        features,
        thresholds,
        state.actuators,
        events,
    )
    add_sample(arm, clock, sample, state.drives, observer, state.payload)
    if state.tick_s >= TICK_S:
        add_tick(arm, links, observer, thresholds, state.payload, events, state.tick_s)
        check_weak_drive(arm, observer, thresholds, state.actuators, events, state.tick_s)
        state.tick_s = 0.0


@compiled
def _watch(setup: Setup, state: KernelState, reading: Array) -> None:
    arm, clock, observer = setup.arm, state.clock, state.observer
    state.tick_s += clock.dt
    refresh = state.tick_s >= TICK_S or not clock.settled
    _observe(setup, state, refresh)
    permit = state.latch.permit
    if is_muted(arm, clock, state.sample, state.power, state.links, observer, state.events, permit):
        complete_entries(setup, state)
        forget_residuals(arm, observer)
        forget_wrench(state.wrench)
        state.display.nearness = state.tick_s = 0.0
    elif setup.work.guiding:
        watch_guided(setup, state)
        forget_wrench(state.wrench)
    else:
        tick_s = state.tick_s if state.tick_s >= TICK_S else 0.0
        _find_wrench(setup, state, reading, refresh)
        _detect(setup, state)
        follow_work(setup, state, tick_s)


@compiled
def _use_sample(setup: Setup, state: KernelState, reading: Array, follows: bool) -> None:
    arm, source, clock, sample, links = (
        setup.arm,
        setup.source,
        state.clock,
        state.sample,
        state.links,
    )
    if follows:
        given, muted = state.history.aligned, state.power.muted
        check_frozen(arm, source, sample, state.frozen, links, state.events, given, clock.dt, muted)
    complete_entries(setup, state)
    follows = take_sample(arm, source, clock, sample, state.history.aligned, follows)
    clock.settled = clock.age_s >= SETTLING_S
    place_links(arm, links, sample.q, sample.dq)
    if source.lacks_gravity:
        add_gravity(arm, source, sample, links)
    momentum_terms(arm, links)
    if follows:
        _watch(setup, state, reading)
    else:
        restart_drives(arm, sample, links, state.drives)
        # A handover that waits for motion outlasts a break, but its filters start again.
        state.handover.left_s *= state.handover.by_motion
        state.handover.begun = state.expected.active = False
    check_creep(arm, sample, state.power, state.events)
    check_blindness(clock, state.power, state.events, state.latch.permit)
    nearness = check_limits(arm, setup.limits, clock, sample, state.actuators, state.events)
    state.display.nearness = larger(state.display.nearness, nearness)
    follow_stop(setup, state)


@compiled
def _step(setup: Setup, state: KernelState, given: Array) -> None:
    arm, clock, sample = setup.arm, state.clock, state.sample
    align(arm, setup.source, state.history, given)
    flow = check_sample(arm, setup.source, clock, sample, state.events, state.history.aligned)
    if flow == Flow.SKIP:
        clock.dt = 0.0
    else:
        _use_sample(setup, state, given[1 + 3 * arm.n :], flow == Flow.CONTINUE)
    if not clock.settled:
        forget_wrench(state.wrench)
    conclude(setup, state, SETTLED if clock.settled and flow != Flow.SKIP else 0)
    for j in range(arm.n):
        state.display.external[j] = state.observer.external[j] + state.observer.explained[j]


@compiled
def _show(setup: Setup, state: KernelState) -> None:
    arm, clock, sample, wrench = setup.arm, state.clock, state.sample, state.wrench
    estimate_wrench(arm, setup.fitting, wrench)
    update_trace(
        arm, clock, sample, state.observer, state.thresholds, wrench, state.actuators, state.display
    )


@compiled
def _needs_python(state: KernelState) -> bool:
    return state.events.count > ENTRY_ROOM or state.program.due


def _build(digest: int) -> Callable[[Array, Array, Array, Array], int]:
    # Numba's cache sees changes to this file alone, but it does key on closure values.
    def run(setup_memory: Array, state_memory: Array, rows: Array, trace: Array) -> int:
        """Step through `rows` until they end or the list of entries is full.

        Return how many rows were taken. Where `trace` has rows, each gets that sample's signals.
        A stop does not wait for what is only shown, so a call without rows works that out.
        """
        setup, state = view_setup(setup_memory), view_state(state_memory)
        if not len(rows):
            _show(setup, state)
        for index in range(len(rows) if digest else 0):
            if _needs_python(state):
                return index
            _step(setup, state, rows[index])
            if not len(trace):
                continue
            _show(setup, state)
            column = 0
            for signal in range(len(SIGNAL_WORDS)):
                for k in range(SIGNAL_WORDS[signal, 1]):
                    trace[index, column + k] = state_memory[SIGNAL_WORDS[signal, 0] + k]
                column += SIGNAL_WORDS[signal, 1]
        return len(rows)

    return entry_point(run)


run = _build(source_digest())
