"""Elite's Real-Time Synchronisation Interface, which is RTDE under other names.

The names are from Elite-Robots/Elite_Robots_CS_SDK. Modes and status bits are numbered as UR's.
"""

from torquewatch.config.settings import Settings
from torquewatch.hardware.address import Address
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.streams.payload import OwnPayload, allow_own_payload
from torquewatch.hardware.streams.rtde import Dialect, open_dialect
from torquewatch.hardware.streams.rtde_program import ProgramOutputs
from torquewatch.hardware.streams.tcp import TcpSource

RTSI = Dialect(
    name="RTSI",
    version=1,
    recipe="timestamp,actual_joint_positions,actual_joint_speeds,{torque},"
    "robot_mode,safety_status,robot_status_bits",
    torque="actual_joint_torques",
    current="actual_joint_current",
    rate_hz=lambda _: 250,
    if_lacking="Update its software",
    if_no_signal="Update its software",
)
OUTPUTS = {"payload_kg": "payload_mass", "centre_m": "payload_cog"}


def open_source(address: Address, joints: Joints, settings: Settings) -> TcpSource:
    allow_own_payload(address)
    outputs = {option: OUTPUTS[option] for option in address.options}
    program = ProgramOutputs(outputs, OwnPayload.of(address, settings))
    return open_dialect(RTSI, address, joints, program)
