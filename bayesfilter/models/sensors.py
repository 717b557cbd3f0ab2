"""Ready sensors, in metres and radians. Each is a `NoisyFunction`; called with z, a reading."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter._checks import arguments, labelled
from bayesfilter._checks.axes import axis_list
from bayesfilter._kernels.landmarks import range_bearing_jacobian, ranges_and_bearings
from bayesfilter.models.linear import ComponentSensor
from bayesfilter.models.noisy import Measured, log_normal
from bayesfilter.protocols import Array

# The noise of a reading is a dense matrix, which at this limit takes 128 MB.
MAX_POINTS = 2_000
# The default axes of a position.
XY = range(2)


class PositionFix(ComponentSensor):
    """z = the components `axes` of the state + noise. `std` is one value, or one per axis."""

    def __init__(self, std: ArrayLike, axes: Iterable[int] = XY) -> None:
        read = axis_list("axes", axes)
        if not read:
            raise ValueError("axes must not be empty")
        super().__init__(read, arguments.deviations("std", std, len(read)) ** 2)
        self.has_default_axes = axes is XY


class Compass(ComponentSensor):
    """z = the heading, which is component `axis` of the state, + noise."""

    def __init__(self, std: float, axis: int = 2) -> None:
        super().__init__(
            axis_list("axis", [axis]), arguments.deviations("std", std, 1) ** 2, angles=(0,)
        )


class _PointSensor:
    """Sees known points from `mount` on a robot whose state starts (x, y, heading)."""

    state_positions = (0, 1)

    def __init__(self, points: Array, stds: Array, mount: ArrayLike) -> None:
        self.points = points
        self.mount = arguments.vector("mount", mount, 3)
        self._root = np.diag(stds.reshape(-1))
        self._per_point = stds.shape[1]
        self.angles = tuple(range(1, stds.size, 2)) if self._per_point == 2 else ()
        self.state_angles = (2,) if self.angles or self.mount[:2].any() else ()

    def __call__(self, z: ArrayLike) -> "Sighting":
        return Sighting(self, arguments.vector("z", z, len(self._root), missing=True))

    def sample(self, states: Array, rng: np.random.Generator, /) -> Array:
        """One flat reading of every point for each of states (N, n)."""
        return Sighting(self, np.zeros(len(self._root))).sample(states, rng)


class Sighting(Measured):
    """What calling a `RangeOnly` or a `RangeBearing` returns."""

    __slots__ = ("angles", "sensor", "state_angles", "value")

    state_positions = _PointSensor.state_positions

    def __init__(self, sensor: _PointSensor, value: Array) -> None:
        self.sensor = sensor
        self.value = value
        self.angles = sensor.angles
        self.state_angles = sensor.state_angles

    def mean(self, states: Array, /) -> Array:
        return self._expected(self._poses(states), self.sensor.points)

    def jacobian(self, state: Array, /) -> Array:
        return self._jacobian(self._poses(state))

    def noise_root(self, state: Array, /) -> Array:
        return self.sensor._root

    def tangent_at(self, state: Array, /) -> tuple[Array, Array, Array]:
        pose = self._poses(state)
        value = self._expected(pose[None], self.sensor.points)[0]
        return value, self._jacobian(pose), self.sensor._root

    def log_likelihood(self, states: Array, /) -> Array:
        """Computed for the points that were seen only, which is quicker."""
        seen = ~np.isnan(self.value).reshape(-1, self.sensor._per_point).all(axis=1)
        kept = seen.repeat(self.sensor._per_point)
        means = self._expected(self._poses(arguments.states(states)), self.sensor.points[seen])
        root = np.diag(self.sensor._root.diagonal()[kept])
        return log_normal(self.value[kept], means, root, self.angles[: len(root) // 2])

    def _expected(self, poses: Array, points: Array) -> Array:
        sensor = self.sensor
        means = np.empty((len(poses), len(points) * sensor._per_point))
        ranges_and_bearings(poses, points, sensor.mount, sensor._per_point, means)
        return means

    def _jacobian(self, pose: Array) -> Array:
        sensor = self.sensor
        result = np.zeros((len(self.value), len(pose)))
        range_bearing_jacobian(pose, sensor.points, sensor.mount, sensor._per_point, result)
        return result

    def _poses(self, states: Array) -> Array:
        if states.shape[-1] < 2 + len(self.state_angles):
            start = "(x, y, heading)" if self.state_angles else "(x, y)"
            raise ValueError(
                f"{type(self.sensor).__name__} needs a state that starts {start},"
                f" but it has size {states.shape[-1]}"
            )
        return states.astype(np.float64, order="C")


class RangeOnly(_PointSensor):
    """z (B,) = the distance to each of `beacons` (B, 2) + noise; NaN for one that is not heard.

    The state starts (x, y), or (x, y, heading) if the antenna's `mount` (ahead, left, turn) is
    off the robot's centre. `std` is one value, or one per beacon.
    """

    def __init__(self, beacons: ArrayLike, std: ArrayLike, mount: ArrayLike = (0, 0, 0)) -> None:
        points = _points("beacons", beacons)
        self.output_index = labelled.index_of(beacons)
        super().__init__(points, _stds("std", std, points, self.output_index)[:, None], mount)

    def __call__(self, z: ArrayLike) -> Sighting:
        return super().__call__(labelled.aligned("z", z, self.output_index))


class RangeBearing(_PointSensor):
    """z (L, 2) = the range and bearing of each of `landmarks` (L, 2) + noise; NaN if unseen.

    The state starts (x, y, heading). Bearings run counter-clockwise from the facing of the sensor,
    whose `mount` is (ahead, left, turn). Flat, z is (range 0, bearing 0, range 1, ...).
    """

    def __init__(
        self,
        landmarks: ArrayLike,
        range_std: ArrayLike,
        bearing_std: ArrayLike,
        mount: ArrayLike = (0, 0, 0),
    ) -> None:
        points = _points("landmarks", landmarks)
        self._index = labelled.index_of(landmarks)
        ranges = _stds("range_std", range_std, points, self._index)
        bearings = _stds("bearing_std", bearing_std, points, self._index)
        super().__init__(points, np.column_stack([ranges, bearings]), mount)

    def __call__(self, z: ArrayLike) -> Sighting:
        value = labelled.aligned("z", z, self._index)
        if type(value) is not np.ndarray:
            value = arguments.floats("z", value)
        if value.shape not in (self.points.shape, (self.points.size,)):
            raise ValueError(
                f"z must have shape {self.points.shape} or ({self.points.size},),"
                f" but has shape {value.shape}"
            )
        return super().__call__(value.ravel())


def _stds(name: str, std: ArrayLike, points: Array, index: Any) -> Array:
    return arguments.deviations(name, labelled.aligned(name, std, index), len(points))


def _points(name: str, value: ArrayLike) -> Array:
    points = arguments.matrix(name, value, columns=2)
    arguments.count(f"the number of {name}", len(points), 1, MAX_POINTS)
    return points
