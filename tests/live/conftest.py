import contextlib

import pytest

from tests.live.frames import FRAMES, settings_for
from tests.live.rig import Cell, DeviceProcess
from torquewatch import Settings
from torquewatch.config.robots import BUILT_IN, read_urdf
from torquewatch.hardware.sim.arm import SimulatedArm
from torquewatch.monitor.arm.urdf import parse_urdf
from torquewatch.monitor.commission.calibrate.recordings import calibrate_recordings

# DDS would otherwise announce itself on every network of the machine.
LOOPBACK_DDS = """<General><Interfaces><NetworkInterface name="lo"/></Interfaces>
<AllowMulticast>false</AllowMulticast></General><Discovery><ParticipantIndex>auto</ParticipantIndex>
<Peers><Peer address="127.0.0.1"/></Peers></Discovery>"""


@pytest.fixture(scope="session")
def six_joints():
    urdf = read_urdf("demo").replace('"flange_turn" type="revolute"', '"flange" type="fixed"')
    rehearsal = SimulatedArm(urdf).rehearse(30)
    return urdf, calibrate_recordings([rehearsal], parse_urdf(urdf), Settings())


@pytest.fixture
def make_cell(request, tmp_path, monkeypatch, calibration):
    monkeypatch.setenv("CYCLONEDDS_URI", LOOPBACK_DDS)

    def make(kind="udp", settings="", urdf=None):
        six = kind in ("piper", "rtde")
        usual, tuned = (
            request.getfixturevalue("six_joints") if six else (read_urdf("demo"), calibration)
        )
        urdf = urdf or usual
        (tmp_path / "arm.urdf").write_text(urdf)
        tuned.save(tmp_path / "arm.json")
        if kind in FRAMES:
            settings += settings_for(kind, tuned.joints, BUILT_IN["demo"].with_suffix(".dbc"))
        flags = ["--robot", tmp_path / "arm.urdf", "--calibration", tmp_path / "arm.json"]
        cell = Cell(tmp_path, DeviceProcess(kind, urdf, tuned.joints), flags, settings)
        return stack.enter_context(contextlib.closing(cell))

    with contextlib.ExitStack() as stack:
        yield make


@pytest.fixture
def cell(make_cell):
    """An arm on UDP, moving under its watcher."""
    return make_cell().start_moving()
