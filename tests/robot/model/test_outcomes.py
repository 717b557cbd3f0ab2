"""What the map says of a beam's end. The robot is at the origin, and the pixels are 5 cm."""

import numpy as np
import pytest

from bayesfilter._kernels.robot.outcomes import OUTCOMES, classify
from bayesfilter._kernels.robot.probes import DETACHED, HIT
from robot.model.parts import mapped

# A wall 2 m behind the robot, one 18 m ahead, and one 5 m to the left that ends abreast of it.
WALLS = [((-2, -1), (-2, 1)), ((18, -1), (18, 1)), ((0, 5), (3, 5))]
CHART = mapped(WALLS, size=(38, 16)).chart


def outcome(x, y):
    probes = np.array([(x, y, HIT, DETACHED)], float)
    return OUTCOMES[classify(CHART, np.zeros(3), probes, (0.0, 0.0, 0.02))[0, 0]]


@pytest.mark.parametrize(
    ("short_by", "expected"),
    [
        (0.05, "exact"),
        (0.1, "close"),
        (0.15, "close"),
        (0.2, "near"),
        (0.4, "near"),
        (0.45, "short"),
    ],
)
def test_the_tolerances_are_10_and_35_cm_beyond_the_noise(short_by, expected):
    assert outcome(-2 + short_by, 0) == expected


@pytest.mark.parametrize(("short_by", "expected"), [(0.15, "exact"), (0.25, "close")])
def test_a_long_beam_is_allowed_half_a_degree_more(short_by, expected):
    assert outcome(18 - short_by, 0) == expected


@pytest.mark.parametrize(("beyond", "expected"), [(0.33, "near"), (0.55, "through")])
def test_a_beam_crosses_a_wall_only_if_it_gets_well_past_it(beyond, expected):
    assert outcome(-2 - beyond, 0) == expected


@pytest.mark.parametrize(("radians", "expected"), [(0.018, "short"), (0.04, "through")])
def test_grazing_the_end_of_a_wall_is_no_crossing(radians, expected):
    assert outcome(7 * radians, 7) == expected
