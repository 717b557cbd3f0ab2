"""Linear sensors with Gaussian noise."""

import copy
import math
import sys
from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter._checks import arguments, labelled
from bayesfilter._checks.axes import axis_list, require_axes
from bayesfilter._kernels.kalman.packing import LINEAR, pack_model
from bayesfilter._math.covariance import MAX_SIZE
from bayesfilter.models.linear.vectors import affine, as_bytes, step_matrix, step_root
from bayesfilter.models.noisy import Measured
from bayesfilter.protocols import Array, PackedReading

_ARRAY = np.ndarray
_FLOAT = np.dtype(np.float64)


class LinearSensor:
    """z = H x + offset + noise of covariance `cov`. ``sensor(z)`` is a reading.

    H is (m, n), `cov` is (m, m) and `offset` is (m,). A scalar or a flat list for `cov` is its
    diagonal. `angles` lists the components of z that are angles in radians.
    """

    __slots__ = (
        "_matrix",
        "_offset",
        "_root",
        "_shape",
        "angles",
        "has_default_axes",
        "if_packed",
        "max_size",
        "output_index",
        "size",
        "state_angles",
        "state_labels",
        "unchecked_size",
    )

    def __init__(
        self,
        H: ArrayLike,
        cov: ArrayLike,
        offset: ArrayLike | None = None,
        angles: Iterable[int] = (),
    ) -> None:
        self._matrix = step_matrix("H", H)
        self.output_index = labelled.index_of(H)
        offset = labelled.aligned("offset", offset, self.output_index)
        m, self.size = self._matrix.shape
        self.max_size = self.size
        self.has_default_axes = False
        self.state_labels = labelled.names_of(labelled.index_of(H, -1))
        self.unchecked_size = -1 if self.state_labels else self.size
        self._shape = (m,)
        self.angles = axis_list("angles", angles)
        self.state_angles: tuple[int, ...] = ()
        require_axes("angles", self.angles, m)
        self._offset = np.zeros(m) if offset is None else arguments.vector("offset", offset, m)
        self._root = step_root(cov, m, self.output_index)
        self.if_packed: Array | None = None

    @property
    def packed(self) -> Array:
        """The form that the Kalman kernels take, made on demand as for a `PackedMove`."""
        if self.if_packed is None:
            self.if_packed = pack_model(LINEAR, self._offset, self._matrix, self._root, self.angles)
        return self.if_packed

    def __call__(self, z: ArrayLike) -> "LinearReading":
        """The reading z (m,). NaN or a masked entry is a missing component."""
        if type(z) is _ARRAY and z.dtype is _FLOAT and z.shape == self._shape:
            data = z.tobytes()
        else:
            if self.output_index is not None:
                z = labelled.aligned("z", z, self.output_index)
            data = as_bytes("z", z, self._shape[0])
        # Both infinities hold the byte 0xF0. Most readings lack it, and so skip the slower test.
        if 0xF0 in data and math.hypot(*memoryview(data).cast("d")) == math.inf:
            raise ValueError(f"z must be finite, or NaN where it is missing, but is {z!r}")
        reading = LinearReading()
        reading.linear_sensor = self
        reading.data = data
        return reading

    def sample(self, states: Array, rng: np.random.Generator, /) -> Array:
        """One reading for each of states (N, n), as (N, m)."""
        return self(np.zeros(self._shape)).sample(states, rng)

    def with_cov(self, cov: ArrayLike) -> "LinearSensor":
        """The same model with other noise."""
        sensor = self._unpacked_copy()
        sensor._root = step_root(cov, len(self._matrix), self.output_index)
        return sensor

    def _unpacked_copy(self) -> "LinearSensor":
        """A copy that may be changed."""
        sensor = copy.copy(self)
        sensor.if_packed = None
        return sensor

    def _require_size(self, size: int) -> None:
        if size != self.size:
            raise ValueError(
                f"reading has H of shape {self._matrix.shape}, but the state has shape ({size},)"
            )


class ComponentSensor(LinearSensor):
    """Reads the components `axes` of a state of any size. `angles` indexes the reading."""

    __slots__ = ("axes",)

    def __init__(self, axes: Iterable[int], cov: ArrayLike, angles: Iterable[int] = ()) -> None:
        self.axes = axis_list("axes", axes)
        require_axes("axes", self.axes, MAX_SIZE)
        super().__init__(np.equal.outer(self.axes, range(max(self.axes) + 1)), cov, angles=angles)
        self.max_size = sys.maxsize
        self.state_angles = tuple(self.axes[i] for i in self.angles)
        self.unchecked_size = -1 if self.state_angles else self.max_size

    def _require_size(self, size: int) -> None:
        require_axes("axes", self.axes, size)


class LinearReading(Measured, PackedReading):
    """What calling a `LinearSensor` returns."""

    __slots__ = ()

    linear_sensor: LinearSensor

    @property
    def value(self) -> Array:  # type: ignore[override]
        return np.frombuffer(self.data)

    @property
    def angles(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.linear_sensor.angles

    @property
    def state_angles(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.linear_sensor.state_angles

    @property
    def state_labels(self) -> tuple[Hashable, ...]:
        return self.linear_sensor.state_labels

    @property
    def has_default_axes(self) -> bool:
        return self.linear_sensor.has_default_axes

    def mean(self, states: Array, /) -> Array:
        sensor = self.linear_sensor
        sensor._require_size(states.shape[-1])
        return affine(states[..., : sensor.size], sensor._matrix, sensor._offset)

    def jacobian(self, state: Array, /) -> Array:
        sensor = self.linear_sensor
        sensor._require_size(len(state))
        matrix = np.zeros((len(self.value), len(state)))
        matrix[:, : sensor.size] = sensor._matrix
        return matrix

    def noise_root(self, state: Array, /) -> Array:
        return self.linear_sensor._root.copy()

    def given_angles(self, angles: tuple[int, ...]) -> "LinearReading":
        """This reading, of a state in which the components `angles` are angles.

        An output is an angle too if its row of H has 1 or -1 for one of those.
        """
        sensor = self.linear_sensor
        columns = sensor._matrix[:, [axis for axis in angles if axis < sensor.size]]
        rows = {*sensor.angles, *np.nonzero(np.abs(columns) == 1)[0].tolist()}
        if len(rows) == len(sensor.angles):
            return self
        sensor = sensor._unpacked_copy()
        sensor.angles = tuple(sorted(rows))
        return sensor(self.value)
