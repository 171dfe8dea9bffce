from pathlib import Path

import pytest

from torquewatch import InputError, Monitor, load_robot, load_settings
from torquewatch.files import read_text
from torquewatch.hardware.address import Address
from torquewatch.hardware.can.decoder import FrameDecoder
from torquewatch.hardware.can.protocol import load_protocol
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.outputs.catalogue import FAIL_SAFE, parse_outputs
from torquewatch.hardware.sources import DRIVERS

EXAMPLE = Path(__file__).parents[2] / "config" / "examples" / "arm.toml"


def load(folder, text):
    (folder / "arm.toml").write_text(text)
    return load_settings(folder / "arm.toml")


def test_the_example_works_with_every_line_switched_on(tmp_path):
    lines = [
        line.removeprefix("#") for line in EXAMPLE.read_text().splitlines() if line[:2] != "# "
    ]
    settings = load(tmp_path, "\n".join(lines))
    assert Monitor(load_robot("demo", settings), settings=settings).timeout_s == 0.1
    assert settings.limits.continuous_nm


def test_paths_are_relative_to_the_file(tmp_path):
    assert load(tmp_path, '[robot]\nurdf = "a.urdf"').robot.urdf == str(tmp_path / "a.urdf")


def test_a_built_in_name_is_not_a_path(tmp_path):
    assert load_robot(load(tmp_path, '[robot]\nurdf = "demo"').robot.urdf).name == "demo"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[robot", "not valid TOML"),
        ("[robot]\nname = \u201carm\u201d", "line 2.*curly quotes"),
        ('[robot]\nurdf = "C:\\Users\\arm.urdf"', "single quotes"),
        ("[tool]\nmass_kg = 1,5", "decimal point"),
        ("[tool]\nmass_kg = '1,500'", "tool.mass_kg: expected"),
        ("[log]\ntime = [1, 2, 3]", "log.time: expected"),
        ("version = 2", "reads version 1, not 2"),
        ("[detection]\nthreshhold_scale = 2", "detection.threshhold_scale.*Use 'threshold_scale'"),
        ("[tool]\nmass = 2", "tool.mass: there is no such setting"),
        ("[tool]\nmass_kg = -1", "tool.mass_kg: expected"),
        ("[detection]\nthreshold_scale = nan", "detection.threshold_scale: expected"),
        ("[limits.peak_nm]\nelbow = inf", "limits.peak_nm.elbow: expected"),
        ("[joints.elbow]\ngear = 2", "joints.elbow.gear.*Use 'gear_ratio'"),
        ("[joints.elbow]\nsign = 2", "joints.elbow.sign: it cannot be 2.*-1, 1"),
        ("[can]\nprotocol = 'odrvie'", "can.protocol.*Use 'odrive'"),
        ("[can]\nfaults = [{ signl = 'a' }]", r"can.faults\[0\].signl.*Use 'signal'"),
        ("[can]\nenabled = {}", "can.enabled.*missing"),
        ("[stop]\nurls = 'udp://a:1'", "stop.urls: expected `array`"),
        ("[robot]\ngravity_m_s2 = [0, 0, -1]", "gravity_m_s2: its length is 1"),
    ],
)
def test_a_bad_setting_is_refused_with_its_place(tmp_path, text, message):
    with pytest.raises(InputError, match=f"arm.toml.*{message}"):
        load(tmp_path, text)


@pytest.mark.parametrize(
    "name", ["piper", "damiao", "odrive", "canopen", "dbc", "ur", "udp", "ros2"]
)
def test_each_protocols_example_is_whole(name):
    settings = load_settings(EXAMPLE.with_stem(name))
    names = list(settings.joints) if name == "ur" else [f"joint{j}" for j in range(1, 7)]
    joints = Joints.of(names, settings.joints)
    if Address.parse(settings.source.url, DRIVERS).scheme == "can":
        assert FrameDecoder(load_protocol(settings.can, joints), joints).trouble()
    assert any(address.scheme in FAIL_SAFE for address in parse_outputs(settings.stop.urls))


TYPED = '[robot]\nname = "a\u00a0b" # \u00a0\n[tool]\nmass_kg = 1.5\ncentre_m = [0, 0, -1]\n'


@pytest.mark.parametrize(
    "content",
    [
        TYPED.encode("utf-16"),
        TYPED.encode("utf-8-sig"),
        TYPED.replace("\n", "\r").encode(),
        f"```toml\n{TYPED}```\n".encode(),
        TYPED.replace(" =", "\u00a0=").replace("-", "\u2212").encode(),
        TYPED.replace("1.5", '"1.5"').encode(),
    ],
    ids=["utf-16", "mark", "old mac", "fence", "from a web page", "number in quotes"],
)
def test_the_same_settings_however_they_were_typed(tmp_path, content):
    (tmp_path / "arm.toml").write_bytes(content)
    settings = load_settings(tmp_path / "arm.toml")
    assert (settings.robot.name, settings.tool.mass_kg) == ("a\u00a0b", 1.5)
    assert settings.tool.centre_m == (0, 0, -1)


def test_bytes_that_are_no_utf_8_are_named_except_in_a_dbc_file(tmp_path):
    (tmp_path / "file").write_bytes("\ufeff# °\n".encode() + "# °".encode("cp1252"))
    with pytest.raises(InputError, match=r"line 2.*not UTF-8"):
        load_settings(tmp_path / "file")
    assert read_text(tmp_path / "file", "DBC file", "replace") == "# °\n# \ufffd"
