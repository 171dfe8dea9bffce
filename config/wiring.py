"""The settings that say how a source's numbers become joint values."""

from typing import Annotated, Literal

from msgspec import Meta

from torquewatch.config.section import Number, Positive, Section

FrameId = Annotated[int, Meta(ge=0, lt=1 << 29)]
Byte = Annotated[int, Meta(ge=0, le=255)]


class JointSettings(Section, frozen=True, kw_only=True):
    """One joint. A gain is the SI value of one unit of the source, on the motor's side."""

    name: str | None = None
    node: Annotated[int, Meta(ge=0, le=127)] | None = None
    motor: str | None = None
    gear_ratio: Positive = 1.0
    sign: Literal[1, -1] = 1
    torque_sign: Literal[1, -1] = 1
    reads: str | None = None
    torque_reads: str | None = None
    zero_rad: Number = 0.0
    position_gain: Number | None = None
    velocity_gain: Number | None = None
    torque_gain: Number | None = None
    position: str | None = None
    velocity: str | None = None
    torque: str | None = None


class Flag(Section, frozen=True, kw_only=True):
    """True where the signal, masked, has one of the values; or, without values, is not 0."""

    signal: str
    values: tuple[int, ...] = ()
    mask: int = -1


class Fault(Flag, frozen=True, kw_only=True):
    """It also ends when any flag of `until` holds, for a drive that sends it only once."""

    until: tuple[Flag, ...] = ()


class StopFrame(Section, frozen=True, kw_only=True):
    id: FrameId
    data: Annotated[tuple[Byte, ...], Meta(max_length=8)] = ()
    effect: str = "may let the arm sink or drop"


class Pdo(Section, frozen=True, kw_only=True):
    """A CANopen TPDO: its id for node 0, and its mapping entries, such as 0x60640020."""

    id: FrameId
    objects: tuple[Annotated[int, Meta(gt=0, lt=1 << 32)], ...]


class CanSettings(Section, frozen=True, kw_only=True):
    """A protocol as data. The built-in ones are files of this form, which these keys override.

    Signals are named "Message.Signal", in which {node} stands for a joint's node.
    The arm is guided by hand while all of `guiding` hold, and faulty while any of `faults` does.
    `payload_kg` and `profile` name the signals of the robot's program. Their messages keep their
    own ids, whatever `id_step` is.
    """

    protocol: Literal["piper", "damiao", "odrive", "canopen", "dbc"] | None = None
    dbc: str | None = None
    id_step: Annotated[int, Meta(ge=0, lt=1 << 22)] = 0
    position: str | None = None
    velocity: str | None = None
    torque: str | None = None
    enabled: Flag | None = None
    guiding: tuple[Flag, ...] = ()
    faults: tuple[Fault, ...] = ()
    payload_kg: str | None = None
    profile: str | None = None
    signal_timeout_s: Annotated[float, Meta(ge=0.01, le=5)] = 0.5
    stop_frame: StopFrame | None = None
    pdos: tuple[Pdo, ...] = ()
