"""What is kept of a run's steps."""

import math
from array import array
from collections import Counter

import numpy as np

from bayesfilter.robot import Status
from bayesfilter.robot.logs.tum import Trajectory
from bayesfilter_sim.localizing.replay import Step

# Corridors and corners of another building can fit for nearly this many metres.
CHANCE_FIT = 10.0


class Tally:
    """Counts and distances, and the whole path only if it is needed."""

    def __init__(self, keep_path: bool) -> None:
        self.filter_cpu_s = 0.0
        self.counts: Counter[Status] = Counter()
        self.statuses: list[Status] = []
        self.longest_held = 0.0
        """The most metres driven while localized without a break."""
        self._held = self._travel = 0.0
        self._place: tuple[float, float] | None = None
        self._keep_path = keep_path
        self._rows = array("d")

    def add(self, steps: list[Step]) -> None:
        """Count a batch."""
        for scan, _, estimate in steps:
            place = scan.odometry[:2]
            moved = math.dist(self._place or place, place)
            self._place = place
            self._travel += moved
            self._held = self._held + moved if estimate.status is Status.LOCALIZED else 0.0
            self.longest_held = max(self.longest_held, self._held)
            self.counts[estimate.status] += 1
            if self._keep_path:
                self.statuses.append(estimate.status)
                self._rows.extend((scan.stamp, *estimate.pose))

    @property
    def path(self) -> Trajectory:
        """Every pose so far."""
        rows = np.array(self._rows).reshape(-1, 4)
        return Trajectory(rows[:, 0], rows[:, 1:])

    @property
    def never_held(self) -> bool:
        """Whether the robot was localized no longer than it can be on another building's map."""
        return self.longest_held <= min(CHANCE_FIT, self._travel / 2)
