"""The conjugate belief about a chance of success."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln, xlog1py, xlogy
from typing_extensions import Self

from bayesfilter._checks import arguments, roles
from bayesfilter._notebook import Drawable
from bayesfilter.protocols import Array

MAX_DRAWS = 10_000_000


class Beta(Drawable):
    """p(x) = x^(alpha - 1) (1 - x)^(beta - 1) / B(alpha, beta), for a chance x from 0 to 1."""

    __slots__ = ("_alpha", "_beta", "_log_evidence")

    def __init__(self, alpha: float, beta: float) -> None:
        self._alpha = arguments.positive("alpha", alpha)
        self._beta = arguments.positive("beta", beta)
        self._log_evidence = 0.0

    @classmethod
    def uniform(cls) -> Self:
        """Every chance is equally likely."""
        return cls(1.0, 1.0)

    @classmethod
    def jeffreys(cls) -> Self:
        """The prior that says the same however the chance is parametrized."""
        return cls(0.5, 0.5)

    def predict(self, move: Any, /) -> Self:
        """Always raises: the chance is fixed."""
        raise ValueError("move cannot be used: Beta is static; for a chance that drifts, use Grid")

    def innovate(self, reading: Any, /) -> Self:
        """Add the successes to alpha and the failures to beta."""
        roles.require_reading(self, reading, "successes")
        result = type(self)(self._alpha + reading.successes, self._beta + reading.failures)
        gain = betaln(result._alpha, result._beta) - betaln(self._alpha, self._beta)
        result._log_evidence = self._log_evidence + reading.log_orderings + float(gain)
        return result

    def interval(self, probability: float = 0.95) -> tuple[float, float]:
        """The credible interval that leaves out the same probability on each side."""
        from scipy import stats

        tail = (1 - arguments.number("probability", probability, 0, 1)) / 2
        return (
            float(stats.beta.ppf(tail, self._alpha, self._beta)),
            float(stats.beta.isf(tail, self._alpha, self._beta)),
        )

    def predictive(self, trials: int = 1) -> Array:
        """The probability of 0, 1, ... `trials` successes in that many further trials."""
        wins = np.arange(arguments.count("trials", trials, 0, MAX_DRAWS) + 1.0)
        losses = wins[::-1]
        log = betaln(self._alpha + wins, self._beta + losses) - betaln(wins + 1, losses + 1)
        result: Array = np.exp(log - betaln(self._alpha, self._beta)) / (trials + 1)
        return result

    def log_density(self, states: ArrayLike) -> Array:
        """log p(x) for states (N, 1) or (N,), as (N,)."""
        given = arguments.vector("states", states)
        chance = given.clip(0.0, 1.0)
        log = xlogy(self._alpha - 1, chance) + xlog1py(self._beta - 1, -chance)
        return np.where(chance == given, log - betaln(self._alpha, self._beta), -np.inf)

    def sample(self, count: int, rng: np.random.Generator | int | None = None) -> Array:
        """Independent draws (count, 1)."""
        shape = arguments.count("count", count, 0, MAX_DRAWS), 1
        return arguments.generator(rng).beta(self._alpha, self._beta, shape)

    @property
    def alpha(self) -> float:
        """The prior's alpha plus the successes."""
        return self._alpha

    @property
    def beta(self) -> float:
        """The prior's beta plus the failures."""
        return self._beta

    @property
    def log_evidence(self) -> float:
        """log p(every count so far), exactly."""
        return self._log_evidence

    @property
    def mean(self) -> Array:
        """(1,), as for every belief about one number."""
        return np.array([self._alpha / (self._alpha + self._beta)])

    @property
    def cov(self) -> Array:
        """The variance, as (1, 1)."""
        total = self._alpha + self._beta
        return np.array([[self._alpha / total * self._beta / total / (total + 1)]])

    def __repr__(self) -> str:
        return f"Beta({self._alpha:.15g}, {self._beta:.15g})"
