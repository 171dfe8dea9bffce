"""Builders that several test files share."""

import msgspec
import numpy as np

from torquewatch.records import Recording


def as_if_slower(calibration, share=0.3):
    """Return it as if it had seen only this share of its speeds."""
    content = msgspec.to_builtins(calibration)
    coverage = content["with_measured_velocity"]["thresholds"]["coverage"]
    for key in ("speed_forward", "speed_backward"):
        coverage[key] = [share * speed for speed in coverage[key]]
    return msgspec.convert(content, type(calibration))


def write_log(path, recording):
    groups = {"q": recording.q, "dq": recording.dq, "tau": recording.tau}
    columns = {"t": recording.t} | {
        f"{name}{j + 1}": column
        for name, values in groups.items()
        if values is not None
        for j, column in enumerate(values.T)
    }
    if recording.wrench is not None:
        columns |= dict(zip(("Fx", "Fy", "Fz", "Mx", "My", "Mz"), recording.wrench.T, strict=True))
    for name in ("contact", "payload_kg", "profile"):
        if (values := getattr(recording, name)) is not None:
            columns[name] = values
    table = np.column_stack(list(columns.values()))
    np.savetxt(path, table, "%.9g", ",", header=",".join(columns), comments="")
    return path


def without(recording, rows):
    parts = (recording.t, recording.q, recording.dq, recording.tau)
    return Recording(recording.name, *(np.delete(part, rows, axis=0) for part in parts))


def latest(changes):
    """Each event once, in its last form."""
    return list({event.number: event for event in changes}.values())


def events_in(recording, monitor):
    monitor.run(recording)
    return latest(monitor.take_events())


def stops(events):
    return [event for event in events if event.kind != "contact"]


def causes(events):
    return [event.cause for event in stops(events)]


def drive(arm, monitor, seconds, *, obey=True):
    """Run the arm under the monitor, and return the events that opened or closed."""
    for _ in range(round(seconds / arm.period_s)):
        permit = monitor.step(*arm.advance())
        if obey:
            arm.permit = permit
    return latest(monitor.take_events())


def random_urdf(rng, kinds):
    """A chain of the given joint types, with skew axes and full inertia tensors."""

    def words(values):
        return " ".join(map(str, values))

    def origin():
        return (
            f'<origin xyz="{words(rng.uniform(-0.3, 0.3, 3))}" rpy="{words(rng.normal(size=3))}"/>'
        )

    parts = ['<robot name="random"><link name="l0"/>']
    for k, kind in enumerate(kinds, 1):
        axis = rng.normal(size=3) if k % 2 else np.eye(3)[k % 3] * rng.choice([-1, 1])
        xx, yy, zz = rng.uniform(0.02, 0.03, 3)
        parts.append(
            f'<joint name="j{k}" type="{kind}"><parent link="l{k - 1}"/><child link="l{k}"/>'
            f'{origin()}<axis xyz="{words(axis / np.linalg.norm(axis))}"/>'
            '<limit lower="-3" upper="3" effort="5000" velocity="9"/></joint>'
            f'<link name="l{k}"><inertial>{origin()}<mass value="{rng.uniform(0.3, 4)}"/>'
            f'<inertia ixx="{xx}" iyy="{yy}" izz="{zz}" ixy="0.002" ixz="-0.001" iyz="0.003"/>'
            "</inertial></link>"
        )
    return "".join([*parts, "</robot>"])
