"""Linear models with Gaussian noise."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter import arguments
from bayesfilter.axes import axis_list, require_axes
from bayesfilter.covariance import covariance_root
from bayesfilter.models.noisy import Measured, Noisy
from bayesfilter.protocols import Array


class LinearMove(Noisy):
    """x' = matrix x + offset + root w, for standard normal w. The arrays are not checked."""

    def __init__(self, matrix: Array, root: Array, offset: Array | None = None) -> None:
        self.matrix, self.root = matrix, root
        self.offset = np.zeros(len(matrix)) if offset is None else offset

    def mean(self, states: Array, /) -> Array:
        if states.shape[1] != len(self.matrix):
            raise ValueError(f"move is for {len(self.matrix)} components, not {states.shape[1]}")
        return states @ self.matrix.T + self.offset

    def jacobian(self, state: Array, /) -> Array:
        return self.matrix

    def noise_root(self, state: Array, /) -> Array:
        return self.root


class LinearMotion:
    """x' = F x + control u + offset + noise."""

    def __init__(
        self,
        F: ArrayLike,
        cov: ArrayLike,
        control: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> None:
        n = len(arguments.matrix("F", F))
        shift = None if offset is None else arguments.vector("offset", offset, n)
        self._move = LinearMove(
            arguments.matrix("F", F, n, n), covariance_root("cov", cov, n), shift
        )
        self._control = None if control is None else arguments.matrix("control", control, n)

    def __call__(self, u: ArrayLike | None = None) -> LinearMove:
        move = self._move
        if u is None:
            return move
        if self._control is None:
            raise ValueError("u needs a control matrix")
        push = self._control @ arguments.vector("u", u, self._control.shape[1])
        return LinearMove(move.matrix, move.root, move.offset + push)


class LinearSensor:
    """z = H x + offset + noise."""

    def __init__(
        self,
        H: ArrayLike,
        cov: ArrayLike,
        offset: ArrayLike | None = None,
        angles: Iterable[int] = (),
    ) -> None:
        self.matrix = arguments.matrix("H", H)
        m = len(self.matrix)
        self.root = covariance_root("cov", cov, m)
        self.offset = np.zeros(m) if offset is None else arguments.vector("offset", offset, m)
        self.angles = axis_list("angles", angles)
        self.state_angles: tuple[int, ...] = ()
        require_axes("angles", self.angles, m)

    def __call__(self, z: ArrayLike) -> "LinearReading":
        return LinearReading(self, arguments.vector("z", z, len(self.matrix), missing=True))

    def sample(self, states: Array, rng: np.random.Generator, /) -> Array:
        return self(self.offset).sample(states, rng)

    def _matrix_for(self, size: int) -> Array:
        if size != self.matrix.shape[1]:
            raise ValueError(f"H has shape {self.matrix.shape}, but the state has shape ({size},)")
        return self.matrix


class ComponentSensor(LinearSensor):
    """Reads the components `axes` of a state of any size. `angles` indexes the reading."""

    def __init__(self, axes: Iterable[int], cov: ArrayLike, angles: Iterable[int] = ()) -> None:
        self.axes = axis_list("axes", axes)
        super().__init__(np.eye(max(self.axes) + 1)[list(self.axes)], cov, angles=angles)
        self.state_angles = tuple(self.axes[i] for i in self.angles)

    def _matrix_for(self, size: int) -> Array:
        require_axes("axes", self.axes, size)
        return np.eye(size)[list(self.axes)]


class LinearReading(Measured):
    def __init__(self, sensor: LinearSensor, value: Array) -> None:
        self.sensor, self.value = sensor, value
        self.angles, self.state_angles = sensor.angles, sensor.state_angles

    def mean(self, states: Array, /) -> Array:
        return states @ self.sensor._matrix_for(states.shape[1]).T + self.sensor.offset

    def jacobian(self, state: Array, /) -> Array:
        return self.sensor._matrix_for(len(state))

    def noise_root(self, state: Array, /) -> Array:
        return self.sensor.root
