"""``bayesfilter map``: a recorded log in, a map out."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from bayesfilter_sim.cli.log_options import (
    BaseFrame,
    Logs,
    Mount,
    Odom,
    ScanTopics,
    UpsideDown,
    file_option,
)


def command(
    logs: Logs,
    out: Annotated[Path, file_option("--out", "The ROS map's YAML file. A PNG goes beside it.")],
    poses: Annotated[Path | None, file_option("--poses", "A pose for each scan, as TUM.")] = None,
    plot: Annotated[
        Path | None, file_option("--plot", "The path on the map: PNG, SVG or PDF.")
    ] = None,
    resolution: Annotated[
        float, Option(metavar="M", min=0.005, max=1.0, help="The side of a pixel, in m.")
    ] = 0.05,
    scan_topics: ScanTopics = None,
    odom: Odom = None,
    base_frame: BaseFrame = None,
    mount: Mount = None,
    upside_down: UpsideDown = False,
) -> None:
    """Build a map from a robot's recorded laser scans and any odometry."""
    from bayesfilter.robot import read_log
    from bayesfilter_sim.localizing.console import progress_bar
    from bayesfilter_sim.localizing.flags import with_flags
    from bayesfilter_sim.mapping.run import Job, build_map

    def warn(message: str) -> None:
        print(f"warning: {with_flags(message)}", file=sys.stderr)

    try:
        with progress_bar("Mapping") as progress:
            scans = read_log(
                logs,
                scan_topics=scan_topics or (),
                odom=odom,
                base_frame=base_frame,
                mount=mount,
                upside_down=upside_down,
                progress=progress,
                warn=warn,
            )
            summary = build_map(Job(logs, out, poses, plot, resolution), scans)
    except ValueError as error:
        raise ValueError(with_flags(str(error))) from error
    print(summary)
