"""Turning a move into a transition operator, and a reading into a likelihood for each cell."""

from functools import partial
from typing import Any

from bayesfilter._checks.roles import require_move, require_reading, with_angles
from bayesfilter._grid import noise, tails
from bayesfilter._grid.angles import through_closed_space
from bayesfilter._grid.mass import Mass
from bayesfilter._grid.operators import Composition, Operator
from bayesfilter._grid.quadrature import cell_log_likelihoods
from bayesfilter.protocols import CellMove, CellReading, Divisible, JumpingMove, offers
from bayesfilter.spaces import Space, require_coordinates

# Each piece of a move is rounded to cells, which blurs. So a piece travels this many cells or more.
PIECE_CELLS = 2


def transition_of(move: Any, space: Space, belief: object) -> Operator:
    """p(x' | x) on the cells of `space`. The belief is only named in errors."""
    if space.adopted and space.closed is not space and not offers(move, JumpingMove):
        closed = transition_of(move, space.closed, belief)
        return tails.wrapped(closed, partial(through_closed_space, space))
    if isinstance(move, CellMove):
        return move.on_cells(space)  # type: ignore[no-any-return]
    require_move(belief, move, "noise_root")
    require_move(belief, move, "mean")
    require_coordinates(space, move)
    if offers(move, Divisible):
        piece, count = move.divided(PIECE_CELLS * float(space.step[:2].max()))
        return tails.wrapped(noise.transition_of(piece, space), partial(_repeated, count))
    return noise.transition_of(move, space)


def _repeated(count: int, operator: Operator) -> Operator:
    return Composition(*[operator] * count) if count > 1 else operator


def likelihood_of(reading: Any, space: Space, belief: object) -> Mass | None:
    """p(z | x) on the cells of `space`, or None for a reading that is missing."""
    if isinstance(reading, CellReading):
        return reading.on_cells(space)  # type: ignore[no-any-return]
    require_reading(belief, reading, "log_likelihood")
    require_coordinates(space, reading)
    logs = cell_log_likelihoods(with_angles(reading, space.angles), space)
    return Mass.of_logs("reading's log-likelihood", logs) if logs[0] or logs.any() else None
