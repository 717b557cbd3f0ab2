"""Ready sensors, in metres and radians. Each is a `NoisyFunction`; called with z, a reading."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter import arguments
from bayesfilter.axes import axis_list, require_axes
from bayesfilter.compiling import kernel
from bayesfilter.models.noisy import Measured, Noisy, log_normal
from bayesfilter.protocols import Array


class _ReadySensor(Noisy):
    """A sensor with independent noise on each component."""

    def __init__(self, stds: Array) -> None:
        self._root = np.diag(stds)

    def __call__(self, z: ArrayLike) -> "Measurement":
        return Measurement(self, arguments.vector("z", z, len(self._root), missing=True))

    def noise_root(self, state: Array, /) -> Array:
        return self._root

    def _weigh(self, value: Array, states: Array) -> Array:
        return log_normal(value, self.mean(states), self._root, self.angles)


class Measurement(Measured):
    """A ready sensor together with what it measured."""

    __slots__ = ("angles", "sensor", "state_angles", "value")

    def __init__(self, sensor: _ReadySensor, value: Array) -> None:
        self.sensor, self.value = sensor, value
        self.angles, self.state_angles = sensor.angles, sensor.state_angles

    def mean(self, states: Array, /) -> Array:
        return self.sensor.mean(states)

    def jacobian(self, state: Array, /) -> Array:
        return self.sensor.jacobian(state)

    def noise_root(self, state: Array, /) -> Array:
        return self.sensor._root

    def log_likelihood(self, states: Array, /) -> Array:
        return self.sensor._weigh(self.value, states)


class PositionFix(_ReadySensor):
    """z = the components `axes` of the state + noise. `std` is one value, or one per axis."""

    def __init__(self, std: ArrayLike, axes: Iterable[int] = (0, 1)) -> None:
        self.axes = axis_list("axes", axes)
        if not self.axes:
            raise ValueError("axes must not be empty")
        super().__init__(_stds("std", std, len(self.axes)))

    def mean(self, states: Array, /) -> Array:
        require_axes(type(self).__name__, self.axes, states.shape[1])
        return states.take(self.axes, axis=1)

    def jacobian(self, state: Array, /) -> Array:
        require_axes(type(self).__name__, self.axes, len(state))
        return np.eye(len(state)).take(self.axes, axis=0)


class Compass(PositionFix):
    """z = the heading, which is component `axis` of the state, + noise."""

    def __init__(self, std: float, axis: int = 2) -> None:
        super().__init__(std, axis_list("axis", [axis]))
        self.angles, self.state_angles = (0,), self.axes


class _Sighting(_ReadySensor):
    """Sees known points from `mount` on a robot whose state starts (x, y, heading)."""

    def __init__(self, points: Array, stds: Array, mount: ArrayLike) -> None:
        super().__init__(stds.reshape(-1))
        self._points, self._width = points, stds.shape[1]
        self._mount = arguments.vector("mount", mount, 3)
        self.angles = tuple(range(1, stds.size, 2)) if self._width == 2 else ()
        self.state_angles = (2,) if self.angles or self._mount[:2].any() else ()

    def _require_pose(self, size: int) -> None:
        if size < 2 + len(self.state_angles):
            start = "(x, y, heading)" if self.state_angles else "(x, y)"
            raise ValueError(
                f"{type(self).__name__} needs a state that starts {start}, but it has size {size}"
            )

    def _sight(self, states: Array, points: Array) -> Array:
        self._require_pose(states.shape[1])
        means = np.empty((len(states), len(points) * self._width))
        _sight(states.astype(np.float64, order="C"), points, self._mount, self._width, means)
        return means

    def mean(self, states: Array, /) -> Array:
        return self._sight(states, self._points)

    def jacobian(self, state: Array, /) -> Array:
        self._require_pose(len(state))
        result = np.zeros((len(self._root), len(state)))
        _sight_jacobian(state.astype(np.float64), self._points, self._mount, self._width, result)
        return result

    def _weigh(self, value: Array, states: Array) -> Array:
        """The points that were not seen cost nothing."""
        seen = ~np.isnan(value).reshape(-1, self._width).all(axis=1)
        kept = seen.repeat(self._width)
        means = self._sight(states, self._points[seen])
        angles = self.angles[: means.shape[1] // 2]
        return log_normal(value[kept], means, np.diag(self._root.diagonal()[kept]), angles)


class RangeOnly(_Sighting):
    """z (B,) = the distance to each of `beacons` (B, 2) + noise; NaN for one that is not heard.

    The state starts (x, y), or (x, y, heading) if the antenna's `mount` (ahead, left, turn) is
    off the robot's centre. `std` is one value, or one per beacon.
    """

    def __init__(self, beacons: ArrayLike, std: ArrayLike, mount: ArrayLike = (0, 0, 0)) -> None:
        points = _points("beacons", beacons)
        super().__init__(points, _stds("std", std, len(points))[:, None], mount)


class RangeBearing(_Sighting):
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
        ranges = _stds("range_std", range_std, len(points))
        bearings = _stds("bearing_std", bearing_std, len(points))
        super().__init__(points, np.column_stack([ranges, bearings]), mount)

    def __call__(self, z: ArrayLike) -> Measurement:
        value = arguments.floats("z", z)
        if value.shape == self._points.shape:
            value = value.reshape(-1)
        elif value.shape != (self._points.size,):
            raise ValueError(
                f"z must have shape {self._points.shape} or ({self._points.size},),"
                f" but has shape {value.shape}"
            )
        return super().__call__(value)


# The noise of a reading is a dense matrix, which at this limit takes 128 MB.
MAX_POINTS = 2_000


def _points(name: str, value: ArrayLike) -> Array:
    points = arguments.matrix(name, value, columns=2)
    arguments.count(f"the number of {name}", len(points), 1, MAX_POINTS)
    return points


def _stds(name: str, value: ArrayLike, size: int) -> Array:
    stds = arguments.vector(name, value, size if np.ndim(value) else 1)
    arguments.number(name, float(stds.min()), low=0)
    return np.resize(stds, size)


@kernel()
def _sight(states: Array, points: Array, mount: Array, width: int, means: Array) -> None:
    off_centre = mount[0] != 0.0 or mount[1] != 0.0
    for i in range(len(states)):
        x, y = states[i, 0], states[i, 1]
        if off_centre:
            cos, sin = math.cos(states[i, 2]), math.sin(states[i, 2])
            x, y = x + cos * mount[0] - sin * mount[1], y + sin * mount[0] + cos * mount[1]
        for j in range(len(points)):
            dx, dy = points[j, 0] - x, points[j, 1] - y
            means[i, width * j] = math.sqrt(dx * dx + dy * dy)
            if width == 2:
                bearing = math.atan2(dy, dx) - states[i, 2] - mount[2]
                means[i, 2 * j + 1] = bearing - math.tau * np.ceil(bearing / math.tau - 0.5)


@kernel()
def _sight_jacobian(state: Array, points: Array, mount: Array, width: int, result: Array) -> None:
    heading = state[2] if len(state) > 2 else 0.0
    cos, sin = math.cos(heading), math.sin(heading)
    arm_x, arm_y = cos * mount[0] - sin * mount[1], sin * mount[0] + cos * mount[1]
    for j in range(len(points)):
        dx, dy = points[j, 0] - state[0] - arm_x, points[j, 1] - state[1] - arm_y
        square = dx * dx + dy * dy
        # On top of a point there is no direction to it, and its rows stay zero.
        if square > 0.0:
            distance = math.sqrt(square)
            result[width * j, 0], result[width * j, 1] = -dx / distance, -dy / distance
            if len(state) > 2:
                result[width * j, 2] = (dx * arm_y - dy * arm_x) / distance
            if width == 2:
                result[2 * j + 1, 0], result[2 * j + 1, 1] = dy / square, -dx / square
                result[2 * j + 1, 2] = -(dx * arm_x + dy * arm_y) / square - 1.0
