"""How the ROS 2 source finds a node that keeps to its machine.

Each side is a process in a network namespace, since Cyclone reads its settings only once, and
would announce itself on every network.
"""

import os
import subprocess
import sys

import pytest

from tests.live.conftest import LOOPBACK_DDS
from tests.live.rig import PATIENCE_S
from torquewatch import InputError, Settings
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.sources import open_source

pytest.importorskip("cyclonedds")

ISOLATED = [
    *("unshare", "--map-root-user", "--net", "sh", "-ec"),
    "ip link set lo up; ip link add cell type veth peer name far; "
    "ip address add 192.0.2.1/24 dev cell; ip link set cell up; ip link set far up; "
    'exec "$@"',
    "-",
]
# Each case has its own domain, in which a child publishes as a node that keeps to localhost does.
PROGRAM = """
import os, re, sys, time
from cyclonedds import domain, pub, topic
from torquewatch import Settings
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.sources import open_source
from torquewatch.hardware.streams import ros2

local, parent = sys.argv[1], os.getpid()
cases = [
    ("/NS_1/arm?", {"ROS_LOCALHOST_ONLY": "1"}),
    ("/NS_1/arm?", {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}),
    ("/NS_1/arm?discovery=localhost&", {"CYCLONEDDS_URI": local}),
    ("/arm?discovery=localhost&", {}),
    ("/NS_1/arm?", {}),
]
if not os.fork():
    os.environ["CYCLONEDDS_URI"] = local
    nodes = [domain.DomainParticipant(number) for number in range(len(cases))]
    writers = [pub.DataWriter(n, topic.Topic(n, "rt/NS_1/arm", ros2.JointState)) for n in nodes]
    message = ros2.JointState(ros2.Header(ros2.Time(1, 0), ""), ["a"], [1.0], [2.0], [3.0])
    while os.getppid() == parent:
        for writer in writers:
            writer.write(message)
        time.sleep(0.01)
    os._exit(0)
for number, (path, variables) in enumerate(cases):
    os.environ.update(variables)
    source = open_source(f"ros2://{path}domain={number}", Joints.of("a", {}), Settings())
    while not (sample := source.read(0.02)) and re.search("Only this|been found", source.trouble()):
        pass
    print("sample" if sample else source.trouble(), flush=True)
    for name in variables:
        del os.environ[name]
os._exit(0)
"""


def test_a_node_on_localhost_is_read_and_a_wrong_topic_or_range_is_named():
    if subprocess.run(["env", *ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("there are no network namespaces")
    plain = {
        name: text for name, text in os.environ.items() if not name.startswith(("ROS_", "CYCLONE"))
    }
    command = [*ISOLATED, sys.executable, "-c", PROGRAM, LOOPBACK_DDS]
    said = subprocess.check_output(command, env=plain, text=True, timeout=PATIENCE_S)
    *found, other_topic, other_range = said.splitlines()
    assert found == ["sample"] * 3
    assert "published on /NS_1/arm. Name the right topic" in other_topic
    assert "?discovery=localhost" in other_range


def test_an_unknown_range_is_refused():
    with pytest.raises(InputError, match="Use 'localhost'"):
        open_source("ros2:///arm?discovery=local", Joints.of("a", {}), Settings())
