"""Saving a scenario together with copies of what it needs, so that its folder can be passed on."""

import shutil
from pathlib import Path
from typing import Any

from bayesfilter.output import replacing
from bayesfilter.robot import write_map
from bayesfilter_sim.config import tables
from bayesfilter_sim.config.files import Files
from bayesfilter_sim.config.section import dotted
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
    others = [
        (dotted(key), file, suffix)
        for key, file, suffix in tables.paths_in(scenario.table)
        # An installed plug-in is named by its module, and has no file to copy.
        if key[0] != "world" and Path(file).is_absolute() and is_outside(file)
    ]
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
        files = list(dict.fromkeys(file for _, file, _ in others))
        for key, file, suffix in others:
            # Numbered, since files from different folders may share a name.
            copy = extras / f"{files.index(file) + 1}-{Path(file).name}"
            shutil.copyfile(file, copy)
            moved[key] = f"{copy}{suffix}"
        with replacing(path) as scratch:
            scratch.write_text(scenario.to_toml(folder, moved), encoding="utf-8")
    except BaseException:
        if maps or others:
            shutil.rmtree(extras)
        raise
