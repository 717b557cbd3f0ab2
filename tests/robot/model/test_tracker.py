"""Which place is reported, with what probability and status."""

import math

import numpy as np
import pytest

from bayesfilter.robot import Status
from bayesfilter.robot.localization.tracker import Tracker
from robot.model.parts import MODEL, ROOM_MAP, TIGHT_COV, keyframe, places, tracking

HERE, THERE = (0, 0, 0), (2, 0, 0)


@pytest.mark.parametrize(
    ("probability", "fit", "silent", "status"),
    [
        (0.996, 0.66, 0.0, "localized"),
        (0.994, 0.66, 0.0, "ambiguous"),
        (0.996, 0.64, 0.0, "ambiguous"),
        (0.49, 0.9, 0.0, "lost"),
        (0.996, 0.3, 0.89, "ambiguous"),
        (0.996, 0.3, 0.91, "lost"),
        # Enough points on walls overrule the hidden state.
        (0.996, 0.76, 0.95, "localized"),
        (0.996, 0.74, 0.95, "ambiguous"),
    ],
)
def test_the_status(probability, fit, silent, status):
    tracker = tracking(HERE, probability / (1 - probability), fit, silent)
    assert tracker.weights == pytest.approx([probability])
    assert tracker.status == status


@pytest.mark.parametrize(("fit", "status"), [(0.46, "localized"), (0.44, "ambiguous")])
def test_a_confirmed_place_needs_about_half_of_its_points_on_walls(fit, status):
    tracker = tracking(HERE, 1e4)
    tracker.take(places(HERE, 1e4, fit))
    assert tracker.status == status


def test_after_being_lost_a_confirmed_place_must_fit_as_well_as_a_new_one():
    tracker, statuses = tracking(HERE, 1e4), []
    for fit, silent in (0.2, 0.95), (0.6, 0.0), (0.7, 0.0), (0.6, 0.0):
        tracker.take(places(HERE, 1e4, fit, silent))
        statuses.append(tracker.status)
    assert statuses == ["lost", "ambiguous", "localized", "localized"]


@pytest.mark.parametrize(
    ("other", "count", "certainty"),
    [
        ((0.34, 0, 0.14), 1, 1),
        ((0.36, 0, 0), 2, 1),
        ((0, 0, 0.16), 2, 1),
        ((0.95, 0, 0.28), 2, 1),
        ((1.05, 0, 0), 2, 0.75),
        ((0, 0, 0.32), 2, 0.75),
    ],
)
def test_close_places_are_merged_and_neighbours_share_their_probability(other, count, certainty):
    tracker = tracking([HERE, other], [3e6, 1e6])
    assert len(tracker.weights) == count
    assert tracker.certainty == pytest.approx(certainty, abs=1e-5)
    spread = 0.25 * np.outer(other, other) if (count, certainty) == (2, 1) else 0
    assert tracker.cov == pytest.approx(TIGHT_COV + spread)


@pytest.mark.parametrize(("nats", "count"), [(12.9, 2), (13.1, 1)])
def test_a_negligible_place_is_dropped(nats, count):
    assert len(tracking([HERE, THERE], [1, math.exp(-nats)]).weights) == count


def test_the_best_200_places_are_kept():
    tracker = tracking([(x, 0, 0) for x in range(300)], np.linspace(2, 1, 300))
    assert tracker.places.poses[:, 0].tolist() == list(range(200))


@pytest.mark.parametrize(
    ("confirmed", "own", "rival", "reported"),
    [
        (True, 99, 1990, HERE),
        (True, 99, 2010, THERE),
        (False, 1e-4, 0.04, HERE),
        (False, 1e-4, 0.06, THERE),
        (False, 99, 120, THERE),
    ],
)
def test_a_confirmed_place_gives_way_to_one_twenty_times_as_probable_as_it_and_none(
    confirmed, own, rival, reported
):
    tracker = tracking(HERE, 1e4 if confirmed else 1)
    tracker.take(places([HERE, THERE], [own, rival]))
    assert tracker.places.poses[0].tolist() == list(reported)


@pytest.mark.parametrize(
    ("kidnap", "doubt", "status"),
    [(0.0, 1e-6, "localized"), (0.029, 0.029, "localized"), (0.031, 0.031, "ambiguous")],
)
def test_a_kidnap_takes_its_probability_from_a_certain_place(kidnap, doubt, status):
    tracker = tracking(HERE, 1e30)
    tracker.predict(keyframe(kidnap=kidnap))
    assert 1 / (1 + math.exp(tracker.log_odds)) == pytest.approx(doubt)
    # A likely kidnap must be ruled out by the monitor, whatever the odds become.
    tracker.take(places(HERE, 1e4))
    assert tracker.status == status


@pytest.mark.parametrize(("kidnap", "fit"), [(0.009, 0.9), (0.011, -1)])
def test_what_was_seen_before_a_possible_kidnap_is_forgotten(kidnap, fit):
    tracker = tracking(HERE, 150)
    tracker.predict(keyframe(kidnap=kidnap))
    assert tracker.places.fits[0, 0] == fit


@pytest.mark.parametrize(
    ("kidnap", "allowed", "starts_over"),
    [(0.49, True, False), (0.51, True, True), (0.9, False, False)],
)
def test_a_kidnap_that_is_more_likely_than_not_is_a_cold_start(kidnap, allowed, starts_over):
    tracker = tracking(HERE, 1e30, allowed=allowed)
    tracker.predict(keyframe(kidnap=kidnap))
    assert bool(tracker.monitor.requested) == starts_over
    assert tracker.confirmed != starts_over


def test_a_given_pose_is_right_nine_times_in_ten():
    tracker = Tracker(ROOM_MAP, MODEL, True)
    tracker.start_at(np.zeros(3), TIGHT_COV)
    tracker.take(tracker.places)
    assert tracker.weights == pytest.approx([0.9])


def test_asking_for_a_search_leaves_the_old_place_one_chance_in_ten():
    tracker = tracking(HERE, 1e9)
    tracker.request_search(True)
    assert tracker.status is Status.LOST
    tracker.take(tracker.places)
    assert tracker.weights == pytest.approx([0.1])


def test_the_last_64_keyframes_are_kept_for_a_search():
    tracker = Tracker(ROOM_MAP, MODEL, False)
    for x in range(150):
        tracker.innovate(keyframe(pose=(x, 0, 0)))
    assert [step.keyframe.pose[0] for step in tracker.window] == list(range(86, 150))
