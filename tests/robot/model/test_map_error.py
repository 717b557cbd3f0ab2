"""The error that a map adds to the covariance."""

import numpy as np
import pytest

from bayesfilter.robot.localization.map_error import MapError


def stds_after(corrections, turn=0.0, resolution=0.05):
    error = MapError()
    for correction in corrections:
        error = error.updated(correction, (0.35, 0, turn))
    return np.sqrt(error.variances(resolution))


PERFECT = np.array([0.002, 0.000583])


@pytest.mark.parametrize("scale", [1, 2])
def test_a_perfect_map_leaves_an_error_in_proportion_to_its_pixels(scale):
    stds = stds_after([(0, 0, 0)] * 50, resolution=scale * 0.05)
    assert stds == pytest.approx(scale * PERFECT, rel=1e-3)


def test_the_error_is_larger_than_the_corrections_that_show_it():
    stds = stds_after([(0.02, -0.02, 0.01)] * 400, resolution=0)
    assert stds == pytest.approx([3 * 0.02, 5**0.5 * 0.01], rel=1e-3)


def test_blunders_count_as_corrections_of_3_cm():
    stds = stds_after([(1, 1, 1)] * 400, resolution=0)
    assert stds == pytest.approx([3 * 0.03, 5**0.5 * 0.02], rel=1e-3)


def test_a_bad_part_of_the_map_is_half_forgotten_after_23_steps():
    bad = [(0.02, 0.02, 0.01)] * 400
    later = stds_after(bad + [(0, 0, 0)] * 23, resolution=0)
    assert (later / stds_after(bad, resolution=0)) ** 2 == pytest.approx([0.5, 0.5], abs=0.01)


@pytest.mark.parametrize(
    ("steps", "turn", "counted"),
    [(3, 0.0, False), (4, 0.0, True), (9, 0.19, True), (9, 0.21, False)],
)
def test_the_first_corrections_and_those_in_bends_are_not_the_maps(steps, turn, counted):
    assert (stds_after([(0.03, 0.03, 0.02)] * steps, turn) > 2 * PERFECT).all() == counted
