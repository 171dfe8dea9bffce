"""The one repair of times that were stamped on arrival, for every source and every log."""

import math

from torquewatch.hardware.bursts import Bursts
from torquewatch.hardware.jitter import Jitter
from torquewatch.records import Array


class ArrivalClock:
    """Undoes the stalls first, and then the jitter that is left."""

    def __init__(self, joints: int) -> None:
        self._bursts, self._jitter = Bursts(joints), Jitter(joints)

    @property
    def believed_until(self) -> float:
        """`retime` leaves the next sample as it is, if its time is earlier than this."""
        return self._bursts.believed_until if self._jitter.believes_the_next else -math.inf

    def retime(self, sample: bytes) -> bytes:
        return self._jitter.retime(self._bursts.retime(sample))

    def retime_rows(self, t: Array, q: Array, dq: Array | None) -> Array:
        """Return the times that `retime` gives these."""
        return self._jitter.retime_rows(self._bursts.retime_rows(t, q, dq), q)

    @property
    def stalls(self) -> int:
        return self._bursts.count + self._jitter.stalls

    def report(self) -> list[str]:
        bursts, evened = self._bursts.count, self._jitter.count
        stalled = (
            f"its clock stalls for up to {1000 * self._bursts.longest_s:.0f} ms and then comes in "
            f"a burst, {bursts} time{'s' * (bursts > 1)}. Those times are repaired."
        )
        uneven = (
            "its times are uneven, but its positions show that the samples were taken evenly. "
            f"The times of {evened} samples are repaired."
        )
        return [stalled] * (bursts > 0) + [uneven] * (evened > 0)
