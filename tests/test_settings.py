from pathlib import Path

import pytest

from torquewatch import InputError, Monitor, load_robot, load_settings

EXAMPLE = Path(__file__).parents[1] / "config" / "examples" / "arm.toml"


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
        ("version = 2", "reads version 1, not 2"),
        ("[detection]\nthreshhold_scale = 2", "detection.threshhold_scale.*Use 'threshold_scale'"),
        ("[tool]\nmass = 2", "tool.mass: there is no such setting"),
        ("[tool]\nmass_kg = -1", "tool.mass_kg: expected"),
        ("[detection]\nthreshold_scale = nan", "detection.threshold_scale: expected"),
        ("[limits.peak_nm]\nelbow = inf", "limits.peak_nm"),
        ("[robot]\ngravity_m_s2 = [0, 0, -1]", "gravity_m_s2: its length is 1"),
    ],
)
def test_a_bad_setting_is_refused_with_its_place(tmp_path, text, message):
    with pytest.raises(InputError, match=f"arm.toml.*{message}"):
        load(tmp_path, text)
