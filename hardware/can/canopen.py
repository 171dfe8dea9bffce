"""Messages of a CiA 402 drive, built from its PDO mapping."""

from collections.abc import Sequence
from typing import TypeVar

from cantools.database.can import Message, Signal
from cantools.database.conversion import BaseConversion
from msgspec.structs import replace

from torquewatch.config.wiring import CanSettings, Flag, Pdo
from torquewatch.errors import InputError

EMERGENCY_ID, HEARTBEAT_ID = 0x080, 0x700
# Index: name, bits, whether signed, scale and unit.
OBJECTS = {
    0x6041: ("Statusword", 16, False, 1, ""),
    0x6064: ("Position", 32, True, 1, "counts"),
    0x606C: ("Velocity", 32, True, 1, "the drive's own units"),
    0x6077: ("Torque", 16, True, 0.001, "rated torques"),
}
HOW = "Copy the entries of objects 1A00 to 1A03, such as 0x60640020 for 32 bits of 6064"
AnyFlag = TypeVar("AnyFlag", bound=Flag)


def messages(pdos: Sequence[Pdo]) -> list[Message]:
    found = [
        Message(EMERGENCY_ID, "Emergency", 2, [Signal("Code", 0, 16)]),
        Message(HEARTBEAT_ID, "Heartbeat", 1, [Signal("State", 0, 8)]),
    ]
    for number, pdo in enumerate(pdos):
        signals, start = [], 0
        for entry in pdo.objects:
            index, bits = entry >> 16, entry & 0xFF
            name, wanted_bits, signed, scale, unit = OBJECTS.get(index, ("", bits, False, 1, ""))
            if not index or bits != wanted_bits or start + bits > 64:
                raise InputError(f"can.pdos[{number}]", f"{entry:#010x} does not fit there", HOW)
            if name:
                scaled = BaseConversion.factory(scale=scale)
                signals.append(
                    Signal(name, start, bits, is_signed=signed, conversion=scaled, unit=unit)
                )
            start += bits
        found.append(Message(pdo.id, f"Pdo{number}", (start + 7) // 8, signals))
    return found


def without_unmapped(settings: CanSettings, mapped: Sequence[Message]) -> CanSettings:
    """Velocity and the statusword are optional."""
    names = {signal.name for message in mapped for signal in message.signals}
    if not {"Position", "Torque"} <= names:
        raise InputError("can.pdos", "they must hold position (6064) and torque (6077)", HOW)
    if "Velocity" not in names:
        settings = replace(settings, velocity=None)
    if "Statusword" not in names:
        faults = tuple(replace(one, until=_mapped(one.until)) for one in _mapped(settings.faults))
        settings = replace(settings, enabled=None, faults=faults)
    return settings


def _mapped(flags: Sequence[AnyFlag]) -> tuple[AnyFlag, ...]:
    return tuple(flag for flag in flags if flag.signal != "Statusword")
