"""A file past a stated limit is refused with its cause, within a cap on memory and CPU time."""

import bz2
import json
import struct
import subprocess
import sys
import zipfile
import zlib

import h5py
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import scipy.io
import scipy.sparse
import zstandard
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from torquewatch import load_robot, load_settings
from torquewatch.offline.opening import read_whole

# Each file is read in a child of its own, which the kernel ends if it passes a cap.
READER = """
import json, os, resource, sys
import h5py, openpyxl, pyarrow.parquet, scipy.io, torquewatch as tw
from torquewatch.offline.opening import read_whole
robot = tw.load_robot("demo")
readers = {"toml": tw.load_settings, "urdf": tw.load_robot, "json": tw.load_calibration}
for path in sys.argv[1:]:
    if child := os.fork():
        if status := os.waitpid(child, 0)[1]:
            print(json.dumps(f"ended with status {status}"), flush=True)
        continue
    used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (used + (300 << 20),) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (3, 3))
    try:
        readers.get(path.rpartition(".")[2], lambda log: read_whole(log, robot, None))(path)
        print('"accepted"', flush=True)
    except tw.InputError as error:
        print(json.dumps(error.cause), flush=True)
    os._exit(0)
"""
MATLAB = b"MATLAB 5.0 MAT-file".ljust(124) + b"\0\1IM"
CELL, DOUBLE = 1, 6
LINK = (
    '<link name="l{1}"><inertial><mass value="1"/><inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" '
    'iyz="0"/></inertial></link><joint name="j{1}" type="{2}"><parent link="l{0}"/>'
    '<child link="l{1}"/></joint>'
)


def matrix(kind, rows, content_bytes):
    """The start of a MATLAB array, up to its content."""
    flags, shape = struct.pack("<4I", 6, 8, kind, 0), struct.pack("<4I", 5, 8, rows, 1)
    size = (40 + content_bytes) % (1 << 32)
    return struct.pack("<2I", 14, size) + flags + shape + struct.pack("<2H4s", 1, 1, b"c")


def packed(*parts):
    """A compressed variable. Each part is some bytes and how often they come."""
    packer, stream = zlib.compressobj(1), b""
    for content, times in parts:
        stream += (packer.compress(content) + packer.flush(zlib.Z_FULL_FLUSH)) * times
    return MATLAB + struct.pack("<2I", 15, len(stream)) + stream


def zeros_in_a_cell():
    size = 4_000_000_000
    start = matrix(CELL, 1, 56 + size) + matrix(DOUBLE, size // 8, 8 + size)
    return packed((start + struct.pack("<2I", 9, size), 1), (bytes(4_000_000), 1000))


def chain(links, kind="fixed"):
    joints = (LINK.format(k, k + 1, kind if k else "revolute") for k in range(links - 1))
    return f'<robot name="r"><link name="l0"/>{"".join(joints)}</robot>'


def nested_groups(path):
    with h5py.File(path, "w") as file:
        file.create_group("/".join("g" * 1000))


def vast_set(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("q", (1 << 30, 7), float, chunks=True)


def archive(path, parts):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        for name, content in parts.items():
            file.writestr(name, content)


def wide_parquet(path):
    column = pyarrow.array([0.0])
    pyarrow.parquet.write_table(pyarrow.table({f"c{k}": column for k in range(5001)}), path)


def long_metadata(path):
    path.mkdir()
    (path / "metadata.yaml").write_text("rosbag2_bagfile_information:\n" + "  a: 1\n" * 400_000)


def zeros(pack=zstandard.compress):
    """4 GB, in frames of 16 MB."""
    return pack(bytes(16 << 20)) * 256


def lying_bag(path, writer, pack=bytes):
    """A bag of one message, whose writer has been given another way to pack it."""
    store = get_typestore(Stores.ROS1_NOETIC if path.suffix == ".bag" else Stores.LATEST)
    with writer:
        topic = writer.add_connection("/j", "sensor_msgs/msg/JointState", typestore=store)
        writer.write(topic, 1, pack(b"message"))


def understated_ros1(path):
    writer = rosbag1.Writer(path)
    writer.set_compression(writer.CompressionFormat.BZ2)
    writer.compressor = lambda _: zeros(bz2.compress)
    lying_bag(path, writer)


def understated_mcap(path):
    writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin.MCAP)
    writer.set_compression(rosbag2.CompressionMode.STORAGE, rosbag2.CompressionFormat.ZSTD)
    lying_bag(path, writer, lambda m: setattr(writer.storage, "compressor", lambda _: zeros()) or m)


def vast_message(path):
    lying_bag(path, rosbag2.Writer(path, version=8), lambda _: zeros())
    text = (path / "metadata.yaml").read_text().replace("format: ''", "format: zstd")
    (path / "metadata.yaml").write_text(text.replace("mode: ''", "mode: MESSAGE"))


PAST = {
    "deep.mat": (lambda _: packed((matrix(CELL, 1, 48) * 100_000, 1)), "nest over 32 deep"),
    "large.mat": (lambda _: zeros_in_a_cell(), "over 2 GB"),
    "understated.mat": (
        lambda _: packed((matrix(CELL, 1, 8) + matrix(DOUBLE, 1 << 30, 8), 1)),
        "over 2 GB",
    ),
    "cells.mat": (lambda _: packed((matrix(CELL, 1 << 30, 8), 1)), "cells and fields"),
    "deep.h5": (nested_groups, "nest over 32 deep"),
    "large.h5": (vast_set, "over 2 GB"),
    "many.npz": (lambda p: archive(p, {f"{k}.npy": "" for k in range(6000)}), "5,000 arrays"),
    "wide.parquet": (wide_parquet, "5,000 arrays"),
    "texts.xlsx": (
        lambda p: archive(p, {"xl/workbook.xml": "", "xl/sharedStrings.xml": bytes(17 << 20)}),
        "16 MB of texts",
    ),
    "line.csv": (lambda _: "1," * 5_000_000, "a line is over 256 kB"),
    "wide.csv": (lambda _: ("1," * 100_000 + "1\n") * 20, "over 5,000 columns"),
    "metadata.bag": (long_metadata, "metadata.yaml is over 2 MB"),
    "chunk.mcap": (
        lambda _: b"\x89MCAP0\r\n" + struct.pack("<BQ16xQ", 6, 40, 4 << 30) + bytes(99),
        "unpacks to over 512 MB",
    ),
    "chunk.bag": (
        lambda _: b"#ROSBAG V2.0\n" + struct.pack("<2I5s2I", 13, 9, b"size=", 3 << 30, 0),
        "unpacks to over 512 MB",
    ),
    "understated.bag": (understated_ros1, "over 200 times its size"),
    "understated chunk": (understated_mcap, "a part of it unpacks to over"),
    "vast message": (vast_message, "unpacks to over 16,777,216 bytes"),
    "packed.db3.zstd": (lambda _: zeros(), "over 200 times its size"),
    "key.toml": (lambda _: "a." * 100_000 + "a = 1", "a key has over 16 parts"),
    "quoted key.toml": (lambda _: "[" + '"a" . ' * 30_000 + "a]", "a key has over 16 parts"),
    "integer.toml": (lambda _: "version = " + "1" * 5000, "over 200 characters"),
    "hexadecimal.toml": (lambda _: "version = 0x" + "f" * 5000, "over 200 characters"),
    "profiles.toml": (
        lambda _: "".join(f"[profiles.p{k}]\n" for k in range(40_000)),
        "over 1,000 entries",
    ),
    "deep.toml": (lambda _: "a = " + "[" * 100_000, "nested too deeply"),
    "large.toml": (lambda _: "#\n" * (1 << 20), "over 1 MB"),
    "links.urdf": (lambda _: chain(40_000), "over 200,000 elements"),
    "more links.urdf": (lambda _: chain(1001), "over 1,000 links"),
    "moving.urdf": (lambda _: chain(1000, "revolute"), "999 joints and at most"),
    "deep.urdf": (lambda _: "<robot>" + "<a>" * 100_000, "nest over 64 deep"),
    "deep.json": (lambda _: "[" * 100_000, "not a whole JSON file"),
}


@pytest.fixture(scope="module")
def causes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, (make, _) in PAST.items():
        if (content := make(folder / name)) is not None:
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    said = subprocess.check_output([sys.executable, "-c", READER, *(folder / n for n in PAST)])
    return dict(zip(PAST, map(json.loads, said.splitlines()), strict=True))


@pytest.mark.parametrize("name", PAST)
def test_a_file_past_a_limit_is_refused_under_a_cap_on_memory_and_time(causes, name):
    assert PAST[name][1] in causes[name]


def test_files_at_the_limits_are_read(tmp_path):
    (tmp_path / "a.urdf").write_text(chain(1000))
    assert load_robot(tmp_path / "a.urdf").mass_kg == pytest.approx(999)
    lines = (f"[profiles.p{k}]\nnumber = {k + 1} # {'.' * 30}\n" for k in range(1000))
    (tmp_path / "a.toml").write_text("".join(lines))
    assert len(load_settings(tmp_path / "a.toml").profiles) == 1000


@pytest.mark.parametrize("is_packed", [True, False])
def test_a_matlab_file_may_hold_arrays_of_every_class(tmp_path, clean, is_packed):
    others = {
        "cell": np.array(["a", np.ones(3), {"b": 1j}, np.empty(0)], object),
        "sparse": scipy.sparse.eye(4, format="csc") * 1j,
        "rows": np.rec.fromarrays([[1, 2], [3.0, 4.0]], names="a,b"),
        "flag": True,
        "text": "",
    }
    run = others | {"t": clean.t, "q": clean.q, "dq": clean.dq, "tau": clean.tau}
    scipy.io.savemat(tmp_path / "log.mat", others | {"run": run}, do_compression=is_packed)
    (read,) = read_whole(tmp_path / "log.mat", "demo", None).recordings
    assert (read.rows() == clean.rows()).all()
