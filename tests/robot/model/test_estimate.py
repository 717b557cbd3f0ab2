"""The definition of "localized"."""

import numpy as np
import pytest

from bayesfilter.robot.localization.estimate import status_of


@pytest.mark.parametrize(
    ("probability", "stds", "status"),
    [
        (0.996, (0.24, 0.24, 0.125), "localized"),
        (0.994, (0.01, 0.01, 0.01), "ambiguous"),
        (1.0, (0.01, 0.26, 0.01), "ambiguous"),
        (1.0, (0.01, 0.01, 0.135), "ambiguous"),
    ],
)
def test_localized_is_sure_and_tight(probability, stds, status):
    assert status_of(probability, np.diag(stds) ** 2) == status
