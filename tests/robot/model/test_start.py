"""What is made of an initial pose."""

import numpy as np
import pytest

from bayesfilter import Gaussian
from bayesfilter.robot.localization.start import Start
from robot.model.parts import ROOM_MAP


def test_a_bare_pose_is_taken_to_be_good_to_25_cm():
    mean, cov = Start.of((1, 0, 0), ROOM_MAP).gaussian
    assert mean.tolist() == [1, 0, 0]
    assert np.sqrt(cov.diagonal()) == pytest.approx([0.25, 0.25, 0.2], abs=1e-4)


@pytest.mark.parametrize(
    ("stds", "is_region"),
    [((0.95, 0.1, 0.55), False), ((1.05, 0.1, 0.1), True), ((0.1, 0.1, 0.65), True)],
)
def test_a_wide_gaussian_is_a_region_to_search(stds, is_region):
    start = Start.of(Gaussian([0, 0, 0], np.square(stds)), ROOM_MAP)
    assert (start.gaussian is None) == is_region
    assert not is_region or start.region.x[1] == pytest.approx(3 * stds[0], abs=1e-3)
