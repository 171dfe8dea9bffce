"""A pick or a place. The model already has the new payload, and for a moment the old one will do.

Whatever share of the old load, from none to all, best explains the joints is added to the
prediction. Any other force, or one beyond that load's weight, is left for detection.
"""

from torquewatch.monitor.kernel.dynamics import holding_row, tip_motion
from torquewatch.monitor.kernel.jit import compiled
from torquewatch.monitor.kernel.layout import PAYLOAD_UNKNOWNS, Band, Record, Term
from torquewatch.monitor.kernel.maths import Vector, add, clip, gain, times

# The share is fitted to filtered torques, since the noise of single samples would bias it.
RATE = 60.0
FITTING_ROUNDS = 12


@compiled
def _old_torque(setup: Record, now: Record, joint: int, tip: Vector, lift: Vector) -> float:
    """Return what the old payload would take beyond the new one, to be given this acceleration."""
    unit, torque = holding_row(setup, now, joint, setup.n - 1, tip, lift), 0.0
    for k in range(PAYLOAD_UNKNOWNS):
        torque += unit[k] * now.old_load[k]
    return torque


@compiled
def _old_weight(setup: Record, now: Record, joint: int, tip: Vector) -> float:
    lift = (-setup.gravity[0], -setup.gravity[1], -setup.gravity[2])
    sensed = 1.0 + setup.drive[Term.GRAVITY_GAIN.value, joint]
    return float(sensed * _old_torque(setup, now, joint, tip, lift))


@compiled
def begin_handover(setup: Record, now: Record) -> None:
    now.handover_s = now.told_s
    tip, velocity = tip_motion(setup, now)
    now.old_velocity[0], now.old_velocity[1], now.old_velocity[2] = velocity
    for j in range(setup.n):
        now.old_weight[j] = now.old_found[j] = now.old_allowed[j] = _old_weight(setup, now, j, tip)
        now.old_inertia[j], now.old_baseline[j] = 0.0, now.baseline[j]


@compiled
def _fit_shares(setup: Record, now: Record) -> tuple[float, float]:
    """Weight and inertia each get their own, since a release shows the one before the other."""
    ww = wi = ii = wf = fi = 1e-12
    for j in range(setup.n):
        trust = (now.threshold[Band.STEADY.value, j] + now.slack[j]) ** -2
        weight, inertia, found = now.old_weight[j], now.old_inertia[j], now.old_found[j]
        ww += trust * weight * weight
        wi += trust * weight * inertia
        ii += trust * inertia * inertia
        wf += trust * weight * found
        fi += trust * inertia * found
    of_weight = of_inertia = clip((wf + fi) / (ww + 2 * wi + ii), 0.0, 1.0)
    for _ in range(FITTING_ROUNDS):
        of_inertia = clip((fi - wi * of_weight) / ii, 0.0, 1.0)
        of_weight = clip((wf - wi * of_inertia) / ww, 0.0, 1.0)
    return of_weight, of_inertia


@compiled
def allow_old_load(setup: Record, now: Record) -> None:
    now.handover_s -= now.dt
    tip, velocity = tip_motion(setup, now)
    before = (now.old_velocity[0], now.old_velocity[1], now.old_velocity[2])
    now.old_velocity[0], now.old_velocity[1], now.old_velocity[2] = velocity
    acceleration, k = times(1.0 / now.dt, add(velocity, times(-1.0, before))), gain(RATE, now.dt)
    for j in range(setup.n):
        expected = now.predicted[j] - now.sticking[j] * now.friction[j] - now.old_baseline[j]
        inertia = _old_torque(setup, now, j, tip, acceleration)
        now.old_found[j] += k * (now.tau[j] - expected - now.old_found[j])
        now.old_weight[j] += k * (_old_weight(setup, now, j, tip) - now.old_weight[j])
        now.old_inertia[j] += k * (inertia - now.old_inertia[j])
    of_weight, of_inertia = _fit_shares(setup, now)
    for j in range(setup.n):
        # This undoes the filter, whose lag would let a sudden release through as a hit.
        allowed = of_weight * now.old_weight[j] + of_inertia * now.old_inertia[j]
        now.predicted[j] += now.old_allowed[j] + (allowed - now.old_allowed[j]) / k
        now.old_allowed[j] = allowed
