"""A simulated arm that speaks a real protocol, in a process of its own.

It prints its source and stop URLs, then answers each line of JSON, which sets attributes, with
its speed. It obeys only the stop output that it named.
"""

import contextlib
import json
import select
import socket
import sys
import time

import numpy as np

from tests.live.frames import FRAMES
from tests.live.servers import Dashboard, Rtde, Socketcand
from torquewatch.hardware.sim.arm import SimulatedArm

PERMIT_LASTS_S = 0.3


class Device:
    def __init__(self, urdf):
        self.arm = SimulatedArm(urdf, seed=1)
        self.works = True
        self.force_n, self.obeys, self.silent, self.payload_kg = None, True, False, 0.0
        self.permitted_until, self.rise_s, self.pushed_s = 0.0, 0.0, 0.0
        # How fast its clock runs, and for how long it stands once.
        self.pace, self.pause_s = 1.0, 0.0

    def heard(self, permit):
        self.permitted_until = time.monotonic() + PERMIT_LASTS_S if permit else 0.0

    def is_permitted(self):
        return time.monotonic() < self.permitted_until

    def run(self):
        print(json.dumps(self.urls), flush=True)
        due_at = time.monotonic()
        while True:
            due_at, self.pause_s = due_at + self.arm.period_s / self.pace + self.pause_s, 0.0
            while select.select([sys.stdin], [], [], max(0, due_at - time.monotonic()))[0]:
                if not (line := sys.stdin.readline()):
                    return
                for name, value in json.loads(line).items():
                    setattr(self, name, value)
                self.arm.carry(self.payload_kg)
                print(np.abs(self.arm.dq).max(), flush=True)
            self.arm.permit = (self.is_permitted() or not self.obeys) and self.works
            self.pushed_s = self.pushed_s + self.arm.period_s if self.force_n else 0.0
            share = min(self.pushed_s / self.rise_s, 1.0) if self.rise_s else 1.0
            self.arm.force_n = self.force_n and np.multiply(self.force_n, share)
            sample = self.arm.advance()
            if not self.silent:
                self.send(sample)


class UdpDevice(Device):
    """`spoil` names a way to send something other than good samples."""

    def __init__(self, urdf):
        super().__init__(urdf)
        self.socket = socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self.socket.bind(("127.0.0.1", 0))
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind(("127.0.0.1", 0))
            self.peer = probe.getsockname()
        self.urls = [
            f"udp://127.0.0.1:{port}" for _, port in (self.peer, self.socket.getsockname())
        ]
        self.spoil, self.held, self.signals = None, [], {}
        # Fields that keep their last value, and for how many samples `enabled` is false and true.
        self.sticks, self.last, self.enabling, self.creep_rad_s, self.crept = [], {}, [0, 1], 0, 0.0

    def is_permitted(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                self.heard(json.loads(self.socket.recv(4096))["permit"])
        return super().is_permitted()

    def send(self, sample):
        values = [sample.t, *(part.tolist() for part in sample[1:])]
        fields = dict(zip(sample._fields, values, strict=True))
        self.crept += self.creep_rad_s * self.arm.period_s
        fields["q"][6] += self.crept
        self.last = fields | {name: self.last[name] for name in self.sticks}
        enabled = round(sample.t / self.arm.period_s) % sum(self.enabling) >= self.enabling[0]
        data = json.dumps(self.last | self.signals | {"enabled": enabled}).encode()
        self.held = [*self.held, data] if self.spoil else [data]
        match self.spoil:
            case None:
                datagrams = [data]
            case "garbage":
                datagrams = [np.random.default_rng(len(self.held)).bytes(200)]
            case "oversized":
                datagrams = [data + b" " * 9000]
            case "repeated":
                datagrams = self.held[:1]
            case "reordered":
                datagrams = self.held[:-3:-1] if len(self.held) % 2 else []
            case "ever later":
                datagrams = [self.held[len(self.held) // 4]] * (len(self.held) % 4 == 0)
        for datagram in datagrams:
            self.socket.sendto(datagram, self.peer)


class CanDevice(Device):
    def __init__(self, urdf, protocol):
        super().__init__(urdf)
        self.frames, self.lost_id, self.error, self.clock_step_s = FRAMES[protocol], None, None, 0
        self.bus = Socketcand(lambda frame_id, data: frame_id == 0x7F0 and self.heard(data[0]))
        self.link_up = True
        source = f"can://socketcand/can0?host=127.0.0.1&port={self.bus.port}&tcp_tune=true"
        self.urls = [source, "can://socketcand/can0?id=0x7F0"]

    def send(self, sample):
        self.bus.accepting = self.link_up
        if not self.link_up:
            self.bus.hang_up()
        t = 1.8e9 + sample.t + self.clock_step_s
        if self.error:
            self.bus.send_error(t, self.error)
        self.bus.send_frames(t, [one for one in self.frames(sample) if one[0] != self.lost_id])


class UrDevice(Device):
    """Its program runs from the start until the dashboard stops it."""

    def __init__(self, urdf):
        super().__init__(urdf)
        self.rtde, self.dashboard, self.link_up = Rtde(), Dashboard(), True
        self.urls = [
            f"rtde://127.0.0.1:{self.rtde.port}",
            f"ur-dashboard://127.0.0.1:{self.dashboard.port}",
        ]

    def is_permitted(self):
        return "stop" not in self.dashboard.commands

    def send(self, sample):
        self.rtde.accepting = self.link_up
        if not self.link_up:
            self.rtde.hang_up()
        self.rtde.send_sample(sample)


class RosDevice(UdpDevice):
    """It sends the joints in reverse, after a message about a gripper."""

    def __init__(self, urdf, names):
        from cyclonedds import domain, pub, topic

        from torquewatch.hardware.streams import ros2

        super().__init__(urdf)
        self.types, self.names, self.urls[0] = ros2, names, "ros2:///arm/joint_states?domain=77"
        participant = domain.DomainParticipant(77)
        subject = topic.Topic(participant, "rt/arm/joint_states", ros2.JointState)
        self.writer = pub.DataWriter(participant, subject)

    def send(self, sample):
        header = self.types.Header(self.types.Time(int(sample.t), int(sample.t % 1 * 1e9)), "")
        self.writer.write(self.types.JointState(header, ["finger"], [0.0], [], []))
        backwards = [list(values)[::-1] for values in (self.names, *sample[1:])]
        self.writer.write(self.types.JointState(header, *backwards))


if __name__ == "__main__":
    kind, urdf, *names = sys.argv[1:]
    others = {"udp": UdpDevice, "rtde": UrDevice, "ros2": lambda text: RosDevice(text, names)}
    (CanDevice(urdf, kind) if kind in FRAMES else others[kind](urdf)).run()
