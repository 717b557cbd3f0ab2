"""The particle filter: a belief held as weighted states."""

import math
import threading
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter import arguments, roles
from bayesfilter.angles import wrapped
from bayesfilter.axes import axis_list, require_axes, require_no_rates
from bayesfilter.beliefs import particle_kernels as kernels
from bayesfilter.beliefs.resampling import KLD, MAX_PARTICLES, resample
from bayesfilter.errors import ImpossibleReading
from bayesfilter.protocols import Array, Reading, SampledMove
from bayesfilter.spaces import Space, require_coordinates
from bayesfilter.weighing import log_likelihoods

MAX_NUMBERS = 200_000_000
# Resample once the effective size is below this share of the particles.
RESAMPLE_BELOW = 0.5
# Spare particles over what KLD asks for, so that the next move rarely has to be drawn twice.
HEADROOM = 1.25


class _Scratch(threading.local):
    """Making a generator costs ten times as much as loading a state into one."""

    def __init__(self) -> None:
        self.rng = np.random.Generator(np.random.SFC64(0))


_scratch = _Scratch()


class Particles:
    """`states` (N, n), or (N,) for one component, with `weights` (N,) that default to equal.

    The belief carries its own random state, so the same belief and move always give the same
    result. `angles` lists the components that are angles in radians. With `adapt`, the number of
    particles follows the spread of the belief.
    """

    __slots__ = (
        "_adapt",
        "_angles",
        "_log_evidence",
        "_log_weights",
        "_random",
        "_rates",
        "_space",
        "_states",
        "_total",
        "_weights",
    )

    # The largest of `_log_weights` is 0, `_weights` is their exp, and `_total` is its sum.
    _log_weights: Array
    _weights: Array
    _total: float

    def __init__(
        self,
        states: ArrayLike,
        weights: ArrayLike | None = None,
        seed: int = 0,
        angles: Iterable[int] = (),
        adapt: KLD | None = None,
    ) -> None:
        rows = _rows(states)
        self._angles = axis_list("angles", angles)
        require_axes("angles", self._angles, rows.shape[1])
        if not (adapt is None or (isinstance(adapt, KLD) and len(adapt.bins) == rows.shape[1])):
            raise ValueError(f"adapt must be a KLD with {rows.shape[1]} bins, one per component")
        self._states = wrapped(rows, self._angles)
        self._adapt = adapt
        self._space: Space | None = None
        self._rates: tuple[int, ...] = ()
        self._log_evidence = 0.0
        self._random: Any = np.random.SFC64(_seed(seed)).state
        self._weigh_equally()
        if weights is not None:
            given = arguments.vector("weights", weights, len(rows))
            if given.min() < 0 or given.max() == 0:
                raise ValueError("weights must not be negative, nor all zero")
            with np.errstate(divide="ignore"):
                self._reweigh(np.log(given))

    @classmethod
    def from_belief(
        cls, belief: Any, count: int, seed: int = 0, adapt: KLD | None = None
    ) -> "Particles":
        """`count` draws from another belief, with its evidence, its angles and a grid's space."""
        if not (hasattr(belief, "sample") and hasattr(belief, "log_evidence")):
            raise ValueError(f"belief must be a belief that can `sample`, but is {belief!r}")
        rng = np.random.default_rng(_seed(seed))
        count = arguments.count("count", count, 1, _most(belief.sample(1, rng).size))
        result = cls(belief.sample(count, rng), None, seed, getattr(belief, "angles", ()), adapt)
        result._log_evidence = belief.log_evidence
        if isinstance(space := getattr(belief, "space", None), Space):
            result._space = space
        return result

    def predict(self, move: SampledMove, /) -> Self:
        """Resample if the weights are uneven, then draw each particle's next state."""
        roles.require_move(self, move, "sample")
        result, rng = self._adopting(move), _scratch.rng
        move = roles.with_space(move, self._space)
        rng.bit_generator.state = self._random
        if self._adapt is not None:
            result._states = result._adapted(move, self._adapt, rng)
            result._weigh_equally()
        elif self.effective_size < RESAMPLE_BELOW * len(self):
            result._states = result._moved(move, self._resampled(len(self), rng), rng)
            result._weigh_equally()
        else:
            result._states = result._moved(move, self.states, rng)
        result._random = rng.bit_generator.state
        return result

    def innovate(self, reading: Reading, /) -> Self:
        """Multiply each weight by p(z | x), in logarithms."""
        roles.require_reading(self, reading, "log_likelihood")
        result = self._adopting(reading)
        reading = roles.with_space(roles.with_angles(reading, result._angles), self._space)
        result._log_evidence += result._reweigh(log_likelihoods(reading, self.states))
        return result

    def mixed(self, states: ArrayLike, weight: float, log_weights: ArrayLike | None = None) -> Self:
        """This belief with probability 1 - `weight`, and fresh `states` with `weight` in all.

        `log_weights` shares `weight` out among the fresh states, up to a constant. The evidence
        is unchanged, and the next resampling under `adapt` brings the number back down.
        """
        fresh = Particles(states, angles=self._angles)
        weight = arguments.number("weight", weight, 0, 1)
        if fresh._states.shape[1] != self._states.shape[1]:
            raise ValueError(
                f"states must have shape (N, {self._states.shape[1]}),"
                f" but has shape {fresh._states.shape}"
            )
        if log_weights is not None:
            given = arguments.floats("log_weights", log_weights)
            if given.shape != (len(fresh),) or not np.isfinite(given.max()):
                raise ValueError(f"log_weights must be {len(fresh)} numbers with a finite maximum")
            fresh._reweigh(given)
        arguments.count("the number of states", len(self) + len(fresh), 1, MAX_PARTICLES)
        result = self._adopting(None)
        result._states = np.concatenate([self._states, fresh._states])
        result._weigh_equally()
        with np.errstate(divide="ignore"):
            old, new = self.log_weights + np.log1p(-weight), fresh.log_weights + np.log(weight)
        result._reweigh(np.concatenate([old, new]))
        return result

    def resampled(self, count: int) -> Self:
        """`count` equally weighted particles, by low-variance resampling."""
        count = arguments.count("count", count, 1, _most(self._states.shape[1]))
        result, rng = self._adopting(None), _scratch.rng
        rng.bit_generator.state = self._random
        result._states = self._resampled(count, rng)
        result._random = rng.bit_generator.state
        result._weigh_equally()
        return result

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Independent draws (count, n)."""
        count = arguments.count("count", count, 0, _most(self._states.shape[1]))
        return self._states[arguments.generator(rng).choice(len(self), count, p=self.weights)]

    @property
    def states(self) -> Array:
        """(N, n), read-only."""
        view = self._states.view()
        view.setflags(write=False)
        return view

    @property
    def weights(self) -> Array:
        """(N,), summing to 1."""
        return self._weights / self._total

    @property
    def log_weights(self) -> Array:
        """log(weights), exact where the weights themselves underflow."""
        return self._log_weights - math.log(self._total)

    @property
    def effective_size(self) -> float:
        """1 / sum(weights²): how many equally weighted particles these are worth."""
        return self._total**2 / float(self._weights.dot(self._weights))

    @property
    def angles(self) -> tuple[int, ...]:
        """The components that are angles."""
        return self._angles

    @property
    def loops(self) -> tuple[tuple[int, float, float], ...]:
        """The component, middle and period of each axis that wraps and is not an angle."""
        return self._space.loops if self._space else ()

    @property
    def log_evidence(self) -> float:
        """The log of an unbiased estimate of p(every reading so far)."""
        return self._log_evidence

    @property
    def mean(self) -> Array:
        """The weighted mean (n,); for an angle, the direction of the mean unit vector."""
        mean: Array = self._weights.dot(self._states) / self._total
        for axis, middle, period in self._circles():
            angle = (self._states[:, axis] - middle) * (math.tau / period)
            turn = math.atan2(self._weights @ np.sin(angle), self._weights @ np.cos(angle))
            mean[axis] = middle + turn * (period / math.tau)
        return mean

    @property
    def cov(self) -> Array:
        """The weighted covariance (n, n), with angles measured the short way round."""
        scaled = self._states - self.mean
        for axis, _, period in self._circles():
            kernels.wrap_column(scaled, axis, 0.0, period)
        scaled *= np.sqrt(self.weights)[:, None]
        return scaled.T @ scaled

    def __len__(self) -> int:
        return len(self._states)

    def __repr__(self) -> str:
        mean = np.array2string(self.mean, precision=4, separator=", ")
        return f"Particles({len(self):,} worth {self.effective_size:,.0f}, mean={mean})"

    def _adopting(self, model: object) -> Self:
        """A copy to fill in, which also treats as angles what `model` knows to be angles."""
        result = object.__new__(type(self))
        result._states, result._angles, result._adapt = self._states, self._angles, self._adapt
        result._log_weights, result._weights = self._log_weights, self._weights
        result._total, result._log_evidence = self._total, self._log_evidence
        result._random, result._space = self._random, self._space
        if self._space is not None:
            require_coordinates(self._space, model)
        known = getattr(model, "state_angles", ())
        if known and known != self._angles:
            require_axes("the model", known, self._states.shape[1])
            result._angles = tuple(sorted({*self._angles, *known}))
        result._rates = getattr(model, "rates", ()) or self._rates
        if result._rates and result._angles:
            require_no_rates(result._angles, result._rates)
        return result

    def _circles(self) -> list[tuple[int, float, float]]:
        """The component, middle and period of every axis that wraps."""
        return [*self.loops, *[(axis, 0.0, math.tau) for axis in self._angles]]

    def _weigh_equally(self) -> None:
        self._log_weights, self._weights = np.zeros(len(self)), np.empty(len(self))
        self._weights.fill(1.0)
        self._total = float(len(self))

    def _reweigh(self, log_factors: Array) -> float:
        """Multiply the weights, using up `log_factors`. Returns the log of the mean factor."""
        top = kernels.add_and_shift(log_factors, self._log_weights)
        if top == -math.inf:
            raise ImpossibleReading("reading has a likelihood of zero at every particle")
        before = self._total
        self._log_weights, self._weights = log_factors, np.exp(log_factors)
        self._total = kernels.total(self._weights)
        return top + math.log(self._total / before)

    def _resampled(self, count: int, rng: np.random.Generator) -> Array:
        return resample(self._states, self._weights, count, rng.random(), self._total)

    def _moved(self, move: SampledMove, states: Array, rng: np.random.Generator) -> Array:
        moved = np.array(move.sample(states, rng), dtype=np.float64, order="C")
        if moved.shape != states.shape:
            raise ValueError(f"move turned states of shape {states.shape} into {moved.shape}")
        if not math.isfinite(kernels.total(moved.reshape(-1))):
            raise ValueError("move gave a state that is not finite")
        for axis, middle, period in self._circles():
            kernels.wrap_column(moved, axis, middle, period)
        return moved

    def _adapted(self, move: SampledMove, adapt: KLD, rng: np.random.Generator) -> Array:
        """Draw more until there are enough for the bins that the moved particles fill."""
        most = min(adapt.maximum, _most(self._states.shape[1]))
        count = min(len(self), most)
        while True:
            moved = self._moved(move, self._resampled(count, rng), rng)
            needed = adapt.particles(adapt.occupied(moved))
            wanted = needed if needed == adapt.minimum else math.ceil(HEADROOM * needed)
            if wanted < count:
                return resample(moved, np.ones(count), wanted, rng.random(), float(count))
            if count >= min(needed, most):
                return moved
            count = min(wanted, most)


def _most(components: int) -> int:
    return min(MAX_PARTICLES, MAX_NUMBERS // max(components, 1))


def _seed(seed: int) -> int:
    return arguments.count("seed", seed, 0, 2**128)


def _rows(states: ArrayLike) -> Array:
    rows = arguments.floats("states", states)
    rows = arguments.matrix("states", rows[:, None] if rows.ndim == 1 else rows)
    arguments.count("the number of states", len(rows), 1, _most(rows.shape[1]))
    return rows
