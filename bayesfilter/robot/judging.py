"""Weighing places against each other by what the likelihood field cannot see.

The field charges every miss alike, and knows nothing of what lies between the laser and a beam's
end. Casting rays tells more but costs more, so it is done once for each place, not for each cell.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter.robot.laser import Scan
from bayesfilter.robot.likelihood import MISS
from bayesfilter.robot.places import Places, find_places
from bayesfilter.robot.pose_grid import PoseGrid
from bayesfilter.robot.tracked import Tracked
from bayesfilter.robot.watch import SHORT, THROUGH, Misses, Watch

# Places that differ by less than this, in nats a scan, differ by no more than the rounding of
# cells. It counts for nothing, or two identical rooms would drift apart.
ROUNDING = 2.5
# A place that a sweep finds had about this many cells' worth of elsewhere's probability.
CELLS_IN_A_PLACE = 8
# Lighter places than the heaviest this many are charged as much as the worst of those.
MOST_JUDGED = 200
# The probability, before the scan that sets off a search, that the robot is somewhere else.
DOUBT = 0.01
# One search moves the odds no further than this, so the old place can still win them back.
STRONGEST = 1e3
# A place with this much probability is sure.
SURE = 0.99


class _Judged(NamedTuple):
    belief: Tracked
    places: Places
    misses: Misses
    """At the best place, whose probability is `weight`."""
    weight: float
    overtaken: bool = False
    """Whether that place was not the best before."""


def weigh_scan(before: Tracked, scan: Scan, watch: Watch) -> tuple[Tracked, Places, Watch]:
    """Innovate with a scan, and search the whole floor if the best place has become suspect."""
    result = _judged(before, before.innovate(scan.tempered(watch.trust)), scan, watch)
    if result.overtaken:
        watch = watch.replaced(result.misses)
    seen = watch.seeing(result.misses, scan.strength, result.weight >= SURE)
    if not seen.wants_search or before.elsewhere > 0.5:
        return result.belief, result.places, seen

    anywhere = result.belief.anywhere()
    found = _judged(anywhere, anywhere.innovate(scan), scan, Watch())
    if found.weight == 0:
        return result.belief, result.places, seen.searched()
    lead = scan.strength * (watch.charge(result.misses, found.misses.cost) - found.misses.cost)
    odds = DOUBT * _chance_of_a_place(before) * math.exp(lead) / found.weight
    odds = min(odds, STRONGEST)
    assert isinstance(found.belief, PoseGrid)
    belief = result.belief.joined(found.belief, odds / (1 + odds))
    if odds > 1:
        seen = watch.replaced(found.misses)
    return belief, find_places(belief.states, belief.weights, belief.cell), seen.searched()


def _judged(before: Tracked, after: Tracked, scan: Scan, watch: Watch) -> _Judged:
    """`after`, which is `before` weighed by the field, with its places weighed anew."""
    states, weights = after.states, after.weights
    places = find_places(states, weights, after.cell)
    if len(places.weights) == 0:
        return _Judged(after, places, Misses(0.0, 0.0), 0.0)
    if len(places.weights) == 1:
        misses = Misses(*scan.misses(places.means)[0].tolist())
        return _Judged(after, places, misses, float(places.weights[0]))

    earlier = before.weights
    places = find_places(
        np.concatenate([states, before.states]),
        np.concatenate([weights, np.zeros(len(earlier))]),
        after.cell,
    )
    labels, earlier_labels = places.labels[: len(states)], places.labels[len(states) :]
    prior = np.bincount(earlier_labels + 1, earlier, len(places.weights) + 1)[1:]
    prior = np.log(prior + (before.elsewhere * _chance_of_a_place(before) + 1e-300))

    # Give back what the field charged each place, and charge its misses instead.
    judged = np.argsort(-np.maximum(np.log(places.weights), prior))[:MOST_JUDGED]
    shares = scan.misses(places.means[judged])
    costs = shares @ (SHORT, THROUGH)
    leader = prior[judged].argmax()
    if prior[judged[leader]] > math.log(0.5):
        rival = float(np.delete(costs, leader).min())
        costs[leader] = watch.charge(Misses(*shares[leader].tolist()), rival)
    swap = -scan.strength * (watch.trust * MISS * shares.sum(axis=1) + costs)
    posterior = np.log(places.weights) + swap.min()
    posterior[judged] += swap - swap.min()

    posterior = prior + _beyond_rounding(posterior - prior, int(posterior.argmax()))
    factors = np.append(posterior - np.log(places.weights), -np.inf)[labels]
    new = np.exp(posterior - posterior.max())
    new *= places.weights.sum() / new.sum()
    best = posterior[judged].argmax()
    misses, places = Misses(*shares[best].tolist()), places._replace(weights=new)
    return _Judged(after.reweighted(factors), places, misses, new.max(), bool(best != leader))


def _beyond_rounding(gains: Array, best: int) -> Array:
    gains = gains - gains[best]
    result: Array = np.sign(gains) * np.maximum(np.abs(gains) - ROUNDING, 0.0)
    return result


def _chance_of_a_place(belief: Tracked) -> float:
    return min(CELLS_IN_A_PLACE / belief.lattice.everywhere.size, 1.0)
