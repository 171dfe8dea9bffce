"""What several commands do first."""

import os
from argparse import Namespace
from pathlib import Path

from msgspec.structs import replace

from torquewatch.config.serving import check_serving
from torquewatch.config.settings import Settings, load_settings
from torquewatch.errors import InputError


def given_settings(args: Namespace) -> Settings | None:
    return None if args.config is None else load_settings(args.config)


def named_robot(args: Namespace, settings: Settings | None) -> str:
    return required(args.robot or (settings or Settings()).robot.urdf, "--robot", "robot.urdf")


def required(value: str | None, flag: str, key: str) -> str:
    if not value:
        raise InputError(flag, "it is missing", f"Give it, or {key} in a --config file")
    return value


def serving(args: Namespace, settings: Settings) -> Settings:
    """Take in --port, and refuse now what the service could only complain of later."""
    check_serving(settings.service, settings.webhooks)
    if args.port is None:
        return settings
    return replace(settings, service=replace(settings.service, port=args.port))


def state_dir(args: Namespace, settings: Settings | None) -> Path:
    given = args.state_dir or (settings or Settings()).watcher.state_dir
    home = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    usual = os.environ.get("STATE_DIRECTORY") or Path(home).expanduser() / "torquewatch"
    return Path(given or usual).absolute()
