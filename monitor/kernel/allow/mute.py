"""An arm whose drives are off rests on its brakes, and its torques say nothing of contact.

It may keep its permit, since the drives may need that to come on. But it must not move.
"""

import math

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import NO_JOINT, PerJoint, Record
from torquewatch.monitor.kernel.allow.constants import (
    CREEP_RAD,
    FLICKER_S,
    LIMP_SHARE,
    LONG_REST_S,
    MAX_BLIND_S,
    PAYBACK_RATE,
    WAKING_S,
    WEIGHT_SHARE,
)
from torquewatch.monitor.kernel.detect.contact import Contact
from torquewatch.monitor.kernel.estimate.constants import SETTLING_S
from torquewatch.monitor.kernel.estimate.dynamics import Arm, Links
from torquewatch.monitor.kernel.estimate.observer import Observer
from torquewatch.monitor.kernel.intake.sample import CurrentSample, travel_from
from torquewatch.monitor.kernel.maths import larger
from torquewatch.monitor.kernel.motion import UNBRAKED_RAD_S
from torquewatch.monitor.permit.causes import Cause, mask
from torquewatch.monitor.permit.events import Events, close, is_open, report
from torquewatch.monitor.permit.freshness import Clock

LOADS = mask([Cause.COLLISION, Cause.FORCE_LIMIT, Cause.PEAK_TORQUE])


class Power(Record):
    drives_off: bool  # The source says so.
    limp: bool  # The torques say so.
    muted: bool  # Contact cannot be seen.
    off_s: float  # How long the drives have been off.
    waking_s: float  # How much longer the mute lasts, once they are on.
    blind_s: float
    load_s: float  # How long a load has been on the arm.
    load_came_late: bool  # It began once the arm had been stopped.
    stopped_loaded: bool  # A load has taken the permit away, and there has been no reset since.
    last_load: PerJoint  # The external torque when it was last seen [N m].
    resting: bool  # The arm must stay at `place`.
    place: PerJoint  # [rad]


@compiled
def _is_limp(
    arm: Arm, sample: CurrentSample, power: Power, links: Links, observer: Observer
) -> bool:
    """No joint gives torque although one is loaded, for sources that do not report their drives."""
    loaded = False
    for j in range(arm.n):
        if abs(sample.tau[j]) > (2 if power.limp else 1) * LIMP_SHARE * arm.scale[j]:
            return False
        loaded |= abs(links.gravity[j]) > WEIGHT_SHARE * arm.scale[j] + 2 * observer.slack[j]
    return loaded


@compiled
def is_muted(
    arm: Arm,
    clock: Clock,
    sample: CurrentSample,
    power: Power,
    links: Links,
    observer: Observer,
    events: Events,
    permit: bool,
    is_recovering: bool,
) -> bool:
    """Return whether the residual must be ignored at this sample."""
    limp = _is_limp(arm, sample, power, links, observer)
    if not (limp or power.drives_off or power.muted):
        return False
    moving = sample.speed > UNBRAKED_RAD_S
    if limp and not power.muted and not power.drives_off:
        if moving:
            return False
        if permit:
            report(events, Cause.DRIVES_LIMP, NO_JOINT, math.nan, math.nan)
    power.limp = limp
    if limp or power.drives_off:
        # A flag that drops for a moment has not let the brakes close.
        power.off_s += clock.dt
        power.waking_s = larger(power.waking_s, min(power.off_s, WAKING_S))
        if moving:
            report(events, Cause.UNPOWERED_MOTION, sample.fastest, math.nan, math.nan)
    else:
        power.off_s, power.waking_s = 0.0, 0.0 if moving else power.waking_s - clock.dt
    power.muted = power.waking_s > 0
    if not (power.muted or is_recovering):
        # The filters start again from the next sample. That would end a recovery, which the
        # drives may need in order to come on.
        clock.unbroken = False
    return True


@compiled
def check_creep(arm: Arm, sample: CurrentSample, power: Power, events: Events) -> None:
    """An arm without torque must stay where it is, however slowly it would leave."""
    unpowered = True
    for j in range(arm.n):
        unpowered &= sample.given_tau[j] == 0
    unpowered |= power.muted
    if unpowered and power.resting:
        travel, joint = travel_from(arm, sample, power.place)
        if travel <= CREEP_RAD:
            return
        if power.muted and power.off_s == 0:
            power.waking_s = 0.0
        else:
            report(events, Cause.UNPOWERED_MOTION, joint, math.nan, math.nan)
    power.resting = unpowered
    for j in range(arm.n if unpowered else 0):
        power.place[j] = sample.q[j]


@compiled
def follow_load(
    arm: Arm, observer: Observer, power: Power, events: Events, is_stopped: bool, dt: float
) -> None:
    """Call this at each sample that is not muted."""
    if not events.open & LOADS:
        power.load_s = 0.0
        return
    if power.load_s == 0:
        power.load_came_late = is_stopped
        power.stopped_loaded |= not is_stopped
    power.load_s += dt
    for j in range(arm.n):
        power.last_load[j] = observer.external[j] + observer.explained[j]


@compiled
def keep_unseen_load(clock: Clock, power: Power, contact: Contact, events: Events) -> None:
    """Call this at each sample that is. A load lasts until the filters have seen it go.

    One that came after the stop and just before the mute was only the drives letting go.
    """
    close(events, Cause.PAYLOAD)
    if power.load_s > 0 and power.load_came_late and power.load_s < WAKING_S:
        power.load_s = 0.0
        close(events, Cause.COLLISION)
    if not is_open(events, Cause.COLLISION):
        close(events, Cause.CONTACT)
    contact.quiet_s = contact.faint_s = -SETTLING_S
    if power.load_s > 0:
        events.raised_at_s[Cause.FORCE_LIMIT] = clock.watched_s + SETTLING_S


@compiled
def check_blindness(clock: Clock, power: Power, events: Events) -> None:
    """It counts with or without a permit, so that time that was not watched is never clean."""
    if power.off_s > LONG_REST_S:
        power.blind_s = 0.0
    elif clock.settled and not power.muted:
        power.blind_s = larger(min(power.blind_s, MAX_BLIND_S) - PAYBACK_RATE * clock.dt, 0.0)
    elif power.off_s < FLICKER_S:
        power.blind_s += clock.dt
        if power.blind_s > MAX_BLIND_S:
            report(events, Cause.BLIND, NO_JOINT, math.nan, power.blind_s)
