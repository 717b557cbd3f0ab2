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
from bayesfilter.robot import Localizer, LoggedScan, OccupancyMap, Status, read_tum
from bayesfilter.robot.logs.tum import Trajectory
from bayesfilter_sim.localizing.outputs import CSV, TUM
from bayesfilter_sim.localizing.tally import Tally
from bayesfilter_sim.metrics.trajectory import SAME_TIME, Errors, compare
from bayesfilter_sim.replay import KEPT_LASERS, Step, is_stamped, lasers_on, replay

# Shares of the filter's scans that fit the map. On another building's map some always do.
BY_CHANCE, POORLY = 0.2, 0.6
# Filter steps after which a map that does not fit is worth a word.
PATIENCE = 100
# The localizer is asked for its problems once in this many scans.
ASK_EVERY = 10
QUESTION = "Is it the map of this place, with the right resolution and negate?"


@dataclass
class Job:
    """What to localize. `outputs` has the files to write by their options, such as ``--out``."""

    log: Path
    map: Path
    reference: Path | None
    outputs: dict[str, Path]
    warnings: list[str] = field(default_factory=list)


def localize(
    job: Job, scans: Iterator[LoggedScan], floor: OccupancyMap, localizer: Localizer
) -> dict[str, Any]:
    """Write every output or none, and return what ``--json`` holds."""
    reference = read_tum(job.reference) if job.reference else None
    tally = Tally(keep_path=reference is not None or "--plot" in job.outputs)
    with ExitStack() as stack:
        scratch = {name: stack.enter_context(replacing(path)) for name, path in job.outputs.items()}
        batches = _batches(scans, floor, localizer, tally, is_stamped(job.log))
        _write_poses(job, scratch, _doubting(batches, job, tally, localizer))
        _check_map(job, tally, localizer)
        job.warnings += tally.problems
        summary = {
            "scans": tally.counts.total(),
            "updates": localizer.updates,
            "filter_cpu_s": tally.filter_cpu_s,
            "status": {status.value: tally.counts[status] for status in Status},
            "errors": _errors(job, tally.path, reference)._asdict() if reference else None,
            "warnings": job.warnings,
        }
        if "--json" in scratch:
            with blaming(job.outputs["--json"]):
                scratch["--json"].write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
        if "--plot" in scratch:
            from bayesfilter_sim.localizing.picture import draw
            from bayesfilter_sim.reports.style import shortened, styled

            # In memory, since matplotlib's PDF writer answers a full disk with an AttributeError.
            picture, path = io.BytesIO(), job.outputs["--plot"]
            with styled():
                title = shortened(job.log.name, 80)
                figure = draw(title, floor, tally.path, tally.statuses, reference)
                figure.savefig(picture, format=path.suffix[1:])
            with blaming(path):
                scratch["--plot"].write_bytes(picture.getbuffer())
    return summary


def _batches(
    scans: Iterator[LoggedScan],
    floor: OccupancyMap,
    localizer: Localizer,
    tally: Tally,
    stamped: bool,
) -> Iterator[list[Step]]:
    """Filter scans that are already parsed, so that the clock sees only the filter."""
    lasers = lasers_on(floor)
    while batch := list(islice(scans, KEPT_LASERS)):
        if not tally.counts:  # only now, so that a bad log is reported before any compiling
            localizer.warm_up()
        for geometry in {scan.geometry for scan in batch if len(scan.ranges)}:
            lasers(geometry)
        start = time.process_time()
        steps: list[Step] = []
        stream = replay(batch, localizer, lasers, stamped)
        while len(steps) < len(batch):
            steps += islice(stream, ASK_EVERY)
            tally.note(localizer.problems)
        tally.filter_cpu_s += time.process_time() - start
        tally.add(steps)
        yield steps


def _doubting(
    batches: Iterator[list[Step]], job: Job, tally: Tally, localizer: Localizer
) -> Iterator[list[Step]]:
    """Say early that the map seems wrong, since searching it for a whole log takes long.

    The run goes on, because a log may begin off the map.
    """
    for steps in batches:
        yield steps
        if localizer.updates >= PATIENCE:
            if localizer.scans_fitted < BY_CHANCE * localizer.updates and tally.never_held:
                first = f"the first {tally.counts.total():,} scans"
                print(f"note: the map {job.map} does not fit {first}. {QUESTION}", file=sys.stderr)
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


def _check_map(job: Job, tally: Tally, localizer: Localizer) -> None:
    fitted = localizer.scans_fitted / max(localizer.updates, 1)
    if not fitted or (fitted < BY_CHANCE and tally.never_held):
        chance = (
            f" beyond chance: {fitted:.0%} fit somewhere, and the robot is never localized for"
            f" more than {tally.longest_held:.1f} m"
        )
        raise BadFile(
            f"the map {job.map} fits none of the {tally.counts.total():,} scans of {job.log}"
            f"{chance if fitted else ''}. {' '.join([*map(_ended, tally.problems), QUESTION])}"
        )
    if fitted < POORLY:
        job.warnings.append(f"the map {job.map} fits only {fitted:.0%} of the scans. {QUESTION}")


def _ended(sentence: str) -> str:
    return sentence if sentence.endswith((".", "?")) else f"{sentence}."


def _errors(job: Job, path: Trajectory, reference: Trajectory) -> Errors:
    if errors := compare(path, reference):
        return errors
    raise BadFile(
        f"{job.reference}: no stamp is within {SAME_TIME:g} s of a scan's. They run from"
        f" {reference.stamps.min():.6f} to {reference.stamps.max():.6f}, and the scans' from"
        f" {path.stamps.min():.6f} to {path.stamps.max():.6f}"
    )
