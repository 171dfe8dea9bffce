"""The figures of the detectors. Rates are in 1/s, and torques in shares of a joint's scale.

Thresholds are learned through the first group, so a change there needs a new calibration.
"""

# --- What the model's error grows with ---
# Features lag about as the bands do, so that a threshold rises with the error that it covers.
FEATURE_RATE, JERK_RATE = 22.0, 65.0
# Makes up for the first lag, which has let about half of a start through when the bands see it.
BREAKAWAY_GAIN = 2.0
# An error outlasts its cause by the arm's ringing, so each peak fades instead of dropping.
PEAK_FADE_RATE, STANDSTILL_FADE_RATE, BREAKAWAY_FADE_RATE = 6.0, 8.0, 10.0
# The bands of change take a new level of friction in about this fast.
TURNING_RATE = 5.0
# Ripple and gentle moves keep a velocity within this of its own lag [rad/s].
GENTLE_DQ = 0.025
# An arm rings for a quarter of a second after a contact, and the onset must not count yet.
SHOCK_RATE, SHOCK_FADE_RATE = 10.0, 4.0
# The joints nearest the base carry the mass, so their motion shakes the whole arm.
MAIN_JOINTS = 3
# Both levels rest on the same learned error; contact takes less margin and has lower floors.
CONTACT_SHARE = 0.78
# A second joint counts from this share of its own threshold, which noise seldom passes.
SECOND_JOINT_SHARE = 0.2
# However many joints agree, a threshold keeps this share of itself.
LEAST_THRESHOLD_SHARE = 0.6

# --- When a touch is over ---
# It lasts until every band has stayed this far below its contact threshold, so it is one event.
RELEASE_SHARE, RELEASE_S = 0.7, 0.06
# It also lasts while the steady band stays this far from where it was before, unless all but the
# second share of its peak has gone.
HELD_SHARE, LET_GO_SHARE = 0.6, 0.25
# An arm rings when it is let go. Below this share of the collision threshold that ends the touch,
# and the next contact must stand out from the ring. The collision threshold does not change.
RINGING_SHARE, RING_FADE_RATE = 0.6, 2.0
# The baseline follows the model's error with the pose, all but stands during a touch, and then
# catches up with what the touch has left.
BASELINE_RATE, TOUCHED_BASELINE_RATE, LET_GO_BASELINE_RATE = 5.0, 0.5, 25.0

# --- Limits ---
# An open event lasts down to these shares, so that hovering at a limit gives one event.
LIMIT_RELEASE_SHARE, FORCE_RELEASE_SHARE = 0.95, 0.9
# A limit that is lower than the estimate's own error would stop the arm for nothing.
LIMIT_SIGMAS = 4.0

# --- Where a touch is ---
# A joint feels a touch from this share of its contact threshold, or from this many sigmas.
LOADED_SHARE, LOADED_SIGMAS = 0.4, 5.0
# A blow shakes the arm, and the model errs by this share of the shaking.
SHAKE_SHARE = 0.1
# A link beyond is named only if it explains the joints three sigmas better, as a chi-square.
CLEARLY_BETTER = 9.0
# Of the reach: a tool is taken to go on this far past the tip.
TOOL_SHARE = 0.15
# Under load a joint's torque errs by these shares of its own load, and of the arm's largest.
OWN_LOAD_SHARE, ARM_LOAD_SHARE = 0.05, 0.02
# A place of contact is ruled out if it explains the joints two sigmas worse, as a chi-square.
RULED_OUT = 4.0
# Beyond this chi-square the touch is no single force at all, but a twist or a grip.
MOST_MISFIT = 100.0
# A force is resolved if its standard error, with that of its place, is within this share.
RESOLVED_SHARE = 0.5
# Stiction may be this share of its torque at most, which makes it err by up to a third.
STICTION_SHARE = 0.125
# It must also have a lever of this share of the reach. One that passes nearer to every axis is
# mostly borne by the structure, and a twist of the tool would read as a great force.
LEVER_SHARE = 0.15
# An event is told of its touch once a blow has peaked, and again each time that it has grown.
RETELL_S, RETELL_GROWTH = 0.15, 1.15

# --- A dead drive ---
# The reading without its noise, and what it was a moment before.
TORQUE_RATE, RECENT_TORQUE_RATE = 80.0, 16.0
# A push or a hard brake can take a joint's torque through zero, but not drop it there at once.
# These are shares of the torque that is needed.
DEAD_SHARE, COLLAPSE_SHARE = 0.04, 0.33
# A torque passes through zero faster than the first, and a push changes within the second.
COLLAPSED_S, DEAD_S = 0.1, 1.0
# A joint falls if its motion needs under the first share of a weight that is over the second.
FALLING_SHARE, FALLING_WEIGHT_SHARE = 0.65, 0.08
# A reading of exactly zero is no noise and no push, so it counts even below the thresholds.
MISSED_SHARE, ZERO_S = 0.04, 0.25
# A joint that falls speeds up this many times as fast as any other.
LONE_FALL = 2.0

# --- A weak drive ---
# No push keeps in step with a torque for this long, and gains err by less than this share.
WEAK_S, WEAK_SHARE = 1.5, 0.2
# In thresholds: the loss must vary by more than the first, and fit within the second.
WEAK_SPREAD, WEAK_MISFIT = 0.5, 0.4
