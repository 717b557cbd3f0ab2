"""A gate against outliers that cannot lock a sound sensor out.

A plain gate trusts the belief, so once the belief is wrong it refuses every reading. Here refused
readings start a candidate belief, as a tracker starts a tentative track. Outliers disagree with one
another and leave it unconfirmed. Readings that agree confirm it, and it replaces the belief.

A sensor that is steadily wrong confirms a candidate too, if no sound one is read in the meantime.
So the replaced belief is kept for a while. If refused readings support it, it comes back, and no
candidate replaces it again for as long as accepted readings keep contradicting the candidates.
"""

import copy
import math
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
# It does so for a reading without Gaussian noise if its evidence is this many nats higher.
DECISIVE = 2.0
# The variance of an angle about which nothing is known.
ANY_ANGLE = math.pi**2 / 3
# A replaced belief comes back once it explains this many refused readings in a row.
VINDICATED = 2
# It is kept for this many times `patience` readings.
MEMORY = 40


class _Candidate(NamedTuple):
    belief: Any
    support: int  # the refused readings in a row that it explains


class Gated(Drawable):
    """A belief that ignores outliers, and recovers when it is the belief that is wrong.

    A reading is refused if it is outside the region that holds `probability` of those expected.
    When `patience` refused readings in a row agree with one another, the belief starts again from
    them, unless another sensor supports it. `belief` is a `Gaussian`, an `Unscented`, a `Grid` or
    `Particles`.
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
        self._former: _Candidate | None = None
        # Times are counted in readings.
        self._time = 0
        self._replaced_at = 0
        self._protected_until = 0
        self._protection = 0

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
        """Move the belief and its alternatives."""
        new = copy.copy(self)
        new._belief = self._belief.predict(move)
        moved = {key: _stepped(each, "predict", move) for key, each in self._candidates.items()}
        new._candidates = {key: each for key, each in moved.items() if each}
        new._former = self._former and _stepped(self._former, "predict", move)
        return new

    def innovate(self, reading: Any, /) -> Self:
        """Use the reading if it passes the gate. One that has no Gaussian noise always does."""
        new = copy.copy(self)
        new._candidates = dict(self._candidates)
        new._accepted = True
        new._time += 1
        if new._time > self._replaced_at + MEMORY * self._patience:
            new._former = None
        if not (offers(reading, HasGaussianNoise) and offers(reading, NoisyReading)):
            new._weigh(reading)
            return new
        seen = int(np.count_nonzero(~np.isnan(reading.value)))
        limit = threshold(max(seen, 1), self._probability)
        score = nis(self._belief, reading)
        if score <= limit and score < math.inf:
            new._accept(reading, score, limit)
        else:
            new._refuse(reading, score, limit)
        return new

    def __repr__(self) -> str:
        return f"Gated({self._belief!r}, {self._probability}, patience={self._patience})"

    # The methods below change the belief in place, and so are called only on a new copy.

    def _weigh(self, reading: Any) -> None:
        """Use a reading that cannot be gated. Its evidence tells which belief it supports."""
        self._drop_merged()
        before = self.log_evidence
        self._belief = self._belief.innovate(reading)
        gain = self.log_evidence - before

        def odds(old: _Candidate, new: _Candidate) -> float:
            return float(new.belief.log_evidence - old.belief.log_evidence - gain)

        for key, old in list(self._candidates.items()):
            del self._candidates[key]
            new = _stepped(old, "innovate", reading)
            is_contradicted = new is None or odds(old, new) < -DECISIVE
            if is_contradicted:
                self._renew_protection()
            if new:
                self._candidates[key] = new._replace(support=0) if is_contradicted else new
        if former := self._former:
            self._former = _stepped(former, "innovate", reading)
            if self._former and odds(former, self._former) > DECISIVE:
                self._support_former(self._former)

    def _accept(self, reading: Any, score: float, limit: float) -> None:
        """Use a reading, and end the candidates that it clearly contradicts."""
        self._drop_merged()
        self._belief = self._belief.innovate(reading)
        for key, candidate in list(self._candidates.items()):
            own = nis(candidate.belief, reading)
            if own <= limit and (stepped := _stepped(candidate, "innovate", reading)):
                self._candidates[key] = stepped
            elif own >= CLEARLY * score:
                del self._candidates[key]
                self._renew_protection()
        if self._former and nis(self._former.belief, reading) <= limit:
            self._former = _stepped(self._former, "innovate", reading)

    def _refuse(self, reading: Any, score: float, limit: float) -> None:
        self._accepted = False
        if former := self._former:
            self._former = former._replace(support=0)
            own = nis(former.belief, reading)
            fits = own <= limit and CLEARLY * own < score
            if fits and (stepped := _stepped(former, "innovate", reading)):
                self._support_former(stepped)
                if self._accepted:
                    return
        key, distance = _distance(self._belief, self.mean, reading)
        candidate = self._candidates.pop(key, None)
        try:
            if candidate and nis(candidate.belief, reading) <= limit:
                candidate = _Candidate(candidate.belief.innovate(reading), candidate.support + 1)
            else:
                candidate = self._restarted(candidate, reading, distance)
        except ValueError:  # No state explains the reading, or it is so far off that it overflows.
            return
        self._candidates[key] = candidate
        if candidate.support >= self._patience and self._time > self._protected_until:
            # A sensor that drifts replaces the belief again and again. The first is the sound one.
            if not self._former:
                self._former = _Candidate(self._belief, 0)
                self._replaced_at = self._time
            self._replace(candidate)

    def _support_former(self, former: _Candidate) -> None:
        self._former = former._replace(support=former.support + 1)
        if self._former.support >= VINDICATED:
            self._former = None
            self._replace(former)
            # This is time for the sensor that supports the belief to be read twice more.
            self._protection = 2 * (self._time - self._replaced_at + self._patience)
            self._protected_until = self._time + self._protection

    def _renew_protection(self) -> None:
        if self._time <= self._protected_until:
            self._protected_until = self._time + self._protection

    def _replace(self, candidate: _Candidate) -> None:
        self._belief = candidate.belief
        self._candidates = {}
        self._accepted = True

    def _drop_merged(self) -> None:
        """Drop the alternatives that are within one standard deviation of the belief."""

        def differs(other: _Candidate) -> bool:
            return bool((abs(other.belief.mean - self.mean) > np.sqrt(self.cov.diagonal())).any())

        self._candidates = {key: each for key, each in self._candidates.items() if differs(each)}
        if self._former and not differs(self._former):
            self._former = None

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


def _stepped(candidate: _Candidate, verb: str, given: Any) -> _Candidate | None:
    """The candidate after a move or a reading, or None if that is impossible for it."""
    try:
        return candidate._replace(belief=getattr(candidate.belief, verb)(given))
    except ImpossibleReading:
        return None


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
