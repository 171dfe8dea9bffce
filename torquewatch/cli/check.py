"""`torquewatch check`."""

import json
from argparse import Namespace
from dataclasses import asdict, dataclass

import numpy as np
from msgspec.structs import replace

from torquewatch.cli.common import given_settings, named_robot
from torquewatch.cli.images import check_image_path
from torquewatch.config.body import body_region
from torquewatch.config.calibration import Calibration
from torquewatch.config.settings import PayloadSettings, Settings
from torquewatch.errors import InputError
from torquewatch.files import check_output, write_table
from torquewatch.loading import make_model, named_calibration
from torquewatch.monitor.commission.assess.clamp import Clamp
from torquewatch.monitor.commission.assess.halts import Stop
from torquewatch.monitor.commission.assess.sites import rotor_sentence
from torquewatch.monitor.commission.trajectory.body_speed import ToolMotion, assumed_stopping_n
from torquewatch.monitor.commission.trajectory.feasibility import Breach, Feasibility, Motion
from torquewatch.monitor.setup.adjustable import configured_thresholds
from torquewatch.monitor.setup.peak_limits import proven_limits
from torquewatch.offline.opening import read_whole
from torquewatch.records import Array
from torquewatch.terminal import show, show_table, tell, warn

CHECK_VERSION = 1
INFEASIBLE = 1
SHOWN_STRETCHES = 8


@dataclass(frozen=True)
class Advice:
    """`too_fast` holds the start and the end of each stretch. Figures are of the worst moment."""

    region: str
    clamped: bool
    too_fast: list[tuple[float, float]]
    t_s: float
    speed_m_s: float
    permissible_m_s: float | None
    effective_mass_kg: float | None
    assumptions: list[str]


def main(args: Namespace) -> int:
    settings = _settings(args)
    if args.reaction_s is not None and not (args.body and args.clamped):
        raise InputError("--reaction-s", "it bears only on a clamp", "Add --body and --clamped")
    robot = named_robot(args, settings)
    for path in filter(None, (args.out, args.plot)):
        check_output(path, [args.trajectory, robot, args.config, args.calibration])
    if args.plot:
        check_image_path(args.plot)
    loaded = read_whole(args.trajectory, robot, settings, is_trajectory=True)
    _, calibration = named_calibration(args.calibration, settings)
    model = make_model(loaded.robot, calibration, settings)
    motion, warnings = Motion.of(loaded.recordings[0], model)
    limits = configured_thresholds(model.robot, settings, proven_limits(model.robot, calibration))
    trial = Feasibility(motion, model, limits, settings.limits.continuous_window_s)
    trial.check_resolution()
    uses = trial.breaches()
    breaches, slowing = [one for one in uses if one.is_over], trial.least_slowing()
    by_gravity = trial.gravity_breaches() if slowing is None else []
    advice, speeds = _advise(args, trial, calibration, settings) if args.body else (None, None)
    warnings = [*loaded.warnings, *warnings, *_blind_spots(trial)]

    if args.out:
        terms = {"tau": trial.terms.total, **trial.terms._asdict()}
        write_table(
            args.out, motion.t, {"q": motion.q, "dq": motion.dq, "ddq": motion.ddq, **terms}
        )
    if args.plot:
        from torquewatch.cli.images import draw_check

        draw_check(args.plot, trial, speeds)
    warn(warnings)
    if args.json:
        result = {
            "version": CHECK_VERSION,
            "feasible": not breaches,
            "worst": asdict(uses[0]) if uses else None,
            "breaches": list(map(asdict, breaches)),
            "slowing": slowing,
            "gravity_too_much": bool(by_gravity),
            "body": advice and asdict(advice),
            "warnings": warnings,
        }
        print(json.dumps(result, indent=1, allow_nan=False))
    else:
        _show_result(uses, slowing, by_gravity, float(motion.t[-1] - motion.t[0]))
        if advice:
            _show_advice(advice)
    return INFEASIBLE if breaches else 0


def _settings(args: Namespace) -> Settings:
    settings = given_settings(args) or Settings()
    if args.payload is None:
        return settings
    mass_kg, *centre = args.payload
    if mass_kg < 0 or len(centre) not in (0, 3):
        raise InputError("--payload", "it is no mass", "Give KG, or KG X Y Z in the tip's frame")
    return replace(
        settings, payload=PayloadSettings(mass_kg=mass_kg, centre_m=tuple(centre) or (0, 0, 0))
    )


def _blind_spots(trial: Feasibility) -> list[str]:
    is_bare = not trial.model.drive.any()
    unchecked = {
        "The torques leave out friction and rotors: give --calibration.": is_bare,
        "No continuous limit is checked: set limits.continuous_nm.": not any(
            joint.continuous_nm for joint in trial.limits.joints.values()
        ),
    }
    return [text for text, holds in unchecked.items() if holds]


def _advise(
    args: Namespace, trial: Feasibility, calibration: Calibration | None, settings: Settings
) -> tuple[Advice, Array]:
    """Return the advice, and the tool's speed and the permissible one, (2, samples)."""
    region, t = body_region(args.body, settings), trial.motion.t
    tool, assumptions = ToolMotion.of(trial.motion, trial.model), [rotor_sentence(trial.model)]
    speed, mass = tool.speed_m_s, tool.mass_kg
    if args.clamped:
        clamp = Clamp(region, Stop.of([], args.reaction_s))
        stopping_n = assumed_stopping_n(calibration, settings)
        allowed = tool.permissible_if_clamped(clamp, stopping_n)
        assumptions += [
            clamp.stop.sentence,
            f"A calibrated monitor is taken to ask for the stop at {stopping_n:.0f} N. Once the "
            "arm runs, `torquewatch assess` asks the monitor itself, for the links too.",
        ]
    else:
        allowed = tool.permissible_if_free(region)
        assumptions.append(
            f"The {args.body} can give way. If it cannot, far less is permissible: see --clamped."
        )
    share = np.nan_to_num(speed / allowed.clip(1e-9))
    edges = np.flatnonzero(np.diff(share > 1, prepend=False, append=False)).reshape(-1, 2)
    k = int(share.argmax())
    permissible_m_s, mass_kg = (
        float(values[k]) if share[k] else None for values in (allowed, mass)
    )
    stretches = [(float(t[start]), float(t[end - 1])) for start, end in edges]
    worst = float(t[k]), float(speed[k]), permissible_m_s, mass_kg
    advice = Advice(args.body, args.clamped, stretches, *worst, assumptions)
    if region.transient_factor is None:
        tell(f"Warning: No free impact on the {args.body} is allowed. Its clamping force is used.")
    return advice, np.array([speed, allowed])


def _show_result(
    uses: list[Breach], slowing: float | None, by_gravity: list[Breach], seconds: float
) -> None:
    breaches = [one for one in uses if one.is_over]
    worst_of_each = list({one.limit: one for one in reversed(uses) if one.share <= 1}.values())
    rows = sorted([*breaches, *worst_of_each], key=lambda one: -one.share)
    show_table(
        ("limit", "joint", "at [s]", "value", "allowed", "share"),
        (
            (
                b.limit,
                b.joint,
                f"{b.t_s:.2f}",
                f"{b.value:.2f}",
                f"{b.allowed:.2f}",
                f"{b.share:.0%}",
            )
            for b in rows
        ),
        align="<<>>>>",
    )
    show()
    if not breaches:
        show("Feasible.")
        return
    show(f"Not feasible: the worst is {breaches[0].joint}, at {breaches[0].t_s:.2f} s.")
    if any(one.limit == "position" for one in breaches):
        show("No slowing mends a position limit.")
    if by_gravity:
        one = by_gravity[0]
        show(
            f"Gravity alone is too much: {one.joint} needs {abs(one.value):.1f} "
            f"to hold the pose at {one.t_s:.2f} s."
        )
    elif slowing is None:
        show("No slowing is enough: gravity and friction together are too much.")
    elif slowing > 1:
        show(f"Torque and speed fit at {slowing:g} times as long: {slowing * seconds:.2f} s.")


def _show_advice(advice: Advice) -> None:
    whom = f"a {'clamped' if advice.clamped else 'free'} {advice.region}"
    stretches = [f"{start:.2f} to {end:.2f} s" for start, end in advice.too_fast[:SHOWN_STRETCHES]]
    more = ", and more" * (len(advice.too_fast) > SHOWN_STRETCHES)
    show()
    show(
        f"The tool is too fast for {whom}: {', '.join(stretches)}{more}."
        if stretches
        else f"The tool is never too fast for {whom}."
    )
    if advice.permissible_m_s is not None:
        show(
            f"At {advice.t_s:.2f} s it has {advice.speed_m_s:.2f} m/s, where an effective mass of "
            f"{advice.effective_mass_kg:.1f} kg permits {advice.permissible_m_s:.2g} m/s."
        )
    for line in advice.assumptions:
        show(line)
    show("This is advice from ISO/TS 15066:2016, not certification. Only a gauge validates a cell.")
