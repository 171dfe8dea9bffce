"""One sample through the whole monitor, and the one entry point that live and replay share."""

import math

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import NO_JOINT
from torquewatch.monitor.kernel.allow.ceiling import check_ceiling, follow_unforgiven, weigh_ceiling
from torquewatch.monitor.kernel.allow.coverage import update_gravity_sigma, widen
from torquewatch.monitor.kernel.allow.friction import adapt
from torquewatch.monitor.kernel.allow.guiding import check_guided_speed, check_hand
from torquewatch.monitor.kernel.allow.hard_stop import read_raw, report_blow
from torquewatch.monitor.kernel.allow.memory import raise_to_floors
from torquewatch.monitor.kernel.allow.mute import (
    check_blindness,
    check_creep,
    follow_load,
    is_muted,
    keep_unseen_load,
)
from torquewatch.monitor.kernel.allow.profile import time_profile
from torquewatch.monitor.kernel.allow.ringing import allow_ringing
from torquewatch.monitor.kernel.allow.step import (
    add_up_allowances,
    expect_forces,
    follow_work,
    force_gate,
    is_guided,
    stated_force,
)
from torquewatch.monitor.kernel.allow.stiction import centred_residual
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
from torquewatch.monitor.kernel.intake.checks import check_finite, check_sample
from torquewatch.monitor.kernel.intake.frozen import check_frozen
from torquewatch.monitor.kernel.intake.sample import take_sample
from torquewatch.monitor.kernel.maths import dot, larger, row
from torquewatch.monitor.kernel.state import SIGNAL_WORDS, TICK_S, KernelState, Setup
from torquewatch.monitor.kernel.stopping import follow_stop
from torquewatch.monitor.permit.causes import Cause
from torquewatch.monitor.permit.events import ENTRY_ROOM, Change, close
from torquewatch.monitor.permit.freshness import Flow, break_off
from torquewatch.monitor.permit.latch import SETTLED, STOPPED, decide
from torquewatch.records import Array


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
def _observe(setup: Setup, state: KernelState, refresh: bool) -> bool:
    """Return whether a blow has halted the arm."""
    arm, clock, sample, links = setup.arm, state.clock, state.sample, state.links
    drives, observer, thresholds = state.drives, state.observer, state.thresholds
    features, ceiling, power = state.features, state.ceiling, state.power
    if refresh:
        update_gravity_sigma(arm, setup.coverage, links, drives, thresholds)
    predict_torque(arm, setup.drives, clock, sample, links, drives)
    for j in range(arm.n if state.history.lacks_torque else 0):
        # The residual stays as it last was.
        raw = centred_residual(sample, drives, j) + drives.extra_friction[j]
        sample.tau[j] += raw - ceiling.raw[j]
    follow_unforgiven(
        arm, sample, links, drives, ceiling, power.muted or power.drives_off, clock.dt
    )
    expect_forces(setup, state)
    works = force_gate(setup, state) > 0 or state.handover.left_s > 0 or setup.work.guiding
    untouched = not (state.events.open & TOUCH_CAUSES or works or power.muted)
    adapt(arm, clock, sample, drives, state.adaptation, untouched)
    rate, bounds = baseline_rate(state.contact, state.events), thresholds.contact[Band.STEADY]
    is_blow = read_raw(
        arm, setup.drives, clock, sample, links, drives, observer, thresholds, state.hard_stop
    )
    observe(arm, setup.filters, clock, drives, observer, rate, bounds)
    update_features(arm, clock, sample, links, drives, observer, features)
    widen(arm, setup.coverage, clock, sample, state.handover, state.expected, features, thresholds)
    update_thresholds(arm, setup.tuning, drives, state.adaptation, features, thresholds)
    allow_ringing(arm, setup.tuning, clock, observer, state.swings, thresholds, works)
    weigh_evidence(arm, setup.tuning, observer, thresholds)
    if setup.cells.count:
        raise_to_floors(arm, state.recall, thresholds)
    return is_blow


@compiled
def _find_wrench(setup: Setup, state: KernelState, reading: Array, refresh: bool) -> None:
    arm, clock, links, observer = setup.arm, state.clock, state.links, state.observer
    thresholds, wrench, sensor, events = state.thresholds, state.wrench, state.sensor, state.events
    if refresh:
        update_whitener(arm, setup.fitting, observer, thresholds, wrench)
    follow_jacobian(arm, clock, links, observer, wrench)
    sensor.in_use = len(reading) > 0 and read_sensor(
        arm, setup.mounting, clock, links, observer, thresholds, wrench, sensor, events, reading
    )
    wrench.due = not sensor.in_use
    if setup.limits.force_n < math.inf:
        estimate_wrench(arm, setup.fitting, wrench)


@compiled
def check_bands(setup: Setup, state: KernelState) -> float:
    return detect_contact(
        setup.arm,
        setup.tuning,
        state.clock,
        state.observer,
        state.thresholds,
        state.contact,
        state.events,
        bool(setup.stopping >> Cause.CONTACT & 1),
        state.ceiling.share,
    )


@compiled
def _detect(setup: Setup, state: KernelState, is_blow: bool, tick_s: float) -> None:
    arm, clock, sample, links = setup.arm, state.clock, state.sample, state.links
    observer, thresholds, features = state.observer, state.thresholds, state.features
    drives, wrench, events, guided = (
        state.drives,
        state.wrench,
        state.events,
        is_guided(setup, state),
    )
    if guided:
        close(events, Cause.CONTACT)
        nearness = check_guided_speed(arm, setup.work, sample, links, events)
    else:
        nearness = check_bands(setup, state)
        if is_blow:
            report_blow(state.hard_stop, events)
    check_ceiling(drives, observer, thresholds, state.ceiling, events)
    check_hand(arm, setup.work, sample, observer, thresholds, state.guiding, events, clock.dt)
    if setup.limits.force_n < math.inf or state.sensor.in_use:
        nearness = larger(nearness, check_force(setup.limits, clock, wrench, events))
    state.display.nearness = larger(nearness, state.ceiling.share)
    # An event that has just closed still needs the figures of its touch.
    complete_entries(setup, state)
    sensor, touch, actuators = state.sensor, state.touch, state.actuators
    follow_touch(
        arm, setup.fitting, clock, links, observer, features, wrench, sensor, touch, events
    )
    check_dead_drive(
        arm, clock, sample, links, drives, observer, features, thresholds, actuators, events
    )
    if guided:
        return
    add_sample(arm, clock, sample, drives, observer, state.payload)
    if tick_s:
        add_tick(arm, links, observer, thresholds, state.payload, events, tick_s)
        check_weak_drive(arm, observer, thresholds, actuators, events, tick_s)


@compiled
def _watch(setup: Setup, state: KernelState, reading: Array) -> None:
    arm, clock, observer, power = setup.arm, state.clock, state.observer, state.power
    sample, latch, events, ceiling = state.sample, state.latch, state.events, state.ceiling
    state.tick_s += clock.dt
    tick_s = state.tick_s if state.tick_s >= TICK_S else 0.0
    state.tick_s -= tick_s
    refresh = tick_s > 0 or not clock.settled
    is_blow = _observe(setup, state, refresh)
    is_recovering = state.recovery.left_s > 0
    muted = is_muted(
        arm, clock, sample, power, state.links, observer, events, latch.permit, is_recovering
    )
    if muted:
        forget_wrench(state.wrench)
    else:
        _find_wrench(setup, state, reading, refresh)
    if refresh:
        add_up_allowances(setup, state, tick_s)
    weigh_ceiling(arm, state.drives, observer, state.thresholds, ceiling)
    if muted:
        keep_unseen_load(clock, power, state.contact, events)
        check_ceiling(state.drives, observer, state.thresholds, ceiling, events)
        complete_entries(setup, state)
        forget_residuals(arm, observer)
        state.display.nearness = 0.0
    else:
        _detect(setup, state, is_blow, tick_s)
        follow_work(setup, state, tick_s)
        follow_load(arm, observer, power, events, latch.state == STOPPED, clock.dt)


@compiled
def _use_sample(setup: Setup, state: KernelState, reading: Array, follows: bool) -> None:
    arm, source, clock, sample = setup.arm, setup.source, state.clock, state.sample
    links, events, given = state.links, state.events, state.history.aligned
    if follows:
        muted = state.power.muted or state.history.lacks_torque
        check_frozen(arm, source, sample, state.frozen, links, events, given, clock.dt, muted)
    complete_entries(setup, state)
    follows = take_sample(arm, source, clock, sample, given, follows)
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
    check_creep(arm, sample, state.power, events)
    check_blindness(clock, state.power, events)
    nearness = check_limits(arm, setup.limits, clock, sample, state.actuators, events)
    state.display.nearness = larger(state.display.nearness, nearness)
    follow_stop(setup, state)


@compiled
def _step(setup: Setup, state: KernelState, given: Array) -> None:
    arm, clock, sample, events = setup.arm, state.clock, state.sample, state.events
    align(arm, setup.source, sample, state.history, given)
    if check_finite(arm.n, clock, events, given):
        flow = check_sample(arm, setup.source, clock, sample, events, state.history.aligned)
    else:
        break_off(clock)
        flow = Flow.SKIP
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
    state.display.values[1 + 5 * arm.n] = stated_force(state)
    update_trace(
        arm, clock, sample, state.observer, state.thresholds, wrench, state.actuators, state.display
    )


@compiled
def _needs_python(state: KernelState) -> bool:
    return state.events.count > ENTRY_ROOM or state.program.due or state.tracked.due


@compiled
def run(setup: Setup, state: KernelState, words: Array, rows: Array, trace: Array) -> int:
    """Step through `rows` until they end or Python is needed. Return how many were taken.

    A stop does not wait for what is only shown, so a call without rows works that out.

    Args:
        words: the memory of `state`.
        trace: if it has rows, each gets the signals of that sample.
    """
    if not len(rows):
        _show(setup, state)
    for index in range(len(rows)):
        if _needs_python(state):
            return index
        _step(setup, state, rows[index])
        if not len(trace):
            continue
        _show(setup, state)
        column = 0
        for signal in range(len(SIGNAL_WORDS)):
            for k in range(SIGNAL_WORDS[signal, 1]):
                trace[index, column + k] = words[SIGNAL_WORDS[signal, 0] + k]
            column += SIGNAL_WORDS[signal, 1]
    return len(rows)
