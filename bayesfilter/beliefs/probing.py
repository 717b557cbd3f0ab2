"""Finding which components are velocities to a move that is given as a function."""

from typing import Any

from bayesfilter._checks.axes import misplaced_velocities
from bayesfilter.protocols import Array


def probed_velocities(move: Any, state: Array) -> tuple[int, ...]:
    """The `misplaced_velocities`, if they are still found when they have other values.

    One Jacobian can mislead: at heading 0 and speed 1, those two look like the rates of y and x.
    """
    found = misplaced_velocities(move, state)
    faster = state.copy()
    faster[list(found)] += 1.0
    return found if found and misplaced_velocities(move, faster) == found else ()
