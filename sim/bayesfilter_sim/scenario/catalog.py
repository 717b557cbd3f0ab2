"""The scenarios that ship with the simulator."""

from pathlib import Path

import tomli

from bayesfilter import BadFile

DEFAULT = "kidnap"
"""What `bayesfilter watch` opens when it is given nothing."""


def bundled_scenarios() -> dict[str, Path]:
    """The file of each bundled scenario, by name."""
    package = Path(__file__).resolve().parents[1]
    folder = package / "bundled"
    if not folder.is_dir():  # running from a checkout
        folder = package.parents[1] / "scenarios"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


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
