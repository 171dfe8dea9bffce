"""Tells the permit how a stopped arm moves."""

import math

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.kernel.allow.constants import RECOVERY_THRESHOLDS
from torquewatch.monitor.kernel.estimate.dynamics import tip_motion
from torquewatch.monitor.kernel.estimate.observer import Band
from torquewatch.monitor.kernel.intake.sample import travel_from
from torquewatch.monitor.kernel.maths import clip, dot
from torquewatch.monitor.kernel.motion import CREEPING_RAD_S
from torquewatch.monitor.kernel.state import KernelState, Setup
from torquewatch.monitor.permit.halt import Phase, check_standing, follow_halt
from torquewatch.monitor.permit.recovery import follow_recovery


@compiled
def follow_stop(setup: Setup, state: KernelState) -> None:
    arm, sample, halt, recovery, dt = (
        setup.arm,
        state.sample,
        state.halt,
        state.recovery,
        state.clock.dt,
    )
    if recovery.left_s > 0:
        for j in range(arm.n):
            threshold = state.thresholds.collision[Band.STEADY, j]
            recovery.allowance[j] = RECOVERY_THRESHOLDS * threshold + state.observer.slack[j]
            recovery.stiction[j] = state.observer.slack[j] / state.drives.sticking[j]
            noise = CREEPING_RAD_S + 4 * arm.velocity_noise[j]
            recovery.velocity[j] = sample.dq[j] - clip(sample.dq[j], -noise, noise)
        _, velocity = tip_motion(arm, state.links)
        tool_speed, torque = math.sqrt(dot(velocity, velocity)), state.display.external
        follow_recovery(recovery, setup.recovery, dt, sample.speed, tool_speed, torque)
    timeout_s = setup.halt_timeout_s
    follow_halt(halt, state.events, timeout_s, dt, sample.q, sample.speed, sample.fastest)
    if halt.phase == Phase.STANDING:
        travel, joint = travel_from(arm, sample, halt.place)
        check_standing(halt, state.events, timeout_s, travel, joint)
