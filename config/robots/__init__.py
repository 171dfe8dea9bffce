"""Built-in robot descriptions."""

from pathlib import Path

from torquewatch.errors import InputError
from torquewatch.files import PathLike, read_text

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.urdf"))}


def read_urdf(robot: PathLike) -> str:
    """Return the text of a URDF file, or else of the built-in arm of that name."""
    path = Path(robot)
    if str(robot) in BUILT_IN and not path.is_file():
        path = BUILT_IN[str(robot)]
    elif str(robot).isidentifier() and not path.exists():
        raise InputError(
            robot,
            "there is no such file or built-in arm",
            f"Give the path of a URDF, or one of: {', '.join(BUILT_IN)}",
        )
    return read_text(path, "URDF")
