"""What a grid asks of a move or of a reading."""

from typing import Any

import numpy as np

from bayesfilter._grid.mass import Mass, Spread
from bayesfilter.roles import require_move, require_reading, with_angles
from bayesfilter.spaces import Space, require_coordinates


def spread_of(belief: Any, space: Space, move: Any) -> Spread:
    """p(x' | x) on the belief's cells: the move's own `spread`, or else from its mean and noise."""
    if hasattr(move, "spread") and not callable(move):
        return move.spread(space)  # type: ignore[no-any-return]
    from bayesfilter._grid import noise

    require_move(belief, move, "noise_root")
    require_coordinates(space, move)
    return noise.spread_of(move, space)


def factor_of(belief: Any, space: Space, reading: Any) -> Mass | None:
    """p(z | x) on the belief's cells, or None for a reading that is missing."""
    if hasattr(reading, "factor") and not callable(reading):
        return reading.factor(space)  # type: ignore[no-any-return]
    require_reading(belief, reading, "log_likelihood")
    require_coordinates(space, reading)
    reading = with_angles(reading, space.angles)
    logs = np.asarray(reading.log_likelihood(space.states), dtype=np.float64)
    if logs.shape not in ((space.size,), (space.size, 1)):
        raise ValueError(
            f"reading must give one log-likelihood for each of {space.size:,} states,"
            f" but gives shape {logs.shape}"
        )
    return Mass.of_logs("reading's log-likelihood", logs) if logs.any() else None
