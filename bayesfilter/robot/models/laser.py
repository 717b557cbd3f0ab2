"""The laser model, and the readings that it makes."""

import math

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter._checks import arguments
from bayesfilter._kernels.robot import rays
from bayesfilter._kernels.robot.beams import NO_RETURN, NO_SWEEP, Optics, beam_ends
from bayesfilter._kernels.robot.distance_field import FARTHEST
from bayesfilter.protocols import Array
from bayesfilter.robot.maps.distance_field import field_of
from bayesfilter.robot.maps.occupancy import OccupancyMap, require_map
from bayesfilter.robot.models.likelihood_field import MISS, Beams, LikelihoodField
from bayesfilter.robot.poses import as_pose, compose

MAX_BEAMS = 100_000
NO_DISCS = np.empty((0, 3))
# Drivers send float32, in which `range_max` is off by up to this share of itself.
FLOAT32_ROUNDING = 2e-7


class Laser:
    """A planar laser. Call it with one scan's ranges.

    Beam k points `angle_min + k * angle_increment` counter-clockwise from the laser's +x, and is
    taken `k * time_increment` seconds after the first, as in sensor_msgs/LaserScan. `mount` is the
    laser's pose (x, y, yaw) on the robot, and `std` the noise of a range in metres. `beams` is
    needed only to simulate scans. `floor` may be None for scans that only a `Localizer` reads.
    """

    def __init__(
        self,
        floor: OccupancyMap | None,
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
        if floor is not None:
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
        self.std = arguments.number("std", std, 0)
        self.beams = None if beams is None else arguments.count("beams", beams, 1, MAX_BEAMS)
        place = ", ".join(f"{each:g}" for each in self.mount)
        self.name = f"the {'upside-down ' * self.upside_down}laser at ({place})"
        """What tells one of a robot's lasers from another."""
        side = -1 if self.upside_down else 1
        self.optics: Optics = (
            self.mount[0],
            self.mount[1],
            self.mount[2] + side * self.angle_min,
            side * self.angle_increment,
            self.range_min * (1 - FLOAT32_ROUNDING),
            min(self.range_max * (1 - FLOAT32_ROUNDING), FARTHEST),
            min(self.range_max * (1 + FLOAT32_ROUNDING), FARTHEST),
            self.std,
        )
        self._directions = np.empty((0, 2))

    def __call__(self, ranges: ArrayLike) -> "Scan":
        """Ranges follow REP 117: NaN, -inf and values outside the laser's limits are discarded."""
        ranges = arguments.floats("ranges", ranges)
        if ranges.ndim != 1 or len(ranges) > MAX_BEAMS or self.beams not in (None, len(ranges)):
            wanted = self.beams or f"at most {MAX_BEAMS:,}"
            raise ValueError(f"ranges must list {wanted} beams, but has shape {ranges.shape}")
        return Scan(self, ranges)

    @property
    def mapped_floor(self) -> OccupancyMap:
        """`floor`, for the uses that cannot do without one."""
        if self.floor is None:
            raise ValueError("floor must be given to Laser, unless only a Localizer reads it")
        return self.floor

    def directions(self, beams: int) -> Array:
        """Unit vectors (beams, 2) along the beams, in the robot's frame."""
        directions = self._directions
        if len(directions) != beams:
            if abs(self.angle_increment) * (beams - 1) > 1.5 * math.tau:
                raise ValueError(
                    f"angle_increment is {self.angle_increment:g} rad, so {beams} beams would go"
                    " round more than once; is it in degrees?"
                )
            first, increment = self.optics[2:4]
            angles = first + increment * np.arange(beams)
            directions = self._directions = np.column_stack([np.cos(angles), np.sin(angles)])
        return directions

    def ranges(self, pose: ArrayLike, discs: ArrayLike | None = None) -> Array:
        """The true ranges from a robot at `pose`, +inf for no return.

        `discs` (k, 3) holds the x, y and radius of things that the map lacks.
        """
        if self.beams is None:
            raise ValueError("beams must be given to Laser before it can simulate a scan")
        sensor = compose(as_pose("pose", pose), (self.mount[0], self.mount[1], 0.0))
        discs = NO_DISCS if discs is None else arguments.floats("discs", discs).reshape(-1, 3)
        directions = self.directions(self.beams)
        field = field_of(self.mapped_floor)
        return rays.cast_fans(field, np.array([sensor]), directions, self.range_max, discs)

    def sample(self, states: Array, rng: np.random.Generator, /) -> Array:
        """A noisy scan from each of states (N, 3), as (N, beams)."""
        ranges = np.array([self.ranges(state) for state in arguments.states(states)])
        return ranges + arguments.generator(rng).normal(0.0, self.std, ranges.shape)


class Scan:
    """One scan's ranges and the laser that took them.

    On the laser's map it is a reading for `PoseGrid`, `Particles` or a `Grid` over
    (x, y, heading).
    """

    __slots__ = ("_beams", "directions", "laser", "ranges")

    state_angles = (2,)
    allows_smoothing = False

    def __init__(self, laser: Laser, ranges: Array) -> None:
        self.laser = laser
        self.ranges = ranges
        self.directions = laser.directions(len(ranges))
        self._beams: Beams | None = None

    @property
    def points(self) -> Array:
        """Where the beams that hit something end, (hits, 2) in the robot's frame."""
        ends = self._ends()
        return ends[ends[:, 2] > 0, :2]

    @property
    def no_returns(self) -> int:
        """How many beams met nothing."""
        return int(np.count_nonzero(self._ends()[:, 2] == NO_RETURN))

    @property
    def beams(self) -> Beams:
        """The beams that the likelihood field weighs."""
        if self._beams is None:
            # Counter-clockwise always, so that the order of the ranges makes no difference.
            clockwise = (self.laser.angle_increment < 0) != self.laser.upside_down
            points = self.points[::-1] if clockwise else self.points
            self._beams = Beams.among(np.ascontiguousarray(points))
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

    def share_off_walls(self, pose: ArrayLike) -> float:
        """The share of the hits that end on no wall of the map, if the robot is at `pose`."""
        if not self.strength:
            return 0.0
        return float(
            self.log_likelihood(np.array([as_pose("pose", pose)]))[0] / (MISS * self.strength)
        )

    def on(self, floor: OccupancyMap) -> LikelihoodField:
        """The scan as a reading on any map."""
        return LikelihoodField(floor, self.beams, self.laser.std)

    def log_likelihood(self, states: Array, /) -> Array:
        """The tempered log-likelihood of poses (N, 3): 0 where every beam ends on a wall."""
        return self.on(self.laser.mapped_floor).log_likelihood(states)

    def _ends(self) -> Array:
        return beam_ends(self.ranges, self.directions, self.laser.optics, NO_SWEEP)
