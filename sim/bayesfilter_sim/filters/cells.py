"""Cells over a world with no heading, and the separate places that a belief on them holds."""

import math
from functools import lru_cache

import numpy as np

import bayesfilter as bf
from bayesfilter.protocols import Array
from bayesfilter.spaces import Space
from bayesfilter_sim.filters.base import status_of
from bayesfilter_sim.frames import FilterFrame, Peak
from bayesfilter_sim.scenario import limits
from bayesfilter_sim.world.terrain import World

# Cells with less than this share of the highest probability part one place from the next.
VALLEY = 0.01
MOST_PEAKS = 8


def shape_of(world: World, cell: float) -> list[int]:
    """The number of cells along x, and along y."""
    counts = [max(2, round(side / cell)) for side in np.ptp(world.bounds, axis=0).tolist()]
    if math.prod(counts) > limits.GRID_CELLS:
        raise ValueError(
            f"makes {math.prod(counts):,} cells, and the limit is {limits.GRID_CELLS:,}; raise it"
        )
    return counts


@lru_cache(maxsize=8)
def box_of(world: World, cell: float) -> Space:
    """Cells that fill the world's bounds, and wrap in a ring."""
    counts, (low, high) = shape_of(world, cell), world.bounds
    half = (high - low) / counts / 2
    return bf.Box(low + half, high - half, counts, wrap=[0] if world.period else [])


@lru_cache(maxsize=8)
def space_of(world: World, cell: float) -> Space:
    """A box where there are no walls, and otherwise the cells whose centres are free."""
    if world.floor is None or (world.floor.free.all() and not world.floor.origin[2]):
        return box_of(world, cell)
    counts, low = shape_of(world, cell), world.bounds[0]
    xs, ys = (low[axis] + cell * (np.arange(counts[axis]) + 0.5) for axis in (0, 1))
    pixels = np.rint(world.floor.to_cell(xs, ys[:, None])).astype(np.intp)
    free = np.pad(world.floor.free, 1)
    free = free.take(np.ravel_multi_index(tuple(pixels + 1), free.shape, mode="clip"))
    if not free.any():
        raise ValueError("is so large that no cell has its centre on the floor; lower it")
    return bf.Floor(free, cell, low)


def summarize(
    states: Array, weights: Array, cells: np.ndarray, space: Space, world: World
) -> FilterFrame:
    """Group weighted states, which lie in the flat `cells`, into places."""
    from scipy.ndimage import label

    mass = np.bincount(cells, weights, space.size).reshape(space.shape)
    labels, count = label(mass > VALLEY * mass.max(), np.ones((3,) * mass.ndim))
    if world.period and labels[0] and labels[-1]:
        labels[labels == labels[-1]] = labels[0]
    places = labels.take(cells)
    totals = np.bincount(places, weights, count + 1)[1:]
    peaks, spreads = [], []
    for place in np.argsort(-totals, kind="stable")[:MOST_PEAKS]:
        if totals[place] > 0:
            inside = places == place + 1
            centre, spread = _centre(states[inside], weights[inside] / totals[place], world)
            peaks.append(Peak(centre, float(totals[place])))
            spreads.append(spread)
    offsets = world.difference(states, peaks[0].state)
    cov = (offsets.T * weights) @ offsets
    # The best place's own tails lie below the valley, but are no rival to it.
    near = np.linalg.norm(offsets, axis=1) <= 5 * spreads[0] + 2 * space.step.max()
    return FilterFrame(peaks[0].state, cov, status_of(weights @ near, spreads[0]), tuple(peaks))


def _centre(states: Array, weights: Array, world: World) -> tuple[Array, float]:
    anchor = states[weights.argmax()]
    offsets = world.difference(states, anchor)
    mean = weights @ offsets
    spread = math.sqrt((weights @ (offsets - mean) ** 2).max())
    return (anchor + mean) % world.period if world.period else anchor + mean, spread
