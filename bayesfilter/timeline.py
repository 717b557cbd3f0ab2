"""Readings that carry their own time stamps, and may arrive late."""

import copy
import inspect
import threading
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from bayesfilter._checks import arguments, roles
from bayesfilter._checks.clock import Clock, is_date
from bayesfilter.history import History, Snapshot
from bayesfilter.protocols import Belief

Kind = TypeVar("Kind", bound=Belief)
# Bounds the memory even when time stamps stand still.
MAX_EVENTS = 10_000
# A new control is tried on a move of this many seconds.
TRIAL_STEP = 1e-3


class _Event(NamedTuple):
    time: float  # seconds
    stamp: Any  # the date that was given, or else `time`
    readings: tuple[Any, ...] = ()
    control: tuple[Any, ...] | None = None


class _State(NamedTuple):
    """The belief at a time, and the control that is in force from then on."""

    time: float
    belief: Any
    control: tuple[Any, ...]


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
        held = _copied(control)
        state = _State(first.time, prior, self._checked(held) if held else ())
        self._history = History((Snapshot(first.time, first, state),))
        self._lock = threading.Lock()

    @property
    def time(self) -> Any:
        """The time of the newest event: its date, or seconds."""
        return self._history.newest.event.stamp

    @property
    def belief(self) -> Kind:
        """The belief at `time`, given every reading so far."""
        belief: Kind = self._history.newest.state.belief
        return belief

    def innovate(self, time: Any, *readings: Any) -> Kind:
        """Add readings that were taken at `time`. Returns the newest belief."""
        return self._add(self._event("time", time, readings))

    def steer(self, time: Any, *control: Any) -> Kind:
        """Use `control` from `time` until the next one. Returns the newest belief."""
        return self._add(self._event("time", time, control=self._checked(_copied(control))))

    def at(self, time: Any) -> Kind:
        """The belief at `time`, past or future, given the readings up to then."""
        event = self._event("time", time)
        history = self._history
        self._require_recent(history, event)
        belief: Kind = self._step(history.at(event.time).state, event).belief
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

    def _require_recent(self, history: History[_Event, _State], event: _Event) -> None:
        oldest = max(history.snapshots[0].time, history.newest.time - self._window)
        if event.time < oldest:
            reach = f"{oldest:g} s after start" if is_date(event.stamp) else oldest
            raise ValueError(
                f"time {event.stamp} is too old: the timeline reaches back only to {reach},"
                f" given its start and its window of {self._window:g} s or {MAX_EVENTS:,} events"
            )

    def _step(self, before: _State, event: _Event) -> _State:
        """Predict up to the event, then innovate with its readings."""
        belief = before.belief
        if event.time > before.time:
            belief = belief.predict(self._move(before.control, event.time - before.time))
        for reading in event.readings:
            belief = belief.innovate(reading)
        control = before.control if event.control is None else event.control
        return _State(event.time, belief, control)

    def _add(self, event: _Event) -> Kind:
        with self._lock:
            self._require_recent(self._history, event)
            history = self._history.with_events([(event.time, event)], self._step)
            history = history.since(history.newest.time - self._window)
            self._history = History(history.snapshots[-MAX_EVENTS:])
            return self.belief

    def __getstate__(self) -> tuple[Any, ...]:
        return self._motion, self._window, self._clock, self._history

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._motion, self._window, self._clock, self._history = state
        self._lock = threading.Lock()


def _copied(control: Iterable[Any]) -> tuple[Any, ...]:
    """A copy, since the caller may reuse its array before a replay needs it."""
    several = np.iterable(control) and not isinstance(control, str | bytes | Set | Mapping)
    try:
        return copy.deepcopy(tuple(control) if several else (control,))
    except TypeError as error:
        raise ValueError(f"control must be something that can be copied: {error}") from None
