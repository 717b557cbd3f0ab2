"""A gate against outliers that cannot lock a sound sensor out.

A plain gate trusts the belief, so once the belief is wrong it refuses every reading. Here refused
readings start a candidate belief, as a tracker starts a tentative track. Outliers disagree with one
another and leave it unconfirmed. Readings that agree confirm it, and it replaces the belief.
"""

import copy
import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import Self

from bayesfilter._checks import arguments
from bayesfilter._notebook import Drawable
from bayesfilter.beliefs.gaussian import Gaussian
from bayesfilter.beliefs.grid import Grid
from bayesfilter.beliefs.particles import Particles, settings_of
from bayesfilter.beliefs.square_root import with_evidence
from bayesfilter.consistency import cell_variances, nis, projection, threshold
from bayesfilter.errors import ImpossibleReading
from bayesfilter.protocols import Array, HasGaussianNoise, NoisyReading, offers

# A belief fits a reading clearly better than another if its squared distance is this much smaller.
CLEARLY = 4.0
# The variance of an angle about which nothing is known.
ANY_ANGLE = math.pi**2 / 3


class _Candidate(NamedTuple):
    belief: Any
    support: int  # the refused readings in a row that it explains


class Gated(Drawable):
    """A belief that ignores outliers, and recovers when it is the belief that is wrong.

    A reading is refused if it is outside the region that holds `probability` of those expected.
    When `patience` refused readings in a row agree with one another, the belief starts again from
    them. `belief` is a `Gaussian`, an `Unscented`, a `Grid` or `Particles`.
    """

    def __init__(self, belief: Any, probability: float = 0.99, patience: int = 5) -> None:
        if not isinstance(belief, Gaussian | Grid | Particles):
            raise ValueError(
                f"belief must be a Gaussian, an Unscented, a Grid or Particles, but is {belief!r}"
            )
        self._belief: Any = belief
        self._probability = arguments.number("probability", probability, low=0, high=1)
        self._patience = arguments.count("patience", patience, 1, 1_000_000)
        self._accepted = True
        # Keyed by the components that the readings measure, so that each sensor has its own.
        self._candidates: dict[bytes, _Candidate] = {}

    @property
    def belief(self) -> Any:
        """The belief given the readings that were accepted."""
        return self._belief

    @property
    def probability(self) -> float:
        return self._probability

    @property
    def accepted(self) -> bool:
        """Whether the last reading was used."""
        return self._accepted

    @property
    def mean(self) -> Array:
        return self._belief.mean  # type: ignore[no-any-return]

    @property
    def cov(self) -> Array:
        return self._belief.cov  # type: ignore[no-any-return]

    @property
    def angles(self) -> tuple[int, ...]:
        return self._belief.angles  # type: ignore[no-any-return]

    @property
    def log_evidence(self) -> float:
        """log p(the readings that the belief rests on). Refused ones add nothing."""
        return self._belief.log_evidence  # type: ignore[no-any-return]

    def predict(self, move: Any, /) -> Self:
        """Move the belief and its candidates."""
        belief = self._belief.predict(move)
        candidates = {}
        for key, candidate in self._candidates.items():
            with suppress(ImpossibleReading):
                candidates[key] = candidate._replace(belief=candidate.belief.predict(move))
        return self._with(belief, candidates, self._accepted)

    def innovate(self, reading: Any, /) -> Self:
        """Use the reading if it passes the gate. One that has no Gaussian noise always does."""
        if not (offers(reading, HasGaussianNoise) and offers(reading, NoisyReading)):
            belief = self._belief.innovate(reading)
            return self._with(belief, self._surviving(reading, None, 0.0), True)
        seen = int(np.count_nonzero(~np.isnan(reading.value)))
        limit = threshold(max(seen, 1), self._probability)
        score = nis(self._belief, reading)
        if score <= limit and score < math.inf:
            belief = self._belief.innovate(reading)
            return self._with(belief, self._surviving(reading, score, limit), True)
        return self._refusing(reading, limit)

    def __repr__(self) -> str:
        return f"Gated({self._belief!r}, {self._probability}, patience={self._patience})"

    def _with(self, belief: Any, candidates: dict[bytes, _Candidate], accepted: bool) -> Self:
        new = copy.copy(self)
        new._belief = belief
        new._candidates = candidates
        new._accepted = accepted
        return new

    def _surviving(
        self, reading: Any, score: float | None, limit: float
    ) -> dict[bytes, _Candidate]:
        """The candidates after an accepted reading, less those that it clearly contradicts."""
        survivors = {}
        for key, (belief, support) in self._candidates.items():
            if (np.abs(belief.mean - self.mean) <= np.sqrt(self.cov.diagonal())).all():
                continue  # The candidate is within one standard deviation of the belief.
            own = 0.0 if score is None else nis(belief, reading)
            if score is None or own <= limit:
                with suppress(ImpossibleReading):
                    survivors[key] = _Candidate(belief.innovate(reading), support)
            elif own < CLEARLY * score:
                survivors[key] = _Candidate(belief, support)
        return survivors

    def _refusing(self, reading: Any, limit: float) -> Self:
        key, distance = _distance(self._belief, self.mean, reading)
        candidate = self._candidates.get(key)
        others = {other: each for other, each in self._candidates.items() if other != key}
        try:
            if candidate and nis(candidate.belief, reading) <= limit:
                candidate = _Candidate(candidate.belief.innovate(reading), candidate.support + 1)
            else:
                candidate = self._restarted(candidate, reading, distance)
        except ValueError:  # No state explains the reading, or it is so far off that it overflows.
            return self._with(self._belief, others, False)
        if candidate.support >= self._patience:
            return self._with(candidate.belief, {}, True)
        return self._with(self._belief, others | {key: candidate}, False)

    def _restarted(self, old: _Candidate | None, reading: Any, distance: float) -> _Candidate:
        """A candidate from the belief or, if that is nearer the reading, from the old one.

        The old one keeps its support if it is clearly nearer: it then only lags behind an error
        that still grows, or was linearized too far away.
        """
        mean = self.mean
        support = 1
        if old and (own := _distance(self._belief, old.belief.mean, reading)[1]) < distance:
            support += old.support if CLEARLY * own < distance else 0
            mean = old.belief.mean
            distance = own
        return _Candidate(_widened(self._belief, mean, distance, reading), support)


def _variances(belief: Any) -> Array:
    variances: Array = belief.cov.diagonal() + cell_variances(belief)
    return variances


def _gaussian(belief: Any, mean: Array, variances: Array) -> Gaussian:
    kind = type(belief) if isinstance(belief, Gaussian) else Gaussian
    return kind(mean, variances, belief.angles)


def _distance(belief: Any, mean: Array, reading: Any) -> tuple[bytes, float]:
    """The components that a reading bears on, and how far from `mean` they must be to explain it.

    The distance is squared, and in the belief's standard deviations.
    """
    residual, spread, noise = projection(_gaussian(belief, mean, _variances(belief)), reading)
    seen = ~np.isnan(residual)
    stds = np.linalg.norm(np.hstack([spread, noise]), axis=1)[seen]
    stds[stds == 0] = 1.0
    shift = np.linalg.lstsq(spread[seen] / stds[:, None], residual[seen] / stds, rcond=None)[0]
    length = math.hypot(*shift)
    return spread[seen].any(axis=0).tobytes(), length * length


def _widened(belief: Any, mean: Array, distance: float, reading: Any) -> Any:
    """A belief of the same kind around `mean`, made wide enough for the reading and given it.

    Every component widens, since the fault may lie in one that the reading does not show.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        variances = _variances(belief) * (1 + distance)
    angles = list(belief.angles)
    variances[angles] = np.minimum(variances[angles], ANY_ANGLE)
    wide = with_evidence(_gaussian(belief, mean, variances), belief.log_evidence)
    result: Any = wide.innovate(reading)
    if isinstance(belief, Grid):
        return Grid.from_belief(result, belief.space)
    if isinstance(belief, Particles):
        space, adapt = settings_of(belief)
        result = Grid.from_belief(result, space) if space else result
        return Particles.from_belief(result, len(belief), adapt=adapt)
    return result
