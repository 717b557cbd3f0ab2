"""The scenarios that ship with the simulator."""

from pathlib import Path

import tomli

from bayesfilter import BadFile

DEFAULT = "rooms"
"""What `bayesfilter watch` opens when it is given nothing."""
BUNDLED = "bundled:"
"""A path that starts with this is in `bundled_folder`, wherever that is on this computer."""
COURSE = {
    "Grids and particles": {
        "bayes": "Bayes' theorem, with no motion",
        "corridor": "Predict and innovate, among doors that look alike",
        "rooms": "A belief over a whole floor narrows, and survives a kidnap",
        "tiles": "Several weak sensors add up",
        "swarm": "The belief as particles, few enough to see",
    },
    "Kalman filters": {
        "linear": "The grid and the Kalman filter agree on a linear problem",
        "tunnel": "With no readings, uncertainty must grow",
        "landmarks": "The extended and unscented filters",
        "two-peaks": "One Gaussian cannot hold two places",
        "overconfident": "Assuming too little noise, and how that is caught",
    },
    "A robot in a building": {
        "office": "A laser finds position and heading at once",
        "particles": "A grid and particles on the same scans",
        "sonar": "Cheap sensors leave more places possible",
        "twin-rooms": "In identical rooms, the right belief keeps both",
        "long-corridor": "A scan can fix one direction and not the other",
        "mapping": "With no map, the robot builds one and closes a loop",
    },
    "When things go wrong": {
        "outliers": "A gate refuses readings that are implausible",
        "latency": "Readings that arrive late",
        "slip": "Odometry that is wrong for a while",
        "crowd": "People and boxes that the map lacks",
        "kidnap": "Finding the robot again after it is carried away",
    },
}
"""The bundled scenarios in the order to learn from them: by chapter, each with its lesson."""


def bundled_folder() -> Path:
    """Where the bundled scenarios and their maps are."""
    package = Path(__file__).resolve().parents[1]
    installed = package / "bundled"
    return installed if installed.is_dir() else package.parents[1] / "scenarios"


def bundled_scenarios() -> dict[str, Path]:
    """The file of each bundled scenario, by name, in the order of the course."""
    folder = bundled_folder()
    return {name: folder / f"{name}.toml" for chapter in COURSE.values() for name in chapter}


def description_of(path: Path) -> str:
    """That of a bundled scenario, without loading it."""
    return str(tomli.loads(path.read_text(encoding="utf-8"))["description"])


def find_scenario(name: str | Path, folder: Path = Path()) -> Path:
    """The file that `name` means: a path from `folder`, or else a bundled scenario."""
    path = folder / name
    bundled = bundled_scenarios()
    if path.is_file():
        return path
    if str(name).lower() in bundled:
        return bundled[str(name).lower()]
    if path.is_dir():
        raise BadFile(f"{path}: is a folder; name a scenario file")
    from bayesfilter_sim.config.section import suggest

    beside = [str(Path(name).with_name(file.name)) for file in path.parent.glob("*.toml")]
    raise BadFile(f"{path}: no such file or bundled scenario; {suggest(name, [*beside, *bundled])}")
