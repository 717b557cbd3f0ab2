"""Checks on lists of components, such as `angles`."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bayesfilter._checks import arguments
from bayesfilter.protocols import HasPositions, offers


def axis_list(name: str, axes: Iterable[int] | int) -> tuple[int, ...]:
    """Distinct indices of components, in the order given."""
    given = list(axes) if np.iterable(axes) and not isinstance(axes, bytes) else [axes]
    if any(isinstance(axis, bool | np.bool_) for axis in given):
        raise ValueError(f"{name} must list indices, not flags, but is {given}")
    result = tuple(arguments.count(name, axis, 0, 1_000_000) for axis in given)
    if len(set(result)) < len(result):
        raise ValueError(f"{name} must not repeat an index, but is {result}")
    return result


def require_axes(name: str, axes: tuple[int, ...], size: int) -> None:
    """Raise unless a vector of `size` components has all of `axes`."""
    if axes and max(axes) >= size:
        raise ValueError(f"{name} names component {max(axes)}, but there are only {size}")


def require_no_rates(angles: tuple[int, ...], rates: tuple[int, ...]) -> None:
    """Raise if a component that a move keeps a velocity or acceleration in is taken as an angle."""
    if clash := set(angles).intersection(rates):
        raise ValueError(
            f"component {min(clash)} of the state is a velocity or an acceleration to the move, but"
            " an angle to the belief or to a sensor that needs a heading; use a motion with a"
            " heading there, such as Unicycle, or write the sensor as a Sensor"
        )


def require_positions(reading: Any, rates: tuple[int, ...]) -> None:
    """Raise if a component that a move keeps a velocity in is taken as a position."""
    if offers(reading, HasPositions) and (clash := set(reading.state_positions) & set(rates)):
        raise ValueError(
            f"component {min(clash)} of the state is a velocity or an acceleration to the move, but"
            " a position to the sensor; start the state with (x, y), or write the sensor as a"
            " Sensor"
        )
