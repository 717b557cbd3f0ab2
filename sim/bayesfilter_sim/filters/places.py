"""The separate places that a grid or a cloud of particles holds, where there is no heading."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from bayesfilter.protocols import Array
from bayesfilter.spaces import Space
from bayesfilter_sim.filters.base import status_of
from bayesfilter_sim.filters.cells import states_of
from bayesfilter_sim.frames import FilterFrame, Peak
from bayesfilter_sim.metrics.trajectory import RIGHT_METRES
from bayesfilter_sim.world.terrain import World

# A place's core is the connected cells with this share of its peak's probability: for a Gaussian,
# 1.55 deviations. The place reaches so many times as far, short of any other core.
CORE, REACH = 0.3, 2.5
# A peak lower than this share of the highest is no place.
LOWEST = 0.05
MOST_PLACES = 8


def summarize(
    states: Array, weights: Array, cells: NDArray[np.intp], space: Space, world: World
) -> FilterFrame:
    """The estimate and hypotheses of weighted states (N, n), which lie in the flat `cells`."""
    mass = np.asarray(np.bincount(cells, weights, space.size), dtype=np.float64)
    found = []
    for top, claimed in _places(mass, space, world):
        inside, peak = claimed[cells], space.states[top]
        weight = float(weights[inside].sum())
        offsets, shares = world.difference(states[inside], peak), weights[inside] / weight
        mean = shares @ offsets
        spread = math.sqrt((shares @ (offsets - mean) ** 2).max())
        centre = (peak + mean) % world.period if world.period else peak + mean
        # The mean of a curved or lumpy place can lie where the robot is not.
        hollow = mass[space.index(centre[None])[0]] < mass[top] / 2
        found.append((Peak(peak.copy() if hollow else centre, weight), spread))
    found.sort(key=lambda entry: -entry[0].weight)
    (estimate, weight), spread = found[0]
    offsets = world.difference(states, estimate)
    cov = (offsets.T * weights) @ offsets
    return FilterFrame(estimate, cov, status_of(weight, spread), tuple(peak for peak, _ in found))


def _places(mass: Array, space: Space, world: World) -> Iterator[tuple[int, NDArray[np.bool_]]]:
    """From the highest peak down, its cell and all the cells of its place."""
    left, least = mass.copy(), LOWEST * mass.max()
    for _ in range(MOST_PLACES):
        top = int(left.argmax())
        if left[top] < least:
            return
        # Cells further apart than an estimate may be wrong by are each a place of their own.
        coarse = space.step.max() > RIGHT_METRES
        claimed = np.arange(len(left)) == top if coarse else _around(top, left, space, world)
        yield top, claimed
        left[claimed] = 0


def _around(top: int, left: Array, space: Space, world: World) -> NDArray[np.bool_]:
    from scipy.ndimage import label

    high = (left >= CORE * left[top]).reshape(space.shape)
    cores = label(high, np.ones((3,) * high.ndim))[0].ravel()
    if world.period and cores[0] and cores[-1]:
        cores[cores == cores[-1]] = cores[0]
    core = cores == cores[top]
    offsets = world.difference(states_of(space), space.states[top])
    offsets = offsets - offsets[core].mean(axis=0)
    squares = np.einsum("ij,ij->i", offsets, offsets)
    reach = REACH * (math.sqrt(squares[core].max()) + 0.6 * space.step.max())
    return np.asarray(core | ((squares <= reach**2) & (cores == 0) & (left > 0)))
