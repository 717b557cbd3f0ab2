"""The particle filter: a belief held as weighted states."""

import math
import threading
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from bayesfilter._checks import arguments, labelled, roles
from bayesfilter._checks.axes import (
    PROBES,
    axis_list,
    require_axes,
    require_no_rates,
    require_positions,
    shared_labels,
)
from bayesfilter._checks.weighing import log_likelihoods
from bayesfilter._kernels.particles import is_impoverished, total
from bayesfilter._math.angles import (
    Loops,
    periodic_axes,
    weighted_cov,
    weighted_mean,
    wrap_in_place,
    wrapped,
)
from bayesfilter._notebook import Drawable
from bayesfilter.beliefs.correction import corrected, has_collapsed
from bayesfilter.beliefs.probing import probed_velocities
from bayesfilter.beliefs.regularization import (
    MAX_LABELS,
    count_steps,
    limits_of_constants,
    natural_limits,
    regularized,
)
from bayesfilter.beliefs.resampling import KLD, MAX_PARTICLES, most_particles, resample
from bayesfilter.beliefs.square_root import SquareRootForm, layout_of
from bayesfilter.beliefs.weights import Weights
from bayesfilter.errors import ImpossibleReading
from bayesfilter.protocols import (
    Array,
    BoundedMove,
    HasRates,
    JumpingMove,
    Reading,
    SampledBelief,
    SampledMove,
    offers,
)
from bayesfilter.spaces import Space, require_coordinates

# Resample once the effective size is below this share of the particles.
RESAMPLE_BELOW = 0.5


class _PerThread(threading.local):
    """One generator for each thread. Loading a state into it is ten times as quick as a new one."""

    def __init__(self) -> None:
        self.rng = np.random.Generator(np.random.SFC64(0))


_per_thread = _PerThread()


class Particles(Drawable):
    """`states` (N, n), or (N,) for one component, with `weights` (N,) that default to equal.

    The belief carries its own random state, so the same belief and move always give the same
    result. `angles` lists the components that are angles in radians. With `adapt`, the number of
    particles follows the spread of the belief.
    """

    __slots__ = (
        "_adapt",
        "_angles",
        "_is_discrete",
        "_labels",
        "_limits",
        "_log_evidence",
        "_probes",
        "_rates",
        "_rng_state",
        "_space",
        "_states",
        "_steps",
        "_weights",
    )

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
        # A short list of states, or one with repeats, is discrete, and is never regularized.
        self._is_discrete = len(rows) <= MAX_LABELS or _has_repeats(rows)
        self._steps = _sparse_steps(rows)
        self._limits = natural_limits(rows)
        self._adapt = adapt
        self._space: Space | None = None
        self._rates: tuple[int, ...] = ()
        self._probes = PROBES
        self._labels = labelled.names_of(labelled.index_of(states, -1)) if rows.shape[1] > 1 else ()
        self._log_evidence = 0.0
        self._rng_state: Any = np.random.SFC64(_seed(seed)).state
        self._weights = Weights.equal(len(rows))
        if weights is not None:
            matched = labelled.aligned("weights", weights, labelled.index_of(states))
            given = arguments.vector("weights", matched, len(rows))
            if given.min() < 0 or given.max() == 0:
                raise ValueError("weights must not be negative, nor all zero")
            with np.errstate(divide="ignore"):
                self._weights = Weights.from_logs(np.log(given))

    @classmethod
    def from_belief(
        cls, belief: Any, count: int, seed: int = 0, adapt: KLD | None = None
    ) -> "Particles":
        """`count` draws from another belief, with its evidence, its angles and a grid's space."""
        if not (roles.is_belief(belief) and offers(belief, SampledBelief)):
            raise ValueError(f"belief must be a belief that can `sample`, but is {belief!r}")
        rng = np.random.default_rng(_seed(seed))
        count = arguments.count("count", count, 1, most_particles(belief.sample(1, rng).size))
        result = cls(belief.sample(count, rng), None, seed, roles.angles_of(belief), adapt)
        result._log_evidence = belief.log_evidence
        if isinstance(belief, SquareRootForm):
            result._labels = layout_of(belief).labels
            result._limits = None
        result._is_discrete = _has_repeats(result._states)
        if isinstance(space := roles.space_of(belief), Space):
            result._space = space
            result._is_discrete = True
            result._limits = None
        return result

    def predict(self, move: SampledMove, /) -> Self:
        """Resample if the weights are uneven, then draw each particle's next state.

        Particles that were drawn from a grid meet its walls and edges as the grid does.
        """
        roles.require_move(self, move, "sample")
        result = self._copy_for(move)
        rng = _per_thread.rng
        move = roles.with_space(move, result._space)
        rng.bit_generator.state = self._rng_state

        if self._adapt is None and self.effective_size >= RESAMPLE_BELOW * len(self):
            result._states, log_survival = result._moved(move, self.states, rng)
            if log_survival is not None:
                result._weights, log_gain = self._weights.times(log_survival)
                result._log_evidence += log_gain
        else:
            result._resample_and_move(move, rng)
        result._rng_state = rng.bit_generator.state
        if self._probes:
            result._rates = result._rates or probed_velocities(move, self._states[0])
            result._probes -= 1
        return result

    def innovate(self, reading: Reading, /) -> Self:
        """Multiply each weight by p(z | x), in logarithms.

        If that leaves only a few particles with weight, draw new ones by progressive correction.
        """
        roles.require_reading(self, reading, "log_likelihood")
        result = self._copy_for(reading)
        if self._rates:
            require_positions(reading, self._rates)
        reading = roles.with_space(roles.with_angles(reading, result._angles), self._space)
        result._weights, log_gain = self._weights.times(log_likelihoods(reading, self.states))
        has_few = has_collapsed(result._weights, self._states.shape[1], self._space)
        is_list = self._is_discrete and len(self._states) <= MAX_LABELS
        if has_few and not is_list and roles.allows_smoothing(reading):
            # Not the shared generator: a user's reading may itself step other particles.
            rng = np.random.Generator(np.random.SFC64(0))
            rng.bit_generator.state = self._rng_state
            loops = result._periodic_axes()
            weights = self._weights, result._weights
            bounds = result._space, self._limits
            if drawn := corrected(self.states, *weights, reading, loops, *bounds, rng):
                result._states, log_gain = drawn
                result._weights = Weights.equal(len(self))
                result._rng_state = rng.bit_generator.state
        result._log_evidence += log_gain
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
            fresh._weights = Weights.from_logs(given)
        arguments.count("the number of states", len(self) + len(fresh), 1, MAX_PARTICLES)
        result = self._copy_for(None)
        result._states = np.concatenate([self._states, fresh._states])
        with np.errstate(divide="ignore"):
            old = self.log_weights + np.log1p(-weight)
            new = fresh.log_weights + np.log(weight)
        result._weights = Weights.from_logs(np.concatenate([old, new]))
        return result

    def resampled(self, count: int) -> Self:
        """`count` equally weighted particles, by low-variance resampling."""
        count = arguments.count("count", count, 1, most_particles(self._states.shape[1]))
        result = self._copy_for(None)
        rng = _per_thread.rng
        rng.bit_generator.state = self._rng_state
        result._states = resample(self._states, self._weights, count, rng.random())
        result._rng_state = rng.bit_generator.state
        result._weights = Weights.equal(count)
        return result

    def sample(self, count: int, rng: np.random.Generator | int | None = None) -> Array:
        """Independent draws (count, n)."""
        count = arguments.count("count", count, 0, most_particles(self._states.shape[1]))
        return self._states[arguments.generator(rng).choice(len(self), count, p=self.weights)]

    @property
    def states(self) -> Array:
        """(N, n), read-only."""
        view = self._states.view()
        view.setflags(False)  # type: ignore[call-arg]  # quicker than by keyword
        return view

    @property
    def weights(self) -> Array:
        """(N,), summing to 1."""
        return self._weights.shares()

    @property
    def log_weights(self) -> Array:
        """log(weights), exact where the weights themselves underflow."""
        return self._weights.log_shares()

    @property
    def effective_size(self) -> float:
        """1 / sum(weights²): how many equally weighted particles these are worth."""
        return self._weights.effective_size()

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
        """The log of an estimate of p(every reading so far)."""
        return self._log_evidence

    @property
    def mean(self) -> Array:
        """The weighted mean (n,); for an angle, the direction of the mean unit vector."""
        weights = self._weights
        return weighted_mean(self._states, weights.plain, self._angles, self.loops, weights.total)

    @property
    def cov(self) -> Array:
        """The weighted covariance (n, n), with angles measured the short way round."""
        return weighted_cov(self._states, self.weights, self._angles, self.loops)

    def __len__(self) -> int:
        return len(self._states)

    def __repr__(self) -> str:
        mean = np.array2string(self.mean, precision=4, separator=", ")
        return f"Particles({len(self):,} worth {self.effective_size:,.0f}, mean={mean})"

    def _copy_for(self, model: object) -> Self:
        """A copy to fill in, which also treats as angles what `model` knows to be angles."""
        result = object.__new__(type(self))
        result._states = self._states
        result._angles = self._angles
        result._adapt = self._adapt
        result._weights = self._weights
        result._log_evidence = self._log_evidence
        result._rng_state = self._rng_state
        result._space = self._space
        result._is_discrete = self._is_discrete
        result._steps = self._steps
        result._limits = self._limits
        result._probes = self._probes
        result._labels = self._labels
        if labels := getattr(model, "state_labels", ()):  # `HasStateLabels`, but quicker
            result._labels = shared_labels(self._labels, labels)
        if self._space is not None:
            require_coordinates(self._space, model)
        known = roles.state_angles_of(model)
        if known and known != self._angles:
            require_axes("the model", known, self._states.shape[1])
            result._angles = tuple(sorted({*self._angles, *known}))
            result._space = self._space and self._space.with_angles(known)
        result._rates = model.rates if offers(model, HasRates) and model.rates else self._rates
        if result._rates and result._angles:
            require_no_rates(result._angles, result._rates)
        return result

    def _periodic_axes(self) -> Loops:
        return periodic_axes(self._angles, self.loops)

    def _resample_and_move(self, move: Any, rng: np.random.Generator) -> None:
        """Fill in a new copy with equally weighted, moved particles."""
        log_evidence = self._log_evidence

        def draw(count: int) -> Array:
            parents = resample(self._states, self._weights, count, rng.random())
            states, log_survival = self._moved(move, parents, rng)
            self._log_evidence = log_evidence  # KLD sampling may draw several times.
            if log_survival is None:
                return states
            survivors, log_gain = Weights.equal(count).times(log_survival)
            self._log_evidence += log_gain
            return resample(states, survivors, count, rng.random())

        self._states = self._adapt.draw(draw, len(self), rng) if self._adapt else draw(len(self))
        self._weights = Weights.equal(len(self))
        if self._is_discrete:
            return
        states = self._states
        steps = _steps_with_gaps(states, self._steps) if self._steps else ()
        if (steps or is_impoverished(states)) and roles.allows_smoothing(move):
            all_steps = np.array(steps or [0.0] * states.shape[1])
            self._states = regularized(states, all_steps, self._periodic_axes(), self._limits, rng)

    def _moved(
        self, move: Any, states: Array, rng: np.random.Generator
    ) -> tuple[Array, Array | None]:
        """The next states and, if the space drops any, the log of each one's survival."""
        if offers(move, BoundedMove):
            moved, kept = move.sample_kept(states, rng)
        else:
            moved = arguments.floats("move's result", move.sample(states, rng))
            kept = None
        if moved.shape != states.shape:
            raise ValueError(f"move turned states of shape {states.shape} into {moved.shape}")
        if not math.isfinite(total(moved.reshape(-1))):
            raise ValueError("move gave a state that is not finite")
        if self._space is not None and kept is None and not offers(move, JumpingMove):
            moved, kept = self._space.confined(states, moved)
        wrap_in_place(moved, self._periodic_axes())
        if self._probes and self._limits is not None:
            self._limits = limits_of_constants(self._limits, states, moved)
        if kept is None or kept.all():
            return moved, None
        if not kept.any():
            raise ImpossibleReading("move takes every particle out of the space")
        return moved, np.where(kept, 0.0, -np.inf)


def settings_of(particles: Particles) -> tuple[Space | None, KLD | None]:
    """The space of the grid that the particles were drawn from, and their `adapt`."""
    return particles._space, particles._adapt


def _seed(seed: int) -> int:
    return arguments.count("seed", seed, 0, 2**128)


def _has_repeats(rows: Array) -> bool:
    """Whether a component varies and yet repeats a value, judged on a few hundred of the rows."""
    ordered = np.sort(rows[:: len(rows) // 256 + 1], axis=0)
    repeats = (ordered[1:] == ordered[:-1]).any(axis=0) & (ordered[0] != ordered[-1])
    # Components of whole numbers are never regularized anyway, so their repeats do not count.
    return bool((repeats & (ordered != np.rint(ordered)).any(axis=0)).any())


def _sparse_steps(rows: Array) -> tuple[float, ...]:
    """The `count_steps` of counts with more possible values than there are rows, or () if none."""
    steps = count_steps(rows[:: len(rows) // 256 + 1])
    if steps.any():
        steps[np.ptp(rows, axis=0) <= len(rows) * steps] = 0.0
    return tuple(steps) if steps.any() else ()


def _steps_with_gaps(states: Array, steps: tuple[float, ...]) -> tuple[float, ...]:
    """The steps of the counts that resampling has left with few values, far apart."""
    result = [0.0] * len(steps)
    for axis in np.flatnonzero(steps):
        values = np.unique(states[:, axis])
        if len(values) < min(len(states) / 4, np.ptp(values) / steps[axis] / 2):
            result[axis] = steps[axis]
    return tuple(result) if any(result) else ()


def _rows(states: ArrayLike) -> Array:
    rows = arguments.floats("states", states)
    rows = arguments.matrix("states", rows[:, None] if rows.ndim == 1 else rows)
    arguments.count("the number of states", len(rows), 1, most_particles(rows.shape[1]))
    return rows
