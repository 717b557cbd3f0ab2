"""The weights of particles, kept in logarithms so that none underflows."""

import math

import numpy as np

from bayesfilter._kernels.particles import add_and_shift, total
from bayesfilter.errors import ImpossibleReading
from bayesfilter.protocols import Array


class Weights:
    """Immutable. `logs` has a maximum of 0, `plain` is exp(logs), and `total` is its sum."""

    __slots__ = ("_effective_size", "logs", "plain", "total")

    def __init__(self, logs: Array, plain: Array, total: float) -> None:
        self.logs = logs
        self.plain = plain
        self.total = total
        self._effective_size = 0.0

    @classmethod
    def equal(cls, count: int) -> "Weights":
        ones = np.empty(count)
        ones.fill(1.0)
        return cls(np.zeros(count), ones, float(count))

    @classmethod
    def from_logs(cls, logs: Array) -> "Weights":
        """From unnormalized logs, which are overwritten. At least one must be finite."""
        return cls.equal(len(logs)).times(logs)[0]

    def times(self, log_factors: Array) -> tuple["Weights", float]:
        """The product, and the log of the weighted mean factor. Overwrites `log_factors`."""
        top = add_and_shift(log_factors, self.logs)
        if top == -math.inf:
            raise ImpossibleReading("reading has a likelihood of zero at every particle")
        plain = np.exp(log_factors)
        result = Weights(log_factors, plain, total(plain))
        return result, top + math.log(result.total / self.total)

    def shares(self) -> Array:
        return self.plain / self.total

    def log_shares(self) -> Array:
        return self.logs - math.log(self.total)

    def effective_size(self) -> float:
        if not self._effective_size:
            self._effective_size = self.total**2 / float(self.plain.dot(self.plain))
        return self._effective_size
