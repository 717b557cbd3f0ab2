"""Following beams through a building, to a wall or a disc, by way of its mirrors."""

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.robot.rays import cast_fans
from bayesfilter.protocols import Array
from bayesfilter.robot import OccupancyMap
from bayesfilter.robot.maps.distance_field import field_of

NO_MIRRORS = np.empty((0, 2, 2))
# A beam that has been reflected this often is too weak to return.
BOUNCES = 4
# A mirror that is given up to this many pixels inside a wall counts as hanging on it.
MIRROR_DEPTH = 1.5
# A reflected beam starts this many metres along, so that it is clear of its mirror.
CLEAR = 1e-4


def cast_beams(
    floor: OccupancyMap,
    sensors: Array,
    directions: Array,
    limit: float,
    discs: Array,
    mirrors: Array = NO_MIRRORS,
    bounces: int = BOUNCES,
) -> Array:
    """The length of each beam's path, or +inf beyond `limit`.

    `sensors` is one pose (1, 3), or one for each beam. `directions` (beams, 2) are unit vectors in
    the frames of those poses.
    """
    ranges = cast_fans(field_of(floor), sensors, directions, limit, discs)
    if not len(mirrors):
        return ranges
    facing = np.exp(1j * sensors[:, 2]) * (directions @ (1, 1j))
    starts = np.broadcast_to(sensors[:, :2] @ (1, 1j), facing.shape)
    reach, tangent = _first_mirror(starts, facing, mirrors @ (1, 1j))
    turned = np.flatnonzero(reach <= limit)
    behind_wall = (reach[turned] - ranges[turned]).clip(0)
    seen = behind_wall * abs((facing / tangent)[turned].imag) <= MIRROR_DEPTH * floor.resolution
    turned = turned[seen]
    ranges[turned] = np.inf
    if bounces and len(turned):
        reflected = (tangent**2 * facing.conj())[turned]
        skipped = behind_wall[seen] + CLEAR
        onward = (starts + reach.clip(max=limit) * facing)[turned] + skipped * reflected
        poses = np.column_stack([onward.real, onward.imag, np.angle(reflected)])
        ahead = np.tile([1.0, 0.0], (len(poses), 1))
        rest = cast_beams(floor, poses, ahead, limit, discs, mirrors, bounces - 1)
        total = reach[turned] + skipped + rest
        ranges[turned] = np.where(total <= limit, total, np.inf)
    return ranges


Complex = NDArray[np.complexfloating]


def _first_mirror(starts: Complex, facing: Complex, ends: Complex) -> tuple[Array, Complex]:
    """The distance to the first mirror on each beam, +inf for none, and the unit vector along it.

    Points and vectors are complex numbers, x + iy.
    """
    spans = ends[:, 1] - ends[:, 0]
    # In a mirror's own frame, it runs from 0 to 1 along the real axis.
    start = (starts[:, None] - ends[:, 0]) / spans
    way = facing[:, None] / spans
    with np.errstate(divide="ignore", invalid="ignore"):
        distances = -start.imag / way.imag
        along = start.real + distances * way.real
    distances[~((distances > 0) & (along >= 0) & (along <= 1))] = np.inf
    return distances.min(axis=1), (spans / abs(spans))[distances.argmin(axis=1)]
