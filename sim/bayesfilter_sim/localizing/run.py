"""One run of a localizer over a log, which also judges whether the map is the right one."""

import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from bayesfilter.errors import BadFile
from bayesfilter.robot import Localizer, LoggedScan, Smoother
from bayesfilter_sim.localizing.statistics import ReplayStatistics
from bayesfilter_sim.replay import KEPT_LASERS, Step, is_stamped, lasers_on, replay

# Up to this share of the scans can fit another building's map by chance.
CHANCE_SHARE = 0.2
# A map that fits less than this share of the scans gets a warning.
POOR_SHARE = 0.6
# After this many filter updates, the user is told if the map does not seem to fit.
EARLY_CHECK = 100
# The localizer is asked for its problems once in this many scans.
ASK_EVERY = 10
MAP_HINT = "Is it the map of this place, with the right resolution and negate?"


class LogRun:
    """A localizer following a log. `map_file` is None for a map that is in the log itself."""

    def __init__(self, log: Path, map_file: Path | None, localizer: Localizer) -> None:
        self.localizer = localizer
        self.stats = ReplayStatistics()
        self.filter_cpu_s = 0.0
        self.warnings: list[str] = []
        self._log = log
        self._map_name = f"the map {map_file}" if map_file else f"the map in {log}"

    def filtered(
        self, scans: Iterator[LoggedScan], smoother: Smoother | None = None
    ) -> Iterator[list[Step]]:
        """Every scan's step, in batches. Raises `BadFile` at the end if the map is wrong.

        A batch is parsed before it is filtered, so that the clock sees only the filter.
        """
        localizer = self.localizer
        lasers = lasers_on(localizer.floor)
        stamped = is_stamped(self._log)
        while batch := list(islice(scans, KEPT_LASERS)):
            if not self.stats.scans:  # only now, so that a bad log is reported before any compiling
                localizer.warm_up()
            for geometry in {scan.geometry for scan in batch if len(scan.ranges)}:
                lasers(geometry)
            updates_before = localizer.updates
            start = time.process_time()
            steps: list[Step] = []
            stream = replay(batch, smoother or localizer, lasers, stamped)
            while len(steps) < len(batch):
                steps += islice(stream, ASK_EVERY)
                self.stats.note(localizer.problems)
            self.filter_cpu_s += time.process_time() - start
            self.stats.add(steps)
            # Searching a wrong map for a whole log takes long, so say so early. The run goes on,
            # because a log may begin off the map.
            if updates_before < EARLY_CHECK <= localizer.updates and self._fits_by_chance:
                first = f"the first {self.stats.scans:,} scans"
                print(f"note: {self._map_name} does not fit {first}. {MAP_HINT}", file=sys.stderr)
            yield steps
        self._check_map()
        self.warnings += self.stats.problems

    def smoothed(self, scans: Iterator[LoggedScan]) -> list[Step]:
        """Every scan's step, with its estimate revised by the scans that came after it."""
        smoother = Smoother(self.localizer)
        taken = [step.scan for steps in self.filtered(scans, smoother) for step in steps]
        start = time.process_time()
        estimates = smoother.estimates()
        self.filter_cpu_s += time.process_time() - start
        return [Step(scan, estimate) for scan, estimate in zip(taken, estimates, strict=True)]

    @property
    def _fitted(self) -> float:
        """The share of the filter's updates in which the scan fitted the map."""
        return self.localizer.scans_fitted / max(self.localizer.updates, 1)

    @property
    def _fits_by_chance(self) -> bool:
        return self._fitted < CHANCE_SHARE and self.stats.localized_only_by_chance

    def _check_map(self) -> None:
        fitted = self._fitted
        if not fitted or self._fits_by_chance:
            chance = (
                f" beyond chance: {fitted:.0%} fit somewhere, and the robot is never localized for"
                f" more than {self.stats.longest_localized:.1f} m"
            )
            hints = " ".join([*map(_with_full_stop, self.stats.problems), MAP_HINT])
            raise BadFile(
                f"{self._map_name} fits none of the {self.stats.scans:,} scans of {self._log}"
                f"{chance if fitted else ''}. {hints}"
            )
        if fitted < POOR_SHARE:
            self.warnings.append(
                f"{self._map_name} fits only {fitted:.0%} of the scans. {MAP_HINT}"
            )


def _with_full_stop(sentence: str) -> str:
    return sentence if sentence.endswith((".", "?")) else f"{sentence}."
