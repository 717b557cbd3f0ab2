import threading
import time
from pathlib import Path

import numba
import numpy as np
import pygame
import pytest

from bayesfilter.robot import Localizer, read_log, read_map, write_map
from bayesfilter_sim import Run, run_scenario
from bayesfilter_sim.replay import lasers_on, replay
from bayesfilter_sim.viewer import launch
from bayesfilter_sim.viewer.graphics import theme
from bayesfilter_sim.viewer.playback import file_watcher, session
from bayesfilter_sim.viewer.playback.sources import LogSource, ScenarioSource
from viewer.screen import ROOM, scenario_file


def assert_same(live, headless):
    steps = len(live.time)
    np.testing.assert_array_equal(live.truth, headless.truth[:steps])
    for name, ours in live.filters.items():
        for key in ("estimate", "cov", "entropy", "log_evidence", "status"):
            theirs = getattr(headless.filters[name], key)[:steps]
            np.testing.assert_array_equal(getattr(ours, key), theirs)


@pytest.mark.parametrize("name", ["corridor", "latency", "particles"])
def test_the_live_trace_is_the_headless_one(watch, name):
    screen = watch(name, step=37)
    screen.go_to(11)
    screen.press("]", "]", "]", "]", "space")
    while screen.player.request.playing:
        screen.wait(0.1)
    headless = run_scenario(name)
    assert_same(screen.snapshot.result, headless)
    assert screen.snapshot.result.verdicts == headless.verdicts


def test_what_was_saved_replays_exactly(watch):
    screen = watch(ScenarioSource(scenario_file(ROOM), seed=5), step=3)
    screen.click(screen.at(7.0, 2.0))
    screen.go_to(30)
    screen.press("k")
    screen.go_to(20)  # Interfering here undoes that kidnap.
    screen.click(screen.at(5.0, 2.2), button=3)
    screen.click("tab Noise")
    screen.slide("sensors.lidar.noise.std", 0.5)
    screen.hold("w")
    screen.wait(1)
    screen.release("w")
    screen.drag(screen.at(*screen.frame.truth), screen.at(3.0, 5.0))
    screen.click(screen.at(7.0, 5.0))
    screen.go_to(220)
    taken = scenario_file("mine", "mine-saved-1.toml")
    screen.press("s", mod=pygame.KMOD_LCTRL)
    assert "mine-saved-2.toml" in screen.text()
    screen.click("save")
    assert taken.read_text(encoding="utf-8") == "mine"
    assert Path("mine-saved-2.toml").read_bytes() == Path("mine-saved-3.toml").read_bytes()
    headless = run_scenario("mine-saved-2.toml")
    assert [event.type for _, event in headless.events] == ["furniture", "kidnap"]
    assert len(headless.time) == 220
    assert_same(screen.snapshot.result, headless)


def test_a_failed_save_says_so_and_leaves_nothing(watch, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    screen = watch("bayes")
    monkeypatch.setattr(Path, "write_text", full)
    screen.click("save")
    assert "Nothing was saved" in screen.text()
    assert list(Path().iterdir()) == []


def test_edits_reload_and_a_bad_one_leaves_the_run_going(watch, monkeypatch):
    monkeypatch.setattr(file_watcher, "POLL", 0)
    base = scenario_file('extends = "outliers"', "base.toml")
    screen = watch(scenario_file('extends = "base.toml"'), step=5)
    screen.press("space")
    scenario_file('extends = "outliers"\nduraton = 9', base.name)
    screen.wait(1)
    assert "base.toml: duraton" in screen.text()
    assert screen.frame.step >= 9
    scenario_file('extends = "outliers"\nduration = 9', base.name)
    screen.settle()
    assert (screen.snapshot.source.duration, screen.frame.step) == (9, 0)
    assert "duraton" not in screen.text()
    assert "Reloaded mine.toml" in screen.text()


def test_an_edited_plug_in_reloads(watch, monkeypatch):
    monkeypatch.setattr(file_watcher, "POLL", 0)
    source = (
        "import bayesfilter as bf, bayesfilter_sim as sim\n"
        "class Mine(sim.FilterSpec):\n"
        "    def initial(self, setup): return bf.Gaussian([{}, 1], 1.0)\n"
    )
    scenario_file(source.format(2), "mine.py")
    screen = watch(
        scenario_file('extends = "outliers"\n[filters.mine]\ntype = "mine.py:Mine"'), step=5
    )
    scenario_file(source.format(3.25), "mine.py")
    screen.settle()
    assert screen.frame.filters["mine"].estimate[0] == 3.25


def test_the_end_is_announced_only_while_it_is_true(watch):
    screen = watch("outliers", step=199)
    screen.press("space")
    screen.wait(0.5)
    assert "The run is over" in screen.text()
    screen.press("space")
    assert "The run is over" not in screen.text()


def test_a_plug_in_that_raises_pauses_the_run(watch):
    source = """
from bayesfilter_sim.filters.gaussian import KalmanSpec
class Brittle(KalmanSpec):
    def step(self, previous, inputs):
        if inputs.odometry[0] > 5:
            raise RuntimeError("out of range")
        return super().step(previous, inputs)
"""
    scenario_file(source, "brittle.py")
    screen = watch(scenario_file('extends = "linear"\nfilters.own.type = "brittle.py:Brittle"'))
    screen.press("space")
    screen.wait(8)
    assert "RuntimeError: out of range" in screen.text()
    assert not screen.player.request.playing
    truth = screen.frame.truth
    screen.press("b", "n")
    np.testing.assert_array_equal(screen.frame.truth, truth)


def test_the_window_says_that_it_is_compiling_and_responds(watch):
    screen, gate = watch("bayes"), threading.Event()

    class Slow(ScenarioSource):
        def open(self):
            numba.njit(lambda: 1)()
            gate.wait(60)
            return super().open()

    screen.player.open(Slow(screen.player.source.path))
    deadline = time.monotonic() + 60
    while not screen.player.worker.compiled and time.monotonic() < deadline:
        launch.tick(screen.window, 0.0)
    pygame.event.post(pygame.Event(pygame.KEYDOWN, key=pygame.K_h, mod=0))
    text = screen.text()
    gate.set()
    assert "Compiling" in text
    assert "Drop an obstacle" in text


def test_history_is_bounded_and_still_exact(monkeypatch):
    monkeypatch.setattr(session, "CHECKPOINTS", 6)
    ours = session.Session(Run("outliers"))
    ours.go_to(2000)
    assert 3 <= len(ours.checkpoints) <= 6
    ours.go_to(137)
    expected = run_scenario("outliers").filters["gated"].estimate[136]
    np.testing.assert_array_equal(ours.run.frame.filters["gated"].estimate, expected)


def test_a_log_shows_the_poses_that_localize_finds(watch):
    text = (
        ROOM.replace('"still"', '"wander"')
        + "sensors.lidar = { type = 'laser', fov = 3.14159, beams = 181 }"
    )
    run, lines = Run(scenario_file(text)), []
    for _ in range(60):
        frame = run.step()
        numbers = [*frame.readings[0].values, *frame.odometry, *frame.odometry, frame.time]
        lines.append(f"FLASER 181 {' '.join(map(str, numbers))} host {frame.time}\n")
    log = scenario_file("".join(lines), "run.clf")
    write_map("room.yaml", run.world.floor)
    floor = read_map("room.yaml")
    steps = replay(read_log(log), Localizer(floor, cell=0.15), lasers_on(floor))
    poses = [step.estimate.pose for step in steps]
    source = LogSource(log, Path("room.yaml"), None, {}, Localizer(floor, cell=0.15))
    screen = watch(source, step=999)
    assert screen.snapshot.result.filters["grid"].estimate == pytest.approx(
        np.array(poses), abs=1e-6
    )
    assert screen.frame.filters["grid"].estimate == pytest.approx(frame.truth, abs=0.1)
    screen.slide("time", 0.5)
    screen.press("k")
    assert "needs a simulated robot" in screen.text()
    assert screen.frame.step == 30


def test_changes_to_the_building_and_the_localizers_problems_are_shown(watch, monkeypatch):
    monkeypatch.setattr(Localizer, "problems", ("The laser is frozen.",))
    faults = "faults = [{ type = 'glass', at = 0.5, area = { x = [0, 1] } }]"
    screen = watch(scenario_file(f"{faults}\n{ROOM}"), step=2)
    assert "The laser is frozen." in screen.text()
    assert screen.snapshot.result.filters["grid"].problems == ("The laser is frozen.",)

    def glass_pixels():
        pixels = pygame.surfarray.array3d(screen.window.canvas.surface)
        return np.count_nonzero((pixels == theme.ACCENT).all(axis=2))

    before = glass_pixels()
    screen.go_to(6)
    assert glass_pixels() > before + 500
