"""``bayesfilter localize``: a recorded log and a map in, a trajectory out."""

import copy
from pathlib import Path
from typing import Annotated, Any, Literal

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

Limits = tuple[float, float, float, float] | None
Filter = Literal["grid", "particles"]
Drive = Literal["differential", "omni"]
Relocalize = Literal["anywhere", "never"]


def _filter(text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="Filter")


def _search_options(relocalize: Relocalize, within: Limits) -> dict[str, Any]:
    """Keywords for `Localizer`."""
    from bayesfilter.robot import Region

    if within is None:
        return {"relocalize": "on request"} if relocalize == "never" else {}
    if relocalize == "never":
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
    plot: Plot = None,
    reference: Annotated[
        Path | None, file_option("--reference", "A TUM trajectory to measure errors against.")
    ] = None,
    watch: Annotated[bool, Option("--watch", help="Then replay the log in a window.")] = False,
    smooth: Annotated[
        bool, Option("--smooth", help="Revise each pose by the scans that came after it.")
    ] = False,
    kind: Annotated[Filter, _filter("The kind of belief.", "--filter")] = "grid",
    initial: Annotated[
        Triple, _filter("The first pose, if known, in m and rad.", metavar="X Y HEADING")
    ] = None,
    relocalize: Annotated[
        Relocalize, _filter("Whether to search for a robot that has been lost.")
    ] = "anywhere",
    relocalize_within: Annotated[
        Limits, _filter("Search for it only here, in m.", metavar="XMIN XMAX YMIN YMAX")
    ] = None,
    cell: Annotated[float, _filter("The grid's cell size, in m.", metavar="M")] = 0.1,
    drive: Annotated[Drive, _filter("Whether it can move sideways.")] = "differential",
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
    from bayesfilter.robot import Localizer, Odometry, read_bag_map, read_map
    from bayesfilter_sim.localizing.console import describe
    from bayesfilter_sim.localizing.outputs import check_outputs
    from bayesfilter_sim.localizing.recording import Recording
    from bayesfilter_sim.localizing.results import write_results
    from bayesfilter_sim.localizing.run import LogRun

    search = _search_options(relocalize, relocalize_within)
    files = {"--out": out, "--json": json, "--csv": csv, "--plot": plot}
    outputs = {option: path for option, path in files.items() if path}
    log = Recording(
        logs,
        scan_topics=scan_topics or (),
        odom=odom,
        base_frame=base_frame,
        mount=mount,
        upside_down=upside_down,
    )
    with log.scans("Localizing") as scans:
        check_outputs(outputs, filter(None, [reference, *log.files()]), map_file)
        if map_file:
            floor = read_map(map_file)
        else:
            floor = read_bag_map(logs, scan_topics=scan_topics or (), warn=log.warn)
        odometry = Odometry(drive=drive)
        localizer = Localizer(floor, initial, odometry, filter=kind, cell=cell, seed=seed, **search)
        run = LogRun(log.path, map_file, copy.copy(localizer) if watch else localizer)
        summary = write_results(run, log, scans, outputs, reference, smooth)
    print(describe(summary))
    if watch:
        options = log.options | {"other_parts": logs[1:]}
        source = map_file or log.path
        watch_log(log.path, source, log_options=options, localizer=localizer, reference=reference)
