"""One run of a localizer over a log, and its files."""

import io
import json
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from bayesfilter.errors import BadFile
from bayesfilter.output import blaming, replacing
from bayesfilter.robot import Localizer, LoggedScan, OccupancyMap, Smoother, Status, read_tum
from bayesfilter.robot.logs.tum import Trajectory
from bayesfilter_sim.localizing.outputs import CSV, TUM
from bayesfilter_sim.localizing.statistics import ReplayStatistics
from bayesfilter_sim.metrics.trajectory import SAME_TIME, Errors, compare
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


@dataclass
class Job:
    """What to localize. `outputs` has the files to write by their options, such as ``--out``."""

    log: Path
    map: Path | None
    reference: Path | None
    outputs: dict[str, Path]
    warnings: list[str] = field(default_factory=list)
    smooth: bool = False

    @property
    def map_name(self) -> str:
        """What messages call the map: its file, or the bag that it is in."""
        return f"the map {self.map}" if self.map else f"the map in {self.log}"


def localize(
    job: Job, scans: Iterator[LoggedScan], floor: OccupancyMap, localizer: Localizer
) -> dict[str, Any]:
    """Write every output or none, and return what ``--json`` holds."""
    reference = read_tum(job.reference) if job.reference else None
    stats = ReplayStatistics(keep_path=reference is not None or "--plot" in job.outputs)
    with ExitStack() as stack:
        scratch = {name: stack.enter_context(replacing(path)) for name, path in job.outputs.items()}
        _write_poses(job, scratch, follow(job, scans, floor, localizer, stats))
        summary = {
            "scans": stats.counts.total(),
            "updates": localizer.updates,
            "filter_cpu_s": stats.filter_cpu_s,
            "status": {status.value: stats.counts[status] for status in Status},
            "errors": _errors(job, stats.path, reference)._asdict() if reference else None,
            "warnings": job.warnings,
        }
        if "--json" in scratch:
            with blaming(job.outputs["--json"]):
                scratch["--json"].write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
        if "--plot" in scratch:
            from bayesfilter_sim.localizing.picture import draw
            from bayesfilter_sim.reports.style import shortened, styled

            # In memory, since matplotlib's PDF writer answers a full disk with an AttributeError.
            picture = io.BytesIO()
            path = job.outputs["--plot"]
            with styled():
                title = shortened(job.log.name, 80)
                figure = draw(title, floor, stats.path, stats.statuses, reference)
                figure.savefig(picture, format=path.suffix[1:])
            with blaming(path):
                scratch["--plot"].write_bytes(picture.getbuffer())
    return summary


def follow(
    job: Job,
    scans: Iterator[LoggedScan],
    floor: OccupancyMap,
    localizer: Localizer,
    stats: ReplayStatistics,
) -> Iterator[list[Step]]:
    """Every scan's step, in batches that `stats` counts. Raises `BadFile` for a wrong map."""
    smoother = Smoother(localizer) if job.smooth else None
    filtered = ReplayStatistics(keep_path=False) if smoother else stats
    batches = _batches(scans, floor, localizer, smoother, filtered, is_stamped(job.log))
    held: list[Step] = []
    for steps in _warning_of_wrong_map(batches, job, filtered, localizer):
        if smoother:
            held += steps
        else:
            yield steps
    _check_map(job, filtered, localizer)
    job.warnings += filtered.problems
    if smoother:
        start = time.process_time()
        estimates = smoother.estimates()
        stats.filter_cpu_s = filtered.filter_cpu_s + time.process_time() - start
        held = [step._replace(estimate=each) for step, each in zip(held, estimates, strict=True)]
        stats.add(held)
        yield held


def _batches(
    scans: Iterator[LoggedScan],
    floor: OccupancyMap,
    localizer: Localizer,
    smoother: Smoother | None,
    stats: ReplayStatistics,
    stamped: bool,
) -> Iterator[list[Step]]:
    """Filter scans that are already parsed, so that the clock sees only the filter."""
    lasers = lasers_on(floor)
    while batch := list(islice(scans, KEPT_LASERS)):
        if not stats.counts:  # only now, so that a bad log is reported before any compiling
            localizer.warm_up()
        for geometry in {scan.geometry for scan in batch if len(scan.ranges)}:
            lasers(geometry)
        start = time.process_time()
        steps: list[Step] = []
        stream = replay(batch, smoother or localizer, lasers, stamped)
        while len(steps) < len(batch):
            steps += islice(stream, ASK_EVERY)
            stats.note(localizer.problems)
        stats.filter_cpu_s += time.process_time() - start
        stats.add(steps)
        yield steps


def _warning_of_wrong_map(
    batches: Iterator[list[Step]], job: Job, stats: ReplayStatistics, localizer: Localizer
) -> Iterator[list[Step]]:
    """Say early that the map seems wrong, since searching it for a whole log takes long.

    The run goes on, because a log may begin off the map.
    """
    for steps in batches:
        yield steps
        if localizer.updates >= EARLY_CHECK:
            if (
                localizer.scans_fitted < CHANCE_SHARE * localizer.updates
                and stats.localized_only_by_chance
            ):
                first = f"the first {stats.counts.total():,} scans"
                print(f"note: {job.map_name} does not fit {first}. {MAP_HINT}", file=sys.stderr)
            break
    yield from batches


def _write_poses(job: Job, scratch: dict[str, Path], batches: Iterator[list[Step]]) -> None:
    formats = {"--out": CSV if job.outputs["--out"].suffix.lower() == ".csv" else TUM, "--csv": CSV}
    with ExitStack() as stack:
        files = {}
        for name in formats.keys() & scratch.keys():
            stack.enter_context(blaming(job.outputs[name]))
            file = scratch[name].open("w", encoding="utf-8", newline="\n")
            files[name] = stack.enter_context(file)
            file.write(formats[name].header)
        for steps in batches:
            for name, file in files.items():
                with blaming(job.outputs[name]):
                    file.write("".join(map(formats[name].line, steps)))


def _check_map(job: Job, stats: ReplayStatistics, localizer: Localizer) -> None:
    fitted = localizer.scans_fitted / max(localizer.updates, 1)
    if not fitted or (fitted < CHANCE_SHARE and stats.localized_only_by_chance):
        chance = (
            f" beyond chance: {fitted:.0%} fit somewhere, and the robot is never localized for"
            f" more than {stats.longest_localized:.1f} m"
        )
        hints = " ".join([*map(_with_full_stop, stats.problems), MAP_HINT])
        raise BadFile(
            f"{job.map_name} fits none of the {stats.counts.total():,} scans of {job.log}"
            f"{chance if fitted else ''}. {hints}"
        )
    if fitted < POOR_SHARE:
        job.warnings.append(f"{job.map_name} fits only {fitted:.0%} of the scans. {MAP_HINT}")


def _with_full_stop(sentence: str) -> str:
    return sentence if sentence.endswith((".", "?")) else f"{sentence}."


def _errors(job: Job, path: Trajectory, reference: Trajectory) -> Errors:
    if errors := compare(path, reference):
        return errors
    raise BadFile(
        f"{job.reference}: no stamp is within {SAME_TIME:g} s of a scan's. They run from"
        f" {reference.stamps.min():.6f} to {reference.stamps.max():.6f}, and the scans' from"
        f" {path.stamps.min():.6f} to {path.stamps.max():.6f}"
    )
