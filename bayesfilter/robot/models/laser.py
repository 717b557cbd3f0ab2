"""The laser model, and the readings that it makes."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesfilter._checks import arguments
from bayesfilter.protocols import Array
from bayesfilter.robot.maps import rays
from bayesfilter.robot.maps.distance_field import FARTHEST, field_of
from bayesfilter.robot.maps.occupancy import OccupancyMap, require_map
from bayesfilter.robot.models import likelihood_field as likelihood
from bayesfilter.robot.poses import as_pose, compose

# Longer beams, in metres, are left to the match below the cell.
REACH = 40.0
MAX_BEAMS = 100_000
NO_DISCS = np.empty((0, 3))


class Laser:
    """A planar laser on a map. Call it with one scan's ranges.

    Beam k points `angle_min + k * angle_increment` counter-clockwise from the laser's +x, as in
    sensor_msgs/LaserScan. `mount` is the laser's pose (x, y, yaw) on the robot, and `std` the
    noise of a range in metres. `beams` is needed only to simulate scans.
    """

    def __init__(
        self,
        floor: OccupancyMap,
        angle_min: float,
        angle_increment: float,
        range_min: float = 0.0,
        range_max: float = 20.0,
        mount: ArrayLike = (0.0, 0.0, 0.0),
        upside_down: bool = False,
        time_increment: float = 0.0,
        *,
        std: float = 0.03,
        beams: int | None = None,
    ) -> None:
        require_map(floor)
        self.floor = floor
        self.angle_min = arguments.number("angle_min", angle_min, -2 * math.tau, 2 * math.tau)
        self.angle_increment = arguments.number(
            "angle_increment", angle_increment, -math.tau, math.tau
        )
        self.range_min = arguments.number("range_min", range_min, 0)
        self.range_max = (
            math.inf
            if range_max == math.inf
            else arguments.number("range_max", range_max, self.range_min)
        )
        self.mount = as_pose("mount", mount)
        self.upside_down = bool(upside_down)
        self.time_increment = arguments.number("time_increment", time_increment, -1, 1)
        self.seat = repr((self.mount, self.upside_down))
        """What tells one of a robot's lasers from another. A string keeps its hash."""
        self.std = arguments.number("std", std, 0)
        self.beams = None if beams is None else arguments.count("beams", beams, 1, MAX_BEAMS)
        self.table = likelihood.beam_table(self.std)
        self._directions = np.empty((0, 2))

    def __call__(self, ranges: ArrayLike) -> "Scan":
        """Ranges follow REP 117: NaN, -inf and values outside the laser's limits are discarded."""
        ranges = arguments.floats("ranges", ranges)
        if ranges.ndim != 1 or len(ranges) > MAX_BEAMS or self.beams not in (None, len(ranges)):
            wanted = self.beams or f"at most {MAX_BEAMS:,}"
            raise ValueError(f"ranges must list {wanted} beams, but has shape {ranges.shape}")
        return Scan(self, ranges)

    def directions(self, beams: int) -> Array:
        """Unit vectors (beams, 2) along the beams, in the mount's frame as seen from above."""
        directions = self._directions
        if len(directions) != beams:
            if abs(self.angle_increment) * (beams - 1) > 1.5 * math.tau:
                raise ValueError(
                    f"angle_increment is {self.angle_increment:g} rad, so {beams} beams would go"
                    " round more than once; is it in degrees?"
                )
            angles = self.angle_min + self.angle_increment * np.arange(beams)
            left = -np.sin(angles) if self.upside_down else np.sin(angles)
            directions = self._directions = np.column_stack([np.cos(angles), left])
        return directions

    def ranges(self, pose: ArrayLike, discs: ArrayLike | None = None) -> Array:
        """The true ranges from a robot at `pose`, +inf for no return.

        `discs` (k, 3) holds the x, y and radius of things that the map lacks.
        """
        if self.beams is None:
            raise ValueError("beams must be given to Laser before it can simulate a scan")
        sensor = compose(as_pose("pose", pose), self.mount)
        discs = NO_DISCS if discs is None else arguments.floats("discs", discs).reshape(-1, 3)
        directions = self.directions(self.beams)
        return rays.cast_fan(*field_of(self.floor), sensor, directions, self.range_max, discs)

    def sample(self, states: Array, rng: np.random.Generator, /) -> Array:
        """A noisy scan from each of states (N, 3), as (N, beams)."""
        ranges = np.array([self.ranges(state) for state in arguments.states(states)])
        return ranges + arguments.generator(rng).normal(0.0, self.std, ranges.shape)


class Beams(NamedTuple):
    """The beams that stand for a scan in its likelihood."""

    points: Array
    bands: NDArray[np.int64]
    weight: float
    """What each beam's log-likelihood is multiplied by."""


class Scan:
    """One scan: a reading for `PoseGrid`, `Particles` or a `Grid` over (x, y, heading)."""

    __slots__ = ("_beams", "laser", "points", "ranges")

    state_angles = (2,)
    allows_smoothing = False

    def __init__(self, laser: Laser, ranges: Array) -> None:
        self.laser = laser
        self.ranges = ranges
        directions = laser.directions(len(ranges))
        self.points = likelihood.hit_points(
            ranges, directions, laser.mount, laser.range_min, laser.range_max
        )
        """Where the beams that hit something end, (hits, 2) in the robot's frame."""
        self._beams: Beams | None = None

    @property
    def no_returns(self) -> int:
        """How many beams met nothing. They carry no weight: glass and dark cloth look the same."""
        return int(
            np.count_nonzero(np.isposinf(self.ranges) | (self.ranges == self.laser.range_max))
        )

    @property
    def beams(self) -> Beams:
        if self._beams is None:
            # Counter-clockwise always, so that the order of the ranges makes no difference.
            clockwise = (self.laser.angle_increment < 0) != self.laser.upside_down
            ordered = self.points[::-1].copy() if clockwise else self.points
            points, bands = likelihood.thin(ordered, REACH)
            self._beams = Beams(
                points, bands, min(0.7, likelihood.INDEPENDENT / max(len(bands), 1))
            )
        return self._beams

    @property
    def strength(self) -> float:
        """How many independent beams the scan is worth."""
        return self.beams.weight * len(self.beams.points)

    def endpoints(self, pose: ArrayLike) -> Array:
        """Where the hits lie in the world, (hits, 2), if the robot is at `pose`."""
        x, y, heading = as_pose("pose", pose)
        cos, sin = math.cos(heading), math.sin(heading)
        ends: Array = self.points @ np.array([[cos, sin], [-sin, cos]]) + (x, y)
        return ends

    def log_likelihood(self, states: Array, /) -> Array:
        """The tempered log-likelihood of poses (N, 3): 0 where every beam ends on a wall."""
        states = arguments.states(states)
        if states.shape[1:] != (3,):
            raise ValueError(f"a scan weighs states (x, y, heading), but got shape {states.shape}")
        distance, _, frame = field_of(self.laser.floor)
        points, bands, weight = self.beams
        poses = np.ascontiguousarray(states, dtype=np.float64)
        if not np.abs(poses).max(initial=0.0) < FARTHEST:
            raise ValueError(f"states must be finite and below {FARTHEST:g}")
        return weight * likelihood.score_poses(
            distance, frame, self.laser.table, poses, points, bands
        )

    def misses(self, poses: Array) -> Array:
        """For poses (N, 3), the shares (N, 2) of beams that end short and that cross a wall."""
        points, bands, _ = self.beams
        laser = self.laser
        return rays.sort_misses(
            *field_of(laser.floor), laser.table, poses, laser.mount, points, bands
        )

    def tempered(self, factor: float) -> "Scan":
        """The same scan with its log-likelihood multiplied by `factor`."""
        if factor == 1:
            return self
        scan = Scan(self.laser, self.ranges)
        scan._beams = self.beams._replace(weight=factor * self.beams.weight)
        return scan
