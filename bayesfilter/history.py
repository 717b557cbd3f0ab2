"""Events in time order with the state after each, so that a late event can be put in its place."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Generic, TypeVar

from typing_extensions import NamedTuple

Event = TypeVar("Event")
State = TypeVar("State")
_time = attrgetter("time")


class Snapshot(NamedTuple, Generic[Event, State]):
    """An event, and the state just after it."""

    time: float
    event: Event
    state: State


@dataclass(frozen=True)
class History(Generic[Event, State]):
    """Immutable. The first snapshot is the starting point, and no event may come before it."""

    snapshots: tuple[Snapshot[Event, State], ...]

    @property
    def newest(self) -> Snapshot[Event, State]:
        return self.snapshots[-1]

    def at(self, time: float) -> Snapshot[Event, State]:
        """The last snapshot that is not after `time`."""
        return self.snapshots[self._count_until(time) - 1]

    def with_events(
        self,
        events: Iterable[tuple[float, Event]],
        step: Callable[[State, Event], State],
        merge: Callable[[Event, Event], Event] | None = None,
    ) -> "History[Event, State]":
        """Insert (time, event) pairs, and replay from the earliest by ``step(state, event)``.

        An event goes after those that have its time or, given `merge`, is merged into them.
        """
        new = list(events)
        kept = self._count_until(min(time for time, _ in new))
        if merge and kept > 1 and any(time == self.snapshots[kept - 1].time for time, _ in new):
            kept -= 1
        old = [(snapshot.time, snapshot.event) for snapshot in self.snapshots[kept:]]
        pending: list[tuple[float, Event]] = []
        for time, event in sorted(old + new, key=lambda pair: pair[0]):
            if merge and pending and pending[-1][0] == time:
                event = merge(pending.pop()[1], event)
            pending.append((time, event))

        snapshots = list(self.snapshots[:kept])
        for time, event in pending:
            snapshots.append(Snapshot(time, event, step(snapshots[-1].state, event)))
        return History(tuple(snapshots))

    def since(self, time: float) -> "History[Event, State]":
        """Only the snapshots that are needed to insert events after `time`."""
        first = bisect_right(self.snapshots, time, key=_time) - 1
        return History(self.snapshots[max(first, 0) :])

    def _count_until(self, time: float) -> int:
        if time < self.snapshots[0].time:
            raise ValueError(f"time {time} is before the start of the history")
        return bisect_right(self.snapshots, time, key=_time)
