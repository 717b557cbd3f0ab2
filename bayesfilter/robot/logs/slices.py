"""Points in three dimensions, reduced to the scan that a level laser would have taken."""

import math
from typing import Any

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter.robot.logs.scans import LaserGeometry
from bayesfilter.robot.logs.transforms import Transform

BEAMS = 720
STEP = math.tau / BEAMS
# The ranges, in metres, that a slice can hold.
NEAREST = 0.1
FARTHEST = 200.0
# A slice reaches this many metres above the sensor, or this slope, whichever is higher.
ABOVE = 0.5
SLOPE = math.tan(math.radians(1.5))
# It reaches this many metres down, or halfway to the base's origin, which is never under the floor.
BELOW = 0.05
# The codes of sensor_msgs/PointField for FLOAT32 and FLOAT64.
FLOATS = {7: "f4", 8: "f8"}


def cloud_points(message: Any) -> Array:
    """The x, y and z of a sensor_msgs/PointCloud2, as three rows."""
    fields = {field.name: field for field in message.fields if field.datatype in FLOATS}
    if not fields.keys() >= set("xyz"):
        raise ValueError("lacks one of the float fields x, y and z")
    shape = message.height, message.width
    strides = max(message.row_step, message.width * message.point_step), message.point_step
    if math.prod(shape) * max(message.point_step, 1) > len(message.data):
        raise ValueError(f"has {len(message.data):,} bytes for {math.prod(shape):,} points")
    points = np.empty((3, *shape))
    for row, name in zip(points if points.size else (), "xyz", strict=False):
        kind = (">" if message.is_bigendian else "<") + FLOATS[fields[name].datatype]
        row[:] = np.ndarray(shape, kind, message.data, fields[name].offset, strides)
    return points.reshape(3, -1)


def scan_points(ranges: Array, geometry: LaserGeometry) -> Array:
    """Where a planar scan's beams end in the laser's frame, as three rows."""
    hits = np.flatnonzero((ranges >= geometry.range_min) & (ranges < geometry.range_max))
    angles = geometry.angle_min + geometry.angle_increment * hits
    points: Array = ranges[hits] * np.array([np.cos(angles), np.sin(angles), np.zeros(len(hits))])
    return points


def level_slice(
    points: Array, sensor: Transform, centre: Transform, may_hold_floor: bool
) -> tuple[Array, LaserGeometry]:
    """A full turn of beams from `centre`, of points in the frame `sensor`. Both are on the base.

    Each beam takes the point that is closest to its direction, or the farthest point if the slice
    `may_hold_floor`. A beam with no point is NaN.
    """
    turn = sensor._replace(x=0.0, y=0.0, z=0.0)
    rotation = np.array([turn.then(Transform(*axis))[:3] for axis in np.eye(3).tolist()]).T
    # A matrix product of this shape would start BLAS's threads, and gain nothing from them.
    x, y, z = (
        np.einsum("ij,jn->in", rotation, points) + np.subtract(sensor[:3], centre[:3])[:, None]
    )
    reach = np.sqrt(x * x + y * y)
    inside = (z >= -max(BELOW, centre.z / 2)) & (z <= np.maximum(ABOVE, SLOPE * reach))
    inside &= (reach > NEAREST) & (reach < FARTHEST)
    reach = reach[inside]
    bearings = (np.arctan2(y[inside], x[inside]) + math.pi) / STEP
    beams = np.rint(bearings)
    cost = -reach if may_hold_floor else np.hypot((bearings - beams) * STEP, z[inside] / reach)
    order = np.argsort(cost)
    hit, best = np.unique(beams[order].astype(np.intp) % BEAMS, return_index=True)
    ranges = np.full(BEAMS, np.nan)
    ranges[hit] = reach[order[best]]
    return ranges, LaserGeometry(-math.pi, STEP, NEAREST, FARTHEST, (centre.x, centre.y, 0.0))
