"""One collision, with the real monitor in the loop, and each way for an arm to react to it."""

import math
from dataclasses import dataclass

import numpy as np

from torquewatch.config.calibration import Calibration
from torquewatch.config.settings import BodyRegion, Settings
from torquewatch.config.stopping import USUAL_RESONANCE_HZ
from torquewatch.errors import InputError
from torquewatch.hardware.sim import controllers
from torquewatch.hardware.sim.arm import CENTRE_POSE, SimulatedArm
from torquewatch.hardware.sim.plant import Controller, Obstacle, Reading
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.commission.assess.clamp import Clamp, is_over
from torquewatch.monitor.commission.assess.halts import Stop
from torquewatch.monitor.commission.assess.survey import EVERY_S, Surveyor, cycle_of
from torquewatch.monitor.commission.calibrate.recordings import calibrate_recordings
from torquewatch.monitor.core import Monitor
from torquewatch.records import Array, Recording, State

REACTIONS = ("none", "stop", "zero-g", "impedance", "admittance")
PERIOD_S = 0.001
REHEARSAL_S = 15.0
SETTLING_S, SPEEDING_UP_S, CRUISING_S, AFTER_S = 0.4, 0.4, 0.1, 1.5
TOUCH_S = SETTLING_S + SPEEDING_UP_S + CRUISING_S
BRAKING_S = 0.1
RELEASED_N = 5.0
# As much of the untouched motion as the monitor needs to find a gentle force in.
AHEAD_S = 0.2
# For its size, a joint's effort limit is at most this many times what the arm's weight takes.
EFFORT_PER_SCALE = 3.0


@dataclass(frozen=True)
class Collision:
    region: BodyRegion
    clamped: bool
    speed_m_s: float
    delay_s: float


@dataclass(frozen=True)
class Outcome:
    """Times count from first touch. None is never. The arrays have a value per sample."""

    reaction: str
    detected_s: float | None
    peak_n: float
    remaining_n: float
    released_s: float | None
    over_limit: bool
    t: Array
    force_n: Array
    travel_m: Array


class Approach:
    """The tool speeds up along a line. `brake` slows it to rest on that line."""

    def __init__(self, arm: SimulatedArm, velocity_m_s: Array) -> None:
        self._model, self._velocity, self._start_s = arm.believed, velocity_m_s, arm.t + SETTLING_S
        self._q, self._dq, self._braked_s = arm.q, 0 * arm.q, math.inf

    def brake(self, t: float) -> None:
        self._braked_s = t

    def __call__(self, t: float) -> tuple[Array, Array, Array]:
        rising = min(max((t - self._start_s) / SPEEDING_UP_S, 0.0), 1.0)
        falling = min(max(1 - (t - self._braked_s) / BRAKING_S, 0.0), 1.0)
        pace = rising**2 * (3 - 2 * rising) * falling
        dq = controllers.joint_velocity(self._model, self._q, pace * self._velocity)
        self._q, self._dq, ddq = self._q + PERIOD_S * dq, dq, (dq - self._dq) / PERIOD_S
        return self._q, dq, ddq


class Bench:
    """The arm is calibrated on its own ordinary motion first, as a real one would be."""

    def __init__(self, urdf: str, robot: Robot, settings: Settings, pose: Array | None) -> None:
        low, high = np.where(
            np.ptp(robot.position_limits, 1) > 0, robot.position_limits.T, [[-9], [9]]
        )
        usual = np.resize(CENTRE_POSE, robot.n).clip(
            low + (high - low) / 4, high - (high - low) / 4
        )
        self._urdf, self._robot, self._settings = urdf, robot, settings
        self._pose = usual if pose is None else pose
        self.calibration: Calibration = calibrate_recordings(
            [self._arm().rehearse(REHEARSAL_S)], robot, settings
        )

    def collide(self, collision: Collision, reaction: str) -> Outcome:
        arm, monitor = self._arm(), Monitor(self._robot, self.calibration, self._settings)
        inward = _easiest_level_direction(arm)
        approach = Approach(arm, collision.speed_m_s * inward)
        controller: Controller = _servo(arm, approach)
        while arm.t < TOUCH_S:
            monitor.step(*arm.step(controller))
        if monitor.state is not State.WATCHING:
            stop = [event for event in monitor.take_events() if event.kind != "contact"]
            cause = f"the arm stops before it touches anything: {stop[0].message.rstrip('.')}"
            raise InputError("--speed", cause, "Give a lower one, or another --start")

        region, start_m, touch_s = collision.region, arm.model.position(arm.q), arm.t
        arm.obstacle = Obstacle(
            start_m, inward, region.stiffness_n_m, math.inf if collision.clamped else region.mass_kg
        )
        rows, detected_s, waiting = [], math.inf, reaction != "none"
        while arm.t < touch_s + AFTER_S:
            if not monitor.step(*arm.step(controller)):
                detected_s = min(detected_s, arm.t - touch_s)
            if waiting and arm.t - touch_s >= detected_s + collision.delay_s:
                approach.brake(arm.t)
                controller, waiting = _reacting(reaction, arm, monitor) or controller, False
            travel_m = (arm.model.position(arm.q) - start_m) @ inward
            rows.append((arm.t - touch_s, np.linalg.norm(arm.contact_n), travel_m))
        return _outcome(reaction, region, detected_s, *np.array(rows).T)

    def stated(self, collision: Collision) -> tuple[float, float] | None:
        """Return the peak and the held force that `assess` states for the stop, if it clamps.

        It is given the same approach with nothing in the way, and the stop's true times.
        """
        if not collision.clamped:
            return None
        arm = self._arm()
        approach = Approach(arm, collision.speed_m_s * _easiest_level_direction(arm))
        samples = arm.run(_servo(arm, approach), TOUCH_S + AHEAD_S)
        monitor = Monitor(self._robot, self.calibration, self._settings)
        survey = Surveyor(monitor, Recording.of("approach", samples), {}).survey()
        stop = Stop(collision.delay_s, BRAKING_S, math.inf)
        cycle = cycle_of([survey], stop)
        is_touch = np.abs(cycle.t[cycle.moment] - TOUCH_S) < EVERY_S / 2
        touch = cycle.contacts[is_touch & (cycle.site == len(cycle.sites) - 1)]
        forces = Clamp(collision.region, stop).forces(touch)
        return (float(forces.peak_n[0]), float(forces.held_n[0])) if len(forces.peak_n) else None

    def _arm(self) -> SimulatedArm:
        robot, gravity = self._robot, self._settings.robot.gravity_m_s2 or (0, 0, -9.81)
        effort = np.minimum(robot.effort_limit, EFFORT_PER_SCALE * robot.torque_scale)
        arm = SimulatedArm(
            self._urdf,
            period_s=PERIOD_S,
            centre=self._pose,
            effort=effort,
            joints=robot.joints,
            tip=robot.tip,
            gravity_m_s2=gravity,
        )
        # The controllers that yield need the whole weight, or the arm would sink.
        loads = filter(None, (self._settings.tool, self._settings.payload))
        mass_kg = sum(load.mass_kg for load in loads)
        for model in (arm.model, arm.believed):
            model.carry(mass_kg)
        arm.record(0.3)
        arm.t = 0.0
        return arm


def _servo(arm: SimulatedArm, approach: Approach) -> Controller:
    """It makes the arm as stiff as `assess` takes an arm to be."""
    rate = 2 * math.pi * USUAL_RESONANCE_HZ
    return controllers.ComputedTorque(arm.believed, approach, kp=rate**2, kv=2 * rate)


def _easiest_level_direction(arm: SimulatedArm) -> Array:
    level = arm.model.jacobian(arm.q) * [[1], [1], [1e-6]]
    return np.asarray(np.linalg.svd(level)[0][:, 0])


def _reacting(reaction: str, arm: SimulatedArm, monitor: Monitor) -> Controller | None:
    """A stop needs no new controller. Admittance feels by the monitor's estimate, not the truth."""
    model = arm.believed
    if reaction == "zero-g":
        return controllers.GravityCompensation(model, damping_per_s=2.0)
    if reaction == "impedance":
        here = controllers.line(model.position(arm.q))
        return controllers.CartesianImpedance(model, here, 300.0, 40.0, joint_damping_per_s=5.0)
    if reaction == "admittance":
        retreat = controllers.Admittance(model, mass_kg=10.0, damping_n_s_m=150.0)

        def felt(now: Reading) -> Array:
            return retreat(now._replace(force_n=np.nan_to_num(monitor.wrench.force_n)))

        return felt
    return None


def _outcome(
    reaction: str, region: BodyRegion, detected_s: float, t: Array, force_n: Array, travel_m: Array
) -> Outcome:
    pressing = np.flatnonzero(force_n > RELEASED_N)
    last = pressing[-1] if len(pressing) else -1
    released_s = float(t[last + 1]) if last + 1 < len(t) else None
    detected = round(detected_s, 6) if detected_s < math.inf else None
    return Outcome(
        reaction,
        detected,
        float(force_n.max()),
        float(force_n[-1]),
        released_s,
        bool(is_over(region, force_n.max(), force_n[-1])),
        t,
        force_n,
        travel_m,
    )
