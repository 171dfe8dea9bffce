"""Explains the wait when the kernel is not yet cached."""

from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

from torquewatch.terminal import tell


class _Listener(event.Listener):  # type: ignore[misc]
    told = False

    def on_start(self, _: object) -> None:
        if not self.told:
            tell("Compiling the monitor for this machine. This takes a while, and is done once.")
        self.told = True

    def on_end(self, _: object) -> None:
        """Numba requires this method."""


@contextmanager
def compile_notice() -> Iterator[None]:
    with event.install_listener("numba:compile", _Listener()):
        yield
