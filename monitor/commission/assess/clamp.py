"""The force on a body part that the arm meets. `assess`, `check` and `simulate` share this model.

A clamped body part and the arm are two springs in series, of stiffness k, and the controller
drives on into them at the speed v. So the force rises at k v until the arm has halted:

    held = force at the stop request + k v (reaction time + braking time / 2)
    blow = v sqrt(effective mass * the body's stiffness)
    peak = sqrt(held^2 + blow^2)

The drives' strength bounds the held force, and the blow then comes on top of that bound.
"""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from torquewatch.config.body import allowed_peak_n
from torquewatch.config.settings import BodyRegion
from torquewatch.config.stopping import USUAL_RESONANCE_HZ
from torquewatch.monitor.commission.assess.halts import Stop
from torquewatch.records import Array, Mask

# The force at the stop request is known for a gentle and for a steep rise.
RAMPS_N_S = (500.0, 10_000.0)
# The steady band's delay, which is all that is certain of a rise that was not tried.
STEADY_LAG_S = 0.1
# For what one spring and one mass leave out of an arm of many joints.
MARGIN = 1.1
SLOWEST_PACE, HALVINGS = 0.001, 14


@dataclass(frozen=True)
class Contacts:
    """Points of the arm, each at one moment, that meet a body part head-on. All are (contacts,).

    Attributes:
        onward_m_s: the mean speed that way, for as long as a stop takes.
        room_m: how much farther the program takes the point that way.
        joint_rad_s: of the fastest joint.
        drives_n: the most that the drives can press with.
        creeping_n, gentle_n, steep_n: the force at the stop request, if it hardly rises and if it
            rises at each of `RAMPS_N_S`.
    """

    speed_m_s: Array
    onward_m_s: Array
    room_m: Array
    joint_rad_s: Array
    mass_kg: Array
    drives_n: Array
    creeping_n: Array
    gentle_n: Array
    steep_n: Array

    def __getitem__(self, chosen: Mask | NDArray[np.intp]) -> Self:
        return type(self)(*(getattr(self, one.name)[chosen] for one in fields(self)))

    def at_pace(self, pace: Array) -> Self:
        """A slower arm covers less of its path in a stop, so its speed changes less meanwhile."""
        onward_m_s = pace * np.maximum(self.onward_m_s, self.speed_m_s)
        speeds = pace * self.speed_m_s, pace * self.joint_rad_s
        return replace(self, speed_m_s=speeds[0], onward_m_s=onward_m_s, joint_rad_s=speeds[1])


class Forces(NamedTuple):
    """At the stop request, at the peak, and once the arm stands, each (contacts,) [N]."""

    request_n: Array
    peak_n: Array
    held_n: Array


@dataclass(frozen=True)
class Clamp:
    """A body region that cannot give way, and how the arm stops on it."""

    region: BodyRegion
    stop: Stop
    resonance_hz: float = USUAL_RESONANCE_HZ

    def forces(self, contacts: Contacts) -> Forces:
        body_n_m = self.region.stiffness_n_m
        arm_n_m = contacts.mass_kg * (2 * np.pi * self.resonance_hz) ** 2
        both_n_m = 1 / (1 / body_n_m + 1 / arm_n_m)
        rate_n_s = both_n_m * contacts.onward_m_s
        request_n = _at_request_n(contacts, rate_n_s)
        pressed_n = request_n + rate_n_s * self.stop.overrun_s(contacts.joint_rad_s)
        pressed_n = MARGIN * np.minimum(pressed_n, both_n_m * contacts.room_m)
        blow_n = contacts.speed_m_s * np.sqrt(contacts.mass_kg * body_n_m)
        # Nothing proves a URDF's efforts, so weak drives may lower a force but never clear it.
        drives_n = np.maximum(contacts.drives_n, 2 * self.region.clamping_n)
        held_n = np.minimum(pressed_n, drives_n)
        peak_n = np.minimum(np.hypot(pressed_n, blow_n), drives_n + blow_n)
        return Forces(np.minimum(request_n, held_n), peak_n, held_n)

    def is_over(self, forces: Forces) -> Mask:
        return is_over(self.region, forces.peak_n, forces.held_n)

    def permitted_pace(self, contacts: Contacts) -> Array:
        """Return the share of its speed at which each keeps the limits, or 0 if none does."""

        def fits(pace: Array) -> Mask:
            return ~self.is_over(self.forces(contacts.at_pace(pace)))

        slowest = np.full(len(contacts.mass_kg), SLOWEST_PACE)
        low, high = slowest, np.ones_like(slowest)
        for _ in range(HALVINGS):
            fitting = fits(middle := np.sqrt(low * high))
            low, high = np.where(fitting, middle, low), np.where(fitting, high, middle)
        return np.where(fits(slowest), low, 0.0)


def is_over(region: BodyRegion, peak_n: Array | float, held_n: Array | float) -> Mask:
    """A force that is no number counts as over."""
    allowed_n = allowed_peak_n(region)
    return ~(np.less_equal(peak_n, allowed_n) & np.less_equal(held_n, region.clamping_n))


def assumed_contacts(
    speed_m_s: Array, joint_rad_s: Array, mass_kg: Array, creeping_n: float
) -> Contacts:
    """For motion that no monitor has seen: it goes on as it is, and nothing bounds its force."""
    endless, slow_n = np.full_like(speed_m_s, np.inf), np.full_like(speed_m_s, creeping_n)
    requests_n = slow_n, *by_steady_band(slow_n)
    return Contacts(speed_m_s, speed_m_s, endless, joint_rad_s, mass_kg, endless, *requests_n)


def by_steady_band(creeping_n: Array) -> Array:
    """Return the force at the request for each of `RAMPS_N_S`, (2, ...), without a quick band."""
    return np.array([creeping_n + STEADY_LAG_S * rate for rate in RAMPS_N_S])


def _at_request_n(contacts: Contacts, rate_n_s: Array) -> Array:
    """Below the gentle rise the quick bands drop out. Above the steep one the delay stays."""
    (gentle, steep), gentle_n, steep_n = RAMPS_N_S, contacts.gentle_n, contacts.steep_n
    slow_n = np.maximum(contacts.creeping_n, gentle_n)
    slow_n = np.minimum(slow_n, contacts.creeping_n + STEADY_LAG_S * rate_n_s)
    slow_n += (gentle_n - slow_n) * np.clip(2 * rate_n_s / gentle - 1, 0, 1)
    share = np.log(rate_n_s.clip(gentle, steep) / gentle) / np.log(steep / gentle)
    quick_n = gentle_n * (steep_n / gentle_n) ** share * np.maximum(rate_n_s / steep, 1)
    return np.where(rate_n_s < gentle, slow_n, quick_n)
