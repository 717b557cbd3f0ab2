"""Painting walls, and saving scenarios that work on another computer."""

import shutil
from pathlib import Path

import numpy as np
import pygame
import pytest
from PIL import Image

from bayesfilter_sim import Run, load_scenario, run_scenario
from bayesfilter_sim.scenario.catalog import bundled_folder
from bayesfilter_sim.viewer.playback import file_watcher
from viewer.screen import ROOM, scenario_file

DRAWN = ROOM.replace("[2.0, 2.0, 0.0]", "[2.0, 2.5, 0.0]")
PLAN = """
world = { map = "plan.png", resolution = 0.1 }
robot = { start = [2.0, 2.5, 0.0], route = "still" }
duration = 1.0
"""


def draw_plan(path):
    """The outer walls of `ROOM`."""
    Image.fromarray(np.pad(np.full((50, 80), 255, np.uint8), 10)).save(path)


def range_ahead(screen):
    screen.go_to(1)
    return screen.frame.readings[0].ideal[90]


def moved_away(pattern, tmp_path):
    """The scenario among the files that match, once they alone are in another folder."""
    other = tmp_path / "other" / "computer"
    other.mkdir(parents=True)
    for path in list(Path().glob(pattern)):
        shutil.move(path, other)
    (saved,) = other.glob("*.toml")
    return saved


@pytest.mark.parametrize(("text", "painted"), [(DRAWN, 3.0), (PLAN, 3.4)], ids=["drawn", "image"])
def test_walls_are_painted_erased_undone_and_saved(watch, tmp_path, text, painted):
    draw_plan("plan.png")
    original = Path("plan.png").read_bytes()
    screen = watch(scenario_file(text))
    assert range_ahead(screen) == pytest.approx(7.0, abs=0.1)
    screen.click("walls")
    screen.drag(screen.at(5.5, 1.5), screen.at(5.5, 4.5))
    assert range_ahead(screen) == pytest.approx(painted, abs=0.15)
    screen.click(screen.at(5.5, 2.5), button=3)
    assert range_ahead(screen) == pytest.approx(7.0, abs=0.1)
    screen.press("z", mod=pygame.KMOD_LCTRL)
    assert range_ahead(screen) == pytest.approx(painted, abs=0.15)
    world = screen.snapshot.world
    assert world.assumed_floor is world.floor
    screen.click("save")
    assert Path("plan.png").read_bytes() == original
    assert Path("mine.toml").read_text(encoding="utf-8") == text
    Path("plan.png").unlink()
    saved = Run(moved_away("mine-saved-1*", tmp_path))
    assert saved.world.floor.matches(world.floor)


def test_a_wall_on_the_robot_is_refused(watch):
    screen = watch(scenario_file(ROOM), step=1)
    screen.press("p")
    screen.click(screen.at(2.1, 2.1))
    assert "the robot does not fit" in screen.text()
    assert screen.player.source.strokes == ()


def test_painted_walls_outlast_a_reload(watch, monkeypatch):
    monkeypatch.setattr(file_watcher, "POLL", 0)
    screen = watch(scenario_file(ROOM))
    screen.press("p")
    screen.click(screen.at(5.5, 2.5))
    scenario_file(ROOM.replace("20.0", "9.0"))
    screen.settle()
    assert screen.snapshot.source.duration == 9
    assert screen.snapshot.world.tiles.marks[2, 5] == "#"


def test_a_corridor_cannot_be_painted(watch):
    screen = watch("corridor")
    screen.press("p")
    assert "no walls to paint" in screen.text()
    assert not screen.view.painting


def test_a_saved_bundled_scenario_is_one_file_with_no_path_in_it(watch, tmp_path):
    screen = watch("office")
    screen.click("save")
    assert [path.name for path in Path().iterdir()] == ["office-saved-1.toml"]
    saved = moved_away("*.toml", tmp_path)
    assert 'map = "bundled:maps/office.yaml"' in saved.read_text(encoding="utf-8")
    assert load_scenario(saved).settings.world.map == str(bundled_folder() / "maps" / "office.yaml")


def test_a_map_and_a_plug_in_from_elsewhere_are_saved_too(watch, tmp_path, monkeypatch):
    source = tmp_path / "source"
    source.mkdir()
    draw_plan(source / "plan.png")
    plugin = "from bayesfilter_sim.filters.gaussian import ExtendedSpec as Mine"
    scenario_file(plugin, source / "own.py")
    text = PLAN + 'sensors.gps.type = "position"\nfilters.own.type = "own.py:Mine"'
    path = scenario_file(text, source / "mine.toml")
    expected = run_scenario(path).filters["own"].estimate
    Path("work").mkdir()
    monkeypatch.chdir("work")
    screen = watch(path)
    screen.click("save")
    assert "with the folder mine-saved-1-files" in screen.text()
    shutil.rmtree(source)
    saved = moved_away("*", tmp_path)
    np.testing.assert_array_equal(run_scenario(saved).filters["own"].estimate, expected)
