"""The slow report of a UFACTORY arm, which alone tells of its errors and its drives.

The layout is from xArm-Developer/ufactory_docs.
"""

import time
from collections import deque

from torquewatch.errors import HardwareError
from torquewatch.hardware.streams.tcp import TcpSource
from torquewatch.records import Input

PORT = 30001
REPORT_BYTES = range(133, 4097)
ENABLED_AT, ERROR_AT = 88, 89
# The errors of the stop button and the controller's stop inputs, which our own output may cause.
STOP_INPUTS = (1, 2, 3)
# A report comes every 0.2 s.
LOOK_S = 0.05


class SlowReport:
    """While it does not come, the drives count as on, and the last error stands."""

    def __init__(self, url: str, peer: tuple[str, int]) -> None:
        self.error, self.is_enabled = 0, True
        self.ready: deque[Input] = deque()
        self._source, self._looked_at = TcpSource(url, peer, self, ""), 0.0

    def look(self) -> None:
        if (now := time.monotonic()) - self._looked_at >= LOOK_S:
            self._looked_at = now
            # All that it ever hands on is the loss of its connection.
            if self._source.read(0.0):
                self.is_enabled = True

    def feed(self, buffer: bytearray) -> bool:
        if len(buffer) < REPORT_BYTES.start:
            return False
        if (size := int.from_bytes(buffer[:4])) not in REPORT_BYTES:
            raise HardwareError(f"it sent something that is not the report of port {PORT}")
        if len(buffer) < size:
            return False
        self.is_enabled = bool(buffer[ENABLED_AT])
        self.error = 0 if buffer[ERROR_AT] in STOP_INPUTS else buffer[ERROR_AT]
        del buffer[:size]
        return True

    def close(self) -> None:
        self._source.close()
