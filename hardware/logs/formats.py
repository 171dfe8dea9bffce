"""Opens a log by its content. Only the reader in use is imported."""

import re
from collections.abc import Callable
from pathlib import Path

from torquewatch.config.settings import Settings
from torquewatch.files import PathLike
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.logs.log import Log

MCAP_MAGIC = b"\x89MCAP"
CAN_FORMATS = {
    "blf": re.compile(rb"LOGG"),
    "candump": re.compile(rb"(\xef\xbb\xbf)?\s*\(\d+\.\d+\)\s"),
    "asc": re.compile(rb"(\xef\xbb\xbf)?\s*(date|base) ", re.IGNORECASE),
}


def open_log(path: PathLike, joints: Callable[[], Joints], settings: Settings) -> Log:
    """`joints` is called only for a log of CAN frames, which cannot be read without them."""
    start = _start_of(Path(path))
    if start.startswith(MCAP_MAGIC):
        from torquewatch.hardware.logs.mcap_reader import McapLog

        return McapLog(path)
    for name, pattern in CAN_FORMATS.items():
        if pattern.match(start):
            from torquewatch.hardware.logs.can_log import CanLog

            return CanLog(path, name, joints(), settings)
    from torquewatch.hardware.logs.plain import PlainLog

    return PlainLog(path)


def _start_of(path: Path) -> bytes:
    """A pipe cannot be looked into, so it is taken for a plain log."""
    try:
        if path.is_file():
            with path.open("rb") as file:
                return file.read(256)
    except OSError:
        pass  # The reader reports it.
    return b""
