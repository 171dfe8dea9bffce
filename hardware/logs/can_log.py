"""candump, ASC and BLF logs, through the decoder of the live bus."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import can

from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.files import PathLike
from torquewatch.hardware.address import Address
from torquewatch.hardware.can.decoder import FrameDecoder
from torquewatch.hardware.can.protocol import load_protocol
from torquewatch.hardware.joints import Joints, Wiring
from torquewatch.hardware.logs.flaws import Flaws
from torquewatch.hardware.logs.log import Log
from torquewatch.records import Input, Notice, NoticeKind, Recording

# Other frames going on for this long after the last sample mean that a joint fell silent.
TRAILING_S = 0.5
CANDUMP_LINE = re.compile(
    r"\(\d+\.\d+\) +\S+ +[0-9A-F]{3,8}#(R\d?|(#[0-9A-F])?([0-9A-F]{2})*)( [RT])?", re.I
)
# An ASC log has lines of many kinds. Those that hold frames must be plain, or they are skipped.
ASC_FRAME = re.compile(r".*\s[RT]x\s")


class CanLog(Log):
    def __init__(self, path: PathLike, kind: str, joints: Joints, settings: Settings) -> None:
        url = settings.source.url or ""
        named = Address.parse(url, ["can"]).options.get("protocol") if "can://" in url else None
        protocol = load_protocol(settings.can, joints, named)
        self._decoder, self._kind = FrameDecoder(protocol, joints), kind
        self.joint_count, self.default_gains = len(joints), protocol.default_gains
        super().__init__(path)

    def _open(self, path: Path) -> None:
        self._open_file(path)

    def _applied(self, joints: Joints) -> Wiring:
        return joints.wiring(self.default_gains, reordered=False)

    def _read(self, *, with_contact: bool) -> Iterator[Recording | Notice]:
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
                reader = can.ASCReader if self._kind == "asc" else can.CanutilsLogReader
                yield from reader(_SoundLines(text, self._kind, self._flaws))
        except Exception as error:  # The readers let the errors of their parsers through.
            place = f"{self.name}, after frame {self._decoder.frames}"
            if rest.closed or rest.read(1) or not self._decoder.frames:
                raise InputError(place, f"it is damaged ({error})", "Mend or cut it") from error
            self.warnings.append(f"{place}: the rest is cut off or damaged, and was left out.")


class _SoundLines(io.StringIO):
    """Keeps damaged lines from python-can, which would end at one or skip it without a word."""

    def __init__(self, text: io.TextIOWrapper, kind: str, flaws: Flaws) -> None:
        super().__init__()
        self._lines, self._kind, self._flaws = enumerate(text, 1), kind, flaws

    def __next__(self) -> str:  # type: ignore[override]
        for number, line in self._lines:
            if self._is_sound(line.strip()):
                return line
            if line.endswith("\n"):
                self._flaws.add_damage(f"line {number}", "it is no CAN frame")
            else:
                self._flaws.is_cut = True
        raise StopIteration

    def _is_sound(self, line: str) -> bool:
        if self._kind == "asc":
            is_plain = line.isascii() and line.expandtabs().isprintable()
            return is_plain or not ASC_FRAME.match(line)
        return not line or CANDUMP_LINE.fullmatch(line) is not None
