"""The estimate, status and hypotheses of a grid or of particles whose state has no heading."""

import math

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter.robot.beliefs.modes import Mode, find_modes
from bayesfilter.robot.localization.estimate import status_of
from bayesfilter.spaces import Space
from bayesfilter_sim.frames import FilterFrame, Peak
from bayesfilter_sim.metrics.trajectory import RIGHT_METRES
from bayesfilter_sim.world.terrain import World

# A peak lower than this share of the highest one is not listed, nor more than this many.
LOWEST = 0.05
MOST_MODES = 8
# A mode wider than this share of a uniform belief's standard deviation is not listed either.
WIDEST = 0.7


def summarize_grid(space: Space, weights: Array, world: World) -> FilterFrame:
    """The frame of a probability for each cell."""
    # Cells wider than the tolerance for a right estimate each count as a separate mode.
    discrete = space.step.max() > RIGHT_METRES
    states = space.states
    modes = find_modes(states, weights, MOST_MODES, LOWEST, space.step, world.period, discrete)
    frame = _frame(modes, states, weights, world)
    # The robot is anywhere within its cell.
    return frame._replace(cov=frame.cov + np.diag(space.step**2 / 12))


def summarize_particles(states: Array, weights: Array, world: World) -> FilterFrame:
    """The frame of weighted states (N, n)."""
    modes = find_modes(states, weights, MOST_MODES, LOWEST, period=world.period)
    return _frame(modes, states, weights, world)


def _frame(modes: list[Mode], states: Array, weights: Array, world: World) -> FilterFrame:
    best = modes[0]
    offsets = world.difference(states, best.state)
    cov = (offsets.T * weights) @ offsets
    widest = WIDEST * np.ptp(world.bounds, axis=0).max() / math.sqrt(12)
    places = [mode for mode in modes if mode.cov.diagonal().max() <= widest**2]
    return FilterFrame(
        best.state,
        cov,
        status_of(best.weight, best.cov),
        tuple(Peak(place.state, place.weight) for place in places),
        spreads=tuple(math.sqrt(place.cov.diagonal().max()) for place in places),
    )
