"""Monte Carlo localization that recovers by sweeping the pose grid for fresh particles."""

import math
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import Self

from bayesfilter._checks import roles
from bayesfilter.beliefs.particles import Particles
from bayesfilter.beliefs.resampling import KLD
from bayesfilter.errors import ImpossibleReading
from bayesfilter.protocols import Array, Reading
from bayesfilter.robot.beliefs.lattice import CENTRED
from bayesfilter.robot.beliefs.pose_belief import PoseBelief
from bayesfilter.robot.beliefs.pose_grid import PoseGrid
from bayesfilter.robot.beliefs.unlisted import Elsewhere
from bayesfilter.robot.models.odometry import OdometryStep

BINS = (0.2, 0.2, math.radians(6))
FEWEST = 600
MOST = 20_000


class Sampling(NamedTuple):
    """At most `most` particles, and as few as KLD sampling allows."""

    most: int | None
    seed: int

    def draw(self, belief: Any) -> Particles:
        """Particles from any belief over (x, y, heading)."""
        most = MOST if self.most is None else self.most
        adapt = KLD(BINS, minimum=min(FEWEST, most), maximum=most)
        return Particles.from_belief(belief, most, self.seed, adapt)


class MonteCarlo(PoseBelief):
    """`Particles` over poses, plus the probability that none of them is right."""

    __slots__ = ("particles",)

    def __init__(self, particles: Particles, rest: Elsewhere, log_evidence: float) -> None:
        self.particles, self._rest, self._log_evidence = particles, rest, log_evidence

    @classmethod
    def from_grid(cls, grid: PoseGrid, most: int | None, seed: int) -> Self:
        """At most `most` particles, and as few as KLD sampling allows."""
        return cls(Sampling(most, seed).draw(grid), grid._rest, grid.log_evidence)

    def predict(self, move: OdometryStep, /) -> Self:
        roles.require_move(self, move, "stds")
        rest = self._rest.moved(move.step, 0.0)
        return type(self)(self.particles.predict(move), rest, self._log_evidence)

    def _weighed(self, reading: Reading) -> Self:
        try:
            particles = self.particles.innovate(reading)
            tracked = particles.log_evidence - self.particles.log_evidence
        except ImpossibleReading:
            particles, tracked = self.particles, -math.inf
        rest, kept, found, evidence = self._rest.weighed(reading, tracked, CENTRED)
        if found is not None and (fresh := found.weights.sum()) > 0:
            states = self.lattice.states(found.keys)
            particles = _mixed(particles, states, found.weights, fresh / (fresh + kept))
        return type(self)(particles, rest, self._log_evidence + evidence)

    @property
    def states(self) -> Array:
        return np.array(self.particles.states)

    @property
    def weights(self) -> Array:
        return self.particles.weights * (1 - self.elsewhere)


def _mixed(particles: Particles, states: Array, weights: Array, share: float) -> Particles:
    with np.errstate(divide="ignore"):
        return particles.mixed(states, share, np.log(weights))
