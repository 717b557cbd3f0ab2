"""Closing loops: matching the newest keyframe to those of an earlier visit.

Where the path since that visit is short, the graph's guess is good enough for ICP. Otherwise the
last stretch of the path is searched for, in a window that grows with the path. Corridors look
alike, so a place must stand out in the window, be found twice, and not strain the graph.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from bayesfilter._kernels.compiling import REORDER, kernel
from bayesfilter.protocols import Array
from bayesfilter.robot.mapping.pose_graph import PoseGraph
from bayesfilter.robot.mapping.submaps import Submap, merge, placed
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
# The least share of the points that must lie on the earlier visit's walls.
LEAST_OVERLAP = 0.5
# A search is made once in this many keyframes, and reaches at most this many metres.
SEARCH_EVERY = 8
WIDEST = 25.0
# The steps of a search, in metres and radians, and the directions of walls that it tells apart.
STRIDE, TURN = 0.25, 0.02
FACINGS = 8
# A search uses the points within this many metres of the robot.
VIEW = 15.0
# Poses this many metres apart are different places. The second best must score below this share.
APART = 1.0
RIVAL = 0.88
# The most by which a closure may raise the graph's sum of squared Mahalanobis distances.
MOST_STRAIN = 100.0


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
        self._candidate: tuple[int, Pose] | None = None
        """The last search's keyframe, and where it was found to be."""
        self._optimized = 0

    def add(self, pose: Pose, surfels: Array, information: Array) -> None:
        """Add a keyframe at a tracked pose, with the information of the step to it."""
        graph = self.graph
        node = len(self.tracked)
        length = 0.0
        if node:
            step = relative(self.tracked[-1], pose)
            length = math.hypot(step[0], step[1]) + 0.5 * abs(step[2]) + 1e-3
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
        self._optimized = len(self.tracked)
        return self.graph.optimize(tolerance=tolerance)

    def _gaps(self, node: int) -> Array:
        """How far the view of each keyframe of an earlier visit is from that of `node`."""
        earlier = self.graph.poses[: node - RECENT]
        x, y, _ = self.graph.pose(node)
        return np.asarray(np.sqrt((earlier[:, 0] - x) ** 2 + (earlier[:, 1] - y) ** 2))

    def _revisit(self, node: int, surfels: Array) -> None:
        gaps = self._gaps(node)
        if node % SEARCH_EVERY == 0:
            paths = self._paths[: len(gaps)]
            if self._unlinked(gaps, paths).any():
                starts, ends, lengths = zip(*self._links, strict=True)
                links = sparse.csr_matrix((lengths, (starts, ends)), shape=(node + 1, node + 1))
                self._paths = dijkstra(links, directed=False, indices=node)
            unlinked = self._unlinked(gaps, self._paths[: len(gaps)])
            nearest = int(np.where(unlinked, gaps, np.inf).argmin())
            if unlinked[nearest] and self._search(node, nearest):
                return
        near = np.flatnonzero((gaps < NEARBY) & (self._paths[: len(gaps)] < SHORT_PATH))
        if len(near):
            turns = self.graph.poses[near, 2] - self.graph.poses[node, 2]
            # The first visit is preferred, so that later ones do not drift away from it together.
            costs = gaps[near] + 1 - np.cos(turns) + near / node
            self._follow(node, int(near[costs.argmin()]), surfels)

    def _unlinked(self, gaps: Array, paths: Array) -> NDArray[np.bool_]:
        """Which keyframes may be near, though only a long path leads to them."""
        reach = NEARBY + np.minimum(DRIFT * paths, WIDEST)
        return np.asarray((gaps < reach) & (paths > np.maximum(SHORT_PATH, 3 * gaps)))

    def _guess(self, node: int, earlier: int) -> Pose:
        """Where the graph has `node`, in the frame of the tracked poses around `earlier`."""
        step = relative(self.graph.pose(earlier), self.graph.pose(node))
        return compose(self.tracked[earlier], step)

    def _follow(self, node: int, earlier: int, surfels: Array) -> None:
        """Tie a keyframe to an earlier one that it is known to be near."""
        submap = self.submap(earlier - RECENT // 2, min(earlier + RECENT // 2, node - RECENT))
        match = submap.match(surfels, self._guess(node, earlier), GUESS_COV)
        if match.overlap < LEAST_OVERLAP:
            return
        step = relative(self.tracked[earlier], match.pose)
        self.graph.relate(earlier, node, step, match.information, robust=True)
        self._link(earlier, node, step)
        if node > 1.2 * self._optimized:
            self.optimize()

    def _link(self, earlier: int, node: int, step: Pose) -> None:
        self.graph.poses[node] = compose(self.graph.pose(earlier), step)
        self._links.append((earlier, node, 1.0))
        onward = self._travel - self._travel[earlier]
        self._paths = np.minimum(self._paths, 1.0 + np.abs(onward))

    def _search(self, node: int, earlier: int) -> bool:
        """Look for the last stretch of the path around an earlier keyframe, and close the loop."""
        graph = self.graph
        path = self._paths[earlier]
        recent = np.concatenate(self.surfels[-RECENT:])
        recent = placed(merge(recent, STRIDE)[0], relative(self.tracked[node], STILL))
        recent = recent[np.hypot(recent[:, 0], recent[:, 1]) < VIEW]
        reach = min(APART + 1 + DRIFT * path, WIDEST)
        span = RECENT + int(2 * reach)
        first = max(earlier - span, 0)
        submap = self.submap(first, min(earlier + span, node - RECENT))
        guess = self._guess(node, earlier)
        walls = placed(submap.surfels, relative(guess, STILL))
        offset, score, rival = best_offset(walls, recent, reach, 0.06 + TURN_DRIFT * path)
        match = submap.match(recent, compose(guess, offset), GUESS_COV)
        if match.overlap < 0.35 or rival > RIVAL * score:
            return False
        around = np.array(self.tracked[first : min(earlier + span, node - RECENT)])
        earlier = first + int(np.hypot(*(around[:, :2] - match.pose[:2]).T).argmin())
        step = relative(self.tracked[earlier], match.pose)
        found = compose(graph.pose(earlier), step)
        candidate, self._candidate = self._candidate, (node, found)
        if candidate is None or node - candidate[0] > 2 * RECENT:
            return False
        expected = compose(candidate[1], relative(self.tracked[candidate[0]], self.tracked[node]))
        ahead, left, turn = relative(expected, found)
        if math.hypot(ahead, left) > APART / 2 or abs(turn) > 0.06:
            return False
        self._candidate = None
        small = math.hypot(offset[0], offset[1]) < APART / 2
        if not small:
            strain = robust_cost(self.optimize())
            before = graph.poses.copy()
            graph.relate(earlier, node, step, match.information)
            strain = robust_cost(self.optimize()) - strain
            graph.constraints.pop()
            if strain > MOST_STRAIN:
                graph.poses[:] = before
                return False
        graph.relate(earlier, node, step, match.information, robust=True)
        self._link(earlier, node, step)
        self.loops += 1
        return True


def robust_cost(distances: Array) -> float:
    return float(9 * np.log1p(distances / 9).sum())


def best_offset(
    walls: Array, surfels: Array, reach: float, turn: float
) -> tuple[Pose, float, float]:
    """The pose near the origin that puts most `surfels` on `walls` (Olson, 2009).

    Also returns its score, from 0 to 1, and that of the best pose that is somewhere else.
    """
    steps = math.ceil(min(turn, math.pi) / TURN)
    headings = TURN * np.arange(-steps, steps + 1)
    cells = math.ceil(reach / STRIDE)
    scores = _correlate(walls, surfels, cells, headings)
    by_place = scores.max(axis=0) / (8 * max(len(surfels), 1))
    row, column = np.unravel_index(by_place.argmax(), by_place.shape)
    rows, columns = np.indices(by_place.shape)
    elsewhere = np.hypot(rows - row, columns - column) * STRIDE >= APART
    heading = headings[scores[:, row, column].argmax()]
    offset = float((column - cells) * STRIDE), float((row - cells) * STRIDE), float(heading)
    return offset, by_place[row, column], by_place[elsewhere].max()


@kernel(fastmath=REORDER)
def _correlate(walls: Array, surfels: Array, cells: int, headings: Array) -> NDArray[np.uint16]:
    """Scores [heading, y, x] of shifts up to `cells` each way. A point on a wall scores 8."""
    middle = cells + math.ceil(VIEW / STRIDE) + 2
    image = np.zeros((FACINGS, 2 * middle, 2 * middle), np.uint8)
    for s in range(len(walls)):
        x, y = walls[s, 0] / STRIDE + middle, walls[s, 1] / STRIDE + middle
        if not (1 <= x < 2 * middle - 1 and 1 <= y < 2 * middle - 1):
            continue
        facing = math.floor(math.atan2(walls[s, 3], walls[s, 2]) * FACINGS / math.tau)
        for row in range(int(y) - 1, int(y) + 2):
            for column in range(int(x) - 1, int(x) + 2):
                score = int(max(8.9 - 4 * ((column + 0.5 - x) ** 2 + (row + 0.5 - y) ** 2), 0))
                for layer in (facing % FACINGS, (facing + 1) % FACINGS):
                    image[layer, row, column] = max(image[layer, row, column], score)
    side = 2 * cells + 1
    scores = np.zeros((len(headings), side, side), np.uint16)
    for h in range(len(headings)):
        points = placed(surfels, (0.0, 0.0, headings[h]))
        for p in range(len(points)):
            layer = round(math.atan2(points[p, 3], points[p, 2]) * FACINGS / math.tau) % FACINGS
            left = int(points[p, 0] / STRIDE + middle) - cells
            bottom = int(points[p, 1] / STRIDE + middle) - cells
            for row in range(side):
                source, target = image[layer, bottom + row, left:], scores[h, row]
                for column in range(side):
                    target[column] += source[column]
    return scores
