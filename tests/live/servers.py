"""Mock peers on loopback."""

import contextlib
import json
import re
import socket
import struct
import threading
import time
from http.client import parse_headers

import numpy as np


class Server:
    """Serves one client at a time, in a thread."""

    def __init__(self, port=0):
        self._listener = socket.create_server(("127.0.0.1", port))
        self.port = self._listener.getsockname()[1]
        self.client, self.accepting = None, True
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.hang_up()

    def hang_up(self):
        with contextlib.suppress(OSError, AttributeError):
            self.client.shutdown(socket.SHUT_RDWR)

    def send(self, data):
        with contextlib.suppress(OSError, AttributeError):
            self.client.sendall(data)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                with client, client.makefile("rb") as stream, contextlib.suppress(OSError):
                    if self.accepting:
                        self.converse(client, stream)
                self.client = None


class Socketcand(Server):
    """A CAN bus over TCP, which python-can speaks. Frames from the client go to `on_frame`."""

    def __init__(self, on_frame):
        self.on_frame = on_frame
        super().__init__()

    def converse(self, client, stream):
        for greeting in (b"< hi >", b"< ok >"):
            client.sendall(greeting)
            client.recv(100)
        client.sendall(b"< ok >")
        time.sleep(0.1)  # The client wants that answer in a packet of its own.
        self.client, text = client, b""
        while more := client.recv(4096):
            *whole, text = (text + more).split(b">")
            for frame_id, _, *data in (message.split()[2:] for message in whole):
                self.on_frame(int(frame_id, 16), bytes(int(byte, 16) for byte in data))

    def send_frames(self, t, frames):
        self.send("".join(f"< frame {i:03X} {t:.6f} {d.hex()} >" for i, d in frames).encode())

    def send_error(self, t, classes):
        self.send(f"< error {classes:03X} {t:.6f} >".encode())


class Rtde(Server):
    """The output side of a UR controller. `kinds` lists what its clients have sent."""

    protocol = 2

    def __init__(self, port=0, version=(5, 23)):
        self.runtime_state = 2
        self.version, self.kinds, self.recipe = version, [], []
        self.robot_mode, self.safety_mode, self.status_bits = 7, 1, 0b11
        self.types = {"timestamp": "DOUBLE", "robot_mode": "INT32", "safety_mode": "INT32"}
        self.types |= dict.fromkeys(["actual_q", "actual_qd", "actual_current"], "VECTOR6D")
        self.types["robot_status_bits"] = "UINT32"
        self.types |= {"payload": "DOUBLE", "payload_cog": "VECTOR3D", "runtime_state": "UINT32"}
        self.types |= {"output_int_register_24": "INT32", "output_double_register_24": "DOUBLE"}
        self.payload, self.payload_cog, self.registers = 0.0, (0.0, 0.0, 0.0), (0, 0.0)
        if version >= (5, 23):
            self.types["actual_current_as_torque"] = "VECTOR6D"
        super().__init__(port)

    def converse(self, client, stream):
        while len(header := stream.read(3)) == 3:
            size, kind = struct.unpack(">Hc", header)
            body, reply = stream.read(size - 3), b"\1"
            self.kinds.append(kind)
            if kind == b"V":
                reply = bytes([int.from_bytes(body) == self.protocol])
            elif kind == b"v":
                client.sendall(self.packet(b"M", b"\2hi\4mock\3"))
                reply = struct.pack(">4I", *self.version, 0, 0)
            elif kind == b"O":
                self.rate = struct.unpack(">d", body[:8])[0]
                self.recipe = [self.field(name) for name in body[8:].decode().strip(",").split(",")]
                reply += ",".join(
                    self.types.get(name, "NOT_FOUND") for name in self.recipe
                ).encode()
            client.sendall(self.packet(kind, reply))
            if kind == b"S":
                self.client = client

    def field(self, name):
        return name

    @staticmethod
    def packet(kind, body):
        return struct.pack(">Hc", 3 + len(body), kind) + body

    def send_sample(self, sample):
        fields = {
            "timestamp": struct.pack(">d", sample.t),
            "actual_q": struct.pack(">6d", *sample.q),
            "actual_qd": struct.pack(">6d", *sample.dq),
            "actual_current": struct.pack(">6d", *sample.tau / 10),
            "actual_current_as_torque": struct.pack(">6d", *sample.tau),
            "robot_mode": struct.pack(">i", self.robot_mode),
            "safety_mode": struct.pack(">i", self.safety_mode),
            "robot_status_bits": struct.pack(">I", self.status_bits),
            "runtime_state": struct.pack(">I", self.runtime_state),
            "payload": struct.pack(">d", self.payload),
            "payload_cog": struct.pack(">3d", *self.payload_cog),
            "output_int_register_24": struct.pack(">i", self.registers[0]),
            "output_double_register_24": struct.pack(">d", self.registers[1]),
        }
        if self.client:
            self.send(self.packet(b"U", b"\1" + b"".join(fields[name] for name in self.recipe)))


ELITE_NAMES = {
    "timestamp": "timestamp",
    "actual_joint_positions": "actual_q",
    "actual_joint_speeds": "actual_qd",
    "actual_joint_torques": "actual_current_as_torque",
    "actual_joint_current": "actual_current",
    "robot_mode": "robot_mode",
    "safety_status": "safety_mode",
    "robot_status_bits": "robot_status_bits",
    "payload_mass": "payload",
    "payload_cog": "payload_cog",
}


class Rtsi(Rtde):
    """The output side of an Elite controller, which knows none of UR's own names."""

    protocol = 1

    def field(self, name):
        return ELITE_NAMES.get(name)


class Dashboard(Server):
    """A UR's. It refuses to halt a program that does not run, and any command in `refuses`."""

    greeting = "Connected: Universal Robots Dashboard Server\n"

    def __init__(self, greeting_s=0.0, reply_s=0.0):
        self.commands, self.remote, self.greeting_s, self.reply_s = [], True, greeting_s, reply_s
        self.state, self.refuses, self.halting_s = "running", (), 0.0
        super().__init__()

    def converse(self, client, stream):
        self.client, self.was_remote = client, self.remote
        time.sleep(self.greeting_s)
        client.sendall(self.greeting.encode())
        for command in self.requests(stream):
            self.commands.append(command)
            time.sleep(self.reply_s)
            client.sendall(self.answer(command).encode())

    def requests(self, stream):
        return (line.decode().strip() for line in stream)

    def obeys(self, action):
        is_known = action in ("stop", "pause") and action not in self.refuses
        if not (is_known and self.remote and self.state == "running"):
            return False
        time.sleep(self.halting_s)
        self.state = {"stop": "stopped", "pause": "paused"}[action]
        return True

    def answer(self, command):
        if command == "is in remote control":
            return f"{str(self.remote).lower()}\n"
        if command == "running":
            return f"Program running: {str(self.state == 'running').lower()}\n"
        if not (self.remote and self.was_remote):
            return "Command is not allowed due to safety reasons\n"
        if self.obeys(command):
            return {"stop": "Stopped\n", "pause": "Pausing program\n"}[command]
        return f"Failed to execute: {command}\n"


class EliteDashboard(Dashboard):
    greeting = "Connected\r\n"

    def answer(self, command):
        if command == "remoteControl -s":
            return "REMOTE\r\n" if self.remote else "LOCAL\r\n"
        if command == "task -r":
            return f"Task is {'running' if self.state == 'running' else 'not running'}\r\n"
        if self.obeys(command):
            return {"stop": "Stopping task\r\n", "pause": "Pausing task\r\n"}[command]
        return f"Failed to execute: {command}\r\n"


class DobotDashboard(Dashboard):
    """No request or reply ends in a new line. `remote` stands for TCP/IP mode."""

    greeting = ""

    def requests(self, stream):
        return (data.decode() for data in iter(lambda: stream.read1(100), b""))

    def answer(self, command):
        if not self.remote:
            return "Control Mode Is Not Tcp\t"
        if command == "RobotMode()":
            mode = {"running": 7, "stopped": 5, "paused": 10}[self.state]
            return f"0,{{{mode}}},{command};"
        return f"{0 if self.obeys(command.removesuffix('()').lower()) else -1},{{}},{command};"


# Its fields in their order, so that the offsets are summed here and not copied from the source.
DOBOT_FEEDBACK = np.dtype(
    [
        *[
            (name, "<u8")
            for name in ["size", "inputs", "outputs", "mode", "time", "uptime", "test"]
        ],
        ("electrical", "<f8", 17),
        ("targets", "<f8", (5, 6)),
        *[(name, "<f8", 6) for name in ("q", "dq", "current")],
        ("tool_and_motors", "<f8", (9, 6)),
        ("ratios", "u1", 17),
        *[
            (name, "u1")
            for name in ["brakes", "enabled", "dragged", "running", "alarm", "jog", "model"]
        ],
        ("buttons", "u1", 6),
        ("collision", "u1"),
        ("skin_and_reserved", "u1", 65),
        ("vibration_and_command", "<u8", 2),
        ("torque", "<f8", 6),
        ("payload", "<f8", 4),
        ("rest", "u1", 240),
    ]
)


class DobotFeedback(Server):
    """Port 30004 of a Dobot's controller. Its currents are a tenth of its torques."""

    def __init__(self):
        self.fields, self.received = {"mode": 7, "enabled": 1, "brakes": 63, "running": 1}, b""
        super().__init__()

    def converse(self, client, stream):
        self.client = client
        while more := client.recv(100):
            self.received += more

    def packet(self, sample):
        packet = np.zeros((), DOBOT_FEEDBACK)
        fields = {"size": packet.nbytes, "test": 0x0123456789ABCDEF, "targets": 9}
        fields |= {"time": round(sample.t * 1000), "torque": sample.tau, "current": sample.tau / 10}
        fields |= {"q": np.degrees(sample.q), "dq": np.degrees(sample.dq)}
        for name, value in (fields | self.fields).items():
            packet[name] = value
        return packet.tobytes()

    def send_sample(self, sample):
        self.send(self.packet(sample))


class PolyscopeX(Server):
    """The Robot API. `mode` is None for software 10.11, and `moved` redirects every path."""

    def __init__(self):
        self.requests, self.mode, self.state = [], "REMOTE", "PLAYING"
        self.refuses, self.moved = (), None
        super().__init__()

    def converse(self, client, stream):
        method, path, _ = stream.readline().decode().split()
        headers = parse_headers(stream)
        body = stream.read(int(headers.get("content-length", 0)))
        if body:
            assert headers["content-type"] == "application/json"
            self.requests.append((method, json.loads(body)))
        status, reply = self.answer(method, path.removeprefix("/universal-robots/robot-api"))
        text = json.dumps(reply)
        head = f"Location: http://127.0.0.1:{self.port}{path}/\r\nContent-Length: {len(text)}"
        client.sendall(f"HTTP/1.1 {status} -\r\n{head}\r\n\r\n{text}".encode())

    def answer(self, method, path):
        if self.moved and not path.endswith("/"):
            return self.moved, {}
        match method, path.rstrip("/"):
            case "GET", "/system/v1/controlmode" if self.mode:
                return 200, {"mode": self.mode}
            case "GET", "/program/v1/state" if self.state:
                return 200, {"state": self.state}
            case "PUT", "/program/v1/state" if self.state:
                action = self.requests[-1][1]["action"]
                if self.mode == "LOCAL" or self.state != "PLAYING" or action in self.refuses:
                    return 403, {"message": "not now"}
                self.state = {"stop": "STOPPED", "pause": "PAUSED"}[action]
                return 200, {}
        return 404, {}


class XarmReports(Server):
    """Port 30000 of an xArm's controller. Its currents are a tenth of its torques."""

    def __init__(self, size=784):
        self.size, self.mode, self.state, self.received = size, 0, 1, b""
        super().__init__()

    def converse(self, client, stream):
        self.client = client
        while more := client.recv(100):
            self.received += more

    def report(self, sample):
        head = struct.pack(">IQB", self.size, round(sample.t * 1e6), self.mode << 4 | self.state)
        # Three planned vectors come first, and the acceleration follows the speed.
        unread = [9.0] * 7
        vectors = [unread] * 3 + [sample.q, sample.dq, unread, sample.tau / 10, sample.tau]
        body = b"".join(struct.pack("<7f", *[*vector, 0, 0][:7]) for vector in vectors)
        return (head.ljust(32, b"\0") + body).ljust(self.size, b"\0")

    def send_sample(self, sample):
        self.send(self.report(sample))


class XarmSlowReports(XarmReports):
    """Its port 30001."""

    def tell(self, enabled, error):
        head = struct.pack(">IBH", 145, self.state, 0) + struct.pack("<20f", *[9.0] * 20)
        self.send((head + bytes([0x55, enabled, error, 11])).ljust(145, b"\0"))


class XarmCommands(Server):
    """Port 502 of an xArm's controller. `requests` holds them without their transactions."""

    def __init__(self):
        self.requests, self.state, self.status, self.unasked = [], 1, 0, b""
        super().__init__()

    def converse(self, client, stream):
        self.client = client
        while len(head := stream.read(6)) == 6:
            register, *values = request = stream.read(int.from_bytes(head[4:]))
            self.requests.append(head[2:] + request)
            if register == 12 and not self.status & 0x08:
                (self.state,) = values
            reply = bytes([register, self.status, *[self.state] * (register == 13)])
            client.sendall(self.unasked + head[:4] + len(reply).to_bytes(2) + reply)


class Modbus(Server):
    """`answer` turns a request into its reply, which is normally its echo."""

    def __init__(self):
        self.requests, self.answer = [], lambda request: request
        super().__init__()

    def converse(self, client, stream):
        self.client = client
        while len(request := stream.read(12)) == 12:
            self.requests.append(request)
            client.sendall(self.answer(request))

    @property
    def coil(self):
        return bool(self.requests) and bool(re.search(rb"\xff\x00\Z", self.requests[-1]))
