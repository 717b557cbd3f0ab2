import math

import numpy as np
import pytest

from bayesfilter.robot import Status
from bayesfilter.robot.beliefs.modes import find_modes
from bayesfilter.robot.localization.estimate import status_of


def mixture(means, std, shares, count=20_000):
    noise = np.random.default_rng(0).normal(0, std, (len(means), count, len(means[0])))
    states = np.concatenate(np.array(means)[:, None] + noise)
    return states, np.repeat(shares, count) / count


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_mixture_of_gaussians_gives_its_components(size):
    means = np.array([[4e6, 5.0, 1.0], [4e6 + 3, 5.0, -2.0]])[:, :size]
    modes = find_modes(*mixture(means, 0.2, [0.3, 0.7]), most=8, lowest=0.01)
    assert [mode.weight for mode in modes] == pytest.approx([0.7, 0.3], abs=0.002)
    for mode, mean in zip(modes, means[::-1], strict=True):
        assert mode.state == pytest.approx(mean, abs=0.01)
        assert mode.cov == pytest.approx(0.04 * np.eye(size), abs=0.002)


def test_opposite_headings_are_two_modes_and_the_seam_at_pi_splits_neither():
    states, weights = mixture([[1, 1, math.pi], [1, 1, 0]], 0.1, [0.6, 0.4])
    states[:, 2] = np.angle(np.exp(1j * states[:, 2]))
    back, ahead = find_modes(states, weights, most=8, lowest=0.01)
    assert (abs(back.state[2]), ahead.state[2]) == pytest.approx((math.pi, 0), abs=0.01)
    assert (back.weight, back.cov[2, 2]) == pytest.approx((0.6, 0.01), abs=0.001)


def test_the_ends_of_a_corridor_are_one_place_only_in_a_ring():
    states, weights = mixture([[0.0]], 0.2, [1.0])
    assert len(find_modes(states % 10, weights, most=8, lowest=0.01)) == 2
    (mode,) = find_modes(states % 10, weights, most=8, lowest=0.01, period=10)
    assert math.remainder(mode.state[0], 10) == pytest.approx(0, abs=0.01)


def test_the_state_of_a_circle_is_on_it():
    turns = np.linspace(0, math.tau, 1000, endpoint=False)
    states = 3 * np.column_stack([np.cos(turns), np.sin(turns)])
    (mode,) = find_modes(states, np.full(1000, 1e-3), most=8, lowest=0.01)
    assert math.hypot(*mode.state) == pytest.approx(3, abs=0.02)


@pytest.mark.parametrize(
    ("probability", "cov", "localized"),
    [
        (0.996, [[0.06]], True),
        (0.994, [[0.06]], False),
        (1.0, [[0.07]], False),
        (1.0, [[0.04, 0.03], [0.03, 0.04]], False),  # 0.07 along the diagonal
        (1.0, np.diag([0.06, 0.06, 0.016]), True),
        (1.0, np.diag([0.06, 0.06, 0.018]), False),
    ],
)
def test_localized_is_as_the_manual_says(probability, cov, localized):
    assert (status_of(probability, np.array(cov)) is Status.LOCALIZED) == localized
