"""Closing loops: matching the newest keyframe to those of an earlier visit.

Where the path since that visit is short, the graph's guess is good enough for ICP. Otherwise the
last stretch of the path is searched for, in a window that grows with the path. Corridors look
alike, so a place must stand out in the window and be found twice. The closure must then neither
raise the graph's cost by much, nor make the scans along the loop contradict each other.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from bayesfilter._kernels.mapping.correlation import STRIDE, VIEW
from bayesfilter._kernels.mapping.surfels import merge, placed
from bayesfilter.protocols import Array
from bayesfilter.robot.localization.update_gate import separation
from bayesfilter.robot.mapping.consistency import MOST_CONFLICT, Consistency
from bayesfilter.robot.mapping.correlation import APART, unique_fit
from bayesfilter.robot.mapping.occupancy_grid import PosedScan
from bayesfilter.robot.mapping.pose_graph import Constraint, PoseGraph, robust_cost
from bayesfilter.robot.mapping.submaps import Submap
from bayesfilter.robot.models.laser import Laser
from bayesfilter.robot.poses import STILL, Pose, compose, relative

# A submap holds this many keyframes. Older ones belong to an earlier visit.
RECENT = 30
# Keyframes within this many metres of each other may see the same walls.
NEARBY = 4.0
# How far scan matching may drift, in metres and radians, for each metre of path.
DRIFT, TURN_DRIFT = 0.03, 0.0008
# After a path of up to this many metres, ICP needs no search.
SHORT_PATH = 30.0
GUESS_COV = np.diag([0.15, 0.15, 0.05]) ** 2
# ICP has run off to other walls if it ends beyond this squared Mahalanobis distance from its guess.
GATE = 11.3
# The least share of the points that must lie on the earlier visit's walls: of one scan, and of the
# stretch that a search has found, whose older end may not have reached those walls.
LEAST_OVERLAP, LEAST_FOUND = 0.6, 0.35
# One keyframe in this many is matched to an earlier visit.
MATCH_EVERY = 4
# A closure counts as a path of this many metres.
CLOSURE_PATH = 1.0
# Besides at each loop, the graph is optimized when it has grown by this factor.
GROWTH = 1.2
# A search is made once in this many keyframes, and reaches at most this many metres.
SEARCH_EVERY = 8
WIDEST = 25.0
# Headings within this many radians are the same.
SAME_HEADING = 0.06
# The most by which a closure may raise the graph's sum of squared Mahalanobis distances.
MOST_ADDED_COST = 100.0
# A closure that is found only once must lower the conflicts between scans by this much.
LEAST_MENDED = 0.05
# To check for a fold, beams are taken to start at the robot's base.
FROM_THE_BASE = Laser(None, 0.0, 0.0)([])


class LoopCloser:
    """Keyframes' surfaces, and the pose graph that ties the keyframes together."""

    def __init__(self) -> None:
        self.graph = PoseGraph()
        self.tracked: list[Pose] = []
        """Each keyframe's pose by scan matching alone, which no closure changes."""
        self.surfels: list[Array] = []
        """What each keyframe saw, placed at its tracked pose."""
        self.loops = 0
        """How many loops a search has closed."""
        self._links: list[tuple[int, int, float]] = []
        """The two nodes of each constraint, and the length of path that it stands for."""
        self._paths = np.empty(0)
        """The length of a path through the graph, from the newest keyframe to each."""
        self._travel = np.empty(0)
        """The same along the robot's own path."""
        self._unconfirmed: Constraint | None = None
        """The last closure that a search found, until another search finds it too."""
        self._optimized = 0
        """How many keyframes there were when the graph was last optimized."""

    def add(self, pose: Pose, surfels: Array, information: Array) -> None:
        """Add a keyframe at a tracked pose, with the information of the step to it."""
        graph = self.graph
        node = len(self.tracked)
        length = 0.0
        if node:
            step = relative(self.tracked[-1], pose)
            length = separation(STILL, step) + 1e-3  # A sparse matrix would lose a length of 0.
            graph.add(compose(graph.pose(node - 1), step))
            graph.relate(node - 1, node, step, information)
            self._links.append((node - 1, node, length))
        else:
            graph.add(pose)
        self.tracked.append(pose)
        self.surfels.append(placed(surfels, pose))
        self._paths = np.append(self._paths + length, 0.0)
        self._travel = np.append(self._travel + length, 0.0)
        if node > RECENT and len(surfels):
            self._revisit(node, surfels)

    def submap(self, first: int, end: int) -> Submap:
        """Of the keyframes from `first` up to `end`, at their tracked poses."""
        return Submap(self.surfels[max(first, 0) : end])

    def optimize(self, tolerance: float = 0.05) -> Array:
        """`PoseGraph.optimize`, by default only well enough to guess from."""
        self._optimized = len(self.tracked)
        return self.graph.optimize(tolerance=tolerance)

    def close_last_loop(self) -> None:
        """Close a loop at the run's very end, where it cannot be found twice.

        Instead it must mend scans that contradict each other.
        """
        node = len(self.tracked) - 1
        for stretch in (RECENT, SEARCH_EVERY, 1) if node > RECENT else ():
            closure = self._search(node, stretch)
            if closure and self._try_closure(closure, LEAST_MENDED):
                self._link(closure)
                self.loops += 1

    def _distances(self, node: int) -> Array:
        """How far each keyframe of an earlier visit is from `node`."""
        earlier = self.graph.poses[: node - RECENT]
        x, y, _ = self.graph.pose(node)
        return np.asarray(np.sqrt((earlier[:, 0] - x) ** 2 + (earlier[:, 1] - y) ** 2))

    def _revisit(self, node: int, surfels: Array) -> None:
        """Tie the newest keyframe to an earlier visit, if there was one."""
        distances = self._distances(node)
        if node % SEARCH_EVERY == 0:
            closure = self._search(node, RECENT)
            if closure and self._is_confirmed(closure) and self._try_closure(closure):
                self._link(closure)
                self.loops += 1
                return
        near = np.flatnonzero((distances < NEARBY) & (self._paths[: len(distances)] < SHORT_PATH))
        if len(near) and node % MATCH_EVERY == 0:
            turns = self.graph.poses[near, 2] - self.graph.poses[node, 2]
            # The first visit is preferred, so that later ones do not drift away from it together.
            costs = distances[near] + 1 - np.cos(turns) + near / node
            self._match_nearby(node, int(near[costs.argmin()]), surfels)

    def _nearest_candidate(self, node: int) -> int | None:
        """The nearest keyframe with which `node` may close a loop."""
        distances = self._distances(node)
        # Between calls, `_paths` is only an upper bound, which is enough to rule a loop out.
        if not self._may_close_loop(distances).any():
            return None
        starts, ends, lengths = zip(*self._links, strict=True)
        links = sparse.csr_matrix((lengths, (starts, ends)), shape=(node + 1, node + 1))
        self._paths = dijkstra(links, directed=False, indices=[node])[0]
        candidates = np.flatnonzero(self._may_close_loop(distances))
        return int(candidates[distances[candidates].argmin()]) if len(candidates) else None

    def _may_close_loop(self, distances: Array) -> NDArray[np.bool_]:
        """Which keyframes are near, allowing for drift, though only a long path leads to them."""
        paths = self._paths[: len(distances)]
        reach = NEARBY + np.minimum(DRIFT * paths, WIDEST)
        return np.asarray((distances < reach) & (paths > np.maximum(SHORT_PATH, 3 * distances)))

    def _guess(self, node: int, earlier: int) -> Pose:
        """Where the graph has `node`, in the frame of the tracked poses around `earlier`."""
        step = relative(self.graph.pose(earlier), self.graph.pose(node))
        return compose(self.tracked[earlier], step)

    def _match_nearby(self, node: int, earlier: int, surfels: Array) -> None:
        """Tie a keyframe to an earlier one that it is known to be near."""
        submap = self.submap(earlier - RECENT // 2, min(earlier + RECENT // 2, node - RECENT))
        guess = self._guess(node, earlier)
        match = submap.match(surfels, guess, GUESS_COV)
        surprise = np.square(relative(guess, match.pose)) @ (1 / GUESS_COV.diagonal())
        if match.overlap < LEAST_OVERLAP or surprise > GATE:
            return
        step = relative(self.tracked[earlier], match.pose)
        self._link(Constraint(earlier, node, step, match.information))
        if node > GROWTH * self._optimized:
            self.optimize()

    def _link(self, closure: Constraint) -> None:
        """Add a closure, and move the newest keyframe to meet it until the graph is optimized."""
        self.graph.constraints.append(closure._replace(robust=True))
        self.graph.poses[closure.end] = self._implied(closure)
        self._links.append((closure.start, closure.end, CLOSURE_PATH))
        onward = np.abs(self._travel - self._travel[closure.start])
        self._paths = np.minimum(self._paths, CLOSURE_PATH + onward)

    def _search(self, node: int, stretch: int) -> Constraint | None:
        """Where the last `stretch` keyframes fit an earlier visit, if in one place."""
        earlier = self._nearest_candidate(node)
        if earlier is None:
            return None
        recent = merge(np.concatenate(self.surfels[-stretch:]), STRIDE)[0]
        recent = placed(recent, relative(self.tracked[node], STILL))
        recent = recent[np.hypot(recent[:, 0], recent[:, 1]) < VIEW]
        path = self._paths[earlier]
        reach = min(2 * APART + DRIFT * path, WIDEST)
        span = RECENT + int(2 * reach)
        first = max(earlier - span, 0)
        end = min(earlier + span, node - RECENT)
        submap = self.submap(first, end)
        guess = self._guess(node, earlier)
        walls = placed(submap.surfels, relative(guess, STILL))
        offset = unique_fit(walls, recent, reach, SAME_HEADING + TURN_DRIFT * path)
        if offset is None:
            return None
        match = submap.match(recent, compose(guess, offset), GUESS_COV)
        if match.overlap < LEAST_FOUND:
            return None
        nearest = min(
            range(first, end), key=lambda k: math.dist(self.tracked[k][:2], match.pose[:2])
        )
        step = relative(self.tracked[nearest], match.pose)
        return Constraint(nearest, node, step, match.information)

    def _implied(self, closure: Constraint) -> Pose:
        """Where a closure puts the newest keyframe."""
        since = relative(self.tracked[closure.end], self.tracked[-1])
        return compose(compose(self.graph.pose(closure.start), closure.step), since)

    def _is_confirmed(self, closure: Constraint) -> bool:
        """Whether the last search that found anything found the same."""
        other, self._unconfirmed = self._unconfirmed, closure
        if other is None or closure.end - other.end > 2 * RECENT:
            return False
        confirmed = _same_place(self._implied(other), self._implied(closure))
        self._unconfirmed = None if confirmed else closure
        return confirmed

    def _try_closure(self, closure: Constraint, least_mended: float = -math.inf) -> bool:
        """Optimize the graph with a closure. If that does harm, undo it and return False.

        Somewhere along the loop, the conflicts between scans must fall by `least_mended`.
        """
        graph = self.graph
        if _same_place(graph.pose(closure.end), self._implied(closure)):
            return True
        cost = robust_cost(self.optimize())
        poses = graph.poses.copy()
        before = self._conflicts(closure)
        graph.constraints.append(closure)
        added_cost = robust_cost(self.optimize()) - cost
        graph.constraints.pop()
        change = self._conflicts(closure) - before
        is_folded = change.max() > MOST_CONFLICT
        if added_cost > MOST_ADDED_COST or is_folded or -change.min() < least_mended:
            graph.poses[:] = poses
            return False
        return True

    def _conflicts(self, closure: Constraint) -> Array:
        """`Consistency.conflicts` of the keyframes along a loop, at the graph's poses."""
        scans = []
        for node in range(max(closure.start - RECENT, 0), closure.end + 1):
            points = placed(self.surfels[node], relative(self.tracked[node], STILL))[:, :2]
            scans.append(PosedScan(FROM_THE_BASE, self.graph.pose(node), points))
        return Consistency(scans).conflicts()


def _same_place(a: Pose, b: Pose) -> bool:
    ahead, left, turn = relative(a, b)
    return math.hypot(ahead, left) < APART / 2 and abs(turn) < SAME_HEADING
