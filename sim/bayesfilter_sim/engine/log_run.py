"""The run that ``localize --watch`` shows."""

import copy
from pathlib import Path
from typing import Any

from bayesfilter.robot import Localizer, PoseGrid, read_tum
from bayesfilter_sim.config.validation import validated
from bayesfilter_sim.engine.runner import Runner
from bayesfilter_sim.filters.localizing import first_frame
from bayesfilter_sim.scenario.settings import Settings
from bayesfilter_sim.scenario.sources.log import Log, read_scans
from bayesfilter_sim.scenario.sources.recorded import RecordedSource
from bayesfilter_sim.world.terrain import World


def run_of_log(
    log: Path, map: Path, reference: Path | None, options: dict[str, Any], localizer: Localizer
) -> Runner:
    """A run of an unused `localizer` over a log, with the poses that `replay` gives.

    `map` is the file that the localizer's map came from, and `options` go to `read_scans`.
    """
    name = "grid" if isinstance(localizer.belief, PoseGrid) else "particles"
    # The rest are the defaults for a log: no added noise, until the window's sliders add some.
    chosen = {
        "description": f"A recorded log, localized on {map.name}.",
        "world": {"log": str(log)},
        "robot": {"drive": localizer.odometry.drive},
        "filters": {name: {"type": name}},
    }
    settings = validated(Settings, chosen, {"recorded": True})
    world = World(3, localizer.floor, None, settings.robot.radius, ring=False)
    # `localize` has printed the log's warnings already.
    scans, stamped = read_scans(log, **options, warn=lambda _: None)
    recorded = Log.of(scans, stamped, read_tum(reference) if reference else None)
    run = Runner(log.stem, RecordedSource(world, settings, recorded), settings.seed)
    run.frame = run.frame._replace(filters={name: first_frame(copy.copy(localizer))})
    return run
