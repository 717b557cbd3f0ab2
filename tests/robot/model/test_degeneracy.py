"""The motions that a scan cannot see."""

import math

import numpy as np
import pytest

from bayesfilter._kernels.robot import degeneracy
from bayesfilter._kernels.robot.degeneracy import NO_MOTION
from robot.model.parts import run_as_python


@pytest.fixture(autouse=True)
def _in_python(monkeypatch):
    run_as_python(monkeypatch)


def line(start, end, count):
    return np.linspace(start, end, count)


def faint(*outlines, weights=1.0):
    points = np.vstack(outlines)
    return degeneracy.faint_motion(points, np.float32(weights) * np.ones(len(points), np.float32))


def unseen(*outlines, **options):
    motion, information, _ = faint(*outlines, **options)
    return NO_MOTION if information else motion


def wedge(degrees):
    """Two walls that each slant to the x axis by so much."""
    x = np.linspace(-15, 15, 601)
    y = 8 + x * math.tan(math.radians(degrees))
    return np.c_[x, y], np.c_[x, -y][::-1]


WALL = line((-5, 1), (5, 1), 201)


def test_an_oblique_wall_hides_travel_along_it():
    along = np.array([math.cos(0.4), math.sin(0.4)])
    x, y, turn = unseen(WALL[:, :1] * along + (0, 1))
    assert (abs(along @ (x, y)), turn) == pytest.approx((1, 0))


def test_a_circle_hides_the_turn_about_its_centre():
    angles = np.linspace(0, 5, 200)
    circle = 3 * np.c_[np.cos(angles), np.sin(angles)] + (1, -0.5)
    assert unseen(circle) == pytest.approx((-0.5, -1, 1), abs=0.02)


@pytest.mark.parametrize(("degrees", "is_seen"), [(6, False), (9, True)])
def test_two_walls_show_travel_once_the_squared_sine_of_their_slant_is_a_fiftieth(degrees, is_seen):
    assert (unseen(*wedge(degrees)) == NO_MOTION) == is_seen


def test_a_faint_travel_has_the_squared_sine_of_the_walls_slant_for_information_up_to_a_tenth():
    (x, y, turn), information, beyond_noise = faint(*wedge(17))
    assert (abs(x), y, turn) == pytest.approx((1, 0, 0), abs=0.01)
    assert information == pytest.approx(math.sin(math.radians(17)) ** 2, rel=0.05)
    assert beyond_noise == pytest.approx(information - 0.02)
    assert faint(*wedge(20)) == (NO_MOTION, 0, 0)


def test_a_point_beside_a_jump_in_range_counts_for_half():
    # Every other point is used: five on each wall, and the far wall's first, beside the jump.
    # That one's wall seems to run between its neighbours, 0.6 m to the right and 2 m up.
    near, far = line((-3, 1), (-0.3, 1), 10), line((0, 3), (3, 3), 11)
    facing_x = 2**2 / (0.6**2 + 2**2)
    assert faint(near, far)[1] == pytest.approx(0.5 * facing_x / (0.5 + 10), rel=0.02)


@pytest.mark.parametrize(("weight", "is_seen"), [(0.04, False), (0.06, True)])
def test_an_end_wall_counts_only_if_the_map_has_it_nearby(weight, is_seen):
    end = line((5, 0.95), (5, -1), 400)
    assert (unseen(WALL, end, weights=[1] * 201 + [weight] * 400) == NO_MOTION) == is_seen


@pytest.mark.parametrize(("period", "is_seen"), [(0.52, False), (1.04, True)])
def test_ripples_as_long_as_the_baseline_of_half_a_metre_are_no_feature(period, is_seen):
    x = np.linspace(-4, 4, 401)
    motion = unseen(np.c_[x, 1 + 0.09 * period * np.sin(math.tau * x / period)])
    assert (motion == NO_MOTION) == is_seen


@pytest.mark.parametrize(("height", "is_seen"), [(0.18, False), (0.22, True)])
def test_points_a_quarter_of_their_neighbours_distance_off_the_line_are_corners(height, is_seen):
    zigzag = np.c_[0.4 * np.arange(81), 0.5 + height * (np.arange(81) % 2)]
    assert (unseen(zigzag) == NO_MOTION) == is_seen


@pytest.mark.parametrize(("width", "is_seen"), [(0.75, True), (0.85, False)])
def test_the_line_across_a_corridors_open_end_is_no_wall(width, is_seen):
    left, right = line((-1, width / 2), (6, width / 2), 29), line((6, 0), (-1, 0), 29)
    assert (unseen(left, right - (0, width / 2)) == NO_MOTION) == is_seen


@pytest.mark.parametrize("motion", [(0.6, 0.8, 0.0), (2.0, -1.0, 1.0)])
def test_a_forgotten_motion_has_no_information_and_no_gradient(motion):
    jacobian = np.random.default_rng(0).normal(size=(9, 4))
    equations = jacobian[:, :3].T @ jacobian
    across = np.array([-0.8, 0.6, 0.0])
    before = across @ equations[:, :3] @ across
    degeneracy.limit(equations, motion, 0.0)
    assert np.array(motion) @ equations == pytest.approx(0, abs=1e-12)
    assert across @ equations[:, :3] @ across == pytest.approx(before)


@pytest.mark.parametrize("motion", [(0.6, 0.8, 0.0), (2.0, -1.0, 1.0)])
@pytest.mark.parametrize("most", [0.5, 1e3])
def test_a_limited_motion_keeps_its_gradient(motion, most):
    jacobian = np.random.default_rng(0).normal(size=(9, 4))
    equations = jacobian[:, :3].T @ jacobian
    before, gradient = motion @ equations[:, :3] @ motion, equations[:, 3].copy()
    removed = degeneracy.limit(equations, motion, most)
    assert motion @ equations[:, :3] @ motion == pytest.approx(min(before, most))
    assert removed == pytest.approx(max(before - most, 0))
    assert equations[:, 3] == pytest.approx(gradient)


def test_a_prior_is_loosened_across_an_unseen_travel_and_not_along_it():
    along, across = np.array([0.6, 0.8, 0]), np.array([-0.8, 0.6, 0])
    cov = 4 * np.outer(along, along)
    degeneracy.loosen(cov, tuple(along))
    assert (along @ cov @ along, across @ cov @ across) == pytest.approx((4, 4 * 0.3**2))


def test_a_match_that_is_slightly_askew_leaves_an_unseen_turn_as_uncertain_as_it_was():
    believed, seen = np.array([1.5, 0, 1]), np.array([1.5, 0.05, 1])
    cov = 0.2**2 * np.outer(believed, believed) + 1e-6 * np.eye(3)
    information = 1e5 * (np.eye(3) - np.outer(seen, seen) / (seen @ seen))
    degeneracy.loosen(cov, tuple(seen))
    assert np.linalg.inv(np.linalg.inv(cov) + information)[2, 2] == pytest.approx(0.04, rel=0.02)
