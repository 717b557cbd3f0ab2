"""The run that ``localize --watch`` shows."""

import copy
from functools import partial
from pathlib import Path
from typing import Any

from bayesfilter.robot import Localizer, PoseGrid
from bayesfilter_sim.config.files import Files
from bayesfilter_sim.engine.runner import Run
from bayesfilter_sim.filters.localizing import first_frame
from bayesfilter_sim.scenario.loading import Scenario
from bayesfilter_sim.scenario.reading import MergedFiles
from bayesfilter_sim.scenario.sources.log import read_scans


def run_of_log(
    log: Path, map: Path, reference: Path | None, options: dict[str, Any], localizer: Localizer
) -> Run:
    """A run of an unused `localizer` over a log, with the poses that `replay` gives.

    `map` is `log` itself for a bag's own map, and `options` go to `read_scans`. The run has
    settings so that the window can add noise to the log.
    """
    files = Files()
    if map == log:
        files.content_of(str(log), lambda _, map_of: localizer.floor, map_of=())
    else:
        files.read(str(map), lambda _: localizer.floor)
    # `localize` has printed the log's warnings already.
    files.read(str(log), partial(read_scans, **options, warn=lambda _: None))
    paths = {"map": None if map == log else map, "log": log, "reference": reference}
    name = "grid" if isinstance(localizer.belief, PoseGrid) else "particles"
    table = {
        "description": f"A recorded log, localized on {map.name}.",
        "world": {key: str(path) for key, path in paths.items() if path},
        "robot": {"drive": localizer.odometry.drive},
        "filters": {name: {"type": name}},
    }
    run = Run(Scenario(MergedFiles(table, (log,), {}), files))
    run.frame = run.frame._replace(filters={name: first_frame(copy.copy(localizer))})
    return run
