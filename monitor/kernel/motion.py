"""How fast a joint must turn to count as moving. Each speed answers one question.

All are in rad/s, after the joint's own noise has been taken off. The permit has one more, the
`HALTED_RAD_S` under which a stopped arm has halted.
"""

# Has it any direction? Encoders at rest show less than this.
CREEPING_RAD_S = 0.002
# Does its friction slide? A strain-wave gear has left stiction by here.
SLIDING_RAD_S = 0.01
# Does the program move the arm? A servo that only settles stays under it.
MOVING_RAD_S = 0.05
# Have its brakes let go? Releasing them jogs a joint by less.
UNBRAKED_RAD_S = 0.08
# Is it on its way? A load changes hands only below this.
UNDER_WAY_RAD_S = 0.15
# A sliding joint at this many m/s is as fast as a turning one at 1 rad/s.
SLIDE_M_PER_RAD = 0.25
