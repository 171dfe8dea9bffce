"""Finds the touches that nobody labelled, so that a calibration can leave them out.

Thresholds lie above every sample that they are learned from, so one touch would blunt them all.
A touch is a residual far beyond the model's usual error. As touches also bend the model, the
search fits it again without them, and judges all samples afresh, until the two agree.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from statistics import NormalDist

import numpy as np
from scipy import ndimage

from torquewatch.config.calibration_report import Touch
from torquewatch.errors import InputError
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.commission.calibrate.motion import describe_motion
from torquewatch.monitor.commission.calibrate.places import runs
from torquewatch.monitor.commission.calibrate.rough import WANDER_SHARE
from torquewatch.monitor.commission.calibrate.route import Route
from torquewatch.monitor.commission.fitting.identify import identify
from torquewatch.monitor.commission.fitting.stretches import (
    BIN_S,
    MIN_USABLE_S,
    Stretch,
    Survey,
    deal,
    near_contact,
    survey,
)
from torquewatch.monitor.kernel.allow.constants import UNKNOWN_STICTION, UNKNOWN_VISCOUS
from torquewatch.monitor.kernel.detect.constants import MAIN_JOINTS
from torquewatch.monitor.kernel.estimate.drive import Term
from torquewatch.monitor.kernel.motion import SLIDING_RAD_S
from torquewatch.monitor.setup.defaults import default_thresholds
from torquewatch.records import Array, Mask, Recording

MAX_FITS = 6
# A fit absorbs much of a long touch. So the first fits also leave out what is merely suspect:
# errors over this share of the usual number of standard errors.
WARY_FITS, WARY_SHARE = 3, 0.4
# The search has settled when a fit changes the judgement of less than this share of the touches.
SETTLED_SHARE = 0.05
# With more of the time in doubt, it cannot be told which part is the untouched one.
MOST_DOUBT = 0.7

# The usual error is read off a quantile, which touches hardly move: a low one until they are known.
FIRST_QUANTILE, USUAL_QUANTILE = 0.25, 0.5
# A push is judged by the median over this many bins, which no jolt outlasts. A knock is shorter.
PUSH_BINS, KNOCK_BINS = 21, 3
NOISE_BINS = 1.5
PUSH_SIGMAS, KNOCK_SIGMAS = 6.0, 8.0
# Less than these shares of a joint's torque scale would not blunt its thresholds.
PUSH_FLOOR, KNOCK_FLOOR = 0.025, 0.04
# A wrist's sensors err by nearly as much as a shoulder's.
SMALL_JOINT_SHARE = 0.25
# Friction changes by this share with warmth, and stiction with how the joint came to rest.
FRICTION_SHARE, STICTION_SHARE = 0.4, 0.6
# How far the model may err at a start or a stop, per unit of the torque that it takes.
PUSH_JOLT, KNOCK_JOLT = 1.0, 3.0
JOLT_BINS, SMOOTH_BINS = 21, 101
# A joint with this share of the fastest one's speed halts if it loses this share of its own.
MAIN_SHARE, HALTING_SHARE = 0.5, 0.8
# A touch reaches as far as the residual stays above this share of what found it.
EDGE_SHARE = 0.4
JOINED_BINS = 15


@dataclass(frozen=True)
class _Residual:
    """Of one recording, a row for each bin. Torques are shares of the joint's torque scale.

    Attributes:
        clear: usable, and not taken for a touch so far.
        push, knock: the size of the residual that lasts, and of the one that need not.
        sliding: where the residual shows the model's error, as stiction does not hide it.
        friction: how far friction may differ from the model.
        wander: how far beyond its stiction the servo of a joint that stands may wind up.
        jolt: the size of the arm's own start or stop nearby, on any joint.
        reversal: how far friction changes nearby.
    """

    usable: Mask
    clear: Mask
    dq: Array
    push: Array
    knock: Array
    sliding: Mask
    friction: Array
    wander: Array
    reversal: Array
    jolt: Array


def find_touches(
    recordings: Sequence[Recording], nominal: Model, route: Route, *, remembers: bool
) -> tuple[list[Touch], list[Mask]]:
    """Return the stretches that look like contact and are not labelled as one.

    What recurs stays in every fit, so that the search cannot explain an ordinary move away. If a
    force is still left there, its samples are returned too, or are touches unless it `remembers`.
    """
    estimate_velocity = any(recording.dq is None for recording in recordings)
    surveys = survey(recordings, nominal, estimate_velocity)
    is_searched = [bool(one.usable.sum() > 2 * one.stride) for one in surveys]
    surveys = list(compress(surveys, is_searched))
    wholes = [Stretch(one.recording, one.usable, one.stride, estimate_velocity) for one in surveys]
    motion = describe_motion([one for one in wholes if one.usable_bins.any()], nominal)
    prior, robot = replace(nominal, velocity_noise=motion.velocity_noise), nominal.robot

    def residuals_of(model: Model, known: Sequence[Mask]) -> list[_Residual]:
        pairs = zip(wholes, known, strict=True)
        return [_residual(whole, bins, model, motion.moved) for whole, bins in pairs]

    def is_too_much(bins: Sequence[Mask]) -> bool:
        return _is_too_much(surveys, _samples(wholes, bins))

    def recurring(bins: Sequence[Mask]) -> list[Mask]:
        own, pairs = iter(_samples(wholes, bins)), zip(recordings, is_searched, strict=True)
        return route.recurring([next(own) if k else np.zeros(len(log), bool) for log, k in pairs])

    def lone(bins: Sequence[Mask]) -> list[Mask]:
        again = compress(recurring(bins), is_searched)
        return [_apart_from(*each) for each in zip(bins, again, wholes, strict=True)]

    # Touches that fill much of the time would hide in a fit, but may show against the bare URDF.
    nothing = [np.zeros(len(whole.usable_bins), dtype=bool) for whole in wholes]
    shown = lone(_touched(residuals_of(prior, nothing), robot, FIRST_QUANTILE)[0])
    left_out, is_wary = nothing if is_too_much(shown) else shown, True
    for fits in range(1, MAX_FITS + 1):
        folds = deal(_without(surveys, _samples(wholes, left_out)), estimate_velocity)
        halves = [[one for fold in folds[half::2] for one in fold] for half in range(2)]
        residuals = residuals_of(identify(halves, prior, motion.moved)[0], left_out)
        suspects, forced = _touched(residuals, robot, USUAL_QUANTILE)
        touched, faint = lone(suspects), left_out
        if is_wary and fits <= WARY_FITS:
            faint = lone(_touched(residuals, robot, USUAL_QUANTILE, WARY_SHARE)[0])
        del residuals  # Two sets of them would be the peak of a long calibration's memory.
        if not (_agree(faint, left_out) or is_too_much(faint)):
            left_out = faint
            continue
        if is_too_much(touched) or _agree(touched, left_out):
            break
        left_out, is_wary = touched, False
    if not remembers:
        touched, forced = [one | other for one, other in zip(touched, forced, strict=True)], nothing
    touches = _listed(surveys, _samples(wholes, touched))
    if is_too_much(touched):
        raise _refusal(surveys, touches)
    return touches, recurring(forced)


def _apart_from(bins: Mask, samples: Mask, whole: Stretch) -> Mask:
    """Return the runs of bins that lie mostly outside the samples."""
    inside, apart = whole.all_bins(samples.astype(float)).mean(axis=1), bins.copy()
    for rows in runs(bins):
        apart[rows] = inside[rows].mean() < 0.5
    return apart


def labelled(recordings: Sequence[Recording], touches: Sequence[Touch]) -> list[Recording]:
    """Return the recordings with the touches added to their labels."""
    marked = []
    for recording in recordings:
        contact = recording.contact
        for touch in (touch for touch in touches if touch.recording == recording.name):
            during = (recording.t >= touch.start_s) & (recording.t <= touch.end_s)
            contact = during if contact is None else contact | during
        marked.append(replace(recording, contact=contact))
    return marked


def _listed(surveys: Sequence[Survey], touched: Sequence[Mask]) -> list[Touch]:
    return [
        Touch(recording=log.name, start_s=float(log.t[rows].min()), end_s=float(log.t[rows].max()))
        for log, samples in zip((one.recording for one in surveys), touched, strict=True)
        for rows in runs(samples)
    ]


def _searched_bins(whole: Stretch) -> Mask:
    """Where a label flickers, the gaps are no new touch."""
    if (contact := whole.recording.contact) is None:
        return whole.usable_bins
    is_labelled = np.asarray(whole.all_bins(contact.astype(float)).any(axis=1))
    return np.asarray(whole.usable_bins & ~_joined(is_labelled))


def _joined(bins: Mask) -> Mask:
    return np.asarray(bins | ndimage.binary_closing(bins, np.ones(JOINED_BINS, dtype=bool)))


def _residual(whole: Stretch, touched: Mask, model: Model, moved: Mask) -> _Residual:
    names = ("dq", "tau", "external", "slack", "sticking", "predicted", "gravity", "friction")
    traced = whole.trace(model, default_thresholds(model.robot), "dt", *names)
    # Means over time, in which the noise of short steps cancels.
    dt = whole.all_bins(traced["dt"])
    weights = dt / np.maximum(dt.sum(axis=1, keepdims=True), 1e-12)
    seen = {
        name: np.einsum("bs,bsj->bj", weights, whole.all_bins(np.nan_to_num(traced.pop(name))))
        for name in names
    }
    scale, usable = model.robot.torque_scale, _searched_bins(whole)
    friction, clear = seen["friction"] / scale, usable & ~touched
    # The observer's residual is not enough: it adapts to friction, and touches would mislead that.
    # At rest, friction may lie anywhere within the stiction.
    error = seen["predicted"] - seen["sticking"] * seen["friction"] - seen["tau"]
    error *= dt.sum(axis=1, keepdims=True)
    error = ndimage.gaussian_filter1d(error * usable[:, None], NOISE_BINS, axis=0)
    error /= ndimage.gaussian_filter1d(dt.sum(axis=1), NOISE_BINS)[:, None].clip(1e-9)
    external = (error - error.clip(-seen["slack"], seen["slack"])) / scale
    # A joint that never moved may rest at another torque in each recording. It is the level of
    # the quietest moments, as a hand never holds still.
    resting = np.zeros(len(scale))
    if clear.any():
        unrest = ndimage.morphological_gradient(external, size=(2 * PUSH_BINS, 1)).max(axis=1)
        quiet = clear & (unrest <= np.quantile(unrest[clear], FIRST_QUANTILE))
        resting = np.median(external[quiet], axis=0).clip(-UNKNOWN_STICTION, UNKNOWN_STICTION)

    def lasting(bins: int) -> Array:
        level = np.column_stack([ndimage.median_filter(joint, bins) for joint in external.T])
        return np.asarray(np.minimum(np.abs(level), np.abs(level - resting * ~moved)))

    # A knock shakes the arm, but its controller restores the speed, so that cancels in a mean.
    # A start or a stop changes the speed for good.
    inertial = (seen["predicted"] - seen["gravity"] - seen["friction"]) / scale
    quick, slow = (ndimage.uniform_filter1d(inertial, n, 0) for n in (JOLT_BINS, SMOOTH_BINS))
    jolt = ndimage.maximum_filter1d(np.abs(quick - slow).max(axis=1), 2 * JOLT_BINS)
    # Its gear's ripple is still there when a joint stands, at any phase.
    ripple = np.hypot(*model.drive[[Term.RIPPLE_SIN, Term.RIPPLE_COS]]) / scale
    most_held = WANDER_SHARE * (np.quantile(np.abs(friction), 0.99, axis=0) + ripple)
    most_held = np.where(moved, most_held, UNKNOWN_STICTION)
    # A force loads a main joint too, so what a wrist alone shows may be its gear even in motion.
    may_hold = np.maximum(seen["sticking"], np.arange(len(scale)) >= MAIN_JOINTS)
    return _Residual(
        usable=usable,
        clear=clear,
        dq=seen["dq"],
        push=lasting(PUSH_BINS),
        # The observer rides out the arm's own spikes and ring, so a knock must show there too.
        knock=np.minimum(lasting(KNOCK_BINS), np.abs(seen["external"]) / scale),
        sliding=moved & (seen["sticking"] < 0.5),
        friction=np.maximum(
            FRICTION_SHARE * np.abs(friction), STICTION_SHARE * seen["slack"] / scale
        ),
        wander=may_hold * most_held - seen["slack"] / scale,
        reversal=ndimage.morphological_gradient(friction, size=(JOLT_BINS, 1)),
        jolt=jolt[:, None],
    )


def _touched(
    residuals: Sequence[_Residual], robot: Robot, quantile: float, share: float = 1.0
) -> tuple[list[Mask], list[Mask]]:
    """Return the touched bins of each recording, and those of them in which a force surely lasts.

    A lower `share` takes in fainter pushes.
    """
    clear = np.concatenate([one.clear for one in residuals])
    sliding = np.concatenate([one.sliding for one in residuals])[clear]
    scale, slides = robot.torque_scale, robot.slides
    largest = ((slides[:, None] == slides) * scale).max(axis=1)
    floor = np.maximum(1.0, SMALL_JOINT_SHARE * largest / scale)
    push_sigma = _usual(np.concatenate([one.push for one in residuals])[clear], sliding, quantile)
    knock_sigma = _usual(np.concatenate([one.knock for one in residuals])[clear], sliding, quantile)
    push_bar = np.maximum(share * PUSH_SIGMAS * push_sigma, PUSH_FLOOR * floor)
    knock_bar = np.maximum(KNOCK_SIGMAS * knock_sigma, KNOCK_FLOOR * floor)

    speeds = np.concatenate([one.dq for one in residuals])[clear]
    fitted = speeds.min(axis=0, initial=0.0), speeds.max(axis=0, initial=0.0)

    touched, forced = [], []
    for one in residuals:
        # A move that was left out of the fit must not stay out only for being the fastest.
        friction = one.friction + UNKNOWN_VISCOUS * np.abs(one.dq - one.dq.clip(*fitted))
        push = one.push / np.maximum(np.maximum(push_bar, friction), PUSH_JOLT * one.jolt)
        is_sure = ((push > 1) & (one.push > one.wander)).any(axis=1)
        push = push.max(axis=1)
        own = KNOCK_JOLT * one.jolt + one.reversal / 2
        knock = (one.knock / np.maximum(np.maximum(knock_bar, friction), own)).max(axis=1)
        bins, lasting = np.zeros((2, len(push)), dtype=bool)
        for rows in runs(one.usable & (push > EDGE_SHARE)):
            bins[rows], lasting[rows] = push[rows].max() > 1, is_sure[rows].any()
        for rows in runs(one.usable & (knock > EDGE_SHARE)):
            peak = rows.start + int(knock[rows].argmax())
            bins[rows] |= knock[peak] > 1 and not _starts_or_halts(one.dq, peak)
        touched.append(_joined(bins) & one.usable)
        forced.append(lasting)
    return touched, forced


def _usual(sizes: Array, sliding: Mask, quantile: float) -> Array:
    """Return each joint's standard error: while it slides, unless it hardly does."""
    shown = sliding | (sliding.sum(axis=0) * BIN_S < MIN_USABLE_S)
    usual = [np.quantile(size[rows], quantile) for size, rows in zip(sizes.T, shown.T, strict=True)]
    return np.asarray(np.array(usual) / NormalDist().inv_cdf((1 + quantile) / 2))


def _starts_or_halts(dq: Array, row: int) -> bool:
    """Whether a joint's motion begins, ends or turns at this bin. A knock leaves it as it was."""
    before, after = dq[max(0, row - JOLT_BINS) : row + 1], dq[row : row + JOLT_BINS]
    first, second = np.median(before, axis=0), np.median(after, axis=0)
    speed = np.maximum(np.abs(first), np.abs(second))
    is_main = speed > max(SLIDING_RAD_S, MAIN_SHARE * speed.max())
    return bool((is_main & (np.abs(second - first) > HALTING_SHARE * speed)).any())


def _samples(wholes: Sequence[Stretch], touched: Sequence[Mask]) -> list[Mask]:
    return [
        np.pad(bins.repeat(whole.stride), (0, len(whole.usable) % whole.stride))
        for whole, bins in zip(wholes, touched, strict=True)
    ]


def _without(surveys: Sequence[Survey], touched: Sequence[Mask]) -> list[Survey]:
    return [
        replace(one, usable=one.usable & ~near_contact(np.cumsum(one.dt), samples))
        for one, samples in zip(surveys, touched, strict=True)
    ]


def _is_too_much(surveys: Sequence[Survey], touched: Sequence[Mask]) -> bool:
    if not any(samples.any() for samples in touched):
        return False
    doubt_s = sum(one.dt[samples].sum() for one, samples in zip(surveys, touched, strict=True))
    left_s = sum(one.usable_s for one in _without(surveys, touched))
    return bool(
        doubt_s > MOST_DOUBT * sum(one.usable_s for one in surveys) or left_s < MIN_USABLE_S
    )


def _agree(one: Sequence[Mask], other: Sequence[Mask]) -> bool:
    first, second = np.concatenate(one), np.concatenate(other)
    return bool((first != second).sum() <= SETTLED_SHARE * first.sum())


def _refusal(surveys: Sequence[Survey], touches: Sequence[Touch]) -> InputError:
    touched_s = sum(touch.end_s - touch.start_s for touch in touches)
    usable_s = sum(one.usable_s for one in surveys)
    longest = max(touches, key=lambda touch: touch.end_s - touch.start_s)
    return InputError(
        ", ".join(one.recording.name for one in surveys),
        f"too much of the data looks like contact: {touched_s:.1f} s of {usable_s:.1f} s, and for "
        f"longest in {longest.recording} from {longest.start_s:.1f} to {longest.end_s:.1f} s",
        "Make a new recording in which nothing touches the arm and its load does not change",
    )
