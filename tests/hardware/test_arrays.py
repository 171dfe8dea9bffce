"""Logs in Parquet, NumPy and MATLAB files."""

import json
import subprocess
import sys

import h5py
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import scipy.io

from torquewatch import InputError, settings_from
from torquewatch.hardware.logs.table import limits
from torquewatch.offline.opening import read_whole


def npz(path, **arrays):
    with path.open("wb") as file:
        np.savez_compressed(file, **arrays)


def npy(path, array):
    with path.open("wb") as file:
        np.save(file, array)


def mat(path, **arrays):
    scipy.io.savemat(path, arrays, appendmat=False, do_compression=True)


def mat73(path, **arrays):
    """MATLAB stores columns first, behind a block of text."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in arrays.items():
            file[name] = np.atleast_2d(value.T)
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def parquet(path, **columns):
    lists = {k: list(v) if np.ndim(v[0]) else v for k, v in columns.items()}
    pyarrow.parquet.write_table(pyarrow.table(lists), path)


def flat(r):
    groups = {"q": r.q, "dq": r.dq, "tau": r.tau}
    return {"t": r.t} | {f"{k}{j + 1}": v[:, j] for k, v in groups.items() for j in range(7)}


def lerobot(r):
    fields = {"state": r.q, "velocity": r.dq, "effort": r.tau}
    observed = {f"observation.{k}": v.astype(np.float32) for k, v in fields.items()}
    return {"action": r.q + 1, "timestamp": r.t, "episode_index": 0 * r.t, **observed}


SAVED = {
    "npz": lambda p, r: npz(p, times=r.t, positions=r.q, velocities=r.dq, torques=r.tau),
    "npz, a row a joint": lambda p, r: npz(p, t=r.t, q=r.q.T, dq=r.dq.T, tau=r.tau.T, gain=2.0),
    "npz in ms": lambda p, r: npz(p, t_ms=r.t * 1e3, q=r.q, dq=r.dq, tau=r.tau),
    "npz in degrees": lambda p, r: npz(p, t=r.t, q_deg=np.degrees(r.q), dq=r.dq, tau=r.tau),
    "npy of records": lambda p, r: npy(p, np.rec.fromarrays(flat(r).values(), names=[*flat(r)])),
    "mat": lambda p, r: mat(p, t=r.t, q=r.q, dq=r.dq, tau=r.tau, note="night shift"),
    "mat structure": lambda p, r: mat(p, run={"time": r.t, "q": r.q, "qd": r.dq, "tau": r.tau}),
    "mat 7.3": lambda p, r: mat73(p, t=r.t, q=r.q, dq=r.dq, tau=r.tau),
    "parquet": lambda p, r: parquet(p, **flat(r), note=["x"] * len(r)),
    "parquet with dates": lambda p, r: parquet(
        p, **flat(r) | {"t": (r.t * 1e6).round().astype("M8[us]")}
    ),
    "lerobot": lambda p, r: parquet(p, **lerobot(r)),
}


@pytest.fixture
def run(clean):
    return clean[:60]


def read(path, **log):
    loaded = read_whole(path, "demo", settings_from({"log": log}))
    return loaded.recordings[0], " ".join(loaded.warnings)


@pytest.mark.parametrize("form", SAVED)
def test_the_same_log_in_any_file_of_arrays(tmp_path, run, form):
    SAVED[form](tmp_path / "log", run)
    recording, warnings = read(tmp_path / "log")
    assert (recording.rows(), warnings) == (pytest.approx(run.rows(), abs=1e-5), "")


@pytest.mark.parametrize("form", ["npz", "mat", "mat 7.3", "parquet", "npy of records"])
def test_a_cut_file_is_refused(tmp_path, run, form):
    SAVED[form](path := tmp_path / "log", run)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match="cannot be read as"):
        read(path)


def test_other_names_are_listed_and_can_be_given(tmp_path, run):
    npz(tmp_path / "log", clock=run.t, angle=run.q, load=np.c_[run.tau, run.t])
    with pytest.raises(InputError, match=r"it holds clock, angle, load.*log\.position"):
        read(tmp_path / "log")
    torque = [f"load[{k}]" for k in range(1, 8)]
    recording, _ = read(tmp_path / "log", time="clock", position=["angle"], torque=torque)
    assert (recording.tau == run.tau).all()


def test_a_bare_matrix_is_read_by_column_numbers(tmp_path, run):
    npy(tmp_path / "log", run.rows())
    columns = {"position": [*range(2, 9)], "velocity": [*range(9, 16)], "torque": [*range(16, 23)]}
    assert (read(tmp_path / "log", time=1, **columns)[0].rows() == run.rows()).all()


@pytest.mark.parametrize("save", [npz, mat])
def test_names_in_the_file_give_the_order_and_leave_a_gripper_out(tmp_path, run, robot, save):
    q, tau = (np.c_[run.t, values[:, ::-1]] for values in (run.q, run.tau))
    save(tmp_path / "log", t=run.t, q=q, tau=tau, joint_names=["gripper", *robot.joints[::-1]])
    assert (read(tmp_path / "log")[0].tau == run.tau).all()


def test_a_lerobot_data_set_names_its_joints_in_its_info(tmp_path, run, robot):
    for folder in ("meta", "data/chunk-000"):
        (tmp_path / folder).mkdir(parents=True)
    features = {"observation.state": {"names": [*robot.joints, "gripper"]}}
    (tmp_path / "meta/info.json").write_text(json.dumps({"features": features}))
    columns = {k: np.c_[v, run.t] if v.ndim == 2 else v for k, v in lerobot(run).items()}
    parquet(path := tmp_path / "data/chunk-000/episode_000000.parquet", **columns)
    assert read(path)[0].rows() == pytest.approx(run.rows(), abs=1e-5)


def test_lists_that_end_are_missing_values(tmp_path, run):
    dq = [*run.dq[:30], *[None] * 15, *[[]] * 15]
    parquet(tmp_path / "log", t=run.t, q=run.q, dq=dq, tau=run.tau)
    recording, warnings = read(tmp_path / "log")
    assert (len(recording), recording.dq) == (60, None)
    assert "estimated from positions, for 30 samples" in warnings


def test_an_array_of_another_length_or_too_large_is_refused(tmp_path, run, monkeypatch):
    npz(tmp_path / "log", t=run.t, q=run.q, dq=run.dq[1:], tau=run.tau)
    with pytest.raises(InputError, match="dq is 59 by 7, but there are 60 samples"):
        read(tmp_path / "log")
    monkeypatch.setattr(limits, "MAX_LOADED_BYTES", 5000)
    with pytest.raises(InputError, match="GB of arrays"):
        read(tmp_path / "log")


class Trap:
    """Unpickling it creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("save", [lambda path, trap: npz(path, tau=trap), npy])
def test_nothing_is_unpickled(tmp_path, save):
    save(tmp_path / "log", np.array([Trap(tmp_path / "sprung")], object))
    with pytest.raises(InputError, match="pickled"):
        read(tmp_path / "log")
    assert not (tmp_path / "sprung").exists()


def test_no_library_is_loaded_for_another_kind_of_file(tmp_path, run):
    SAVED["npz"](tmp_path / "log", run)
    script = (
        "import sys; from torquewatch import Settings;"
        "from torquewatch.hardware.logs.formats import open_log;"
        "print(len(open_log(sys.argv[1], None, Settings()).whole()),"
        "*{'h5py', 'pyarrow', 'scipy.io', 'rosbags', 'can'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "log"]) == b"60\n"
