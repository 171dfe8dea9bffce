"""Runs `torquewatch.whatif`, and lets it go when it is idle."""

import asyncio
import contextlib
import sys
from typing import TypeVar

import msgspec

from torquewatch.api.preview.questions import NoAnswer, Proposal, Question, Replayed

IDLE_S = 30.0
# The first replay may have to compile the kernel, on a slow machine.
REPLAY_S = 300.0
MAX_LINE_BYTES = 1 << 24

Answer = TypeVar("Answer", Replayed, Proposal)


class Worker:
    """Hold `busy` to use it."""

    def __init__(self) -> None:
        self.busy = asyncio.Lock()
        self._process: asyncio.subprocess.Process | None = None
        self._dismissal: asyncio.TimerHandle | None = None

    async def ask(self, question: Question, expected: type[Answer]) -> Answer | NoAnswer:
        if self._dismissal:
            self._dismissal.cancel()
        try:
            line = await self._exchange(msgspec.json.encode(question))
            answer: Answer | NoAnswer = msgspec.json.decode(line, type=expected | NoAnswer)
        except (OSError, msgspec.DecodeError):
            self.dismiss()
            return NoAnswer("Its replay failed; the service's log may say why.")
        except BaseException:
            self.dismiss()  # Or its late answer would be taken for the next question's.
            raise
        self._dismissal = asyncio.get_running_loop().call_later(IDLE_S, self.dismiss)
        return answer

    def dismiss(self) -> None:
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
        self._process = None

    async def _exchange(self, line: bytes) -> bytes:
        process = self._process = self._process or await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "torquewatch.whatif"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            limit=MAX_LINE_BYTES,
        )
        assert process.stdin is not None
        assert process.stdout is not None
        process.stdin.write(line + b"\n")
        return await asyncio.wait_for(process.stdout.readline(), REPLAY_S)
