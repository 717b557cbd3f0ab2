"""What `localize` keeps of a run's steps, for its warnings."""

import math

from bayesfilter.robot import Status
from bayesfilter_sim.paths import JUMP
from bayesfilter_sim.replay import Step

# On another building's map, a robot can stay localized by chance for nearly this many metres.
CHANCE_FIT = 10.0
# A problem is reported if the localizer names it this many times in a row, or at the end.
LASTING = 3


class ReplayStatistics:
    """How far the robot has stayed localized, and which problems have lasted."""

    def __init__(self) -> None:
        self.scans = 0
        self.longest_localized = 0.0
        """The most metres driven while localized without a break."""
        self._localized = self._travel = 0.0
        self._last: Step | None = None
        self._streaks: dict[str, int] = {}
        self._lasting: dict[str, None] = {}

    def add(self, steps: list[Step]) -> None:
        """Count a batch."""
        self.scans += len(steps)
        for step in steps:
            moved = _distance(self._last or step, step)
            self._last = step
            self._travel += moved
            localized = step.estimate.status is Status.LOCALIZED
            self._localized = self._localized + moved if localized else 0.0
            self.longest_localized = max(self.longest_localized, self._localized)

    def note(self, problems: tuple[str, ...]) -> None:
        """Record the problems that the localizer names now."""
        self._streaks = {text: self._streaks.get(text, 0) + 1 for text in problems}
        self._lasting |= {text: None for text in problems if self._streaks[text] >= LASTING}

    @property
    def problems(self) -> list[str]:
        """The problems that lasted, and those that the localizer still names."""
        return list(dict.fromkeys([*self._lasting, *self._streaks]))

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
