"""`torquewatch record`."""

import math
import queue
import signal
import threading
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from torquewatch.cli.common import given_settings, named_robot, required
from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.files import check_new
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.logs.mcap_writer import McapWriter
from torquewatch.hardware.source import Source
from torquewatch.hardware.sources import open_source, source_setup
from torquewatch.loading import load_robot
from torquewatch.records import Input, NoticeKind
from torquewatch.terminal import show, tell

WAIT_S = 0.05
COMPLAINT_S = 2.0


def main(args: Namespace) -> int:
    settings = given_settings(args) or Settings()
    url = required(args.source or settings.source.url, "--source", "source.url")
    check_new(args.out)
    joints = Joints.of(load_robot(named_robot(args, settings), settings).joints, settings.joints)
    ending, inputs = threading.Event(), queue.SimpleQueue[Input | None]()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: ending.set())
    with closing(open_source(url, joints, settings)) as source, ThreadPoolExecutor(1) as pool:
        setup = source_setup(url, joints, settings)
        # In a thread, so that a slow disk does not make the source overflow.
        writing = pool.submit(_write, McapWriter(args.out, joints.names, setup), inputs)
        writing.add_done_callback(lambda _: ending.set())
        tell(f"Recording {url}. Nothing is watched meanwhile. End it with Ctrl-C.")
        try:
            samples, trouble = (
                _read(source, inputs, ending, args.seconds or math.inf),
                source.trouble(),
            )
        finally:
            inputs.put(None)
    if error := writing.exception():
        raise InputError(
            args.out, f"writing failed ({error})", "Free some space; what was written can be read"
        ) from error
    if not samples:
        Path(args.out).unlink()
        raise InputError(url, "no sample came", trouble.rstrip("."))
    show(f"Wrote {samples} samples to {args.out}.")
    return 0


def _read(
    source: Source,
    inputs: "queue.SimpleQueue[Input | None]",
    ending: threading.Event,
    seconds: float,
) -> int:
    samples, complaint = 0, ""
    heard_at = started_at = time.monotonic()
    while not ending.is_set() and time.monotonic() - started_at < seconds:
        item = source.read(WAIT_S)
        if isinstance(item, bytes):
            samples, heard_at, complaint = samples + 1, time.monotonic(), ""
            inputs.put(item)
        elif item is not None and (samples or item.kind is not NoticeKind.SOURCE_FAULT):
            inputs.put(item)
        if time.monotonic() - heard_at > COMPLAINT_S and complaint != source.trouble():
            tell(f"No data. {(complaint := source.trouble())}")
    return samples


def _write(writer: McapWriter, inputs: "queue.SimpleQueue[Input | None]") -> None:
    with closing(writer):
        while True:
            try:
                item = inputs.get(timeout=WAIT_S)
            except queue.Empty:
                writer.add([])
                continue
            if item is None:
                return
            writer.add([item])
