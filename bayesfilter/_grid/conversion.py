"""Other beliefs as mass on cells."""

from typing import Any

import numpy as np

from bayesfilter._grid.mass import Mass
from bayesfilter._grid.noise import Gaussians, carried
from bayesfilter._grid.turns import folds
from bayesfilter._kernels.grid.edges import DROP, WRAP
from bayesfilter.protocols import Array
from bayesfilter.spaces import Space


def mass_of(belief: Any, space: Space) -> Mass:
    """Weights in proportion to the part of `belief` that lies in each cell."""
    d = len(space.shape)
    if not (hasattr(belief, "log_density") or hasattr(belief, "weights")):
        raise ValueError(f"belief must have a density or be particles, but is {belief!r}")
    if np.size(belief.mean) != d:
        raise ValueError(f"belief has {np.size(belief.mean)} components, but {space} has {d}")
    if hasattr(belief, "weights"):
        states = space.facing(np.array(belief.states), space.adopted)
        return _placed(space, states, np.zeros((d, d)), belief.weights)
    if hasattr(belief, "angles"):
        # Samples of a Gaussian's density have its moments only if it is wider than a cell.
        narrowest = np.linalg.eigvalsh(belief.cov / space.step / space.step[:, None])[0]
        if narrowest < 1 or space.periods.any():
            centred = space.facing(belief.mean[None].copy(), belief.angles)
            return _placed(space, centred, belief.cov, np.ones(1))
    logs = belief.log_density(space.states)
    if np.isposinf(logs).any():
        raise ValueError(
            f"belief has an infinite density at {space.states[logs.argmax()]}; move the bounds of"
            " the space half a cell inwards, so that no cell is centred there"
        )
    return Mass.of_logs("belief's log-density", logs)


def _placed(space: Space, means: Array, cov: Array, weights: Array) -> Mass:
    if space.closed is not space:
        return _placed(space.closed, means, cov, weights).spread(folds(space)[1])
    edges = tuple(WRAP if edge == WRAP else DROP for edge in space.edges)
    open_space = Space(space.shape, space.low, space.step, edges, space.axes)
    sources = np.arange(len(means), dtype=np.int32)
    spread = carried(Gaussians.on(space, means, cov[None]), sources, open_space)
    return Mass.of("belief's weights", weights).spread(spread)
