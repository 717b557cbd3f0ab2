"""What a belief is, and what beliefs ask of moves and readings.

A model is called with its data and returns a move or a reading. States are always rows: an array
of shape (N, n) holds N states of n components.
"""

import inspect
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, Protocol, TypeGuard, TypeVar

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

Array = NDArray[np.float64]
# In the plane: x and y in metres, and the heading in radians.
Pose = tuple[float, float, float]
Capability = TypeVar("Capability")


def offers(given: object, capability: Callable[..., Capability]) -> TypeGuard[Capability]:
    """Whether `given` has the members that a protocol itself declares, not counting inherited ones.

    `isinstance` on a protocol takes microseconds, which is as long as a whole Kalman step.
    """
    for name in _members(capability):  # noqa: SIM110 - `all` takes three times as long
        if not hasattr(given, name):
            return False
    return True


@cache
def _members(capability: type) -> tuple[str, ...]:
    declared = *vars(capability), *inspect.get_annotations(capability)
    return tuple(name for name in declared if not name.startswith("_"))


# Beliefs, and what some of them offer beyond the two verbs.


class Belief(Protocol):
    """An immutable distribution over states. A failed call raises and leaves it usable."""

    @property
    def log_evidence(self) -> float:
        """log p(every reading so far); 0.0 for a prior."""

    def predict(self, move: Any, /) -> Self:
        """Total probability: p(x') = sum over x of p(x' | x) p(x)."""

    def innovate(self, reading: Any, /) -> Self:
        """Bayes' theorem: p(x | z) = p(z | x) p(x) / p(z)."""


class HasMean(Protocol):
    """A belief with a mean (n,)."""

    mean: Array


class HasCov(HasMean, Protocol):
    """A belief with a covariance (n, n) too."""

    cov: Array


class HasAngles(Protocol):
    """A belief or a result whose state has angles in these components."""

    angles: tuple[int, ...]


class HasSpace(Protocol):
    """A belief or a result over the cells of a space."""

    space: Any


class HasLoops(Protocol):
    """A belief or a space with the component, middle and period of other axes that wrap."""

    loops: tuple[tuple[int, float, float], ...]


class HasDensity(Protocol):
    """A belief that `Grid.from_belief` can evaluate at the centres of its cells."""

    def log_density(self, states: Array, /) -> Array: ...


class SampledBelief(Belief, Protocol):
    """A belief that particles can be drawn from."""

    def sample(self, count: int, rng: np.random.Generator, /) -> Array:
        """States (count, n)."""


class WeightedStates(Protocol):
    """A belief that is a set of particles."""

    weights: Array
    states: Array


class OnMap(Protocol):
    """A belief about a robot's pose, which plots draw on its occupancy map."""

    floor: Any


class HasMeans(Protocol):
    """The result of a sequence, with a mean for each step."""

    means: Any


# Moves and readings. Each must be at least one of these.


class Reading(Protocol):
    """A reading for `Grid`, `PoseGrid` and `Particles`."""

    def log_likelihood(self, states: Array, /) -> Array:
        """log p(z | x) for states (N, n), as (N,)."""


class SampledMove(Protocol):
    """A move for `Particles`, and for a simulated world."""

    def sample(self, states: Array, rng: np.random.Generator, /) -> Array:
        """One next state for each of states (N, n)."""


class TabulatedMove(Protocol):
    """A move between cells, for the textbook's histogram filter."""

    def transition_matrix(self, space: Any, /) -> Array:
        """T (cells, cells), where T[i, j] = p(the next cell is j | the cell is i)."""


class HasGaussianNoise(Protocol):
    """The part of a `NoisyFunction` that `Grid` needs. A user's move may offer no more."""

    def mean(self, states: Array, /) -> Array: ...

    def noise_root(self, state: Array, /) -> Array: ...


class NoisyFunction(Protocol):
    """y = f(x) + Gaussian noise: a move (y is the next state) or a reading (y is measured).

    `Unscented` and `Grid` use the mean and the noise; `Gaussian` also uses the Jacobian.
    """

    @property
    def angles(self) -> tuple[int, ...]:
        """The components of y that are angles in radians."""

    @property
    def state_angles(self) -> tuple[int, ...]:
        """The components of x that the model knows to be angles. Beliefs adopt them."""

    def mean(self, states: Array, /) -> Array:
        """f(x) for states (N, n), as (N, k)."""

    def jacobian(self, state: Array, /) -> Array:
        """df/dx at one state (n,), as (k, n)."""

    def noise_root(self, state: Array, /) -> Array:
        """A matrix L (k, r) at one state (n,), such that the noise covariance is L L'."""


class NoisyReading(NoisyFunction, Protocol):
    """A `NoisyFunction` together with what was measured."""

    @property
    def value(self) -> Array:
        """The measured y (k,). NaN marks a missing component."""


# What a model may also offer.


class HasStateAngles(Protocol):
    """A move or a reading that knows some components of the state to be angles."""

    state_angles: tuple[int, ...]


class HasRates(Protocol):
    """A move that keeps velocities or accelerations in these components, so they are no angles."""

    rates: tuple[int, ...]


class HasStateLabels(Protocol):
    """A move or a reading whose matrix came with pandas labels for the state's components."""

    state_labels: tuple[Hashable, ...]


class HasPositions(Protocol):
    """A reading that takes these components of the state to be positions, and so not rates."""

    state_positions: tuple[int, ...]


class HasDefaultAxes(Protocol):
    """A reading of components, which takes 0 and 1 for (x, y) unless it was told which to read."""

    has_default_axes: bool


class HasNoiseAxes(Protocol):
    """A `NoisyFunction` whose noise depends only on these components of the state."""

    noise_axes: tuple[int, ...] | None


class Pointwise(NoisyFunction, Protocol):
    """A `NoisyFunction` that is quicker to linearize in one call than through its other methods."""

    def tangent_at(self, state: Array, /) -> tuple[Array, Array | None, Array]:
        """f(x) (k,), its Jacobian (k, n) and the noise root (k, r), as floats of checked shapes.

        The state (n,) is left unchanged. The Jacobian is None if it would be a finite difference.
        `Gaussian` then takes the differences itself, with steps that suit the belief's spread.
        """


class UsesAngles(Protocol):
    """A reading that depends on which components of the state are angles."""

    def given_angles(self, angles: tuple[int, ...], /) -> Any: ...


class UsesSpace(Protocol):
    """A move or a reading that depends on the cells that particles were drawn from."""

    def given_space(self, space: Any, /) -> Any: ...


class LimitsSmoothing(Protocol):
    """A move or a reading that says whether a belief may look between its cells or particles.

    By default it may: `Grid` integrates a sharp likelihood over each cell, and `Particles` draws
    new states from a kernel density. A localizer's models refuse, as it has its own remedies.
    """

    allows_smoothing: bool


class Scalable(Protocol):
    """A move with its own quick way to multiply the standard deviation of its noise."""

    def scaled(self, factor: float) -> Any: ...


class Divisible(Protocol):
    """A move that is far from Gaussian as a whole, and is the repetition of one that is near."""

    def divided(self, shortest: float, /) -> tuple[Any, int]:
        """That piece, which travels no less than about `shortest`, and the number of pieces."""


class BoundedMove(Protocol):
    """A `SampledMove` that applies the edges and walls of its space itself."""

    def sample_kept(self, states: Array, rng: np.random.Generator, /) -> tuple[Array, Any]:
        """The next states, and a mask of those that stay in the space; None if it has no space."""


class JumpingMove(Protocol):
    """A move from cell to cell, and not along a line that an edge or a wall could stop."""

    jumps: bool


class LabelledSensor(Protocol):
    """A sensor with a pandas index of the components of z, or None."""

    output_index: Any


class LabelledMotion(Protocol):
    """A motion model with a pandas index of the components of u, or None."""

    input_index: Any


# Shortcuts for the library's own models. Moves and readings inherit them, since `isinstance` on a
# base class is several times quicker than `offers`.


class CellMove:
    """A move that gives `Grid` its transition operator directly."""

    __slots__ = ()

    def on_cells(self, space: Any, /) -> Any:
        """p(x' | x) on the cells of a space, as a `_grid.operators.Operator`."""
        raise NotImplementedError


class CellReading:
    """A reading that gives `Grid` its likelihood directly."""

    __slots__ = ()

    def on_cells(self, space: Any, /) -> Any:
        """p(z | x) on the cells of a space, as a `_grid.mass.Mass`."""
        raise NotImplementedError


class PackedMove:
    """A linear move that is ready for the Kalman kernels, for states of `size` components."""

    __slots__ = ("if_packed", "rates", "size", "state_labels", "unchecked_size")
    if_packed: Array | None  # `packed_move` once it has been made, which is quicker to read
    rates: tuple[int, ...]  # as for `HasRates`
    size: int
    state_labels: tuple[Hashable, ...]  # as for `HasStateLabels`
    unchecked_size: int  # `size`, or -1 if a belief must check the labels first

    @property
    def packed_move(self) -> Array:
        """Made on demand, so that grids and particles do not wait for its kernel to compile."""
        raise NotImplementedError

    @property
    def arrays(self) -> tuple[Array, ...]:
        """Moves with equal arrays have the same effect."""
        raise NotImplementedError


class PackedSensor(Protocol):
    """A linear sensor that is ready for the Kalman kernels, for states of `size` to `max_size`."""

    if_packed: Array | None
    size: int
    max_size: int
    has_default_axes: bool
    unchecked_size: int  # `max_size`, or -1 if a belief must check the angles or labels first
    state_angles: tuple[int, ...]
    state_labels: tuple[Hashable, ...]

    @property
    def packed(self) -> Array: ...


class PackedReading:
    """A `PackedSensor`, with the bytes of the floats that it measured."""

    __slots__ = ("data", "linear_sensor")
    data: bytes
    linear_sensor: PackedSensor


class ScenarioResult(Protocol):
    """A finished run of the simulator, which `plot` draws without importing it."""

    filters: Any
    truth: Array


class ScenarioRun(Protocol):
    """A run of the simulator that has yet to be stepped through, for `plot.animate`."""

    world: Any
