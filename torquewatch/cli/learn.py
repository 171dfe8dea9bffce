"""`torquewatch learn`: has the running gateway learn the work again, and shows what came of it."""

import time
from argparse import Namespace
from pathlib import Path

from torquewatch.cli.common import given_settings, state_dir
from torquewatch.cli.control import ANSWER_S, REFUSED, exchange, patiently, status_of
from torquewatch.config.adjustments import STORING_S
from torquewatch.config.learning import (
    CANDIDATE_FILE,
    CHECKING_S,
    LEARNING_FOLDER,
    LEARNING_SOCKET,
    UNDER_WAY,
    Comparison,
    Learning,
    Order,
    Receipt,
)
from torquewatch.terminal import Progress, show, show_table, tell

LOOK_S = 0.5
WHO_STOPS = {"both": "both", "in_force": "only the one in force", "candidate": "only the candidate"}


def main(args: Namespace) -> int:
    folder = state_dir(args, given_settings(args))
    learning = _look(folder)
    if args.discard:
        _send(folder, Order("discard"))
        show("Learning is discarded, and nothing has changed.")
        return 0
    if args.apply:
        return _apply(folder, learning)
    if not args.show:
        receipt = _send(folder, Order("start", args.minutes, args.trial_minutes))
        if receipt.refusal:
            show(f"Refused. {receipt.refusal} `torquewatch learn --show` shows how it stands.")
            return REFUSED
        learning = receipt.learning
    try:
        learning = _follow(folder, learning)
    except KeyboardInterrupt:
        tell("Learning goes on. `torquewatch learn --show` follows it, and --discard ends it.")
        raise
    return _show_result(folder, learning)


def _look(folder: Path) -> Learning:
    return patiently(folder, lambda: _exchange(folder, Order("show"))).learning


def _send(folder: Path, order: Order) -> Receipt:
    """It is never sent again, since it may have been obeyed."""
    return patiently(folder, lambda: _exchange(folder, order), 0.0)


def _exchange(folder: Path, order: Order) -> Receipt:
    wait_s = 2 * (ANSWER_S + STORING_S) + CHECKING_S * (order.action == "apply")
    return exchange(folder, LEARNING_SOCKET, order, Receipt, wait_s)


def _follow(folder: Path, learning: Learning) -> Learning:
    said, progress = "", Progress("Done:")
    while learning.phase in UNDER_WAY:
        if learning.sentence != said:
            progress.close()
            tell(said := learning.sentence)
        if learning.wanted_s:
            progress.update(learning.done_s / learning.wanted_s)
        time.sleep(LOOK_S)
        learning = _look(folder)
    progress.close()
    return learning


def _show_result(folder: Path, learning: Learning) -> int:
    show(learning.sentence or "Nothing is being learned, and there is no candidate.")
    if not learning.comparison:
        return REFUSED
    _show_comparison(learning.comparison)
    show(f"The candidate is {folder / LEARNING_FOLDER / CANDIDATE_FILE}, beside its recordings.")
    if learning.objection:
        show(f"It cannot be applied. {learning.objection}")
        return REFUSED
    if learning.phase == "tried":
        show("`torquewatch learn --apply` puts it in force, and --discard drops it.")
    return 0


def _show_comparison(comparison: Comparison) -> None:
    old, new = sides = comparison.in_force, comparison.candidate
    forces = (
        ("Slow squeeze, median [N]", old.median_n, new.median_n),
        ("Slow squeeze, worst [N]", old.worst_n, new.worst_n),
        ("Sudden push, typical [N]", old.push_n, new.push_n),
    )
    rows = [
        ["Checksum", *(side.checksum or "none" for side in sides)],
        [f"Stops in {comparison.seconds:.0f} s", *(str(side.stops) for side in sides)],
        *(
            [name, *("unknown" if n is None else f"{n:.0f}" for n in both)]
            for name, *both in forces
        ),
    ]
    show()
    show_table(["", "In force", "Candidate"], rows, "<>>")
    show()
    for place in comparison.places:
        show(place)
    for stop in comparison.stops:
        show(f"At {stop.at_s:.1f} s, {WHO_STOPS[stop.by]}: {stop.message}")
    for line in (*comparison.warnings, *(f"Not ready: {reason}" for reason in new.not_ready)):
        show(line)


def _apply(folder: Path, learning: Learning) -> int:
    if not learning.comparison:
        show(f"Refused. There is no candidate that has been tried. {learning.sentence}".strip())
        return REFUSED
    _show_comparison(learning.comparison)
    receipt = _send(folder, Order("apply", candidate=str(learning.comparison.candidate.checksum)))
    if receipt.refusal:
        show(f"{'' if receipt.learning.phase == 'applied' else 'Refused. '}{receipt.refusal}")
        return REFUSED
    show(receipt.learning.sentence + ("" if status_of(folder).shadow else " Reset to go on."))
    return 0
