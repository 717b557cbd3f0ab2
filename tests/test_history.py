"""Replaying late events. A state here is the text of the events so far."""

from operator import add

import pytest

from bayesfilter.history import History, Snapshot

START = History((Snapshot(0, "", ""),))


def step(state, event):
    return f"{state}[{event}]"


def test_late_events_go_in_their_place_after_those_of_the_same_time():
    history = START.with_events([(1, "a"), (3, "d")], step).with_events([(2, "c"), (1, "b")], step)
    assert history.newest.state == "[a][b][c][d]"
    assert history.at(2.5).state == "[a][b][c]"


def test_events_of_one_time_can_be_merged():
    history = START.with_events([(1, "a"), (2, "c")], step)
    history = history.with_events([(3, "e"), (1, "b"), (2, "d"), (3, "f")], step, merge=add)
    assert history.newest.state == "[ab][cd][ef]"


def test_a_shortened_history_replays_from_its_start_and_refuses_what_is_older():
    history = START.with_events([(1, "a"), (2, "b"), (4, "d")], step).since(2.5)
    assert history.with_events([(3, "c")], step).newest.state == "[a][b][c][d]"
    with pytest.raises(ValueError, match="before the start"):
        history.with_events([(1.5, "late")], step)
