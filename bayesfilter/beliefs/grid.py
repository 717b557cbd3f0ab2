"""The discrete Bayes filter."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter._checks import arguments
from bayesfilter._checks.axes import axis_list, require_axes, require_no_rates, require_positions
from bayesfilter._grid import moments
from bayesfilter._grid.blur import Blur
from bayesfilter._grid.capabilities import factor_of, spread_of
from bayesfilter._grid.mass import Mass
from bayesfilter._grid.table import LogTable, Table
from bayesfilter._grid.turns import adopting
from bayesfilter._kernels.grid.edges import WRAP
from bayesfilter.errors import ImpossibleReading
from bayesfilter.protocols import Array
from bayesfilter.spaces import Box, Floor, Labels, Ring, Space, require_space

_SHOWN = 12
_new = object.__new__


class Grid:
    """One probability for each cell of a space, exact however small it becomes.

    `probabilities` has the space's shape, or for `Labels` is a dictionary by label. Any weights
    will do: they are scaled to sum to one, after a floor's walls have been given none.
    """

    __slots__ = ("_mass", "_moving", "_rates", "_space")

    def __init__(self, space: Space, probabilities: ArrayLike | Mapping[Any, float]) -> None:
        self._space = require_space(space)
        weights = Table(probabilities).factor(space)
        self._mass: Mass | None = _normalized("probabilities", weights, space, 0.0)
        self._moving: tuple[Blur, Mass] | None = None
        self._rates: tuple[int, ...] = ()

    @classmethod
    def uniform(cls, space: Space) -> Self:
        return cls(space, np.ones(require_space(space).shape))

    @classmethod
    def from_logs(cls, space: Space, log_probabilities: ArrayLike | Mapping[Any, float]) -> Self:
        """A prior from the logarithms of its weights."""
        weights = LogTable(log_probabilities).factor(require_space(space))
        return cls._of(space, _normalized("log_probabilities", weights, space, 0.0))

    @classmethod
    def from_belief(cls, belief: Any, space: Space) -> Self:
        """A belief with a density, or particles, given that the state lies in `space`."""
        from bayesfilter._grid.conversion import mass_of

        space = require_space(space).with_angles(getattr(belief, "angles", ()))
        weights = mass_of(belief, space)
        return cls._of(space, _normalized("belief", weights, space, belief.log_evidence))

    @classmethod
    def _of(cls, space: Space, mass: Mass, rates: tuple[int, ...] = ()) -> Self:
        grid = _new(cls)
        grid._space, grid._mass = space, mass
        grid._moving, grid._rates = None, rates
        return grid

    def predict(self, move: Any, /) -> Self:
        """Total probability: p(x') = sum over x of p(x' | x) p(x)."""
        space = adopting(self._space, move) if hasattr(move, "angles") else self._space
        mass, spread = self._mass or self.mass, spread_of(self, space, move)
        grid = _new(type(self))
        grid._space, grid._rates = space, self._rates
        if rates := getattr(move, "rates", ()):
            require_no_rates(self.angles, rates)
            grid._rates = rates
        if type(spread) is Blur and (spread.lossless or spread.keeps_some(mass)):
            # Put off until it is needed, so that `innovate` can do both in one pass over memory.
            grid._mass, grid._moving = None, (spread, mass)
            return grid
        grid._mass, grid._moving = mass.spread(spread), None
        if grid._mass.log_scale == -math.inf:
            raise ImpossibleReading(f"move takes all of the probability out of {self._space}")
        return grid

    def innovate(self, reading: Any, /) -> Self:
        """Bayes' theorem: p(x | z) = p(z | x) p(x) / p(z)."""
        space = adopting(self._space, reading) if hasattr(reading, "angles") else self._space
        factor, moving = factor_of(self, space, reading), self._moving
        if self._rates:
            require_no_rates(getattr(reading, "state_angles", ()), self._rates)
            require_positions(reading, self._rates)
        if factor is None:
            return self
        # The same route whether or not the prediction was looked at, so the same rounding too.
        mass = self.mass.weighed(factor) if moving is None else moving[0].step(moving[1], factor)
        if mass.log_scale == -math.inf:
            raise ImpossibleReading("reading has zero likelihood in every cell that is possible")
        return self._of(space, mass, self._rates)

    @property
    def mass(self) -> Mass:
        """The storage, for the library's own use."""
        if self._mass is None:
            assert self._moving is not None
            self._mass = self._moving[1].spread(self._moving[0])
        return self._mass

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
        view = (self._mass or self.mass).plain().reshape(self._space.shape)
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
        space, kept = self._space, list(axis_list("components", components))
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
        top = np.nan_to_num(logs.max(axis=1), neginf=0.0)
        with np.errstate(divide="ignore", under="ignore"):
            sums = Mass.of_logs("marginal", top + np.log(np.exp(logs - top[:, None]).sum(axis=1)))
        return Grid._of(part, _normalized("marginal", sums, part, self.log_evidence))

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
        count, shares = arguments.count("count", count, 0, 100_000_000), self.mass.plain()
        return self._space.to_states(arguments.generator(rng).choice(len(shares), count, p=shares))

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
        space, evidence = self._space, f"log_evidence={self.log_evidence:.6g}"
        if not isinstance(space, Labels):
            mean, std = (
                ", ".join(f"{value:.4g}" for value in values)
                for values in (self.mean.round(12) + 0.0, np.sqrt(self.cov.diagonal()))
            )
            return f"Grid({space}, mean=[{mean}], std=[{std}], {evidence})"
        shares = self.probabilities
        shown = (
            np.argsort(-shares, kind="stable")[:_SHOWN]
            if space.size > _SHOWN
            else range(space.size)
        )
        entries = ", ".join(f"{space.names[i]!r}: {shares[i]:.4g}" for i in shown)
        return f"Grid({{{entries}{', ...' if space.size > _SHOWN else ''}}}, {evidence})"


def _normalized(name: str, weights: Mass, space: Space, log_evidence: float) -> Mass:
    free = Mass(space.free.ravel().astype(np.float32), 1.0) if isinstance(space, Floor) else None
    # Dividing by the total can lower the least entry by as much as the number of cells.
    weights = Mass(weights.values, weights.least / space.size, weights.log_scale)
    mass = weights if weights.log_scale == -math.inf else weights.weighed(free)
    if mass.log_scale == -math.inf:
        raise ValueError(f"{name} must give some weight to a cell that {space} allows")
    return Mass(mass.values, mass.least, log_evidence)
