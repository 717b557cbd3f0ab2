"""Distance fields of a map, computed once for each map."""

import math
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.robot.distance_field import BORDER, FAR, Frame
from bayesfilter.robot.maps.occupancy import UNKNOWN, OccupancyMap

# Distances are found in squares of this many pixels, to bound the memory that scipy takes.
TILE = 1024
# A wall up to twice this thick, in metres, is a blurred surface, as a laser maps it. A thicker one
# is solid: only its outermost pixels are surface, so that a beam that ends inside is pushed out.
SKIN = 0.1


class Field(NamedTuple):
    """A map as kernels read it, `BORDER` pixels larger all round."""

    distance: NDArray[np.float32]
    """Metres from each pixel's centre to the centre of the nearest pixel of a wall's surface."""
    walls: NDArray[np.bool_]
    frame: Frame
    """(x, y) of the outer corner of the first pixel, cos and sin of the yaw, and the resolution."""


_fields: WeakKeyDictionary[OccupancyMap, Field] = WeakKeyDictionary()


def field_of(floor: OccupancyMap) -> Field:
    """The map's field, shared by every laser and filter on it."""
    if floor not in _fields:
        from scipy.ndimage import maximum_filter, minimum_filter

        walls = np.pad(floor.walls, BORDER)
        skin = max(1, round(SKIN / floor.resolution))
        core = minimum_filter(walls, 2 * skin + 1)
        surface = walls & ~maximum_filter(core, 2 * skin - 1)
        if (floor.occupancy == UNKNOWN).any():
            # A solid wall's back, towards unknown space, has never been seen, so is no surface.
            seen = maximum_filter(np.pad(floor.free, BORDER), 3)
            surface &= seen | ~maximum_filter(core, 2 * skin + 1)
        x, y = floor.to_world(-BORDER - 0.5, -BORDER - 0.5)
        yaw = floor.origin[2]
        frame = (float(x), float(y), math.cos(yaw), math.sin(yaw), floor.resolution)
        distance = distance_to(surface, floor.resolution)
        # The outermost pixels stand for everything beyond them.
        distance[[0, -1]] = distance[:, [0, -1]] = FAR
        _fields[floor] = Field(distance, walls, frame)
    return _fields[floor]


def known_of(floor: OccupancyMap) -> NDArray[np.bool_]:
    """Which pixels of the map's field are free or wall, as opposed to unknown."""
    return np.pad(floor.occupancy != UNKNOWN, BORDER)


def distance_to(targets: NDArray[np.bool_], resolution: float) -> NDArray[np.float32]:
    """Metres from each pixel's centre to that of the nearest target, up to `FAR`."""
    from scipy.ndimage import distance_transform_edt

    reach = math.ceil(FAR / resolution)
    result = np.full(targets.shape, FAR, np.float32)
    for row in range(0, targets.shape[0], TILE):
        for column in range(0, targets.shape[1], TILE):
            bottom, left = max(row - reach, 0), max(column - reach, 0)
            window = targets[bottom : row + TILE + reach, left : column + TILE + reach]
            if window.any():
                pixels = np.asarray(distance_transform_edt(~window), np.float32)
                tile = pixels[row - bottom :, column - left :][:TILE, :TILE] * resolution
                result[row : row + TILE, column : column + TILE] = np.minimum(tile, FAR)
    return result
