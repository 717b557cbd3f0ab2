"""Maps as they go wrong in use, for fitting and testing the localizer's status."""

import numpy as np
from scipy.ndimage import binary_dilation, gaussian_filter, map_coordinates, zoom

from bayesfilter.robot import OccupancyMap


def intact(cells, resolution, rng):
    return cells


def thickened(cells, resolution, rng):
    """Walls grown by up to 0.2 m."""
    pixels = max(round(rng.uniform(0.05, 0.2) / resolution), 1)
    return np.where(binary_dilation(cells == 100, iterations=pixels), 100, cells)


def warped(cells, resolution, rng):
    """Everything displaced by about 0.15 m, smoothly over a few metres."""
    coarse = np.ceil(np.array(cells.shape) * resolution / 0.5).astype(int) + 1
    shifts = [gaussian_filter(rng.normal(size=coarse), rng.uniform(2, 5)) for _ in range(2)]
    shifts = [zoom(each / each.std(), cells.shape / coarse, order=1) for each in shifts]
    places = np.indices(cells.shape) + rng.uniform(0.08, 0.2) / resolution * np.array(shifts)
    return map_coordinates(cells, places, order=0, mode="nearest")


def _patches(cells, resolution, rng, metres, cover):
    """Slices of squares of about `metres` that together cover a share of the map."""
    side = round(metres / resolution)
    for _ in range(round(cover * cells.size / side**2)):
        row, column = rng.integers(0, cells.shape)
        height, width = np.maximum(side * rng.uniform(0.5, 1.5, 2), 1).astype(int)
        yield np.s_[row : row + height, column : column + width]


def refurnished(cells, resolution, rng):
    """Walls missing in patches, and boxes that are not there."""
    cells = cells.copy()
    for patch in _patches(cells, resolution, rng, rng.uniform(1, 5), rng.uniform(0.1, 0.6)):
        cells[patch] = np.minimum(cells[patch], 0)
    for patch in _patches(cells, resolution, rng, 0.6, rng.uniform(0, 0.03)):
        cells[patch] = np.where(cells[patch] == 0, 100, cells[patch])
    return cells


def rearranged(cells, resolution, rng):
    """Large patches moved by up to 0.8 m."""
    cells = cells.copy()
    for patch in _patches(cells, resolution, rng, 6.0, 0.4):
        shift = np.rint(rng.uniform(-0.8, 0.8, 2) / resolution).astype(int)
        cells[patch] = np.roll(cells[patch], shift, (0, 1))
    return cells


def drawn(cells, resolution, rng):
    """As a plan is: a little out of shape, with no unknown space, and strokes that are no walls."""
    cells = np.maximum(warped(cells, resolution, rng), 0)
    along = np.linspace(0, 1, 200)[:, None]
    for _ in range(round(0.04 * cells.size * resolution**2)):
        start = rng.uniform(0, cells.shape)
        pixels = (start + along * rng.normal(0, 1.0 / resolution, 2)).astype(int)
        cells[tuple(pixels.clip(0, np.array(cells.shape) - 1).T)] = 100
    return cells


def incomplete(cells, resolution, rng):
    """Large patches never mapped."""
    cells = cells.copy()
    for patch in _patches(cells, resolution, rng, 6.0, 0.2):
        cells[patch] = -1
    return cells


WAYS = (intact, intact, thickened, warped, refurnished, rearranged, drawn, incomplete)


def spoil(floor, way, rng):
    """A map spoiled in one of `WAYS`."""
    cells = np.where(floor.walls, 100, np.where(floor.free, 0, -1)).astype(np.int8)
    return OccupancyMap(way(cells, floor.resolution, rng), floor.resolution, floor.origin)
