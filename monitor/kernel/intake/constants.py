"""The figures that decide whether a sample is fit to use."""

# --- Jumps and lost samples ---
# A step that speed does not explain. Healthy recordings stay under 0.007 rad.
JUMP_RAD, JUMP_M = 0.05, 0.02
# Between slow samples, speed has time to change by this [rad/s^2].
UNSEEN_ACCELERATION = 10.0
# Before a velocity can be estimated, a joint may be as fast as a cobot's fastest [rad/s].
UNKNOWN_SPEED = 4.0
# A hole this long, and of this many periods, makes an estimated velocity step.
LOSS_S, LOSS_PERIODS = 0.04, 4

# --- Velocity from positions ---
# Two lags at this rate quieten an encoder's steps, and delay by 13 ms [1/s].
VELOCITY_RATE = 150.0
# Those lags need this long to fill, so a plain mean serves until then.
VELOCITY_START_S = 0.03

# --- Frozen readings ---
# Controllers that repeat a row in motion do so for far less.
FROZEN_S = 0.25
# The arm must have come this far, since a joint may rightly repeat on an arm at rest [rad].
FROZEN_TRAVEL = 0.01
# A change of load that a reading must follow, in shares of the torque scale. The first is for a
# reading with noise, and the second for a motor whose gear holds most of a change.
IDLE_TORQUE_SHARE, STICTION_SHARE = 1e-3, 0.3
