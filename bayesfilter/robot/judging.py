"""Judging places by what the likelihood field cannot see: whether beams pass through walls."""

import math
from typing import NamedTuple

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter.robot.laser import Scan
from bayesfilter.robot.likelihood import MISS
from bayesfilter.robot.places import Places, find_places
from bayesfilter.robot.tracked import Tracked

# What one beam costs a place, in nats, if it ends (on a wall, short of one, beyond one). People
# and furniture make short beams ordinary; nothing but a wrong place explains many through walls.
COSTS = np.array([0.0, 1.0, 4.0])
# The field has already charged both kinds of miss alike.
CORRECTIONS = np.array([0.0, -MISS, -MISS]) - COSTS
# Places that differ by less than this, in nats a scan, differ by no more than the rounding of
# cells. It counts for nothing, or two identical rooms would drift apart.
ROUNDING = 3.0
# A place that a sweep finds had about this many cells' worth of elsewhere's probability.
CELLS_IN_A_PLACE = 8
MOST_JUDGED = 200


def judged(before: Tracked, after: Tracked, scan: Scan, doubt: float) -> tuple[Tracked, Places]:
    """`after`, which is `before` weighed by `scan`, with its places weighed against each other."""
    states, weights = after.states, after.weights
    places = find_places(states, weights, after.cell)
    if len(places.weights) < 2:
        return after, places
    earlier = before.weights
    places = find_places(
        np.concatenate([states, before.states]),
        np.concatenate([weights, np.zeros(len(earlier))]),
        after.cell,
    )
    labels, earlier_labels = places.labels[: len(states)], places.labels[len(states) :]
    prior = np.bincount(earlier_labels + 1, earlier, len(places.weights) + 1)[1:]
    prior = prior + (before.elsewhere + doubt) * CELLS_IN_A_PLACE / after.lattice.everywhere.size
    prior = np.log(prior + 1e-300)

    heaviest = np.argsort(-places.weights)[:MOST_JUDGED]
    corrections = scan.shares(places.means[heaviest]) @ CORRECTIONS * strength(scan)
    posterior = np.log(places.weights) + corrections.min()
    posterior[heaviest] += corrections - corrections.min()

    gain = posterior - prior
    gain -= gain[posterior.argmax()]
    posterior = prior + np.sign(gain) * np.maximum(np.abs(gain) - ROUNDING, 0.0)
    shares = np.exp(posterior - posterior.max())
    factors = np.append(posterior - np.log(places.weights), -np.inf)[labels]
    shares *= places.weights.sum() / shares.sum()
    return after.reweighted(factors), places._replace(labels=labels, weights=shares)


def strength(scan: Scan) -> float:
    """How many independent beams a scan is worth."""
    return scan.beams.weight * len(scan.beams.points)


# Misfit is the mean of COSTS over a scan's beams. It starts out taken to be ORDINARY, and what
# is usual follows it at this rate a scan, but never above ORDINARY.
ORDINARY = 0.5
LEARNING = 0.05
# Misfit up to this much over the usual raises no suspicion.
ALLOWANCE = 0.25
# At this much suspicion, in nats, the whole floor is searched.
SEARCH_AT = 10.0
# A place fits unless its misfit, smoothed over the last few scans, is above this.
UNFIT = 1.1


class Watch(NamedTuple):
    """Evidence, summed over scans, that the best place is wrong: Page's CUSUM test."""

    suspicion: float = 0.0
    usual: float = ORDINARY
    recent: float = 0.0

    def seeing(self, shares: Array, scan: Scan) -> "Watch":
        """After a scan whose beams fall into these `Scan.shares` at the best place."""
        misfit = float(shares @ COSTS)
        excess = (misfit - self.usual - ALLOWANCE) * strength(scan)
        usual = min(self.usual + LEARNING * (misfit - self.usual), ORDINARY)
        return Watch(max(self.suspicion + excess, 0.0), usual, (self.recent + misfit) / 2)

    @property
    def doubt(self) -> float:
        """The probability to give everywhere else in a search."""
        return min(1e-4 * math.exp(min(self.suspicion, SEARCH_AT)), 0.5)

    @property
    def fits(self) -> bool:
        return self.recent <= UNFIT

    @property
    def wavers(self) -> bool:
        return self.suspicion > SEARCH_AT / 2


def weigh_scan(before: Tracked, scan: Scan, watch: Watch) -> tuple[Tracked, Places, Watch]:
    """Innovate with a scan, and search the whole floor if the best place has become suspect."""
    after, places = judged(before, before.innovate(scan), scan, 0.0)
    seen = watch.seeing(_best_shares(places, scan), scan)
    if seen.suspicion >= SEARCH_AT and before.elsewhere < 0.5:
        after, places = judged(before, before.innovate(scan, watch.doubt), scan, watch.doubt)
        seen = watch.seeing(_best_shares(places, scan), scan)._replace(suspicion=0.0)
    return after, places, seen


def _best_shares(places: Places, scan: Scan) -> Array:
    if not len(places.weights):
        return np.array([0.0, 0.0, 1.0])
    best = places.weights.argmax()
    shares: Array = scan.shares(places.means[best : best + 1])[0]
    return shares
