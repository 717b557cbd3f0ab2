"""The discrete Bayes filter. `textbook.HistogramFilter` is the same filter in plain numpy."""

from collections.abc import Hashable, Mapping
from typing import Any, TypeVar

import numba
import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from bayesfilter._checks import arguments, roles
from bayesfilter._checks.axes import axis_list, require_axes, require_no_rates, require_positions
from bayesfilter._grid import moments
from bayesfilter._grid.angles import with_angles_of, with_ends_joined
from bayesfilter._grid.capabilities import likelihood_of, transition_of
from bayesfilter._grid.conversion import mass_of
from bayesfilter._grid.filtering import Distribution
from bayesfilter._grid.mass import Mass
from bayesfilter._grid.table import LogTable, Table
from bayesfilter._grid.tails import predicted_by
from bayesfilter._kernels.grid.edges import WRAP
from bayesfilter._notebook import Drawable
from bayesfilter.errors import ImpossibleReading
from bayesfilter.protocols import Array, CellMove, CellReading, HasRates, offers
from bayesfilter.spaces import Box, Floor, Labels, Ring, Space, require_space

# The most labels that `repr` shows.
_SHOWN = 12
# The most cells whose probabilities `repr` lists.
_LISTED = 50

Kind = TypeVar("Kind", bound="Grid")
_new = object.__new__


class Grid(Drawable):
    """One probability for each cell of a space, exact however small it becomes.

    `probabilities` has the space's shape, or for `Labels` is a dictionary by label. Any weights
    will do: they are scaled to sum to one, after a floor's walls have been given none.
    """

    __slots__ = ("_distribution", "_rates", "_space")

    def __init__(self, space: Space, probabilities: ArrayLike | Mapping[Any, float]) -> None:
        _require_compiler()
        self._space = require_space(space)
        weights = Table(probabilities).on_cells(space)
        self._distribution: Distribution = _normalized("probabilities", weights, space, 0.0)
        # The components that the moves so far keep velocities or accelerations in.
        self._rates: tuple[int, ...] = ()

    @classmethod
    def uniform(cls, space: Space) -> Self:
        return cls(space, np.ones(require_space(space).shape))

    @classmethod
    def from_logs(cls, space: Space, log_probabilities: ArrayLike | Mapping[Any, float]) -> Self:
        """A prior from the logarithms of its weights."""
        _require_compiler()
        weights = LogTable(log_probabilities).on_cells(require_space(space))
        return _grid(cls, space, _normalized("log_probabilities", weights, space, 0.0))

    @classmethod
    def from_belief(cls, belief: Any, space: Space) -> Self:
        """A belief with a density, or particles, given that the state lies in `space`."""
        _require_compiler()
        space = require_space(space).with_angles(roles.angles_of(belief))
        weights = mass_of(belief, space)
        return _grid(cls, space, _normalized("belief", weights, space, belief.log_evidence))

    def predict(self, move: Any, /) -> Self:
        """Total probability: p(x') = sum over x of p(x' | x) p(x)."""
        prior = self if isinstance(move, CellMove) else self._adopting(move)
        transition = transition_of(move, prior._space, self)
        predicted = predicted_by(prior._distribution, transition)
        if predicted.is_zero:
            raise ImpossibleReading(f"move takes all of the probability out of {self._space}")
        return _grid(type(self), prior._space, predicted, prior._rates)

    def innovate(self, reading: Any, /) -> Self:
        """Bayes' theorem: p(x | z) = p(z | x) p(x) / p(z)."""
        prior = self if isinstance(reading, CellReading) else self._adopting(reading)
        likelihood = likelihood_of(reading, prior._space, self)
        if likelihood is None:
            return self
        # This also divides by p(z), and adds its logarithm to the evidence.
        posterior = prior._distribution.times(likelihood)
        if posterior.is_zero:
            raise ImpossibleReading("reading has zero likelihood in every cell that is possible")
        return _grid(type(self), prior._space, posterior, prior._rates)

    def _adopting(self, model: Any) -> Self:
        """This belief, knowing which components a move or a reading takes for angles and rates."""
        rates = self._rates
        if offers(model, HasRates) and model.rates:
            rates = model.rates
            require_no_rates(self.angles, rates)
        elif rates and roles.is_reading(model):
            require_no_rates(roles.state_angles_of(model), rates)
            require_positions(model, rates)
        space = with_angles_of(model, self._space)
        distribution = with_ends_joined(self._distribution, self._space, space)
        return _grid(type(self), space, distribution, rates)

    @property
    def mass(self) -> Mass:
        """The storage, for the library's own use."""
        return self._distribution.evaluated()

    @property
    def space(self) -> Space:
        return self._space

    @property
    def log_evidence(self) -> float:
        """log p(every reading so far, and no mass dropped at an edge); 0.0 for a prior."""
        return self.mass.log_scale

    @property
    def probabilities(self) -> Array:
        """Read-only, in the shape of the space. Those below about 1e-308 show as 0."""
        view = self._distribution.evaluated().plain().reshape(self._space.shape)
        view.setflags(False)  # type: ignore[call-arg]  # quicker than by keyword
        return view

    @property
    def log_probabilities(self) -> Array:
        """In the shape of the space, and -inf only for a cell that is impossible."""
        return self.mass.logs().reshape(self._space.shape)

    @property
    def mean(self) -> Array:
        """(d,). On an axis that wraps, it is taken round the circle."""
        return np.asarray(moments.means(self._space, self.mass.plain()[None])[0])

    @property
    def cov(self) -> Array:
        """(d, d), of the cell centres. On an axis that wraps, distances go the short way round."""
        return np.asarray(moments.covariances(self._space, self.mass.plain()[None])[0])

    @property
    def angles(self) -> tuple[int, ...]:
        """The components that wrap after a full turn in radians, or that a model calls angles."""
        return self._space.angles

    @property
    def mode(self) -> Any:
        """The most probable label, or the centre (d,) of the most probable cell."""
        best = int(self.mass.plain().argmax())
        space = self._space
        return space.names[best] if isinstance(space, Labels) else space.to_states(best)

    @property
    def entropy(self) -> float:
        """-sum p log p over the cells, in nats."""
        plain = self.mass.plain()
        possible = plain[plain > 0].astype(np.float64, copy=False)
        return max(0.0, -float(possible @ np.log(possible)))

    def marginal(self, *components: int) -> "Grid":
        """The belief about these components of the state alone."""
        space = self._space
        kept = list(axis_list("components", components))
        require_axes("components", tuple(kept), len(space.shape))
        if not kept:
            raise ValueError("components must name at least one component")
        if isinstance(space, Labels | Ring):
            return self
        axes = [space.axes[component] for component in kept]
        part = Box(
            space.low[kept],
            [space.centres(component)[-1] for component in kept],
            [space.shape[axis] for axis in axes],
            space.edge if isinstance(space, Box) else "clamp",
            [index for index, axis in enumerate(axes) if space.edges[axis] == WRAP],
        ).with_angles(tuple(kept.index(axis) for axis in space.adopted if axis in kept))
        logs = np.moveaxis(self.log_probabilities, axes, range(len(axes))).reshape(part.size, -1)
        # Log-sum-exp over the other axes.
        top = np.nan_to_num(logs.max(axis=1), neginf=0.0)
        with np.errstate(divide="ignore", under="ignore"):
            sums = Mass.of_logs("marginal", top + np.log(np.exp(logs - top[:, None]).sum(axis=1)))
        return _grid(Grid, part, _normalized("marginal", sums, part, self.log_evidence))

    def interval(self, probability: float = 0.95, component: int = 0) -> tuple[float, float]:
        """The equal-tailed credible interval of one component, with mass even within each cell.

        On an axis that wraps it lies around `mean`, and may pass either end of the axis.
        """
        probability = arguments.number("probability", probability, 0, 1)
        component = arguments.count("component", component, 0, len(self._space.shape) - 1)
        low, high = moments.intervals(self._space, self.mass.plain()[None], component, probability)
        return float(low[0]), float(high[0])

    def sample(self, count: int, rng: np.random.Generator | int | None = None) -> Array:
        """The centres (count, d) of cells drawn by their probability."""
        count = arguments.count("count", count, 0, 100_000_000)
        cells = arguments.generator(rng).choice(self._space.size, count, p=self.mass.plain())
        return self._space.to_states(cells)

    def __getitem__(self, key: Any) -> Any:
        """The probability of a label, or `probabilities[key]` on any other space."""
        if not isinstance(self._space, Labels):
            return self.probabilities[key]
        if not isinstance(key, Hashable) or key not in self._space.positions:
            raise KeyError(f"{key!r} is not one of {self._space}")
        return float(self.probabilities[self._space.positions[key]])

    # Without this, Python would iterate over the labels 0, 1, 2 and so on.
    __iter__ = None

    def __repr__(self) -> str:
        space = self._space
        evidence = f"log_evidence={self.log_evidence:.6g}"
        if not isinstance(space, Labels) and space.size <= _LISTED:
            listed = np.array2string(
                self.probabilities, separator=", ", formatter={"float_kind": "{:.4g}".format}
            )
            gap = "\n" if "\n" in listed else " "
            return f"Grid({space},{gap}{listed}, {evidence})"
        if not isinstance(space, Labels):
            mean = ", ".join(f"{value:.4g}" for value in self.mean.round(12) + 0.0)
            std = ", ".join(f"{value:.4g}" for value in np.sqrt(self.cov.diagonal()))
            return f"Grid({space}, mean=[{mean}], std=[{std}], {evidence})"
        shares = self.probabilities
        shown = (
            np.argsort(-shares, kind="stable")[:_SHOWN]
            if space.size > _SHOWN
            else range(space.size)
        )
        entries = ", ".join(f"{space.names[i]!r}: {shares[i]:.4g}" for i in shown)
        return f"Grid({{{entries}{', ...' if space.size > _SHOWN else ''}}}, {evidence})"


def _grid(
    kind: type[Kind], space: Space, distribution: Distribution, rates: tuple[int, ...] = ()
) -> Kind:
    """A grid from parts that have been checked."""
    grid = _new(kind)
    grid._space = space
    grid._distribution = distribution
    grid._rates = rates
    return grid


def _require_compiler() -> None:
    if numba.config.DISABLE_JIT:
        raise RuntimeError(
            "Grid needs compiled kernels, but NUMBA_DISABLE_JIT is set; to step through the filter,"
            " use bayesfilter.textbook.HistogramFilter, which takes the same models"
        )


def _normalized(name: str, weights: Mass, space: Space, log_evidence: float) -> Mass:
    """The weights as probabilities, with none on a floor's walls."""
    free = Mass(space.free.ravel().astype(np.float32), 1.0) if isinstance(space, Floor) else None
    # Dividing by the total can lower the least entry by as much as the number of cells.
    weights = Mass(weights.values, weights.least / space.size, weights.log_scale)
    mass = weights if weights.is_zero else weights.times(free)
    if mass.is_zero:
        raise ValueError(f"{name} must give some weight to a cell that {space} allows")
    return Mass(mass.values, mass.least, log_evidence)
