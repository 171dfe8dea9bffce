"""Once the arm's geometry is right: each torque's sign and scale, and the payload."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torquewatch.monitor.commission.doctor import gains
from torquewatch.monitor.commission.doctor.findings import Code, Finding
from torquewatch.monitor.commission.doctor.search import fit_payload
from torquewatch.monitor.commission.doctor.trial import SMALL_TOOL, WRONG_SCALE, Trial, rms
from torquewatch.monitor.commission.doctor.weighing import by_load
from torquewatch.records import Array, Mask, Payload

# With a small tool allowed for, a wrong scale must still explain this much better.
CLEARLY_BETTER = 1.25
# Healthy ratios of friction: between joints of one size, and between any two, for their size.
TWINS_AGREE, TWINS_DIFFER, JOINTS_DIFFER = 1.8, 2.7, 3.5
# The standard deviation of a gain's logarithm, up to which the gain is offered. A log that
# is known to hold amperes cannot be used at all without gains, so it gets rougher ones too.
TOLD_SPREAD, TOLD_AMPERES_SPREAD = 0.2, 0.25
# From tenths of a milliampere to a motor's torque before its gear.
PLAUSIBLE_GAIN = (2e-4, 250.0)
# Healthy joints that bear the arm read at least 0.87 of their URDF's torque, in RMS. Of those that
# read less than the first of these, a gain is wrong if it is plainly under the second.
WEAK_TORQUE, WEAK_GAIN = 0.88, 0.8
PAYLOAD_SIGMAS = 3.0
# The share by which a bare URDF misjudges a load; what another centre must take off the cost.
WEIGHING_ERROR, PLAIN_GAIN = 0.15, 1.0
UNWEIGHED = (
    "The tool carries a load off its axis that is not declared, and this log cannot weigh it. "
    "Record the shoulder and the elbow moving it."
)
UNTOLD = (
    "This log cannot tell its gain. Take torque_gain from the maker, or record it moving both ways "
    "under its heaviest load, with the tool declared and nothing picked up or pressed."
)


@dataclass(frozen=True)
class Torques:
    """`trial` has every joint's likeliest gain. `factors` leave out those that are `untold`."""

    trial: Trial
    factors: Array
    untold: Mask
    findings: list[Finding]


def common_factor(trial: Trial) -> float:
    """Return roughly what all torques must be multiplied by, if they are in other units; or 1."""
    ratios = (rms(trial.rigid) / (rms(trial.tau) + 1e-30))[trial.bearing]
    if len(ratios) and (ratios.min() > 2 or ratios.max() < 1 / 3):
        return float(np.exp(np.log(ratios).mean()).clip(1e-9, 1e9))
    return 1.0


def rough_factors(trial: Trial) -> Array:
    """Return each torque's likeliest factor, however little the log tells of it."""
    turned = trial.having(torque_factor=trial.mends.torque_factor * np.sign(trial.gains))
    sizes = gains.by_load_and_friction(turned, np.zeros(trial.model.robot.n, dtype=bool))
    return np.asarray(trial.mends.torque_factor / np.exp(sizes.mean * (sizes.spread < 1)))


def judge_torques(
    trial: Trial, currents: Sequence[float | None] | None, common: float, pulled: bool
) -> Torques:
    """`common` is the rough factor that the trial has on all torques whose gain is not given."""
    robot, signs = trial.model.robot, np.sign(trial.gains)
    given = np.array([bool(currents and currents[k]) for k in trial.mends.torque_reads])
    turned = trial.having(torque_factor=trial.mends.torque_factor * signs)
    rough = np.abs(trial.mends.torque_factor)
    if currents:
        wrong = ~given
    elif common == 1:
        wrong = _wrong_alone(turned)
        wrong = wrong if pulled else wrong | _too_weak(turned, wrong)
    else:
        wrong = ~_right_as_read(turned, common)
    best, spread = np.where(given, rough, 1.0), np.zeros(robot.n)
    if wrong.any():
        rough = np.where(wrong, rough, best)
        turned = turned.having(torque_factor=np.sign(turned.mends.torque_factor) * rough)
        alone = gains.by_load_and_friction(turned, ~wrong)
        sizes, spread = gains.sharing_a_mistake(
            alone, wrong | given, rough, turned, are_amperes=bool(currents)
        )
        best = np.where(wrong, rough / np.exp(sizes), best)
    best = np.array([float(f"{gain:.4g}") for gain in best])
    plausible = (PLAUSIBLE_GAIN[0] < best) & (best < PLAUSIBLE_GAIN[1])
    untold = wrong & ((spread > (TOLD_AMPERES_SPREAD if currents else TOLD_SPREAD)) | ~plausible)
    findings = [
        Finding(Code.SCALE, name, _scale(best[j], spread[j], bool(currents), given[j], untold[j]))
        for j, name in enumerate(robot.joints)
        if wrong[j] or given[j]
    ]
    # A sign shows best at the right scale.
    sized = trial.having(torque_factor=np.sign(trial.mends.torque_factor) * best)
    for name, fit in zip(robot.joints, sized.joints, strict=True):
        if fit.gain < 0:
            text = (
                "Its torque is reversed: it runs against its load and its friction. Turned round, "
                f"its error falls from {fit.error_as_read:.2g} to {fit.error:.2g}."
            )
            findings.append(Finding(Code.SIGN, name, text))
    factors = sized.mends.torque_factor * np.sign(sized.gains)
    offered = np.where(untold, np.sign(factors), factors)
    return Torques(trial.having(torque_factor=factors), offered, untold, findings)


def _scale(gain: float, spread: float, is_current: bool, is_given: bool, is_untold: bool) -> str:
    if is_given:
        return f"It reads amperes. The controller's own targets give {gain:.4g} Nm/A."
    if is_current:
        seen = "It reads amperes."
    elif is_untold:
        seen = f"It seems to read far {'less' if gain > 1 else 'more'} than its torque."
    else:
        seen = f"It reads {1 / gain:.3g} times the torque that its load and friction take."
    if not is_current and 5 < gain < 25:
        seen += " That is usual for amperes."
    sure = f"This gain is uncertain by about {max(spread, 0.1):.0%}, so prefer the maker's figure."
    return f"{seen} {UNTOLD if is_untold else sure}"


def _right_as_read(trial: Trial, common: float) -> Mask:
    """Where the loaded joints are in other units, any joint is that does not show otherwise."""
    sizes = gains.by_load_and_friction(trial, np.zeros(trial.model.robot.n, dtype=bool))
    needed = np.log(np.abs(trial.mends.torque_factor)) - sizes.mean
    off = np.abs(needed)
    is_near = (off < np.log(WRONG_SCALE) + sizes.spread) & (off < np.abs(needed - np.log(common)))
    tells = sizes.spread < gains.MUTE_SPREAD
    right, twins = is_near & tells, gains.twins(trial.model.robot)
    return np.asarray(right | (~tells & (twins @ right) & ~(twins @ (tells & ~right))))


def _wrong_alone(trial: Trial) -> Mask:
    sizes = np.abs(trial.gains)
    for j in map(int, np.flatnonzero(sizes != 1)):
        as_read, scaled = (trial.error_with_small_tool(j, gain) for gain in (1.0, sizes[j]))
        # A tool or an offset alone can double what a lightly loaded joint reads.
        is_near = not trial.heavy[j] and 1 / TWINS_DIFFER < sizes[j] < TWINS_DIFFER
        if not trial.loaded[j] or is_near or as_read <= CLEARLY_BETTER * scaled:
            sizes[j] = 1.0
    return np.asarray((sizes != 1) | _wrong_by_friction(trial, sizes))


def _too_weak(trial: Trial, found: Mask) -> Mask:
    """A tool and friction only add torque, so a gain that is too low shows sooner than a high one.

    It matters more as well, since every force is then larger than is stated. If all the joints
    that bear the arm's weight read a little low, the others are taken to share it. A mistake that
    is large enough to be `found` already would show in the others' friction too.
    """
    bears = trial.heavy & trial.moves
    weak: Mask = bears & (rms(trial.tau) < WEAK_TORQUE * rms(trial.rigid))
    if weak.any():
        sizes = by_load(trial, np.zeros(len(weak), dtype=bool))
        weak &= sizes.mean + sizes.spread < np.log(WEAK_GAIN)
        all_low = bears.sum() > 1 and (sizes.mean[bears] < np.log(WEAK_TORQUE)).all()
        if weak.any() and all_low and not found[bears].all():
            weak = np.ones(len(weak), dtype=bool)
    return weak


def _wrong_by_friction(trial: Trial, sizes: Array) -> Mask:
    """A joint with little load shows no scale. But geared joints have a friction in proportion to
    their size, so those whose load has told their `sizes`, or two that agree, can vouch for it."""
    robot, wrong = trial.model.robot, np.zeros(len(sizes), dtype=bool)
    shares = np.array([fit.friction for fit in trial.joints]) / robot.torque_scale / sizes + 1e-12
    trusted = trial.reverses & (trial.heavy | (sizes != 1))
    for j in map(int, np.flatnonzero(trial.reverses & ~trusted)):
        twins = trial.reverses & gains.twins(robot)[j] & (np.arange(robot.n) != j)
        peers = shares[twins & trusted if (twins & trusted).any() else twins]
        agree = (twins & trusted).any() or (
            len(peers) > 1 and peers.max() < TWINS_AGREE * peers.min()
        )
        if agree and np.median(peers) > gains.GEARED_SHARE:
            wrong[j] = abs(np.log(shares[j] / np.median(peers))) > np.log(TWINS_DIFFER)
        if trusted.any() and (usual := np.median(shares[trusted])) > gains.GEARED_SHARE:
            wrong[j] |= abs(np.log(shares[j] / usual)) > np.log(JOINTS_DIFFER)
    return wrong


def judge_payload(trial: Trial, declared: Payload) -> tuple[Trial, Payload, list[Finding]]:
    """Against a bare URDF, healthy arms seem to carry up to 2.5 % of their own mass.

    Return the trial with the tool that fits best, even one too light to report; the payload to
    declare; and the finding.
    """
    robot = trial.model.robot
    payload, sigma_kg = fit_payload(trial, np.ones(robot.n))
    as_declared = trial.having(payload=declared)
    if payload is None:
        return as_declared, declared, []
    added_kg, fitted = payload.mass_kg - declared.mass_kg, trial.having(payload=payload)
    least_kg = SMALL_TOOL * robot.mass_kg + WEIGHING_ERROR * abs(declared.mass_kg)
    moved = np.linalg.norm((robot.about_tip(payload) - robot.about_tip(declared))[1:])
    if abs(added_kg) >= max(least_kg, PAYLOAD_SIGMAS * sigma_kg):
        more = "more" if added_kg > 0 else "less"
        seen = f"The tool carries about {abs(added_kg):.1f} kg {more} than is declared."
    elif moved > least_kg * robot.lever_m[0] / 4 and fitted.cost < as_declared.cost - PLAIN_GAIN:
        if PAYLOAD_SIGMAS * sigma_kg > payload.mass_kg:
            return fitted, declared, [Finding(Code.PAYLOAD, None, UNWEIGHED)]
        seen = f"The tool carries about {payload.mass_kg:.1f} kg, and not where it is declared."
    else:
        return min(as_declared, fitted, key=lambda one: one.cost), declared, []
    text = f"{seen} That includes the URDF's own error; `weigh` is exact after calibrating."
    if trial.declared.lacks_payload:
        text += " Set the same load in the controller, which takes its weight off the torques."
    return fitted, payload, [Finding(Code.PAYLOAD, None, text)]
