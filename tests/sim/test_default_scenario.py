"""The story that the default scenario tells, at its own seed."""

import math

from bayesfilter.robot import Status
from bayesfilter_sim.engine.runner import Run
from bayesfilter_sim.scenario.catalog import DEFAULT, find_scenario

KIDNAP = 21.0


def test_it_narrows_slowly_recovers_from_the_kidnap_and_is_never_sure_of_a_wrong_place():
    errors = {}
    localized = []
    for frame in Run(find_scenario(DEFAULT)):
        state = frame.filters["grid"]
        errors[frame.time] = math.dist(state.estimate, frame.truth[:2])
        if state.status == Status.LOCALIZED:
            localized.append(frame.time)
    assert 10 <= localized[0] < KIDNAP < localized[-1]
    assert errors[KIDNAP] > 10
    assert max(errors[time] for time in localized) < 0.5
