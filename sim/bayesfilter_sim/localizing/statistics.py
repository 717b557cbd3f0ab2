"""What `localize` keeps of a run's steps, for its summary and its warnings."""

import math
from array import array
from collections import Counter

import numpy as np

from bayesfilter.robot import Status
from bayesfilter.robot.logs.tum import Trajectory
from bayesfilter_sim.paths import JUMP
from bayesfilter_sim.replay import Step

# On another building's map, a robot can stay localized by chance for nearly this many metres.
CHANCE_FIT = 10.0
# A problem is reported if the localizer names it this many times in a row, or at the end.
LASTING = 3


class ReplayStatistics:
    """Counts and distances, and the whole path only if it is needed."""

    def __init__(self, keep_path: bool) -> None:
        self.filter_cpu_s = 0.0
        self.counts: Counter[Status] = Counter()
        self.statuses: list[Status] = []
        self.longest_localized = 0.0
        """The most metres driven while localized without a break."""
        self._localized = self._travel = 0.0
        self._last: Step | None = None
        self._streaks: dict[str, int] = {}
        self._lasting: dict[str, None] = {}
        self._keep_path = keep_path
        self._rows = array("d")

    def add(self, steps: list[Step]) -> None:
        """Count a batch."""
        for step in steps:
            scan, estimate = step
            moved = _distance(self._last or step, step)
            self._last = step
            self._travel += moved
            self._localized = (
                self._localized + moved if estimate.status is Status.LOCALIZED else 0.0
            )
            self.longest_localized = max(self.longest_localized, self._localized)
            self.counts[estimate.status] += 1
            if self._keep_path:
                self.statuses.append(estimate.status)
                self._rows.extend((scan.stamp, *estimate.pose))

    def note(self, problems: tuple[str, ...]) -> None:
        """Record the problems that the localizer names now."""
        if problems or self._streaks:
            self._streaks = {text: self._streaks.get(text, 0) + 1 for text in problems}
            self._lasting |= {text: None for text in problems if self._streaks[text] >= LASTING}

    @property
    def problems(self) -> list[str]:
        """The problems that lasted, and those that the localizer still names."""
        return list(dict.fromkeys([*self._lasting, *self._streaks]))

    @property
    def path(self) -> Trajectory:
        """Every pose so far."""
        rows = np.array(self._rows).reshape(-1, 4)
        return Trajectory(rows[:, 0], rows[:, 1:])

    @property
    def localized_only_by_chance(self) -> bool:
        """Whether the robot was localized no longer than it can be on another building's map."""
        return self.longest_localized <= min(CHANCE_FIT, self._travel / 2)


def _distance(before: Step, after: Step) -> float:
    """Metres driven: by the wheels or, where there are none, by an estimate that did not jump."""
    start = before.scan.odometry
    end = after.scan.odometry
    if start and end and any(start[:2] + end[:2]):
        return math.dist(start[:2], end[:2])
    moved = math.dist(before.estimate.pose[:2], after.estimate.pose[:2])
    return moved if moved < JUMP else 0.0
