"""``bayesfilter localize``: a recorded log and a map in, a trajectory out."""

import copy
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bayesfilter._compat import StrEnum
from bayesfilter_sim.cli.log_options import (
    BaseFrame,
    Drive,
    Logs,
    Mount,
    Odom,
    ScanTopics,
    Triple,
    UpsideDown,
    file_option,
)

Limits = tuple[float, float, float, float] | None


class Filter(StrEnum):
    GRID = "grid"
    PARTICLES = "particles"


class Relocalize(StrEnum):
    ANYWHERE = "anywhere"
    NEVER = "never"


def _filter(text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="Filter")


def _search_options(relocalize: Relocalize, within: Limits) -> dict[str, Any]:
    """Keywords for `Localizer`."""
    from bayesfilter.robot import Region

    if within is None:
        return {"relocalize": "on request"} if relocalize is Relocalize.NEVER else {}
    if relocalize is Relocalize.NEVER:
        raise ValueError("--relocalize never and --relocalize-within contradict each other")
    try:
        return {"relocalize": Region(within[:2], within[2:])}
    except ValueError as error:
        raise ValueError(f"--relocalize-within takes XMIN XMAX YMIN YMAX: {error}") from None


def command(
    logs: Logs,
    out: Annotated[Path, file_option("--out", "A pose for each scan: TUM, or CSV if named .csv.")],
    map_file: Annotated[
        Path | None, file_option("--map", "The ROS map's YAML file. Default: a bag's own /map.")
    ] = None,
    json: Annotated[Path | None, file_option("--json", "The summary, as JSON.")] = None,
    csv: Annotated[
        Path | None, file_option("--csv", "Pose, covariance and status, as CSV.")
    ] = None,
    plot: Annotated[
        Path | None, file_option("--plot", "The path on the map: PNG, SVG or PDF.")
    ] = None,
    reference: Annotated[
        Path | None, file_option("--reference", "A TUM trajectory to measure errors against.")
    ] = None,
    watch: Annotated[bool, Option("--watch", help="Then replay the log in a window.")] = False,
    smooth: Annotated[
        bool, Option("--smooth", help="Revise each pose by the scans that came after it.")
    ] = False,
    kind: Annotated[Filter, _filter("The kind of belief.", "--filter")] = Filter.GRID,
    initial: Annotated[
        Triple, _filter("The first pose, if known, in m and rad.", metavar="X Y HEADING")
    ] = None,
    relocalize: Annotated[
        Relocalize, _filter("Whether to search for a robot that has been lost.")
    ] = Relocalize.ANYWHERE,
    relocalize_within: Annotated[
        Limits, _filter("Search for it only here, in m.", metavar="XMIN XMAX YMIN YMAX")
    ] = None,
    cell: Annotated[float, _filter("The grid's cell size, in m.", metavar="M")] = 0.1,
    drive: Annotated[Drive, _filter("Whether it can move sideways.")] = Drive.DIFFERENTIAL,
    seed: Annotated[int, _filter("For the particle filter.", metavar="N")] = 0,
    scan_topics: ScanTopics = None,
    odom: Odom = None,
    base_frame: BaseFrame = None,
    mount: Mount = None,
    upside_down: UpsideDown = False,
) -> None:
    """Find where a robot was, from its recorded laser scans, any odometry, and a map."""
    if watch:
        from bayesfilter_sim.viewer import require_display, watch_log

        require_display()
    from bayesfilter.robot import Localizer, Odometry, read_bag_map, read_log, read_map
    from bayesfilter.robot.maps.files import image_of
    from bayesfilter_sim.localizing.console import describe, progress_bar
    from bayesfilter_sim.localizing.flags import with_flags
    from bayesfilter_sim.localizing.outputs import check_outputs, files_of
    from bayesfilter_sim.localizing.run import Job, localize

    search = _search_options(relocalize, relocalize_within)
    files = {"--out": out, "--json": json, "--csv": csv, "--plot": plot}
    log, *other_parts = logs
    outputs = {name: path for name, path in files.items() if path}
    job = Job(log, map_file, reference, outputs, smooth=smooth)
    log_options: dict[str, Any] = {
        "scan_topics": scan_topics or (),
        "odom": odom,
        "base_frame": base_frame,
        "mount": mount,
        "upside_down": upside_down,
    }

    def warn(message: str) -> None:
        # A bag that is read for its map and for its scans gives some warnings twice.
        if with_flags(message) not in job.warnings:
            job.warnings.append(with_flags(message))

    try:
        with progress_bar() as progress:
            scans = read_log(logs, progress=progress, warn=warn, **log_options)
            inputs = [reference, *(file for each in logs for file in files_of(each))]
            if map_file:
                inputs += [map_file, image_of(map_file)]
            check_outputs(job.outputs, filter(None, inputs))
            if map_file:
                floor = read_map(map_file)
            else:
                floor = read_bag_map(logs, scan_topics=scan_topics or (), warn=warn)
            odometry = Odometry(drive=drive.value)
            localizer = Localizer(
                floor, initial, odometry, filter=kind.value, cell=cell, seed=seed, **search
            )
            summary = localize(job, scans, floor, copy.copy(localizer) if watch else localizer)
    except ValueError as error:
        raise ValueError(with_flags(str(error))) from error
    finally:
        for warning in job.warnings:
            print(f"warning: {warning}", file=sys.stderr)
    print(describe(summary))
    if watch:
        log_options["other_parts"] = other_parts
        watch_log(
            log, map_file or log, log_options=log_options, localizer=localizer, reference=reference
        )
