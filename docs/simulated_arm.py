"""A simulated arm for following docs/guide.md without a robot.

    python docs/simulated_arm.py [SAMPLE_PORT PERMIT_PORT]

It repeats a work cycle, and sends its joints' state over UDP at 250 Hz. Type one of the words in
`COMMANDS` and press Enter to make something happen. Ctrl-C ends it.
"""

import contextlib
import json
import select
import socket
import sys
import time

import numpy as np

from torquewatch.simulation import ArmModel, Drives, FeedforwardPid, Plant, read_urdf

COMMANDS = {
    "push": "someone pushes the tool with 40 N for half a second",
    "cable": "from now on, a cable drags at one place in the cycle",
    "wire": "the stop is wired, so from now on the arm moves only with a permit",
    "bridge": "the stop is bridged, so the arm moves without a permit again",
    "edit": "from the next cycle on, the program swings further out",
    "press": "from now on, the program presses a part home with 30 N",
}
PERIOD_S = 0.004
# Silence is a stop: a permit that is not renewed runs out after this time.
PERMIT_LASTS_S = 0.1

POSES = np.array(
    [
        [0.0, 0.5, 0.0, 1.1, 0.0, 0.8, 0.0],
        [0.8, 0.8, 0.3, 0.7, 0.5, 1.2, 0.6],
        [0.3, 0.1, -0.4, 1.5, -0.5, 0.4, -0.5],
        [-0.8, 0.7, 0.4, 1.2, 0.3, 0.9, 0.7],
        [-0.4, 0.3, -0.3, 0.6, -0.6, 0.3, -0.3],
    ]
)
EDITED_POSES = np.array([POSES[0], [1.5, 1.0, 0.6, 0.4, 0.9, 1.4, 1.1], *POSES[2:]])
MOVE_S, STARTING_S, BRAKING_S = 2.0, 0.5, 0.15
PUSH_N, PUSH_S = np.array([0.0, 40.0, 0.0]), 0.5
CABLE_N, CABLE_FROM_S, CABLE_S = np.array([0.0, 20.0, 0.0]), 4.8, 0.4
PRESS_N, PRESS_FROM_S, PRESS_S = np.array([0.0, 0.0, 30.0]), 7.6, 0.8
# A mistake for `torquewatch doctor` to find: the fourth joint reports its torque reversed.
TORQUE_SIGNS = np.array([1, 1, 1, -1, 1, 1, 1])


class Cell:
    """The arm, its program, and what happens to it."""

    def __init__(self):
        urdf = read_urdf("demo")
        effort = ArmModel(urdf).effort
        model = ArmModel(urdf, rotor=0.006 * effort)
        drives = Drives(
            0.015 * effort, 0.012 * effort, velocity_noise=0.0005, torque_noise=0.0015 * effort
        )
        self.arm = Plant(model, POSES[0], drives, period_s=PERIOD_S)
        inertia = np.diag(model.inertia(POSES[0]))
        self.servo = FeedforwardPid(model, self.path, kp=1200 * inertia, kd=50 * inertia)
        # A stop slows the program's clock to a standstill, so the arm brakes along its path.
        self.program_s = self.pace = 0.0
        self.pushed_at_s, self.cable_drags = -PUSH_S, False
        self.poses, self.is_edited, self.presses = POSES, False, False

    def path(self, _):
        move, x = divmod(self.program_s / MOVE_S, 1)
        start, end = self.poses[int(move) % len(POSES)], self.poses[int(move + 1) % len(POSES)]
        rate = self.pace / MOVE_S
        return (
            start + (end - start) * x**3 * (10 - 15 * x + 6 * x**2),
            (end - start) * 30 * x**2 * (1 - x) ** 2 * rate,
            (end - start) * 60 * x * (1 - x) * (1 - 2 * x) * rate**2,
        )

    def step(self, may_move):
        """Simulate one period, and return the sample as the fields of a datagram."""
        change = PERIOD_S / STARTING_S if may_move else -PERIOD_S / BRAKING_S
        self.pace = min(max(self.pace + change, 0.0), 1.0)
        self.program_s += self.pace * PERIOD_S
        push = pulse((self.arm.t - self.pushed_at_s) / PUSH_S)
        cycle_s = self.program_s % (MOVE_S * len(POSES))
        if self.is_edited and cycle_s > 2 * MOVE_S:  # The edited pose has been left behind.
            self.poses = EDITED_POSES
        drag = self.cable_drags * pulse((cycle_s - CABLE_FROM_S) / CABLE_S)
        press = self.presses * pulse((cycle_s - PRESS_FROM_S) / PRESS_S)
        self.arm.force_n = push * PUSH_N + self.pace * (drag * CABLE_N + press * PRESS_N)
        t, q, dq, tau = self.arm.step(self.servo)
        return {"t": t, "q": q.tolist(), "dq": dq.tolist(), "tau": (TORQUE_SIGNS * tau).tolist()}


def pulse(x):
    """Rise from 0 to 1 and fall again, as x goes from 0 to 1."""
    return min(1.0, 5 * x, 5 * (1 - x)) if 0 < x < 1 else 0.0


def main(sample_port=7400, permit_port=7401):
    cell, inputs = Cell(), [sys.stdin]
    link = socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
    link.bind(("127.0.0.1", permit_port))
    print(*(f"{word:6} {meaning}" for word, meaning in COMMANDS.items()), sep="\n", flush=True)
    is_wired, was_moving, permitted_until, began = False, False, 0.0, time.monotonic()
    while True:
        wait_s = max(0.0, began + cell.arm.t - time.monotonic())
        if select.select(inputs, [], [], wait_s)[0]:
            # Unbuffered, so that select sees a second line that came with the first.
            line = sys.stdin.buffer.raw.readline()
            word = line.decode(errors="replace").strip()
            is_wired = word == "wire" or (is_wired and word != "bridge")
            cell.is_edited |= word == "edit"
            cell.presses |= word == "press"
            cell.cable_drags |= word == "cable"
            if word == "push":
                cell.pushed_at_s = cell.arm.t
            if not line:
                inputs = []
            elif word:
                print(COMMANDS.get(word, f"Type one of: {', '.join(COMMANDS)}"), flush=True)

        with contextlib.suppress(BlockingIOError):
            while True:
                permit = json.loads(link.recv(4096))["permit"]
                permitted_until = time.monotonic() + PERMIT_LASTS_S if permit else 0.0
        may_move = not is_wired or time.monotonic() < permitted_until
        if may_move != was_moving:
            print("The arm moves." if may_move else "The arm halts.", flush=True)
        was_moving = may_move
        link.sendto(json.dumps(cell.step(may_move)).encode(), ("127.0.0.1", sample_port))


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main(*map(int, sys.argv[1:]))
