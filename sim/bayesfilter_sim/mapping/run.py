"""One run of a mapper over a log, and its files."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayesfilter.errors import BadFile
from bayesfilter.protocols import Array
from bayesfilter.robot import LoggedScan, Mapper, OccupancyGrid, Trajectory
from bayesfilter.robot.logs.tum import tum_line
from bayesfilter.robot.maps.files import writing_map
from bayesfilter.robot.poses import Pose
from bayesfilter_sim.localizing.outputs import check_outputs, writing
from bayesfilter_sim.localizing.recording import Recording
from bayesfilter_sim.replay import is_stamped, lasers_on, readings_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayesfilter_sim.mapping.refresh import Refresh


class Job(NamedTuple):
    """What to make of a log. `outputs` has the files besides the map, by their options."""

    out: Path
    outputs: dict[str, Path]
    resolution: float
    old: Path | None
    """The map to bring up to date."""
    initial: Pose | None
    """The robot's first pose on that map."""


def build_map(job: Job, log: Recording, scans: Iterator[LoggedScan]) -> str:
    """Write every output or none, and return a few lines on the run."""
    if job.out.suffix.lower() not in (".yaml", ".yml"):
        raise ValueError(f"--out {job.out} must end in .yaml")
    map_files = {"--out": job.out, "the map's image": job.out.with_suffix(".png")}
    check_outputs(map_files | job.outputs, log.files(), job.old)
    OccupancyGrid(job.resolution)  # This refuses a bad resolution before the log is read.
    with writing_map(job.out) as write_map, writing(job.outputs) as append:
        refresh = None
        if job.old:
            # Only this needs the localizer, which is slow to import.
            from bayesfilter_sim.mapping.refresh import Refresh

            refresh = Refresh(log.path, scans, job.old, job.initial)
            scans = refresh.scans
        mapper, path = follow(scans, is_stamped(log.path))
        if refresh:
            refresh.anchor(mapper)
            path = path._replace(poses=mapper.poses)
        if fault := mapper.fault():
            raise BadFile(f"{log.path} cannot be mapped: {fault}")
        floor = refresh.changes.floor if refresh else mapper.to_map(job.resolution)
        if "--poses" in job.outputs:
            append("--poses", "".join(map(tum_line, path.stamps.tolist(), path.poses.tolist())))
        if plot := job.outputs.get("--plot"):
            from bayesfilter_sim.localizing.picture import picture

            draw = partial(_draw, path.poses[:, :2], refresh)
            append("--plot", picture(log.path.name, floor, draw, plot))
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


def _draw(points: Array, refresh: "Refresh | None", ax: "Axes") -> None:
    from bayesfilter_sim.localizing.picture import BLUE, mark_ends

    ax.plot(*points.T, color=BLUE, linewidth=0.7, label="path")
    mark_ends(ax, "start", points[0], points[-1])
    if refresh:
        refresh.draw(ax, points)
