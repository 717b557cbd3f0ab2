"""Weighing places in batches."""

import numpy as np
import pytest

from bayesfilter._kernels.robot.probes import DETACHED, HIT
from bayesfilter.robot.localization.weighing import Weighing
from robot.model.parts import MODEL, ROOM, ROOM_MAP, keyframe, places, points_of


@pytest.mark.parametrize(
    ("std", "length", "points"), [(0.1, 3.0, 40 + 10), (0.1, 9.0, 40 + 60), (0.3, 3.0, 80 + 10)]
)
def test_an_update_matches_45000_points_and_long_rays_and_wide_places_count_for_more(
    std, length, points
):
    waiting = places(np.zeros((200, 3)), cov=std**2 * np.eye(3))
    seen = keyframe(probes=[(length, 0, HIT, DETACHED)] * 10)
    weighing, spent = Weighing(waiting).advanced(seen, ROOM_MAP.chart, MODEL, 0.1)
    count = len(weighing.weighed.poses)
    assert count == pytest.approx(4500 / points, abs=1) and weighing.result is None
    assert spent == pytest.approx((count + 10) * points / 45000)


def test_batches_of_any_size_give_the_same_places():
    waiting, seen = places([(0.01 * k, 0, 0) for k in range(13)]), keyframe(points_of(ROOM))
    weighing = Weighing(waiting)
    while not weighing.result:
        weighing, _ = weighing.advanced(seen, ROOM_MAP.chart, MODEL, 0.004)
    at_once = waiting.innovate(seen, ROOM_MAP.chart, MODEL)
    assert weighing.result.covs == pytest.approx(at_once.covs)
