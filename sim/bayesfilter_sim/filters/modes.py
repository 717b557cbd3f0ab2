"""The modes of a grid or of particles whose state has no heading.

`Localizer` finds modes in bins of a fixed size, made for a laser in a building. These worlds have
cells of any size and may wrap round a ring, so a mode here is a connected set of their own cells.
"""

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

# A mode's core is the connected cells with at least this share of its peak's probability. For a
# Gaussian that is 1.55 standard deviations.
CORE = 0.3
# A mode extends to this many times the radius of its core, but not into another core.
REACH = 2.5
# A peak lower than this share of the highest one is not counted as a mode.
LOWEST = 0.05
MOST_MODES = 8
# A mode with over this share of a uniform belief's standard deviation is no place in particular.
WIDEST = 0.7


def summarize(
    states: Array, weights: Array, cells: NDArray[np.intp], space: Space, world: World
) -> FilterFrame:
    """The estimate and hypotheses of weighted states (N, n), which lie in the flat `cells`."""
    mass = np.asarray(np.bincount(cells, weights, space.size), dtype=np.float64)
    found = []
    for top, claimed in _modes(mass, space, world):
        inside = claimed[cells]
        peak = space.states[top]
        weight = float(weights[inside].sum())
        offsets = world.difference(states[inside], peak)
        shares = weights[inside] / weight
        mean = shares @ offsets
        spread = math.sqrt((shares @ (offsets - mean) ** 2).max())
        centre = (peak + mean) % world.period if world.period else peak + mean
        # The mean of a curved or lumpy mode can lie where the robot is not.
        hollow = mass[space.index(centre[None])[0]] < mass[top] / 2
        found.append((Peak(peak.copy() if hollow else centre, weight), spread))
    found.sort(key=lambda entry: -entry[0].weight)
    (estimate, weight), spread = found[0]
    offsets = world.difference(states, estimate)
    cov = (offsets.T * weights) @ offsets
    widest = WIDEST * np.ptp(world.bounds, axis=0).max() / math.sqrt(12)
    peaks = tuple(peak for peak, std in found if std <= widest)
    spreads = tuple(std for _, std in found if std <= widest)
    return FilterFrame(estimate, cov, status_of(weight, spread), peaks, spreads=spreads)


def _modes(mass: Array, space: Space, world: World) -> Iterator[tuple[int, NDArray[np.bool_]]]:
    """From the highest peak down, its cell and all the cells of its mode."""
    unclaimed = mass.copy()
    least = LOWEST * mass.max()
    for _ in range(MOST_MODES):
        top = int(unclaimed.argmax())
        if unclaimed[top] < least:
            return
        # Cells further apart than an estimate may be wrong by are separate modes.
        coarse = space.step.max() > RIGHT_METRES
        claimed = (
            np.arange(len(unclaimed)) == top
            if coarse
            else _cells_of_mode(top, unclaimed, space, world)
        )
        yield top, claimed
        unclaimed[claimed] = 0


def _cells_of_mode(top: int, unclaimed: Array, space: Space, world: World) -> NDArray[np.bool_]:
    from scipy.ndimage import label

    high = (unclaimed >= CORE * unclaimed[top]).reshape(space.shape)
    cores = label(high, np.ones((3,) * high.ndim))[0].ravel()
    if world.period and cores[0] and cores[-1]:
        cores[cores == cores[-1]] = cores[0]
    core = cores == cores[top]
    offsets = world.difference(states_of(space), space.states[top])
    offsets = offsets - offsets[core].mean(axis=0)
    squares = np.einsum("ij,ij->i", offsets, offsets)
    reach = REACH * (math.sqrt(squares[core].max()) + 0.6 * space.step.max())
    return np.asarray(core | ((squares <= reach**2) & (cores == 0) & (unclaimed > 0)))
