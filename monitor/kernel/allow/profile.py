"""What the robot's program has signalled, and when the profile in force ends."""

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import Record


class Program(Record):
    number: float  # Of the profile that it last named.
    bad_number: bool
    bad_payload: bool
    by_signal: bool  # The program began the profile in force. Others end with a stop.
    timed: bool  # A profile is in force.
    ends_s: float  # In watched time.
    due: bool  # It has ended. The kernel takes no sample until its setup follows.
    ran_out: bool  # The last profile that ended had used up its time.


def begin_profile(program: Program, watched_s: float, seconds: float, by_signal: bool) -> None:
    """This ends the one in force. With 0 `seconds`, no other begins."""
    if program.timed:
        program.ran_out = watched_s >= program.ends_s
    program.timed, program.by_signal, program.due = seconds > 0, by_signal and seconds > 0, False
    program.ends_s = watched_s + seconds


@compiled
def time_profile(program: Program, watched_s: float, has_just_stopped: bool) -> None:
    if program.timed and (
        watched_s >= program.ends_s or (has_just_stopped and not program.by_signal)
    ):
        program.due = True
