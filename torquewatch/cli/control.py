"""The commands that speak to a running watcher."""

import contextlib
import re
import socket
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from torquewatch.api.recording.history import CHECKSUM, History
from torquewatch.cli.common import given_settings, state_dir
from torquewatch.cli.shift import bound_lines, shift_lines, status_lines
from torquewatch.config.adjustments import ADJUSTING, NOT_STORED, STORING_S
from torquewatch.config.calibration import Calibration, load_calibration
from torquewatch.config.learning import CHECKING_S
from torquewatch.errors import InputError
from torquewatch.link import (
    CONTROL_SOCKET,
    REPORT_SOCKET,
    Answer,
    Command,
    ServiceReport,
    Status,
    calibration_notice,
    socket_path,
)
from torquewatch.records import Notice, NoticeKind, State
from torquewatch.terminal import show, show_table

REFUSED = 1
ANSWER_S = 2.0
# The watcher or its service may be starting, or starting again.
PATIENCE_S = 5.0
HALT_PATIENCE_S = 12.0
# A cause that a command has removed takes a moment to clear.
CLEARING_S = 0.5
NO_SHIFT = "The run cannot be summed up now, as its events cannot be read."

Reply = TypeVar("Reply")


def main(args: Namespace) -> int:
    folder = state_dir(args, given_settings(args))
    commands = {
        "status": _status,
        "stop": _stop,
        "reset": _reset,
        "recover": _recover,
        "test-stop": _test_stop,
        "use": _use,
    }
    return commands[args.command](args, folder)


def status_of(folder: Path) -> Status:
    return patiently(folder, lambda: exchange(folder, CONTROL_SOCKET, Command(), Answer)).status


def report_of(folder: Path, patience_s: float = PATIENCE_S) -> ServiceReport:
    return patiently(
        folder, lambda: exchange(folder, REPORT_SOCKET, None, ServiceReport), patience_s
    )


def patiently(folder: Path, ask: Callable[[], Reply], patience_s: float = PATIENCE_S) -> Reply:
    deadline = time.monotonic() + patience_s
    while True:
        try:
            return ask()
        except (OSError, msgspec.DecodeError) as error:
            if time.monotonic() > deadline or not folder.is_dir():
                raise InputError(
                    folder,
                    f"no watcher answers there ({getattr(error, 'strerror', None) or error})",
                    "Give the --state-dir of a running `torquewatch run`, "
                    "as its user or one of its group",
                ) from error
        time.sleep(0.05)


def exchange(
    folder: Path, name: str, command: object, reply: type[Reply], wait_s: float = ANSWER_S
) -> Reply:
    with socket.socket(socket.AF_UNIX) as connection, socket_path(folder, name) as path:
        connection.settimeout(wait_s)
        connection.connect(path)
        if command:
            connection.sendall(msgspec.json.encode(command) + b"\n")
        with connection.makefile("rb") as stream:
            return msgspec.json.decode(stream.readline(), type=reply)


def _command(folder: Path, notice: Notice, stop: str | None, success: str) -> int:
    """It is never sent again, since it may have been obeyed."""
    command = Command(notice, stop)
    wait_s = ANSWER_S + STORING_S * (notice.kind in ADJUSTING)
    wait_s += CHECKING_S * (notice.kind is NoticeKind.CALIBRATION)
    answer = patiently(folder, lambda: exchange(folder, CONTROL_SOCKET, command, Answer, wait_s), 0)
    if answer.refusal == NOT_STORED:
        show(f"{NOT_STORED} Check the state folder's free space and permissions.")
    else:
        show(f"Refused. {answer.refusal}" if answer.refusal else success)
    return REFUSED if answer.refusal else 0


def _latest_stop(args: Namespace, folder: Path) -> str:
    """Before the first stop there is no token, and the empty one stands for that."""
    status = status_of(folder)
    return args.stop or status.stop or ""


def _status(args: Namespace, folder: Path) -> int:
    if args.json:
        report = report_of(folder)
        print(msgspec.json.encode(report.status | {"shift": report.shift}).decode())
        return 0 if report.status["state"] == State.WATCHING else REFUSED
    try:
        status = status_of(folder)
    except InputError:
        report_of(folder)
        show("unknown: the watcher is silent")
        return REFUSED
    for line in status_lines(status):
        show(line)
    with contextlib.suppress(InputError):
        report = report_of(folder, patience_s=0.0)
        for warning in report.status["warnings"]:
            show(f"Warning: {warning['message']}")
        for line in shift_lines(report.shift) if report.shift else [NO_SHIFT]:
            show(line)
        show(f"Kernel: {report.status['kernel_digest'][:12]}")
        if report.address:
            show(report.address)
    return 0 if status.state is State.WATCHING else REFUSED


def _stop(_: Namespace, folder: Path) -> int:
    return _command(folder, Notice(NoticeKind.MANUAL_STOP), None, "The permit is withdrawn.")


def _reset(args: Namespace, folder: Path) -> int:
    stop = _latest_stop(args, folder)
    for wanted, kind, success in (
        (args.accept_clock, NoticeKind.ACCEPT_CLOCK, "The samples' clock is accepted."),
        (args.adopt_payload, NoticeKind.ADOPT_PAYLOAD, "The payload is adopted."),
    ):
        if wanted:
            if _command(folder, Notice(kind), stop, success):
                return REFUSED
            time.sleep(CLEARING_S)
    return _command(folder, Notice(NoticeKind.RESET), stop, "The latch is clear.")


def _recover(args: Namespace, folder: Path) -> int:
    return _command(
        folder,
        Notice(NoticeKind.RECOVER, seconds=args.seconds),
        _latest_stop(args, folder),
        f"The arm may move slowly for {args.seconds:g} s, and collisions do not stop it meanwhile. "
        "Too much speed, or more load than now, ends the permit.",
    )


def _use(args: Namespace, folder: Path) -> int:
    if args.list:
        return _list_calibrations(folder)
    calibration = None if args.previous else _chosen(args.file, folder)
    notice, status = calibration_notice(calibration, args.file), status_of(folder)
    checksum = calibration.checksum if calibration else status.calibration.previous
    next_step = "" if status.shadow else " Reset to go on."
    if _command(folder, notice, None, f"The calibration {checksum} is in force.{next_step}"):
        return REFUSED
    for line in bound_lines(status_of(folder).calibration, calibration):
        show(line)
    return 0


def _chosen(name: str, folder: Path) -> Calibration:
    is_checksum = re.fullmatch(CHECKSUM, name) and not Path(name).exists()
    return History(folder).load(name) if is_checksum else load_calibration(name)


def _list_calibrations(folder: Path) -> int:
    status = status_of(folder)
    rows = [
        [
            one.checksum,
            "in force"
            if one.checksum == status.calibration.checksum
            else f"{one.last_used.astimezone():%Y-%m-%d %H:%M}",
            f"{one.push_n:.0f}",
            f"{one.squeeze_n:.0f}",
            str(one.stations),
            ", ".join(f"{force_n:.0f}" for force_n in one.taught_n) or "none",
            "not ready" if one.not_ready else "",
        ]
        for one in History(folder).listed(status.adjustments.model_hash)
    ]
    header = ["Checksum", "Last used", "Push [N]", "Squeeze [N]", "Stations", "Taught [N]", ""]
    show_table(header, rows, "<<>>><<")
    return 0


def _test_stop(_: Namespace, folder: Path) -> int:
    status_of(folder)
    if _command(folder, Notice(NoticeKind.TEST_STOP), None, "The permit is withdrawn."):
        return REFUSED
    deadline = time.monotonic() + HALT_PATIENCE_S
    while time.monotonic() < deadline and not (status := status_of(folder)).failed_to_halt:
        if status.cause and (halt_s := status.cause.halt_s) is not None:
            show(f"Passed: the arm halted in {halt_s * 1000:.0f} ms. Reset to go on.")
            return 0
        time.sleep(0.02)
    show("FAILED: the arm was not seen to halt in time. Check what obeys the stop outputs.")
    return REFUSED
