"""How the per-sample path is compiled and cached."""

import hashlib
import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import is_jitted, overload

from torquewatch import records
from torquewatch.monitor.build.marks import OPTIONS, Function
from torquewatch.monitor.build.memory import Record
from torquewatch.records import Array

Viewed = TypeVar("Viewed", bound=Record)

# All that compiled code runs, or takes constants from.
SOURCES = ("kernel/**/*.py", "permit/*.py", "build/jit.py", "build/marks.py", "build/memory.py")


def entry_point(function: Function) -> Function:
    """Compile a function for Python to call, and keep the result on disk where possible."""
    try:
        dispatcher = numba.njit(cache=True, **OPTIONS)(function)
        dispatcher._cache = _LeanCache(function)
    except RuntimeError:
        # No folder is writable, so each start compiles anew.
        dispatcher = numba.njit(**OPTIONS)(function)
    return cast(Function, dispatcher)


def prepared(function: Any, *arguments: Array) -> Callable[[], int]:
    """Compile an entry point now, and return its call on these arrays.

    That call skips Numba's look at their types, which would be repeated for each sample.
    """
    if is_jitted(function):
        function = function.compile(tuple(map(numba.typeof, arguments)))
    return partial(function, *arguments)


class _LeanCache(FunctionCache):  # type: ignore[misc]
    """Numba's own cache first imports all that it could compile, and SciPy with it.

    That takes 40 MB, and finished code needs only the runtime. A compilation imports the rest.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh = lambda: rtsys.initialize(target_context)
        try:
            return super().load_overload(sig, target_context)
        finally:
            del target_context.refresh


def viewer(record: type[Viewed]) -> Callable[[Array], Viewed]:
    """Return a function that views flat memory as this record, whether compiled or not."""
    dtype, latest = record.dtype, [record()]

    def view(memory):  # type: ignore[no-untyped-def]  # Numba compares the two signatures.
        # Without the compiler, making the views would take longer than the step.
        if latest[0].memory is not memory:
            latest[0] = record(memory)
        return latest[0]

    overload(view, jit_options=OPTIONS)(lambda memory: lambda memory: memory.view(dtype)[0])
    return view


def source_files() -> list[Path]:
    folder = Path(__file__).parents[1]
    own = sorted(path for pattern in SOURCES for path in folder.glob(pattern))
    return [*own, Path(inspect.getfile(records))]


def source_digest() -> int:
    """Return a number that changes with any file that the kernel is built from."""
    content = b"".join(path.read_bytes() for path in source_files())
    return int(hashlib.sha256(content).hexdigest()[:12], 16)
