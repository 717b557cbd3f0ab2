"""Weighing places by readings other than scans."""

import numpy as np
import pytest

from bayesfilter.robot.localization.other_readings import weighed
from robot.model.parts import places

ANYWHERE = np.array([[50.0, 50.0, 0.0]])


class FixOfX:
    allows_smoothing = False

    def __init__(self, x, std):
        self.x, self.std = x, std

    def log_likelihood(self, states):
        return -0.5 * ((states[:, 0] - self.x) / self.std) ** 2


def test_a_linear_reading_gives_the_kalman_update():
    result = weighed(places((0, 0, 0), cov=0.04 * np.eye(3)), FixOfX(0.2, 0.2), ANYWHERE)
    assert result.poses[0] == pytest.approx([0.1, 0, 0], abs=0.01)
    assert result.covs[0].diagonal() == pytest.approx([0.02, 0.04, 0.04], rel=0.1)


def test_a_reading_sharper_than_the_samples_leaves_a_fifth_of_the_spread():
    # One of 128 samples takes all the weight, and they are about 128 ** (-1 / 3) apart.
    result = weighed(places((0, 0, 0), cov=0.04 * np.eye(3)), FixOfX(0.2, 1e-6), ANYWHERE)
    assert np.sqrt(result.covs[0].diagonal()) == pytest.approx([0.2 / 5] * 3, rel=0.03)


def test_one_wild_reading_costs_a_place_ten_nats_and_does_not_move_it():
    result = weighed(places([(0, 0, 0), (9, 0, 0)]), FixOfX(9, 0.1), ANYWHERE)
    assert result.log_odds == pytest.approx([-10, 0])
    assert result.poses[0] == pytest.approx([0, 0, 0])
