"""At what force would the monitor ask for a stop, at this moment and on this point of the arm?

A copy of the monitor is asked. It is given the samples that follow with a rising force planted in
them, so that every band and every allowance counts as it stands.
"""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from torquewatch.monitor.build.engine import Engine, Signals
from torquewatch.monitor.commission.assess.clamp import RAMPS_N_S, by_steady_band
from torquewatch.monitor.core import Monitor
from torquewatch.monitor.kernel.estimate.observer import Band
from torquewatch.monitor.permit.causes import Cause, mask
from torquewatch.monitor.permit.events import Change
from torquewatch.records import Array, Recording

# For each of `RAMPS_N_S`, the times by which a stop is looked for.
LOOKS_S = ((0.02, 0.035, 0.05, 0.075, 0.11, 0.17, 0.26, 0.4), (0.004, 0.01, 0.02, 0.05, 0.12))

# Friction at rest and the arm's own flex keep some of a force from the joints' readings.
FELT_SHARE = 0.8
# A trial that was cut short takes the worst of this many moments to each side.
NEIGHBOURS = 3


class Probe:
    """Follows one monitor, which it never changes. `stops` is the set of causes that count."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._in_force = monitor, monitor.in_force
        self._twin = Engine(monitor.in_force.setup())
        touches = [Cause.CONTACT] * monitor.settings.detection.stop_on_contact
        self.stops = mask([Cause.COLLISION, Cause.FORCE_LIMIT, *touches])

    def delays_s(self, ahead: Recording, per_newton: Array) -> Array:
        """Return the time to the request for each ramp and lever, (2, levers). Unknown is inf.

        Args:
            ahead: starts with the sample that the monitor has just taken.
            per_newton: (levers, joints), the torques with which the arm presses one newton.
        """
        if self._monitor.in_force is not self._in_force:
            self._in_force = self._monitor.in_force
            self._twin = Engine(self._in_force.setup())
        memory = np.frombuffer(self._monitor.checkpoint().memory, self._twin.state.memory.dtype)
        since_s, found = ahead.t - ahead.t[0], np.full((len(RAMPS_N_S), len(per_newton)), np.inf)
        for ramp, (rate_n_s, looks_s) in enumerate(zip(RAMPS_N_S, LOOKS_S, strict=True)):
            ends = np.unique([1, *np.searchsorted(since_s, looks_s, "right")])
            parts = [
                (ahead[start:end], FELT_SHARE * rate_n_s * since_s[start:end, None])
                for start, end in pairwise(ends)
            ]
            for k, lever in enumerate(per_newton):
                self._twin.state.memory[: len(memory)] = memory
                found[ramp, k] = self._request_s(parts, lever) - ahead.t[0]
        return found

    def _request_s(self, parts: list[tuple[Recording, Array]], lever: Array) -> float:
        for part, force_n in parts:
            # Where the kernel waits for a command, as at a profile's end, the trial ends unknown.
            next(self._twin.feed(replace(part, tau=part.tau + force_n * lever), traced=False))
            for entry in self._twin.take_entries():
                if self.stops >> entry.cause & 1 and entry.change == Change.OPENS:
                    return float(entry.t)
        return math.inf


def request_forces(delays_s: Array, tried_s: Array, creeping_n: Array, period_s: float) -> Array:
    """Return the force at the request in a creep and for each ramp, (moments, sites, 3).

    Args:
        delays_s: (ramps, moments, sites), as the probe found them.
        tried_s: (moments, sites), for how long each trial could go on undisturbed.
    """
    found = [creeping_n]
    ramps = zip(RAMPS_N_S, LOOKS_S, delays_s, by_steady_band(creeping_n), strict=True)
    for rate_n_s, looks_s, delay_s, steady_n in ramps:
        has_stopped = delay_s <= tried_s + 1e-9
        is_known = has_stopped | (tried_s >= looks_s[-1])
        # The touch may come just after a sample.
        stopped_n, missed_n = rate_n_s * (delay_s + period_s), steady_n.clip(rate_n_s * looks_s[-1])
        known_n = np.where(has_stopped, stopped_n, missed_n) * is_known
        padded = np.pad(known_n, ((NEIGHBOURS, NEIGHBOURS), (0, 0)))
        beside_n = sliding_window_view(padded, 2 * NEIGHBOURS + 1, axis=0).max(axis=2)
        found.append(np.where(is_known, known_n, np.where(beside_n > 0, beside_n, steady_n)))
    return np.stack(found, axis=2)


def creeping_forces(seen: Signals, per_newton: Array, tip_levers: Array) -> Array:
    """Return the stopping force of each site, (moments, sites), of which the tool is the last.

    The monitor states it for the tool. A link's is what the steady thresholds leave it, raised in
    the proportion in which the allowances raise the tool's.

    Args:
        per_newton: (moments, sites, joints), along each site's motion.
        tip_levers: (moments, joints, 3).
    """
    n = per_newton.shape[2]
    allowed = (seen["threshold"][:, Band.STEADY, :n] + seen["slack"][:, :n]).clip(1e-9)
    bare_n = 1 / (np.abs(per_newton) / allowed[:, None]).max(axis=2).clip(1e-9)
    along_tip = np.abs(np.einsum("kja,ka->kj", tip_levers, seen["heading"]))
    raised = (seen["stopping_force_n"] * (along_tip / allowed).max(axis=1)).clip(1)
    found: Array = bare_n * raised[:, None]
    found[:, -1] = np.maximum(found[:, -1], seen["stopping_force_n"])
    return found
