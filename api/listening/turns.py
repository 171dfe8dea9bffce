"""Lets requests run one after another, with a pass of the event loop between them.

A hundred requests that are ready at once would otherwise all run before the loop looks at its
sockets again, and a stop would wait for that at each of its steps.
"""

import asyncio
from collections.abc import Callable


class Turns:
    """A turn ends by itself after `longest_s`, so that one slow request blocks no other."""

    def __init__(self, longest_s: float) -> None:
        self._longest_s, self._lock = longest_s, asyncio.Lock()

    async def take(self) -> Callable[[], None]:
        """Wait for a turn, and return what ends it. That may be called more than once."""
        await self._lock.acquire()
        loop = asyncio.get_running_loop()

        def end() -> None:
            if not timer.cancelled():
                timer.cancel()
                loop.call_soon(self._lock.release)

        timer = loop.call_later(self._longest_s, end)
        return end
