"""The prediction step of the histogram filter, which is put off where that saves time."""

from typing import Protocol

from bayesfilter._grid.mass import Mass
from bayesfilter._grid.operators import Operator
from bayesfilter._grid.separable import Convolution


class Deferred:
    """A convolution not yet applied, so that `times` can do it in the same pass over memory."""

    __slots__ = ("_convolution", "_prior", "_result")
    is_zero = False

    def __init__(self, prior: Mass, convolution: Convolution) -> None:
        self._prior = prior
        self._convolution = convolution
        self._result: Mass | None = None

    def evaluated(self) -> Mass:
        if self._result is None:
            self._result = _applied(self._convolution, self._prior)
        return self._result

    def times(self, likelihood: Mass) -> Mass:
        """As `Mass.times`. It ignores `_result`, so looking at a prediction changes no rounding."""
        return self._convolution.apply_times(self._prior, likelihood)


class Distribution(Protocol):
    """A `Mass`, or what stands for one."""

    @property
    def is_zero(self) -> bool: ...

    def evaluated(self) -> Mass: ...

    def times(self, likelihood: Mass, /) -> "Distribution": ...


def total_probability(prior: Distribution, transition: Operator) -> Distribution:
    """p(x') = Σ p(x' | x) p(x), given that x' is in the space."""
    mass = prior.evaluated()
    # A move that might lose all of the mass must be made now, for the caller to report that.
    if type(transition) is Convolution and (transition.lossless or transition.keeps_some(mass)):
        return Deferred(mass, transition)
    return _applied(transition, mass)


def _applied(transition: Operator, mass: Mass) -> Mass:
    if mass.storage_for(transition.least) != mass.storage:
        # `mass.least` is a lower bound on the smallest probability, and may be far too low.
        # Normalizing measures it, which may avoid the slower storage that guards against underflow.
        mass = mass.normalized()
    values = transition(mass.stored_as(mass.storage_for(transition.least)))
    moved = Mass(values, mass.least * transition.least, mass.log_scale)
    return moved if transition.lossless else moved.normalized()
