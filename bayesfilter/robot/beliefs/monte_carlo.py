"""Monte Carlo localization that recovers by sweeping the pose grid for fresh particles."""

import math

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
# The least share of the particles to give a move's wide component: a handful would not cover it.
FEWEST_WIDE = 0.15


class MonteCarlo(PoseBelief):
    """`Particles` over poses, plus the probability that none of them is right."""

    __slots__ = ("particles",)

    def __init__(self, particles: Particles, rest: Elsewhere, log_evidence: float) -> None:
        self.particles, self._rest, self._log_evidence = particles, rest, log_evidence

    @classmethod
    def from_grid(cls, grid: PoseGrid, most: int | None, seed: int) -> Self:
        """At most `most` particles, and as few as KLD sampling allows."""
        most = MOST if most is None else most
        adapt = KLD(BINS, minimum=min(FEWEST, most), maximum=most)
        particles = Particles.from_belief(grid, most, seed, adapt)
        return cls(particles, grid._rest, grid.log_evidence)

    def predict(self, move: OdometryStep, /) -> Self:
        roles.require_move(self, move, "mixture")
        if len(move.mixture) > 1 and move.mixture[1, 0] < FEWEST_WIDE:
            mixture = move.mixture.copy()
            mixture[:, 0] = 1 - FEWEST_WIDE, FEWEST_WIDE
            move = OdometryStep(move.step, mixture)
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

    def anywhere(self) -> PoseGrid:
        return PoseGrid.over(self.lattice, None)

    def joined(self, found: PoseGrid, share: float) -> Self:
        particles = _mixed(self.particles, found.states, found.weights, share)
        return type(self)(particles, self._rest, self._log_evidence)

    def reweighted(self, log_factors: Array) -> Self:
        particles = self.particles.innovate(_Factors(log_factors))
        return type(self)(particles, self._rest, self._log_evidence)

    @property
    def states(self) -> Array:
        return np.array(self.particles.states)

    @property
    def weights(self) -> Array:
        return self.particles.weights * (1 - self.elsewhere)


def _mixed(particles: Particles, states: Array, weights: Array, share: float) -> Particles:
    with np.errstate(divide="ignore"):
        return particles.mixed(states, share, np.log(weights))


class _Factors:
    """A ready log-likelihood for each particle."""

    allows_smoothing = False

    def __init__(self, log_factors: Array) -> None:
        self.log_factors = log_factors

    def log_likelihood(self, states: Array, /) -> Array:
        return self.log_factors
