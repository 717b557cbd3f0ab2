"""Places drawn as particles."""

import numpy as np
import pytest

from bayesfilter.robot.localization.rendering import as_particles
from robot.model.parts import ROOM_MAP, places


@pytest.mark.parametrize(("elsewhere", "scattered"), [(0.0009, 0), (0.0011, 2000), (0.5, 2000)])
def test_the_rest_of_the_probability_is_scattered_over_the_floor(elsewhere, scattered):
    drawn = as_particles(places((1, 1, 0), 1 / elsewhere - 1), 0.0, ROOM_MAP.lattice, None)
    is_far = np.abs(drawn.states - (1, 1, 0)).max(axis=1) > 0.05
    assert is_far.sum() == pytest.approx(scattered, abs=3)
    assert drawn.weights[is_far].sum() == pytest.approx(elsewhere if scattered else 0, rel=0.01)
