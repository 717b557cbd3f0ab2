"""Readings that carry their own time stamps, and may arrive late."""

import copy
import inspect
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Set
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from bayesfilter._checks import arguments, roles
from bayesfilter._checks.clock import Clock, is_date
from bayesfilter.protocols import Belief

Kind = TypeVar("Kind", bound=Belief)
# Bounds the memory even when time stamps stand still.
MAX_EVENTS = 10_000
TRIAL_STEP = 1e-3  # seconds


class _Event(NamedTuple):
    time: float  # seconds
    stamp: Any  # the date that was given, or else `time`
    readings: tuple[Any, ...] = ()
    control: tuple[Any, ...] | None = None


class _Moment(NamedTuple):
    """An event, with the belief and the control in force just after it."""

    event: _Event
    belief: Any
    control: tuple[Any, ...]


_time = attrgetter("event.time")


class Timeline(Generic[Kind]):
    """Feeds a belief in the order in which things happened, whatever order they arrive in.

    ``motion(*control, dt=seconds)`` must return the move over that many seconds. `prior` is the
    belief at `start`. Events up to `window` seconds older than the newest are put in their place,
    and what followed them is replayed. A failed call changes nothing.

    Times are seconds, durations or dates, of the same kind as `start`.
    """

    def __init__(
        self,
        prior: Kind,
        motion: Callable[..., Any],
        start: Any,
        window: Any = 5.0,
        control: Iterable[Any] = (),
    ) -> None:
        if not roles.is_belief(prior):
            raise ValueError(f"prior must be a belief, but is {prior!r}")
        try:
            inspect.signature(motion).bind_partial(dt=0.0)
        except (TypeError, ValueError):
            raise ValueError(
                "motion must take the time step as `dt`, as ConstantVelocity does, or"
                " lambda dt: LinearMotion([[1]], cov=dt)()"
            ) from None
        self._motion = motion
        self._window = arguments.number("window", window, low=0)
        self._clock = Clock(start)
        first = self._event("start", start)
        # With no control yet, `steer` may still give one before the first move.
        self._moments = [
            _Moment(first, prior, self._checked(held) if (held := _held(control)) else ())
        ]
        self._lock = threading.Lock()

    @property
    def time(self) -> Any:
        """The time of the newest event: its date, or seconds."""
        return self._moments[-1].event.stamp

    @property
    def belief(self) -> Kind:
        """The belief at `time`, given every reading so far."""
        belief: Kind = self._moments[-1].belief
        return belief

    def innovate(self, time: Any, *readings: Any) -> Kind:
        """Add readings that were taken at `time`. Returns the newest belief."""
        return self._add(self._event("time", time, readings))

    def steer(self, time: Any, *control: Any) -> Kind:
        """Use `control` from `time` until the next one. Returns the newest belief."""
        return self._add(self._event("time", time, control=self._checked(_held(control))))

    def at(self, time: Any) -> Kind:
        """The belief at `time`, past or future, given the readings up to then."""
        event = self._event("time", time)
        moments = self._moments
        belief: Kind = self._after(moments[self._place(moments, event) - 1], event).belief
        return belief

    def _event(
        self,
        name: str,
        stamp: Any,
        readings: tuple[Any, ...] = (),
        control: tuple[Any, ...] | None = None,
    ) -> _Event:
        seconds = self._clock.seconds(name, stamp)
        return _Event(seconds, stamp if is_date(stamp) else seconds, readings, control)

    def _checked(self, control: tuple[Any, ...]) -> tuple[Any, ...]:
        """Try the control now: a bad one that was kept would fail every later call."""
        self._move(control, TRIAL_STEP)
        return control

    def _move(self, control: tuple[Any, ...], dt: float) -> Any:
        wanted = "control must be what motion takes before `dt`"
        try:
            move = self._motion(*control, dt=dt)
        except TypeError as error:
            raise roles.misfit(wanted, error) from None
        except ValueError as error:
            if roles.is_model(self._motion):
                raise ValueError(f"{wanted}: {error}") from None
            raise
        if move is None or callable(move) or roles.is_reading(move):
            raise ValueError(f"motion must return a move, but returned {type(move).__name__}")
        return move

    def _place(self, moments: list[_Moment], event: _Event) -> int:
        oldest = max(moments[0].event.time, moments[-1].event.time - self._window)
        if event.time < oldest:
            reach = f"{oldest:g} s after start" if is_date(event.stamp) else oldest
            raise ValueError(
                f"time {event.stamp} is too old: the timeline reaches back only to {reach},"
                f" given its start and its window of {self._window:g} s or {MAX_EVENTS:,} events"
            )
        return bisect_right(moments, event.time, key=_time)

    def _after(self, before: _Moment, event: _Event) -> _Moment:
        belief = before.belief
        if event.time > before.event.time:
            dt = event.time - before.event.time
            belief = belief.predict(self._move(before.control, dt))
        for reading in event.readings:
            belief = belief.innovate(reading)
        return _Moment(event, belief, before.control if event.control is None else event.control)

    def _add(self, event: _Event) -> Kind:
        with self._lock:
            place = self._place(self._moments, event)
            moments = self._moments[:place]
            for each in [event, *(moment.event for moment in self._moments[place:])]:
                moments.append(self._after(moments[-1], each))
            # Keep one moment from before the window, to replay from.
            first = bisect_right(moments, moments[-1].event.time - self._window, key=_time) - 1
            del moments[: max(first, len(moments) - MAX_EVENTS, 0)]
            self._moments = moments
            return self.belief

    def __getstate__(self) -> tuple[Any, ...]:
        return self._motion, self._window, self._clock, self._moments

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._motion, self._window, self._clock, self._moments = state
        self._lock = threading.Lock()


def _held(control: Iterable[Any]) -> tuple[Any, ...]:
    """A copy, since the caller may reuse its array before a replay needs it."""
    several = np.iterable(control) and not isinstance(control, str | bytes | Set | Mapping)
    try:
        return copy.deepcopy(tuple(control) if several else (control,))
    except TypeError as error:
        raise ValueError(f"control must be something that can be copied: {error}") from None
