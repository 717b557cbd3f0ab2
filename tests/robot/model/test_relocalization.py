"""What a search looks for, what it keeps, and how much of it one update does."""

import numpy as np
import pytest

from bayesfilter._kernels.robot.probes import DETACHED, EMPTY, HIT
from bayesfilter.robot.beliefs.global_search import GlobalSearch
from bayesfilter.robot.localization.relocalization import Found, Relocalization
from bayesfilter.robot.localization.weighing import Weighing
from robot.model.parts import MODEL, ROOM_MAP, keyframe, places


def start(*keyframes):
    return Relocalization.start(ROOM_MAP.search_grid, None, keyframes)


def query(search):
    """The hits and the points in open space that it looks for, in metres."""
    points = search.coarse.points * search.coarse.grid.lattice.cell
    return points[search.coarse.layers < 3], points[search.coarse.layers == 3]


@pytest.mark.parametrize(
    ("count", "distance", "starts"), [(6, 17.9, True), (5, 1.0, False), (50, 18.1, False)]
)
def test_a_search_needs_six_points_within_18_m(count, distance, starts):
    assert (start(keyframe([(distance, 0)] * count)) is not None) == starts


def test_a_search_looks_for_a_sample_of_the_last_30_keyframes_in_the_frame_of_the_newest():
    probes = [(0, 2, HIT, DETACHED)] * 3 + [(0, -1, EMPTY, DETACHED)]
    hits, clear = query(start(*[keyframe((), probes, (0.25 * k, 0, 0)) for k in range(70)]))
    assert len(hits) == 48 and len(clear) == 16
    assert hits[[0, -1]] == pytest.approx(np.array([(0, 2), (-29 * 0.25, 2)]))
    assert set(clear[:, 1].round(6)) <= {1.2, -1.0}


def test_an_update_makes_220_million_look_ups_and_the_best_400_peaks_go_on(monkeypatch):
    asked = []

    def advanced(search, lookups):
        asked.append(lookups)
        return search._replace(headings=search.headings[:0]), lookups

    monkeypatch.setattr(GlobalSearch, "advanced", advanced)
    monkeypatch.setattr(GlobalSearch, "peaks", lambda _, most: (np.zeros((most, 3)), True))
    search = start(keyframe([(1, 0)] * 6)).advanced(ROOM_MAP.chart, MODEL, 0.5)
    assert asked == [1.1e8] and len(search.weighing.waiting.poses) == 400


@pytest.mark.parametrize(("nats", "count"), [(11.9, 2), (12.1, 1)])
def test_a_hopeless_candidate_is_dropped(nats, count):
    candidates = places([(0, 0, 0), (1, 0, 0)], [1, np.exp(-nats)])
    search = start(keyframe(), keyframe([(9, 9)] * 6))._replace(weighing=Weighing(candidates))
    found = search.advanced(ROOM_MAP.chart, MODEL)
    assert isinstance(found, Found) and len(found.places.poses) == count
