"""Opens stop outputs by their URLs. Only the drivers in use are imported."""

from collections.abc import Iterable
from dataclasses import dataclass

from torquewatch.config.settings import Settings
from torquewatch.hardware.address import Address
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.outputs import program
from torquewatch.hardware.outputs.background import Background
from torquewatch.hardware.outputs.backing import Backed, Backing, FailSafe
from torquewatch.hardware.outputs.output import StopOutput
from torquewatch.hardware.outputs.udp import UdpPermit

# These command the controller, which refuses them in local control.
PROGRAM_STOPS = ("ur-dashboard", "polyscope-x", "elite", "dobot")
# Quickest first, which is the order of writing.
SCHEMES = ("udp", "can", "can-stop", "gpio", "modbus", "xarm", *PROGRAM_STOPS)
# With these, a dead watcher is silence, and silence stops the arm.
FAIL_SAFE = ("udp", "can", "gpio")


@dataclass(frozen=True)
class OutputAddress(Address):
    """One of a run's outputs, among which some depend on the fail-safe ones."""

    backing: Backing


def parse_outputs(urls: Iterable[str]) -> list[Address]:
    addresses = [Address.parse(url, SCHEMES) for url in dict.fromkeys(urls)]
    if any(address.scheme in PROGRAM_STOPS for address in addresses):
        backing = Backing()
        addresses = [OutputAddress(**vars(address), backing=backing) for address in addresses]
    return sorted(addresses, key=lambda address: SCHEMES.index(address.scheme))


def open_output(address: Address, joints: Joints, settings: Settings) -> tuple[StopOutput, str]:
    """Return the output, and what to warn of."""
    output, warning = _open(address, joints, settings)
    if isinstance(address, OutputAddress) and address.scheme in (*FAIL_SAFE, *PROGRAM_STOPS):
        role = FailSafe if address.scheme in FAIL_SAFE else Backed
        output = role(output, address.url, address.backing)
    return output, warning


def _open(address: Address, joints: Joints, settings: Settings) -> tuple[StopOutput, str]:
    match address.scheme:
        case "udp":
            return UdpPermit(address), ""
        case "gpio":
            from torquewatch.hardware.outputs.gpio import GpioToggle

            return GpioToggle(address), ""
        case "modbus":
            from torquewatch.hardware.outputs import modbus

            return Background(modbus.ModbusCoil(address), modbus.PERIOD_S), ""
        case "ur-dashboard" | "elite" | "dobot":
            from torquewatch.hardware.outputs.dashboard import GREETING_S, Dashboard

            return _program_stop(Dashboard(address), address, GREETING_S), ""
        case "polyscope-x":
            from torquewatch.hardware.outputs.polyscope_x import RobotApi

            return _program_stop(RobotApi(address), address, 0.0), ""
        case "xarm":
            from torquewatch.hardware.outputs import xarm

            return Background(xarm.XarmStop(address), xarm.PERIOD_S, xarm.REPLY_S), ""
    from torquewatch.hardware.outputs.can_frames import PERIOD_S, CanPermit, StopFrames

    output = (CanPermit if address.scheme == "can" else StopFrames)(address, joints, settings)
    never_blocks = address.authority in ("socketcan", "virtual")
    return output if never_blocks else Background(output, PERIOD_S), output.warning


def _program_stop(controller: program.Controller, address: Address, opening_s: float) -> StopOutput:
    times_s = program.PERIOD_S, program.REPLY_S, opening_s, program.HALTING_S
    return Background(program.ProgramStop(controller, address), *times_s)
