"""`torquewatch excite`. It writes a file, and never moves the arm."""

from argparse import Namespace

import numpy as np

from torquewatch.cli.common import given_settings, named_robot
from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.files import check_output, write_table
from torquewatch.loading import load_robot
from torquewatch.monitor.arm.model import nominal_model
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.commission.trajectory.excite import Designer, Limits
from torquewatch.monitor.kernel.motion import SLIDE_M_PER_RAD
from torquewatch.monitor.setup.adjustable import configured_thresholds
from torquewatch.terminal import show, show_table, tell

# For a joint whose URDF gives no speed limit, or a token one.
USUAL_SPEED = 3.2
# Of a joint's range, kept clear at each end.
END_MARGIN = 0.03
COMPARED = 15
MAX_ROWS = 1_000_000


def main(args: Namespace) -> int:
    settings = given_settings(args) or Settings()
    name = named_robot(args, settings)
    check_output(args.out, [name, args.config])
    if not (args.seconds >= 2 and 20 <= args.seconds * args.rate <= MAX_ROWS):
        cause = f"{args.seconds:g} s at {args.rate:g} Hz is too little or too much"
        raise InputError("--seconds", cause, f"Give 2 s or more, and 20 to {MAX_ROWS:,} rows")
    robot = load_robot(name, settings)
    designer = Designer(nominal_model(robot, settings), _limits(args, robot, settings))
    tell("Designing. This takes some seconds.")
    rng = np.random.default_rng(args.seed)
    weights = designer.design(rng)
    t = np.linspace(0, args.seconds, round(args.seconds * args.rate) + 1)
    q, dq, ddq = designer.states(weights, t)
    write_table(args.out, t, {"q": q, "dq": dq})

    rows = zip(robot.joints, q[0], q.min(0), q.max(0), *np.abs([dq, ddq]).max(axis=1), strict=True)
    show_table(
        ("joint", "start", "lowest", "highest", "speed", "acceleration"),
        ((joint, *(f"{value:.2f}" for value in values)) for joint, *values in rows),
        align="<>>>>>",
    )
    usual = np.median([designer.conditions(designer.random(rng)) for _ in range(COMPARED)], axis=0)
    balanced, in_si = designer.conditions(weights)
    show(f"Condition number, balanced: {balanced:.1f}, and {usual[0]:.1f} for random trajectories.")
    show(f"Condition number, in SI:    {in_si:.0f}, and {usual[1]:.0f} for random trajectories.")
    show(f"Wrote {args.out}: one period of {args.seconds:g} s, from rest to rest. Repeat it.")
    unchecked = "the links' thickness" if args.box else "its surroundings, since no --box is given"
    tell(f"Warning: Not checked: the arm against itself, and {unchecked}. Try it slowly first.")
    return 0


def _limits(args: Namespace, robot: Robot, settings: Settings) -> Limits:
    unit = np.where(robot.slides, SLIDE_M_PER_RAD, 1.0)
    low, high = robot.position_limits.T
    unbounded = robot.wraps | (low >= high)
    start = (
        np.where(unbounded, 0.0, (low + high) / 2) if args.start is None else np.array(args.start)
    )
    if start.shape != (robot.n,):
        raise InputError("--start", f"it has {len(start)} values", f"Give {robot.n}, one per joint")
    box = None if args.box is None else np.reshape(args.box, (2, 3))
    if box is not None and (box[0] >= box[1]).any():
        raise InputError("--box", "it is empty", "Give XMIN YMIN ZMIN XMAX YMAX ZMAX")
    margin, swing = END_MARGIN * (high - low), args.swing * unit
    peaks = [
        joint.peak_nm or np.inf for joint in configured_thresholds(robot, settings).joints.values()
    ]
    return Limits(
        start=start,
        lowest=np.maximum(start - swing, np.where(unbounded, -np.inf, low + margin)),
        highest=np.minimum(start + swing, np.where(unbounded, np.inf, high - margin)),
        speed=args.speed * np.minimum(robot.speed_limit, USUAL_SPEED * unit),
        acceleration=args.acceleration * unit,
        torque=args.torque * np.array(peaks),
        box=box,
        period_s=args.seconds,
    )
