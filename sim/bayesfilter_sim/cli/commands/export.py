"""``bayesfilter export``: a scenario as a ROS 2 bag, for any localizer to run on."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    scenario: Annotated[str, Argument(help="A scenario file, or a name from `bayesfilter list`.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write to.")],
    seed: Annotated[int | None, Option(metavar="N", min=0, help="In place of the file's.")] = None,
) -> None:
    """Write a scenario as a ROS 2 bag, a map and the true poses, to test any localizer with."""
    from bayesfilter_sim.exporting.bag import lasers_of
    from bayesfilter_sim.exporting.folder import JUDGE, POSES, export
    from bayesfilter_sim.reports.console import note
    from bayesfilter_sim.scenario.loading import load_scenario

    loaded = load_scenario(scenario)
    export(loaded if seed is None else loaded.with_values({"seed": seed}), out)
    lasers = lasers_of(loaded.settings)
    for name in sorted(loaded.settings.sensors.keys() - lasers.keys()):
        note(f"warning: the sensor {name!r} is left out; a bag holds only lasers and sonars")
    topics = ", ".join(f"{name} on {laser.topic}" for name, laser in lasers.items())
    judge = f'"{out / JUDGE}"' if " " in str(out) else out / JUDGE
    print(f"Wrote bag ({topics}), map.yaml, truth.tum and {JUDGE} in {out}.")
    print(f"Have your localizer write {out / POSES}, and then:")
    print(f"  bayesfilter test {judge}\n  bayesfilter watch {judge}")
