"""The kernel's memory by name, so that a later release can still take up a stored one."""

from collections.abc import Mapping, Sequence

import numpy as np

from torquewatch.errors import InputError
from torquewatch.monitor.kernel.allow.constants import FRICTION_BOUND
from torquewatch.monitor.kernel.allow.memory import MAX_CELLS, NO_CELL
from torquewatch.monitor.kernel.allow.places import MAX_PLACES
from torquewatch.monitor.kernel.allow.table import NO_ALLOWANCE, PRICED
from torquewatch.monitor.kernel.intake.alignment import HISTORY
from torquewatch.monitor.kernel.state import FIELDS, KernelState
from torquewatch.monitor.permit.causes import CAUSES
from torquewatch.monitor.permit.latch import STATES
from torquewatch.monitor.permit.recovery import Ending

# The first word and the number of words of each field.
Layout = Mapping[str, Sequence[int]]

LAYOUT: Layout = {
    name: (word, kind.itemsize // 8)
    for name, (word, kind) in FIELDS.items()
    if not name.startswith(("events.entries", "events.count", "events.completed", "tally."))
}
STORED_WORDS = max(map(sum, LAYOUT.values()))

# Release 0.1 had one flat record. These are its fields by today's records, and where a name has
# changed, its old one follows the sign.
FLAT_FIELDS = {
    "clock": "t dt watched_s=clock age_s=age period_s=period stray_s samples steps repeats "
    "unbroken settled",
    "sample": "q dq tau step given_dq given_tau rough_dq",
    "frozen": "unchanged_s travel=travel_unchanged gravity_when_changed has_changed",
    "history": "count=remembered rows=history",
    "power": "drives_off limp muted waking_s",
    "links": "x=link_x y=link_y z=link_z origin axis spin drift momentum velocity_torque gravity",
    "drives": "terms sticking friction flex inertia predicted last_momentum last_dq flex_lag",
    "observer": "external felt centred slack settling steady baseline impact bank residual raw",
    "hard_stop": "dq=raw_dq held_s=braking_s",
    "features": "values=features arm_speed_squared aftershock shock_lag jerk_lag",
    "thresholds": "collision=threshold contact=contact_threshold widening steady_error "
    "gravity_sigma",
    "contact": "quiet_s peak_load ring let_go untouched",
    "actuators": "smooth_tau recent_tau dead_s=slack_s zero_s collapsed weak_s weak_p weak_pp "
    "weak_pe weak_ee weak_joint heat",
    "payload": "tip_velocity block_torque block_variance block_rows block_s block_travel "
    "window_s window_blocks window_travel rest_s normal fit named fit_sigma "
    "first_mass first_sigma",
    "handover": "left_s=handover_s load=old_load",
    "wrench": "value=wrench sigma=wrench_sigma whitener jacobian force_n=force_size",
    "touch": "peak_force_n=peak_force lasted_s=touch_s peak_share=touch_peak link=touched_link "
    "on_tool",
    "sensor": "in_use=has_sensor reading=sensor_reading sensed velocity=sensor_velocity "
    "tool_torque body_torque same_s=sensor_same_s disagreeing_s",
    "events": "open=open_causes held=held_causes raised_at_s=last_seen",
    "latch": "state permit",
    "display": "nearness values=trace",
    "halt": "enforcing phase=halting unseen=halt_unseen cause=stop_cause since_s=halting_s still_s",
    "recovery": "left_s=recovery_s start_load=recovery_load",
}
RENAMED = {
    "tick_dt": "tick_s",
    "handover.either": "handover.optional",
    "handover.telling": "handover.weighable",
    "handover.in_doubt": "handover.suspect",
    "observer.raw_dq": "hard_stop.dq",
    "observer.braking_s": "hard_stop.held_s",
    "stations.velocity": "recall.trail",
    "expected.doubt": "expected.widening",
} | {
    field.split("=")[-1]: f"{record}.{field.split('=')[0]}"
    for record, fields in FLAT_FIELDS.items()
    for field in fields.split()
}


def load_memory(state: KernelState, stored: bytes, layout: Layout, joints: int) -> None:
    """Fields that are not stored stay as they are. A wrong index is refused here, not in a step."""
    words = np.frombuffer(stored[: len(stored) // 8 * 8])
    for name, (start, count) in layout.items():
        target, room = LAYOUT.get(RENAMED.get(name, name), (0, 0))
        taken = words[start : start + min(count, room)]
        state.memory[target : target + len(taken)] = taken
    sound = (
        0 <= state.latch.state < len(STATES)
        and 0 <= state.recovery.ending < len(Ending)
        and 0 <= state.history.count <= HISTORY
        and 0 <= state.sample.fastest < joints
        and 0 <= state.stations.visited < MAX_PLACES
        and NO_ALLOWANCE <= state.budget.unseen < PRICED
        and all(0 <= cell < MAX_CELLS for cell in state.recall.source)
        and all(NO_CELL <= cell < MAX_CELLS for cell in state.recall.near)
        and -1 <= state.touch.link < joints
        and all(0 <= joint < joints for joint in (state.ceiling.joint, state.hard_stop.blow_joint))
        and all(
            0 <= row < PRICED for row in (*state.thresholds.widened_for, state.expected.widened_for)
        )
        and -2 <= state.actuators.weak_joint < joints
        and -1 <= state.halt.cause < CAUSES
        and 0 <= state.events.open < 1 << CAUSES
        and np.abs(state.adaptation.friction_share).max() <= FRICTION_BOUND
        and 0 <= state.adaptation.known.min() <= state.adaptation.known.max() <= 1
    )
    if not sound:
        raise InputError("checkpoint", "it is damaged", "Use an unchanged copy of the recording")
