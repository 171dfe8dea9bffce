import copy
import fcntl
import functools
from pathlib import Path

import pytest
from hypothesis import settings

from tests.interpreted import interpreted
from tests.support import write_log
from torquewatch import Monitor, Settings, calibrate, load_calibration, load_robot
from torquewatch.config.robots import read_urdf
from torquewatch.hardware.sim.arm import SimulatedArm
from torquewatch.monitor.build import library
from torquewatch.monitor.commission.calibrate.recordings import calibrate_recordings
from torquewatch.records import Recording

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--interpreted", action="store_true", help="run the kernel as plain Python")


@pytest.fixture(scope="session", autouse=True)
def _kernel(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("interpreted"):
            patch.setattr(library, "bind", interpreted)
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "data" in item.fixturenames:
            item.add_marker("recordings")


@pytest.fixture(scope="session")
def robot():
    return load_robot("demo")


@pytest.fixture(scope="session")
def rehearsal():
    return SimulatedArm(read_urdf("demo")).rehearse(40)


@pytest.fixture(scope="session")
def calibration(rehearsal, robot):
    return calibrate_recordings([rehearsal], robot, Settings())


@pytest.fixture
def monitor(robot, calibration):
    return Monitor(robot, calibration)


@pytest.fixture
def arm():
    """The calibrated arm on a path that the calibration never saw."""
    arm = SimulatedArm(read_urdf("demo"), seed=1)
    arm.permit = True
    return arm


@pytest.fixture(scope="session")
def untouched():
    arm = SimulatedArm(read_urdf("demo"), seed=1)
    arm.permit = True
    return Recording.of("clean", arm.record(8))


@pytest.fixture
def clean(untouched):
    """Eight seconds of untouched motion at 250 Hz, free to be spoiled."""
    return copy.deepcopy(untouched)


@pytest.fixture
def log(tmp_path, clean):
    return write_log(tmp_path / "log.csv", clean)


@pytest.fixture
def calibration_file(tmp_path, calibration):
    calibration.save(tmp_path / "calibration.json")
    return tmp_path / "calibration.json"


@pytest.fixture(scope="session")
def data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(
            "the real recordings, which may not be redistributed, are not in ../shared/data"
        )
    return folder


@pytest.fixture(scope="session")
def calibrated_on(data, tmp_path_factory, worker_id):
    """A real arm's calibration, by its folder. It is made once, by whichever process asks first."""
    own = tmp_path_factory.getbasetemp()
    shared = own if worker_id == "master" else own.parent

    @functools.cache
    def calibration(folder):
        logs = sorted((data / folder).glob("calibrate*.csv"))
        with (shared / f"{folder}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (saved := shared / f"{folder}.json").exists():
                calibrate(logs, data / folder / "robot.urdf").save(saved)
        return load_calibration(saved)

    return calibration
