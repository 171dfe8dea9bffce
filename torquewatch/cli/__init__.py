"""The `torquewatch` command."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from torquewatch.cli.arguments import parser
from torquewatch.errors import InputError
from torquewatch.terminal import tell

BAD_INPUT = 2
INTERRUPTED = 130
PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    # The matrices here are small, and idle BLAS threads spin on the gateway's few cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    args = parser().parse_args(argv)
    try:
        # Each command imports only what it needs, so that `--help` is instant.
        status: int = import_module(f"torquewatch.cli.{args.module}").main(args)
        sys.stdout.flush()
    except InputError as error:
        tell(f"torquewatch: {error}")
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    return status
