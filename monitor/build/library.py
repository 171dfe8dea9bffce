"""The compiled kernel. Its file is named after its source, so a stale one is never found."""

import ctypes
import functools
import runpy
import struct
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np

from torquewatch import records
from torquewatch.digests import sha256_of
from torquewatch.errors import InputError
from torquewatch.monitor.kernel.state import FIELDS, KernelState, Setup
from torquewatch.monitor.permit.latch import STOPPED
from torquewatch.records import Array

MONITOR = Path(__file__).resolve().parents[1]
# With `records`, all that compiled code runs or takes constants from.
SOURCES = ("kernel/**/*.py", "permit/*.py", "build/marks.py", "build/memory.py")


class Calls(NamedTuple):
    """One kernel's entries, as `toolchain/calls.c` has them.

    Attributes:
        feed: `step.run` on rows and a trace.
        take_packed: step on one sample. It returns the permit, or None if Python is needed first.
        take_arrays: the same on t, q, dq and tau. None also means that they are not plain arrays.
        show: work out what is only shown.
    """

    feed: Callable[[Array, Array], int]
    take_packed: Callable[[bytes | memoryview], bool | None]
    take_arrays: Callable[[float, object, object, object], bool | None]
    show: Callable[[], None]


def source_files() -> list[Path]:
    own = sorted(path for pattern in SOURCES for path in MONITOR.glob(pattern))
    return [*own, Path(records.__file__)]


def source_digest() -> str:
    return sha256_of(b"\0".join(map(Path.read_bytes, source_files())))[:16]


# Taken now, so that it is of the records that this process has imported.
SOURCE_DIGEST = source_digest()
INSTALLED = Path(__file__).with_name(f"kernel-{SOURCE_DIGEST}.so")


@functools.cache
def _loaded() -> tuple[Callable[[int, object], object], str]:
    """Return the library's maker of methods, and the SHA-256 of its file."""
    path, remedy = INSTALLED, "Install torquewatch again, and leave its files as they are"
    checkout = MONITOR.parent / "toolchain" / "checkout.py"
    try:
        if checkout.exists():
            remedy = "Correct what is reported above; `pip install -e '.[dev]'` brings the tools"
            path = runpy.run_path(str(checkout))["built"](sysconfig.get_platform(), SOURCE_DIGEST)
        digest = sha256_of(path.read_bytes())
        method = ctypes.PyDLL(str(path)).method
    except OSError as error:
        raise InputError("kernel", f"no library matches its source ({error})", remedy) from error
    method.argtypes, method.restype = (ctypes.c_int, ctypes.py_object), ctypes.py_object
    return method, digest


def library_digest() -> str:
    return _loaded()[1]


def bind(setup: Setup, state: KernelState) -> Calls:
    def fail() -> NoReturn:
        # Latch first, so that a caller who swallows the error is not left with a permit.
        state.latch.state, state.latch.permit, state.recovery.left_s = STOPPED, False, 0.0
        raise RuntimeError("The kernel met an index out of range or an integer divided by zero.")

    at = setup.memory.ctypes.data, state.memory.ctypes.data
    permit_at = at[1] + 8 * FIELDS["latch.permit"][0]
    plain = id(np.ndarray), id(state.memory.dtype)
    kernel = struct.pack("5P2q", *at, permit_at, *plain, setup.arm.n, setup.mounting.enabled)
    # The methods hold this, which keeps the memory alive.
    own = kernel, fail, setup.memory, state.memory
    return Calls(*(_loaded()[0](index, own) for index in range(len(Calls._fields))))  # type: ignore[arg-type]
