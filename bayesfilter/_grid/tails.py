"""Outliers after a move whose noise was cut off.

Links and lattice terms stop at `REACH` standard deviations, since their cost grows with a power of
that. Only a surprising reading can tell. So a belief keeps its last few steps, and after such a
reading takes them again with longer tails, until the evidence settles.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from bayesfilter._grid.filtering import Distribution, total_probability
from bayesfilter._grid.mass import Mass
from bayesfilter._grid.operators import Composition, Operator
from bayesfilter._grid.separable import Convolution
from bayesfilter.errors import ImpossibleReading

# The standard deviations at which noise is cut off: at first, and then in each further attempt.
REACH = 6.0
LONGER_REACHES = (9.0, 14.0, 21.0, 30.0)
# A reading is surprising if it is this many nats less probable than it could have been.
SURPRISE = 7.0
# The tails are long enough once longer ones change the log-evidence by less than this.
SETTLED = 1e-3
# A belief keeps up to this many steps, and fewer if they would hold more than this many cells.
KEPT_STEPS = 8
KEPT_CELLS = 4_000_000

Widening = Callable[[float], Operator]


class Truncated(Composition):
    """An operator whose noise is cut off at `REACH`. `widened(reach)` makes it with other tails."""

    def __init__(self, operator: Operator, widened: Widening) -> None:
        super().__init__(operator)
        self.widened = widened


def wrapped(operator: Operator, wrap: Callable[[Operator], Operator]) -> Operator:
    """wrap(operator), which can be widened if the operator can."""
    if isinstance(operator, Truncated):
        return Truncated(wrap(operator), partial(_widened_and_wrapped, operator.widened, wrap))
    return wrap(operator)


def _widened_and_wrapped(
    widened: Widening, wrap: Callable[[Operator], Operator], reach: float
) -> Operator:
    return wrap(widened(reach))


class _Step(NamedTuple):
    """A move from `prior` with tails of `reach`, and the product of the likelihoods after it."""

    prior: Mass
    move: Widening | Convolution
    likelihood: Mass | None = None
    reach: float = REACH


class Revisable(NamedTuple):
    """Probabilities, and the last steps that led to them."""

    mass: Mass
    predicted: Mass
    steps: tuple[_Step, ...]
    needed: float = REACH
    """The reach that those steps have been found to need."""

    @property
    def is_zero(self) -> bool:
        return self.mass.is_zero

    def evaluated(self) -> Mass:
        return self.mass

    def times(self, likelihood: Mass) -> "Revisable":
        """As `Mass.times`."""
        *earlier, last = self.steps
        product = likelihood if last.likelihood is None else last.likelihood.times(likelihood)
        steps = (*earlier, _Step(last.prior, last.move, product, last.reach))
        result = Revisable(self.mass.times(likelihood), self.predicted, steps, self.needed)
        if product.is_zero:
            return result
        # The most evidence that any belief could have had, given the height of this one's peak.
        values = product.plain()
        predicted = self.predicted.plain()
        most = min(values[values.argmax()], values.sum() * predicted[predicted.argmax()])
        scale = self.predicted.log_scale + product.log_scale
        return result.revised(scale + math.log(most)) if most else result

    def revised(self, most: float) -> "Revisable":
        """With tails as long as it takes, given the most log-evidence that was possible."""
        result = self
        if most - self.mass.log_scale < SURPRISE:
            return result
        for reach in (each for each in LONGER_REACHES if each > self.steps[-1].reach):
            rough = result.mass.log_scale
            result = result._retaken(reach)
            if abs(result.mass.log_scale - rough) < SETTLED:
                break
            result = result._replace(needed=reach)
            # What is still cut off is too light to matter, even where the likelihood is highest.
            if most - result.mass.log_scale < (reach - 1) ** 2 / 2 + math.log(SETTLED):
                break
        return result

    def _retaken(self, reach: float) -> "Revisable":
        """The same steps, with tails of at least `reach`."""
        steps = [step for step in self.steps if step.reach >= reach]
        mass = self.steps[len(steps)].prior
        previous = None
        for _, move, likelihood, _ in self.steps[len(steps) :]:
            steps.append(_Step(mass, move, likelihood, reach))
            if move is not previous:
                previous = move
                operator = move if isinstance(move, Convolution) else _widened(move, reach)
            mass = predicted = total_probability(mass, operator).evaluated()
            if likelihood is not None and not mass.is_zero:
                mass = mass.times(likelihood)
        return Revisable(mass, predicted, tuple(steps), self.needed)


def _widened(move: Widening, reach: float) -> Operator:
    try:
        return move(reach)
    except ValueError as error:
        raise ImpossibleReading(
            "reading lies too far out in the tails of the moves' noise to be weighed on so many"
            " cells; gate it, give the sensor a term for outliers, or use larger cells"
        ) from error


def predicted_by(prior: Distribution, transition: Operator) -> Distribution:
    """As `total_probability`, but revisable while any recent move has had its noise cut off."""
    predicted = total_probability(prior, transition)
    if type(transition) is Truncated:
        step = _Step(prior.evaluated(), transition.widened)
    elif type(prior) is Revisable and isinstance(transition, Convolution):
        step = _Step(prior.mass, transition)
    else:
        return predicted
    mass = step.prior
    kept = max(min(KEPT_STEPS, KEPT_CELLS // mass.values.shape[-1]), 1)
    steps = (*prior.steps, step)[-kept:] if isinstance(prior, Revisable) else (step,)
    if all(isinstance(each.move, Convolution) for each in steps):
        return predicted
    moved = predicted.evaluated()
    # A move that drops nearly all of the mass at an edge is a surprise too.
    return Revisable(moved, moved, steps).revised(mass.log_scale)
