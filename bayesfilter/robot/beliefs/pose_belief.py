"""What the pose grid and the particle cloud share: some weighted poses, and everywhere else."""

from abc import ABC, abstractmethod
from typing import cast

import numpy as np
from typing_extensions import Self

from bayesfilter._checks import arguments, roles
from bayesfilter._math.angles import circular_mean, wrapped
from bayesfilter._notebook import Drawable
from bayesfilter.protocols import Array, Reading
from bayesfilter.robot.beliefs.lattice import Lattice
from bayesfilter.robot.beliefs.rounding import Rounded, is_gaussian
from bayesfilter.robot.beliefs.unlisted import Elsewhere
from bayesfilter.robot.maps.occupancy import OccupancyMap
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.models.odometry import OdometryStep

MAX_SAMPLES = 10_000_000


class PoseBelief(Drawable, ABC):
    """A belief over (x, y, heading) on a floor."""

    __slots__ = ("_log_evidence", "_rest")

    _log_evidence: float
    _rest: Elsewhere

    angles = (2,)

    @abstractmethod
    def predict(self, move: OdometryStep, /) -> Self: ...

    def innovate(self, reading: Reading, /) -> Self:
        """Weigh the tracked poses, and sweep all the cells if elsewhere has become competitive."""
        reading = usable(self, reading)
        if isinstance(reading, Scan) and not len(reading.beams.points):
            return self
        if is_gaussian(reading):
            reading = Rounded([reading], self.lattice.sides)
        return self._weighed(reading)

    @abstractmethod
    def _weighed(self, reading: Reading) -> Self: ...

    @property
    @abstractmethod
    def states(self) -> Array: ...

    @property
    @abstractmethod
    def weights(self) -> Array: ...

    @property
    def log_evidence(self) -> float:
        """Approximate, and tempered for scans."""
        return self._log_evidence

    @property
    def elsewhere(self) -> float:
        """The probability spread evenly over the free floor."""
        return self._rest.mass

    @property
    def lattice(self) -> Lattice:
        return self._rest.lattice

    @property
    def floor(self) -> OccupancyMap:
        return self._rest.lattice.floor

    @property
    def cell(self) -> float:
        """The side of a cell, in metres."""
        return self._rest.lattice.cell

    @property
    def mean(self) -> Array:
        """Over the whole belief, so between places when there are several."""
        return self._moments()[0]

    @property
    def cov(self) -> Array:
        """About `mean`, with headings measured the short way round."""
        return self._moments()[1]

    def sample(self, count: int, rng: np.random.Generator | int | None = None) -> Array:
        """Poses (count, 3), each drawn evenly from within a cell."""
        count = arguments.count("count", count, 0, MAX_SAMPLES)
        rng, weights = arguments.generator(rng), np.append(self.weights, self.elsewhere)
        picks = rng.choice(len(weights), count, p=weights / weights.sum())
        poses = np.concatenate([self.states, np.zeros((1, 3))])[picks]
        if (anywhere := picks == len(weights) - 1).any():
            area = self.lattice.area(self._rest.region)
            poses[anywhere] = self.lattice.draw(area, *rng.random((2, anywhere.sum())))
        return wrapped(poses + (rng.random(poses.shape) - 0.5) * self.lattice.sides, self.angles)

    def _moments(self) -> tuple[Array, Array]:
        lattice, region = self.lattice, self._rest.region
        probes = lattice.probes if region is None else lattice.spread_over(lattice.area(region))
        states = np.concatenate([self.states, probes])
        weights = np.append(self.weights, np.full(len(probes), self.elsewhere / len(probes)))
        mean = weights @ states
        mean[2] = circular_mean(states[:, 2], weights)
        errors = wrapped(states - mean, self.angles)
        return mean, (errors.T * weights) @ errors


def usable(belief: PoseBelief, reading: Reading) -> Reading:
    """A user's reading, checked, and told that the heading is an angle."""
    if not isinstance(reading, Scan):
        roles.require_reading(belief, reading, "log_likelihood")
        return cast(Reading, roles.with_angles(reading, belief.angles))
    if not belief.floor.matches(reading.laser.mapped_floor):
        raise ValueError("reading comes from a Laser on another map than this belief's")
    return reading
