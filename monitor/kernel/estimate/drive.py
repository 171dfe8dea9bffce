"""What motors and gears add to the rigid-body torque: friction, ripple, rotor inertia, flex.

predicted = dp/dt - C^T dq + g + sum over k of coefficients[k] terms[k]
"""

import math
from enum import IntEnum
from typing import Annotated

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import MAX_JOINTS, PerJoint, Record
from torquewatch.monitor.kernel.estimate.constants import (
    COULOMB_SPEED,
    CREEP_PLAY_RAD,
    CREEP_RATE,
    DAHL_DISTANCES,
    DAHL_FADE_RATES,
    FLEX_RATES,
    NOISE_SIGMAS,
    SOFT_COULOMB_SPEED,
    STICKING_FADE_RATE,
)
from torquewatch.monitor.kernel.estimate.dynamics import Arm, Links
from torquewatch.monitor.kernel.intake.sample import CurrentSample
from torquewatch.monitor.kernel.maths import clip, gain, larger
from torquewatch.monitor.kernel.motion import SLIDING_RAD_S
from torquewatch.monitor.permit.freshness import Clock
from torquewatch.records import Array


class Term(IntEnum):
    """What a drive adds to the rigid-body torque. The model is linear in all of them."""

    # Friction.
    VISCOUS = 0
    CURVED = 1
    COULOMB = 2
    SOFT_COULOMB = 3
    ONE_WAY = 4
    DAHL_FINE = 5
    DAHL_MEDIUM = 6
    DAHL_COARSE = 7
    LOAD = 8
    DAHL_LOAD = 9
    SIGNED_LOAD = 10
    # Gear ripple.
    RIPPLE_SIN = 11
    RIPPLE_COS = 12
    RIPPLE_SIN_SIGNED = 13
    RIPPLE_COS_SIGNED = 14
    # The gear's ratio and friction vary with it, so part of it grows with the load.
    RIPPLE_SIN_LOAD = 15
    RIPPLE_COS_LOAD = 16
    RIPPLE_SIN_SIGNED_LOAD = 17
    RIPPLE_COS_SIGNED_LOAD = 18
    # The sensor and the rotor.
    OFFSET = 19
    GRAVITY_GAIN = 20
    ROTOR = 21
    # At high frequency the link does not follow the motor.
    FLEX_ROTOR_SLOW = 22
    FLEX_ROTOR_FAST = 23
    FLEX_LINK_SLOW = 24
    FLEX_LINK_FAST = 25


TERMS = len(Term)
FIRST_DAHL = int(Term.DAHL_FINE)
FIRST_RIPPLE = int(Term.RIPPLE_SIN)
LOAD_RIPPLE_TERMS = [term for term in Term if Term.RIPPLE_SIN_LOAD <= term < Term.OFFSET]
FIRST_FLEX = int(Term.FLEX_ROTOR_SLOW)


class DriveModel(Record):
    """At rest a joint holds up to stiction + stiction_load |g| + stiction_signed_load g."""

    coefficients: Annotated[Array, TERMS, MAX_JOINTS]
    ripple_per_rad: PerJoint  # The ripple's phase for each radian, or 0 for none.
    stiction: PerJoint  # [N m]
    stiction_load: PerJoint
    stiction_signed_load: PerJoint
    stiction_added_load: PerJoint  # For each N m of `Drives.added_weight`.
    unseen_stiction: PerJoint  # Of a joint that never moved in calibration [N m].
    wander: (
        PerJoint  # From 0 to 1, how little a creep that its own servo drove says once it is over.
    )


class Drives(Record):
    terms: Annotated[Array, TERMS, MAX_JOINTS]
    sticking: PerJoint  # From 0 while it slides to 1 at rest.
    creep: PerJoint  # From -1 to 1, the way that it surely creeps.
    crept: Annotated[Array, 3, MAX_JOINTS]  # By its position: a lag, a play, and the way back.
    last_creep: PerJoint
    yielded: PerJoint  # The part of `creep` that began at rest, and without the motor's help.
    loaded: PerJoint  # The part of `creep` that shows which way friction acts.
    effort: PerJoint  # What the motor gives beyond the rigid arm's need, lagged [N m].
    rested: PerJoint  # From 0 as it slides to 1 once its servo has settled.
    friction: PerJoint  # [N m]
    flex: PerJoint  # [N m]
    inertia: PerJoint  # What accelerates links and rotor [N m].
    predicted: PerJoint  # By the calibrated model [N m].
    extra_friction: PerJoint  # What adaptation adds to that [N m].
    added_weight: PerJoint  # The size of the torque of a load that calibration did not carry [N m].
    last_momentum: PerJoint  # [N m s]
    last_dq: PerJoint  # [rad/s]
    flex_lag: Annotated[Array, 4, MAX_JOINTS]  # The lagged signal of each flex term.


@compiled
def restart_drives(arm: Arm, sample: CurrentSample, links: Links, drives: Drives) -> None:
    for j in range(arm.n):
        drives.last_momentum[j], drives.last_dq[j] = links.momentum[j], sample.dq[j]
        if abs(sample.dq[j]) > SLIDING_RAD_S + NOISE_SIGMAS * arm.velocity_noise[j]:
            for k in range(len(DAHL_DISTANCES)):
                drives.terms[FIRST_DAHL + k, j] = math.copysign(1.0, sample.dq[j])


@compiled
def _follow_creep(drives: Drives, j: int, step: float, is_sliding: bool, dt: float) -> None:
    """A servo that hunts slips, and then creeps back while its filtered velocity still points on.

    So the velocity tells the way of a creep only for as long as the position does not go back.
    """
    crept, by_velocity = drives.crept, drives.terms[Term.DAHL_FINE, j]
    if is_sliding:
        crept[0, j] = crept[1, j] = crept[2, j] = 0.0
        drives.creep[j] = by_velocity
        return
    lagged = gain(CREEP_RATE, dt) * (crept[0, j] + step)
    play = clip(crept[1, j] + lagged, -CREEP_PLAY_RAD, CREEP_PLAY_RAD)
    moved, way = crept[1, j] + lagged - play, math.copysign(1.0, by_velocity)
    crept[0, j], crept[1, j] = crept[0, j] + step - lagged, play
    back = clip(-way * (crept[2, j] + moved), 0.0, CREEP_PLAY_RAD)
    crept[2, j], drives.creep[j] = -way * back, (1.0 - back / CREEP_PLAY_RAD) * by_velocity


@compiled
def _friction_terms(
    arm: Arm, model: DriveModel, clock: Clock, sample: CurrentSample, links: Links, drives: Drives
) -> None:
    """A Dahl state z follows dz/dt = (v - |v| z) / distance - fade z, by an implicit step."""
    terms, dt = drives.terms, clock.dt
    fade = 1.0 - gain(STICKING_FADE_RATE, dt)
    for j in range(arm.n):
        # Noise around zero must not read as sliding one way and then the other.
        noise = NOISE_SIGMAS * arm.velocity_noise[j]
        v = sample.dq[j] - clip(sample.dq[j], -noise, noise)
        speed = abs(v)
        sliding = v / (speed + COULOMB_SPEED)
        drives.sticking[j] = larger(
            1.0 / (1.0 + (v / SLIDING_RAD_S) ** 2), fade * drives.sticking[j]
        )

        terms[Term.VISCOUS, j] = v
        terms[Term.CURVED, j] = math.copysign(math.sqrt(speed), v)
        terms[Term.COULOMB, j] = sliding
        terms[Term.SOFT_COULOMB, j] = v / (speed + SOFT_COULOMB_SPEED)
        terms[Term.ONE_WAY, j] = abs(sliding)
        for k in range(len(DAHL_DISTANCES)):
            distance = DAHL_DISTANCES[k]
            terms[FIRST_DAHL + k, j] = (terms[FIRST_DAHL + k, j] * distance + v * dt) / (
                distance * (1.0 + DAHL_FADE_RATES[k] * dt) + speed * dt
            )
        _follow_creep(drives, j, sample.step[j], speed > SLIDING_RAD_S, dt)
        terms[Term.LOAD, j] = sliding * abs(links.gravity[j])
        terms[Term.DAHL_LOAD, j] = terms[Term.DAHL_MEDIUM, j] * abs(links.gravity[j])
        terms[Term.SIGNED_LOAD, j] = sliding * links.gravity[j]
        if model.ripple_per_rad[j] > 0:
            phase = model.ripple_per_rad[j] * sample.q[j]
            sin, cos = math.sin(phase), math.cos(phase)
            terms[Term.RIPPLE_SIN, j] = abs(sliding) * sin
            terms[Term.RIPPLE_COS, j] = abs(sliding) * cos
            terms[Term.RIPPLE_SIN_SIGNED, j] = sliding * sin
            terms[Term.RIPPLE_COS_SIGNED, j] = sliding * cos
            load = abs(sliding) * links.gravity[j]
            terms[Term.RIPPLE_SIN_LOAD, j] = abs(load) * sin
            terms[Term.RIPPLE_COS_LOAD, j] = abs(load) * cos
            terms[Term.RIPPLE_SIN_SIGNED_LOAD, j] = load * sin
            terms[Term.RIPPLE_COS_SIGNED_LOAD, j] = load * cos


@compiled
def predict_torque(
    arm: Arm, model: DriveModel, clock: Clock, sample: CurrentSample, links: Links, drives: Drives
) -> None:
    """Set `predicted`, the torque that the last step's motion takes with nothing touching."""
    _friction_terms(arm, model, clock, sample, links, drives)
    terms, per_dt = drives.terms, 1.0 / clock.dt
    slow, fast = gain(FLEX_RATES[0], clock.dt), gain(FLEX_RATES[1], clock.dt)
    for j in range(arm.n):
        acceleration = (sample.dq[j] - drives.last_dq[j]) * per_dt
        inertia = (links.momentum[j] - drives.last_momentum[j]) * per_dt - links.velocity_torque[j]
        drives.last_momentum[j], drives.last_dq[j] = links.momentum[j], sample.dq[j]
        terms[Term.OFFSET, j] = 1.0
        terms[Term.GRAVITY_GAIN, j] = links.gravity[j]
        terms[Term.ROTOR, j] = acceleration
        for k in range(4):
            signal = acceleration if k < 2 else inertia
            drives.flex_lag[k, j] += (fast if k & 1 else slow) * (signal - drives.flex_lag[k, j])
            terms[FIRST_FLEX + k, j] = signal - drives.flex_lag[k, j]

        friction = others = flex = 0.0
        for k in range(FIRST_RIPPLE):
            friction += model.coefficients[k, j] * terms[k, j]
        for k in range(FIRST_RIPPLE, FIRST_FLEX):
            others += model.coefficients[k, j] * terms[k, j]
        for k in range(FIRST_FLEX, TERMS):
            flex += model.coefficients[k, j] * terms[k, j]
        drives.inertia[j] = inertia + model.coefficients[Term.ROTOR, j] * acceleration
        drives.friction[j], drives.flex[j] = friction, flex
        drives.predicted[j] = inertia + links.gravity[j] + friction + others + flex
