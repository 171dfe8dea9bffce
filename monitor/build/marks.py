"""Which functions are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Division by zero gives inf or nan, as in NumPy, and nothing is reference-counted. There is no
# fast-math, which would drop the checks for nan.
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Let compiled code call a function. Called from Python, it runs as it is written."""
    return cast(Function, register_jitable(no_cpython_wrapper=True, **OPTIONS)(function))
