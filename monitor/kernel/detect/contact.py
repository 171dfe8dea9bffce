"""Contact and collision: one event of each kind, at most, for one touch of the arm."""

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import PerJoint, Record
from torquewatch.monitor.kernel.allow.constants import FAINT_S, FAINT_SHARE
from torquewatch.monitor.kernel.detect.constants import (
    BASELINE_RATE,
    HELD_SHARE,
    LET_GO_BASELINE_RATE,
    LET_GO_SHARE,
    LOADED_SHARE,
    RELEASE_S,
    RELEASE_SHARE,
    RING_FADE_RATE,
    RINGING_SHARE,
    TOUCHED_BASELINE_RATE,
)
from torquewatch.monitor.kernel.detect.thresholds import Thresholds, Tuning
from torquewatch.monitor.kernel.estimate.dynamics import Arm
from torquewatch.monitor.kernel.estimate.observer import BANDS, Band, Observer
from torquewatch.monitor.kernel.maths import gain, larger
from torquewatch.monitor.permit.causes import Cause, mask
from torquewatch.monitor.permit.events import Events, close, is_open, latest, report
from torquewatch.monitor.permit.freshness import Clock
from torquewatch.records import Array

TOUCH_CAUSES = mask([Cause.CONTACT, Cause.COLLISION])


class Contact(Record):
    untouched: PerJoint  # The baseline before the touch [N m].
    peak_load: float  # The most that the touch has added, in steady contact floors.
    let_go: bool  # Most of that has gone again.
    quiet_s: float  # How long the touch has seemed over.
    faint_s: float  # How long it has been steady, and short of a collision.
    ring: float  # What a new contact must pass, in contact thresholds.


@compiled
def baseline_rate(contact: Contact, events: Events) -> float:
    """The baseline all but stands during a touch, then catches up with what the touch left."""
    if not events.open & TOUCH_CAUSES:
        return BASELINE_RATE
    return LET_GO_BASELINE_RATE if contact.let_go else TOUCHED_BASELINE_RATE


@compiled
def _is_watched(tuning: Tuning, clock: Clock, band: int) -> bool:
    return bool(tuning.band_on[band] and (clock.settled or band == Band.STEADY))


@compiled
def _open(
    arm: Arm,
    tuning: Tuning,
    clock: Clock,
    observer: Observer,
    thresholds: Thresholds,
    events: Events,
    cause: int,
    allowed: Array,
) -> None:
    worst, band, joint = 0.0, 0, 0
    for b in range(BANDS):
        for j in range(arm.n if _is_watched(tuning, clock, b) else 0):
            share = abs(observer.residual[b, j]) / allowed[b, j]
            if not share <= worst:
                worst, band, joint = share, b, j
    report(events, cause, joint, allowed[band, joint], float(band))
    entry = latest(events)
    entry.residual = observer.residual[band, joint]
    # A force on a link loads only the joints before it.
    for j in range(joint + 1, arm.n):
        if abs(observer.residual[band, j]) > LOADED_SHARE * thresholds.contact[band, j]:
            entry.link = j


@compiled
def _is_held(
    arm: Arm, tuning: Tuning, observer: Observer, thresholds: Thresholds, contact: Contact
) -> bool:
    added, whole, held = 0.0, 0.0, False
    for j in range(arm.n):
        steady, unit = observer.residual[Band.STEADY, j], tuning.contact_floor[Band.STEADY, j]
        added = larger(added, abs(steady - contact.untouched[j]) / unit)
        whole = larger(whole, abs(steady) / unit)
        change = abs(steady - observer.baseline[j])
        held |= change > HELD_SHARE * thresholds.contact[Band.LEAN, j]
    contact.peak_load = larger(contact.peak_load, added)
    # The baseline may have taken in the start of a slow touch, so a return to zero counts too.
    contact.let_go = min(added, whole) < LET_GO_SHARE * contact.peak_load
    return held and not contact.let_go


@compiled
def detect_contact(
    arm: Arm,
    tuning: Tuning,
    clock: Clock,
    observer: Observer,
    thresholds: Thresholds,
    contact: Contact,
    events: Events,
    contact_stops: bool,
    ceiling_share: float,
) -> float:
    """Return how near a stop the nearest band is, as a share of its threshold."""
    collision = touch = total = 0.0
    for band in range(BANDS):
        for j in range(arm.n if _is_watched(tuning, clock, band) else 0):
            size = abs(observer.residual[band, j])
            collision = larger(collision, size / thresholds.collision[band, j])
            touch = larger(touch, size / thresholds.contact[band, j])
            total += size + thresholds.collision[band, j]
    if total != total:
        # A comparison with nan is false, which would read as no contact.
        collision = touch = 1.0
    nearness = larger(touch, collision) if contact_stops else collision

    if not is_open(events, Cause.COLLISION):
        if collision >= 1:
            _open(
                arm,
                tuning,
                clock,
                observer,
                thresholds,
                events,
                Cause.COLLISION,
                thresholds.collision,
            )
        elif touch >= larger(contact.ring, 1.0) and not is_open(events, Cause.CONTACT):
            _open(
                arm, tuning, clock, observer, thresholds, events, Cause.CONTACT, thresholds.contact
            )
    if not events.open & TOUCH_CAUSES:
        contact.ring *= 1.0 - gain(RING_FADE_RATE, clock.dt)
        contact.peak_load = contact.faint_s = contact.quiet_s = 0.0
        contact.let_go = False
        for j in range(arm.n):
            contact.untouched[j] = observer.baseline[j]
        return nearness
    held = _is_held(arm, tuning, observer, thresholds, contact) or is_open(events, Cause.PAYLOAD)
    held |= ceiling_share > FAINT_SHARE and is_open(events, Cause.COLLISION)
    is_faint = collision < FAINT_SHARE and not held
    contact.faint_s = contact.faint_s + clock.dt if is_faint else 0.0
    if contact.faint_s >= FAINT_S:
        close(events, Cause.COLLISION)
    only_rings = contact.let_go and collision < RINGING_SHARE
    if held or (touch > RELEASE_SHARE and not only_rings):
        contact.quiet_s = contact.ring = 0.0
        return nearness
    contact.quiet_s += clock.dt
    contact.ring = larger(contact.ring, touch / RELEASE_SHARE)
    if contact.quiet_s >= RELEASE_S:
        contact.quiet_s = 0.0
        close(events, Cause.CONTACT)
        close(events, Cause.COLLISION)
    return nearness
