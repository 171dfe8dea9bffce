"""Logs that a model itself would give, which are far quicker to make than simulated ones."""

from dataclasses import replace

import numpy as np

from torquewatch.records import Recording

PERIOD_S = 0.004
POSE = np.array([0, 0.3, 0, 1.0, 0, 0.8, 0])


def modelled(model, t, q, friction=1.0):
    """The torque that the model itself asks for, with so much of its friction."""
    dq = np.gradient(q, t, axis=0)
    terms = model.torques(q, dq, np.gradient(dq, t, axis=0))
    noise = 0.01 * np.random.default_rng(0).standard_normal(q.shape)
    return Recording("modelled", t, q, dq, terms.total + (friction - 1) * terms.friction + noise)


def swinging(model, seconds, friction=1.0, *, rad=0.4, rate=1.5, pose=POSE):
    t = np.arange(0, seconds, PERIOD_S)
    return modelled(model, t, pose + rad * (1 - np.cos(rate * t))[:, None], friction)


def lowering(model, seconds, rad_s, pose=POSE):
    """The shoulder turns at one speed, which takes the tool down."""
    t = np.arange(0, seconds, PERIOD_S)
    return modelled(model, t, pose + np.outer(t, rad_s * np.eye(7)[1]))


def standing_on(log, seconds):
    """The log, and then its last sample with noise. The arm must stand there."""
    t = log.t[-1] + np.arange(1, round(seconds / PERIOD_S)) * PERIOD_S
    noise = 0.01 * np.random.default_rng(0).standard_normal((len(t), log.q.shape[1]))
    more = t, log.q[-1] + 0 * noise, 0 * noise, log.tau[-10:].mean(axis=0) + noise
    parts = log.t, log.q, log.dq, log.tau
    return Recording(log.name, *map(np.concatenate, zip(parts, more, strict=True)))


def signalled(log, **signals):
    return replace(log, **{name: value + 0 * log.t for name, value in signals.items()})


def ramp(log, from_s, rate_n_s, way, most_n=np.inf):
    """Return a force for each sample, (samples, 3)."""
    return np.outer(np.clip(rate_n_s * (log.t - from_s), 0, most_n), way)
