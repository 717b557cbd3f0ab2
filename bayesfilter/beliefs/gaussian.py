"""The Kalman filter. `bayesfilter.textbook.KalmanFilter` is the same filter in plain numpy.

Each step linearizes its model, and hands it to the square-root filter in `square_root`. A linear
model comes ready packed for that, as a `PackedMove` or a `PackedReading`.
"""

import math
from collections.abc import Hashable, Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from bayesfilter._checks import arguments, labelled
from bayesfilter._checks.axes import (
    axis_list,
    require_axes,
    require_positions,
    shared_labels,
)
from bayesfilter._checks.roles import require_move, require_reading
from bayesfilter._kernels.compiling import COMPILES
from bayesfilter._kernels.kalman.packing import ROUNDING, SLOPES, measured
from bayesfilter._math.angles import wrapped
from bayesfilter._math.covariance import covariance_root
from bayesfilter._notebook import Drawable
from bayesfilter.beliefs.curvature import relinearized
from bayesfilter.beliefs.linearization import pack, taylor
from bayesfilter.beliefs.moment_matching import moment_matched
from bayesfilter.beliefs.probing import probed_velocities
from bayesfilter.beliefs.square_root import (
    SquareRootForm,
    evaluated,
    innovated,
    predicted,
    root_of,
    with_layout,
)
from bayesfilter.protocols import Array, PackedMove, PackedReading

Kind = TypeVar("Kind", bound="Gaussian")
_FLOAT = np.dtype(np.float64)


class Gaussian(SquareRootForm, Drawable):
    """N(mean, cov): the Kalman filter, extended where a model is not linear.

    `mean` is (n,) and `cov` is (n, n), and may be singular; a scalar or a flat list is its
    diagonal. `angles` lists the components that are angles in radians. More are adopted from
    models that know of them.
    """

    __slots__ = ()

    def __init__(self, mean: ArrayLike, cov: ArrayLike, angles: Iterable[int] = ()) -> None:
        if not COMPILES:
            raise RuntimeError(
                f"{type(self).__name__} runs only as compiled code, and NUMBA_DISABLE_JIT is set;"
                " to step through a Kalman filter, use bayesfilter.textbook.KalmanFilter"
            )
        index = labelled.index_of(mean)
        mean = arguments.vector("mean", mean)
        angles = axis_list("angles", angles)
        require_axes("angles", angles, len(mean))
        root = covariance_root("cov", cov, len(mean), index)
        super().__init__(wrapped(mean, angles), root, angles, labelled.names_of(index))

    def predict(self, move: Any, /) -> Self:
        """x' = f(x), and P' = F P F' + Q."""
        if isinstance(move, PackedMove):
            layout = self._layout
            if move.unchecked_size == layout.size and (
                not move.rates or move.rates == layout.rates
            ):
                packed = move.if_packed
                return predicted(self, move.packed_move if packed is None else packed)
        belief, linear_move = prepare_move(self, move)
        return evaluated(predicted(belief, linear_move))

    def innovate(self, reading: Any, /) -> Self:
        """x' = x + K (z - h(x)), and P' = P - K S K', where S = H P H' + R and K = P H' / S."""
        if isinstance(reading, PackedReading):
            sensor = reading.linear_sensor
            if sensor.size <= self._layout.size <= sensor.unchecked_size and not (
                sensor.has_default_axes and 1 in self._layout.rates
            ):
                packed = sensor.if_packed
                return innovated(self, sensor.packed if packed is None else packed, reading.data)
        belief, linear_sensor, z = prepare_reading(self, reading)
        return innovated(belief, linear_sensor, z)

    def sample(self, count: int, rng: np.random.Generator | int | None = None) -> Array:
        """`count` states, as (count, n)."""
        size = self._layout.size
        count = arguments.count("count", count, 0, 2**30 // size)
        noise = arguments.generator(rng).standard_normal((count, size)) @ root_of(self)
        return wrapped(self.mean + noise, self.angles)

    def log_density(self, states: ArrayLike) -> Array:
        """log N(state; mean, cov) for states (..., n), as (...)."""
        states = arguments.floats("states", states)
        root = root_of(self)
        if states.shape[-1:] != (len(root),):
            raise ValueError(f"states must have shape (N, {len(root)}), not {states.shape}")
        stds = np.linalg.norm(root, axis=0)
        if not stds.all() or np.linalg.cond(root / stds) * ROUNDING > 1:
            raise ValueError("cov is singular, so the belief has no density")
        white = (wrapped(states - self.mean, self.angles) / stds) @ np.linalg.inv(root / stds)
        constant = np.linalg.slogdet(root)[1] + 0.5 * len(root) * math.log(math.tau)
        result: Array = -0.5 * np.einsum("...i,...i", white, white) - constant
        return result

    def __repr__(self) -> str:
        angles = f", angles={self.angles}" if self.angles else ""
        mean, cov = (np.array2string(a, separator=", ") for a in (self.mean, self.cov))
        return f"{type(self).__name__}(mean={mean}, cov={' '.join(cov.split())}{angles})"

    # _linearize(model, outputs) is the model as a linear one near this belief.
    _linearize = taylor
    # _relinearize(model, z, linear) corrects a reading's linearization where it is curved.
    _relinearize = relinearized


def prepare_move(belief: Kind, move: Any) -> tuple[Kind, Array]:
    """The belief with the move's angles and rates adopted, and the move linearized and packed."""
    layout = belief._layout
    if isinstance(move, PackedMove) and move.size == layout.size:
        if move.rates and move.rates != layout.rates:
            belief = with_layout(belief, rates=move.rates)
        return _adopt_labels(belief, move.state_labels), move.packed_move
    require_move(belief, move, "noise_root")
    belief = _adopt_angles(belief, (*move.state_angles, *move.angles), move)
    packed = pack(belief, move, belief._linearize(move, layout.size))
    if layout.probes:
        rates = layout.rates or probed_velocities(move, belief.mean)
        belief = with_layout(belief, rates=rates, probes=layout.probes - 1)
    return belief, packed


def prepare_reading(belief: Kind, reading: Any, for_nis: bool = False) -> tuple[Kind, Array, bytes]:
    """As `prepare_move`, and also the bytes of the floats that were measured.

    With `for_nis`, the result gives the reading's NIS, and perhaps not its posterior.
    """
    if isinstance(reading, PackedReading):
        sensor = reading.linear_sensor
        if sensor.size <= belief._layout.size <= sensor.max_size:
            if rates := belief._layout.rates:
                require_positions(reading, rates)
            belief = _adopt_labels(belief, sensor.state_labels)
            return _adopt_angles(belief, sensor.state_angles, reading), sensor.packed, reading.data
    belief = _adopt_reading(belief, reading)
    z = np.asarray(reading.value, _FLOAT)
    belief, linear = belief._relinearize(reading, z, belief._linearize(reading, len(z)))
    packed = pack(belief, reading, linear, z)
    if linear.is_curved:
        belief, packed = moment_matched(belief, reading, z, linear, packed, for_nis)
    return belief, packed, measured(packed)


def expected_reading(belief: Gaussian, reading: Any) -> tuple[Array, Array, Array, tuple[int, ...]]:
    """h(x), square roots of H P H' and of R, and the angles of the state."""
    belief = _adopt_reading(belief, reading)
    linear = belief._linearize(reading, len(reading.value))
    spread = linear.matrix if linear.kind == SLOPES else linear.matrix @ root_of(belief).T
    return linear.value, spread, linear.noise, belief.angles


def _adopt_reading(belief: Kind, reading: Any) -> Kind:
    """Check a reading that has Gaussian noise, and adopt its angles."""
    if callable(reading) or not (hasattr(reading, "noise_root") and hasattr(reading, "value")):
        require_reading(belief, reading, "noise_root")
        require_reading(belief, reading, "value")
    if reading.state_angles:
        belief = _adopt_angles(belief, reading.state_angles, reading)
    if rates := belief._layout.rates:
        require_positions(reading, rates)
    return belief


def _adopt_angles(belief: Kind, angles: tuple[int, ...], model: Any) -> Kind:
    layout = belief._layout
    if not angles or set(angles).issubset(layout.angles):
        return belief
    if max(angles) >= layout.size:
        model.mean(belief.mean[None])  # This raises the model's own, clearer error, if it has one.
        require_axes("the model's angles", angles, layout.size)
    return with_layout(belief, angles)


def _adopt_labels(belief: Kind, labels: tuple[Hashable, ...]) -> Kind:
    own = belief._layout.labels
    if not labels or shared_labels(own, labels) == own:
        return belief
    return with_layout(belief, labels=labels)
