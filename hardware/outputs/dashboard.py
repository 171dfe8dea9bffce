"""The dashboard servers of Universal Robots, Elite and Dobot, which take commands as text."""

import re
import socket
from dataclasses import dataclass

from torquewatch.errors import HardwareError
from torquewatch.hardware.address import Address
from torquewatch.hardware.outputs.output import LocalControlError
from torquewatch.hardware.outputs.program import HALTING_S, PAUSE, REPLY_S, STOP

PORT = 29999
# As long as UR's own client waits.
GREETING_S = 10.0
MAX_REPLY_BYTES = 1024


@dataclass(frozen=True)
class Phrases:
    """One maker's words. Each reply is a pattern, which is matched at the start of what came.

    Attributes:
        greeting: None if the server sends none.
        commands: by action, the request and the reply that accepts it.
        control: a harmless request, and any reply that shows a server of this kind.
        local, idle: the reply in local control; a request, and its reply while no program runs.
        keeps_mode: a connection stays in the control mode that it was made in.
        advice: what to do if no such server answers.
    """

    greeting: str | None
    commands: dict[str, tuple[str, str]]
    control: tuple[str, str]
    local: str
    idle: tuple[str, str]
    advice: str
    local_means: str = "the robot is in local control"
    reply_ends: bytes = rb"\n\Z"
    keeps_mode: bool = True


# Older software does not know the question of control, and answers something else.
PHRASES = {
    # From UniversalRobots/Universal_Robots_Client_Library.
    "ur-dashboard": Phrases(
        greeting="Connected",
        commands={STOP: ("stop\n", "Stopped"), PAUSE: ("pause\n", "Pausing program")},
        control=("is in remote control\n", ""),
        local="(?i)false$",
        # Unlike programState, this knows of a script that was sent over the network.
        idle=("running\n", "(?i)Program running: false"),
        advice="Enable the dashboard server; on PolyScope X, which has none, use polyscope-x://",
    ),
    # From Elite-Robots/Elite_Robots_CS_SDK.
    "elite": Phrases(
        greeting="",
        commands={STOP: ("stop\n", "Stopping task"), PAUSE: ("pause\n", "Pausing task")},
        control=("remoteControl -s\n", ""),
        local="LOCAL$",
        idle=("task -r\n", "Task is not running"),
        advice="Check the controller's address",
    ),
    # From Dobot-Arm/TCP-IP-Protocol-6AXis-V4. A reply is "ERROR,{VALUES},REQUEST;", but a refusal
    # of the whole connection is bare text.
    "dobot": Phrases(
        greeting=None,
        commands={STOP: ("Stop()", "0,"), PAUSE: ("Pause()", "0,")},
        control=("RobotMode()", r"-?\d+,\{"),
        local=".*Not Tcp",
        # Starting, brakes open, off, disabled, idle, in alarm or paused.
        idle=("RobotMode()", r"0,\{([1-59]|10)\}"),
        advice="The port takes one client. If your own program needs it, remove this output",
        local_means="the controller is not in TCP/IP mode",
        reply_ends=rb";\s*\Z|Not Tcp|occupied",
        keeps_mode=False,
    ),
}


class Dashboard:
    def __init__(self, address: Address) -> None:
        self._phrases, self._peer = PHRASES[address.scheme], address.host_and_port(PORT)
        self._socket: socket.socket | None = None

    def check(self) -> None:
        request, known = self._phrases.control
        if not re.match(known, reply := self._ask(request, REPLY_S)):
            self.close()
            raise self._stranger(reply)

    def command(self, action: str) -> str | None:
        request, accepted = self._phrases.commands[action]
        reply = self._ask(request, HALTING_S)
        return None if re.match(accepted, reply) else repr(reply[:100])

    def is_idle(self) -> bool:
        request, idle = self._phrases.idle
        return bool(re.match(idle, self._ask(request, REPLY_S)))

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None

    def _ask(self, request: str, timeout_s: float) -> str:
        try:
            connection = self._socket or self._connect()
            connection.settimeout(timeout_s)
            connection.sendall(request.encode())
            reply = self._reply(connection)
        except OSError:
            self.close()
            raise
        if re.match(self._phrases.local, reply):
            if self._phrases.keeps_mode:
                self.close()
            raise LocalControlError(f"{self._phrases.local_means}, where it refuses a stop")
        return reply

    def _connect(self) -> socket.socket:
        try:
            self._socket = connection = socket.create_connection(self._peer, REPLY_S)
        except ConnectionRefusedError as error:
            raise HardwareError(f"the connection was refused. {self._phrases.advice}") from error
        if self._phrases.greeting is not None:
            connection.settimeout(GREETING_S)
            if not re.match(self._phrases.greeting, greeting := self._reply(connection)):
                raise self._stranger(greeting)
        return connection

    def _reply(self, connection: socket.socket) -> str:
        reply = b""
        while not re.search(self._phrases.reply_ends, reply):
            if not (more := connection.recv(MAX_REPLY_BYTES)) or len(reply) > MAX_REPLY_BYTES:
                raise HardwareError("it gave no whole answer")
            reply += more
        return reply.decode(errors="replace").strip()

    def _stranger(self, reply: str) -> HardwareError:
        return HardwareError(f"it answered {reply[:100]!r}. {self._phrases.advice}")
