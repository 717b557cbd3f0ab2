"""One run of a mapper over a log, and its files."""

import io
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayesfilter.errors import BadFile
from bayesfilter.output import blaming, replacing
from bayesfilter.robot import LoggedScan, Mapper, OccupancyGrid, OccupancyMap, Trajectory
from bayesfilter.robot.logs.tum import tum_line
from bayesfilter.robot.maps.files import image_of, writing_map
from bayesfilter.robot.poses import Pose
from bayesfilter_sim.localizing.outputs import check_outputs, files_of
from bayesfilter_sim.replay import is_stamped, lasers_on, readings_of

if TYPE_CHECKING:
    from bayesfilter_sim.mapping.refresh import Refresh


class Job(NamedTuple):
    """The parts of a log, the files to write, and the side of a pixel in metres."""

    logs: list[Path]
    out: Path
    poses: Path | None
    plot: Path | None
    resolution: float
    old: Path | None = None
    """The map to bring up to date."""
    initial: Pose | None = None
    """The robot's first pose on that map."""


def build_map(job: Job, scans: Iterator[LoggedScan]) -> str:
    """Write every output or none, and return a few lines on the run."""
    if job.out.suffix.lower() not in (".yaml", ".yml"):
        raise ValueError(f"--out {job.out} must end in .yaml")
    named = {"--poses": job.poses, "--plot": job.plot}
    others = {option: path for option, path in named.items() if path}
    outputs = {"--out": job.out, "the map's image": job.out.with_suffix(".png"), **others}
    inputs = [file for log in job.logs for file in files_of(log)]
    check_outputs(outputs, [*inputs, job.old, image_of(job.old)] if job.old else inputs)
    OccupancyGrid(job.resolution)  # This refuses a bad resolution before the log is read.
    with ExitStack() as stack:
        write_map = stack.enter_context(writing_map(job.out))
        scratch = {path: stack.enter_context(replacing(path)) for path in others.values()}
        refresh = None
        if job.old:
            # Only this needs the localizer, which is slow to import.
            from bayesfilter_sim.mapping.refresh import Refresh

            refresh = Refresh(job.logs[0], scans, job.old, job.initial)
            scans = refresh.scans
        mapper, path = follow(scans, is_stamped(job.logs[0]))
        if refresh:
            refresh.anchor(mapper)
            path = path._replace(poses=mapper.poses)
        if fault := mapper.fault():
            raise BadFile(f"{job.logs[0]} cannot be mapped: {fault}")
        floor = refresh.changes.floor if refresh else mapper.to_map(job.resolution)
        if job.poses:
            lines = map(tum_line, path.stamps.tolist(), path.poses.tolist())
            with blaming(job.poses):
                scratch[job.poses].write_text("".join(lines), encoding="utf-8", newline="\n")
        if job.plot:
            picture = _picture(job.logs[0].name, floor, path, job.plot.suffix[1:], refresh)
            with blaming(job.plot):
                scratch[job.plot].write_bytes(picture)
        write_map(floor)
    height, width = np.multiply(floor.occupancy.shape, floor.resolution)
    return (
        f"scans  {len(path.stamps):,}, with {len(mapper.closer.tracked):,} keyframes\n"
        f"loops  {mapper.closer.loops:,} closed\n"
        f"map    {width:.1f} x {height:.1f} m, in {job.out}"
    ) + (f"\n{refresh.describe()}" if refresh else "")


def follow(scans: Iterator[LoggedScan], stamped: bool) -> tuple[Mapper, Trajectory]:
    """A mapper that has taken all the scans, and the pose of each."""
    mapper = Mapper()
    stamps = []
    for scan, readings, stamp in readings_of(scans, lasers_on(None), stamped):
        mapper.update(scan.odometry, *readings, stamp=stamp)
        stamps.append(scan.stamp)
    mapper.optimize()
    return mapper, Trajectory(np.array(stamps), mapper.poses)


def _picture(
    title: str, floor: OccupancyMap, path: Trajectory, kind: str, refresh: "Refresh | None"
) -> bytes:
    from matplotlib.figure import Figure

    from bayesfilter import plot
    from bayesfilter.plot.style import PALETTE
    from bayesfilter_sim.reports.style import shortened, styled

    rows, columns = floor.occupancy.shape
    picture = io.BytesIO()
    with styled():
        size = 10, float(np.clip(9 * rows / columns + 1.2, 3.5, 12))
        figure = Figure(size, dpi=150, layout="compressed")
        ax = plot.floor(floor, figure.add_subplot())
        ax.plot(*path.poses[:, :2].T, color=PALETTE[0], linewidth=0.7, label="path")
        ax.plot(*path.poses[0, :2], "o", color="black", mfc="white", ms=7, label="start")
        ax.plot(*path.poses[-1, :2], "s", color="black", ms=6, label="end")
        if refresh:
            refresh.draw(ax)
        ax.set_title(shortened(title, 80))
        figure.legend(loc="outside lower center", ncols=6, frameon=False)
        figure.savefig(picture, format=kind)
    return picture.getvalue()
