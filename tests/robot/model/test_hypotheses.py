"""How places move, and what a scan does to them."""

import numpy as np
import pytest

from bayesfilter._kernels.robot.probes import DETACHED, HIT
from robot.model.parts import MODEL, ROOM, ROOM_MAP, keyframe, places, points_of


def innovated(given, *arguments, **options):
    return given.innovate(keyframe(*arguments, **options), ROOM_MAP.chart, MODEL)


@pytest.mark.parametrize(
    ("step", "variances"), [((10, 0, 0), (0.02, 0.02, 0.003)), ((0, 0, 2), (0, 0, 0.0006))]
)
def test_a_place_widens_even_with_perfect_odometry(step, variances):
    exact = np.zeros((3, 3))
    moved = places((1, 1, np.pi / 2), cov=exact).predict(tuple(map(float, step)), exact)
    assert moved.poses[0, :2] == pytest.approx([1, 1 + step[0]])
    assert moved.covs[0] == pytest.approx(np.diag(variances))


@pytest.mark.parametrize(("count", "points_used"), [(12, 90), (13, 30)])
def test_many_places_share_the_work_by_taking_fewer_points(count, points_used):
    points = points_of(ROOM)
    many = innovated(places([(0, 0, 0)] * count), points)
    alone = innovated(places((0, 0, 0)), points[:: 90 // points_used])
    assert many.covs[0] == pytest.approx(alone.covs[0])


def test_three_lasers_have_a_fit_each_and_a_fourth_shares_the_first():
    result = places((0, 0, 0), fit=-1)
    for laser in (0, 1, 2):
        result = innovated(result, points_of(ROOM), laser=laser)
    result = innovated(result, 0.5 * points_of(ROOM), laser=3)
    # The running mean goes a quarter of the way from 1 to 0.
    assert result.fits.tolist() == [[0.75, 1, 1]]


def test_later_keyframes_count_for_less():
    probes = [(3, y, HIT, DETACHED) for y in (-1, 0, 1)]
    gains = [
        places((0, 0, 0))
        .innovate(keyframe(probes=probes)._replace(age=age), ROOM_MAP.chart, MODEL)
        .log_odds[0]
        for age in (0, 4, 1000)
    ]
    assert gains[0] > gains[2] > 0
    assert (gains[1] - gains[2]) / (gains[0] - gains[2]) == pytest.approx(1 / np.e)
