"""The kernel's memory. Fixed sizes make every offset a constant of the compiled code."""

from enum import IntEnum
from typing import Any

import numpy as np

from torquewatch.records import Trace

# One element of a structured array. Its fields are attributes, in Python as in compiled code.
Record = Any

MAX_JOINTS = 12
BANK_STAGES = 8
PAYLOAD_UNKNOWNS = 4
EVENT_CAPACITY = 112
NO_JOINT = -1
HISTORY = 16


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
    # The sensor and the rotor.
    OFFSET = 15
    GRAVITY_GAIN = 16
    ROTOR = 17
    # At high frequency the link does not follow the motor.
    FLEX_ROTOR_SLOW = 18
    FLEX_ROTOR_FAST = 19
    FLEX_LINK_SLOW = 20
    FLEX_LINK_FAST = 21


class Feature(IntEnum):
    """What the model's error grows with. A threshold is a weighted sum of these."""

    CONSTANT = 0
    STANDSTILL = 1
    SPEED = 2
    ARM_SPEED = 3
    ARM_MOVING = 4
    JERK = 5
    AFTERSHOCK = 6
    FRICTION = 7
    GRAVITY = 8
    INERTIA = 9


class Band(IntEnum):
    """The filtered views of the residual, each with its own threshold."""

    STEADY = 0
    IMPACT = 1
    HIT = 2
    PUSH = 3
    LEAN = 4


class Cause(IntEnum):
    """Why an event is open. Each has at most one. Checkpoints store these numbers: append only."""

    CONTACT = 0
    COLLISION = 1
    PAYLOAD = 2
    PEAK_TORQUE = 3
    CONTINUOUS_TORQUE = 4
    NON_FINITE = 5
    GAP = 6
    TIME_BACKWARDS = 7
    CLOCK_STUCK = 8
    FROZEN_JOINT = 9
    ENCODER_JUMP = 10
    TORQUE_LOSS = 11
    STOP_OUTPUT = 12
    SOURCE = 13
    BACKLOG = 14
    DRIVE = 15
    NO_HALT = 16
    UNPOWERED_MOTION = 17
    DRIVES_LIMP = 18
    RESTART = 19
    TEST_STOP = 20
    MANUAL_STOP = 21
    FORCE_LIMIT = 22
    WRIST_SENSOR = 23


class Change(IntEnum):
    """What an entry of the event list says of its cause's event."""

    CLOSES = 0
    OPENS = 1
    HALTED = 2
    LOCATED = 3


class Command(IntEnum):
    """Inputs other than samples."""

    NONE = 0
    RESET = 1
    PAYLOAD_ADOPTED = 2
    REPORT = 3  # `told_cause` holds at `told_joint`.
    RECOVER = 4  # For `told_s`.
    PAYLOAD_DECLARED = 5  # `old_load` is accepted too, for `told_s`.


TERMS, FEATURES, BANDS, CAUSES = len(Term), len(Feature), len(Band), len(Cause)
FIRST_TAPPED_BAND = int(Band.HIT)
GRAVITY_UNKNOWNS = 6 * MAX_JOINTS


def _floats(*names: str, shape: tuple[int, ...] = ()) -> list[tuple[Any, ...]]:
    return [(name, "f8", shape) for name in names]


def _integers(*names: str, shape: tuple[int, ...] = ()) -> list[tuple[Any, ...]]:
    return [(name, "i8", shape) for name in names]


def _per_joint(*names: str, rows: int | None = None) -> list[tuple[Any, ...]]:
    return _floats(*names, shape=(MAX_JOINTS,) if rows is None else (rows, MAX_JOINTS))


SETUP = np.dtype(
    [
        *_integers("n", "estimate_velocity", "stop_on_contact", "adds_gravity"),
        *_floats("torque_lag_s"),
        *_floats("omitted", shape=(MAX_JOINTS, 4)),
        *_floats("timeout_s", "continuous_window_s", "reach_m", "droppable_kg"),
        *_floats("halt_timeout_s", "recovery_speed", "recovery_tool_speed"),
        # Geometry. Row 3 j + c is column c of joint j's rotation: turn + sin q ... + cos q ...
        *_integers("slides", "wraps", shape=(MAX_JOINTS,)),
        *_floats("turn", "turn_sin", "turn_cos", shape=(3 * MAX_JOINTS, 3)),
        *_floats("offset", "axis", shape=(MAX_JOINTS, 3)),
        *_floats("gravity", "tip", shape=(3,)),
        # Dynamics.
        *_floats("inertial", shape=(MAX_JOINTS, 10)),
        *_floats("gravity_covariance", shape=(GRAVITY_UNKNOWNS, GRAVITY_UNKNOWNS)),
        *_per_joint("drive", rows=TERMS),
        *_per_joint("ripple_per_rad", "velocity_noise"),
        *_per_joint("stiction", "stiction_load", "stiction_signed_load"),
        # Thresholds.
        *_integers("band_on", shape=(BANDS,)),
        *_floats("taps", shape=(BANDS, BANK_STAGES, MAX_JOINTS)),
        *_floats("slopes", shape=(BANDS, FEATURES, MAX_JOINTS)),
        *_per_joint("contact_floor", "collision_floor", rows=BANDS),
        *_per_joint("position_min", "position_max", "speed_backward", "speed_forward"),
        *_per_joint("moved", "inertial_torque", "gravity_sigma"),
        *_per_joint("scale", "threshold_scale", "frozen_s", "peak_limit", "continuous_limit"),
        # The wrench. `sensor_points` are the sensor's origin and the centre of what it carries.
        *_integers("force_only"),
        *_floats("force_limit", "sensor_load_kg"),
        *_per_joint("residual_covariance", rows=MAX_JOINTS),
        *_floats("wrench_prior", "sensor_bias", shape=(6,)),
        *_floats("sensor_axes", "sensor_points", shape=(3, 3)),
        *_floats("sensor_sigma", shape=(2,)),
    ]
)

# What can be traced at every sample. These fields lead STATE, so a trace row is a plain copy.
_SIGNAL_FIELDS = [
    *_floats("t", "dt", "nearness"),
    *_integers("state", "settled", "muted", "open_causes"),
    *_per_joint("q", "dq", "tau", "momentum", "velocity_torque", "gravity"),
    *_per_joint("predicted", "slack", "external", "felt", "gravity_sigma", "unchanged_s"),
    *_per_joint("centred", "friction", "sticking"),
    *_floats("wrench", "wrench_sigma", shape=(2, 3)),
    *_per_joint("terms", rows=TERMS),
    *_per_joint("bank", rows=BANK_STAGES),
    *_per_joint("features", rows=FEATURES),
    *_per_joint("residual", "threshold", rows=BANDS),
]
SIGNALS = np.dtype(_SIGNAL_FIELDS)

EVENT = np.dtype(
    [
        *_integers("cause", "change", "joint", "link", "on_tool"),
        *_floats("t", "predicted", "measured", "threshold", "value", "spread", "peak_force"),
        *_floats("force", "force_sigma", shape=(3,)),
    ]
)

STATE = np.dtype(
    [
        *_SIGNAL_FIELDS,
        # Time. `clock` adds up the accepted steps, so it runs on when `t` jumps.
        *_integers("samples", "steps", "repeats", "unbroken"),
        *_floats("clock", "age", "period", "tick_dt", "stray_s"),
        # Events.
        *_floats("last_seen", shape=(CAUSES,)),
        *_integers("event_count"),
        ("events", EVENT, (EVENT_CAPACITY,)),
        *_integers("held_causes", "told_cause", "told_joint"),
        *_floats("told_s"),
        # The permit, and what follows a stop.
        *_integers("permit", "enforcing", "halting", "halt_unseen", "stop_cause"),
        *_floats("halting_s", "still_s", "recovery_s"),
        *_per_joint("recovery_load"),
        # Drives that are off.
        *_integers("drives_off", "limp"),
        *_floats("waking_s"),
        # Input checks.
        *_integers("remembered"),
        *_floats("history", shape=(HISTORY, 1 + 3 * MAX_JOINTS)),
        *_floats("aligned", shape=(1 + 3 * MAX_JOINTS,)),
        *_per_joint("given_tau"),
        *_per_joint("step", "given_dq", "rough_dq", "travel_unchanged", "gravity_when_changed"),
        *_integers("has_changed", shape=(MAX_JOINTS,)),
        # Kinematics, along the base's axes.
        *_floats("link_x", "link_y", "link_z", shape=(MAX_JOINTS, 3)),
        *_floats("origin", "axis", "spin", "drift", shape=(MAX_JOINTS, 3)),
        # Observer.
        *_per_joint("last_momentum", "last_dq", "inertia", "flex"),
        *_per_joint("baseline", "impact", "settling", "steady"),
        *_per_joint("fresh", "raw", "raw_dq"),
        *_per_joint("flex_lag", rows=4),
        *_floats("braking_s"),
        # Thresholds.
        *_floats("arm_speed_squared", "aftershock", "shock_lag", "quiet_s", "peak_load", "ring"),
        *_integers("let_go"),
        *_per_joint("jerk_lag", rows=3),
        *_per_joint("untouched", "widening", "steady_error"),
        *_per_joint("contact_threshold", rows=BANDS),
        # Limits and actuators.
        *_per_joint("heat", "smooth_tau", "recent_tau", "slack_s", "zero_s"),
        *_integers("collapsed", shape=(MAX_JOINTS,)),
        *_floats("weak_s", "weak_p", "weak_pp", "weak_pe", "weak_ee"),
        *_integers("weak_joint"),
        # Payload: sums over a tick, over a block of ticks, and over a window of blocks.
        *_floats("gravity_row", shape=(GRAVITY_UNKNOWNS,)),
        *_floats("tip_velocity", shape=(3,)),
        *_per_joint("block_torque", "block_variance"),
        *_floats("block_rows", shape=(MAX_JOINTS, PAYLOAD_UNKNOWNS)),
        *_floats("block_s", "block_travel", "window_s", "window_blocks", "window_travel", "rest_s"),
        *_floats("normal", "solved", shape=(PAYLOAD_UNKNOWNS, PAYLOAD_UNKNOWNS + 2)),
        *_floats("fit", "named", shape=(PAYLOAD_UNKNOWNS,)),
        *_floats("fit_sigma", "first_mass", "first_sigma"),
        # A handover. `old_load` is a mass and its first moment about the tip.
        *_floats("handover_s"),
        *_floats("old_load", shape=(PAYLOAD_UNKNOWNS,)),
        *_floats("old_velocity", shape=(3,)),
        *_per_joint("old_weight", "old_inertia", "old_found", "old_allowed", "old_baseline"),
        # The wrench. A table of `fit` has a row per joint: J^T, and last the residual.
        *_per_joint("whitener", rows=MAX_JOINTS),
        *_floats("jacobian", "candidate", shape=(MAX_JOINTS, 7)),
        *_floats("fitting", shape=(9, 7)),
        *_floats("force_size", "peak_force", "touch_s", "touch_peak"),
        *_integers("touched_link", "on_tool", "has_sensor"),
        *_floats("sensor_reading", shape=(6,)),
        *_floats("sensed", "sensor_velocity", shape=(2, 3)),
        *_per_joint("tool_torque", "body_torque"),
        *_floats("sensor_same_s", "disagreeing_s"),
        *_floats("trace", shape=(Trace.width(MAX_JOINTS),)),
    ]
)


def word_of(name: str) -> int:
    """Return where a field of `STATE` starts in the flat array."""
    fields: Any = STATE.fields
    return int(fields[name][1]) // 8


def allocate(dtype: np.dtype[Any]) -> tuple[Any, Record]:
    """Return zeroed memory as the flat array that the kernel takes, and as a record."""
    flat = np.zeros(dtype.itemsize // 8)
    return flat, flat.view(dtype).view(np.recarray)[0]
