"""Opens a log by its content. Only the reader in use is imported."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeAlias

import webencodings
from numpy.typing import ArrayLike

from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.files import PathLike
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.logs.bag_parts import kind_of
from torquewatch.hardware.logs.log import Log
from torquewatch.hardware.logs.table import lerobot

# A file, or arrays by the names t, q, dq and tau.
LogLike: TypeAlias = PathLike | Mapping[str, ArrayLike]

OWN_RECORDING = re.compile(rb"\x89MCAP.{0,100}torquewatch", re.DOTALL)
BAG_FORMATS = {"ros1": b"#ROSBAG", "mcap": b"\x89MCAP", "sqlite": b"SQLite format 3"}
ARRAY_FORMATS = {
    "parquet": re.compile(rb"PAR1"),
    "numpy": re.compile(rb"\x93NUMPY|PK\x03\x04.{26}[^\0]{1,200}?\.npy", re.DOTALL),
    "hdf5": re.compile(rb"(.{512})?\x89HDF\r\n", re.DOTALL),
    "matlab": re.compile(rb".{124}(\x00\x01IM|\x01\x00MI)", re.DOTALL),
}
SHOWN_FRAME = r"\S+ +([RT]X +\S +\S +)?[0-9A-F]{3,8} +\[\d+\]"
CAN_FORMATS = {
    # A capture of the screen may begin with the prompt and the command.
    "candump": re.compile(
        r"(.*\n){0,3}\s*\([-\d: ]+\.\d+\)\s+(\S+\s+[0-9A-Fa-f]+#|" + SHOWN_FRAME + ")"
    ),
    "asc": re.compile(r"\s*(date .*\s+)?base (hex|dec)", re.IGNORECASE),
}
UNTIMED_CANDUMP = re.compile(r"(.*\n){0,3}\s*" + SHOWN_FRAME)
ZIP = b"PK\3\4"
PACKED = {
    b"\xd0\xcf\x11\xe0": "an old or a locked workbook",
    b"\x1f\x8b": "packed with gzip",
    b"\x28\xb5\x2f\xfd": "packed with Zstandard",
}
START_BYTES = 1 << 16


def open_log(
    given: LogLike,
    joints: Callable[[], Joints],
    settings: Settings,
    *,
    needs_torque: bool = True,
    arrays_name: str = "arrays",
) -> Log:
    """`joints` is called only for a log that goes by the joints' names or nodes."""
    if isinstance(given, Mapping):
        from torquewatch.hardware.logs.table.arrays import GivenArrays
        from torquewatch.hardware.logs.table.columns import Wanted

        log: Log = GivenArrays(given, arrays_name, Wanted(settings.log, joints, needs_torque))
    else:
        log = _open_by_content(given, joints, settings, needs_torque)
    log.profiles = settings.profiles or log.profiles
    return log


def _open_by_content(
    path: PathLike, joints: Callable[[], Joints], settings: Settings, needs_torque: bool
) -> Log:
    given = Path(path)
    start = _start_of(given)
    if OWN_RECORDING.match(start):
        from torquewatch.hardware.logs.mcap_reader import McapLog

        return McapLog(path)
    if start.startswith(b"rosbag2_bagfile_information") and given.name == "metadata.yaml":
        path = given = given.parent
    is_data_set = given.is_dir() and (given / lerobot.INFO).is_file()
    bag = next((kind for kind, magic in BAG_FORMATS.items() if start.startswith(magic)), None)
    bag = bag or (kind_of(given) if given.suffix == ".zstd" else None)
    if bag or (given.is_dir() and not is_data_set):
        from torquewatch.hardware.logs.bag import BagLog

        return BagLog(path, bag or "folder", joints(), settings.log.topic)
    from torquewatch.hardware.logs.table.columns import Wanted

    wanted = Wanted(settings.log, joints, needs_torque)
    for name, pattern in ARRAY_FORMATS.items():
        if pattern.match(start) or (is_data_set and name == "parquet"):
            from torquewatch.hardware.logs.table.arrays import ArrayLog

            return ArrayLog(path, name, wanted)
    if start.startswith(ZIP):
        from torquewatch.hardware.logs.table.workbook import WorkbookLog

        return WorkbookLog(path, wanted)
    for magic, what in PACKED.items():
        if start.startswith(magic):
            raise InputError(path, f"it is {what}", "Unpack it, or save it as .xlsx or CSV")
    text, _ = webencodings.decode(start, "utf-8")
    bus = next((name for name, pattern in CAN_FORMATS.items() if pattern.match(text)), None)
    if bus or start.startswith(b"LOGG"):
        from torquewatch.hardware.logs.can_log import CanLog

        return CanLog(path, bus or "blf", joints(), settings)
    if UNTIMED_CANDUMP.match(text):
        raise InputError(path, "its CAN frames have no times", "Record with `candump -l`")
    from torquewatch.hardware.logs.echo import EchoLog, is_echo
    from torquewatch.hardware.logs.table.reader import TableLog

    if needs_torque and is_echo(text, settings.log):
        return EchoLog(path, joints(), text)
    return TableLog(path, wanted)


def _start_of(path: Path) -> bytes:
    """A pipe cannot be looked into, so it is taken for a table."""
    try:
        if path.is_file():
            with path.open("rb") as file:
                return file.read(START_BYTES)
    except OSError:
        pass  # The reader reports it.
    return b""
