"""Simulated arms behind makers' controllers, each as in `device`."""

import json
import subprocess
import sys
from functools import partial

from tests.live.device import Device
from tests.live.rig import ROOT, DeviceProcess
from tests.live.servers import (
    Dashboard,
    DobotDashboard,
    DobotFeedback,
    EliteDashboard,
    PolyscopeX,
    Rtde,
    Rtsi,
    XarmCommands,
    XarmReports,
)


class XarmDevice(Device):
    def __init__(self, urdf):
        super().__init__(urdf)
        self.reports, self.commands = XarmReports(), XarmCommands()
        self.urls = [f"xarm://127.0.0.1:{one.port}" for one in (self.reports, self.commands)]
        self.send = self.reports.send_sample

    def is_permitted(self):
        return self.commands.state != 4


class PolyscopeDevice(Device):
    def __init__(self, urdf):
        super().__init__(urdf)
        self.rtde, self.api = Rtde(version=(10, 11)), PolyscopeX()
        self.urls = [
            f"rtde://127.0.0.1:{self.rtde.port}",
            f"polyscope-x://127.0.0.1:{self.api.port}",
        ]
        self.send = self.rtde.send_sample

    def is_permitted(self):
        return self.api.state == "PLAYING"


class DashboardDevice(Device):
    """It moves while its program runs, be that in local control or not."""

    def __init__(self, source, stream, stop, dashboard, urdf):
        super().__init__(urdf)
        self.stream, self.dashboard, self.remote, self.plays = stream(), dashboard(), True, False
        self.urls = [
            f"{source}://127.0.0.1:{self.stream.port}",
            f"{stop}://127.0.0.1:{self.dashboard.port}?command=pause",
        ]
        self.send = self.stream.send_sample

    def is_permitted(self):
        # Play resumes only a program that is paused.
        if self.plays and self.dashboard.state == "paused":
            self.dashboard.state = "running"
        self.dashboard.remote, self.plays = self.remote, False
        return self.dashboard.state == "running"


CONTROLLERS = {
    "xarm": XarmDevice,
    "polyscope-x": PolyscopeDevice,
    "ur": partial(DashboardDevice, "rtde", Rtde, "ur-dashboard", Dashboard),
    "elite": partial(DashboardDevice, "rtsi", Rtsi, "elite", EliteDashboard),
    "dobot": partial(DashboardDevice, "dobot", DobotFeedback, "dobot", DobotDashboard),
}


class ControllerProcess(DeviceProcess):
    def __init__(self, kind, urdf):
        command, pipe = [sys.executable, "-m", __name__, kind, urdf], subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=ROOT)
        self.source, self.stop = json.loads(self.process.stdout.readline())


if __name__ == "__main__":
    CONTROLLERS[sys.argv[1]](sys.argv[2]).run()
