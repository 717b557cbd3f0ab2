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
from bayesfilter.robot.watch import GOOD, ROUNDING, SHORT, THROUGH, Misses, Watch

# A place that a sweep finds had about this many cells' worth of elsewhere's probability.
CELLS_IN_A_PLACE = 8
# Lighter places than the heaviest this many are charged as much as the worst of those.
MOST_JUDGED = 200
# The probability, before the scan that sets off a search, that the robot is somewhere else.
DOUBT = 0.01
# The same if the view changed while the wheels stood still.
SHOVED_DOUBT = 0.5
# One search moves the odds no further than this, so the old place can still win them back.
STRONGEST = 1e3
# A place with this much probability is sure.
SURE = 0.99
TINY = 1e-300


class _Judged(NamedTuple):
    belief: Tracked
    places: Places
    misses: Misses
    """At the best place, whose probability is `weight`."""
    weight: float
    overtaken: bool = False
    """Whether that place was not the best before."""


def weigh_scan(
    before: Tracked, scan: Scan, watch: Watch, shoved: bool
) -> tuple[Tracked, Places, Watch]:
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
        return result.belief, result.places, seen.searched(None)
    # A map does not go out of date around a robot that is standing still.
    carried = shoved and result.misses.through > GOOD.through
    charge = result.misses.cost if carried else watch.charge(result.misses, found.misses.cost)
    lead = scan.strength * (charge - found.misses.cost)
    where = found.places.means[found.places.weights.argmax()].tolist()
    rival = watch.rival.followed_by(where[0], where[1], lead)
    doubt = SHOVED_DOUBT if shoved else DOUBT
    odds = doubt * _chance_of_a_place(before) * math.exp(min(rival.lead, 100)) / found.weight
    odds = min(odds, STRONGEST)
    assert isinstance(found.belief, PoseGrid)
    belief = result.belief.joined(found.belief, odds / (1 + odds))
    if odds > 1:
        seen = watch.replaced(found.misses)
    return (
        belief,
        find_places(belief.states, belief.weights, belief.cell),
        seen.searched(rival if lead > 0 else None),
    )


def _judged(before: Tracked, after: Tracked, scan: Scan, watch: Watch) -> _Judged:
    """`after`, which is `before` weighed by the field, with its places weighed anew."""
    states, weights = after.states, after.weights
    places = find_places(states, weights, after.cell)
    if len(places.weights) == 0:
        return _Judged(after, places, Misses(0.0, 0.0), 0.0)
    if len(places.weights) == 1:
        misses = Misses(*scan.misses(places.means)[0].tolist())
        return _Judged(after, places, misses, float(places.weights[0]))

    places, prior = _with_prior(before, states, weights)
    leader, labels = int(prior.argmax()), places.labels
    # Low trust describes the leader's surroundings. Its rivals get the rest of the field's weight.
    trust, rest = np.ones(len(prior)), np.zeros(len(states))
    if watch.trust < 1:
        trust[leader] = watch.trust
        rest = (trust[labels] - watch.trust) * scan.log_likelihood(states)
        places = places.weighted(states, weights * np.exp(rest))
    field = np.log(places.weights + TINY)

    # Give back what the field charged each place, and charge its misses instead.
    judged = np.union1d(np.argsort(-field)[:MOST_JUDGED], [leader])
    shares = scan.misses(places.means[judged])
    costs = shares @ (SHORT, THROUGH)
    if prior[leader] > math.log(0.5):
        ours = judged == leader
        costs[ours] = watch.charge(Misses(*shares[ours][0].tolist()), float(costs[~ours].min()))
    swap = -scan.strength * (trust[judged] * MISS * shares.sum(axis=1) + costs)
    posterior: Array = field + swap.min()
    posterior[judged] = field[judged] + swap
    posterior = prior + _beyond_rounding(posterior - prior, int(posterior.argmax()))

    new = np.exp(posterior - posterior.max())
    new *= weights.sum() / new.sum()
    best = posterior[judged].argmax()
    return _Judged(
        after.reweighted(np.append(posterior - field, -np.inf)[labels] + rest),
        places._replace(weights=new),
        Misses(*shares[best].tolist()),
        float(new.max()),
        bool(judged[best] != leader),
    )


def _with_prior(before: Tracked, states: Array, weights: Array) -> tuple[Places, Array]:
    """The places of weighted states, and the log-probability that `before` gave to each."""
    earlier = before.weights
    places = find_places(
        np.concatenate([states, before.states]),
        np.concatenate([weights, np.zeros(len(earlier))]),
        before.cell,
    )
    tracked = np.bincount(places.labels[len(states) :] + 1, earlier, len(places.weights) + 1)[1:]
    prior = tracked + (before.elsewhere * _chance_of_a_place(before) + TINY)
    return places._replace(labels=places.labels[: len(states)]), np.log(prior)


def _beyond_rounding(gains: Array, best: int) -> Array:
    gains = gains - gains[best]
    result: Array = np.sign(gains) * np.maximum(np.abs(gains) - ROUNDING, 0.0)
    return result


def _chance_of_a_place(belief: Tracked) -> float:
    return min(CELLS_IN_A_PLACE / belief.lattice.everywhere.size, 1.0)
