"""Laser scans as logs hold them."""

from typing import NamedTuple

from bayesfilter.protocols import Array


class LaserGeometry(NamedTuple):
    """How a laser is built and mounted. ``Laser(floor, *geometry)`` makes its model."""

    angle_min: float
    angle_increment: float
    range_min: float
    range_max: float
    mount: tuple[float, float, float] = (0.0, 0.0, 0.0)
    upside_down: bool = False
    time_increment: float = 0.0


class LoggedScan(NamedTuple):
    """One scan, with the odometry pose (x, y, heading) of the robot's base at that time.

    Ranges follow REP 117: NaN is invalid, -inf is too close and +inf is no return. `odometry` is
    None in a log that has none or in a gap of it, and (0, 0, heading) where it comes from a gyro.
    """

    stamp: float
    odometry: tuple[float, float, float] | None
    ranges: Array
    geometry: LaserGeometry
