"""The nonparametric filters, which can hold several modes at once: a grid, and particles."""

import math
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

import bayesfilter as bf
from bayesfilter.protocols import Array
from bayesfilter_sim.config import limits
from bayesfilter_sim.config.section import ANY_CASE, WHOLE, ConfigError, within
from bayesfilter_sim.config.zone import Zone
from bayesfilter_sim.filters import cells, localizing
from bayesfilter_sim.filters.base import FilterSpec, Inputs, Prior, Setup
from bayesfilter_sim.filters.summaries import summarize_grid, summarize_particles
from bayesfilter_sim.frames import FilterFrame
from bayesfilter_sim.world.settings import SettingsView
from bayesfilter_sim.world.terrain import World, bounds_of

PARTICLES = 2_000
# The share of the particles that are drawn afresh in each step, in case of a kidnap.
INJECTED_SHARE = 0.05


class NonparametricSpec(FilterSpec):
    """What the grid and the particles share. With a heading, `Localizer` runs them."""

    needs_wheels: ClassVar[bool] = False

    prior: Prior = "uniform"
    cell: Annotated[float, Field(ge=1e-4, le=1000)] = 0.1
    """The side of a cell, in metres: 0.02 to 1 where the state has a heading. For particles, it is
    that of the window's heat map."""
    headings: Annotated[int, Field(ge=4, le=720), WHOLE] = 120
    """The number of cells in a full turn, where the state has a heading."""
    jump: Annotated[float, Field(ge=0, le=10)] = 1e-3
    """How many kidnaps a second it allows for, where the state has no heading; 0 is the textbook
    filter. With a heading, `Localizer` looks after kidnaps."""
    relocalize: Annotated[Literal["anywhere", "on request"], ANY_CASE] | Zone = "anywhere"
    """Where a robot with a heading is searched for once it is lost. `"on request"` waits for a
    `relocalize` action. A rectangle, written like a fault's `region`, limits the search."""

    def options(self, world: World) -> dict[str, Any]:
        """Keywords for `Localizer`."""
        options: dict[str, Any] = {"cell": self.cell, "headings": self.headings}
        if isinstance(self.relocalize, Zone):
            options["relocalize"] = self.relocalize.region(_assumed_bounds(world))
        elif self.relocalize != "anywhere":
            options["relocalize"] = self.relocalize
        return options

    def start(self, setup: Setup) -> FilterFrame:
        if setup.world.angles:
            return localizing.start(setup, **self.options(setup.world))
        return super().start(setup)

    def step(self, previous: FilterFrame, inputs: Inputs) -> FilterFrame:
        if inputs.world.angles:
            return localizing.step(previous, inputs)
        return super().step(previous, inputs)

    def check(self, settings: SettingsView, world: World) -> None:
        super().check(settings, world)
        unused = {"jump", "walls"} if world.angles else {"headings", "relocalize"}
        for key in sorted(unused & self.model_fields_set):
            raise ConfigError(key, f"does not apply with{'' if world.angles else 'out'} a heading")
        if isinstance(self.relocalize, Zone):
            with within("relocalize"):
                self.relocalize.check(_assumed_bounds(world))
        with within("cell"):
            if world.angles:
                localizing.check_size(world, self.cell, self.headings)
            else:
                cells.space_of(world, self.cell)

    def _kidnap_probability(self, inputs: Inputs) -> float:
        return -math.expm1(-self.jump * inputs.seconds)


def _assumed_bounds(world: World) -> Array:
    """The bounds of the map that filters are given."""
    assert world.assumed_floor is not None
    return bounds_of(world.assumed_floor)


class GridSpec(NonparametricSpec):
    """The discrete Bayes filter: `Grid` where the state has no heading, and otherwise `PoseGrid`,
    run by the same `Localizer` that real robots use."""

    walls: Annotated[Literal["stop", "ignore"], ANY_CASE] = "stop"
    """What walls do in predict, where the state has no heading. They `"stop"` the probability that
    runs into them. With `"ignore"`, predict only shifts and blurs, as in textbooks, and it is left
    to the readings to rule out walls."""

    def initial(self, setup: Setup) -> Any:
        cells_of = cells.space_of if self.walls == "stop" else cells.box_of
        space = cells_of(setup.world, self.cell)
        if setup.prior:
            with within("prior"):
                return bf.Grid.from_belief(setup.prior, space)
        if self.walls == "stop" or setup.world.floor is None:
            return bf.Grid.uniform(space)
        free = cells.are_free(setup.world.floor, *space.states.T).reshape(space.shape)
        return bf.Grid(space, free / free.sum())

    def predict(self, belief: Any, inputs: Inputs) -> Any:
        moved = belief.predict(inputs.move) if any(inputs.motion) else belief
        if not self.jump:
            return moved
        share = self._kidnap_probability(inputs)
        anywhere = bf.Grid.uniform(moved.space).probabilities
        return bf.Grid(moved.space, (1 - share) * moved.probabilities + share * anywhere)

    def summary(self, belief: Any, world: World) -> FilterFrame:
        return summarize_grid(belief.space, belief.probabilities.ravel().astype(np.float64), world)


class ParticlesSpec(NonparametricSpec):
    """The particle filter, with low-variance resampling."""

    particles: Annotated[int, Field(ge=1, le=limits.PARTICLES), WHOLE] | None = None
    """How many. Default: 2,000. With a heading this is the most that `Localizer` may use, and
    by default it chooses."""

    def options(self, world: World) -> dict[str, Any]:
        return {**super().options(world), "filter": "particles", "particles": self.particles}

    def initial(self, setup: Setup) -> Any:
        count = self.particles or PARTICLES
        rng = np.random.default_rng(setup.seed)
        prior = setup.prior
        states = (
            prior.sample(count, rng) if prior else self._uniform_states(setup.world, count, rng)
        )
        return bf.Particles(states, seed=setup.seed + 1)

    def predict(self, belief: Any, inputs: Inputs) -> Any:
        count = self.particles or PARTICLES
        period = inputs.world.period
        belief = belief.resampled(count) if len(belief) > count else belief
        moved = belief.predict(WrappedMove(inputs.move, period) if period else inputs.move)
        if not self.jump:
            return moved
        # Seeding from the particles keeps a step a pure function of the frame before it.
        rng = np.random.default_rng(moved.states[:2].view(np.uint64).ravel())
        fresh = self._uniform_states(inputs.world, math.ceil(INJECTED_SHARE * count), rng)
        return moved.mixed(fresh, self._kidnap_probability(inputs))

    def summary(self, belief: Any, world: World) -> FilterFrame:
        return summarize_particles(belief.states, belief.weights, world)

    def _uniform_states(self, world: World, count: int, rng: np.random.Generator) -> Array:
        space = cells.space_of(world, self.cell)
        centres = bf.Grid.uniform(space).sample(count, rng)
        return np.asarray(centres + space.step * rng.uniform(-0.5, 0.5, centres.shape))


class WrappedMove(NamedTuple):
    """A move of particles round a ring."""

    move: Any
    period: float

    def sample(self, states: Array, rng: np.random.Generator, /) -> Array:
        return np.asarray(self.move.sample(states, rng) % self.period)
