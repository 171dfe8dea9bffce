"""`torquewatch check`."""

import json

import numpy as np
import pinocchio
import pytest

from torquewatch import load_robot
from torquewatch.cli import main
from torquewatch.config.robots import read_urdf
from torquewatch.files import write_table
from torquewatch.monitor.commission.assess.sites import USUAL_ROTOR_S2

START = np.array([0, -1.2, 1.0, -1.0, 1.0, 0])
WAY = np.array([1.5, 1.0, -0.8, 0.5, 0.5, 1.0])


def move(seconds, way=WAY):
    t = np.linspace(0, seconds, 501)
    x = (t / seconds)[:, None]
    return (
        t,
        START + way * x**3 * (10 - 15 * x + 6 * x**2),
        way * 30 * x**2 * (1 - x) ** 2 / seconds,
    )


@pytest.fixture
def check(tmp_path, capsys):
    def run(motion, *flags, settings="", with_dq=True):
        t, q, dq = motion
        write_table(tmp_path / "path.csv", t, {"q": q} | ({"dq": dq} if with_dq else {}))
        (tmp_path / "cell.toml").write_text(settings)
        words = [
            tmp_path / "path.csv",
            "--robot",
            "ur5e",
            "--config",
            tmp_path / "cell.toml",
            *flags,
        ]
        words = ["check", *map(str, words)]
        status = main(words)
        text = capsys.readouterr()
        if status == 2:
            return text.err
        assert main([*words, "--json"]) == status
        result = json.loads(capsys.readouterr().out)
        assert result["feasible"] == (status == 0)
        return result | {"text": text.out}

    return run


@pytest.mark.parametrize("with_dq", [True, False])
def test_the_terms_that_it_writes_are_pinocchios(check, tmp_path, with_dq):
    t, q, dq = motion = move(2)
    assert check(motion, "--out", tmp_path / "out.csv", with_dq=with_dq)["slowing"] == 1
    table = np.genfromtxt(tmp_path / "out.csv", delimiter=",", names=True)[150]
    model, still = pinocchio.buildModelFromXML(read_urdf("ur5e")), np.zeros(6)
    state = q[150], dq[150], np.gradient(dq, t, axis=0)[150]
    for name, at in (("tau", state), ("gravity", (state[0], still, still))):
        expected = pinocchio.rnea(model, model.createData(), *at)
        assert [table[f"{name}{j}"] for j in range(1, 7)] == pytest.approx(expected, abs=0.01)
    assert table["tau2"] == pytest.approx(
        table["inertia2"] + table["velocity2"] + table["gravity2"]
    )


@pytest.mark.parametrize(
    ("seconds", "settings", "limit", "joint"),
    [
        (0.8, "", "speed", "shoulder_pan_joint"),
        (
            1.0,
            "[limits]\npeak_nm = { shoulder_pan_joint = 12 }",
            "peak_torque",
            "shoulder_pan_joint",
        ),
        (
            1.0,
            "[limits]\ncontinuous_nm = { shoulder_pan_joint = 8 }",
            "continuous_torque",
            "shoulder_pan_joint",
        ),
    ],
)
def test_the_least_slowing_is_enough_and_a_little_less_is_not(
    check, seconds, settings, limit, joint
):
    result = check(move(seconds), settings=settings)
    assert (result["worst"]["limit"], result["worst"]["joint"]) == (limit, joint)
    assert check(move(seconds * result["slowing"]), settings=settings)["feasible"]
    assert not check(move(seconds * result["slowing"] * 0.99), settings=settings)["feasible"]


def test_a_payload_can_make_gravity_alone_too_much(check, tmp_path):
    result = check(move(5), "--payload", 15, "--plot", tmp_path / "plot.png")
    assert (result["slowing"], result["gravity_too_much"]) == (None, True)
    assert result["worst"]["t_s"] > 4
    assert "Gravity alone is too much: shoulder_lift_joint" in result["text"]
    assert (tmp_path / "plot.png").stat().st_size > 20_000


def test_a_position_limit_is_named_with_its_moment(check):
    (breach,) = check(move(6, np.array([0, 0, 2.5, 0, 0, 0])))["breaches"]
    assert (breach["limit"], breach["joint"], breach["t_s"]) == (
        "position",
        "elbow_joint",
        pytest.approx(6, abs=0.02),
    )
    assert (breach["value"], breach["allowed"]) == pytest.approx((3.5, np.pi), abs=1e-4)


def test_speed_near_a_body_is_advice_and_fails_nothing(check):
    result = check(move(1.5), "--body", "chest", "--payload", "3")
    ((start_s, end_s),), body = result["body"]["too_fast"], result["body"]
    assert result["feasible"]
    assert 0 < start_s < 0.75 < end_s < 1.5
    reduced_kg = 1 / (1 / 40 + 1 / body["effective_mass_kg"])
    assert body["permissible_m_s"] == pytest.approx(280 / np.sqrt(reduced_kg * 25_000))
    assert "not certification" in result["text"]
    assert "so a heavy one is assumed" in result["text"]
    assert check(move(8), "--body", "chest")["body"]["too_fast"] == []
    own = "[body_regions.chest]\nclamping_n = 5\nstiffness_n_m = 25000\nmass_kg = 40"
    assert check(move(8), "--body", "chest", settings=own)["body"]["too_fast"]


def test_the_effective_mass_is_what_a_blow_on_the_tool_meets(check):
    _, q, dq = motion = move(1.5)
    body = check(motion, "--body", "hand")["body"]
    k, model = round(body["t_s"] / 1.5 * 500), pinocchio.buildModelFromXML(read_urdf("ur5e"))
    model.armature = USUAL_ROTOR_S2 * load_robot("ur5e").torque_scale
    data, still = model.createData(), np.zeros(6)
    jacobian = pinocchio.computeFrameJacobian(
        model, data, q[k], model.nframes - 1, pinocchio.LOCAL_WORLD_ALIGNED
    )[:3]
    along = jacobian @ dq[k] / body["speed_m_s"]
    pushed = pinocchio.computeGeneralizedGravity(model, data, q[k]) + jacobian.T @ along
    gained = along @ jacobian @ pinocchio.aba(model, data, q[k], still, pushed)
    assert body["effective_mass_kg"] == pytest.approx(1 / gained, rel=1e-3)


def test_a_clamp_permits_less_the_later_the_arm_brakes(check):
    free, quick, usual = (
        check(move(1.5), "--body", "chest", *flags)["body"]["permissible_m_s"]
        for flags in ((), ("--clamped", "--reaction-s", "0.01"), ("--clamped",))
    )
    assert free > 5 * quick > 6 * usual > 0
    assert "only on a clamp" in check(move(1.5), "--body", "chest", "--reaction-s", "0.01")


def test_bad_input_is_refused_and_a_wrong_dq_is_not_believed(check):
    t, q, dq = move(0.8)
    assert "disagrees" in check((t, q, 0 * dq))["warnings"][0]
    assert "Use 'chest'" in check((t, q, dq), "--body", "chets")
    assert "time goes back" in check((t[::-1], q, dq))
    q[7, 2] = np.nan
    assert "sample 8" in check((t, q, dq))


def trapezoid(hertz, acceleration, speed):
    t, ramp = np.arange(0, 1 / speed + speed / acceleration + 0.5, 1 / hertz), speed / acceleration
    a, b, c, d = (
        np.maximum(t - 0.23 - at, 0) ** 2 / 2 for at in (0, ramp, 1 / speed, 1 / speed + ramp)
    )
    pose = np.array([0, -0.3, 0.3, -1.5, -1.5, 0])
    return t, pose + np.outer(acceleration * (a - b - c + d), np.eye(6)[0])


HARD, GENTLE = (28, 2), (1.1, 0.47)
NAMES = [
    f"{n}_joint"
    for n in ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")
]
PLAIN = ["t", *(f"q{j}" for j in range(1, 7))]
SAVED = {
    "four decimals": lambda t, q: (PLAIN, t, q.round(4)),
    "degrees with two": lambda t, q: (
        ["t", *(f"{n} [deg]" for n in PLAIN[1:])],
        t,
        np.degrees(q).round(2),
    ),
    "whole milliseconds": lambda t, q: (PLAIN, t.round(3), q),
    "encoder counts": lambda t, q: (PLAIN, t, (q * 2**16 / np.pi).round() * np.pi / 2**16),
    "noise": lambda t, q: (PLAIN, t, q + np.random.default_rng(0).normal(0, 1e-5, q.shape)),
    "the joints' names": lambda t, q: (["time_from_start", *NAMES[::-1]], t, q[:, ::-1]),
    "names as words": lambda t, q: (["Time", *(n.replace("_", " ") for n in NAMES)], t, q),
    "numbered joints": lambda t, q: (["time", *(f"Joint {j}" for j in range(1, 7))], t, q),
}


@pytest.fixture
def judge(tmp_path, capsys):
    """Return the base's peak torque and the verdict, or the refusal."""

    def run(names, t, q, robot="ur5e"):
        np.savetxt(
            tmp_path / "a.csv", np.c_[t, q], "%.12g", ",", header=",".join(names), comments=""
        )
        words = tmp_path / "a.csv", "--robot", robot, "--payload", 4, "--out", tmp_path / "b.csv"
        if (status := main(["check", *map(str, words)])) == 2:
            return capsys.readouterr().err
        return np.abs(
            np.genfromtxt(tmp_path / "b.csv", delimiter=",", names=True)["tau1"]
        ).max(), status

    return run


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize(("motion", "status"), [(HARD, 1), (GENTLE, 0)])
def test_a_path_takes_the_same_torque_however_it_was_saved(judge, form, motion, status):
    exact_nm, _ = judge(PLAIN, *trapezoid(480, *motion))
    saved = judge(*SAVED[form](*trapezoid(480, *motion)))
    assert saved == (pytest.approx(exact_nm, rel=0.03, abs=0.5), status)


def test_a_path_too_coarse_to_show_a_hard_start_is_never_feasible(judge):
    assert judge(PLAIN, *trapezoid(50, *HARD))[1] == 1
    assert "too sparse" in judge(PLAIN, *trapezoid(10, *HARD))
    assert "too sparse" in judge(["t [s]", *PLAIN[1:]], *trapezoid(2, *GENTLE))
    t, q = trapezoid(500, *HARD)
    assert "too coarse" in judge(PLAIN, t, q.round(2))
    assert judge(PLAIN, *trapezoid(10, *GENTLE))[1] == 0


def test_other_numbered_columns_are_not_taken_for_positions(judge):
    assert "no columns of joint positions" in judge(
        ["t", *(f"tau{j}" for j in range(1, 7))], *trapezoid(50, *GENTLE)
    )


@pytest.mark.parametrize("follower", ["elbow_joint", "wrist_3_joint"])
def test_a_mimic_joint_within_the_chain_is_named(judge, tmp_path, follower):
    start = f'<joint name="{follower}" type="revolute">'
    text = read_urdf("ur5e").replace(
        f'"{follower}" type="continuous"', f'"{follower}" type="revolute"'
    )
    (tmp_path / "a.urdf").write_text(text.replace(start, f'{start}<mimic joint="{NAMES[1]}"/>'))
    refusal = judge(PLAIN, *trapezoid(50, *GENTLE), tmp_path / "a.urdf")
    assert f"<mimic> joints ({follower} follows shoulder_lift_joint)" in refusal
