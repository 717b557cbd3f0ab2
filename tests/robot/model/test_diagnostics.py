"""What is said of a laser that is mounted wrongly."""

import numpy as np
import pytest

from bayesfilter.robot.localization import diagnostics
from bayesfilter.robot.localization.scan_odometry import ScanOdometry
from robot.model.parts import keyframe, tracking

POSE = (0.5, 1.0, 0.0)


def mirrored(on_walls, in_the_open):
    """Points on the far wall at y = -2 and short of it, as an upside-down laser reports them."""
    ahead = np.linspace(-1, 1, on_walls + in_the_open)
    return np.column_stack([ahead, [3.0] * on_walls + [2.3] * in_the_open])


@pytest.mark.parametrize(
    ("fit", "on_walls", "in_the_open", "reported"),
    [
        (0.59, 30, 0, True),
        (0.61, 30, 0, False),
        (0.1, 29, 0, False),
        (0.1, 86, 14, True),
        (0.1, 84, 16, False),
    ],
)
def test_a_laser_is_mirrored_if_it_fits_only_so(fit, on_walls, in_the_open, reported):
    tracker = tracking(POSE, 1e4)
    tracker.predicted = tracker.places
    seen = keyframe(mirrored(on_walls, in_the_open))
    mountings = diagnostics.Mountings().updated(seen, fit, tracker, has_advanced=False)
    assert list(mountings.faults.values()) == [diagnostics.MIRRORED] * reported


@pytest.mark.parametrize(("agreement", "count"), [(-0.49, 0), (-0.51, 2)])
def test_odometry_is_called_reversed_once_the_scans_are_clear_about_it(agreement, count):
    odometry = ScanOdometry()
    odometry.wheels.turn_sign = odometry.wheels.travel_sign = agreement
    assert len(diagnostics.sentences(odometry, diagnostics.Mountings())) == count
