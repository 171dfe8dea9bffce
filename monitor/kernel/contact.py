"""Contact and collision: one event of each kind, at most, for one touch of the arm."""

from torquewatch.monitor.kernel.events import close, is_open, latest, report
from torquewatch.monitor.kernel.jit import compiled
from torquewatch.monitor.kernel.layout import BANDS, Band, Cause, Record
from torquewatch.monitor.kernel.maths import gain, larger
from torquewatch.records import Array

# A touch lasts until every band has stayed below this share of its contact threshold.
RELEASE_SHARE = 0.7
RELEASE_S = 0.06
# It also lasts while the quiet band stays this far from where it was before the touch.
HELD_SHARE = 0.6
LET_GO_SHARE = 0.25
# An arm rings when it is let go. Below this share of the collision threshold that ends the touch,
# and the next contact must stand out from the ring. The collision threshold does not change.
RINGING_SHARE = 0.6
RING_FADE_RATE = 2.0
BASELINE_RATE = 5.0
TOUCHED_BASELINE_RATE = 0.5
LET_GO_BASELINE_RATE = 25.0
LOADED_SHARE = 0.4
TOUCH_CAUSES = 1 << Cause.CONTACT | 1 << Cause.COLLISION


@compiled
def baseline_rate(now: Record) -> float:
    """The baseline all but stands during a touch, then catches up with what the touch left."""
    if not now.open_causes & TOUCH_CAUSES:
        return BASELINE_RATE
    return LET_GO_BASELINE_RATE if now.let_go else TOUCHED_BASELINE_RATE


@compiled
def _is_watched(setup: Record, now: Record, band: int) -> bool:
    return bool(setup.band_on[band] and (now.settled or band == Band.STEADY.value))


@compiled
def _open(setup: Record, now: Record, cause: int, thresholds: Array) -> None:
    worst, band, joint = 0.0, 0, 0
    for b in range(BANDS):
        for j in range(setup.n if _is_watched(setup, now, b) else 0):
            share = abs(now.residual[b, j]) / thresholds[b, j]
            if not share <= worst:
                worst, band, joint = share, b, j
    residual = now.residual[band, joint]
    report(now, cause, joint, thresholds[band, joint], float(band))
    event = latest(now)
    event.predicted = event.measured + residual
    # A force on a link loads only the joints before it.
    for j in range(joint + 1, setup.n):
        if abs(now.residual[band, j]) > LOADED_SHARE * now.contact_threshold[band, j]:
            event.link = j


@compiled
def _is_held(setup: Record, now: Record) -> bool:
    added, whole, held = 0.0, 0.0, False
    for j in range(setup.n):
        steady, unit = now.residual[Band.STEADY.value, j], setup.contact_floor[Band.STEADY.value, j]
        added = larger(added, abs(steady - now.untouched[j]) / unit)
        whole = larger(whole, abs(steady) / unit)
        change = abs(steady - now.baseline[j])
        held |= change > HELD_SHARE * now.contact_threshold[Band.LEAN.value, j]
    now.peak_load = larger(now.peak_load, added)
    # The baseline may have taken in the start of a slow touch, so a return to zero counts too.
    now.let_go = min(added, whole) < LET_GO_SHARE * now.peak_load
    return held and not now.let_go


@compiled
def detect_contact(setup: Record, now: Record) -> None:
    collision = contact = total = 0.0
    for band in range(BANDS):
        for j in range(setup.n if _is_watched(setup, now, band) else 0):
            size = abs(now.residual[band, j])
            collision = larger(collision, size / now.threshold[band, j])
            contact = larger(contact, size / now.contact_threshold[band, j])
            total += size + now.threshold[band, j]
    if total != total:
        # A comparison with nan is false, which would read as no contact.
        collision = contact = 1.0
    now.nearness = contact if setup.stop_on_contact else collision

    if not is_open(now, Cause.COLLISION.value):
        if collision >= 1:
            _open(setup, now, Cause.COLLISION.value, now.threshold)
        elif contact >= larger(now.ring, 1.0) and not is_open(now, Cause.CONTACT.value):
            _open(setup, now, Cause.CONTACT.value, now.contact_threshold)
    if not now.open_causes & TOUCH_CAUSES:
        now.ring *= 1.0 - gain(RING_FADE_RATE, now.dt)
        now.peak_load = 0.0
        now.let_go = 0
        for j in range(setup.n):
            now.untouched[j] = now.baseline[j]
        return
    held = _is_held(setup, now) or is_open(now, Cause.PAYLOAD.value)
    only_rings = now.let_go and collision < RINGING_SHARE
    if held or (contact > RELEASE_SHARE and not only_rings):
        now.quiet_s = now.ring = 0.0
        return
    now.quiet_s += now.dt
    now.ring = larger(now.ring, contact / RELEASE_SHARE)
    if now.quiet_s >= RELEASE_S:
        now.quiet_s = 0.0
        close(now, Cause.CONTACT.value)
        close(now, Cause.COLLISION.value)
