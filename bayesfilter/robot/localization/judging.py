"""Weighing places against each other by what the likelihood field cannot see.

The field charges every miss alike, and knows nothing of what lies between the laser and a beam's
end. Casting rays tells more but costs more, so it is done once for each place, not for each cell.
"""

import math
from typing import Generic, TypeVar

import numpy as np
from typing_extensions import NamedTuple

from bayesfilter.protocols import Array
from bayesfilter.robot.beliefs.modes import Modes, find_modes
from bayesfilter.robot.beliefs.pose_belief import PoseBelief
from bayesfilter.robot.localization.misses import COSTS, Misses, beyond_rounding
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.models.likelihood_field import MISS

Kind = TypeVar("Kind", bound=PoseBelief)

# A place that a sweep finds had about this many cells' worth of elsewhere's probability.
CELLS_IN_A_PLACE = 8
# Lighter places than the heaviest this many are charged as much as the worst of those.
MOST_JUDGED = 200
TINY = 1e-300


class Judged(NamedTuple, Generic[Kind]):
    """A belief after a scan. The last four are of its best place."""

    belief: Kind
    places: Modes
    misses: Misses
    weight: float
    log_prior: float = 0.0
    overtaken: bool = False
    """Whether another was the best before."""


def judged(before: PoseBelief, after: Kind, scan: Scan, most: float = math.inf) -> Judged[Kind]:
    """`after`, which is `before` weighed by the field, with its places weighed anew.

    The misses of the place that was best cost it no more than `most`.
    """
    states, weights = after.states, after.weights
    places = find_modes(states, weights, after.cell)
    if len(places.weights) == 0:
        return Judged(after, places, Misses(0.0, 0.0), 0.0)
    if len(places.weights) == 1:
        misses = Misses(*scan.misses(places.means)[0].tolist())
        log_prior = math.log(1 - before.elsewhere + _unlisted(before))
        return Judged(after, places, misses, float(places.weights[0]), log_prior)
    places, prior = _with_prior(before, states, weights)
    leader, field = int(prior.argmax()), np.log(places.weights + TINY)

    # Give back what the field charged each place, and charge its misses instead.
    cast = np.union1d(np.argsort(-field)[:MOST_JUDGED], [leader])
    shares = scan.misses(places.means[cast])
    costs = np.minimum(shares @ COSTS, np.where(cast == leader, most, np.inf))
    swap = -scan.strength * (MISS * shares.sum(axis=1) + costs)
    posterior: Array = field + swap.min()
    posterior[cast] = field[cast] + swap
    gains = posterior - prior
    posterior = prior + beyond_rounding(gains - gains[posterior.argmax()])
    new = np.exp(posterior - posterior.max())
    new *= weights.sum() / new.sum()
    best = posterior[cast].argmax()
    return Judged(
        after.reweighted(np.append(posterior - field, -np.inf)[places.labels]),
        places._replace(weights=new),
        Misses(*shares[best].tolist()),
        float(new.max()),
        float(prior[cast[best]]),
        bool(cast[best] != leader),
    )


def _with_prior(before: PoseBelief, states: Array, weights: Array) -> tuple[Modes, Array]:
    """The places of weighted states, and the log-probability that `before` gave to each."""
    earlier = before.weights
    places = find_modes(
        np.concatenate([states, before.states]),
        np.concatenate([weights, np.zeros(len(earlier))]),
        before.cell,
    )
    tracked = np.bincount(places.labels[len(states) :] + 1, earlier, len(places.weights) + 1)[1:]
    return places._replace(labels=places.labels[: len(states)]), np.log(tracked + _unlisted(before))


def _unlisted(belief: PoseBelief) -> float:
    """The probability of a place that is not being tracked."""
    return belief.elsewhere * min(CELLS_IN_A_PLACE / belief.lattice.everywhere.size, 1.0) + TINY
