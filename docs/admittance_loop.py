"""Your own admittance loop, fed by the `tau_ext` of the permit stream. The arm here is simulated.

    torquewatch run --robot demo --calibration arm.json --config soft.toml \
        --source udp://127.0.0.1:7400 --stop udp://127.0.0.1:7401
    python docs/admittance_loop.py 7400 7401

A hand that guides the arm is a contact, so `soft.toml` must raise `detection.threshold_scale` above
the guiding force. Harder forces still withdraw the permit.
"""

import json
import socket
import sys

import numpy as np

from torquewatch.simulation import ArmModel, ComputedTorque, Drives, Plant, read_urdf

PERIOD_S = 0.004
# Each joint moves as if it had this inertia and damping. Less torque than the dead band is noise.
INERTIA, DAMPING, DEAD_BAND_NM = 1.0, 15.0, 0.5
START = np.array([0, 0.5, 0, 1.1, 0, 0.8, 0])

source_port, permit_port = map(int, sys.argv[1:])
link = socket.socket(type=socket.SOCK_DGRAM)
link.bind(("127.0.0.1", permit_port))
link.recv(4096)  # The watcher is ready once it sends.
link.settimeout(5)

effort = ArmModel(read_urdf("demo")).effort
model = ArmModel(read_urdf("demo"), rotor=0.006 * effort)
model.carry(0.5)
arm = Plant(
    model, START, Drives(0.015 * effort, 0.012 * effort, torque_noise=0.05), period_s=PERIOD_S
)
q, dq = START.astype(float), np.zeros(7)
servo = ComputedTorque(model, lambda _: (q, dq, 0 * dq))

for push_n in (0, 10):
    arm.force_n = (0, push_n, 0)
    for _ in range(round(1 / PERIOD_S)):
        sample = arm.step(servo)
        message = {"t": sample.t, **{k: getattr(sample, k).tolist() for k in ("q", "dq", "tau")}}
        link.sendto(json.dumps(message).encode(), ("127.0.0.1", source_port))
        # A real arm must hold when no answer comes. Here that raises TimeoutError.
        while (answer := json.loads(link.recv(4096)))["t"] != sample.t and arm.t > 0.05:
            pass
        torque = np.array(answer["tau_ext"])
        torque -= torque.clip(-DEAD_BAND_NM, DEAD_BAND_NM)
        dq = dq + PERIOD_S * (torque - DAMPING * dq) / INERTIA if answer["permit"] else 0 * dq
        q = q + PERIOD_S * dq
    moved_mm = 1000 * (model.position(arm.q) - model.position(START))[1]
    print(f"After a second of {push_n} N, the tool has given way by {moved_mm:.0f} mm")
