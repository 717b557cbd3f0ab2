"""The hypothesis that the robot is in none of the places being tracked."""

import math
from typing import NamedTuple

from bayesfilter._checks.weighing import log_likelihoods
from bayesfilter.errors import ImpossibleReading
from bayesfilter.protocols import Reading
from bayesfilter.robot.beliefs.lattice import Lattice, Swept
from bayesfilter.robot.maps.region import Region
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.models.likelihood_field import MISS
from bayesfilter.robot.poses import Pose

# The probability, at each move, that the robot is carried off.
KIDNAP = 1e-12
# From this probability on, elsewhere is swept cell by cell.
COMPETITIVE = 1e-3
# Until then it scores as a pose at which this share of a scan's beams miss.
PAR = 0.5
# One reading raises its odds by at most this many nats, so that a lone outlier causes no jump.
SURPRISE = 10.0


class Outcome(NamedTuple):
    """How a reading shares the probability out: `tracked`, `found.weights` and elsewhere make 1."""

    elsewhere: "Elsewhere"
    tracked: float
    found: Swept | None
    log_evidence: float


class Elsewhere(NamedTuple):
    """Probability `mass`, spread evenly over the free cells, or over those in a starting region."""

    lattice: Lattice
    mass: float
    region: Region | None = None

    def moved(self, step: Pose, lost: float) -> "Elsewhere":
        """After a move in which the share `lost` of the tracked mass spread too thin to follow."""
        region = self.region and self.region.grown(step)
        return Elsewhere(self.lattice, self.mass + (1 - self.mass) * max(lost, KIDNAP), region)

    def weighed(self, reading: Reading, tracked: float, offset: Pose) -> Outcome:
        """Bayes' theorem between here and the tracked places, whose log-evidence is `tracked`."""
        ours = _log(self.mass)
        theirs = tracked + _log(1 - self.mass)
        if theirs > -math.inf and self.mass < COMPETITIVE:
            rival = ours + min(self._guess(reading), tracked + SURPRISE)
            total = _log_sum(theirs, rival)
            mass = math.exp(rival - total)
            if mass < COMPETITIVE:
                return Outcome(Elsewhere(self.lattice, mass), 1 - mass, None, total)
        keys, weights, swept = self.lattice.sweep(reading, self.lattice.area(self.region), offset)
        total = _log_sum(theirs, ours + swept)
        if total == -math.inf:
            raise ImpossibleReading("reading has a likelihood of zero at every pose")
        share = math.exp(ours + swept - total)
        mass = share * max(1 - float(weights.sum()), 0.0)
        rest = Elsewhere(self.lattice, mass, self.region if mass >= COMPETITIVE else None)
        return Outcome(rest, math.exp(theirs - total), Swept(keys, share * weights, swept), total)

    def _guess(self, reading: Reading) -> float:
        """The log-likelihood of elsewhere, without a sweep."""
        if isinstance(reading, Scan):
            return PAR * MISS * reading.strength
        probes = self.lattice.probes
        return float(log_likelihoods(reading, probes).max()) - math.log(len(probes))


def _log(value: float) -> float:
    return math.log(value) if value > 0 else -math.inf


def _log_sum(a: float, b: float) -> float:
    top = max(a, b)
    return top + math.log1p(math.exp(-abs(a - b))) if top > -math.inf else top
