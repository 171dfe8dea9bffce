"""From CAN frames to samples and notices, for a live bus and for a log alike."""

from typing import Any

import can
from cantools.database.errors import DecodeError

from torquewatch.hardware.can.bus_errors import BusErrors
from torquewatch.hardware.can.program import GuidingFlags, ProgramSignals
from torquewatch.hardware.can.protocol import CanProtocol
from torquewatch.hardware.can.routes import Routes, Watch
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.source import Assembler, DriveStates

DAMIAO_REQUEST_ID = 0x7FF
DAMIAO_REGISTER_ACCESS = (0x33, 0x55, 0xAA)


class FrameDecoder:
    def __init__(self, protocol: CanProtocol, joints: Joints) -> None:
        routes = Routes(protocol, joints)
        self._routes = routes.by_id
        self.assembler = Assembler(joints.names, has_velocity=routes.has_velocity)
        self.ready = self.assembler.ready
        self.frames = 0
        self._errors = BusErrors()
        self._drives = DriveStates(self.ready)
        watches = (watch for route in self._routes.values() for watch in route.watches)
        flags = [id(watch) for watch in watches if watch.role == "guiding"]
        self._guiding = GuidingFlags(flags, protocol.settings) if flags else None
        has_program = any(route.program for route in self._routes.values())
        self._program = ProgramSignals(protocol.settings) if has_program else None
        self._is_damiao = protocol.settings.protocol == "damiao"
        self._register_requests: dict[bytes, bytes] = {}

    def feed(self, frame: can.Message, t: float) -> None:
        self.frames += 1
        # This comes first, because an error frame's class bits look like an id.
        if frame.is_error_frame:
            if fault := self._errors.fault_of(frame, t):
                self.ready.append(fault)
            return
        if frame.is_remote_frame or (self._is_damiao and self._is_register_traffic(frame)):
            return
        route = self._routes.get((frame.arbitration_id, frame.is_extended_id))
        if route is None:
            return
        try:
            raw: Any = route.message.decode_simple(bytes(frame.data), False, False)
        except (DecodeError, ValueError):
            return  # Too short: its joints grow old, as if it had been lost.
        for watch in route.watches:
            if watch.signal.name in raw:
                self._note(watch, raw[watch.signal.name], t)
        if self._guiding:
            self._drives.set_guided(self._guiding.all_hold(t))
        if self._program:
            for key, signal in route.program.items():
                if signal.name in raw:
                    self._program.hear(key, signal, raw[signal.name], t)
        slots, values = 0, self.assembler.values
        for name, slot, factor, offset in route.values:
            if name in raw:
                values[slot] = factor * raw[name] + offset
                slots |= 1 << slot
        if slots:
            waiting = len(self.ready)
            self.assembler.mark(slots, t)
            if len(self.ready) > waiting and isinstance(self.ready[-1], bytes):
                for notice in self._program.changes(t) if self._program else ():
                    self.ready.insert(-1, notice)

    def trouble(self) -> str:
        quiet = "No frame of this protocol arrives. Check the cable, the bit rate and the nodes."
        return self.assembler.silent_joints() or quiet

    def _note(self, watch: Watch, raw: int, t: float) -> None:
        flag, signal = watch.flag, watch.signal
        value = raw & flag.mask
        holds = value in flag.values if flag.values else value != 0
        if watch.role == "enabled":
            self._drives.set_enabled(id(watch), holds)
        elif watch.role == "guiding" and self._guiding:
            self._guiding.hear(id(watch), holds, t)
        elif watch.ends:
            if holds:
                self._drives.set_fault(id(watch.ends), None)
        elif holds:
            named = signal.choices and signal.choices.get(raw)
            meaning = named or ("set" if signal.length == 1 else hex(raw))
            self._drives.set_fault(id(watch), f"Its {signal.name} is {meaning}.", watch.joint)
        else:
            self._drives.set_fault(id(watch), None)

    def _is_register_traffic(self, frame: can.Message) -> bool:
        """A register's reply shares the id of the state, and only its request tells them apart."""
        motor, access = bytes(frame.data[:2]), bytes(frame.data[2:3])
        if frame.arbitration_id == DAMIAO_REQUEST_ID:
            if access and access[0] in DAMIAO_REGISTER_ACCESS:
                self._register_requests[motor] = access
            return True
        if self._register_requests.get(motor) == access:
            del self._register_requests[motor]
            return True
        return False
