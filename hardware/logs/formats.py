"""Opens a log by its content. Only the reader in use is imported."""

import re
from collections.abc import Callable
from pathlib import Path

from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.files import PathLike
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.logs.log import Log

OWN_RECORDING = re.compile(rb"\x89MCAP.{0,100}torquewatch", re.DOTALL)
BAG_FORMATS = {"ros1": b"#ROSBAG", "mcap": b"\x89MCAP", "sqlite": b"SQLite format 3"}
CAN_FORMATS = {
    "blf": re.compile(rb"LOGG"),
    "candump": re.compile(rb"(\xef\xbb\xbf)?\s*\(\d+\.\d+\)\s"),
    "asc": re.compile(rb"(\xef\xbb\xbf)?\s*(date .*\s+)?base (hex|dec)", re.IGNORECASE),
}
PACKED = {b"PK\3\4": "a spreadsheet or a zip archive", b"\x1f\x8b": "packed with gzip"}


def open_log(
    path: PathLike, joints: Callable[[], Joints], settings: Settings, *, needs_torque: bool = True
) -> Log:
    """`joints` is called only for a log that goes by the joints' names or nodes."""
    given = Path(path)
    start = _start_of(given)
    if OWN_RECORDING.match(start):
        from torquewatch.hardware.logs.mcap_reader import McapLog

        return McapLog(path)
    if start.startswith(b"rosbag2_bagfile_information"):
        path = given = given.parent
    if given.is_dir() and not (given / "metadata.yaml").is_file():
        raise InputError(path, "this folder is no ROS 2 bag", "Name a log in it")
    bag = next((kind for kind, magic in BAG_FORMATS.items() if start.startswith(magic)), None)
    if bag or given.is_dir():
        from torquewatch.hardware.logs.bag import BagLog

        return BagLog(path, bag or "folder", joints(), settings.log.topic)
    for name, pattern in CAN_FORMATS.items():
        if pattern.match(start):
            from torquewatch.hardware.logs.can_log import CanLog

            return CanLog(path, name, joints(), settings)
    for magic, what in PACKED.items():
        if start.startswith(magic):
            raise InputError(path, f"it is {what}", "Unpack it, or save it as CSV")
    from torquewatch.hardware.logs.table.columns import Wanted
    from torquewatch.hardware.logs.table.reader import TableLog

    return TableLog(path, Wanted(settings.log, joints, needs_torque))


def _start_of(path: Path) -> bytes:
    """A pipe cannot be looked into, so it is taken for a table."""
    try:
        if path.is_file():
            with path.open("rb") as file:
                return file.read(256)
    except OSError:
        pass  # The reader reports it.
    return b""
