import contextlib
import shutil

import pytest

from tests.api.support import SETTINGS, Receiver, make_watching
from tests.live.conftest import cell, make_cell  # noqa: F401
from tests.live.rig import Cell, DeviceProcess
from torquewatch.config.robots import read_urdf


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="module")
def more_settings():
    """A module overrides this to add to those of its shared cell."""
    return ""


@pytest.fixture(scope="module")
def shared_cell(tmp_path_factory, calibration, more_settings):
    folder = tmp_path_factory.mktemp("cell")
    calibration.save(folder / "arm.json")
    device = DeviceProcess("udp", read_urdf("demo"), calibration.joints)
    flags = ["--robot", "demo", "--calibration", folder / "arm.json"]
    with contextlib.closing(Cell(folder, device, flags, SETTINGS + more_settings)) as running:
        yield running.start_moving()


@pytest.fixture
def http(shared_cell):
    """A client of a watcher that several tests share, put back as it started."""
    shared_cell.device.set(force_n=None, silent=False, payload_kg=0.0)
    with shared_cell.connect() as client:
        client.delete("/v1/thresholds")
        client.delete("/v1/profile")
        client.put("/v1/payload", json={"mass_kg": 0})
        make_watching(client)
        yield client


@pytest.fixture
def receiver():
    with contextlib.closing(Receiver()) as listening:
        yield listening
