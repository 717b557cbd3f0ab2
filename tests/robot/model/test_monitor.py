"""When and where the localizer searches."""

import math

import pytest

from bayesfilter.robot import Region
from bayesfilter.robot.localization.monitor import Monitor

HALL = Region((0, 5), (0, 5))


def log_odds(probability):
    return math.log(probability / (1 - probability))


@pytest.mark.parametrize(
    ("probability", "fit", "outcome"),
    [
        (0.996, 0.8, "dropped"),
        (0.994, 0.8, "put off"),
        (0.55, 0.7, "put off"),
        (0.45, 0.9, "search"),
        (0.9, 0.6, "search"),
        # Waiting would never end, as the place cannot get surer.
        (0.996, 0.7, "search"),
    ],
)
def test_a_suspected_kidnap_is_searched_for_only_if_the_old_place_is_in_doubt(
    probability, fit, outcome
):
    monitor = Monitor(HALL)
    monitor.suspects_kidnap = True
    monitor.judge_kidnap(log_odds(probability), fit)
    assert monitor.requested is (HALL if outcome == "search" else False)
    assert monitor.has_doubts == (outcome != "dropped")


@pytest.mark.parametrize(
    ("probability", "unlisted", "silence", "area"),
    [
        (0.2, 0, 0, HALL),
        (0.3, 0, 0, None),
        (0.9, 0.0015, 0, HALL),
        (0.9, 0.0007, 0, None),
        (0.9999, 0, 2, False),
        (0.9999, 0, 3, HALL),
        (0.99995, 0, 30, False),
        (0.99995, 0, 31, HALL),
    ],
)
def test_a_search_stays_near_an_established_place(probability, unlisted, silence, area):
    monitor = Monitor(HALL)
    monitor.silence = silence
    assert monitor.due(log_odds(probability), unlisted, misfits=silence > 0) is area


def test_searches_that_fail_grow_rarer_but_never_stop():
    monitor, waits = Monitor(True), []
    for _ in range(16):
        monitor.note_search(looked_afar=True)
        waits.append(monitor.wait)
        assert monitor.due(-math.inf, 0, misfits=True) is None
    assert waits[0] == 2 and waits == sorted(waits) and waits[-4:] == [8] * 4
