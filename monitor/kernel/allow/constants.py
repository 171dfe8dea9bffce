"""The bounds of the allowances, and the figures by which each weighs its evidence.

Rates are in 1/s. `table` says in words what each allowance is.
"""

# --- Stiction ---
# Above 1, a joint that creeps one way must feel some friction against it.
CREEP_WEIGHT = 1.3
# A motor that gave this share of the stiction has itself moved the joint. That is remembered for
# longer than a slip takes, and a joint that has stopped springs back for longer still.
DRIVEN_SHARE, EFFORT_RATE, RESTING_RATE = 0.5, 10.0, 3.0

# --- The controller's own hard stop ---
# A drive that brakes takes off a fifth of its speed, with a spike of this share of its scale.
BRAKED_SPEED_SHARE, SPIKE_SHARE = 0.8, 0.1
# On a UR10e that spike is over within two samples.
BRAKING_S = 0.016
# This many joints keep under this share of their speed when a program halts them together,
HALTED_JOINTS, HALTED_SPEED_SHARE = 3, 0.3
# and the arm then rings for this long.
HALTING_S = 0.04
# A drive's peak is about twice its rated torque. Real hard stops jolted by up to 0.94 of a scale.
JOLT_SCALES = 2.0
# In those, the moving joints then gave less, on average by well over this share of their friction.
LET_UP_SHARE = 0.3

# --- Friction that changes ---
# In shares of the calibrated friction. A cold UR10e had a third more than a warm one.
FRICTION_BOUND, FRICTION_SIGMA = 0.35, 0.15
# How many standard deviations of the adapted friction a threshold allows for.
FRICTION_SIGMAS = 1.0
# What is known of friction fades as fast as a joint warms or cools.
WARMING_S = 300.0
# Between these rates a reversal shows, and neither noise nor a lasting force does.
FRICTION_QUICK_RATE, FRICTION_SLOW_RATE = 20.0, 1.5
# Errors persist, so this much time counts as one independent reading.
READING_S = 0.3
# It learns only from a joint that has all but stopped sticking.
SLIDING_BELOW = 0.1
# The model's other errors, in shares of the torque scale, of friction and of inertial torque.
ERROR_SHARE, FRICTION_ERROR_SHARE, INERTIA_ERROR_SHARE = 0.01, 0.1, 0.3

# --- Motion that calibration did not see ---
# A fit holds a little beyond its data: by this speed [rad/s], and this share of the scale.
FREE_SPEED, FREE_INERTIA = 0.04, 0.03
# Friction that was never seen may be as large as a cobot's largest, in shares of the scale. The
# viscous one is for each rad/s.
UNKNOWN_COULOMB, UNKNOWN_VISCOUS, UNKNOWN_STICTION = 0.25, 0.15, 0.15
# The tip's ceiling says little of the forearm, which only the first joints feel. So speed and pose
# together add no more than the ceiling's force would on this share of the reach.
BODY_LEVER_SHARE = 0.25
# People are warned once such motion has made a joint's threshold this many times as wide.
WARNED_FACTOR = 2.0
# A URDF leaves the rotors out, which can be this share of the inertial torque.
UNKNOWN_INERTIA = 0.4
# The fit's own uncertainty of gravity in a new pose counts this many times.
GRAVITY_SIGMAS = 3.0
# A joint that never moved has strayed once it is, or within this time will be, farther off than
# it ever sagged. The widening is whole after the third [rad].
STRAYING_S, FREE_OFFSET, STRAYED_OFFSET = 0.1, 0.008, 0.02

# --- An arm that rings ---
# A residual must be this many times its own last swing to the other side, which dies away as a
# resonance does.
SWING_FACTOR, SWING_FADE_RATE = 1.7, 6.0
# A swing that passed its threshold was a touch, and must not hide the next one.
MOST_SWING_FACTOR = 2.0

# --- A stream that is slower than in calibration ---
# The filters then average fewer samples, so noise grows with the root of the period. That counts
# from the first ratio on, which jitter does not reach, and up to the second.
SLOWER_RATIO, MOST_SLOWER_RATIO, PERIOD_RATE = 1.5, 4.0, 2.0

# --- Drives that are off ---
# In shares of the torque scale: a reading this small is no torque, where this much is to be held.
LIMP_SHARE, WEIGHT_SHARE = 0.01, 0.08
# Drives take up the weight gradually, while the brakes let go.
WAKING_S = 0.5
# Brakes and gears give less than this.
CREEP_RAD = 0.04
# Each change of the drives' state blinds the monitor for a while. That time adds up, and is paid
# off by watching, or at once by a long rest.
MAX_BLIND_S, PAYBACK_RATE, LONG_REST_S = 1.5, 0.5, 2.0
# No brake closes in this time, so drives that are off for less were only not heard from.
FLICKER_S = 0.1

# --- Expected forces ---
# The amounts are fitted to lagged torques, since the noise of single samples would bias them.
AMOUNT_RATE = 60.0
# A new fit needs many rounds, and one that goes on from the last sample needs few.
FIRST_ROUNDS, FITTING_ROUNDS = 24, 4
# A fit has settled once no step explains this share of a threshold.
SETTLED_STEP = 0.01
# A joint that stiction explains still slows a step of the fit, which would otherwise overshoot.
DAMPING = 0.3
# Noise may take a single sample this share of a threshold beyond the bounds.
SLACK_SHARE = 0.25
# Thresholds widen by this share of what is explained, since its point of action is never exact,
FORCE_WIDENING = 0.05
# and by this share of a slow joint's stiction, which a press winds up before the joint slips.
STICTION_WIDENING, WINDING_RAD_S = 0.1, 0.03
# An allowance fades, since it may have taken up some of the model's error.
FADE_S = 0.3

# --- The memory of the cycle ---
# The direction of travel is that over so long a way, which no vibration or push turns round [rad].
LEASH_RAD = 0.02
# A collision bends an arm by up to so many of those.
PUSHED_LEASHES = 8.0
# In a state, that direction counts as this much position, so that the way back is another place.
HEADING_RAD = 0.1
# Cells lie the first distance apart, and are in force within the second [rad].
SPACING_RAD, RECALL_RAD = 0.07, 0.12
# A touch-up of 2 cm moves a UR5e's joints by up to 0.13 rad. So a cell also reaches one spacing
# farther than the nearest cell of any kind is, up to this.
MOVED_RAD = 0.19
# One that is a box is in force within this cosine of its direction.
SAME_WAY = 0.5

# --- A load that is tracked ---
# It is weighed as it changes hands, or for this long after the arm has moved off.
WEIGHING_S = 0.3
# It may then drift by this much [kg/s], and its centre as if that were this share of the reach off.
WEIGHING_KG_S, MOMENT_LEVER_SHARE = 0.5, 0.15
# An adopted load that was named in doubt is weighed again, over this much free motion.
REWEIGHING_S = 0.4
# An empty pick shows only if the load varies by less than this share of itself.
JUDGED_SPREAD = 0.3

# --- A load that changes hands ---
# It is no point mass, and shakes the arm by this share of its torque.
HANDOVER_SHARE = 0.1
# Handovers in a row share one limit, until the model alone has been watched for this long.
REST_S = 0.5
# Real work moves between two changes of load. A row in which it does not gets this share of it.
FLAPPING_SHARE = 0.5
# A load is known to be there, or not, if it alone would be this many thresholds squared.
WEIGHABLE = 1.5
# The share of the old load is lagged over a gripper's jolt. One this near none, or all, for this
# long shows which load is there.
SHARE_RATE, CLEAR_SHARE, CLEAR_S = 12.0, 0.25, 0.15
# A gripper may still act after a long wait. From this share of the part on, all of its weight must
# have come or gone within this time, as no lean does.
STEP_SHARE, STEP_S = 0.05, 0.2
# An arm that has waited still has its old load if that leaves this little, in thresholds squared.
OLD_LOAD_MISFIT = 0.5
# Another known load must explain a collision this well, and for longer than a blow lasts.
LOAD_MISFIT_SHARE, MATCHING_S = 0.3, 0.5
# A part comes or goes at once, and a squeeze does not. A step puts three times this share of itself
# between the quick and the steady filter, which is remembered for longer than the matching takes.
SUDDEN_SHARE, SUDDEN_FADE_RATE = 0.25, 0.5

# --- Guiding ---
# A hand leads a joint with at least this share of its contact threshold, which errors seldom hold.
HAND_SHARE = 0.5
# Motion that no hand leads adds up to this, which leaves room for a few pushes within 10 s.
UNHANDED_S = 7.0
# Time without guiding pays it off this slowly, so that a flapping signal does not start it anew.
UNGUIDED_PAYBACK_RATE = 0.1

# --- After a stop ---
# A push can leave stiction wound up, so that the model's own error shows. A torque that is steady
# and under this share of the threshold would not have stopped the arm, so it does not bar a reset.
FAINT_SHARE, FAINT_S = 0.85, 0.5
# What a recovery may add to a joint's load beyond its stiction, in steady thresholds.
RECOVERY_THRESHOLDS = 2.0

# --- The ceiling and the stopping force ---
# A direction with less lever than this share of the reach would turn noise into a great force.
DAMPED_LEVER_SHARE = 0.05
# The ceiling acts early by what a squeeze gains in its filters' lag, and by the error of its fit,
# but never at under the second share of itself.
LAG_CEILING_SHARE, LEAST_CEILING_SHARE = 0.05, 0.5
# The model's error may hide this share of a threshold, and stiction this share of its range. Both
# are usually less, but a joint that hides more leaves the stop to another.
MODEL_ERROR_SHARE, STICTION_RANGES = 0.1, 1.1
# The stated force falls as fast as the steady band follows.
STATED_FADE_RATE = 12.0
# Along a stretched arm no force would stop it. This stands for any such figure.
MOST_STATED_N = 10_000.0
