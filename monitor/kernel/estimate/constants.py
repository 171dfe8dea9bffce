"""The figures of the model, the observer and what is fitted to its residual. Rates are in 1/s.

Calibrations are fitted through the first two groups, so a change there needs a new calibration.
"""

# --- Friction and flex ---
# Coulomb friction turns over these two speeds, and the fit mixes them [rad/s].
COULOMB_SPEED, SOFT_COULOMB_SPEED = 0.003, 0.05
# Each Dahl state reverses over its own distance [rad], and the finer ones fade at rest.
DAHL_DISTANCES, DAHL_FADE_RATES = (2e-5, 2e-4, 2e-3), (1.0, 0.3, 0.0)
# A lag and a play keep an encoder's noise from counting as a creep.
CREEP_RATE, CREEP_PLAY_RAD = 30.0, 5e-6
# A joint that has broken away has its sliding friction about 30 ms later.
STICKING_FADE_RATE = 30.0
# These bracket a cobot's first resonance, above which the link does not follow the motor.
FLEX_RATES = (22.0, 170.0)
# A velocity within this many sigmas of zero has no direction.
NOISE_SIGMAS = 2.0

# --- The observer and its bands ---
# The textbook observer's gain. It is below the arm's resonance, and delays by 17 ms.
OBSERVER_RATE = 60.0
# Two more lags take ripple and ringing out of the steady band, which then delays by 88 ms.
STEADY_RATE = 28.0
# The impact band only has to reject a single noisy sample.
IMPACT_RATE = 700.0
# Calibration weighs a chain of lags into filters that look back over about 80 ms.
BANK_RATE, BANK_STAGES = 100.0, 8
# After a break, the baseline is a plain mean for this long, so that an offset is no change.
BASELINE_START_S = 0.1
# The steady band has then risen to nine tenths, and the permit may be given.
SETTLING_S = 0.2

# --- The wrench ---
# Friction at rest is anywhere in its range, and an even spread has about this sigma.
STICTION_SIGMA = 0.6
# A threshold, and so a widening of it, stands for about this many sigmas of the model's error.
THRESHOLD_SIGMAS = 4.0
# An axis is unknown if it is this much less certain than the best, or if its standard error is
# this share of the prior's, a third of the arm's weight. Near a singular pose all three can be.
HIDDEN_RATIO, PRIOR_SHARE = 12.0, 0.011
# Without a calibration the standard errors are a cautious guess, so they may be larger.
GUESSED_PRIOR_SHARE = 0.04

# --- The wrist sensor ---
# The two lag differently in a blow, so only a disagreement that outlasts one is a fault.
DISAGREEING_S = 1.0
# A load that moves this fast shakes the sensor, which then cannot read the same for this long.
SHAKING_M_S, SAME_S = 0.1, 0.5
# Past these joints there is little arm left to touch but the tool.
WRIST_JOINTS = 2

# --- Naming a payload ---
# A block averages the arm's ringing out.
BLOCK_S = 0.25
# A window is longer than a person pushes evenly, is reported by the second time however vague it
# is, and starts again at the third so that old poses do not outweigh new ones.
MIN_WINDOW_S, PATIENCE_S, MAX_WINDOW_S = 2.0, 10.0, 30.0
# Model error changes with the pose, so travel brings new evidence and waiting does not [rad].
TRAVEL_PER_READING, STILL_TRAVEL = 1.0, 0.005
# No torque is known better than this share of its scale, even in a noise-free simulation.
MIN_SIGMA_SHARE = 0.002
# A load's centre is near the tip, and one beyond the second is a push, in shares of the reach.
CENTRE_SIGMA, MAX_CENTRE = 0.1, 0.35
# Torque gains err by the first share, and the mass that they give drifts with the pose by the
# second.
BLOCK_MISFIT_SHARE, MOVING_DRIFT_SHARE = 0.05, 0.1
# A mass that is known this well may be adopted without the rest causing a stop.
PRECISE_KG, PRECISE_SHARE = 0.08, 0.03
# Errors persist from block to block, so a mass must stand well clear of them.
SIGNIFICANT_SIGMAS = 5.0
