"""The demo's buttons. They go straight to the simulated arm, and the watcher never sees them."""

import contextlib
import socket
from pathlib import Path
from typing import Literal

import msgspec
from fastapi import APIRouter, HTTPException

from torquewatch.api.http.common import Service, writing
from torquewatch.api.parts import Parts
from torquewatch.link import DEMO_SCENE, DEMO_SOCKET, DEMO_SWITCHES, socket_path

router = APIRouter(prefix="/v1/demo", tags=["demo"])


def switches(parts: Parts) -> dict[str, bool] | None:
    """The simulated arm keeps a file that says which are on."""
    if parts.info.demo_token is None:
        return None
    with contextlib.suppress(OSError, msgspec.DecodeError):
        text = (Path(parts.info.state_dir) / DEMO_SWITCHES).read_bytes()
        return msgspec.json.decode(text, type=dict[str, bool])
    return {}


def scene(parts: Parts) -> str | None:
    """It keeps another that says what its story is showing."""
    if parts.info.demo_token is not None:
        with contextlib.suppress(OSError):
            return (Path(parts.info.state_dir) / DEMO_SCENE).read_text() or None
    return None


@router.post("/{name}", status_code=204, **writing(404))
async def press_button(parts: Service, name: Literal["push", "payload", "cable", "snag"]) -> None:
    """Push the simulated arm, or switch its extra payload, its loose cable or its snag."""
    try:
        with (
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as sender,
            socket_path(Path(parts.info.state_dir), DEMO_SOCKET) as path,
        ):
            sender.sendto(name.encode(), path)
    except OSError as error:
        raise HTTPException(503, "The simulated arm is busy. Try again.") from error
