"""The signals of the robot's program, from frames that come at a rate of their own."""

import math
from collections.abc import Iterable

from cantools.database.can import Signal

from torquewatch.config.wiring import CanSettings
from torquewatch.records import Notice
from torquewatch.signals import KG_PER_UNIT, Levels


class ProgramSignals:
    """Each counts as sent until `can.signal_timeout_s` after its last frame."""

    def __init__(self, settings: CanSettings) -> None:
        self._timeout_s, self._has_payload = settings.signal_timeout_s, bool(settings.payload_kg)
        self._silence = (
            f"No frame with {settings.payload_kg} has come for {self._timeout_s:g} s. "
            "Send it cyclically, or raise can.signal_timeout_s."
        )
        self._heard: dict[str, tuple[float, float]] = {}
        self._levels = Levels()
        self._first_t: float | None = None

    def hear(self, name: str, signal: Signal, raw: float, t: float) -> None:
        value = raw * signal.scale + signal.offset
        # Senders mark "not available" with a value beyond the signal's range.
        low, high, slack = signal.minimum or 0.0, signal.maximum or 0.0, abs(signal.scale) / 2
        if low < high and not low - slack <= value <= high + slack:
            value = math.nan
        elif name == "payload_kg":
            value *= KG_PER_UNIT[(signal.unit or "").lower()]
        self._heard[name] = value, t

    def changes(self, t: float) -> list[Notice]:
        """Return the notices that go before the sample of this time."""
        if self._first_t is None:
            self._first_t = t
        kg, notices = self._sent("payload_kg", t), []
        if kg is not None:
            notices.append(self._levels.take_payload(kg))
        elif self._has_payload and (
            "payload_kg" in self._heard or t - self._first_t > self._timeout_s
        ):
            notices.append(self._levels.take_payload(math.nan, None, self._silence))
        notices.append(self._levels.take_profile(self._sent("profile", t)))
        return [notice for notice in notices if notice]

    def _sent(self, name: str, t: float) -> float | None:
        value, heard_t = self._heard.get(name, (None, t))
        return value if _is_fresh(heard_t, t, self._timeout_s) else None


class GuidingFlags:
    """Like a signal, each holds only until `can.signal_timeout_s` after its last frame."""

    def __init__(self, keys: Iterable[int], settings: CanSettings) -> None:
        self._timeout_s, self._held_t = settings.signal_timeout_s, dict.fromkeys(keys, -math.inf)

    def hear(self, key: int, holds: bool, t: float) -> None:
        self._held_t[key] = t if holds else -math.inf

    def all_hold(self, t: float) -> bool:
        return all(_is_fresh(held_t, t, self._timeout_s) for held_t in self._held_t.values())


def _is_fresh(heard_t: float, t: float, timeout_s: float) -> bool:
    # A log's time may go back, which must not keep an old value alive.
    return abs(t - heard_t) <= timeout_s
