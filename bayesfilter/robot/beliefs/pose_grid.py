"""Markov localization with selective updates (Fox, Burgard and Thrun, 1999)."""

import math
from typing import Any

import numpy as np
from typing_extensions import Self

from bayesfilter._checks import roles
from bayesfilter._kernels.robot import cells
from bayesfilter._kernels.robot.cells import Keys
from bayesfilter.protocols import Array, Reading
from bayesfilter.robot.beliefs.lattice import CENTRED, MOST, Lattice, heaviest
from bayesfilter.robot.beliefs.pose_belief import PoseBelief
from bayesfilter.robot.beliefs.rounding import Rounded
from bayesfilter.robot.beliefs.seen import Seen, discounted
from bayesfilter.robot.beliefs.unlisted import Elsewhere
from bayesfilter.robot.maps.occupancy import OccupancyMap
from bayesfilter.robot.maps.region import Region
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.models.odometry import OdometryStep
from bayesfilter.robot.poses import Pose

# A cell is forgotten below this share of the heaviest cell's probability.
NEGLIGIBLE = 1e-9
# A Gaussian falls between the centres if (side / deviation)² is above this along some axis.
NEEDLE = 16.0
NO_KEYS = np.empty(0, np.int64)


class PoseGrid(PoseBelief):
    """A belief over every (x, y, heading) of a building.

    It lists the cells that matter (`states`, `weights`) and keeps one number, `elsewhere`, for all
    the rest. Start from `uniform` or `from_belief`.
    """

    __slots__ = ("_keys", "_offset", "_seen", "_shares")

    def __init__(
        self,
        keys: Keys,
        shares: Array,
        offset: Pose,
        rest: Elsewhere,
        log_evidence: float,
        seen: Seen | None = None,
    ) -> None:
        self._keys, self._shares, self._offset = keys, shares, offset
        self._rest, self._log_evidence = rest, log_evidence
        # None until the first scan.
        self._seen = seen

    @classmethod
    def uniform(
        cls,
        floor: OccupancyMap,
        region: Region | None = None,
        cell: float = 0.1,
        headings: int = 120,
    ) -> Self:
        """Anywhere on the free floor, or in `region`, with cells of `cell` metres."""
        return cls.over(Lattice(floor, cell, headings), region)

    @classmethod
    def over(cls, lattice: Lattice, region: Region | None) -> Self:
        """`uniform`, on a lattice that is already prepared."""
        if not (region is None or isinstance(region, Region)):
            raise ValueError(f"region must be a Region, but is {region!r}")
        if region is not None and lattice.area(region).size == 0:
            raise ValueError(
                "the robot cannot start where given: the map has no free floor at x from"
                " {:.2f} to {:.2f} and y from {:.2f} to {:.2f}".format(*region.x, *region.y)
            )
        rest = Elsewhere(lattice, 1.0, region)
        return cls(NO_KEYS, np.empty(0), CENTRED, rest, 0.0)

    @classmethod
    def from_belief(
        cls, belief: Any, floor: OccupancyMap, cell: float = 0.1, headings: int = 120
    ) -> Self:
        """The Gaussian with the `mean` and `cov` of a belief over (x, y, heading)."""
        return cls.near(belief, Lattice(floor, cell, headings))

    @classmethod
    def near(cls, belief: Any, lattice: Lattice) -> Self:
        """`from_belief`, on a lattice that is already prepared."""
        from bayesfilter.models.linear import ComponentSensor

        if np.shape(getattr(belief, "mean", ())) != (3,) or not hasattr(belief, "cov"):
            raise ValueError(f"belief must be over (x, y, heading), but is {belief!r}")
        # A Gaussian narrower than a cell would fall between the centres.
        rounding = lattice.rounding.diagonal()
        cov = belief.cov + np.diag(np.maximum(rounding - belief.cov.diagonal(), 1e-3 * rounding))
        if (np.linalg.inv(cov).diagonal() * lattice.sides**2).max() > NEEDLE:
            # So would one that is narrow along a diagonal.
            cov = cov + lattice.rounding
        region = Region.around(belief.mean, cov, 5.0)
        density = ComponentSensor((0, 1, 2), cov, angles=(2,))(belief.mean)
        # The density is taken at the centres, and so rounded to cells of no size.
        result = cls.over(lattice, region).innovate(Rounded([density], np.zeros(3)))
        result._log_evidence = belief.log_evidence
        return result

    @classmethod
    def from_samples(
        cls, poses: Array, weights: Array, rest: Elsewhere, log_evidence: float
    ) -> Self:
        """The histogram of weighted poses (N, 3), beside the probability in `rest`."""
        keys, shares = _merged(rest.lattice.keys(poses), weights, NO_KEYS, np.empty(0))
        return cls(keys, shares, CENTRED, rest, log_evidence)

    def predict(self, move: OdometryStep, /) -> Self:
        """Shift each heading's cells along that heading and blur, one axis at a time."""
        roles.require_move(self, move, "stds")
        keys, shares, offset, lost = self._keys, self._shares, self._offset, 0.0
        lattice = self._rest.lattice
        if not cells.can_follow(move.step, move.stds, lattice.cell):
            keys, shares = keys[:0], shares[:0]
        if len(keys):
            motion, offset = cells.plan_move(
                keys, shares, offset, move.step, move.stds, lattice.cell, lattice.headings
            )
            for axis in cells.AXES:
                keys, shares = cells.spread(keys, shares, axis, motion)
                if len(keys) > MOST:
                    before = shares.sum()
                    keys, shares, _ = heaviest(keys, shares, 0.0)
                    lost += before - shares.sum()
            shares /= shares.sum()
        rest = self._rest.moved(move.step, lost if len(keys) else 1.0)
        seen = self._seen and self._seen.moved(move.step)
        return type(self)(keys, shares, offset, rest, self._log_evidence, seen)

    def _weighed(self, reading: Reading) -> Self:
        seen = self._seen
        new = 1.0
        if isinstance(reading, Scan):
            seen, new = (seen or Seen()).with_scan(reading)
        keys, shares, tracked = self._listed(reading, new)
        rest, kept, found, evidence = self._rest.weighed(reading, tracked, self._offset)
        if found is not None:
            keys, shares = _merged(keys, kept * shares, found.keys, found.weights)
        return type(self)(keys, shares, self._offset, rest, self._log_evidence + evidence, seen)

    def _listed(self, reading: Reading, new: float) -> tuple[Keys, Array, float]:
        """The listed cells after a reading, of which the share `new` has not been seen before."""
        if not len(self._keys):
            return self._keys, self._shares, -math.inf
        scores = self.lattice.score(reading, self._keys, self._offset)
        if new < 1:
            scores = discounted(scores, self.states, self._shares, self.cell, new)
        return cells.weigh(self._keys, self._shares, scores, NEGLIGIBLE)

    @property
    def cov(self) -> Array:
        """About `mean`. After a scan it includes the rounding to cells, which scans cannot undo."""
        cov = super().cov
        return cov + self.lattice.rounding if self._seen else cov

    @property
    def states(self) -> Array:
        """The poses (K, 3) of the tracked cells."""
        return self._rest.lattice.states(self._keys, self._offset)

    @property
    def weights(self) -> Array:
        """Their probabilities (K,), which sum to 1 - `elsewhere`."""
        return self._shares * (1 - self._rest.mass)

    @property
    def entropy(self) -> float:
        """In nats, over cells."""
        weights, mass = self.weights, self.elsewhere
        weights = weights[weights > 0]
        size = self._rest.lattice.area(self._rest.region).size
        return float(-weights @ np.log(weights)) - mass * math.log(max(mass / size, 1e-300))

    def __repr__(self) -> str:
        return f"PoseGrid({len(self._keys):,} cells tracked, {self.elsewhere:.3g} elsewhere)"


def _merged(keys: Keys, weights: Array, more: Keys, more_weights: Array) -> tuple[Keys, Array]:
    keys, where = np.unique(np.concatenate([keys, more]), return_inverse=True)
    sums = np.bincount(where, np.concatenate([weights, more_weights])).astype(np.float64)
    keys, sums, _ = heaviest(keys, sums, 0.0)
    return keys, sums / sums.sum()
