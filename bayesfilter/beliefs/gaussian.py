"""The Kalman filter. Its equations are `predict` and `innovate` in `_kernels.kalman.step`.

A linear model comes ready packed for those kernels, by offering one of two capabilities:

    move.packed_move        with `.size`, the size of state that it is for, and `.rates`
    reading.linear_sensor   with `.packed`, for states of `.size` to `.most` components

Any other `NoisyFunction` is linearized about the belief, and packed, at each step.
"""

import math
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter._checks import arguments, labelled
from bayesfilter._checks.axes import axis_list, require_axes, require_no_rates, require_positions
from bayesfilter._checks.roles import require_move, require_reading
from bayesfilter._kernels.kalman import single
from bayesfilter._kernels.kalman.packing import (
    ANGLES,
    BODY,
    EVIDENCE,
    EXTENDED,
    HEADER,
    NO_MODEL,
    NOISELESS,
    PERFECT,
    ROUNDING,
    SCORES,
    SLOPES,
    VALUE,
    pack_belief,
    pack_model,
    padded,
)
from bayesfilter._math.angles import wrapped
from bayesfilter._math.covariance import covariance_root, is_regular
from bayesfilter._math.differences import differences
from bayesfilter.beliefs.iterated import iterated, sharpness_test
from bayesfilter.beliefs.noiseless import pack_noiseless
from bayesfilter.protocols import Array, NoisyFunction

_new: Any = object.__new__
_empty, _FLOAT = np.empty, np.dtype(np.float64)


class _Form:
    """What a belief hands on unchanged to the next."""

    __slots__ = ("angles", "kind", "mean_row", "rates", "size")

    def __init__(
        self, kind: type, size: int, angles: Iterable[int], rates: tuple[int, ...] = ()
    ) -> None:
        # `_new(*kind)` takes two thirds of the time of `_new(type(belief))`.
        self.kind = (kind,)
        self.size, self.angles, self.rates = size, tuple(sorted(angles)), rates
        require_no_rates(self.angles, rates)
        start = 8 * (BODY + size) * padded(size)
        self.mean_row = slice(start, start + 8 * size)


class Gaussian:
    """N(mean, cov): the Kalman filter, extended where a model is not linear.

    `mean` is (n,) and `cov` is (n, n), and may be singular; a scalar or a flat list is its
    diagonal. `angles` lists the components that are angles in radians. More are adopted from
    models that know of them.
    """

    # A linear predict only notes `_start` and `_move`, so that it shares one kernel call with the
    # innovate after it. `_state` is then None until it is needed; otherwise those two are unset.
    # `_spare` is a copy of the mean that the kernel made in passing, for the first to ask for it.
    __slots__ = ("_form", "_move", "_spare", "_start", "_state")
    _start: bytearray
    _move: Array

    def __init__(self, mean: ArrayLike, cov: ArrayLike, angles: Iterable[int] = ()) -> None:
        index = labelled.index_of(mean)
        mean, angles = arguments.vector("mean", mean), axis_list("angles", angles)
        require_axes("angles", angles, len(mean))
        root = covariance_root("cov", cov, len(mean), index)
        state = pack_belief(wrapped(mean, angles), root, angles)
        self._form = _Form(type(self), len(mean), angles)
        self._state: bytearray | None = state
        self._spare: Array | None = None

    def predict(self, move: Any, /) -> Self:
        """x' = f(x), and P' = F P F' + Q."""
        form = self._form
        try:
            packed = move.packed_move
        except AttributeError:
            packed = None
        if packed is None or move.size != form.size or (move.rates and move.rates != form.rates):
            belief, packed = self._prepare_move(move)
            return belief._advanced(packed, NO_MODEL, b"")
        new: Self = _new(*form.kind)
        new._start = self._settle() if self._state is None else self._state
        new._move = packed
        new._state = new._spare = None
        new._form = form
        return new

    def innovate(self, reading: Any, /) -> Self:
        """x' = x + K (z - h(x)), and P' = P - K S K', where S = H P H' + R and K = P H' / S."""
        form = self._form
        try:
            sensor = reading.linear_sensor
        except AttributeError:
            sensor = None
        if sensor is None or sensor.state_angles or not sensor.size <= form.size <= sensor.most:
            belief, packed, z = self._prepare_reading(reading)
            return belief._advanced(NO_MODEL, packed, z)
        # `_advanced`, written out and joined with the waiting move: a call is 5% of a small step.
        if self._state is None:
            state, move = self._start.copy(), self._move
        else:
            state, move = self._state.copy(), NO_MODEL
        mean = _empty(form.size)
        if status := single.advance(state, mean, move, sensor.packed, reading.data, None):
            single.finish(status, state, mean, move, sensor.packed, reading.data)
        new: Self = _new(*form.kind)
        new._state = state
        new._spare = mean
        new._form = form
        return new

    @property
    def mean(self) -> Array:
        """(n,), with angles in (-pi, pi]."""
        mean = self._spare
        if mean is not None:
            self._spare = None
            return mean
        if self._state is None:
            self._settle()
            return self.mean
        return np.frombuffer(self._state[self._form.mean_row])

    @property
    def cov(self) -> Array:
        """(n, n), symmetric and positive semidefinite."""
        root = self._root()
        cov: Array = root.T.dot(root)
        return cov

    @property
    def log_evidence(self) -> float:
        """log p(every reading so far); 0.0 for a prior. Exact where the models are linear."""
        return float(self._packed()[SCORES, EVIDENCE])

    @property
    def angles(self) -> tuple[int, ...]:
        """The components that are angles."""
        return self._form.angles

    def sample(self, count: int, rng: np.random.Generator | int | None = None) -> Array:
        """`count` states, as (count, n)."""
        count = arguments.count("count", count, 0, 2**30 // self._size)
        noise = arguments.generator(rng).standard_normal((count, self._size)) @ self._root()
        return wrapped(self.mean + noise, self.angles)

    def log_density(self, states: ArrayLike) -> Array:
        """log N(state; mean, cov) for states (..., n), as (...)."""
        states, root = arguments.floats("states", states), self._root()
        if states.shape[-1:] != (self._size,):
            raise ValueError(f"states must have shape (N, {self._size}), not {states.shape}")
        stds = np.linalg.norm(root, axis=0)
        if not stds.all() or np.linalg.cond(root / stds) * ROUNDING > 1:
            raise ValueError("cov is singular, so the belief has no density")
        white = (wrapped(states - self.mean, self.angles) / stds) @ np.linalg.inv(root / stds)
        constant = np.linalg.slogdet(root)[1] + 0.5 * self._size * math.log(math.tau)
        result: Array = -0.5 * np.einsum("...i,...i", white, white) - constant
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return self._holding, (self._state or self._settle(), self._form)

    def __repr__(self) -> str:
        angles = f", angles={self.angles}" if self.angles else ""
        mean, cov = (np.array2string(a, separator=", ") for a in (self.mean, self.cov))
        return f"{type(self).__name__}(mean={mean}, cov={' '.join(cov.split())}{angles})"

    @property
    def _size(self) -> int:
        return self._form.size

    def _root(self) -> Array:
        return self._packed()[BODY:-1, : self._size]

    def _packed(self) -> Array:
        return np.frombuffer(self._state or self._settle()).reshape(BODY + self._form.size + 1, -1)

    def _with_evidence(self, log_evidence: float) -> Self:
        new = self._holding((self._state or self._settle()).copy(), self._form)
        new._packed()[SCORES, EVIDENCE] = log_evidence
        return new

    def _settle(self) -> bytearray:
        """Make the move that is waiting. Threads that race here compute the same thing."""
        state = self._start.copy()
        mean = _empty(self._form.size)
        if status := single.advance(state, mean, self._move, NO_MODEL, b"", None):
            single.finish(status, state, mean, self._move, NO_MODEL, b"")
        self._state = state
        self._spare = mean
        return state

    def _advanced(self, move: Array, sensor: Array, z: bytes) -> Self:
        if self._state is None and move is NO_MODEL:
            state, move = self._start.copy(), self._move
        else:
            state = (self._state or self._settle()).copy()
        mean = _empty(self._form.size)
        if status := single.advance(state, mean, move, sensor, z, None):
            single.finish(status, state, mean, move, sensor, z)
        return self._holding(state, self._form, mean)

    @classmethod
    def _holding(cls, state: bytearray, form: _Form, mean: Array | None = None) -> Self:
        new: Self = _new(cls)
        new._state, new._form, new._spare = state, form, mean
        return new

    def _prepare_move(self, move: Any) -> tuple[Self, Array]:
        """This belief with the move's angles adopted, and the move packed for it."""
        if hasattr(move, "packed_move") and move.size == self._size:
            if not move.rates or move.rates == self._form.rates:
                return self, move.packed_move
            form = _Form(type(self), self._size, self.angles, move.rates)
            return self._holding(self._state or self._settle(), form), move.packed_move
        require_move(self, move, "noise_root")
        belief = self._adopting((*move.state_angles, *move.angles), move)
        return belief, belief._pack(move, None)

    def _prepare_reading(self, reading: Any) -> tuple[Self, Array, bytes]:
        """As `_prepare_move`, and then what was measured."""
        sensor = getattr(reading, "linear_sensor", None)
        if sensor is not None and sensor.size <= self._form.size <= sensor.most:
            return self._adopting(sensor.state_angles, reading), sensor.packed, reading.data
        require_reading(self, reading, "value" if hasattr(reading, "noise_root") else "noise_root")
        belief = self._adopting(reading.state_angles, reading) if reading.state_angles else self
        if self._form.rates and hasattr(reading, "state_positions"):
            require_positions(reading, self._form.rates)
        packed = belief._pack(reading, np.asarray(reading.value, _FLOAT))
        return belief, packed, packed[VALUE].tobytes()

    def _adopting(self, angles: tuple[int, ...], model: NoisyFunction) -> Self:
        if not angles or set(angles).issubset(self._form.angles):
            return self
        if max(angles) >= self._size:
            model.mean(self.mean[None])  # The model's own complaint is the clearer one.
            require_axes("the model's angles", angles, self._size)
        form = _Form(type(self), self._size, {*self.angles, *angles}, self._form.rates)
        new = self._holding((self._state or self._settle()).copy(), form)
        new._packed()[ANGLES, list(angles)] = 1.0
        return new

    def _pack(self, model: NoisyFunction, z: Array | None) -> Array:
        """A move, or a reading of z, packed for this belief alone."""
        n, angles = self._form.size, tuple(model.angles)
        kind, offset, matrix, root = self._linearize(model, n if z is None else len(z))
        if z is not None:
            offset, matrix = self._refined(model, z, offset, matrix, root)
        packed = alone = pack_model(kind, offset, matrix, root, angles, z)
        if kind == SLOPES:
            alone = pack_model(kind, offset, matrix, root[:, : -1 - n], angles, z)
        elif not getattr(model, "lacks_jacobian", False):
            return packed
        # `alone` has the model's own noise. A move divides by nothing, so rounding matters only if
        # it can turn something that is known into a component that has no noise.
        lack = alone[HEADER, PERFECT]
        if lack and (z is not None or (lack == NOISELESS and not is_regular(self.cov))):
            return pack_noiseless(self, model, z, kind, offset, matrix, root)
        return packed

    def _linearize(self, model: NoisyFunction, outputs: int) -> tuple[int, Array, Array, Array]:
        """The first arguments of `pack_model`, from the model's tangent at the mean."""
        if self._state is None:
            self._settle()
        mean = self.mean
        root = np.asarray(model.noise_root(mean), _FLOAT)
        image = np.asarray(model.mean(mean[None].copy())[0], _FLOAT)
        if getattr(model, "lacks_jacobian", False):
            jacobian = differences(model.mean, mean, image, model.angles, self._packed()[BODY:-1])[
                0
            ]
        else:
            jacobian = np.asarray(model.jacobian(mean), _FLOAT)
        fits = root.ndim == 2 and image.shape == (len(root),) == (outputs,)
        if not fits or jacobian.shape != (outputs, len(mean)):
            raise self._mismatch(outputs, mean=image, jacobian=jacobian, noise_root=root)
        return EXTENDED, image, jacobian, root

    def _refined(
        self, model: NoisyFunction, z: Array, offset: Array, matrix: Array, root: Array
    ) -> tuple[Array, Array]:
        """A reading's offset and matrix, mended where its noise is smaller than its bend."""
        if sharpness_test()(self._state or self._settle(), matrix, root):
            return iterated(self, model, z, offset, matrix, root)
        return offset, matrix

    def _mismatch(self, outputs: int, **results: Array) -> ValueError:
        """The kernels check no index, so whatever a model returns is checked first."""
        shapes = ", ".join(f"{name} has shape {array.shape}" for name, array in results.items())
        return ValueError(
            f"the model must map shape ({self._size},) to shape ({outputs},), but its {shapes}"
        )
