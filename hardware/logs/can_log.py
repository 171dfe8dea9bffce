"""candump, ASC and BLF logs, through the decoder of the live bus."""

import io
from collections.abc import Iterator

import can

from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.files import PathLike
from torquewatch.hardware.can.decoder import FrameDecoder
from torquewatch.hardware.can.protocol import load_protocol
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.logs.log import Log
from torquewatch.records import Input, Notice, NoticeKind, Recording

# Other frames going on for this long after the last sample mean that a joint fell silent.
TRAILING_S = 0.5


class CanLog(Log):
    def __init__(self, path: PathLike, kind: str, joints: Joints, settings: Settings) -> None:
        self._decoder = FrameDecoder(load_protocol(settings.can, joints), joints)
        super().__init__(path)
        self.joint_count, self._kind = len(joints), kind

    def blocks(self, *, with_contact: bool = False) -> Iterator[Recording | Notice]:
        return self._in_blocks(self._inputs(), "Check can.protocol and the joints' nodes")

    def _inputs(self) -> Iterator[Input]:
        decoder, sampled_t, t = self._decoder, None, 0.0
        for frame in self._frames():
            decoder.feed(frame, t := frame.timestamp)
            while decoder.ready:
                item = decoder.ready.popleft()
                sampled_t = t if isinstance(item, bytes) else sampled_t
                yield item
        silent = decoder.assembler.silent_joints()
        if sampled_t is None and silent:
            raise InputError(self.name, silent.rstrip("."), "Check can.protocol and the nodes")
        if sampled_t is not None and t - sampled_t > TRAILING_S:
            yield Notice(NoticeKind.SILENCE, silent)

    def _frames(self) -> Iterator[can.Message]:
        text = io.TextIOWrapper(self._file, "utf-8-sig", errors="replace")
        rest = self._file if self._kind == "blf" else text
        try:
            if self._kind == "blf":
                yield from can.BLFReader(self._file)
            else:
                yield from (can.ASCReader if self._kind == "asc" else can.CanutilsLogReader)(text)
        except Exception as error:  # The readers let the errors of their parsers through.
            place = f"{self.name}, after frame {self._decoder.frames}"
            if rest.closed or rest.read(1) or not self._decoder.frames:
                raise InputError(place, f"it is damaged ({error})", "Mend or cut it") from error
            self.warnings.append(f"{place}: the rest is cut off or damaged, and was left out.")
