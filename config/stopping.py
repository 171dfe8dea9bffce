"""What is assumed of how an arm stops, where nothing shows it. Each errs towards more force."""

# A watchdog relay of 50 ms, and as much again for the controller behind it.
USUAL_REACTION_S = 0.1
# Anything longer is milliseconds that were given as seconds.
LONGEST_REACTION_S = 2.0
# A protective stop that brakes along the path, with joints at up to this speed.
USUAL_BRAKING_S, USUAL_UP_TO_RAD_S = 0.3, 1.5
# The arm gives way as a spring on which its effective mass swings at this frequency. It stands for
# the servos and the gears of a collaborative arm together.
USUAL_RESONANCE_HZ = 10.0
