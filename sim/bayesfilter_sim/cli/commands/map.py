"""``bayesfilter map``: a recorded log in, a map out."""

from pathlib import Path
from typing import Annotated

from typer import Option

from bayesfilter_sim.cli.log_options import (
    BaseFrame,
    Logs,
    Mount,
    Odom,
    Plot,
    ScanTopics,
    Triple,
    UpsideDown,
    file_option,
)


def command(
    logs: Logs,
    out: Annotated[Path, file_option("--out", "The ROS map's YAML file. A PNG goes beside it.")],
    poses: Annotated[Path | None, file_option("--poses", "A pose for each scan, as TUM.")] = None,
    plot: Plot = None,
    old: Annotated[
        Path | None, file_option("--from", "An old map's YAML file, to bring up to date.")
    ] = None,
    initial: Annotated[
        Triple, Option(metavar="X Y HEADING", help="The first pose on the old map, in m and rad.")
    ] = None,
    resolution: Annotated[
        float | None,
        Option(metavar="M", min=0.005, max=1.0, help="The side of a pixel, in m. Default: 0.05."),
    ] = None,
    scan_topics: ScanTopics = None,
    odom: Odom = None,
    base_frame: BaseFrame = None,
    mount: Mount = None,
    upside_down: UpsideDown = False,
) -> None:
    """Build a map from a robot's recorded laser scans and any odometry."""
    from bayesfilter_sim.localizing.recording import Recording
    from bayesfilter_sim.mapping.run import Job, build_map

    if old and resolution:
        raise ValueError("--from keeps the old map's resolution, so leave out --resolution")
    if initial and not old:
        raise ValueError("--initial needs --from: a new map has its origin at the first pose")
    outputs = {option: path for option, path in (("--poses", poses), ("--plot", plot)) if path}
    log = Recording(
        logs,
        scan_topics=scan_topics or (),
        odom=odom,
        base_frame=base_frame,
        mount=mount,
        upside_down=upside_down,
    )
    with log.scans("Mapping") as scans:
        summary = build_map(Job(out, outputs, resolution or 0.05, old, initial), log, scans)
    print(summary)
