"""All of the kernel's records, in the two blocks of memory that it is handed."""

import numpy as np

from torquewatch.monitor.build.memory import Record, fields_of
from torquewatch.monitor.kernel.allow.budget import Budget, Tally
from torquewatch.monitor.kernel.allow.ceiling import Ceiling
from torquewatch.monitor.kernel.allow.coverage import Coverage
from torquewatch.monitor.kernel.allow.expected import Expected
from torquewatch.monitor.kernel.allow.friction import Adaptation
from torquewatch.monitor.kernel.allow.guiding import Guiding
from torquewatch.monitor.kernel.allow.handover import Handover
from torquewatch.monitor.kernel.allow.hard_stop import HardStop
from torquewatch.monitor.kernel.allow.memory import NO_CELL, Cells, Recall
from torquewatch.monitor.kernel.allow.mute import Power
from torquewatch.monitor.kernel.allow.places import Stations, Work
from torquewatch.monitor.kernel.allow.profile import Program
from torquewatch.monitor.kernel.allow.ringing import Swings
from torquewatch.monitor.kernel.allow.table import NO_ALLOWANCE
from torquewatch.monitor.kernel.allow.tracking import Tracked
from torquewatch.monitor.kernel.detect.actuators import Actuators
from torquewatch.monitor.kernel.detect.contact import Contact
from torquewatch.monitor.kernel.detect.features import Features
from torquewatch.monitor.kernel.detect.limits import Limits
from torquewatch.monitor.kernel.detect.location import Touch
from torquewatch.monitor.kernel.detect.thresholds import Thresholds, Tuning
from torquewatch.monitor.kernel.display import Display
from torquewatch.monitor.kernel.estimate.drive import DriveModel, Drives
from torquewatch.monitor.kernel.estimate.dynamics import Arm, Links
from torquewatch.monitor.kernel.estimate.observer import Filters, Observer
from torquewatch.monitor.kernel.estimate.payload import PayloadFit
from torquewatch.monitor.kernel.estimate.sensor import Mounting, Sensor
from torquewatch.monitor.kernel.estimate.wrench import ToolWrench, WrenchFitting, forget_wrench
from torquewatch.monitor.kernel.intake.alignment import History
from torquewatch.monitor.kernel.intake.frozen import Frozen
from torquewatch.monitor.kernel.intake.sample import CurrentSample, Source
from torquewatch.monitor.permit.events import Events
from torquewatch.monitor.permit.freshness import Clock
from torquewatch.monitor.permit.halt import Halt
from torquewatch.monitor.permit.latch import Latch
from torquewatch.monitor.permit.recovery import Recovery, RecoveryLimits

# What changes only with the pose is updated this often.
TICK_S = 0.0195


class Setup(Record):
    """What the kernel only reads."""

    arm: Arm
    source: Source
    drives: DriveModel
    filters: Filters
    tuning: Tuning
    coverage: Coverage
    limits: Limits
    fitting: WrenchFitting
    mounting: Mounting
    recovery: RecoveryLimits
    work: Work
    halt_timeout_s: float
    stopping: int  # The set of causes that stop the arm.
    cells: Cells


class KernelState(Record):
    """What it writes. A checkpoint stores this."""

    latch: Latch
    clock: Clock
    halt: Halt
    recovery: Recovery
    history: History
    sample: CurrentSample
    frozen: Frozen
    power: Power
    links: Links
    drives: Drives
    adaptation: Adaptation
    handover: Handover
    expected: Expected
    stations: Stations
    recall: Recall
    tracked: Tracked
    program: Program
    observer: Observer
    wrench: ToolWrench
    sensor: Sensor
    payload: PayloadFit
    features: Features
    thresholds: Thresholds
    swings: Swings
    hard_stop: HardStop
    guiding: Guiding
    ceiling: Ceiling
    budget: Budget
    contact: Contact
    touch: Touch
    actuators: Actuators
    display: Display
    tick_s: float  # Since the last update of what changes only with the pose.
    tally: Tally
    events: Events


def new_state(joints: int) -> KernelState:
    """Return the memory of a kernel that has seen no sample."""
    state = KernelState()
    state.actuators.weak_joint = state.touch.link = state.touch.on_tool = -1
    state.recall.near[:] = NO_CELL
    state.ceiling.level_n, state.budget.unseen = np.inf, NO_ALLOWANCE
    forget_wrench(state.wrench)
    state.display.values[1 + 5 * joints :] = np.nan
    state.display.values[1 + 5 * joints] = np.inf
    return state


# What calibration and plots can trace at every sample, and the field that each is.
SIGNAL_FIELDS = {
    **{name: f"clock.{name}" for name in ("t", "dt", "settled")},
    **{name: f"sample.{name}" for name in ("q", "dq", "tau", "speed")},
    **{name: f"links.{name}" for name in ("momentum", "velocity_torque", "gravity")},
    **{name: f"drives.{name}" for name in ("predicted", "friction", "sticking", "terms")},
    **{name: f"observer.{name}" for name in ("slack", "external", "felt", "centred")},
    **{name: f"observer.{name}" for name in ("bank", "residual", "baseline", "explained")},
    "travel": "recall.heading",
    "friction_share": "adaptation.friction_share",
    "nearness": "display.nearness",
    "stopping_force_n": "budget.force_n",
    "heading": "budget.heading",
    "state": "latch.state",
    "held_kg": "links.held_kg",
    "load_bounds": "tracked.bounds",
    "muted": "power.muted",
    "open_causes": "events.open",
    "unchanged_s": "frozen.unchanged_s",
    "wrench": "wrench.value",
    "wrench_sigma": "wrench.sigma",
    "features": "features.values",
    "threshold": "thresholds.collision",
    "contact": "thresholds.contact",
    "guided": "guiding.is_on",
    "gravity_sigma": "thresholds.gravity_sigma",
}
FIELDS = {name: (word, kind) for name, word, kind in fields_of(KernelState.dtype)}
SIGNALS = np.dtype([(name, FIELDS[field][1]) for name, field in SIGNAL_FIELDS.items()])
# The first word of each, and how many it has.
SIGNAL_WORDS = np.array(
    [(FIELDS[f][0], FIELDS[f][1].itemsize // 8) for f in SIGNAL_FIELDS.values()]
)
