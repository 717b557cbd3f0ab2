"""What is kept of a run's steps."""

import math
from array import array
from collections import Counter

import numpy as np

from bayesfilter.robot import Status
from bayesfilter.robot.logs.tum import Trajectory
from bayesfilter_sim.replay import Step

# Corridors and corners of another building can fit for nearly this many metres.
CHANCE_FIT = 10.0
# An estimate that moves this many metres from one scan to the next has jumped.
JUMP = 1.0
# A problem has lasted once the localizer has named it this many times in a row.
LASTING = 3


class Tally:
    """Counts and distances, and the whole path only if it is needed."""

    def __init__(self, keep_path: bool) -> None:
        self.filter_cpu_s = 0.0
        self.counts: Counter[Status] = Counter()
        self.statuses: list[Status] = []
        self.longest_held = 0.0
        """The most metres driven while localized without a break."""
        self._held = self._travel = 0.0
        self._last: Step | None = None
        self._streaks: dict[str, int] = {}
        self._lasting: dict[str, None] = {}
        self._keep_path = keep_path
        self._rows = array("d")

    def add(self, steps: list[Step]) -> None:
        """Count a batch."""
        for step in steps:
            scan, _, estimate = step
            moved = _distance(self._last or step, step)
            self._last = step
            self._travel += moved
            self._held = self._held + moved if estimate.status is Status.LOCALIZED else 0.0
            self.longest_held = max(self.longest_held, self._held)
            self.counts[estimate.status] += 1
            if self._keep_path:
                self.statuses.append(estimate.status)
                self._rows.extend((scan.stamp, *estimate.pose))

    def note(self, problems: tuple[str, ...]) -> None:
        """Take the problems that the localizer names now."""
        if problems or self._streaks:
            self._streaks = {text: self._streaks.get(text, 0) + 1 for text in problems}
            self._lasting |= {text: None for text in problems if self._streaks[text] >= LASTING}

    @property
    def problems(self) -> list[str]:
        """Those that lasted, or that are there still."""
        return list(dict.fromkeys([*self._lasting, *self._streaks]))

    @property
    def path(self) -> Trajectory:
        """Every pose so far."""
        rows = np.array(self._rows).reshape(-1, 4)
        return Trajectory(rows[:, 0], rows[:, 1:])

    @property
    def never_held(self) -> bool:
        """Whether the robot was localized no longer than it can be on another building's map."""
        return self.longest_held <= min(CHANCE_FIT, self._travel / 2)


def _distance(before: Step, after: Step) -> float:
    """Metres driven: by the wheels or, where there are none, by an estimate that did not jump."""
    start, end = before.scan.odometry, after.scan.odometry
    if start and end and any(start[:2] + end[:2]):
        return math.dist(start[:2], end[:2])
    moved = math.dist(before.estimate.pose[:2], after.estimate.pose[:2])
    return moved if moved < JUMP else 0.0
