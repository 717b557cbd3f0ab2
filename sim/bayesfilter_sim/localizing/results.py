"""What `localize` writes: a pose for each scan, a summary and a plot."""

import json
from array import array
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bayesfilter.errors import BadFile
from bayesfilter.robot import LoggedScan, Status, read_tum
from bayesfilter.robot.logs.tum import Trajectory, tum_line
from bayesfilter_sim.localizing.outputs import writing
from bayesfilter_sim.localizing.recording import Recording
from bayesfilter_sim.localizing.run import LogRun
from bayesfilter_sim.metrics.trajectory import SAME_TIME, Errors, compare
from bayesfilter_sim.replay import Step

CSV_HEADER = "stamp,x,y,heading,cov_xx,cov_xy,cov_xh,cov_yy,cov_yh,cov_hh,status\n"


def write_results(
    run: LogRun,
    log: Recording,
    scans: Iterator[LoggedScan],
    outputs: dict[str, Path],
    reference_file: Path | None,
    smooth: bool,
) -> dict[str, Any]:
    """Write every output or none, and return what ``--json`` holds."""
    reference = read_tum(reference_file) if reference_file else None
    formats = {"--out": _csv_line if outputs["--out"].suffix.lower() == ".csv" else _tum_line}
    if "--csv" in outputs:
        formats["--csv"] = _csv_line
    counts: Counter[Status] = Counter()
    # The path is kept only if it is needed, so that memory need not grow with the log.
    statuses: list[Status] = []
    stamped_poses = array("d")
    with writing(outputs) as append:
        for option, line in formats.items():
            append(option, CSV_HEADER if line is _csv_line else "")
        for steps in [run.smoothed(scans)] if smooth else run.filtered(scans):
            for option, line in formats.items():
                append(option, "".join(map(line, steps)))
            counts.update(step.estimate.status for step in steps)
            if reference or "--plot" in outputs:
                for scan, estimate in steps:
                    statuses.append(estimate.status)
                    stamped_poses.extend((scan.stamp, *estimate.pose))
        for warning in run.warnings:
            log.warn(warning)
        rows = np.array(stamped_poses).reshape(-1, 4)
        path = Trajectory(rows[:, 0], rows[:, 1:])
        summary = {
            "scans": counts.total(),
            "updates": run.localizer.updates,
            "filter_cpu_s": run.filter_cpu_s,
            "status": {status.value: counts[status] for status in Status},
            "errors": _errors(path, reference, reference_file)._asdict() if reference else None,
            "warnings": log.warnings,
        }
        if "--json" in outputs:
            append("--json", json.dumps(summary, indent=2) + "\n")
        if plot := outputs.get("--plot"):
            from bayesfilter_sim.localizing.picture import draw_localized, picture

            draw = partial(draw_localized, path.poses[:, :2], statuses, reference)
            append("--plot", picture(log.path.name, run.localizer.floor, draw, plot))
    return summary


def _tum_line(step: Step) -> str:
    return tum_line(step.scan.stamp, step.estimate.pose)


def _csv_line(step: Step) -> str:
    x, y, heading = step.estimate.pose
    (xx, xy, xh), (_, yy, yh), (_, _, hh) = step.estimate.cov.tolist()
    return (
        f"{step.scan.stamp:.6f},{x:.6f},{y:.6f},{heading:.6f},"
        f"{xx:.9g},{xy:.9g},{xh:.9g},{yy:.9g},{yh:.9g},{hh:.9g},{step.estimate.status}\n"
    )


def _errors(path: Trajectory, reference: Trajectory, file: Path | None) -> Errors:
    if errors := compare(path, reference):
        return errors
    raise BadFile(
        f"{file}: no stamp is within {SAME_TIME:g} s of a scan's. They run from"
        f" {reference.stamps.min():.6f} to {reference.stamps.max():.6f}, and the scans' from"
        f" {path.stamps.min():.6f} to {path.stamps.max():.6f}"
    )
