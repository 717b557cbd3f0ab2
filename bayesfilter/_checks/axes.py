"""Checks on lists of components, such as `angles`."""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from bayesfilter._checks import arguments
from bayesfilter.protocols import Array, HasDefaultAxes, HasPositions, offers

# The largest matrix that is searched for velocities: four derivatives of a pose in space.
MAX_KINEMATIC = 24
# A belief searches this many moves that are functions, since a first time step is often zero.
PROBES = 2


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
    # With one position, all other components are rates, and reading the first two may be meant.
    has_two_positions = max(rates) > len(rates)
    if (
        1 in rates
        and has_two_positions
        and offers(reading, HasDefaultAxes)
        and reading.has_default_axes
    ):
        raise ValueError(
            "component 1 of the state is a velocity to the move, but PositionFix reads it as y;"
            " give the sensor the `axes` of the positions"
        )


def velocities(matrix: Array) -> tuple[int, ...]:
    """The velocities, if F moves two or more positions, each by its own and over one time step.

    One such pair alone could as well be a small heading and the sideways drift that it causes.
    """
    if not 4 <= len(matrix) <= MAX_KINEMATIC:
        return ()
    rows, columns = (indices.tolist() for indices in matrix.nonzero())
    links = [(row, column) for row, column in zip(rows, columns, strict=True) if row != column]
    feeding = {column for _, column in links}
    # A position feeds no other component, and its velocity is the first that feeds it.
    found = {row: column for row, column in reversed(links) if row not in feeding}
    steps = {matrix.item(link) for link in found.items()}
    kept = all(matrix.item(row, row) == 1 for row in found)
    if kept and len(steps) == 1 and 2 <= len(found) == len(set(found.values())):
        return tuple(sorted(found.values()))
    return ()


def misplaced_velocities(move: Any, state: Array) -> tuple[int, ...]:
    """The velocities in a move's Jacobian, if one of them is where sensors look for (x, y)."""
    if 4 <= len(state) <= MAX_KINEMATIC and hasattr(move, "jacobian"):
        with suppress(ArithmeticError, LookupError, ValueError), np.errstate(all="ignore"):
            found = velocities(np.round(move.jacobian(state.copy()), 6))
            return found if {0, 1}.intersection(found) else ()
    return ()


def shared_labels(own: tuple[Hashable, ...], given: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
    """The labels of a state's components, once it has met a model that has the labels `given`."""
    if own != given and set(own) == set(given):
        raise ValueError(
            f"the model lists the state as {list(given)}, but the belief or another model as"
            f" {list(own)}; put them in one order, as with .reindex"
        )
    return own or given
