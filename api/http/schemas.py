"""What the routes take and give. Torques are in N m, or in N for a sliding joint."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from torquewatch.api.store.events import StoredEvent
from torquewatch.config.adjustments import MIN_SCALE
from torquewatch.records import MAX_HANDOVER_S, EventKind, JointThresholds, ThresholdSet

Verdict = Literal["real", "false"]
RecoveryEnding = Literal["time_up", "too_fast", "pressed", "interrupted", "on_request"]
Limit = Annotated[float, Field(gt=0)]


class View(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Body(View):
    """A misspelt key or a number in quotes is refused, never guessed at."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Problem(View):
    detail: str
    """The cause, and the remedy where there is one."""


class JointSetting(Body):
    scale: Annotated[float, Field(ge=MIN_SCALE, le=10)]
    """Multiplies the joint's learned thresholds. Below 1 the margins are not validated."""
    peak_nm: Limit | None
    """The limit on the measured torque. Null is no limit."""
    continuous_nm: Limit | None
    """The limit on its RMS."""


class Thresholds(Body):
    """The whole set: every joint, by name. /v1/robot has the ceilings."""

    joints: dict[str, JointSetting]
    force_n: Limit | None = None
    """The limit on the force at the tool."""

    def as_set(self) -> ThresholdSet:
        joints = {name: JointThresholds(**dict(one)) for name, one in self.joints.items()}
        return ThresholdSet(joints, self.force_n)


class PayloadChange(Body):
    mass_kg: float
    """All that the tool holds, beyond the declared tool."""
    centre_m: Annotated[list[float], Field(min_length=3, max_length=3)] = [0.0, 0.0, 0.0]
    """In the tip link's frame."""
    handover_s: Annotated[float, Field(ge=0, le=MAX_HANDOVER_S)] = 0.0
    """For this long the previous payload is accepted too. When read, what is left of it."""


class ProfileChoice(Body):
    name: Annotated[str, Field(min_length=1, max_length=200)]
    seconds: Annotated[float, Field(gt=0, le=86400)] | None = None
    """By default, and at most, the profile's max_s."""


StopToken = Annotated[str, Field(max_length=100)]


class NamedStop(Body):
    stop: StopToken | None = None
    """The `stop` of the status that was looked at. If there is a newer one, the answer is 409."""


class Recovery(NamedStop):
    seconds: Annotated[float, Field(ge=0, le=120)] = 10.0
    """At most recovery.max_s. With 0, a running recovery ends."""


class Mark(Body):
    verdict: Verdict | None
    note: Annotated[str, Field(max_length=2000)] = ""


class Judgement(Mark):
    replaces: Mark | None = None
    """The mark that was read. If the event has another by now, the answer is 412."""


class Operator(View):
    who: str
    """As the audit trail would name the sender of this request."""


class JointStatus(View):
    """At the joint's nearest sample in the last 0.25 s."""

    joint: str
    nearness: float
    residual_nm: float
    threshold_nm: float
    predicted_nm: float
    measured_nm: float


class WrenchView(View):
    """What the surroundings exert on the tool, at the tip link's origin, along the base's axes.

    An axis that the pose hides is null. Sigmas are one standard deviation.
    """

    force_n: list[float | None]
    moment_nm: list[float | None]
    force_sigma_n: list[float | None]
    moment_sigma_nm: list[float | None]


class ActiveProfile(View):
    name: str
    left_s: float | None
    """Null for one that the program's signal has started."""
    allows: str


class Allowance(View):
    """A station or a taught place, and what it allows, in words."""

    name: str
    """Such as "pick", "drop", "press" or "taught place 1"."""
    title: str
    """The name, and where it is."""
    allows: str


class FrictionAdaptation(View):
    shares: dict[str, float]
    """By what share each joint's friction is now taken to exceed the calibrated one."""
    bound: float
    """No share passes this, either way."""


class StopCause(View):
    """The fields that an event has too mean the same."""

    cause: str
    lasts: bool | None
    """While true it bars a reset. Null for what is over at once, such as a stop command."""
    message: str
    advice: str
    joint: str | None
    link: str | None
    on_tool: bool | None
    peak_force_n: float | None
    direction: list[float] | None
    mass_kg: float | None
    leads: bool
    """True for the gravest, whose advice is that of the status."""
    change_kg: float | None
    """For the cause `payload`, how much heavier the tool was than expected. Negative is lighter."""


class StoppingForce(View):
    """What makes up `stopping_force_n`, in newtons."""

    calibrated_n: float | None
    """What it would be without any allowance."""
    allowances_n: dict[str, float]
    """What each allowance that is in force adds to that."""
    ceiling_n: float
    """No allowance lifts it over this."""
    reason: str | None
    """Why it is raised or unknown, if it is. It follows the word "since"."""
    sentence: str
    warning: str | None
    """While the arm keeps moving in a way that calibration did not see."""


class EarlyWarning(View):
    code: Literal["wear", "offset", "load", "new_motion", "margin", "slow_halt"]
    time: datetime
    """When it was first given."""
    message: str
    amount: float
    """A share for wear, new motion and a margin. Otherwise it is in N m, kg or s."""
    joint: str | None
    tool_m: list[float] | None
    """The place of a margin."""


class Status(View):
    """While the state is unknown, all that the watcher would have told is null or empty."""

    robot: str
    state: Literal["starting", "watching", "stopped", "unknown"]
    shadow: bool
    """True if nothing stops the arm."""
    checksum: str
    """Changes with the model, the calibration, the settings, the thresholds or the profile."""
    calibration_checksum: str | None
    kernel_digest: str
    """The SHA-256 of the compiled library that decides."""
    store_problem: str | None
    """Why events cannot be stored, if they cannot."""
    warnings: list[EarlyWarning] = []
    """What has changed since calibration, and may lead to a stop."""
    cause: str | None = None
    """What stopped the arm. A graver cause that came later `leads` in `causes`."""
    advice: str | None = None
    """What the operator should do next."""
    is_adopted: bool | None = None
    """True once a payload has been adopted during this stop, and only a reset is left to do."""
    stop: str | None = None
    """A token for the latest stop. A reset, a recovery or an adoption can name it."""
    causes: list[StopCause] = []
    """Each cause that the present stop has had. The newest comes last."""
    recovery_left_s: float | None = None
    recovery_ending: RecoveryEnding | None = None
    """Why this stop's last recovery ended."""
    sim_time: bool | None = None
    """True if the samples' clock may fall behind, as source.use_sim_time allows."""
    trouble: str | None = None
    """Why no samples come."""
    permit: bool | None = None
    """True while watching, and while stopped during a recovery."""
    drives_off: bool | None = None
    failed_to_halt: bool | None = None
    realtime: bool | None = None
    nearness: float | None = None
    """To a stop, from 0 to 1: the peak of the last 0.25 s."""
    stopping_force_n: float | None = None
    """The slow squeeze on the tip that would stop the arm: the peak of the last 0.25 to 0.5 s.

    Null while none is known, as without fresh data or in a recovery.
    """
    stopping_force: StoppingForce | None = None
    q: list[float | None] | None = None
    """The joint positions of the last sample, in rad, or in m for a sliding joint."""
    residuals: list[JointStatus] = []
    """Empty without fresh data."""
    wrench: WrenchView | None = None
    """At the largest force of the last 0.25 s."""
    payload: PayloadChange | None = None
    profile: ActiveProfile | None = None
    station: Allowance | None = None
    """The one that the arm is at."""
    off_the_path: bool | None = None
    """True while the arm has left the cycle that the calibration remembers."""
    calibration_ready: bool | None = None
    """False if `calibrate` said that the one in force is not ready for shadow mode."""
    held_kg: float | None = None
    """The load that stations have handed to the tool, or that was weighed, on top of `payload`."""
    friction_adaptation: FrictionAdaptation | None = None
    data_age_s: float | None = None
    sample_rate_hz: float | None = None
    samples: int | None = None


class JointFacts(View):
    name: str
    unit: str
    usual_threshold_nm: float | None
    """The median threshold for a sudden push at a scale of 1. Null without a calibration."""
    ceiling: JointSetting
    link: str
    """The link that it moves."""
    placement: list[list[float]]
    """Its frame in the previous joint's or the base's, at zero position: 4 rows of 4."""
    axis: list[float]
    """A unit vector in its own frame, which it turns about or slides along."""
    slides: bool


class ProfileFacts(View):
    scale: float | None
    joints: dict[str, float]
    force_n: float | None
    max_s: float
    number: int | None
    at_m: list[float]
    expect_n: dict[str, list[float]] | None
    expect_nm: dict[str, list[float]] | None
    guiding: bool
    allows: str


class Robot(View):
    """While the watcher runs, this changes only with the calibration."""

    name: str
    calibration_checksum: str | None
    """As in the commissioning report."""
    previous_calibration_checksum: str | None
    joints: list[JointFacts]
    tip: str
    tip_placement: list[list[float]]
    """The tip link's frame in the last joint's."""
    ceiling_n: float
    """No allowance lifts the stopping force over this."""
    max_force_n: float | None
    max_payload_kg: float
    max_recovery_s: float
    recovery_joint_speed_rad_s: float
    recovery_tool_speed_m_s: float
    profiles: dict[str, ProfileFacts]
    places: list[Allowance]
    """The calibration's stations and taught places."""
    configured_thresholds: Thresholds
    """The set that DELETE /v1/thresholds returns to."""
    demo: bool


class Point(View):
    """A short stretch. Each list has a value per joint, from that joint's nearest sample."""

    t: float
    nearness: float
    stopping_force_n: float | None
    """The highest. Null if it was unknown at any sample."""
    share: list[float]
    """How near each joint is to its threshold, from 0 to 1."""
    residual: list[float]
    threshold: list[float]
    predicted: list[float]
    measured: list[float]
    wrench: list[float | None]
    """The fields of the status' wrench in a row, at the largest force."""


class Plot(View):
    points: list[Point]
    """Their time is in seconds from the event's start."""
    ceiling_n: float | None
    """On the stopping force, at that time. Null if the recording has no stopping force."""


class Snapshot(View):
    status: Status
    t: float
    """The time now, on the clock of the points."""
    points: list[Point]
    changes: int
    """Differs once there is something new in the events, the audit trail or the thresholds."""
    demo: dict[str, bool] | None
    """Which of the demo's switches are on. Null outside the demo."""
    demo_scene: str | None
    """What the demo is showing, while it plays by itself."""


class EventView(View):
    id: int
    time: datetime
    """On the gateway's clock. start_s and end_s are on the samples' own."""
    number: int
    """Counts from 1 in each run of the watcher."""
    kind: EventKind
    cause: str
    start_s: float
    end_s: float | None
    joint: str | None
    link: str | None
    predicted_nm: float | None
    measured_nm: float | None
    threshold_nm: float | None
    mass_kg: float | None
    message: str
    halt_s: float | None
    force_n: list[float | None] | None
    """As if on the tool, when the event was decided."""
    force_sigma_n: list[float | None] | None
    peak_force_n: float | None
    on_tool: bool | None
    """Known only with a wrist sensor."""
    q: list[float | None] | None
    """The joint positions when it opened."""
    direction: list[float] | None
    """Of the peak force on the touched link: a unit vector along the base's axes."""
    threshold_n: float | None
    """For a force_limit, the force that was allowed."""
    has_recording: bool
    verdict: Verdict | None
    note: str

    @classmethod
    def of(cls, stored: StoredEvent) -> Self:
        made = {"time": moment(stored.wall_s), "has_recording": stored.recording is not None}
        # Unlike vars(), asdict() also has the fields that an older release did not store.
        return cls.model_validate({**asdict(stored.event), **vars(stored), **made})


class EventPage(View):
    events: list[EventView]
    next: int | None
    """For the next page, give this as `before`, or `after` if that was given. Null at the end."""


class ActionView(View):
    id: int
    time: datetime
    who: str
    kind: str
    seconds: float | None
    before: dict[str, Any]
    after: dict[str, Any]
    refusal: str | None
    event: int | None
    """The id of the event that it is about."""
    reason: str | None
    """Why it happened, if nobody asked for it."""


class AuditPage(View):
    actions: list[ActionView]
    next: int | None
    """As for a page of events."""


def moment(wall_s: float) -> datetime:
    return datetime.fromtimestamp(round(wall_s, 3), UTC)
