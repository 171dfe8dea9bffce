"""What several commands do first."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

from torquewatch.cli.terminal import tell
from torquewatch.config.settings import Settings, load_settings
from torquewatch.errors import InputError


def arm_and_settings(args: Namespace) -> tuple[str, Settings]:
    """Return the robot's path or name, and the settings. A flag beats the settings file."""
    settings = Settings() if args.config is None else load_settings(args.config)
    robot = args.robot or settings.robot.urdf
    if not robot:
        raise InputError(
            "--robot", "no arm is named", "Give --robot, or robot.urdf in a --config file"
        )
    return robot, settings


class _CompileNotice(event.Listener):  # type: ignore[misc]
    told = False

    def on_start(self, _: object) -> None:
        if not self.told:
            tell("Compiling the monitor for this machine. This takes a while, and is done once.")
        self.told = True

    def on_end(self, _: object) -> None:
        """Numba requires this method."""


@contextmanager
def compile_notice() -> Iterator[None]:
    """Explain the wait if the kernel is not yet cached."""
    with event.install_listener("numba:compile", _CompileNotice()):
        yield
