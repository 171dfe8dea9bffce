"""The outputs that end or pause the robot's program, against each maker's mock controller."""

import contextlib
import socket
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.hardware.test_outputs import HALT, PERMIT, STARTING, failure_of, keep_writing, opened
from tests.live.rig import until
from tests.live.servers import Dashboard, DobotDashboard, EliteDashboard, PolyscopeX
from torquewatch import Settings
from torquewatch.errors import HardwareError
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.outputs.catalogue import open_output, parse_outputs
from torquewatch.hardware.outputs.dashboard import Dashboard as DashboardClient
from torquewatch.hardware.outputs.output import Decision, LocalControlError
from torquewatch.hardware.outputs.polyscope_x import RobotApi
from torquewatch.hardware.outputs.program import ProgramStop

MOCKS = {
    "ur-dashboard": Dashboard,
    "elite": EliteDashboard,
    "dobot": DobotDashboard,
    "polyscope-x": PolyscopeX,
}
LOCAL = {"remote": False, "mode": "LOCAL"}
each_maker = pytest.mark.parametrize("scheme", MOCKS)


@contextlib.contextmanager
def controller(scheme, options="", **attributes):
    """The output is not given a thread, so each write has had its answer when it returns."""
    with MOCKS[scheme]() as robot:
        vars(robot).update(attributes)
        (address,) = parse_outputs([f"{scheme}://127.0.0.1:{robot.port}{options}"])
        client = RobotApi if scheme == "polyscope-x" else DashboardClient
        with contextlib.closing(ProgramStop(client(address), address)) as output:
            yield robot, output


@each_maker
@pytest.mark.parametrize(("options", "state"), [("", "stopped"), ("?command=pause", "paused")])
def test_a_program_is_halted_only_for_a_stop_and_never_resumed(scheme, options, state):
    with controller(scheme, options) as (robot, output):
        for decision in (STARTING, PERMIT):
            output.write(decision)
        assert robot.state in ("running", "PLAYING")
        # The later ones are refused, which is no failure because the program no longer runs.
        for decision in (HALT, HALT, HALT, STARTING, PERMIT):
            output.write(decision)
            assert robot.state.lower() == state


@each_maker
def test_a_program_that_is_started_during_a_stop_is_halted_again(scheme):
    with controller(scheme, "?command=pause") as (robot, output):
        running = robot.state
        for robot.state in (running, running):
            output.write(HALT)
            assert robot.state.lower() == "paused"


@each_maker
def test_a_program_that_cannot_be_paused_is_ended(scheme):
    with controller(scheme, "?command=pause", refuses=["pause"]) as (robot, output):
        output.write(HALT)
        assert robot.state.lower() == "stopped"


def test_a_program_that_is_still_pausing_is_not_ended():
    with controller("dobot", "?command=pause") as (robot, output):
        output.write(HALT)
        robot.state, robot.refuses = "running", ["pause"]
        output.write(HALT)
        assert "Stop()" not in robot.commands


@each_maker
@pytest.mark.parametrize("options", ["", "?command=pause"])
def test_a_program_that_runs_on_is_a_failure(scheme, options):
    refusing = controller(scheme, options, refuses=["pause", "stop"])
    with refusing as (_, output), pytest.raises(HardwareError, match="refused the stop, with"):
        output.write(HALT)


@each_maker
@pytest.mark.parametrize("decision", [PERMIT, HALT])
def test_local_control_is_told_apart_and_ends_with_the_switch(scheme, decision):
    with controller(scheme, **LOCAL) as (robot, output):
        with pytest.raises(LocalControlError):
            output.write(decision)
        robot.remote, robot.mode = True, "REMOTE"
        output.write(HALT)
        assert robot.state.lower() == "stopped"


def test_local_control_alone_is_a_failure_before_a_stop_is_needed():
    with Dashboard() as robot:
        robot.remote = False
        with opened(f"ur-dashboard://127.0.0.1:{robot.port}") as output:
            assert "add a fail-safe output" in failure_of(output, PERMIT)


def test_local_control_is_one_warning_for_as_long_as_a_fail_safe_output_works(capsys):
    with Dashboard() as robot, socket.socket(type=socket.SOCK_DGRAM) as relay:
        robot.remote = False
        relay.bind(("127.0.0.1", 0))
        urls = f"ur-dashboard://127.0.0.1:{robot.port}", f"udp://127.0.0.1:{relay.getsockname()[1]}"
        permit, stop = (
            open_output(address, Joints.of("ab", {}), Settings())[0]
            for address in parse_outputs(urls)
        )
        with contextlib.closing(stop):
            for decision in (Decision(), PERMIT, HALT):
                permit.write(decision)
                stop.write(decision)
            assert until(lambda: capsys.readouterr().err).count("local control") == 1
            permit.close()
            with pytest.raises(OSError, match="Bad file descriptor"):
                permit.write(HALT)
            with pytest.raises(LocalControlError):
                stop.write(HALT)


def test_a_dashboard_may_greet_late_and_answer_a_stop_only_once_the_arm_has_halted():
    robot = Dashboard(greeting_s=1.2, reply_s=0.5)
    with robot, opened(f"ur-dashboard://127.0.0.1:{robot.port}") as output:
        output.write(PERMIT)
        robot.reply_s, robot.halting_s = 0, 1.4
        keep_writing(output, HALT, lambda: robot.commands.count("stop") > 1)
    assert robot.state == "stopped"


def test_no_permit_is_given_while_a_stop_goes_unanswered():
    with Dashboard() as robot, opened(f"ur-dashboard://127.0.0.1:{robot.port}") as output:
        robot.halting_s, began = 1.6, time.monotonic()
        keep_writing(output, HALT, lambda: time.monotonic() - began > 1.3)
        with pytest.raises(HardwareError, match="does not answer"):
            output.write(PERMIT)


def test_a_controller_without_a_dashboard_is_pointed_to_polyscope_x():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with opened(f"ur-dashboard://127.0.0.1:{deaf.getsockname()[1]}") as output:
            assert "use polyscope-x://" in failure_of(output, STARTING)


def test_a_dobot_that_has_another_client_is_a_failure():
    busy = controller("dobot", answer=lambda _: "Connection refused, IP:Port has been occupied")
    with busy as (_, output), pytest.raises(HardwareError, match="takes one client"):
        output.write(STARTING)


@pytest.mark.parametrize("software", [{"mode": None}, {"moved": 307}])
def test_other_versions_of_polyscope_x_are_stopped_too(software):
    with controller("polyscope-x", **software) as (robot, output):
        for decision in (STARTING, HALT, HALT):
            output.write(decision)
    assert robot.state == "STOPPED"
    assert all(request == ("PUT", {"action": "stop"}) for request in robot.requests)


@pytest.mark.parametrize(
    ("software", "message"),
    [({"mode": None, "state": None}, "needs PolyScope X 10.11"), ({"moved": 302}, "answered 302")],
)
def test_a_server_without_the_robot_api_is_a_failure(software, message):
    other = controller("polyscope-x", **software)
    with other as (_, output), pytest.raises(HardwareError, match=message):
        output.write(STARTING)


def test_a_server_that_speaks_no_http_is_a_failure():
    with Dashboard() as robot, opened(f"polyscope-x://127.0.0.1:{robot.port}") as output:
        assert "does not answer in HTTP" in failure_of(output, STARTING)


@settings(max_examples=30, deadline=None)
@given(
    st.sampled_from(["ur-dashboard", "elite", "dobot"]),
    st.binary(max_size=600).map(lambda data: data.decode("latin-1")),
)
def test_no_other_answer_passes_for_a_stop(scheme, text):
    babbling = controller(scheme, answer=lambda _: f"?{text.replace(chr(10), '')};\n")
    with babbling as (_, output), pytest.raises(HardwareError):
        output.write(HALT)
