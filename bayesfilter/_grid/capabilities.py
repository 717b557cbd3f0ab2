"""What a grid asks of a move or of a reading."""

from typing import Any

from bayesfilter._checks.roles import require_move, require_reading, with_angles
from bayesfilter._grid.mass import Mass, Spread
from bayesfilter._grid.quadrature import cell_log_likelihoods
from bayesfilter._grid.turns import around
from bayesfilter.spaces import Space, require_coordinates


def spread_of(belief: Any, space: Space, move: Any) -> Spread:
    """p(x' | x) on the belief's cells: the move's own `spread`, or else from its mean and noise."""
    # A `Transition` names its own cells, so it has no edge to cross.
    if space.adopted and space.closed is not space and not hasattr(move, "jumps"):
        return around(space, spread_of(belief, space.closed, move))
    if hasattr(move, "spread") and not callable(move):
        return move.spread(space)  # type: ignore[no-any-return]
    from bayesfilter._grid import noise

    require_move(belief, move, "noise_root")
    require_move(belief, move, "mean")
    require_coordinates(space, move)
    return noise.spread_of(move, space)


def factor_of(belief: Any, space: Space, reading: Any) -> Mass | None:
    """p(z | x) on the belief's cells, or None for a reading that is missing."""
    if hasattr(reading, "factor") and not callable(reading):
        return reading.factor(space)  # type: ignore[no-any-return]
    require_reading(belief, reading, "log_likelihood")
    require_coordinates(space, reading)
    logs = cell_log_likelihoods(with_angles(reading, space.angles), space)
    return Mass.of_logs("reading's log-likelihood", logs) if logs[0] or logs.any() else None
