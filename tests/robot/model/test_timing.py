"""The odometry at any instant, and the laser's clock."""

import math

import numpy as np
import pytest
from scipy.stats import t

from bayesfilter.robot.localization.timing import ClockOffset, OdometryHistory, Sighting


def history(*samples):
    result = OdometryHistory()
    for stamp, pose in samples:
        result = result.extended(stamp, pose)
    return result


@pytest.mark.parametrize(("gap", "half_way"), [(1.4, 0.5), (1.6, 1.0)])
def test_the_odometry_is_interpolated_unless_the_clock_jumps(gap, half_way):
    assert history((0, (0, 0, 0)), (gap, (1, 0, 0))).at(gap / 2)[0] == pytest.approx(half_way)


def test_two_poses_that_arrive_in_a_burst_give_no_absurd_speed():
    # 4 cm in 1 ms is taken as 4 cm in 40 ms.
    assert history((0, (0, 0, 0)), (0.001, (0.04, 0, 0))).at(0.1)[0] == pytest.approx(0.1)


def weaving(time):
    return 0.5 * np.sin(2 * time)


def learnt(heading, offset, stamps):
    """The clock after keyframes at `stamps`, whose beams were really taken `offset` later."""
    clock = ClockOffset()
    for stamp in stamps:
        times = (stamp + np.linspace(-0.4, 0.4, 161)).tolist()
        odometry = OdometryHistory(tuple((time, (0, 0, heading(time))) for time in times))
        clock = clock.expecting(Sighting(stamp, 0.0, heading(stamp + offset)))
        clock = clock.updated(odometry, 1.0)
    return clock


@pytest.mark.parametrize(("offset", "count"), [(0.0, 3), (0.1, 3), (-0.2, 4), (0.3, 12)])
def test_the_clock_offset_is_the_posterior_mean(offset, count):
    stamps = 0.9 * np.arange(count)
    offsets = np.arange(-70, 71) * 0.005
    weights = np.exp(-abs(offsets) / 0.15) + 200 * (offsets == 0)
    for k in range(1, count):
        seen = weaving(stamps[k] + offset) - weaving(stamps[k - 1] + offset)
        wheels = weaving(stamps[k] + offsets) - weaving(stamps[k - 1] + offsets)
        likelihood = t(4, seen, math.hypot(0.015, 0.06 * seen)).pdf(wheels)
        weights *= likelihood ** (0.99 ** (count - 1 - k))
    mean = np.average(offsets, weights=weights)
    clock = learnt(weaving, offset, stamps.tolist())
    assert clock.mean == pytest.approx(mean)
    assert clock.variance == pytest.approx(np.average((offsets - mean) ** 2, weights=weights))
    assert count < 12 or clock.mean == pytest.approx(offset, abs=0.01)


@pytest.mark.parametrize(("difference", "learns"), [(0.055, False), (0.065, True)])
def test_a_nearly_steady_turn_says_nothing_of_the_clock(difference, learns):
    # Over the 0.7 s of offsets, the turn in one second differs by `difference` radians.
    clock = learnt(lambda time: difference / 0.7 * time**2 / 2, 0.1, [0.0, 1.0])
    assert (clock.variance > 0) == learns
