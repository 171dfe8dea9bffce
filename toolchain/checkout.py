"""The libraries of a source tree, each made when it is first needed."""

import fcntl
import subprocess
import sys
from pathlib import Path

from torquewatch.digests import sha256_of

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "build" / "kernel"
MACHINES = ("x86_64", "aarch64")
KEPT = 8  # So that going back to a branch needs no new one.


def built(platform: str, digest: str) -> Path:
    """Return the library of the source that has this digest, or raise `OSError`."""
    machine = next(filter(platform.endswith, MACHINES), None)
    if not machine or "linux" not in platform:
        raise OSError(f"the kernel compiles for Linux on {' or '.join(MACHINES)}, not {platform}")
    tools = sorted([*ROOT.glob("toolchain/*.py"), *ROOT.glob("toolchain/*.c")])
    made_by = sha256_of(b"".join(map(Path.read_bytes, tools)))[:8]
    library = FOLDER / f"{machine}-{digest}-{made_by}.so"
    if library.exists():
        return library
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            print("Compiling the kernel, whose source is new...", file=sys.stderr, flush=True)
            command = [sys.executable, "-m", "toolchain", machine, digest, str(library)]
            if subprocess.run(command, cwd=ROOT, stdout=2).returncode:
                raise OSError("it did not compile")
            for old in sorted(FOLDER.glob("*.so"), key=lambda path: path.stat().st_mtime)[:-KEPT]:
                old.unlink()
    return library
