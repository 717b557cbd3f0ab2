"""Time stamps as seconds, whether they are numbers, durations or dates."""

from datetime import date, datetime, timezone
from typing import Any

import numpy as np

from bayesfilter._checks import arguments, labelled


class Clock:
    """Converts stamps of the same kind as `start` to seconds.

    Dates are counted from `start`, so that a float can hold their nanoseconds.
    """

    def __init__(self, start: Any) -> None:
        self._kind = _kind(start)
        self._origin = _instant("start", start) if is_date(start) else None

    def seconds(self, name: str, stamp: Any) -> float:
        if self._origin is None and not is_date(stamp):
            return arguments.number(name, stamp)
        if _kind(stamp) != self._kind:
            raise ValueError(f"{name} must be {self._kind}, as start is, but is {stamp!r}")
        return arguments.number(name, _instant(name, stamp) - self._origin)


def is_date(stamp: Any) -> bool:
    """Whether `stamp` is a date of Python's, numpy's or pandas's."""
    return isinstance(stamp, (date, np.datetime64))


def _kind(stamp: Any) -> str:
    if not is_date(stamp):
        return "a number of seconds or a duration"
    return f"a date {'with' if getattr(stamp, 'tzinfo', None) else 'without'} a time zone"


def _instant(name: str, stamp: Any) -> Any:
    if labelled.is_missing(stamp):
        raise ValueError(f"{name} must be a time, but is missing")
    if hasattr(stamp, "to_datetime64"):
        return stamp.to_datetime64()
    if isinstance(stamp, datetime) and stamp.tzinfo:
        stamp = stamp.astimezone(timezone.utc).replace(tzinfo=None)
    return np.datetime64(stamp)
