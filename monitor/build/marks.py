"""Which functions the build compiles."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

MARKED: list[Callable[..., Any]] = []


def compiled(function: Function) -> Function:
    """Let compiled code call a function. Called from Python, it runs as it is written."""
    MARKED.append(function)
    return function
