"""An arm's model: its URDF, mounting and loads, with what a calibration has learned."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec import UNSET
from numpy.typing import ArrayLike

from torquewatch.config.calibration import RECALIBRATE, Calibration, Dynamics
from torquewatch.config.settings import LacksGravity, Load, Settings
from torquewatch.errors import InputError
from torquewatch.monitor.arm.robot import STANDARD_GRAVITY_M_S2, Robot
from torquewatch.monitor.arm.statics import gravity_torques
from torquewatch.monitor.drift.zeros import ZERO, check_zeros, set_zeros
from torquewatch.monitor.kernel.estimate.constants import COULOMB_SPEED, SOFT_COULOMB_SPEED
from torquewatch.monitor.kernel.estimate.drive import FIRST_RIPPLE, LOAD_RIPPLE_TERMS, TERMS, Term
from torquewatch.records import Array, Payload, Recording

if TYPE_CHECKING:
    from torquewatch.monitor.arm.rigid import RigidBody

# The speed at which sliding friction is read as the size of stiction.
BREAKAWAY_SPEED = 0.02
MOUNTING_TOLERANCE_M_S2 = 0.05


class TorqueTerms(NamedTuple):
    """The torque that a motion takes, term by term, each (n,) [N m or N]."""

    inertia: Array
    velocity: Array
    gravity: Array
    friction: Array
    offset: Array

    @property
    def total(self) -> Array:
        return self.inertia + self.velocity + self.gravity + self.friction + self.offset


@dataclass(frozen=True, eq=False)
class Model:
    """Predicts joint torques.

    Attributes:
        inertial: (n, 10), with the declared tool and payload.
        drive: (terms, n), the coefficient of each `Term`.
        gravity_covariance: (6 n, 6 n), as `Dynamics` orders it.
        calibrated_load: (10,), the tool and payload at calibration, if there was one.
        carried_kg: the heaviest part that the arm carried there besides.
        set_zeros: (n,), what the settings say that the sensors read too much since then.
        wander: from 0 to 1, how far its servos wind up at rest with nothing to hold against.
    """

    robot: Robot
    gravity_m_s2: Array
    tool: Load
    payload: Load
    inertial: Array
    drive: Array
    ripple_per_rad: Array
    velocity_noise: Array
    gravity_covariance: Array
    torque_lag_s: float
    torque_lacks_gravity: LacksGravity
    calibrated_load: Array | None = None
    carried_kg: float = 0.0
    set_zeros: Array | float = 0.0
    wander: float = 0.0

    @cached_property
    def rigid(self) -> "RigidBody":
        """This loads Pinocchio, so a watcher uses `statics` in its place."""
        from torquewatch.monitor.arm.rigid import RigidBody

        return RigidBody(self.robot, self.gravity_m_s2)

    @property
    def loads(self) -> Array:
        """What the declared tool and payload add to `inertial`."""
        added = np.zeros_like(self.robot.inertial)
        added[-1] = self.robot.load_parameters(self.tool) + self.robot.load_parameters(self.payload)
        return added

    @property
    def per_kg(self) -> Array:
        """What one more kilogram of the declared payload adds to `inertial`."""
        added = np.zeros_like(self.robot.inertial)
        added[-1] = self.robot.load_parameters(Load(mass_kg=1.0, centre_m=self.payload.centre_m))
        return added

    @property
    def lacks_payload(self) -> bool:
        """Whether the torques lack the weight of the tool and the payload that are declared."""
        return self.torque_lacks_gravity == "with_payload"

    @property
    def omitted(self) -> Array:
        """The dynamic parameters whose weight the torques lack, (n, 10)."""
        weightless = self.robot.inertial + self.lacks_payload * self.loads
        return weightless * bool(self.torque_lacks_gravity)

    @property
    def added_load(self) -> Array:
        """What the last link carries beyond all that it did at calibration, (10,)."""
        now: Array = self.loads[-1]
        added = now - (now if self.calibrated_load is None else self.calibrated_load)
        return added * max(0.0, 1 - self.carried_kg / added[0]) if added[0] > 0 else added

    def torque(self, q: ArrayLike, dq: ArrayLike, ddq: ArrayLike) -> TorqueTerms:
        """Return the torque for one state. Friction is that of steady sliding, without ripple."""
        position, speed, acceleration = (
            self._joint_vector(name, values)
            for name, values in (("q", q), ("dq", dq), ("ddq", ddq))
        )
        terms = self.torques(position[None], speed[None], acceleration[None])
        return TorqueTerms(*(term[0] for term in terms))

    def torques(self, q: Array, dq: Array, ddq: Array) -> TorqueTerms:
        """The same for many states, each (samples, n)."""
        gravity, moving, speeding = (
            self.rigid.torques(self.inertial, q, v, a)
            for v, a in ((0 * q, 0 * q), (dq, 0 * q), (0 * q, ddq))
        )
        return TorqueTerms(
            inertia=speeding - gravity + self.drive[Term.ROTOR] * ddq,
            velocity=moving - gravity,
            gravity=gravity * (1 + self.drive[Term.GRAVITY_GAIN]),
            friction=self.sliding_friction(dq, gravity),
            offset=self.drive[Term.OFFSET] + 0 * q,
        )

    def with_signalled_weight(self, log: Recording) -> Array:
        """Return its torques as if they lacked no more than `omitted`, whatever it signals."""
        if log.payload_kg is None or not self.lacks_payload:
            return log.tau
        more_kg = np.nan_to_num(log.payload_kg - self.payload.mass_kg)[:, None]
        return log.tau + more_kg * gravity_torques(
            self.robot, self.per_kg, self.gravity_m_s2, log.q
        )

    def with_gravity(self, log: Recording) -> Array:
        """Return its whole torques, which the peak limits apply to."""
        if not self.torque_lacks_gravity:
            return log.tau
        weight = gravity_torques(self.robot, self.omitted, self.gravity_m_s2, log.q)
        return self.with_signalled_weight(log) + weight

    def sliding_friction(self, dq: Array, gravity: Array) -> Array:
        """Return the friction that the kernel's terms settle to at a steady speed."""
        speed, sign, load = np.abs(dq), np.sign(dq), np.abs(gravity)
        sliding = dq / (speed + COULOMB_SPEED)
        terms = {
            Term.VISCOUS: dq,
            Term.CURVED: sign * np.sqrt(speed),
            Term.COULOMB: sliding,
            Term.SOFT_COULOMB: dq / (speed + SOFT_COULOMB_SPEED),
            Term.ONE_WAY: np.abs(sliding),
            Term.DAHL_FINE: sign,
            Term.DAHL_MEDIUM: sign,
            Term.DAHL_COARSE: sign,
            Term.LOAD: sliding * load,
            Term.DAHL_LOAD: sign * load,
            Term.SIGNED_LOAD: sliding * gravity,
        }
        friction: Array = np.sum(
            [self.drive[term] * value for term, value in terms.items()], axis=0
        )
        return friction

    def stiction(self, gravity: Array) -> Array:
        """Return the most friction that a joint at rest can hold, under a gravity torque."""
        speed = np.full(self.robot.n, BREAKAWAY_SPEED)
        return (self.sliding_friction(speed, gravity) - self.sliding_friction(-speed, gravity)) / 2

    @property
    def unseen_stiction(self) -> Array:
        """What to allow the joints that never moved in calibration, and 0 for the others.

        An arm's gears are alike, so they get the others' stiction in proportion to their size.
        They get it twice, since calibration may have found them at either end of its range.
        """
        seen, scale = self.drive[:FIRST_RIPPLE].any(axis=0), self.robot.torque_scale
        if not seen.any():
            return 0 * scale
        share = max(0.0, float(np.median((self.stiction(0 * scale) / scale)[seen])))
        return np.where(seen, 0.0, 2 * share * scale)

    @property
    def held(self) -> Payload:
        return Payload(self.payload.mass_kg, self.payload.centre_m)

    def carrying(self, payload: Payload) -> "Model":
        held = Load(mass_kg=payload.mass_kg, centre_m=payload.centre_m)
        inertial = self.inertial.copy()
        inertial[-1] += self.robot.load_parameters(held) - self.robot.load_parameters(self.payload)
        return replace(self, payload=held, inertial=inertial)

    def stored(self) -> Dynamics:
        return Dynamics(
            inertial=(self.inertial - self.loads).tolist(),
            drive={term.name.lower(): self.drive[term].tolist() for term in Term},
            ripple_per_rad=self.ripple_per_rad.tolist(),
            velocity_noise=self.velocity_noise.tolist(),
            wander=self.wander or UNSET,
            gravity_covariance=self.gravity_covariance.tolist(),
        )

    def with_dynamics(self, dynamics: Dynamics) -> "Model":
        n = self.robot.n
        # Calibrations of release 0.1 lack these terms.
        drive = {term.name.lower(): [0.0] * n for term in LOAD_RIPPLE_TERMS} | dynamics.drive
        terms = np.array([shaped(drive.get(t.name.lower()), t.name, n) for t in Term])
        zeros = self.set_zeros + shaped(drive.get(ZERO, [0.0] * n), ZERO, n)
        check_zeros(zeros, self.robot)
        terms[Term.OFFSET] += zeros
        return replace(
            self,
            inertial=shaped(dynamics.inertial, "inertial", n, 10) + self.loads,
            drive=terms,
            ripple_per_rad=shaped(dynamics.ripple_per_rad, "ripple_per_rad", n),
            velocity_noise=shaped(dynamics.velocity_noise, "velocity_noise", n),
            wander=dynamics.wander or 0.0,
            gravity_covariance=shaped(dynamics.gravity_covariance, "covariance", 6 * n, 6 * n),
        )

    def _joint_vector(self, name: str, values: ArrayLike) -> Array:
        vector = np.array(values, dtype=float)
        if vector.shape != (self.robot.n,):
            raise InputError(
                name, f"its shape is {vector.shape}", f"Give {self.robot.n} values, one per joint"
            )
        return vector


def nominal_model(
    robot: Robot, settings: Settings, calibration: Calibration | None = None
) -> Model:
    """Return the model as declared. What the settings leave open, a calibration's own supply.

    A URDF's friction and damping are left out: they are usually set to steady a simulator.
    """
    gravity = settings.robot.gravity_m_s2
    tool, payload, carried = settings.tool, settings.payload and settings.payload.load, None
    lag_s, lacks_gravity = settings.robot.torque_lag_s, settings.robot.torque_lacks_gravity
    if calibration:
        _check_belongs(calibration, robot, settings)
        lag_s, lacks_gravity = calibration.torque_lag_s, calibration.torque_lacks_gravity
        gravity = calibration.gravity_m_s2
        tool, payload = tool or calibration.tool, payload or calibration.payload
        carried = robot.load_parameters(calibration.tool) + robot.load_parameters(
            calibration.payload
        )
    bare = Model(
        robot=robot,
        gravity_m_s2=np.array(gravity or (0.0, 0.0, -STANDARD_GRAVITY_M_S2), dtype=float),
        tool=tool or Load(),
        payload=payload or Load(),
        inertial=robot.inertial,
        drive=np.zeros((TERMS, robot.n)),
        ripple_per_rad=np.zeros(robot.n),
        velocity_noise=np.zeros(robot.n),
        gravity_covariance=np.zeros((6 * robot.n, 6 * robot.n)),
        torque_lag_s=lag_s or 0.0,
        torque_lacks_gravity=lacks_gravity or False,
        calibrated_load=carried,
        carried_kg=calibration.work.levels_kg[-1] if calibration and calibration.work else 0.0,
        set_zeros=set_zeros(settings, calibration) if calibration else 0.0,
    )
    return replace(bare, inertial=robot.inertial + bare.loads)


def shaped(values: object, name: str, *shape: int) -> Array:
    """Return stored numbers as an array, or refuse: the kernel does not check its indices."""
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.shape != shape or not np.isfinite(array).all():
        size = " by ".join(map(str, shape))
        raise InputError(
            "calibration", f"it is damaged: {name.lower()} is not {size} numbers", RECALIBRATE
        )
    return array


def _check_belongs(calibration: Calibration, robot: Robot, settings: Settings) -> None:
    if calibration.model_hash != robot.model_hash:
        raise InputError(
            "calibration",
            f"it was made for another arm: {calibration.robot!r} with {len(calibration.joints)} "
            f"joints, whose geometry or masses differ from those of {robot.name!r} with {robot.n}",
            "Use the URDF that it was made with, or calibrate this arm",
        )
    for key in ("torque_lag_s", "torque_lacks_gravity"):
        if getattr(settings.robot, key) not in (None, then := getattr(calibration, key)):
            cause = f"the calibration was made with {str(then).lower()}"
            raise InputError(f"robot.{key}", cause, "Calibrate again with these settings")
    declared = settings.robot.gravity_m_s2
    if declared and not np.allclose(declared, calibration.gravity_m_s2, 0, MOUNTING_TOLERANCE_M_S2):
        raise InputError(
            "robot.gravity_m_s2",
            f"the calibration was made with gravity {list(calibration.gravity_m_s2)}",
            "Calibrate again after remounting the arm",
        )
