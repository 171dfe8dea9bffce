"""What motors and gears add to the rigid-body torque: friction, ripple, rotor inertia, flex."""

import math

from torquewatch.monitor.kernel.jit import compiled
from torquewatch.monitor.kernel.layout import TERMS, Record, Term
from torquewatch.monitor.kernel.maths import clip, gain, larger

COULOMB_SPEED = 0.003
SOFT_COULOMB_SPEED = 0.05
# Each Dahl state reverses over its own distance, and the finer ones fade at rest.
DAHL_DISTANCES = (2e-5, 2e-4, 2e-3)
DAHL_FADE_RATES = (1.0, 0.3, 0.0)
REST_SPEED = 0.01
STICKING_FADE_RATE = 30.0
FLEX_RATES = (22.0, 170.0)
NOISE_SIGMAS = 2.0

FIRST_DAHL = int(Term.DAHL_FINE)
FIRST_RIPPLE = int(Term.RIPPLE_SIN)
FIRST_FLEX = int(Term.FLEX_ROTOR_SLOW)


@compiled
def restart_drives(setup: Record, now: Record) -> None:
    for j in range(setup.n):
        now.last_momentum[j], now.last_dq[j] = now.momentum[j], now.dq[j]
        if abs(now.dq[j]) > REST_SPEED + NOISE_SIGMAS * setup.velocity_noise[j]:
            for k in range(len(DAHL_DISTANCES)):
                now.terms[FIRST_DAHL + k, j] = math.copysign(1.0, now.dq[j])


@compiled
def _friction_terms(setup: Record, now: Record) -> None:
    terms, dt = now.terms, now.dt
    fade = 1.0 - gain(STICKING_FADE_RATE, dt)
    for j in range(setup.n):
        # Noise around zero must not read as sliding one way and then the other.
        noise = NOISE_SIGMAS * setup.velocity_noise[j]
        v = now.dq[j] - clip(now.dq[j], -noise, noise)
        speed = abs(v)
        sliding = v / (speed + COULOMB_SPEED)
        now.sticking[j] = larger(1.0 / (1.0 + (v / REST_SPEED) ** 2), fade * now.sticking[j])

        terms[Term.VISCOUS.value, j] = v
        terms[Term.CURVED.value, j] = math.copysign(math.sqrt(speed), v)
        terms[Term.COULOMB.value, j] = sliding
        terms[Term.SOFT_COULOMB.value, j] = v / (speed + SOFT_COULOMB_SPEED)
        terms[Term.ONE_WAY.value, j] = abs(sliding)
        for k in range(len(DAHL_DISTANCES)):
            distance = DAHL_DISTANCES[k]
            terms[FIRST_DAHL + k, j] = (terms[FIRST_DAHL + k, j] * distance + v * dt) / (
                distance * (1.0 + DAHL_FADE_RATES[k] * dt) + speed * dt
            )
        terms[Term.LOAD.value, j] = sliding * abs(now.gravity[j])
        terms[Term.DAHL_LOAD.value, j] = terms[Term.DAHL_MEDIUM.value, j] * abs(now.gravity[j])
        terms[Term.SIGNED_LOAD.value, j] = sliding * now.gravity[j]
        if setup.ripple_per_rad[j] > 0:
            phase = setup.ripple_per_rad[j] * now.q[j]
            sin, cos = math.sin(phase), math.cos(phase)
            terms[Term.RIPPLE_SIN.value, j] = abs(sliding) * sin
            terms[Term.RIPPLE_COS.value, j] = abs(sliding) * cos
            terms[Term.RIPPLE_SIN_SIGNED.value, j] = sliding * sin
            terms[Term.RIPPLE_COS_SIGNED.value, j] = sliding * cos


@compiled
def predict_torque(setup: Record, now: Record) -> None:
    """Set `predicted`, the torque that the last step's motion takes with nothing touching."""
    _friction_terms(setup, now)
    terms, per_dt = now.terms, 1.0 / now.dt
    slow, fast = gain(FLEX_RATES[0], now.dt), gain(FLEX_RATES[1], now.dt)
    for j in range(setup.n):
        acceleration = (now.dq[j] - now.last_dq[j]) * per_dt
        inertia = (now.momentum[j] - now.last_momentum[j]) * per_dt - now.velocity_torque[j]
        now.last_momentum[j], now.last_dq[j] = now.momentum[j], now.dq[j]
        terms[Term.OFFSET.value, j] = 1.0
        terms[Term.GRAVITY_GAIN.value, j] = now.gravity[j]
        terms[Term.ROTOR.value, j] = acceleration
        for k in range(4):
            signal = acceleration if k < 2 else inertia
            now.flex_lag[k, j] += (fast if k & 1 else slow) * (signal - now.flex_lag[k, j])
            terms[FIRST_FLEX + k, j] = signal - now.flex_lag[k, j]

        friction = others = flex = 0.0
        for k in range(FIRST_RIPPLE):
            friction += setup.drive[k, j] * terms[k, j]
        for k in range(FIRST_RIPPLE, FIRST_FLEX):
            others += setup.drive[k, j] * terms[k, j]
        for k in range(FIRST_FLEX, TERMS):
            flex += setup.drive[k, j] * terms[k, j]
        now.inertia[j] = inertia + setup.drive[Term.ROTOR.value, j] * acceleration
        now.friction[j], now.flex[j] = friction, flex
        now.predicted[j] = inertia + now.gravity[j] + friction + others + flex
