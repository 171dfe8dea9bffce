"""One sample through the whole monitor, and the one entry point that live and replay share."""

import math
from collections.abc import Callable

from torquewatch.monitor.build.jit import compiled, entry_point, source_digest, viewer
from torquewatch.monitor.kernel.detect.actuators import check_dead_drive, check_weak_drive
from torquewatch.monitor.kernel.detect.contact import TOUCH_CAUSES, baseline_rate, detect_contact
from torquewatch.monitor.kernel.detect.evidence import weigh_evidence
from torquewatch.monitor.kernel.detect.limits import check_force, check_limits
from torquewatch.monitor.kernel.detect.location import follow_touch
from torquewatch.monitor.kernel.detect.thresholds import (
    update_features,
    update_gravity_sigma,
    update_thresholds,
)
from torquewatch.monitor.kernel.display import update_trace
from torquewatch.monitor.kernel.estimate.adaptation import adapt
from torquewatch.monitor.kernel.estimate.drive import predict_torque, restart_drives
from torquewatch.monitor.kernel.estimate.dynamics import momentum_terms, place_links
from torquewatch.monitor.kernel.estimate.observer import SETTLING_S, Band, forget_residuals, observe
from torquewatch.monitor.kernel.estimate.payload import add_sample, add_tick
from torquewatch.monitor.kernel.estimate.sensor import read_sensor
from torquewatch.monitor.kernel.estimate.wrench import (
    estimate_wrench,
    follow_jacobian,
    forget_wrench,
    update_whitener,
)
from torquewatch.monitor.kernel.expecting import expect_forces, follow_work, watch_guided
from torquewatch.monitor.kernel.intake.alignment import add_gravity, align
from torquewatch.monitor.kernel.intake.checks import check_sample
from torquewatch.monitor.kernel.intake.frozen import check_frozen
from torquewatch.monitor.kernel.intake.power import check_blindness, check_creep, is_muted
from torquewatch.monitor.kernel.intake.sample import take_sample
from torquewatch.monitor.kernel.maths import dot, larger, row
from torquewatch.monitor.kernel.program import time_profile
from torquewatch.monitor.kernel.state import SIGNAL_WORDS, TICK_S, KernelState, Setup
from torquewatch.monitor.kernel.stopping import follow_stop
from torquewatch.monitor.build.memory import NO_JOINT
from torquewatch.monitor.permit.causes import Cause
from torquewatch.monitor.permit.events import ENTRY_ROOM, Change
from torquewatch.monitor.permit.freshness import Flow
from torquewatch.monitor.permit.latch import SETTLED, STOPPED, decide
from torquewatch.records import Array

view_setup, view_state = viewer(Setup), viewer(KernelState)


@compiled
def complete_entries(setup: Setup, now: KernelState) -> None:
    """Add to each new entry how the arm stands."""
    arm, events, x, y, z = setup.arm, now.events, now.links.x, now.links.y, now.links.z
    n = arm.n
    for index in range(events.completed, events.count):
        estimate_wrench(arm, setup.fitting, now.wrench)
        entry = events.entries[index]
        entry.t, entry.measured = now.clock.t, math.nan
        entry.on_tool, entry.peak_force = now.touch.on_tool, now.touch.peak_force_n
        for a in range(3):
            entry.force[a], entry.force_sigma[a] = now.wrench.value[0, a], now.wrench.sigma[0, a]
            entry.push[a] = now.touch.push[a]
        entry.place = now.stations.current
        for j in range(n):
            entry.q[j] = now.sample.q[j]
        force = row(now.wrench.value, 0)
        in_last = dot(force, row(x, n - 1)), dot(force, row(y, n - 1)), dot(force, row(z, n - 1))
        for a in range(3):
            entry.tool_force[a] = dot(in_last, row(arm.tip_axes, a))
        if entry.change != Change.OPENS:
            entry.link = now.touch.link
        elif entry.joint != NO_JOINT:
            entry.measured = now.sample.tau[entry.joint]
            if math.isnan(entry.residual):
                entry.residual = now.observer.external[entry.joint]
    events.completed = events.count


@compiled
def conclude(setup: Setup, now: KernelState, triggers: int) -> None:
    """End a sample or a command."""
    was_stopped = now.latch.state == STOPPED
    if decide(now.latch, now.events, now.clock, now.halt, now.recovery, setup.stopping, triggers):
        now.display.nearness = 1.0
    time_profile(now.program, now.clock.watched_s, now.latch.state == STOPPED and not was_stopped)
    complete_entries(setup, now)


@compiled
def _observe(setup: Setup, now: KernelState, refresh: bool) -> None:
    arm, clock, sample, links, drives = setup.arm, now.clock, now.sample, now.links, now.drives
    observer, thresholds, handover = now.observer, now.thresholds, now.handover
    if refresh:
        update_gravity_sigma(arm, setup.coverage, links, drives, thresholds)
    predict_torque(arm, setup.drives, clock, sample, links, drives)
    expect_forces(setup, now)
    works = now.expected.active or setup.work.guiding
    untouched = not (now.events.open & TOUCH_CAUSES or works or now.power.muted)
    adapt(arm, clock, sample, drives, now.adaptation, untouched)
    rate, bounds = baseline_rate(now.contact, now.events), thresholds.contact[Band.STEADY]
    observe(arm, setup.drives, setup.filters, clock, sample, links, drives, observer, rate, bounds)
    update_features(arm, clock, sample, links, drives, observer, now.features)
    update_thresholds(
        arm,
        setup.tuning,
        setup.coverage,
        clock,
        sample,
        drives,
        now.adaptation,
        handover,
        now.expected,
        now.features,
        thresholds,
    )
    weigh_evidence(arm, setup.tuning, clock, observer, now.swings, thresholds)


@compiled
def _find_wrench(setup: Setup, now: KernelState, reading: Array, refresh: bool) -> None:
    arm, clock, links, observer, wrench = setup.arm, now.clock, now.links, now.observer, now.wrench
    thresholds, sensor = now.thresholds, now.sensor
    if refresh:
        update_whitener(arm, setup.fitting, observer, thresholds, wrench)
    follow_jacobian(arm, clock, links, observer, wrench)
    sensor.in_use = len(reading) > 0 and read_sensor(
        arm, setup.mounting, clock, links, observer, thresholds, wrench, sensor, now.events, reading
    )
    wrench.due = not sensor.in_use


@compiled
def _detect(setup: Setup, now: KernelState) -> None:
    arm, clock, sample, links, events = setup.arm, now.clock, now.sample, now.links, now.events
    observer, thresholds, features, wrench = now.observer, now.thresholds, now.features, now.wrench
    contact_stops = bool(setup.stopping >> Cause.CONTACT & 1)
    nearness = detect_contact(
        arm, setup.tuning, clock, observer, thresholds, now.contact, events, contact_stops
    )
    if setup.limits.force_n < math.inf or now.sensor.in_use:
        estimate_wrench(arm, setup.fitting, wrench)
        nearness = larger(nearness, check_force(setup.limits, clock, wrench, events))
    now.display.nearness = nearness
    # An event that has just closed still needs the figures of its touch.
    complete_entries(setup, now)
    follow_touch(
        arm, setup.fitting, clock, links, observer, features, wrench, now.sensor, now.touch, events
    )
    check_dead_drive(
        arm, clock, sample, links, now.drives, observer, features, thresholds, now.actuators, events
    )
    add_sample(arm, clock, sample, now.drives, observer, now.payload)
    if now.tick_s >= TICK_S:
        add_tick(arm, links, observer, thresholds, now.payload, events, now.tick_s)
        check_weak_drive(arm, observer, thresholds, now.actuators, events, now.tick_s)
        now.tick_s = 0.0


@compiled
def _watch(setup: Setup, now: KernelState, reading: Array) -> None:
    arm, clock, observer = setup.arm, now.clock, now.observer
    now.tick_s += clock.dt
    refresh = now.tick_s >= TICK_S or not clock.settled
    _observe(setup, now, refresh)
    permit = now.latch.permit
    if is_muted(arm, clock, now.sample, now.power, now.links, observer, now.events, permit):
        complete_entries(setup, now)
        forget_residuals(arm, observer)
        forget_wrench(now.wrench)
        now.display.nearness = now.tick_s = 0.0
    elif setup.work.guiding:
        watch_guided(setup, now)
        forget_wrench(now.wrench)
    else:
        tick_s = now.tick_s if now.tick_s >= TICK_S else 0.0
        _find_wrench(setup, now, reading, refresh)
        _detect(setup, now)
        follow_work(setup, now, tick_s)


@compiled
def _use_sample(setup: Setup, now: KernelState, reading: Array, follows: bool) -> None:
    arm, source, clock, sample, links = setup.arm, setup.source, now.clock, now.sample, now.links
    if follows:
        given, muted = now.history.aligned, now.power.muted
        check_frozen(arm, source, sample, now.frozen, links, now.events, given, clock.dt, muted)
    complete_entries(setup, now)
    follows = take_sample(arm, source, clock, sample, now.history.aligned, follows)
    clock.settled = clock.age_s >= SETTLING_S
    place_links(arm, links, sample.q, sample.dq)
    if source.lacks_gravity:
        add_gravity(arm, source, sample, links)
    momentum_terms(arm, links)
    if follows:
        _watch(setup, now, reading)
    else:
        restart_drives(arm, sample, links, now.drives)
        # A handover that waits for motion outlasts a break, but its filters start again.
        now.handover.left_s *= now.handover.by_motion
        now.handover.begun = now.expected.active = False
    check_creep(arm, sample, now.power, now.events)
    check_blindness(clock, now.power, now.events, now.latch.permit)
    nearness = check_limits(arm, setup.limits, clock, sample, now.actuators, now.events)
    now.display.nearness = larger(now.display.nearness, nearness)
    follow_stop(setup, now)


@compiled
def _step(setup: Setup, now: KernelState, given: Array) -> None:
    arm, clock, sample = setup.arm, now.clock, now.sample
    align(arm, setup.source, now.history, given)
    flow = check_sample(arm, setup.source, clock, sample, now.events, now.history.aligned)
    if flow == Flow.SKIP:
        clock.dt = 0.0
    else:
        _use_sample(setup, now, given[1 + 3 * arm.n :], flow == Flow.CONTINUE)
    if not clock.settled:
        forget_wrench(now.wrench)
    conclude(setup, now, SETTLED if clock.settled and flow != Flow.SKIP else 0)
    for j in range(arm.n):
        now.display.external[j] = now.observer.external[j] + now.observer.explained[j]


@compiled
def _show(setup: Setup, now: KernelState) -> None:
    arm, clock, sample, wrench = setup.arm, now.clock, now.sample, now.wrench
    estimate_wrench(arm, setup.fitting, wrench)
    update_trace(
        arm, clock, sample, now.observer, now.thresholds, wrench, now.actuators, now.display
    )


@compiled
def _needs_python(now: KernelState) -> bool:
    return now.events.count > ENTRY_ROOM or now.program.due


def _build(digest: int) -> Callable[[Array, Array, Array, Array], int]:
    # Numba's cache sees changes to this file alone, but it does key on closure values.
    def run(setup_memory: Array, state_memory: Array, rows: Array, trace: Array) -> int:
        """Step through `rows` until they end or the list of entries is full.

        Return how many rows were taken. Where `trace` has rows, each gets that sample's signals.
        A stop does not wait for what is only shown, so a call without rows works that out.
        """
        setup, now = view_setup(setup_memory), view_state(state_memory)
        if not len(rows):
            _show(setup, now)
        for index in range(len(rows) if digest else 0):
            if _needs_python(now):
                return index
            _step(setup, now, rows[index])
            if not len(trace):
                continue
            _show(setup, now)
            column = 0
            for signal in range(len(SIGNAL_WORDS)):
                for k in range(SIGNAL_WORDS[signal, 1]):
                    trace[index, column + k] = state_memory[SIGNAL_WORDS[signal, 0] + k]
                column += SIGNAL_WORDS[signal, 1]
        return len(rows)

    return entry_point(run)


run = _build(source_digest())
