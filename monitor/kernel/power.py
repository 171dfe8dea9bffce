"""An arm whose drives are off rests on its brakes, and its torques say nothing of contact.

It may keep its permit, since the drives may need that to come on. But it must not move.
"""

import math

from torquewatch.monitor.kernel.events import close, report
from torquewatch.monitor.kernel.jit import compiled
from torquewatch.monitor.kernel.layout import NO_JOINT, Cause, Record
from torquewatch.monitor.kernel.stopping import joint_faster_than

MOVING_SPEED = 0.08
# In shares of each joint's torque scale.
LIMP_SHARE = 0.01
LOADED_SHARE = 0.08
# Drives take up the weight gradually, while the brakes let go.
WAKING_S = 0.5


@compiled
def _is_limp(setup: Record, now: Record) -> bool:
    """No joint gives torque although one is loaded, for sources that do not report their drives."""
    loaded = False
    for j in range(setup.n):
        if abs(now.tau[j]) > (2 if now.limp else 1) * LIMP_SHARE * setup.scale[j]:
            return False
        loaded |= abs(now.gravity[j]) > LOADED_SHARE * setup.scale[j] + 2 * now.slack[j]
    return loaded


@compiled
def is_muted(setup: Record, now: Record) -> bool:
    """Return whether the residual must be ignored at this sample."""
    limp = _is_limp(setup, now)
    if not (limp or now.drives_off or now.muted):
        return False
    moving = joint_faster_than(setup, now, MOVING_SPEED)
    if limp and not now.muted and not now.drives_off:
        if moving != NO_JOINT:
            return False
        if now.permit:
            report(now, Cause.DRIVES_LIMP.value, NO_JOINT, math.nan, math.nan)
    now.limp = limp
    if limp or now.drives_off:
        now.waking_s = WAKING_S
        if moving != NO_JOINT:
            report(now, Cause.UNPOWERED_MOTION.value, moving, math.nan, math.nan)
        for cause in (Cause.CONTACT.value, Cause.COLLISION.value, Cause.PAYLOAD.value):
            close(now, cause)
    else:
        now.waking_s = now.waking_s - now.dt if moving == NO_JOINT else 0.0
    now.muted = now.waking_s > 0
    if not now.muted:
        # The filters start again from the next sample.
        now.unbroken = 0
    return True
