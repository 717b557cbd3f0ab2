"""Looking for places that are not yet hypotheses, a bounded amount of work at a time.

A coarse search proposes candidates. Each is then followed back through the recent keyframes, and
weighed by the same evidence as the hypotheses that were there all along.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.robot.outcomes import Chart
from bayesfilter._kernels.robot.probes import CONTEXT, EMPTY, HIT
from bayesfilter.protocols import Array
from bayesfilter.robot.beliefs.global_search import GlobalSearch, SearchGrid
from bayesfilter.robot.localization.hypotheses import Hypotheses
from bayesfilter.robot.localization.reliability import Model
from bayesfilter.robot.localization.update_gate import Keyframe
from bayesfilter.robot.localization.weighing import Weighing
from bayesfilter.robot.maps.region import Region
from bayesfilter.robot.poses import Pose, relative

# The work of one update, in look-ups of the coarse search.
LOOKUPS = 2.2e8
# The coarse search uses this many hits and points in open space, from this many keyframes, and
# within this many metres. It needs at least FEWEST_HITS.
HITS, CLEAR, RECENT, REACH = 48, 16, 30, 18.0
FEWEST_HITS = 6
MOST_CANDIDATES = 400
# A candidate is dropped when it falls this many nats behind the best.
HOPELESS = 12.0


class Found(NamedTuple):
    """The result of a search, as of its last keyframe. `log_odds` are still without a prior."""

    places: Hypotheses
    unlisted: float
    """An estimate of the odds of the candidates that were too many to weigh, as a share of all."""
    spare: float
    """The share of the last update's work that it left unused."""


class Relocalization(NamedTuple):
    """A search under way, on keyframes that run from the newest to the oldest."""

    keyframes: tuple[Keyframe, ...]
    coarse: GlobalSearch
    overflowed: bool = False
    done: int = 0
    """How many keyframes have been weighed."""
    weighing: Weighing | None = None
    """The candidates at the next keyframe. None during the coarse search."""
    matched: Hypotheses | None = None
    """All the candidates, as the newest keyframe left them."""
    ranks: NDArray[np.intp] | None = None
    """The indices in `matched` of those that survive."""

    @classmethod
    def start(
        cls, grid: SearchGrid, region: Region | None, keyframes: Sequence[Keyframe]
    ) -> "Relocalization | None":
        """From keyframes in the order of time. None if they show too little."""
        newest_first = tuple(reversed(keyframes))
        hits, clear = _query(newest_first[:RECENT])
        if len(hits) < FEWEST_HITS:
            return None
        return cls(newest_first, GlobalSearch.start(grid, region, hits, clear))

    def advanced(self, chart: Chart, model: Model, budget: float = 1.0) -> "Relocalization | Found":
        """After some work: the share `budget` of what one update may do."""
        search = self
        while budget > 0:
            weighing = search.weighing
            if weighing is None:
                search, spent = search._search_coarsely(budget, model)
            elif search.done < len(search.keyframes) and len(weighing.waiting.poses):
                weighing, spent = weighing.advanced(
                    search.keyframes[search.done], chart, model, budget
                )
                search = search._replace(weighing=weighing)
                if places := weighing.result:
                    search = search._step_back(places)
            else:
                return search._result(weighing.waiting, budget)
            budget -= spent
        return search

    @property
    def best_so_far(self) -> Pose | None:
        """The most promising pose yet, at the newest keyframe."""
        if newest := self.matched or (self.weighing.weighed if self.weighing else None):
            poses = newest.poses[[newest.log_odds.argmax()]]
        else:
            poses = self.coarse.grid.lattice.states(self.coarse.keys[:1])
        return tuple(poses[0].tolist()) if len(poses) else None

    def _search_coarsely(self, budget: float, model: Model) -> tuple["Relocalization", float]:
        coarse, lookups = self.coarse.advanced(budget * LOOKUPS)
        if len(coarse.headings):
            return self._replace(coarse=coarse), budget
        poses, overflowed = coarse.peaks(MOST_CANDIDATES)
        cov = np.diag(coarse.grid.lattice.sides**2)
        places = Hypotheses.fresh(poses, cov, np.zeros(len(poses)), model)
        return self._replace(weighing=Weighing(places), overflowed=overflowed), lookups / LOOKUPS

    def _step_back(self, weighed: Hypotheses) -> "Relocalization":
        """Drop the hopeless candidates, and move the others to the keyframe before, if any."""
        kept = weighed.distinct(HOPELESS, MOST_CANDIDATES)
        places = weighed.take(kept)
        done = self.done + 1
        if done < len(self.keyframes):
            later, earlier = self.keyframes[done - 1 : done + 1]
            places = places.predict(relative(later.pose, earlier.pose), later.step_cov)
        return self._replace(
            done=done,
            weighing=Weighing(places),
            matched=self.matched or weighed,
            ranks=kept if self.ranks is None else self.ranks[kept],
        )

    def _result(self, traced: Hypotheses, spare: float) -> Found:
        """`traced` are the survivors at the oldest keyframe."""
        if self.matched is None or self.ranks is None:
            return Found(traced, 0.0, spare)
        unlisted = 0.0
        if self.overflowed:
            # Those left out are taken to be worth twice the half that the coarse search liked less.
            lesser = traced.take(np.flatnonzero(self.ranks >= len(self.matched.poses) / 2))
            ratio = 2 * math.exp(lesser.total() - traced.total())
            unlisted = ratio / (1 + ratio)
        places = self.matched.take(self.ranks)._replace(log_odds=traced.log_odds, fits=traced.fits)
        return Found(places, unlisted, spare)


def _query(keyframes: Sequence[Keyframe]) -> tuple[Array, Array]:
    """Points on walls and points in open space, in the frame of the first keyframe."""
    newest = keyframes[0]
    hits, clear = [_evenly(newest.points, HITS // 3)], []
    for keyframe in keyframes:
        x, y, heading = relative(newest.pose, keyframe.pose)
        cos, sin = math.cos(heading), math.sin(heading)
        probes = keyframe.probes[keyframe.probes[:, 3] != CONTEXT]
        rays = probes[:, :2] @ np.array([[cos, sin], [-sin, cos]])
        hits.append(rays[probes[:, 2] == HIT] + (x, y))
        clear.append(0.6 * rays[probes[:, 2] == HIT][::3] + (x, y))
        clear.append(rays[probes[:, 2] == EMPTY] + (x, y))
    if sum(map(len, hits)) < HITS:
        hits[0] = _evenly(newest.points, HITS - sum(map(len, hits[1:])))
    return _evenly(np.concatenate(hits), HITS), _evenly(np.concatenate(clear), CLEAR)


def _evenly(points: Array, count: int) -> Array:
    """At most `count` of the points within `REACH`, from all through the list."""
    points = points[np.hypot(points[:, 0], points[:, 1]) < REACH]
    if len(points) <= count:
        return points
    return points.take(np.linspace(0, len(points) - 1, count).astype(int), axis=0)
