"""Saving a scenario together with copies of what it needs, so that its folder can be passed on."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bayesfilter.output import replacing
from bayesfilter.robot import write_map
from bayesfilter_sim.config import tables
from bayesfilter_sim.config.files import Files
from bayesfilter_sim.scenario.catalog import bundled_folder
from bayesfilter_sim.scenario.loading import Scenario


def extras_of(path: Path) -> Path:
    """The folder for the copies that the scenario at `path` needs."""
    return path.with_name(f"{path.stem}-files")


def pack(scenario: Scenario, path: Path, painted: bool) -> None:
    """Write the scenario to `path`.

    Maps and other files from outside its folder are copied to `extras_of(path)`, as is a map whose
    walls have been `painted`. A log stays where it is, since it may be gigabytes long.
    """
    folder = path.resolve().parent
    extras = extras_of(path.resolve())

    def is_outside(file: str) -> bool:
        return not any(map(Path(file).is_relative_to, (folder, bundled_folder())))

    world = scenario.settings.world
    maps = {key: file for key in ("map", "assumed_map") if (file := getattr(world, key))}
    if not ((painted and world.map) or any(map(is_outside, maps.values()))):
        maps = {}
    # By key: a file, and what follows its name in the key's value.
    others = {key: (file, rest) for key, file, rest in _other_files(scenario) if is_outside(file)}
    moved: dict[str, Any] = {}
    if maps or others:
        extras.mkdir()
    try:
        for key, file in maps.items():
            floor = scenario.world.floor if key == "map" else world.read(file, Files())
            assert floor is not None
            write_map(extras / f"{key}.yaml", floor)
            moved[f"world.{key}"] = str(extras / f"{key}.yaml")
        if maps and world.resolution:
            moved["world.resolution"] = tables.REMOVED
        files = list(dict.fromkeys(file for file, _ in others.values()))
        for key, (file, rest) in others.items():
            # Numbered, since files from different folders may share a name.
            copy = extras / f"{files.index(file) + 1}-{Path(file).name}"
            shutil.copyfile(file, copy)
            moved[key] = f"{copy}{rest}"
        with replacing(path) as scratch:
            scratch.write_text(scenario.to_toml(folder, moved), encoding="utf-8")
    except BaseException:
        if maps or others:
            shutil.rmtree(extras)
        raise


def _other_files(scenario: Scenario) -> Iterator[tuple[str, str, str]]:
    """The key, the path and any ":Class" of each file that a sensor or a filter names."""
    for group in ("sensors", "filters"):
        for name, spec in getattr(scenario.settings, group).items():
            module, _, kind = spec.type.rpartition(":")
            if module.endswith(".py"):
                yield f"{group}.{name}.type", module, f":{kind}"
            for key in ("solution", "poses") if group == "filters" else ():
                if file := getattr(spec, key, None):
                    yield f"{group}.{name}.{key}", file, ""
