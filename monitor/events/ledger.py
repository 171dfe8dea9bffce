"""Keeps the events that the kernel opens and closes."""

from collections.abc import Iterable
from dataclasses import replace

from torquewatch.config.calibration_work import Known
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.events.places import remark_on_force
from torquewatch.monitor.events.sentences import REMARKS, describe, located
from torquewatch.monitor.permit.causes import BY_NAME, BY_NUMBER, Cause
from torquewatch.monitor.permit.events import Change, Entry
from torquewatch.records import Event


class Ledger:
    """`details` are added to the sentences of the events that open next."""

    def __init__(self, robot: Robot) -> None:
        self.changes: list[Event] = []
        self.details: dict[Cause, str] = {}
        self._robot = robot
        self._latest: dict[Cause, Event] = {}
        self._count, self._remark, self._how = 0, "", ""

    def enter(self, entries: Iterable[Entry], added_kg: float, places: list[Known]) -> None:
        for entry in entries:
            cause = BY_NUMBER[entry.cause]
            if entry.change == Change.OPENS:
                self._count += 1
                detail = self.details.get(cause, "")
                event = describe(self._count, entry, self._robot, added_kg, detail)
            elif cause not in self._latest:
                continue  # A damaged checkpoint knew nothing of it.
            elif entry.change == Change.HALTED:
                event = replace(self._latest[cause], halt_s=entry.value)
            else:
                event = located(self._latest[cause], entry, self._robot)
                if entry.change == Change.CLOSES:
                    event = replace(event, end_s=max(entry.t, event.start_s))
            if cause is Cause.COLLISION and entry.change in (Change.OPENS, Change.LOCATED):
                if entry.change == Change.OPENS:
                    self._how, self._remark = REMARKS.get(int(entry.value), ""), ""
                remark = remark_on_force(places, entry.place, entry.tool_force)
                # A braking arm may have left the place by the time that the force is located.
                self._remark = self._how or remark or self._remark * (not entry.place)
            if cause is Cause.COLLISION and self._remark not in event.message:
                event = replace(event, message=f"{event.message} {self._remark}")
            self._latest[cause] = event
            self.changes.append(event)

    @property
    def latest(self) -> list[Event]:
        """The last event of each cause."""
        return list(self._latest.values())

    def restore(self, latest: Iterable[Event]) -> None:
        self._latest = {BY_NAME[event.cause]: event for event in latest if event.cause in BY_NAME}
        self._count = max((event.number for event in self._latest.values()), default=0)

    @property
    def open(self) -> dict[Cause, Event]:
        """The newest comes last."""
        events = sorted(self._latest.items(), key=lambda item: item[1].number)
        return {cause: event for cause, event in events if event.end_s is None}
