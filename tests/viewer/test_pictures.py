import itertools

import numpy as np
import pygame
import pytest

from bayesfilter.robot import OccupancyMap, write_map
from bayesfilter_sim import bundled_scenarios
from bayesfilter_sim.viewer.graphics import theme
from bayesfilter_sim.viewer.panels.view import TABS
from viewer.screen import ROOM, scenario_file

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISIONS = {
    "normal": np.eye(3),
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def xyz(colour, vision="normal"):
    shares = np.array(colour) / 255
    linear = np.where(shares > 0.04045, ((shares + 0.055) / 1.055) ** 2.4, shares / 12.92)
    return TO_XYZ @ (VISIONS[vision] @ linear).clip(0, 1) / TO_XYZ.sum(axis=1)


def lab(colour, vision):
    x, y, z = np.cbrt(xyz(colour, vision))
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.fixture(params=["dark", "light"])
def each_theme(request):
    theme.use(light=request.param == "light")
    yield
    theme.use(light=False)


@pytest.mark.parametrize("vision", VISIONS)
def test_colours_that_share_the_stage_can_be_told_apart(vision, each_theme):
    colours = [*theme.FILTERS, theme.TRUTH, theme.READING]
    for one, other in [*itertools.combinations(colours, 2), (theme.GOOD, theme.BAD)]:
        assert np.linalg.norm(lab(one, vision) - lab(other, vision)) > 20, (one, other)


def test_text_has_the_contrast_that_wcag_asks_for(each_theme):
    for ink in (theme.INK, theme.SOFT, theme.FAINT, theme.GOOD, theme.BAD):
        darker, lighter = sorted([xyz(ink)[1], xyz(theme.PANEL)[1]])
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5


def assert_tidy(screen):
    lines = screen.writing()
    assert len(lines) > 30
    assert [words for words, _, cut in lines if cut] == []
    # The letters on tiles are part of the map, which labels may cover.
    pairs = itertools.combinations([line for line in lines if line[0] not in theme.TILES], 2)
    assert [(a[0], b[0]) for a, b in pairs if a[1].colliderect(b[1])] == []
    rects = [element.rect for element in screen.window.widgets.elements.values()]
    assert not any(a.colliderect(b) for a, b in itertools.combinations(rects, 2))


@pytest.mark.parametrize("size", [(960, 600), (1920, 1080)], ids=str)
@pytest.mark.parametrize("name", bundled_scenarios())
def test_no_text_is_cut_or_overlaps(watch, name, size):
    screen = watch(name, size=size)
    for tab, step in zip(TABS, (15, 2, 0), strict=True):
        screen.view.show_tab(tab)
        screen.go_to(step)
        assert_tidy(screen)
    screen.press("t", "n", "n")
    assert_tidy(screen)


@pytest.mark.parametrize("keys", ["h", "o", "th", "to"])
def test_the_help_and_the_picker_are_whole(watch, keys):
    screen = watch("bayes", size=(960, 600))
    screen.press(*keys)
    assert [words for words, _, cut in screen.writing() if cut] == []


def test_the_projector_theme_is_light_and_large(watch):
    screen = watch("rooms", step=5)

    def look():
        (ink,) = [ink for words, ink, _ in screen.writing() if words == "Posterior"]
        return ink.width, screen.pixels().mean()

    width, lightness = look()
    screen.press("t")
    assert look()[0] > 1.25 * width
    assert look()[1] > 200 > 60 > lightness
    screen.press("t")
    assert look() == (width, lightness)


def test_the_four_pictures_enlarge(watch):
    screen = watch("rooms", step=5)
    wall = theme.mix(theme.FLOOR, theme.WALL, 0.45)
    small = screen.count(wall, screen.window.layout.steps)
    screen.click(screen.window.layout.steps.center)
    assert screen.count(wall, screen.window.layout.steps) > 5 * small > 0
    screen.press("escape")
    screen.post(pygame.WINDOWLEAVE)  # The tooltip would cover some of the pictures.
    assert screen.count(wall, screen.window.layout.steps) == small
    assert screen.frame.step == 5


def test_messages_do_not_cover_the_map(watch):
    screen = watch("rooms", step=5)
    before = screen.pixels(screen.window.layout.stage)
    screen.press("s", mod=pygame.KMOD_LCTRL)
    assert "Saved as" in screen.text()
    assert (screen.pixels(screen.window.layout.stage) == before).all()
    screen.player.error = ValueError("a long complaint " * 40)
    complaint = [(ink, cut) for words, ink, cut in screen.writing() if "complaint" in words]
    assert len(complaint) > 2
    assert all(ink.bottom <= screen.window.layout.stage.top and not cut for ink, cut in complaint)


def test_a_kidnap_is_explained(watch):
    screen = watch("kidnap", step=119)
    assert "far better fit" not in screen.text() and "of the beams miss" not in screen.text()
    screen.press("n")
    assert "Allowing for a kidnap spread the belief" in screen.text()
    screen.press("n")
    assert "of the beams miss" in screen.text()
    screen.go_to(122)
    assert screen.frame.filters["grid"].status == "localized"


def test_a_scan_that_fits_nowhere_is_explained(watch):
    garbled = 'extends = "office"\nsensors.lidar.noise.outliers = 0.95\n'
    assert "singled out no place" in watch(scenario_file(garbled), step=20).text()


def test_the_heat_map_is_readable_from_even_to_peaked(watch):
    screen = watch(scenario_file(ROOM))
    screen.view.layers = frozenset({"heat"})
    screen.press("0")
    even = screen.pixels()[screen.at(7.0, 5.0)]
    assert theme.FLOOR[2] + 30 < even[2] < theme.ACCENT[2] - 60
    screen.go_to(1)
    assert screen.pixels()[screen.at(7.0, 5.0)] == pytest.approx(theme.FLOOR, abs=3)
    belief = screen.frame.filters["grid"].belief
    assert screen.pixels()[screen.at(*belief.states[belief.weights.argmax()])].min() > 180


def test_a_turned_map_and_its_belief_line_up(watch, tmp_path):
    cells = np.full((60, 100), 100, np.int8)
    cells[4:-4, 4:-4], cells[30:, 60:] = 0, 100
    floor = OccupancyMap(cells, 0.05, (3.0, -2.0, 0.7))
    write_map(tmp_path / "turned.yaml", floor)
    screen = watch(scenario_file('world.map = "turned.yaml"'), step=10)
    screen.view.layers = frozenset({"heat"})
    screen.press("0")
    pixels = screen.pixels()
    assert pixels[screen.at(*floor.to_world(45, 80))][0] > theme.FLOOR[0] + 25
    x, y = screen.at(*screen.frame.truth)
    assert pixels[x - 15 : x + 15, y - 15 : y + 15, 0].max() > 180


def test_the_heading_rose_points_the_way(watch):
    headings = watch("landmarks", step=100).snapshot.displays["extended"].headings
    assert headings.sum() == pytest.approx(1)
    assert headings.argmax() * 360 / len(headings) == pytest.approx(90, abs=10)


def test_hypotheses_status_and_verdicts_are_written(watch):
    text = watch("twin-rooms", step=30).text()
    assert text.count("50%") >= 4
    assert "ambiguous" in text
    assert "2, one of them right" in text


@pytest.mark.parametrize(
    ("expect", "step", "words", "crosses"),
    [
        ("rmse = 9", 10, "1 of 1 met", False),
        ("rmse = 0", 10, "0 of 1 met", True),
        ("rmse = 0", 5, "1 pending", False),
        ("final_error = 0", 5, "1 pending", False),
        ("max_error = 0", 5, "0 of 1 met", True),
    ],
)
def test_an_expectation_is_marked_once_it_is_decided(watch, expect, step, words, crosses):
    text = f'world.corridor = "..D."\nfilters.k = {{ type = "kalman", expect.{expect} }}'
    screen = watch(scenario_file(text + '\nsensors.gps.type = "position"\nduration = 1'), step=step)
    assert words in screen.text()
    assert bool(screen.count(theme.BAD, screen.window.layout.sidebar)) == crosses


def test_a_grid_and_a_kalman_filter_that_agree_chart_the_same_entropy(watch):
    snapshot = watch("linear", step=20).snapshot
    assert snapshot.entropy("grid")[1:] == pytest.approx(snapshot.result.filters["grid"].entropy)
    assert snapshot.entropy("kalman") == pytest.approx(snapshot.entropy("grid"), abs=0.15)


def test_half_a_step_does_not_give_the_posterior_away(watch):
    screen = watch("bayes", step=0)
    screen.press("n")
    assert "57%" not in screen.text()
    screen.press("n")
    assert 'Reading "a door" made the best cell 25%' in screen.text()
    assert "57%" in screen.text()


def test_an_empty_reading_is_not_called_late(watch):
    sensor = 'sensors.eye = { type = "landmarks", points = [[8.0, 5.0]], range_max = 1.0 }'
    screen = watch(
        scenario_file(ROOM.replace('type = "grid"', 'type = "extended"') + sensor), step=2
    )
    assert "no reading came" in screen.text()


def test_an_overconfident_filter_is_named_from_behind_another(watch):
    assert "overconfident is overconfident" in watch("overconfident", step=100).text()


def test_the_likelihood_picture_is_the_sensors(watch):
    screen = watch("linear", step=10)
    heatmap, fix = screen.snapshot.breakdown.heatmaps[2], screen.frame.readings[0].values
    density = np.exp(-((heatmap.points - fix) ** 2).sum(axis=1) / 0.72) / (0.72 * np.pi)
    assert heatmap.values * heatmap.scale == pytest.approx(density)


def test_a_passing_fault_is_a_band_in_the_charts(watch):
    screen = watch("tunnel", step=100)
    assert screen.count(theme.mix(theme.STAGE, theme.BAD, 0.12), screen.window.layout.charts) > 3000
    assert "denied" in screen.text()


def test_every_kind_of_belief_in_a_corridor(watch):
    filters = "".join(f'filters.{n}.type = "{n}"\n' for n in ("kalman", "grid", "particles"))
    text = f'world.corridor = "..D...r..."\nsensors.gps.type = "position"\n{filters}'
    screen = watch(scenario_file(text), step=8)
    for colour in theme.FILTERS[:3]:
        assert screen.count(colour, screen.camera.rect) > 200
        screen.press("tab")
    screen.press("v")
    assert len(screen.window.panes) == 3


def test_a_mapper_shows_its_own_map_and_not_the_true_one(watch):
    screen = watch("mapping", step=5)
    screen.view.layers = frozenset()
    screen.press("0")
    assert screen.pixels()[screen.at(6.0, 8.0)] == pytest.approx(theme.FLOOR, abs=3)
    assert screen.pixels()[screen.at(5.0, 2.3)] == pytest.approx(theme.STAGE, abs=3)
    screen.go_to(150)
    assert screen.pixels()[screen.at(5.0, 2.3)] == pytest.approx(theme.FLOOR, abs=3)
    assert "Loops closed: 0" in screen.text()
