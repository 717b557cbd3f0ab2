"""The three textbook filters, and the plain arrays that a student's functions get from each."""

import math
from dataclasses import replace
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from bayesfilter import textbook
from bayesfilter._checks.roles import with_angles, with_space
from bayesfilter._math.angles import wrapped
from bayesfilter.protocols import Array
from bayesfilter_sim.config import limits
from bayesfilter_sim.config.section import WHOLE, ConfigError, within
from bayesfilter_sim.filters import cells
from bayesfilter_sim.filters.base import Inputs, Prior, Setup, wide_prior
from bayesfilter_sim.filters.gaussian import require_gaussian
from bayesfilter_sim.filters.nonparametric import WrappedMove
from bayesfilter_sim.filters.summaries import summarize_grid, summarize_particles
from bayesfilter_sim.filters.textbook.base import TextbookSpec
from bayesfilter_sim.frames import FilterFrame
from bayesfilter_sim.world.settings import SettingsView
from bayesfilter_sim.world.terrain import World

# The range in which the largest of a student's weights must lie for them to be drawn.
DRAWN_WEIGHTS = 1e-140, 1e140


class TextbookKalmanSpec(TextbookSpec):
    """`textbook.KalmanFilter`. Models that are not linear are linearized at its mean."""

    returns: ClassVar = {"predict": ("mean", "cov"), "innovate": ("mean", "cov")}

    prior: Prior = "start"

    def initial(self, setup: Setup) -> Any:
        prior = setup.prior or wide_prior(setup.world)
        return textbook.KalmanFilter(prior.mean, prior.cov, setup.world.angles)

    def predict_arguments(self, belief: Any, move: Any) -> list[Array]:
        moved, F, Q = textbook.linearize(move, belief.mean)
        return [belief.mean, belief.cov, F, moved - F @ belief.mean, Q]

    def innovate_arguments(self, belief: Any, reading: Any) -> list[Array]:
        expected, H, R = textbook.linearize(reading, belief.mean)
        residual = wrapped(reading.value - expected, with_angles(reading, belief.angles).angles)
        z = H @ belief.mean + residual
        seen = ~np.isnan(z)
        return [belief.mean, belief.cov, z[seen], H[seen], R[np.ix_(seen, seen)]]

    def usable(self, belief: Any, world: World) -> Any:
        if abs(belief.mean).max() > limits.METRES or abs(belief.cov).max() > limits.METRES**2:
            return None
        variances = np.linalg.eigvalsh(belief.cov + belief.cov.T)
        if variances[0] <= 1e-15 * variances[-1]:
            return None
        return replace(belief, mean=wrapped(belief.mean, world.angles))

    def check(self, settings: SettingsView, world: World) -> None:
        super().check(settings, world)
        require_gaussian(self, settings, world)


class _WeightedSpec(TextbookSpec):
    """What the histogram and the particles share."""

    prior: Prior = "uniform"
    cell: Annotated[float, Field(ge=1e-4, le=1000)] = 0.2
    """The side of a cell, in metres. For particles, it is that of the window's heat map."""

    def check(self, settings: SettingsView, world: World) -> None:
        super().check(settings, world)
        if world.angles:
            raise ConfigError("type", f'{self.type} needs a corridor, or drive = "point"')
        with within("cell"):
            cells.shape_of(world, self.cell)


class _Transitions(NamedTuple):
    matrix: Array

    def transition_matrix(self, space: Any, /) -> Array:
        return self.matrix


class TextbookHistogramSpec(_WeightedSpec):
    """`textbook.HistogramFilter`, for a robot with no heading. It takes no notice of walls."""

    returns: ClassVar = {"predict": ("probabilities",), "innovate": ("probabilities",)}

    def initial(self, setup: Setup) -> Any:
        space = cells.box_of(setup.world, self.cell)
        if setup.prior is None:
            return textbook.HistogramFilter(space, np.full(space.size, 1 / space.size))
        offsets = setup.world.difference(space.states, setup.prior.mean)
        return textbook.HistogramFilter(space, _normal_weights(offsets, setup.prior.cov))

    def move(self, belief: Any, inputs: Inputs) -> Any:
        """A matrix that, unlike the textbook's, wraps round a ring and blurs by a cell."""
        space = belief.space
        if not any(inputs.motion):
            return _Transitions(np.eye(space.size))
        motion, _, Q = textbook.linearize(inputs.move, np.zeros(inputs.world.dimensions))
        offsets = inputs.world.difference(space.states[None], space.states[:, None] + motion)
        # The robot starts from anywhere within its cell.
        return _Transitions(_normal_weights(offsets, Q + np.diag(space.step**2 / 12)))

    def predict_arguments(self, belief: Any, move: Any) -> list[Array]:
        return [belief.probabilities, move.matrix]

    def innovate_arguments(self, belief: Any, reading: Any) -> list[Array]:
        logs = with_space(reading, belief.space).log_likelihood(belief.space.states)
        return [belief.probabilities, np.exp(logs)]

    def usable(self, belief: Any, world: World) -> Any:
        return belief if _are_weights(belief.probabilities) else None

    def summary(self, belief: Any, world: World) -> FilterFrame:
        weights = belief.probabilities / belief.probabilities.sum()
        return summarize_grid(belief.space, weights, world)

    def check(self, settings: SettingsView, world: World) -> None:
        super().check(settings, world)
        count = math.prod(cells.shape_of(world, self.cell))
        if count > limits.TEXTBOOK_CELLS:
            cause = f"makes {count:,} cells, and the limit is {limits.TEXTBOOK_CELLS:,}; raise it"
            raise ConfigError("cell", cause)


class TextbookParticlesSpec(_WeightedSpec):
    """`textbook.ParticleFilter`, for a robot with no heading. It takes no notice of walls."""

    returns: ClassVar = {"predict": ("states", "weights"), "innovate": ("weights",)}

    particles: Annotated[int, Field(ge=1, le=limits.PARTICLES), WHOLE] = 1000
    """How many."""

    def initial(self, setup: Setup) -> Any:
        rng = np.random.default_rng(setup.seed)
        count = self.particles
        if setup.prior is None:
            low, high = setup.world.bounds
            states = rng.uniform(low, high, (count, setup.world.dimensions))
        else:
            states = setup.prior.sample(count, rng)
        return textbook.ParticleFilter(states, np.full(count, 1 / count), seed=setup.seed + 1)

    def move(self, belief: Any, inputs: Inputs) -> Any:
        period = inputs.world.period
        return WrappedMove(inputs.move, period) if period else inputs.move

    def predict_arguments(self, belief: Any, move: Any) -> list[Array]:
        """The student gets the numbers that the textbook draws, and so can match it exactly."""
        move = move.move if isinstance(move, WrappedMove) else move
        rng = np.random.default_rng(belief.seed)
        picks = rng.random(len(belief.states))
        origins = np.zeros_like(belief.states)
        motion = move.mean(origins)[0]
        noise = move.sample(origins, rng) - motion
        return [belief.states, belief.weights, picks, motion, noise]

    def innovate_arguments(self, belief: Any, reading: Any) -> list[Array]:
        return [belief.weights, np.exp(reading.log_likelihood(belief.states))]

    def usable(self, belief: Any, world: World) -> Any:
        if abs(belief.states).max() > limits.METRES or not _are_weights(belief.weights):
            return None
        return replace(belief, states=belief.states % world.period) if world.period else belief

    def summary(self, belief: Any, world: World) -> FilterFrame:
        return summarize_particles(belief.states, belief.weights / belief.weights.sum(), world)


def _normal_weights(offsets: Array, cov: Array) -> Array:
    """N(offset; 0, cov) for offsets (..., cells, n), scaled to sum to one over the cells."""
    logs = textbook.log_normal(offsets, cov)
    density = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return np.asarray(density / density.sum(axis=-1, keepdims=True))


def _are_weights(values: Array) -> bool:
    least, most = DRAWN_WEIGHTS
    return bool(values.min() >= 0 and least < values.max() < most)
