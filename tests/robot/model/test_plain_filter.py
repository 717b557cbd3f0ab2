"""The status with no laser."""

import numpy as np
import pytest

from bayesfilter.robot import Odometry, Status
from bayesfilter.robot.localization.plain_filter import PlainFilter
from bayesfilter.robot.localization.rendering import as_grid
from robot.model.parts import ROOM_MAP, places


class Flat:
    allows_smoothing = False

    def __init__(self, nats):
        self.nats = nats

    def log_likelihood(self, states):
        return np.full(len(states), self.nats)


@pytest.mark.parametrize(("nats", "status"), [(-99.0, Status.LOCALIZED), (-101.0, Status.LOST)])
def test_a_reading_that_is_absurd_everywhere_means_lost(nats, status):
    belief = as_grid(places((0, 0, 0), 1e12), 0.0, ROOM_MAP.lattice, 0.0)
    plain = PlainFilter.starting(belief, None).updated((0.0, 0.0, 0.0), Odometry(), [Flat(nats)])
    assert plain.summary.status is status
