"""Cells over a world with no heading."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

import bayesfilter as bf
from bayesfilter.protocols import Array
from bayesfilter.robot import OccupancyMap
from bayesfilter.spaces import Space
from bayesfilter_sim.config import limits
from bayesfilter_sim.world.terrain import World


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
    counts = shape_of(world, cell)
    low, high = world.bounds
    half = (high - low) / counts / 2
    return bf.Box(low + half, high - half, counts, wrap=[0] if world.period else [])


@lru_cache(maxsize=8)
def space_of(world: World, cell: float) -> Space:
    """A box where there are no walls, and otherwise the cells whose centres are free."""
    if world.floor is None or (world.floor.free.all() and not world.floor.origin[2]):
        return box_of(world, cell)
    counts = shape_of(world, cell)
    low = world.bounds[0]
    xs, ys = (low[axis] + cell * (np.arange(counts[axis]) + 0.5) for axis in (0, 1))
    free = are_free(world.floor, xs, ys[:, None])
    if not free.any():
        raise ValueError("is so large that no cell has its centre on the floor; lower it")
    return bf.Floor(free, cell, low)


def are_free(floor: OccupancyMap, xs: Array, ys: Array) -> NDArray[np.bool_]:
    """Whether each position is on free floor."""
    pixels = np.rint(floor.to_cell(xs, ys)).astype(np.intp)
    free = np.pad(floor.free, 1)
    return np.asarray(free.take(np.ravel_multi_index(tuple(pixels + 1), free.shape, mode="clip")))
