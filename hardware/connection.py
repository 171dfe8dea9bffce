"""A connection that is made, and made again, off the watcher's loop."""

import contextlib
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

Link = TypeVar("Link")

RETRY_S = 0.3


class Connection(Generic[Link]):
    """`link` is None while there is no connection, and `problem` then says why."""

    def __init__(self, connect: Callable[[], Link], disconnect: Callable[[Link], object]) -> None:
        self.link: Link | None = None
        self.problem = "still connecting"
        self.tried = threading.Event()
        self._connect, self._disconnect = connect, disconnect
        self._dropped, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._maintain, name="connection", daemon=True)
        self._thread.start()

    def drop(self, problem: str) -> None:
        if self.link is not None:
            self.link, self.problem = None, problem
            self._dropped.set()

    def close(self) -> None:
        self._closing.set()
        self._dropped.set()
        self._thread.join(RETRY_S)

    def _maintain(self) -> None:
        while not self._closing.is_set():
            try:
                link = self._connect()
            except Exception as error:  # Each driver has errors of its own, and all mean this.
                self.problem = str(error) or type(error).__name__
                self.tried.set()
            else:
                self.link = link
                self.tried.set()
                self._dropped.wait()
                self._dropped.clear()
                self.link = None
                with contextlib.suppress(Exception):
                    self._disconnect(link)
            self._closing.wait(RETRY_S)
