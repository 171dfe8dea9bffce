"""How the kernel is compiled and cached."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Division by zero gives inf or nan, as in NumPy, and nothing is reference-counted.
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Compile a function that only other compiled code may call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **OPTIONS)(function))


def entry_point(function: Function) -> Function:
    """Compile a function for Python to call, and keep the result on disk where possible."""
    try:
        return cast(Function, numba.njit(cache=True, **OPTIONS)(function))
    except RuntimeError:
        # No folder is writable, so each start compiles anew.
        return cast(Function, numba.njit(**OPTIONS)(function))


def source_digest() -> int:
    """Return a number that changes with any file that the kernel is built from."""
    folder = Path(__file__).parent
    sources = [*sorted(folder.glob("*.py")), folder.parent / "state.py"]
    return int(hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12], 16)
