"""Asks `torquewatch.whatif` in a helper process, and lets that go when it is idle."""

import asyncio
from typing import TypeVar

from torquewatch.api.preview.questions import NoAnswer, Proposal, Question, Replayed
from torquewatch.footprint import Helper

IDLE_S = 30.0
# The first replay may have to compile the kernel, on a slow machine.
REPLAY_S = 300.0
LOWEST_PRIORITY = 19

Answer = TypeVar("Answer", Replayed, Proposal)


class Worker:
    """Hold `busy` to use it."""

    def __init__(self) -> None:
        self.busy = asyncio.Lock()
        self._helper: Helper | None = None
        self._dismissal: asyncio.TimerHandle | None = None

    async def ask(self, question: Question, expected: type[Answer]) -> Answer | NoAnswer:
        if self._dismissal:
            self._dismissal.cancel()
        try:
            self._helper = self._helper or Helper("torquewatch.whatif:answer", LOWEST_PRIORITY)
            async with asyncio.timeout(REPLAY_S):
                answer: Answer | NoAnswer = await asyncio.to_thread(self._helper.call, question)
        except OSError:
            self.dismiss()
            return NoAnswer("Its replay failed; the service's log may say why.")
        except BaseException:
            self.dismiss()  # Or its late answer would be taken for the next question's.
            raise
        self._dismissal = asyncio.get_running_loop().call_later(IDLE_S, self.dismiss)
        return answer

    def dismiss(self) -> None:
        if self._helper:
            self._helper.kill()
        self._helper = None
