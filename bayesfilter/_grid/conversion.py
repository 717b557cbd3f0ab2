"""Other beliefs as probabilities of cells."""

from typing import Any

import numpy as np

from bayesfilter._grid.angles import folds
from bayesfilter._grid.filtering import total_probability
from bayesfilter._grid.mass import Mass
from bayesfilter._grid.noise import MAX_LINKS_PER_CELL, Gaussians, gaussian_operator
from bayesfilter._grid.tails import LONGER_REACHES, REACH
from bayesfilter._kernels.grid.edges import DROP, WRAP
from bayesfilter.protocols import Array, HasAngles, HasDensity, WeightedStates, offers
from bayesfilter.spaces import Space


def mass_of(belief: Any, space: Space) -> Mass:
    """Weights in proportion to the part of `belief` that lies in each cell."""
    d = len(space.shape)
    is_particles = offers(belief, WeightedStates)
    has_density = offers(belief, HasDensity)
    if not (is_particles or has_density):
        raise ValueError(f"belief must have a density or be particles, but is {belief!r}")
    if np.size(belief.mean) != d:
        raise ValueError(f"belief has {np.size(belief.mean)} components, but {space} has {d}")
    if is_particles:
        states = space.facing(np.array(belief.states), space.adopted)
        return _mixture(space, states, np.zeros((d, d)), belief.weights)
    # Of the beliefs with a density, only the Gaussian ones have angles.
    is_gaussian = offers(belief, HasAngles)
    if is_gaussian:
        # Samples of a Gaussian's density have its moments only if it is wider than a cell.
        narrowest = np.linalg.eigvalsh(belief.cov / space.step / space.step[:, None])[0]
        if narrowest < 1 or space.periods.any():
            centred = space.facing(belief.mean[None].copy(), belief.angles)
            return _mixture(space, centred, belief.cov, np.ones(1))
    logs = belief.log_density(space.states)
    if np.isposinf(logs).any():
        raise ValueError(
            f"belief has an infinite density at {space.states[logs.argmax()]}; move the bounds of"
            " the space half a cell inwards, so that no cell is centred there"
        )
    return Mass.of_logs("belief's log-density", logs)


def _mixture(space: Space, means: Array, cov: Array, weights: Array) -> Mass:
    """The weighted sum of N(mean, cov) over `means`, without what lies outside the space."""
    if space.closed is not space:
        _, unfold = folds(space)
        return total_probability(_mixture(space.closed, means, cov, weights), unfold).evaluated()
    edges = tuple(WRAP if edge == WRAP else DROP for edge in space.edges)
    open_space = Space(space.shape, space.low, space.step, edges, space.axes)
    sources = np.arange(len(means), dtype=np.int32)
    gaussians = Gaussians.on(space, means, cov[None])
    # This is done once, so it can afford the longest tails that fit.
    widths = 2 * np.sqrt(gaussians.covs[0].diagonal())
    fitting = [each for each in LONGER_REACHES if np.prod(each * widths + 3) < MAX_LINKS_PER_CELL]
    operator = gaussian_operator(gaussians, sources, open_space, max(fitting, default=REACH))
    return total_probability(Mass.of("belief's weights", weights), operator).evaluated()
