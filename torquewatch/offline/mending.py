"""From what the doctor would mend to the settings that do it."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace as changed
from typing import Any

import msgspec
import tomli_w
from msgspec.structs import replace

from torquewatch.config.settings import PayloadSettings, Settings
from torquewatch.config.wiring import JointSettings
from torquewatch.hardware.joints import POSITION, QUANTITIES, TORQUE, Joints
from torquewatch.hardware.logs.log import Log
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.commission.doctor.findings import Code, Diagnosis, Finding, Mends
from torquewatch.records import Payload

Key = tuple[str, ...]
# The last part of each key that a finding of this code explains. A swap explains any of its joint.
KEYS = {
    Code.SIGN: ("sign", "torque_sign", "velocity_gain", "zero_rad"),
    Code.SCALE: ("torque_gain", "velocity_gain"),
    Code.DEGREES: ("position_gain", "velocity_gain", "zero_rad"),
    Code.ZERO: ("zero_rad",),
    Code.SWAPPED: JointSettings.__struct_fields__,
    Code.GRAVITY_MISSING: ("torque_lacks_gravity",),
    Code.TILTED: ("gravity_m_s2",),
    Code.LAG: ("torque_lag_s",),
    Code.PAYLOAD: ("mass_kg", "centre_m"),
}


def mended_settings(
    settings: Settings, log: Log, robot: Robot, diagnosis: Diagnosis
) -> tuple[Settings, Settings]:
    """Return the settings that the log was read by, and those that it should be read by."""
    joints, mends, codes = log.joints, diagnosis.mends, {one.code for one in diagnosis.findings}
    assert joints is not None
    defaults = log.default_gains or [1.0] * (3 * robot.n)
    tables = [_mended_joint(joints, defaults, mends, j) for j in range(robot.n)]
    before = replace(settings, joints=_by_name(robot, joints.settings))
    after = replace(settings, joints=_by_name(robot, tables))
    for code, key, value in (
        (Code.TILTED, "gravity_m_s2", tuple(mends.gravity_m_s2.tolist())),
        (Code.GRAVITY_MISSING, "torque_lacks_gravity", mends.lacks_gravity),
        (Code.LAG, "torque_lag_s", mends.lag_s),
    ):
        found = any((one.code, one.joint) == (code, None) for one in diagnosis.findings)
        if found and value != (getattr(settings.robot, key) or 0):
            after = replace(after, robot=replace(after.robot, **{key: value}))
    declared = settings.payload or PayloadSettings()
    is_new = mends.payload != Payload(declared.mass_kg, declared.centre_m)
    if Code.PAYLOAD in codes and is_new and (mends.payload.mass_kg > 0 or settings.payload):
        x, y, z = (round(value, 3) + 0.0 for value in mends.payload.centre_m)
        load = replace(
            declared, mass_kg=round(max(mends.payload.mass_kg, 0.0), 2), centre_m=(x, y, z)
        )
        after = replace(after, payload=load)
    peaks = {
        name: min(level, settings.limits.peak_nm.get(name, level))
        for name, level in mends.peak_nm.items()
    }
    return before, replace(
        after, limits=replace(after.limits, peak_nm=after.limits.peak_nm | peaks)
    )


def _by_name(robot: Robot, tables: Sequence[JointSettings]) -> dict[str, JointSettings]:
    named = zip(robot.joints, tables, strict=True)
    return {name: table for name, table in named if table != JointSettings()}


def _mended_joint(joints: Joints, defaults: Sequence[float], mends: Mends, j: int) -> JointSettings:
    """A swap takes each channel's conversion along, since that is what the doctor judged."""
    origins = mends.reads[j], mends.reads[j], mends.torque_reads[j]
    factors = mends.position_factor[j], mends.velocity_factor[j], mends.torque_factor[j]
    motion, torque = joints.settings[origins[POSITION]], joints.settings[origins[TORQUE]]
    channels = [joints.channels(k)[origin] for k, origin in enumerate(origins)]
    turned = -1 if factors[POSITION] < 0 else 1
    torque_turned = -1 if factors[TORQUE] < 0 else 1
    geared = abs(factors[TORQUE]) * torque.gear_ratio / motion.gear_ratio
    gains = {}
    for k, factor in enumerate((factors[0] * turned, factors[1] * turned, geared)):
        key = f"{QUANTITIES[k]}_gain"
        gains[key] = given = getattr(joints.settings[origins[k]], key)
        if not math.isclose(factor, 1):
            gains[key] = float(f"{factor * (given or defaults[k * len(joints) + channels[k]]):.9g}")
    sign, zero_rad = motion.sign * turned, motion.zero_rad
    if factors[POSITION] != 1 or mends.shift[j]:
        zero_rad = round(float(factors[POSITION] * zero_rad - mends.shift[j]), 7) + 0.0
    return replace(
        joints.settings[j],
        reads=joints.names[channels[POSITION]] if channels[POSITION] != j else None,
        torque_reads=joints.names[channels[TORQUE]] if channels[TORQUE] != channels[0] else None,
        gear_ratio=motion.gear_ratio,
        sign=sign,
        torque_sign=torque.sign * torque.torque_sign * torque_turned * sign,
        zero_rad=zero_rad,
        **gains,
    )


def _flat(value: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _flat(item, (*key, name))
    else:
        yield key, value


def _changes(before: Settings, after: Settings) -> dict[Key, Any]:
    """A key that must go has the value None."""
    names = dict.fromkeys([*before.joints, *after.joints], JointSettings())
    old, new = (dict(_flat(replace(s, joints=names | s.joints))) for s in (before, after))
    return {key: value for key, value in new.items() if value != old.get(key)}


def _toml(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_toml, value))}]"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").strip()


def _dotted(key: Key) -> str:
    return ".".join(
        part if re.fullmatch(r"[\w-]+", part, re.ASCII) else _toml(part) for part in key
    )


def _line(key: Key, value: Any) -> str:
    return f"# Remove {_dotted(key)}" if value is None else f"{_dotted(key)} = {_toml(value)}"


def with_fixes(findings: Sequence[Finding], before: Settings, after: Settings) -> list[Finding]:
    """No key is given twice, so the fixes together are one TOML document."""
    changes, fixed = _changes(before, after), {}
    for index, finding in sorted(enumerate(findings), key=lambda one: one[1].code is Code.SWAPPED):
        own = [
            key
            for key in changes
            if (
                key[-1] in KEYS.get(finding.code, ())
                and finding.joint == (key[1] if key[0] == "joints" else None)
            )
            or (finding.code is Code.SATURATED and key == ("limits", "peak_nm", finding.joint))
        ]
        fixed[index] = changed(finding, fix="\n".join(_line(key, changes.pop(key)) for key in own))
    return [fixed[index] for index in range(len(findings))]


def changed_lines(before: Settings, after: Settings) -> str:
    tables: dict[Key, list[str]] = {}
    for key, value in _changes(before, after).items():
        tables.setdefault(key[:-1], []).append(_line(key[-1:], value))
    return "\n\n".join("\n".join([f"[{_dotted(key)}]", *lines]) for key, lines in tables.items())


def as_toml(settings: Settings) -> str:
    tables = msgspec.to_builtins(settings)
    # These have a meaning even when they are empty.
    kept = {k: table for k, table in tables.items() if table or k in ("tool", "payload", "plc")}
    return tomli_w.dumps({"version": settings.version, **kept})
