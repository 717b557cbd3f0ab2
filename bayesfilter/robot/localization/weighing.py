"""Weighing many places by one keyframe in batches, so that no update takes long."""

import math
from typing import NamedTuple

import numpy as np

from bayesfilter._kernels.robot.outcomes import Chart
from bayesfilter._kernels.robot.scan_matching import CAPTURE
from bayesfilter.robot.localization.hypotheses import FEW_POINTS, Hypotheses
from bayesfilter.robot.localization.reliability import Model
from bayesfilter.robot.localization.update_gate import Keyframe

# The work of one update is to match this many points to the map.
WEIGHINGS = 45_000
# A probe counts as one such point, and as one more for each metre of its ray beyond this many.
LONG_RAY = 4.0
# Starting on a batch costs as much as this many places.
OVERHEAD = 10


class Weighing(NamedTuple):
    """The places that a keyframe has yet to weigh, and those that it has weighed."""

    waiting: Hypotheses
    weighed: Hypotheses | None = None

    @property
    def result(self) -> Hypotheses | None:
        """All the places, once none is waiting."""
        return None if len(self.waiting.poses) else self.weighed

    def advanced(
        self, keyframe: Keyframe, chart: Chart, model: Model, budget: float
    ) -> tuple["Weighing", float]:
        """After a batch that takes the share `budget` of an update, and the share that it took."""
        cost = cost_of(self.waiting, keyframe)
        count = math.ceil(budget / cost)
        total = len(self.waiting.poses) + (len(self.weighed.poses) if self.weighed else 0)
        batch = self.waiting.take(slice(count)).innovate(keyframe, chart, model, among=total)
        weighed = self.weighed.joined(batch) if self.weighed else batch
        spent = (len(batch.poses) + OVERHEAD) * cost
        return Weighing(self.waiting.take(slice(count, None)), weighed), spent


def cost_of(places: Hypotheses, keyframe: Keyframe) -> float:
    """The share of an update's work that it takes to weigh one of these places by a keyframe."""
    # A wide place takes twice as long to match, as it is tried from many first guesses.
    wide = np.count_nonzero(places.covs[:, 0, 0] + places.covs[:, 1, 1] > (2 * CAPTURE) ** 2)
    points = FEW_POINTS * (1 + wide / max(len(places.covs), 1))
    lengths = np.hypot(keyframe.probes[:, 0], keyframe.probes[:, 1])
    rays = np.maximum(1 + lengths - LONG_RAY, 1).sum()
    return float(points + rays) / WEIGHINGS
