"""Brings each hazard of docs/safety.md about, and measures it in the page's unit.

Each function returns its figure, and the cause that took the permit away.
"""

import itertools
import threading
import time
from functools import partial

import numpy as np

from tests.monitor.kernel.test_budget import settings
from tests.monitor.kernel.test_hard_stops import HALT, halted_from
from tests.monitor.permit.cell import watching
from tests.motions import PERIOD_S, lowering, ramp, signalled, swinging
from tests.squeezes import LAG_S, against_motion, pushed, twin_of, watch
from tests.support import drive, events_in, stops
from torquewatch import Monitor, settings_from
from torquewatch.errors import HardwareError
from torquewatch.hardware.outputs.background import Background
from torquewatch.hardware.outputs.output import Decision
from torquewatch.hardware.sim.working_arm import PICK_S, SPANS_S
from torquewatch.records import Notice, NoticeKind

UP = np.array([0.0, 0.0, 1.0])
AT = 500
AT_S = AT * PERIOD_S
MEASURES = {}


def measures(hazard):
    return partial(MEASURES.__setitem__, hazard)


def tell(monitor, kind, **details):
    return monitor.apply(Notice(NoticeKind(kind), **details))


def until_the_stop(log, monitor, from_s=AT_S):
    """It is read off the permit itself."""
    for k, sample in enumerate(zip(log.t, log.q, log.dq, log.tau, strict=True)):
        signals = {
            name: values[k]
            for name in ("payload_kg", "profile")
            if (values := getattr(log, name)) is not None
        }
        if not monitor.step(*sample, **signals) and monitor.state == "stopped":
            assert k * PERIOD_S >= from_s - 1e-9, "it stopped before the hazard"
            return round(k * PERIOD_S - from_s, 6), stops(monitor.take_events())[0].cause
    raise AssertionError("the arm kept its permit")


def spoiled(part, value, rows=slice(AT, None), rad_s=0.1):
    """The elbow's readings, from `AT` on."""

    def measure(monitor):
        log = lowering(monitor.model, 5, rad_s)
        values = getattr(log, part)
        column = values if part == "t" else values[:, 3]
        column[rows] = value(column)
        return until_the_stop(log, monitor)

    return measure


def held_force(monitor, log, force_n, from_s=AT_S):
    log = pushed(monitor.model.robot, log, np.outer(log.t >= from_s, force_n))
    return until_the_stop(log, monitor, from_s)


def until_no_permit(cell):
    began_s = cell.now
    while cell.permit:
        cell.watcher.cycle()
    return round(cell.now - began_s, 6), cell.watcher.cause.cause


@measures("A blow of 50 N hits the tool")
def _(monitor):
    return held_force(monitor, swinging(monitor.model, 3), 50 * UP)


@measures("The arm squeezes someone slowly")
def _(monitor):
    robot, log = monitor.model.robot, lowering(monitor.model, 20, 0.03)
    stated_n = watch(twin_of(monitor), log)[0]
    force_n = ramp(log, AT_S, 0.5, against_motion(robot, log)[-1])
    after_s, cause = until_the_stop(pushed(robot, log, force_n), monitor)
    return 0.5 * (after_s - LAG_S) / stated_n[AT + round(after_s / PERIOD_S)], cause


@measures("It does so under every allowance at once")
def _(robot, calibration):
    monitor = Monitor(robot, calibration, settings(robot))
    monitor.set_thresholds(3)
    log = lowering(monitor.model, 9, 0.04)
    log = signalled(log, profile=4, payload_kg=2.0 * (log.t > 1))
    log = pushed(robot, log, np.outer(log.t > 1.1, -2 * 9.81 * UP))
    force_n = ramp(log, AT_S, 30, against_motion(robot, log)[-1])
    after_s, cause = until_the_stop(pushed(robot, log, force_n), monitor)
    return 30 * after_s, cause


@measures("A blow halts the arm within one sample")
def _(monitor):
    return until_the_stop(halted_from(monitor, 0.1, 1), monitor, HALT * PERIOD_S)


@measures("A lasting 120 N follows a hard stop of the controller's own")
def _(monitor):
    return held_force(monitor, halted_from(monitor, 0.05, 0), 120 * UP, (HALT + 1) * PERIOD_S)


@measures("The drives come on while someone is clamped")
def _(monitor):
    log = pushed(monitor.model.robot, lowering(monitor.model, 5, 0.0), 30 * UP)
    log.tau[:AT] = 0
    return until_the_stop(log, monitor)


@measures("A load's handover hides a force, however often the signal changes or the arm waits")
def _(robot, calibration):
    found = []
    for every_s in (1, 3, 20):
        monitor = Monitor(robot, calibration)
        log = lowering(monitor.model, 14, 0.0)
        turn = np.maximum(log.t - AT_S, -1e-3) // every_s
        log = signalled(log, payload_kg=6.0 * (turn % 2))
        found.append(until_the_stop(pushed(robot, log, -6 * 9.81 * UP), monitor))
    return max(found)


@measures("A pick comes up empty, and the arm moves off")
def _(robot, calibration, cell):
    cell.grips = False
    cell.run_to(PICK_S + 3)
    monitor = Monitor(robot, calibration)
    first, *_ = cell.stops(monitor, announce=True)
    return first.start_s - SPANS_S["pick"][1], first.cause


@measures("A profile's signal sticks, and its `max_s` has passed")
def _(robot, calibration):
    press = {"number": 1, "max_s": AT_S, "expect_n": {axis: [-40, 40] for axis in "xyz"}}
    monitor = Monitor(robot, calibration, settings_from({"profiles": {"press": press}}))
    log = signalled(lowering(monitor.model, 4, 0.0), profile=1)
    return until_the_stop(pushed(robot, log, ramp(log, 0.5, 50, UP, 15)), monitor)


@measures("Guiding is on while the program moves the arm")
def _(robot, calibration):
    monitor = Monitor(robot, calibration, settings(robot))
    log = swinging(monitor.model, 14, rad=0.1, rate=0.8)
    return until_the_stop(signalled(log, profile=2.0 * (log.t >= AT_S)), monitor)


@measures("The arm runs away while it is guided")
def _(robot, calibration):
    monitor = Monitor(robot, calibration, settings(robot, guiding={"joint_speed_rad_s": 0.3}))
    log = signalled(swinging(monitor.model, 3), profile=2)
    too_fast = (np.abs(log.dq) - 3 * monitor.model.velocity_noise).max(axis=1) > 0.3
    return until_the_stop(log, monitor, log.t[too_fast.argmax()])


@measures("A signal is unknown, impossible or no longer sent")
def _(monitor):
    log = lowering(monitor.model, 3, 0.1)
    return until_the_stop(signalled(log, profile=9.0 * (np.arange(len(log)) >= AT)), monitor)


@measures("A joint gives too much torque")
def _(robot, calibration):
    monitor = Monitor(robot, calibration)
    log = lowering(monitor.model, 3, 0.1)
    monitor.set_thresholds(peak_nm={"shoulder_lift": float(np.abs(log.tau[: AT + 1, 1]).max())})
    log.tau[AT:, 1] += 0.2 * np.sign(log.tau[AT, 1])
    return until_the_stop(log, monitor)


MEASURES |= {
    "A reading is not a number": spoiled("tau", lambda _: np.nan),
    "Time goes back": spoiled("t", lambda t: t[AT:] - 0.01),
    "Time stands": spoiled("t", lambda t: t[AT - 1]),
    "An encoder jumps": spoiled("q", lambda q: q[AT:] + 0.1),
    "A torque sticks at rest": spoiled("tau", lambda tau: tau[AT], rad_s=0.0),
}


@measures("Readings freeze in motion")
def _(monitor):
    log = lowering(monitor.model, 3, 0.1)
    log.q[AT:], log.dq[AT:], log.tau[AT:] = log.q[AT], log.dq[AT], log.tau[AT]
    return until_the_stop(log, monitor)


@measures("A drive dies, and its joint falls")
def _(monitor, arm):
    drive(arm, monitor, 2)
    arm.strength[1], began_s = 0, arm.t
    first = next(event for event in drive(arm, monitor, 1) if event.kind == "fault")
    return first.start_s - began_s, first.cause


@measures("The arm moves with its drives off")
def _(monitor):
    tell(monitor, "drives_off")
    after_s, cause = until_the_stop(lowering(monitor.model, 3, 0.03), monitor, 0.0)
    return 0.03 * after_s, cause


@measures("Every third sample has zero efforts")
def _(monitor):
    log = lowering(monitor.model, 5, 0.0)
    log.tau[::3] = 0
    return until_the_stop(log, monitor, 0.0)


@measures("The drives keep going off and on")
def _(monitor):
    log = lowering(monitor.model, 8, 0.0)
    monitor.run(log[:AT])
    for start, kind in zip(range(AT, len(log), 50), itertools.cycle(["drives_off", "drives_on"])):
        tell(monitor, kind)
        if found := stops(events_in(log[start : start + 50], monitor)):
            return found[0].start_s - AT_S, found[0].cause
    raise AssertionError("the arm kept its permit")


@measures("Samples stop coming")
def _():
    cell = watching()
    cell.sending = False
    return until_no_permit(cell)


@measures("Their rate decays")
def _():
    cell = watching()
    while cell.permit:
        cell.period_s *= 1.05
        cell.run(cell.period_s)
    return cell.period_s / 1.05**2, cell.watcher.cause.cause


@measures("They fall behind, however slowly")
def _():
    cell = watching()
    cell.pace = 0.99
    _, cause = until_no_permit(cell)
    return cell.now - cell.t, cause


@measures("A stop output fails")
def _():
    cell = watching(outputs=2)
    cell.outputs[1].broken, heard = True, len(cell.outputs[0].heard)
    while len(cell.outputs[0].heard) == heard:
        cell.watcher.cycle()
    return float(cell.permit), cell.watcher.cause.cause


@measures("A stop output hangs")
def _():
    class Hanging:
        hangs, freed = False, threading.Event()

        def write(self, _):
            if self.hangs:
                self.freed.wait()

        close = freed.set

    output = Background(slow := Hanging(), period_s=0.05)
    slow.hangs, began_s = True, time.monotonic()
    try:
        while True:
            # The time of the last write that passed, so that a busy machine cannot add to it.
            asked_s = time.monotonic()
            output.write(Decision(permit=True))
            passed_s = asked_s
            time.sleep(0.01)
    except HardwareError:
        return passed_s - began_s, "stop_output"
    finally:
        slow.freed.set()
        output.close()


@measures("The arm does not halt")
def _(monitor):
    log = lowering(monitor.model, 5, 0.1)
    tell(monitor, "enforcing")
    monitor.run(log[:AT])
    tell(monitor, "manual_stop")
    _, fault = stops(events_in(log[AT:], monitor))
    return fault.start_s - AT_S, fault.cause


@measures("A halted arm moves again")
def _(monitor):
    log = lowering(monitor.model, 5, 0.02)
    tell(monitor, "enforcing")
    monitor.run(log[:AT])
    tell(monitor, "manual_stop")
    _, fault = stops(events_in(log[AT:], monitor))
    return 0.02 * (fault.start_s - AT_S), fault.cause


@measures("Recoveries press on and on")
def _(monitor):
    robot, log = monitor.model.robot, lowering(monitor.model, 30, 0.0)
    lever = pushed(robot, log[:1], UP).tau[0] - log.tau[0]
    samples, added_n = zip(log.t, log.q, log.dq, log.tau, strict=True), [0.0]

    def step():
        t, q, dq, tau = next(samples)
        return monitor.step(t, q, dq, tau + (20 + added_n[-1]) * lever)

    for _ in range(10):
        assert not [step() for _ in range(125)][-1]
        assert tell(monitor, "recover", seconds=30) is None
        added_n.append(added_n[-1])
        while step():
            added_n[-1] += 20 * PERIOD_S
    return added_n[-1] / added_n[1], stops(monitor.take_events())[0].cause
