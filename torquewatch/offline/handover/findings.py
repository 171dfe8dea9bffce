"""An assessment in words and rows, alike for the terminal and for the hand-over record."""

from pathlib import Path

from torquewatch.monitor.commission.assess.verdict import Point, Stretch, Verdict
from torquewatch.offline.assessing import Assessment

ADVICE = (
    "This is advice from a model, and claims no compliance with any standard. torquewatch is not "
    "a certified safety function. Only a force gauge validates a cell."
)
LINK_HEADER = ("Point", "Speed [m/s]", "At the request [N]", "Peak [N]", "Held [N]", "Limits")
STRETCH_HEADER = (
    "Stretch [s]",
    "Visits",
    "Worst point",
    "Peak [N]",
    "Held [N]",
    "Tool [m/s]",
    "Slow to [m/s]",
    "Adds [s]",
)
SHOWN_STRETCHES = 20


def headline(result: Assessment) -> str:
    over = [one.region for one in result.regions if one.worst.is_over]
    if over:
        return f"A clamp would be over the limits for: {', '.join(over)}."
    return (
        f"No clamp is found over the limits for: {', '.join(one.region for one in result.regions)}."
    )


def worst_sentence(point: Point) -> str:
    return (
        f"The worst is {point.force_n:.0f} N on the {point.region}, where {point.allowed_n:g} N is "
        f"allowed. It comes from {point.name} at {point.speed_m_s:.2g} m/s, at {point.t_s:.1f} s "
        f"of {Path(point.log).name}."
    )


def limits_sentence(verdict: Verdict) -> str:
    return (
        f"A clamped {verdict.region} may bear {verdict.allowed_peak_n:g} N at the peak and "
        f"{verdict.allowed_held_n:g} N held. These are the worst clamps of the tool and of each "
        "link that moves:"
    )


def link_rows(verdict: Verdict) -> list[tuple[str, ...]]:
    return [
        (
            label(one.worst),
            f"{one.worst.speed_m_s:.3f}",
            *(f"{force:.0f}" for force in (one.worst.request_n, one.worst.peak_n, one.held_n)),
            "OVER" if one.worst.is_over else "within",
        )
        for one in verdict.links
    ]


def label(point: Point) -> str:
    return "tool" if point.place == "tool" else f"{point.link}, {point.place}"


def stretch_rows(verdict: Verdict) -> list[tuple[str, ...]]:
    """Return the worst of them, in the order of the cycle."""
    worst = sorted(verdict.stretches, key=lambda one: -one.worst.peak_n)[:SHOWN_STRETCHES]
    names_logs = len({one.log for one in worst}) > 1
    return [_stretch_row(one, names_logs) for one in verdict.stretches if one in worst]


def _stretch_row(one: Stretch, names_log: bool) -> tuple[str, ...]:
    return (
        f"{one.start_s:.1f} to {one.end_s:.1f}" + f" of {Path(one.log).name}" * names_log,
        str(one.visits),
        label(one.worst),
        f"{one.worst.peak_n:.0f}",
        f"{one.held_n:.0f}",
        f"{one.speed_m_s:.3f}",
        _permitted(one),
        "" if one.added_s is None else f"{one.added_s:.1f}",
    )


def _permitted(one: Stretch) -> str:
    if one.pace:
        return f"{one.permitted_m_s:.3f} ({one.pace:.1%})"
    return f"none; tool {one.tool_alone_m_s:.3f}" if one.tool_alone_m_s else "none"


def cost_sentences(verdict: Verdict, duration_s: float) -> list[str]:
    count, mended = len(verdict.stretches), [one for one in verdict.stretches if one.pace]
    sentences = [f"The force is over a limit for {verdict.over_s:.1f} s of the {duration_s:.1f} s."]
    if mended:
        which = "as shown" if len(mended) == count else "the stretches that have a speed"
        sentences[0] += f" Slowing {which} makes the cycle {verdict.added_share:.0%} longer."
    sentences[0] += " Assess the slower cycle again, since the monitor's sensitivity changes too."
    if len(mended) < count:
        sentences.append(
            "Where the speed is none, the monitor as it stands there would stop even a creeping "
            "arm too late. Keep people away, or leave a gap that a body part fits into. A speed "
            "for the tool is enough if the links can clamp nobody."
        )
    if count > SHOWN_STRETCHES:
        sentences.append(f"These are the {SHOWN_STRETCHES} worst of {count} stretches.")
    return sentences
