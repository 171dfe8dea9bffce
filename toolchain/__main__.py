"""`python -m toolchain MACHINE DIGEST FILE`: compile the source of that digest into a library."""

import gc
import subprocess
import sys
import tempfile
from pathlib import Path

import ziglang

from toolchain.translation import TRACE_WORDS, machine_code, translated
from torquewatch.monitor.build.library import source_digest
from torquewatch.monitor.build.memory import MAX_JOINTS

ZIG = Path(ziglang.__file__).with_name("zig")


def main(machine: str, digest: str, target: str) -> None:
    gc.disable()  # Numba makes millions of objects, and this process is soon over.
    triple = f"{machine}-unknown-linux-gnu"
    with tempfile.TemporaryDirectory(dir=Path(target).parent) as scratch:
        Path(scratch, "kernel.o").write_bytes(machine_code(translated(), triple))
        # Python's process already has all that the library calls. So nothing is linked in, and
        # one file suits every C library and every Python from 3.11 on.
        for command in (
            [
                *("clang", "-c", Path(__file__).with_name("calls.c"), f"--target={triple}"),
                *("-O2", "-Wall", "-Werror", "-fPIC", "-fvisibility=hidden", "-nostdinc"),
                *(f"-DMAX_JOINTS={MAX_JOINTS}", f"-DTRACE_WORDS={TRACE_WORDS}"),
            ],
            ["ld.lld", "-shared", "-z", "now", "calls.o", "kernel.o", "-o", "kernel.so"],
        ):
            subprocess.run([ZIG, *command], cwd=scratch, check=True)
        if source_digest() != digest:
            sys.exit("The kernel's source changed after this program started. Start it again.")
        Path(scratch, "kernel.so").replace(target)


main(*sys.argv[1:])
