"""Text for people. Results go to standard output, and all else to standard error."""

import sys
import time
from collections.abc import Iterable, Sequence

QUIET_S = 1.0
# A log file gets a new line each time, so it gets fewer.
REDRAW_S, REPRINT_S = 0.2, 2.0


def printable(text: str) -> str:
    """Spell out control characters, so that a name in a user's file cannot steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def show(line: str = "") -> None:
    print(printable(line), flush=True)


def tell(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        tell(f"Warning: {warning}")


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> None:
    """`align` holds a < or > for each column."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, align, widths, strict=True)
        show("  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip())


class Progress:
    """Says how far a job has come, once it has turned out to be a long one."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._next_at = time.monotonic() + QUIET_S
        self._drawn = False

    def update(self, share: float) -> None:
        if time.monotonic() < self._next_at:
            return
        self._drawn = sys.stderr.isatty()
        line = f"{self._what} {share:.0%}" if share else f"{self._what}..."
        print(line, end="\r" if self._drawn else "\n", file=sys.stderr, flush=True)
        self._next_at = time.monotonic() + (REDRAW_S if self._drawn else REPRINT_S)

    def close(self) -> None:
        if self._drawn:
            print("\x1b[K", end="", file=sys.stderr, flush=True)
