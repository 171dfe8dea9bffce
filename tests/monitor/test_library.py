"""The compiled kernel is that of the source, however it is called, and its errors stop the arm."""

import hashlib
import shutil
import subprocess
import sys
import sysconfig

import numpy as np
import pytest

from tests.interpreted import interpreted
from toolchain.checkout import ROOT, built
from torquewatch import Monitor, State
from torquewatch.monitor.build import library

NAME_THE_LIBRARY = """
from torquewatch.monitor.build.library import library_digest
print(library_digest())
"""
IMPORT_EVERYTHING = """
import importlib, pkgutil, sys, torquewatch as tw
for found in pkgutil.walk_packages(tw.__path__, "torquewatch."):
    importlib.import_module(found.name)
tw.Monitor(tw.load_robot("demo")).step(0.0, [0.0] * 7, [0.0] * 7, [0.0] * 7)
print(*sys.modules)
"""
# In place of the compiler, which takes too long: the real library, marked with its source.
QUICK_COMPILER = """
import pathlib, sys, time
print("compiled")
time.sleep(0.5)
pathlib.Path(sys.argv[3]).write_bytes(pathlib.Path("real.so").read_bytes() + sys.argv[2].encode())
"""


@pytest.fixture(scope="module")
def real():
    return built(sysconfig.get_platform(), library.SOURCE_DIGEST)


def copied(part, to):
    shutil.copytree(ROOT / part, to / part, ignore=shutil.ignore_patterns("__pycache__"))


def start(folder, code=NAME_THE_LIBRARY):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", code], cwd=folder, text=True, **pipes)


def change(monitor_folder):
    with (monitor_folder / "permit/freshness.py").open("a") as source:
        source.write("MIN_TIMEOUT_S = 0.2\n")


def test_the_digest_is_of_every_module_that_the_kernel_imports():
    code = "import sys, torquewatch.monitor.kernel.step; print(*sys.modules)"
    names = [name for name in start(ROOT, code).communicate()[0].split() if "torquewatch." in name]
    modules = [sys.modules[name] for name in names]
    files = {(ROOT / one.__file__).resolve() for one in modules if not hasattr(one, "__path__")}
    assert len(files) > 40
    assert files <= {path.resolve() for path in library.source_files()}


def test_nothing_that_is_installed_imports_a_compiler():
    modules = set(start(ROOT, IMPORT_EVERYTHING).communicate()[0].split())
    assert {"torquewatch.cli.run", "torquewatch.api.__main__"} <= modules
    assert not modules & {"numba", "llvmlite", "ziglang", "toolchain"}


def test_an_installation_whose_source_was_changed_is_refused(tmp_path, real):
    copied("torquewatch", tmp_path)
    shutil.copy(real, tmp_path / "torquewatch/monitor/build" / library.INSTALLED.name)
    digest = hashlib.sha256(real.read_bytes()).hexdigest()
    assert start(tmp_path).communicate() == (f"{digest}\n", "")
    change(tmp_path / "torquewatch/monitor")
    told, error = start(tmp_path).communicate()
    assert not told
    assert "no library matches its source" in error


def test_a_checkout_compiles_each_change_once_and_never_runs_the_old_library(tmp_path, real):
    for part in ("torquewatch", "monitor", "toolchain"):
        copied(part, tmp_path)
    shutil.rmtree(tmp_path / "torquewatch/monitor")
    (tmp_path / "torquewatch/monitor").symlink_to("../monitor")
    shutil.copy(real, tmp_path / "real.so")
    (tmp_path / "toolchain/__main__.py").write_text(QUICK_COMPILER)
    first, _ = start(tmp_path).communicate()

    change(tmp_path / "monitor")
    together = [start(tmp_path) for _ in range(3)]
    digests, errors = zip(*(one.communicate() for one in together), strict=True)
    assert len({first, *digests} - {""}) == 2
    assert len(set(digests)) == "".join(errors).count("compiled") == 1

    change(tmp_path / "monitor")
    (tmp_path / "real.so").unlink()
    told, error = start(tmp_path).communicate()
    assert not told
    assert "it did not compile" in error


def samples_of(log):
    return zip(log.t.tolist(), log.q, log.dq, log.tau, strict=True)


@pytest.mark.parametrize("way", ["step", "step_packed", "run"])
def test_an_error_inside_the_library_takes_the_permit_away(monitor, clean, way):
    monitor.run(clean[:500])
    assert monitor.permit
    monitor._state.latch.state = 1 << 40
    given = {
        "step": next(samples_of(clean[500:])),
        "step_packed": [clean.rows()[500].tobytes()],
        "run": [clean[500:]],
    }
    with pytest.raises(RuntimeError, match="index out of range"):
        getattr(monitor, way)(*given[way])
    monitor.run(clean[501:])
    assert (monitor.permit, monitor.state) == (False, State.STOPPED)


@pytest.mark.parametrize(
    "form",
    [
        list,
        np.float32,
        np.longdouble,
        lambda values: values.astype(">f8"),
        lambda values: values[::-1].copy()[::-1],
        lambda values: values.repeat(3)[::3],
        lambda values: values.data,
    ],
    ids=["list", "single", "long", "big-endian", "backwards", "spaced", "memoryview"],
)
def test_a_sample_is_the_same_in_any_form(robot, calibration, clean, form):
    plain, other = Monitor(robot, calibration), Monitor(robot, calibration)
    for t, *parts in samples_of(clean[:200]):
        parts = [values.astype(np.float32).astype(float) for values in parts]
        assert plain.step(t, *parts) is other.step(t, *map(form, parts))
    assert plain.permit
    assert plain.checkpoint().memory == other.checkpoint().memory


@pytest.mark.parametrize("words", [0, 21, 23, 29, 1000])
def test_a_packed_sample_of_another_size_is_refused(monitor, words):
    with pytest.raises(ValueError, match="wrong size"):
        monitor.step_packed(bytes(8 * words))


def test_the_library_does_what_its_source_does(monkeypatch, robot, calibration, clean):
    log, compiled = clean[:250], Monitor(robot, calibration)
    log.tau[200:, 1] += 20
    monkeypatch.setattr(library, "bind", interpreted)
    plain = Monitor(robot, calibration)
    for sample in samples_of(log):
        assert compiled.step(*sample) == plain.step(*sample)
        np.testing.assert_allclose(compiled.trace_view, plain.trace_view, rtol=1e-9, atol=1e-12)
    assert compiled.state is plain.state is State.STOPPED
