"""Looking for places that are not yet hypotheses, a bounded amount of work at a time.

A coarse search proposes candidates. Each is then followed back through the recent keyframes, and
weighed by the same evidence as the hypotheses that were there all along.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from bayesfilter._kernels.robot.outcomes import Chart
from bayesfilter._kernels.robot.probes import CONTEXT, EMPTY, HIT
from bayesfilter.protocols import Array
from bayesfilter.robot.beliefs.global_search import GlobalSearch, SearchGrid
from bayesfilter.robot.localization.hypotheses import FEW_POINTS, Hypotheses
from bayesfilter.robot.localization.reliability import Model
from bayesfilter.robot.localization.update_gate import Keyframe
from bayesfilter.robot.maps.region import Region
from bayesfilter.robot.poses import Pose, relative

# The work of one update: this many look-ups of the coarse search, or this many points weighed.
LOOKUPS = 2.6e8
WEIGHINGS = 36_000
# A probe counts as one such point, or as one for each this many metres of a longer ray.
LONG_RAY = 4.0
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


class Relocalization(NamedTuple):
    """A search under way, on keyframes that run from the newest to the oldest."""

    keyframes: tuple[Keyframe, ...]
    coarse: GlobalSearch
    waiting: Array | None = None
    """The candidates (N, 3) that have not been matched to the newest keyframe yet."""
    overflowed: bool = False
    matched: Hypotheses | None = None
    """The others, at the newest keyframe."""
    traced: Hypotheses | None = None
    """Those of them that survive, at the oldest keyframe that has been weighed."""
    ranks: NDArray[np.intp] | None = None
    """The indices in `matched` of those."""
    done: int = 0
    """How many keyframes have been weighed."""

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
            if search.waiting is None:
                search, spent = search._search_coarsely(budget)
            elif search.traced is None:
                search, spent = search._match_newest(budget, chart, model)
            elif search.done < len(search.keyframes) and len(search.traced.poses):
                search, spent = search._trace_back(chart, model)
            else:
                return search._result()
            budget -= spent
        return search

    @property
    def best_so_far(self) -> Pose | None:
        """The most promising pose yet, at the newest keyframe."""
        if self.matched and len(self.matched.poses):
            poses = self.matched.poses[[self.matched.log_odds.argmax()]]
        else:
            poses = self.coarse.grid.lattice.states(self.coarse.keys[:1])
        return tuple(poses[0].tolist()) if len(poses) else None

    def _search_coarsely(self, budget: float) -> tuple["Relocalization", float]:
        coarse, lookups = self.coarse.advanced(budget * LOOKUPS)
        if len(coarse.headings):
            return self._replace(coarse=coarse), budget
        poses, overflowed = coarse.peaks(MOST_CANDIDATES)
        return self._replace(waiting=poses, overflowed=overflowed), lookups / LOOKUPS

    def _match_newest(
        self, budget: float, chart: Chart, model: Model
    ) -> tuple["Relocalization", float]:
        assert self.waiting is not None
        keyframe = self.keyframes[0]
        # Batches are large enough that all candidates are matched to the same points.
        count = max(int(budget / _cost(keyframe)), 32)
        now, later = np.split(self.waiting, [count])
        cov = np.diag(self.coarse.grid.lattice.sides**2)
        places = Hypotheses.fresh(now, cov, np.zeros(len(now)), model)
        places = places.innovate(keyframe, chart, model)
        matched = self.matched.joined(places) if self.matched else places
        search = self._replace(waiting=later, matched=matched)
        if not len(later):
            ranks = matched.distinct(HOPELESS, MOST_CANDIDATES)
            search = search._replace(traced=matched.take(ranks), ranks=ranks, done=1)
        return search, len(now) * _cost(keyframe)

    def _trace_back(self, chart: Chart, model: Model) -> tuple["Relocalization", float]:
        assert self.traced is not None and self.ranks is not None
        later, earlier = self.keyframes[self.done - 1 : self.done + 1]
        places = self.traced.predict(relative(later.pose, earlier.pose), later.step_cov)
        places = places.innovate(earlier, chart, model)
        kept = places.distinct(HOPELESS, MOST_CANDIDATES)
        search = self._replace(traced=places.take(kept), ranks=self.ranks[kept], done=self.done + 1)
        return search, (len(places.poses) + 10) * _cost(earlier)

    def _result(self) -> Found:
        assert self.matched is not None and self.traced is not None and self.ranks is not None
        log_odds = self.traced.log_odds
        unlisted = 0.0
        if self.overflowed:
            # Those left out are taken to be worth twice the half that the coarse search liked less.
            lesser = log_odds[self.ranks >= len(self.matched.poses) / 2]
            ratio = 2 * math.exp(logsumexp(lesser) - logsumexp(log_odds)) if len(lesser) else 0.0
            unlisted = ratio / (1 + ratio)
        return Found(
            self.matched.take(self.ranks)._replace(log_odds=log_odds, fits=self.traced.fits),
            unlisted,
        )


def _cost(keyframe: Keyframe) -> float:
    """The share of an update's work that it takes to weigh one candidate by a keyframe."""
    lengths = np.hypot(keyframe.probes[:, 0], keyframe.probes[:, 1])
    return (FEW_POINTS + float(np.maximum(lengths / LONG_RAY, 1).sum())) / WEIGHINGS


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
