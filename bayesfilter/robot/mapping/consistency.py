"""Whether posed scans can all be true of one floor.

Two scans contradict each other where one saw a wall and the other saw through it. People do that
too, so only points that stay put for several scans count as walls. A scan's verdict on a point is
CONFIRMED if it saw a surface there, REFUTED if its beams passed through, and else 0.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.mapping.sightings import CONFIRMED, REFUTED, judge, outline
from bayesfilter.protocols import Array
from bayesfilter.robot.mapping.occupancy_grid import PosedScan

# A point is judged by this many scans before its own, and as many after.
NEIGHBOURS = 6
# It is a wall if this many confirm it, and none refutes it.
CONFIRMATIONS = 3
# One thing that moves, such as a door, fits in a circle of this radius, in metres.
OBJECT_RADIUS = 0.6
# Scans further apart than this in the run belong to different visits.
ONE_VISIT = 30
# Up to OTHERS scans of other visits judge a scan, from within NEARBY metres of it.
OTHERS, NEARBY = 12, 4.0
# This is done for one scan in EVERY, and the counts are summed over a WINDOW of scans.
EVERY, WINDOW = 3, 30
# These are added to counts of wall points, so that a share of only a few points proves nothing.
FEW_WALLS, PRIOR_WALLS = 5, 25
# Doors and furniture that move between visits cause fewer conflicts than this. A false loop
# closure, which folds one part of the map on to another, causes more.
MOST_CONFLICT = 0.25

Mask = NDArray[np.bool_]
Verdicts = NDArray[np.int8]


class Consistency:
    """Measures of how one laser's scans, in the order of the run, contradict each other."""

    def __init__(self, scans: Sequence[PosedScan]) -> None:
        beams, samples = zip(*(outline(scan.rays) for scan in scans), strict=True)
        self._lasers = np.array([scan.rays[0] for scan in scans])
        self._beams = np.concatenate(
            # Beams come nearly in order, which the stable sort makes use of.
            [each.take(each[:, 0].argsort(kind="stable"), axis=0) for each in beams]
        )
        self._starts = np.cumsum([0, *map(len, beams)])
        self._numbers = np.arange(len(scans))
        self._points = np.concatenate(samples)
        self._owners = np.repeat(self._numbers, [len(each) for each in samples])
        """The number of the scan that each of `_points` is from."""
        steps = np.arange(1, NEIGHBOURS + 1)[:, None]
        self._before = self._judge(self._numbers - steps)
        self._after = self._judge(self._numbers + steps)
        self._wall_before = _are_walls(self._before)
        self._wall_after = _are_walls(self._after)

    def agreement(self) -> float:
        """The share of confirmations, among the verdicts of the scans just before and after."""
        verdicts = np.concatenate([self._before, self._after])
        return float(np.sum(verdicts == CONFIRMED) + 1) / (np.count_nonzero(verdicts) + 1)

    def overlaps(self) -> Array:
        """For each scan but the first, the share of walls seen on both sides of the step to it."""
        shares = []
        for walls, others in (self._wall_before, self._after), (self._wall_after, self._before):
            shared = walls & (others == CONFIRMED).any(axis=0)
            shares.append((self._count(shared) + FEW_WALLS) / (self._count(walls) + FEW_WALLS))
        return np.asarray((shares[0][:-1] + shares[1][1:]) / 2)

    def breaks(self, moving_objects: NDArray[np.int64]) -> Array:
        """For each scan but the first, the share of walls that have just come or gone for good.

        The largest clusters of such points are left out, as many as the step has `moving_objects`.
        """
        went = self._wall_before & _are_free(self._after)
        changed = went | (self._wall_after & _are_free(self._before))
        judged = self._count(self._wall_after & _are_judged(self._before))
        judged[1:] += self._count(self._wall_before & _are_judged(self._after))[:-1]
        points, at = self._points[changed], (self._owners + went)[changed]
        counts = np.zeros(len(judged))
        for scan in np.flatnonzero(np.bincount(at) > 1):
            own = points[at == scan]
            together = np.linalg.norm(own[:, None] - own, axis=2) < OBJECT_RADIUS
            left = np.ones(len(own), bool)
            for _ in range(moving_objects[scan - 1]):
                left &= ~together[together[:, left].sum(axis=1).argmax()]
            counts[scan] = left.sum()
        return np.asarray(counts / (judged + PRIOR_WALLS))[1:]

    def conflicts(self) -> Array:
        """For each scan, the share of the walls seen about then that other visits saw through."""
        witnesses = np.full((OTHERS, len(self._numbers)), -1)
        x, y = self._lasers.T.copy()
        for scan in self._numbers[::EVERY]:
            near = np.flatnonzero((x - x[scan]) ** 2 + (y - y[scan]) ** 2 < NEARBY**2)
            others = near[abs(near - scan) > ONE_VISIT]
            others = others[:: len(others) // OTHERS + 1]
            witnesses[: len(others), scan] = others
        verdicts = self._judge(witnesses)
        walls = _are_walls(np.concatenate([self._before, self._after]))
        judged = walls & _are_judged(verdicts)
        refuted = judged & (verdicts.sum(axis=0) < 0)
        wrong = _windowed_sum(self._count(refuted))
        total = _windowed_sum(self._count(judged))
        return np.asarray(wrong / (total + FEW_WALLS * WINDOW))

    def _judge(self, witnesses: NDArray[np.int64]) -> Verdicts:
        """[w, point]: the verdict of scan `witnesses[w, s]` on each point of each scan s."""
        return judge(self._points, self._owners, witnesses, self._lasers, self._beams, self._starts)

    def _count(self, points: Mask) -> Array:
        """How many of some points each scan has."""
        return np.bincount(self._owners[points], minlength=len(self._numbers)).astype(float)


def _windowed_sum(counts: Array) -> Array:
    """The sum of the counts around each scan."""
    return np.convolve(counts, np.ones(WINDOW))[WINDOW // 2 :][: len(counts)]


def _are_walls(verdicts: Verdicts) -> Mask:
    confirmed = np.sum(verdicts == CONFIRMED, axis=0) >= CONFIRMATIONS
    return np.asarray(confirmed & (verdicts != REFUTED).all(axis=0))


def _are_judged(verdicts: Verdicts) -> Mask:
    return np.asarray(np.count_nonzero(verdicts, axis=0) >= 2)


def _are_free(verdicts: Verdicts) -> Mask:
    return np.asarray(_are_judged(verdicts) & (verdicts != CONFIRMED).all(axis=0))
