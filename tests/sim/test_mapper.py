"""The filter that builds its own map."""

from itertools import islice

import numpy as np
import pytest

from bayesfilter import BadFile
from bayesfilter.robot.mapping.loops import LoopCloser
from bayesfilter.robot.maps.distance_field import distance_to
from bayesfilter_sim import Run, run_scenario


def share_of_false_walls(own, truth):
    """In the rooms that the robot visits twice."""
    x, y = own.to_world(*np.nonzero(own.walls))
    cells = np.rint(truth.to_cell(x[x < 5], y[x < 5])).astype(int).clip(0, 199)
    return np.mean(distance_to(truth.walls, truth.resolution)[tuple(cells)] > 0.25)


def test_the_map_grows_and_a_closed_loop_takes_its_doubled_walls_away():
    run = Run("mapping")
    states = [frame.filters["mapper"] for frame in run]
    closed = next(k for k, state in enumerate(states) if state.own_map.loops)
    known = [np.count_nonzero(state.own_map.floor.free) for state in states[10:400:60]]
    assert (np.diff(known) > 0).all()
    before, after = states[closed - 1], states[closed]
    assert share_of_false_walls(before.own_map.floor, run.world.floor) > 0.08
    assert share_of_false_walls(after.own_map.floor, run.world.floor) < 0.02
    assert np.trace(after.cov) < np.trace(before.cov) / 5


def test_the_scenario_fails_if_no_loop_is_closed(monkeypatch):
    monkeypatch.setattr(LoopCloser, "_revisit", lambda *_: None)
    assert [each.key for each in run_scenario("mapping").verdicts if not each.passed] == [
        "final_error"
    ]


def test_a_rewound_run_repeats_itself():
    run = Run("mapping")
    list(islice(run, 40))
    snapshot = run.snapshot()
    first = list(islice(run, 40))[-1].filters["mapper"]
    run.restore(snapshot)
    again = list(islice(run, 40))[-1].filters["mapper"]
    np.testing.assert_array_equal(again.estimate, first.estimate)
    assert again.own_map.floor.matches(first.own_map.floor)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"prior": "uniform"}, "no map to search"),
        ({"sensors": []}, "one or more lasers"),
        ({"expect": {"log_evidence": -1.0}}, "a mapper has none"),
    ],
)
def test_what_a_mapper_cannot_do_is_refused(scenario, room, keys, cause):
    with pytest.raises(BadFile, match=cause):
        scenario(world=room, filters={"mapper": {"type": "mapper", **keys}})
