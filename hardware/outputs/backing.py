"""Lets an arm be jogged from its pendant, for as long as a fail-safe output can stop it there."""

import threading

from torquewatch.hardware.outputs.output import Decision, LocalControlError, StopOutput
from torquewatch.terminal import warn


class Backing:
    """What one run's outputs share.

    Attributes:
        working: the URLs of the fail-safe outputs whose last write went through.
    """

    def __init__(self) -> None:
        self.working: set[str] = set()


class FailSafe:
    def __init__(self, output: StopOutput, url: str, backing: Backing) -> None:
        self._write, self.close = output.write, output.close
        self._url, self._working = url, backing.working

    def write(self, decision: Decision) -> None:
        self._working.discard(self._url)
        self._write(decision)
        self._working.add(self._url)


class Backed:
    """It is written after the fail-safe outputs, so it fails in the same cycle as the last one."""

    def __init__(self, output: StopOutput, url: str, backing: Backing) -> None:
        self._write, self.close = output.write, output.close
        self._url, self._working, self._is_local = url, backing.working, False

    def write(self, decision: Decision) -> None:
        try:
            self._write(decision)
        except LocalControlError as error:
            if not self._working:
                remedy = "To work in that mode, add a fail-safe output"
                raise LocalControlError(f"{error}. {remedy}") from error
            if not self._is_local:
                self._is_local = True
                text = f"{self._url}: {error}. Meanwhile only the fail-safe outputs stop the arm."
                # From a thread, since a terminal or a journal may block.
                threading.Thread(target=warn, args=([text],), daemon=True).start()
        else:
            self._is_local = False
