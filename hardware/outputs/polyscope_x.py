"""The Robot API of Universal Robots' PolyScope X, as far as it stops a program.

It uses the standard library's client, which keeps the watcher small.
"""

import contextlib
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

import msgspec

from torquewatch.errors import HardwareError
from torquewatch.hardware.address import Address
from torquewatch.hardware.outputs.output import LocalControlError
from torquewatch.hardware.outputs.program import HALTING_S, REPLY_S

PORT = 80
MAX_REPLY_BYTES = 4096
PROGRAM_STATE = "/universal-robots/robot-api/program/v1/state"
CONTROL_MODE = "/universal-robots/robot-api/system/v1/controlmode"
# Paths have moved between versions. With another kind of redirect a stop would become a GET.
REDIRECTS = (HTTPStatus.TEMPORARY_REDIRECT, HTTPStatus.PERMANENT_REDIRECT)


class Reply(msgspec.Struct):
    state: str = ""
    mode: str = ""


class RobotApi:
    def __init__(self, address: Address) -> None:
        self._peer = address.host_and_port(PORT)

    def check(self) -> None:
        status, body = self._request("GET", CONTROL_MODE)
        if status == HTTPStatus.NOT_FOUND:
            # Software 10.11 does not know the question, but it shows that the API is there.
            _parsed(*self._request("GET", PROGRAM_STATE))
        elif _parsed(status, body).mode != "REMOTE":
            raise LocalControlError("the robot is in local control, where it refuses a stop")

    def command(self, action: str) -> str | None:
        status, body = self._request("PUT", PROGRAM_STATE, msgspec.json.encode({"action": action}))
        return None if status // 100 == 2 else _described(status, body)

    def is_idle(self) -> bool:
        return _parsed(*self._request("GET", PROGRAM_STATE)).state in ("STOPPED", "PAUSED")

    def close(self) -> None:
        """Each request has its own connection, so that a stop never meets a stale one."""

    def _request(self, method: str, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        timeout_s = HALTING_S if body else REPLY_S
        try:
            for _ in range(2):
                with contextlib.closing(HTTPConnection(*self._peer, timeout_s)) as connection:
                    connection.request(method, path, body, {"Content-Type": "application/json"})
                    with connection.getresponse() as reply:
                        answer = reply.status, reply.read(MAX_REPLY_BYTES)
                if reply.status not in REDIRECTS:
                    break
                # Only the path is taken, so nothing ever goes to another host.
                path = urlsplit(reply.getheader("Location", "")).path
        except (HTTPException, ValueError) as error:
            raise HardwareError(f"it does not answer in HTTP ({str(error)[:100]!r})") from error
        return answer


def _parsed(status: int, body: bytes) -> Reply:
    with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        reply = msgspec.json.decode(body, type=Reply)
        if status == HTTPStatus.OK and (reply.state or reply.mode):
            return reply
    raise HardwareError(
        f"it answered {_described(status, body)}. The Robot API needs PolyScope X 10.11 or newer"
    )


def _described(status: int, body: bytes) -> str:
    return f"{status} {body[:100].decode(errors='replace')!r}"
