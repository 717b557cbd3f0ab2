"""Maps that are plain images, and the proximity sensor on them."""

import numpy as np
import pytest
from PIL import Image
from scipy.stats import norm

from bayesfilter import BadFile
from bayesfilter_sim import Run

WORLD = {"map": "plan.png", "resolution": 0.1}


def draw_plan(path, wall=(0, 0, 0, 255), floor=(255, 255, 255, 255)):
    """6 m by 4 m inside walls of 0.5 m, with the top right corner filled."""
    pixels = np.full((50, 70, 4), wall, np.uint8)
    pixels[5:-5, 5:-5] = floor
    pixels[:15, 55:] = wall
    Image.fromarray(pixels).save(path)


@pytest.mark.parametrize(
    "colours",
    [{}, {"wall": (150, 150, 150, 255)}, {"floor": (0, 0, 0, 0)}, {"floor": (255, 245, 200, 255)}],
    ids=["black on white", "grey walls", "transparent floor", "tinted floor"],
)
def test_an_image_is_a_map(scenario, tmp_path, colours):
    draw_plan(tmp_path / "plan.png", **colours)
    loaded = scenario(world=WORLD)
    free = np.zeros((50, 70), bool)
    free[5:45, 5:65] = True
    free[35:, 55:] = False
    np.testing.assert_array_equal(loaded.world.floor.free, free)
    np.testing.assert_array_equal(loaded.world.floor.walls, ~free)
    np.testing.assert_allclose(loaded.world.bounds, [[0, 0], [7, 5]], atol=1e-9)
    assert tmp_path / "plan.png" in loaded.inputs


@pytest.mark.parametrize(
    ("world", "message"),
    [
        ({"map": "plan.png"}, "world.resolution must give its metres for each pixel"),
        ({"floor": "....", "resolution": 0.1}, "resolution: applies only to an image"),
        ({"map": "text.png", "resolution": 0.1}, "not a PGM, PNG"),
        ({"map": "plan.png", "resolution": 0}, "world.resolution"),
    ],
)
def test_a_bad_plan_is_refused(scenario, tmp_path, world, message):
    draw_plan(tmp_path / "plan.png")
    (tmp_path / "text.png").write_text("no image", encoding="utf-8")
    with pytest.raises(BadFile, match=message):
        scenario(world=world)


def test_proximity_reads_the_nearest_wall_or_thing(scenario, tmp_path):
    draw_plan(tmp_path / "plan.png")
    run = Run(
        scenario(
            world=WORLD,
            robot={"drive": "point", "start": [2.05, 1.75], "route": "still"},
            sensors={"s": {"type": "proximity", "range_max": 1.5}},
            faults=[{"type": "furniture", "at": 0.2, "position": [3.05, 1.75], "radius": 0.3}],
        )
    )
    (seen,) = run.step().readings
    assert seen.ideal == pytest.approx([1.25])
    states = np.array([[0.85, 2.55], [3.05, 2.55], [0.2, 0.2]])
    expected = [*norm.logpdf(1.0, [0.35, 1.5], 0.2), -np.inf]
    assert seen.model(np.array([1.0])).log_likelihood(states) == pytest.approx(expected)
    assert run.step().readings[0].ideal == pytest.approx([0.7])
