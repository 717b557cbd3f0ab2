"""Linear models with Gaussian noise.

Each is checked and packed for the Kalman kernels once, when it is built, and never changes.
"""

import copy
import math
import struct
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter import arguments
from bayesfilter._kalman.packing import LINEAR, OFFSET, add_to_offset, pack_model
from bayesfilter.axes import axis_list, require_axes
from bayesfilter.covariance import MAX_SIZE, covariance_root
from bayesfilter.models.noisy import Measured, Noisy
from bayesfilter.protocols import Array

_ARRAY, _FLOAT = np.ndarray, np.dtype(np.float64)
_new = object.__new__


class LinearMove(Noisy):
    """x' = matrix x + offset + root w, for standard normal w, from arrays taken on trust.

    `rates` lists the components that are velocities or accelerations, and so cannot be angles.
    """

    __slots__ = ("_matrix", "_root", "packed_move", "rates", "size")

    def __init__(
        self, matrix: Array, root: Array, offset: Array | None = None, rates: tuple[int, ...] = ()
    ) -> None:
        self.size, self.rates = len(matrix), rates
        self._matrix, self._root = np.array(matrix, np.float64), np.array(root, np.float64)
        offset = np.zeros(self.size) if offset is None else np.asarray(offset, np.float64)
        if self._matrix.shape != (self.size, self.size):
            raise ValueError(f"matrix must be square, but has shape {self._matrix.shape}")
        self.packed_move = pack_model(LINEAR, offset, self._matrix, self._root)

    def pushed(self, control: Array, u: bytes) -> "LinearMove":
        """The same move with control u added to its offset. u is the bytes of its floats."""
        move = _new(LinearMove)
        move.size, move._matrix, move._root = self.size, self._matrix, self._root
        move.packed_move, move.rates = self.packed_move.copy(), self.rates
        if not add_to_offset(move.packed_move, control, u):
            raise ValueError(f"u must be finite, but is {np.frombuffer(u)}")
        return move

    def scaled(self, factor: float) -> "LinearMove":
        """The same move with the deviation of its noise multiplied by `factor`."""
        offset = self.packed_move[OFFSET, : self.size]
        return LinearMove(self._matrix, factor * self._root, offset, self.rates)

    def mean(self, states: Array, /) -> Array:
        if states.shape[-1] != self.size:
            raise ValueError(
                f"move has F of shape {self._matrix.shape},"
                f" but the state has shape {states.shape[-1:]}"
            )
        return _affine(states, self._matrix, self.packed_move)

    def jacobian(self, state: Array, /) -> Array:
        return self._matrix.copy()

    def noise_root(self, state: Array, /) -> Array:
        return self._root.copy()


class LinearMotion:
    """x' = F x + control u + offset + noise of covariance `cov`. ``motion(u)`` is a move.

    F and `cov` are (n, n), `control` is (n, c) and `offset` is (n,). A scalar or a flat list for
    `cov` is its diagonal.
    """

    __slots__ = ("_control", "_move")

    def __init__(
        self,
        F: ArrayLike,
        cov: ArrayLike,
        control: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> None:
        n = len(arguments.matrix("F", F))
        self._move = LinearMove(
            arguments.matrix("F", F, n, n),
            covariance_root("cov", cov, n),
            None if offset is None else arguments.vector("offset", offset, n),
        )
        self._control = None
        if control is not None:
            given = arguments.floats("control", control)
            column = given.shape == (n,)
            self._control = arguments.matrix("control", given[:, None] if column else given, n)

    def __call__(self, u: ArrayLike | None = None) -> LinearMove:
        """The move for the control input `u` (c,). With none, u is zero."""
        if u is None:
            return self._move
        control = self._require_control("u")
        return self._move.pushed(control, _as_bytes("u", u, control.shape[1]))

    def pushes(self, controls: Array) -> Array:
        """control u for each of controls (..., c), as (..., n)."""
        control = self._require_control("controls")
        if controls.shape[-1] != control.shape[1] or not np.isfinite(controls).all():
            raise ValueError(
                f"controls must be finite, with {control.shape[1]} for each step,"
                f" and have shape {controls.shape}"
            )
        return controls @ control.T

    def with_cov(self, cov: ArrayLike) -> "LinearMotion":
        """The same model with other noise."""
        move = self._move
        return LinearMotion(move._matrix, cov, self._control, move.packed_move[OFFSET, : move.size])

    def _require_control(self, name: str) -> Array:
        if self._control is None:
            raise ValueError(f"{name} cannot be used: this LinearMotion has no `control` matrix")
        return self._control


class LinearSensor:
    """z = H x + offset + noise of covariance `cov`. ``sensor(z)`` is a reading.

    H is (m, n), `cov` is (m, m) and `offset` is (m,). A scalar or a flat list for `cov` is its
    diagonal. `angles` lists the components of z that are angles in radians.
    """

    __slots__ = ("_matrix", "_root", "_shape", "angles", "most", "packed", "size", "state_angles")

    def __init__(
        self,
        H: ArrayLike,
        cov: ArrayLike,
        offset: ArrayLike | None = None,
        angles: Iterable[int] = (),
    ) -> None:
        self._matrix = arguments.matrix("H", H)
        m, self.size = self._matrix.shape
        self.most, self._shape = self.size, (m,)
        self.angles = axis_list("angles", angles)
        self.state_angles: tuple[int, ...] = ()
        require_axes("angles", self.angles, m)
        self._pack(cov, np.zeros(m) if offset is None else arguments.vector("offset", offset, m))

    def __call__(self, z: ArrayLike) -> "LinearReading":
        """The reading z (m,). NaN or a masked entry is a missing component."""
        if type(z) is _ARRAY and z.dtype is _FLOAT and z.shape == self._shape:
            data = z.tobytes()
        else:
            data = _as_bytes("z", z, self._shape[0])
        # Both infinities hold the byte 0xF0. Most readings lack it, and need no closer look.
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
        sensor = copy.copy(self)
        sensor._pack(cov, self.packed[OFFSET, : len(self._matrix)])
        return sensor

    def _pack(self, cov: ArrayLike, offset: Array) -> None:
        self._root = covariance_root("cov", cov, len(offset))
        self.packed = pack_model(LINEAR, offset, self._matrix, self._root, self.angles)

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
        self.most = sys.maxsize
        self.state_angles = tuple(self.axes[i] for i in self.angles)

    def _require_size(self, size: int) -> None:
        require_axes("axes", self.axes, size)


class LinearReading(Measured):
    """What calling a `LinearSensor` returns."""

    __slots__ = ("data", "linear_sensor")

    data: bytes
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

    def mean(self, states: Array, /) -> Array:
        sensor = self.linear_sensor
        sensor._require_size(states.shape[-1])
        return _affine(states[..., : sensor.size], sensor._matrix, sensor.packed)

    def jacobian(self, state: Array, /) -> Array:
        sensor = self.linear_sensor
        sensor._require_size(len(state))
        matrix = np.zeros((len(self.value), len(state)))
        matrix[:, : sensor.size] = sensor._matrix
        return matrix

    def noise_root(self, state: Array, /) -> Array:
        return self.linear_sensor._root.copy()

    def given_angles(self, angles: tuple[int, ...]) -> "LinearReading":
        """This reading of a state with these angles. A row with 1 or -1 on one is an angle too."""
        sensor = self.linear_sensor
        columns = sensor._matrix[:, [axis for axis in angles if axis < sensor.size]]
        rows = {*sensor.angles, *np.nonzero(np.abs(columns) == 1)[0].tolist()}
        if len(rows) == len(sensor.angles):
            return self
        sensor = copy.copy(sensor)
        sensor.angles = tuple(sorted(rows))
        return sensor(self.value)


def _affine(states: Array, matrix: Array, packed: Array) -> Array:
    result: Array = states.dot(matrix.T)
    offset = packed[OFFSET, : len(matrix)]
    if any(offset.tolist()):
        result += offset
    return result


def _as_bytes(name: str, given: Any, size: int) -> bytes:
    """A vector's floats, with a short cut for the plain forms that a control loop passes."""
    kind, numbers = type(given), None
    if kind is list or kind is tuple:
        numbers = given
    elif kind is _ARRAY and given.shape in ((size,), (size, 1)):
        if given.dtype is _FLOAT:
            return given.tobytes()  # type: ignore[no-any-return]
        numbers = given.ravel().tolist()
    elif isinstance(given, float | int):
        numbers = (given,)
    if numbers is not None and len(numbers) == size and type(numbers[0]) is not _ARRAY:
        try:
            return struct.pack(f"{size}d", *numbers)
        except struct.error:
            pass
    return arguments.vector(name, given, size, missing=True).tobytes()
