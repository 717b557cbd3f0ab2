"""A user's own model: one numpy function of one state, and a noise covariance."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from bayesfilter._checks import arguments
from bayesfilter._checks.axes import axis_list, require_axes
from bayesfilter._checks.roles import is_model, misfit
from bayesfilter._math.covariance import covariance_root
from bayesfilter.models.copies import snapshot
from bayesfilter.models.noisy import Measured, Noisy
from bayesfilter.models.vectorizing import Traced, vectorized
from bayesfilter.protocols import Array

Function = Callable[..., Any]
# Fewer states than this are quicker one at a time.
MIN_VECTORIZED = 16
_FLOAT = np.dtype(np.float64)
_close = partial(math.isclose, abs_tol=1e-12)


class _UserModel:
    """The function, its optional Jacobian and its noise, checked."""

    def __init__(
        self,
        function: Function,
        cov: ArrayLike,
        jacobian: Function | None = None,
        angles: Iterable[int] = (),
    ) -> None:
        _require_function("function", function)
        if jacobian is not None:
            _require_function("jacobian", jacobian)
        self.function = function
        self.jacobian_function = jacobian
        self.angles = axis_list("angles", angles)
        self._last_angle = max(self.angles, default=-1)
        self._root = covariance_root("cov", cov)
        self._size = len(self._root) if np.ndim(cov) else None
        # The size of state for which the function needs no tracing: it has no `try` or `with`.
        self._untraced_size = 0

    def _root_for(self, size: int) -> Array:
        """A scalar `cov` is the variance of every component, however many there are."""
        root = self._root
        if size == len(root):
            return root
        if self._size:
            raise ValueError(
                f"cov has shape {self._root.shape}, but function returns shape ({size},)"
            )
        root = self._root = np.eye(size) * float(root[0, 0])
        return root


def _require_function(name: str, given: Any) -> None:
    if is_model(given):
        raise ValueError(
            f"{name} must be a function of a state, but is a model ({type(given).__name__}),"
            " which needs no wrapping"
        )
    if not callable(given):
        raise ValueError(f"{name} must be a function of a state, but is {given!r}")


class Motion(_UserModel):
    """x' = function(x, *u) + noise of covariance `cov`. ``motion(*u)`` is a move.

    `function` takes one state (n,) and returns the next. It must be free of side effects and
    randomness. `jacobian(x, *u)` returns df/dx (n, n); without it, central differences are used.
    `angles` lists the components of the state that are angles in radians.
    """

    def __call__(self, *u: Any) -> "FunctionMove":
        return FunctionMove(self, u)


class Sensor(_UserModel):
    """z = function(x, *given) + noise of covariance `cov`. ``sensor(z, *given)`` is a reading.

    As for `Motion`, but the function returns the expected reading (m,), and `angles` lists the
    components of the reading that are angles. NaN in z marks a missing component.
    """

    def __call__(self, z: ArrayLike, *given: Any) -> "FunctionReading":
        return FunctionReading(self, given, arguments.vector("z", z, self._size, missing=True))

    def sample(self, states: Array, rng: np.random.Generator, /, *given: Any) -> Array:
        """One reading for each of states (N, n), as (N, m)."""
        size = _BoundFunction(self, given, None)._one_by_one(arguments.states(states)[:1]).size
        return self(np.zeros(size), *given).sample(states, rng)


class _BoundFunction(Noisy):
    """A user's function together with its further arguments."""

    __slots__ = ("_extra", "_model", "_outputs", "angles")

    def __init__(self, model: _UserModel, extra: tuple[Any, ...], outputs: int | None) -> None:
        """`outputs` is the size of the function's result, or None if that is the state's size."""
        self._model = model
        self._outputs = outputs
        self.angles = model.angles
        self._extra = extra and tuple(map(snapshot, extra))

    def _call(self, state: Array) -> Array:
        """A flat copy of the function's result. The function may change `state`."""
        function = self._model.function
        extra = self._extra
        try:
            result = function(state, *extra) if extra else function(state)
        except TypeError as error:
            raise misfit(self._wanted("function"), error) from None
        if type(result) is ndarray and result.dtype is _FLOAT:
            return result.flatten()
        if result is None:
            raise ValueError("function must return its result, but returned None")
        numbers = arguments.floats("function's result", result)
        return numbers if numbers.ndim == 1 else numbers.ravel()

    def _one_by_one(self, states: Array) -> Array:
        """The function's results (N, k), from one call for each state."""
        results = list(map(self._call, states.astype(_FLOAT)))
        try:
            return np.array(results)
        except ValueError:
            raise ValueError("function must return the same shape for every state") from None

    def _require_outputs(self, count: int, state_size: int) -> None:
        size = self._outputs or state_size
        if count != size:
            raise ValueError(f"function must return shape ({size},), but returned shape ({count},)")
        if size <= self._model._last_angle:
            require_axes("angles", self.angles, size)

    def _wanted(self, name: str) -> str:
        return f"{name} must take a state and the {len(self._extra)} more that the model was given"

    def _vectorized(self, states: Array) -> Array | None:
        model = self._model
        # A `Column` cannot be branched on, so only further arguments can change what code runs.
        if not self._extra and model._untraced_size == states.shape[1]:
            means = vectorized(model.function, states)
        else:
            traced = Traced(model.function)
            means = vectorized(traced, states, self._extra)
            if means is not None and not (self._extra or traced.has_handlers):
                model._untraced_size = states.shape[1]
        if means is None:
            return None
        # Check one state, since a function that tests types could treat a `Column` differently.
        alone = self._call(states[-1].astype(_FLOAT)).tolist()
        together = means[-1].tolist()
        same = alone == together or (
            len(alone) == len(together) and all(map(_close, alone, together))
        )
        return means if same else None

    def mean(self, states: Array, /) -> Array:
        means = self._vectorized(states) if len(states) >= MIN_VECTORIZED else None
        if means is None:
            means = self._one_by_one(states)
        self._require_outputs(means.shape[1], states.shape[1])
        return means

    def tangent_at(self, state: Array, /) -> tuple[Array, Array | None, Array]:
        model = self._model
        inputs = len(state)
        outputs = self._outputs or inputs
        noise = model._root_for(outputs)
        value = self._call(state.copy())
        if len(value) != outputs or outputs <= model._last_angle:
            self._require_outputs(len(value), inputs)
        return value, self._given_jacobian(state, (outputs, inputs)), noise

    def jacobian(self, state: Array, /) -> Array:
        given = self._given_jacobian(state, (self._outputs or len(state), len(state)))
        return super().jacobian(state) if given is None else given

    def _given_jacobian(self, state: Array, shape: tuple[int, int]) -> Array | None:
        """A copy of the result of the user's `jacobian`, or None if there is no such function."""
        function = self._model.jacobian_function
        if function is None:
            return None
        extra = self._extra
        try:
            result = function(state.copy(), *extra) if extra else function(state.copy())
        except TypeError as error:
            raise misfit(self._wanted("jacobian"), error) from None
        # The usual case skips the check for NaN, which the Kalman kernels make anyway.
        if type(result) is ndarray and result.shape == shape and result.dtype is _FLOAT:
            return result.copy()
        result = arguments.floats("jacobian", result)
        if result.shape == shape[:1] and shape[1] == 1:
            result = result[:, None]
        return arguments.matrix("jacobian", result, *shape)

    def noise_root(self, state: Array, /) -> Array:
        return self._model._root_for(self._outputs or len(state))


class FunctionMove(_BoundFunction):
    """What calling a `Motion` returns."""

    __slots__ = ("state_angles",)

    def __init__(self, motion: Motion, u: tuple[Any, ...]) -> None:
        _BoundFunction.__init__(self, motion, u, None)
        self.state_angles = self.angles


class FunctionReading(_BoundFunction, Measured):
    """What calling a `Sensor` returns."""

    __slots__ = ("value",)

    def __init__(self, sensor: Sensor, given: tuple[Any, ...], value: Array) -> None:
        _BoundFunction.__init__(self, sensor, given, len(value))
        self.value = value
