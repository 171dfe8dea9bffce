"""Reading and writing whole files, with errors that a user can act on."""

import contextlib
import fcntl
import io
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal

import numpy as np
import webencodings

from torquewatch.errors import InputError
from torquewatch.records import Array

MAX_TEXT_BYTES = 32 << 20
LOCK_PATIENCE_S = 6.0

PathLike = str | os.PathLike[str]


def unreadable(path: PathLike, what: str, error: OSError) -> InputError:
    return InputError(
        path, f"cannot read the {what} ({error.strerror})", "Check the path and its permissions"
    )


def read_text(
    path: PathLike,
    what: str,
    errors: Literal["strict", "replace"] = "strict",
    max_bytes: int = MAX_TEXT_BYTES,
) -> str:
    """Return a small text file's content, with lines that end in LF. `what` names it in errors."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise unreadable(path, what, error) from error
    if len(content) > max_bytes:
        raise InputError(
            path, f"over {max_bytes >> 20} MB is too large for a {what}", "Check the path"
        )
    try:
        text, _ = webencodings.decode(content, "utf-8", errors)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}", f"the {what} is not UTF-8 text", "Save it as UTF-8"
        ) from error
    return io.StringIO(text, newline=None).read()


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any slow work, an output that cannot be written or would replace an input."""
    target = Path(path)
    if not target.parent.is_dir():
        raise InputError(path, "its folder does not exist", "Create it, or choose another path")
    if not target.exists():
        return
    if not target.is_file():
        raise InputError(path, "this is not a regular file", "Give the name of a file to write")
    if any(source and Path(source).exists() and target.samefile(source) for source in inputs):
        raise InputError(path, "writing here would replace an input", "Choose another name")


def check_new(path: PathLike) -> None:
    """For what cannot be made again, such as a recording or settings."""
    check_output(path)
    if Path(path).exists():
        raise InputError(path, "it exists already", "Choose a new name")


def sync_folder(path: Path) -> None:
    """Make the names in a folder outlast a power cut."""
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


@contextlib.contextmanager
def wait_for_lock(path: Path) -> Iterator[None]:
    """Hold a lock file. If its holder hangs or it cannot be made, go on without it."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            file, deadline = stack.enter_context(path.open("a")), time.monotonic() + LOCK_PATIENCE_S
            while time.monotonic() < deadline:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(0.02)
        yield


def write_table(path: PathLike, t: Array, groups: Mapping[str, Array]) -> None:
    """Write a plain log, with a column for each joint of each group."""
    names = [f"{name}{j + 1}" for name, values in groups.items() for j in range(values.shape[1])]
    text, table = io.BytesIO(), np.column_stack([t, *groups.values()]).round(9) + 0.0
    np.savetxt(text, table, "%.9f", ",", header=",".join(["t", *names]), comments="")
    write_whole(path, text.getvalue())


def write_whole(path: PathLike, content: bytes, mode: int = 0o666) -> None:
    """Replace a file so that, even after a power cut, it is either the old one or the new."""
    check_output(path)
    target = Path(path).resolve()
    draft = target.with_name(f".torquewatch-{os.urandom(8).hex()}")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
        sync_folder(target.parent)
    except OSError as error:
        raise InputError(
            path, f"cannot write ({error.strerror})", "Check free space and permissions"
        ) from error
    finally:
        if draft.exists():
            draft.unlink()
