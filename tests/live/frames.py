"""What each maker's device sends for a sample, packed by hand so that the DBC files are checked."""

import math
import struct

from torquewatch.hardware.sim.can_arm import joint_frames

PIPER_NM_PER_A = (4.725,) * 3 + (0.95844,) * 3
DAMIAO_RANGES = ((45, 54),) * 2 + ((10, 28),) * 2 + ((30, 10),) * 3
GEAR, NM_PER_A, RAD_PER_COUNT, RATED_NM = 9, 0.2, 1e-5, 6.0


def piper(sample):
    angles = [round(math.degrees(q) * 1000) for q in sample.q]
    for k in range(3):
        yield 0x2A5 + k, struct.pack(">ii", *angles[2 * k : 2 * k + 2])
    for j, (dq, tau) in enumerate(zip(sample.dq, sample.tau, strict=True)):
        yield (
            0x251 + j,
            struct.pack(">hhi", round(dq * 1000), round(tau / PIPER_NM_PER_A[j] * 1000), 0),
        )
    yield 0x261 + round(sample.t * 250) % 6, bytes.fromhex("00F0002328400000")


def damiao(sample):
    def counts(value, limit, bits):
        return round((max(-limit, min(value, limit)) + limit) / (2 * limit) * (2**bits - 1))

    for j, (q, dq, tau) in enumerate(zip(*sample[1:], strict=True)):
        speed, torque = DAMIAO_RANGES[j]
        packed = counts(q, 12.5, 16) << 24 | counts(dq, speed, 12) << 12 | counts(tau, torque, 12)
        yield 0x11 + j, bytes([0x11 + j]) + packed.to_bytes(5) + bytes([40, 35])


def odrive(sample):
    for node, (q, dq, tau) in enumerate(zip(*sample[1:], strict=True), 1):
        yield node << 5 | 0x09, struct.pack("<ff", q * GEAR / math.tau, dq * GEAR / math.tau)
        yield node << 5 | 0x14, struct.pack("<ff", 0, tau / GEAR / NM_PER_A)
        if round(sample.t * 250) % 25 == 0:
            yield node << 5 | 0x01, struct.pack("<IBBBB", 0, 8, 0, 0, 0)


def canopen(sample):
    for node, (q, _, tau) in enumerate(zip(*sample[1:], strict=True), 1):
        counts, permille = round(q * GEAR / RAD_PER_COUNT), round(tau / GEAR / RATED_NM * 1000)
        yield 0x180 + node, struct.pack("<Hih", 0x0237, counts, permille)


def dbc(sample):
    return [(frame.arbitration_id, bytes(frame.data)) for frame in joint_frames(sample)]


FRAMES = {"piper": piper, "damiao": damiao, "odrive": odrive, "canopen": canopen, "dbc": dbc}


def settings_for(protocol, joints, demo_dbc):
    """The TOML that reads those frames."""
    can, each = {
        "piper": ("", None),
        "damiao": ("", ""),
        "odrive": ("", f"gear_ratio = {GEAR}, torque_gain = {NM_PER_A}"),
        "canopen": (
            "pdos = [{ id = 0x180, objects = [0x60410010, 0x60640020, 0x60770010] }]",
            f"gear_ratio = {GEAR}, position_gain = {RAD_PER_COUNT}, torque_gain = {RATED_NM}",
        ),
        "dbc": (
            f'dbc = "{demo_dbc}"\nid_step = 1\n'
            'position = "Position"\nvelocity = "Velocity"\ntorque = "Torque"',
            "",
        ),
    }[protocol]
    rows = [
        f"{name} = {{ {f'torque_gain = {PIPER_NM_PER_A[j]}' if each is None else each} }}"
        for j, name in enumerate(joints)
    ]
    return "\n".join(["[can]", f'protocol = "{protocol}"', can, "[joints]", *rows, ""])
