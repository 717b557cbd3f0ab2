"""Counts of successes and failures."""

import math
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import betaln, xlog1py, xlogy

from bayesfilter._checks import arguments
from bayesfilter._grid.quadrature import cell_log_likelihoods
from bayesfilter.models.tables import LogLikelihood
from bayesfilter.protocols import Array, CellReading
from bayesfilter.spaces import Labels, Space

MAX_TRIALS = 10**15


class Trials(CellReading):
    """A binomial reading of a state that is one number, the chance of success.

    p(z | x) = C(successes + failures, successes) x^successes (1 - x)^failures
    """

    __slots__ = ("failures", "successes")

    def __init__(self, successes: int, failures: int) -> None:
        self.successes = _whole("successes", successes)
        self.failures = _whole("failures", failures)

    def __repr__(self) -> str:
        return f"Trials(successes={self.successes}, failures={self.failures})"

    @property
    def log_orderings(self) -> float:
        """The log of the binomial coefficient."""
        trials = self.successes + self.failures
        return -math.log1p(trials) - float(betaln(self.successes + 1.0, self.failures + 1.0))

    def log_likelihood(self, states: Array, /) -> Array:
        """For states (N, 1). A chance outside 0 to 1 is impossible."""
        states = arguments.states(states)
        if states.shape[1] != 1:
            raise ValueError(f"Trials needs a state of size 1, but it has size {states.shape[1]}")
        chance = states[:, 0].clip(0.0, 1.0)
        result = xlogy(self.successes, chance) + xlog1py(self.failures, -chance)
        return np.where(chance == states[:, 0], result + self.log_orderings, -np.inf)

    def on_cells(self, space: Space, /) -> Any:
        return self._on(space).on_cells(space)

    def given_space(self, space: Space) -> Any:
        return self._on(space) if isinstance(space, Labels) else self

    def _on(self, space: Space) -> LogLikelihood:
        """The likelihood on cells. On `Labels`, the labels themselves are the chances."""
        if not isinstance(space, Labels):
            return LogLikelihood(cell_log_likelihoods(self, space), space)
        if not all(isinstance(name, Real) and 0 <= float(name) <= 1 for name in space.names):
            raise ValueError(f"Trials needs labels that are chances from 0 to 1, not {space}")
        return LogLikelihood(self.log_likelihood(np.array(space.names, np.float64)[:, None]), space)


def _whole(name: str, value: int) -> int:
    """Also takes 45.0, which is what summing a column of floats gives."""
    result = arguments.number(name, value, 0, MAX_TRIALS)
    if not result.is_integer():
        raise ValueError(f"{name} must be a whole number, but is {value!r}")
    return int(result)
