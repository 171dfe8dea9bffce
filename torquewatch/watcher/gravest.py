"""Which of a stop's causes an operator must hear of first."""

from collections.abc import Sequence

from torquewatch.link import StopCause
from torquewatch.records import EventKind

TOUCHES = (EventKind.CONTACT, EventKind.COLLISION)
# Nothing is known to be wrong with the arm.
ASKED_FOR = ("manual_stop", "test_stop", "restart")


def gravest(causes: Sequence[StopCause]) -> StopCause:
    """`causes` has the newest last."""
    touches = [one for one in causes if one.event.kind in TOUCHES]
    touched = touches[-1].event.number if touches else 0
    loads = [one for one in causes if one.event.kind is EventKind.PAYLOAD_CHANGE]
    standing = [one for one in loads if one.lasts is not False]
    ranks = (
        # A load explains the touch before it, and no later one.
        [one for one in reversed(standing) if touches and one.event.number > touched],
        # Someone may be hurt, whether or not the force is still there.
        sorted(touches, key=lambda one: (one.event.kind is EventKind.CONTACT, not one.lasts)),
        [one for one in reversed(causes) if one.lasts],
        standing,
        [one for one in causes if one.event.cause not in ASKED_FOR],
        causes,
    )
    return next(one for rank in ranks for one in rank)


def is_only_the_load(causes: Sequence[StopCause]) -> bool:
    """Whether no cause lasts, and nothing has gone wrong since the last change of load."""
    troubles = [one for one in causes if one.event.cause not in ASKED_FOR]
    is_last = bool(troubles) and troubles[-1].event.kind is EventKind.PAYLOAD_CHANGE
    return is_last and not any(one.lasts for one in causes)
