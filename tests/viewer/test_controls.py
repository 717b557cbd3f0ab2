import math

import numpy as np
import pygame
import pytest

from bayesfilter_sim import bundled_scenarios
from bayesfilter_sim.viewer.graphics import raster, theme
from bayesfilter_sim.viewer.panels.view import LAYERS
from viewer.screen import ROOM, scenario_file


@pytest.fixture
def room(watch):
    return watch(scenario_file(ROOM), step=1)


@pytest.mark.parametrize("buttons", [False, True])
def test_play_pause_speed_back_and_restart(watch, buttons):
    screen = watch("outliers", step=1)
    keys = {"play": "space", "faster": "]", "slower": "[", "back": "b", "restart": "r"}

    def use(control):
        screen.click(control) if buttons else screen.press(keys[control])

    screen.wait(1)
    assert screen.frame.step == 1
    for control, time in [("play", 1.2), ("faster", 3.2), ("slower", 4.2), ("play", 4.2)]:
        use(control)
        screen.wait(1)
        assert screen.frame.time == pytest.approx(time)
    use("back")
    assert screen.frame.step == 20
    use("restart")
    assert (screen.frame.step, len(screen.snapshot.result.time)) == (0, 0)


def test_a_step_shows_the_prediction_and_then_the_posterior(watch):
    screen = watch("bayes")
    screen.press("n")
    likelihood = theme.mix(theme.PANEL, theme.READING, 0.6)
    assert screen.snapshot.displays["grid"].heatmap.peak == pytest.approx(1 / 4)
    assert "Standing still left the best cell at 25%." in screen.text()
    assert screen.count(likelihood) < 100
    screen.click("step")
    assert screen.frame.step == 1
    assert screen.snapshot.displays["grid"].heatmap.peak == pytest.approx(4 / 7)
    assert "25% \N{MULTIPLICATION SIGN} likelihood 0.8 ÷ evidence 0.35 = 57%" in screen.text()
    assert screen.count(likelihood) > 10_000


def test_the_run_stops_at_its_end_and_can_go_on(watch):
    screen = watch("bayes", step=14)
    screen.press("space")
    screen.wait(8, each=1)
    assert screen.frame.step == 15
    assert "The run is over" in screen.text()
    screen.press("space")
    screen.wait(4, each=1)
    assert screen.frame.step == 17


def test_scrubbing_back_gives_the_same_picture(watch):
    screen = watch("outliers", step=50)
    before = screen.pixels(screen.window.layout.stage)
    screen.slide("time", 1.0)
    assert screen.frame.step == 200
    assert (screen.pixels(screen.window.layout.stage) != before).any()
    screen.slide("time", 0.25)
    assert (screen.frame.step, len(screen.snapshot.result.time)) == (50, 200)
    assert (screen.pixels(screen.window.layout.stage) == before).all()


def test_driving(room):
    room.hold("up")
    room.wait(0.9)
    room.release("up")
    assert room.frame.truth == pytest.approx([2.5, 2.0, 0.0])
    room.hold("a")
    room.wait(0.3)
    room.post(pygame.WINDOWFOCUSLOST)
    room.wait(1)
    assert room.frame.truth == pytest.approx([2.5, 2.0, 0.6])


def test_a_robot_without_a_heading_drives_along_the_axes_and_resumes(watch):
    screen = watch("linear")
    screen.press("up")
    screen.wait(2)
    assert screen.frame.truth == pytest.approx([3.0, 3.4])
    screen.press("return")
    screen.wait(2)
    assert screen.frame.truth[0] > 4


def test_a_click_sets_a_goal(room):
    room.click(room.at(4.0, 5.0))
    room.go_to(150)
    assert room.frame.truth[:2] == pytest.approx([4.0, 5.0], abs=0.05)


def test_dragging_the_robot_kidnaps_it(room):
    room.drag(room.at(2.0, 2.0), room.at(7.0, 5.0))
    assert room.frame.truth[:2] == pytest.approx([7.0, 5.0], abs=0.02)
    assert room.view.centre is None
    assert room.count(theme.BAD, room.window.layout.transport) > 10
    room.drag(room.at(7.0, 5.0), room.at(0.5, 2.0))
    assert 1.2 <= room.frame.truth[0] < 1.4, "dropped in a wall, it lands beside it"
    before = room.frame.truth
    room.press("k")
    assert math.dist(before[:2], room.frame.truth[:2]) > 3


def test_an_obstacle_is_drawn_and_blocks_the_laser(room):
    assert room.frame.readings[0].ideal[90] == pytest.approx(7.0, abs=0.06)
    before = room.pixels()[room.at(4.0, 2.1)]
    room.click(room.at(4.0, 2.0), button=3)
    assert room.frame.readings[0].ideal[90] == pytest.approx(1.7, abs=0.03)
    assert room.pixels()[room.at(4.0, 2.1)][0] > before[0] + 30


def test_what_a_world_cannot_do_is_refused_in_words(watch):
    screen = watch("corridor", step=3)
    screen.click(screen.at(5.0), button=3)
    assert "furniture needs a floor" in screen.text()
    assert screen.frame.step == 3


def test_noise_sliders_and_sensor_switches(watch):
    screen = watch("overconfident", step=5)
    screen.click("tab Noise")
    screen.slide("sensors.gps.noise.std", 0.75)
    gps = screen.frame.settings.sensors["gps"]
    assert (gps.noise.std, gps.assumed.std) == (1.0, 0.05)
    screen.slide("sensors.gps.assumed.std", 0.5)
    screen.slide("odometry.noise.travel", 0)
    screen.press("tab")
    screen.slide("filters.overconfident.assumed.gps.std", 1)
    settings = screen.frame.settings
    assert [settings.assumed_by(f, "gps").std for f in settings.filters.values()] == [0.1, 10]
    assert settings.odometry.noise.travel == 0
    for readings in (0, 1):
        screen.click("sensor gps")
        assert len(screen.frame.readings) == readings


def test_pan_zoom_follow_and_fit(room):
    home, spot = room.at(2.0, 2.0), room.at(7.0, 5.0)
    room.move(spot)
    room.post(pygame.MOUSEWHEEL, x=0, y=2)
    assert room.at(7.0, 5.0) == pytest.approx(spot, abs=1)
    assert math.dist(room.at(2.0, 2.0), spot) == pytest.approx(1.44 * math.dist(home, spot), abs=3)
    room.drag(spot, np.add(spot, (-40, 25)))
    assert room.at(7.0, 5.0) == pytest.approx(np.add(spot, (-40, 25)), abs=1)
    assert room.frame.step == 1, "a drag is no click"
    room.press("f", *"=" * 20)
    assert room.at(2.0, 2.0) == pytest.approx(room.camera.rect.center, abs=1)
    room.press("0")
    assert room.at(2.0, 2.0) == home


@pytest.mark.parametrize("layer", LAYERS)
def test_each_layer_switches(watch, layer):
    text = 'extends = "two-peaks"\nfilters.cloud = { type = "particles", particles = 300 }'
    screen = watch(scenario_file(text), step=12)
    before = screen.pixels(screen.camera.rect)
    screen.press(str(list(LAYERS).index(layer) + 1))
    assert (screen.pixels(screen.camera.rect) != before).any(axis=2).sum() > 20
    screen.click("tab Layers")
    screen.click(f"layer {layer}")
    assert (screen.pixels(screen.camera.rect) == before).all()


def test_filters_overlaid_or_side_by_side(watch):
    screen = watch("linear", step=20)
    assert all(screen.count(colour, screen.camera.rect) for colour in theme.FILTERS[:2])
    screen.click("split")
    counts = [screen.count(theme.FILTERS[1], pane.camera.rect) for pane in screen.window.panes]
    assert counts[0] == 0 < counts[1]
    heat = raster.shade(theme.FILTERS[1], 0.65)
    assert screen.count(heat, screen.window.layout.steps) == 0
    screen.click("filter kalman")
    assert screen.count(heat, screen.window.layout.steps) > 100
    screen.press("v")
    assert [pane.names for pane in screen.window.panes] == [["grid", "kalman"]]


def test_hovering_gives_a_cells_probability(watch):
    screen = watch("linear", step=10)
    belief = screen.frame.filters["grid"].belief
    screen.move(screen.at(*belief.mode))
    assert f"{100 * belief.probabilities.max():.3g}% in this cell of 20 cm" in screen.text()


def test_help_and_the_picker_cover_the_window(watch):
    screen = watch(scenario_file('extends = "linear"'), step=2)
    screen.click("help")
    assert "Drop an obstacle" in screen.text()
    screen.click(screen.at(8.0, 5.0))
    screen.click("play")
    assert (screen.frame.step, screen.player.request.playing) == (2, False)
    screen.press("escape", "o")
    screen.click(f"open {bundled_scenarios()['corridor']}")
    assert (screen.snapshot.result.name, screen.view.overlay) == ("corridor", "")
    screen.click("scenarios")
    screen.click("open mine.toml")
    assert screen.snapshot.result.name == "mine"
    screen.press("q")
    assert screen.window.closed


def test_a_long_sidebar_scrolls(watch):
    sensors = "".join(f'sensors.fix{n} = {{ type = "position" }}\n' for n in range(12))
    screen = watch(scenario_file(f'extends = "outliers"\n{sensors}'), size=(960, 600))
    screen.click("tab Noise")
    assert "odometry.noise.travel" not in screen.window.widgets.elements
    screen.post(pygame.MOUSEWHEEL, x=0, y=-99)
    assert screen.window.layout.sidebar.contains(screen.widget("odometry.assumed.travel"))


def test_controls_follow_a_resize(room):
    pygame.display.set_mode((1920, 1080), pygame.RESIZABLE)
    room.settle()
    assert room.widget("help").right > 1880
    room.drag(room.at(2.0, 2.0), room.at(7.0, 5.0))
    assert room.frame.truth[:2] == pytest.approx([7.0, 5.0], abs=0.02)
