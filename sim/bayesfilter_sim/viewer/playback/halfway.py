"""A step as it stands between predict and innovate, which filters do not report themselves."""

from typing import Any

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter.robot import Localizer, Status
from bayesfilter.robot.beliefs.modes import BIN_METRES, find_modes
from bayesfilter.robot.localization.estimate import WORTH_NAMING, status_of
from bayesfilter.robot.poses import Pose, compose, relative
from bayesfilter_sim.frames import FilterFrame, Frame, Peak
from bayesfilter_sim.world.terrain import World


def before_readings(previous: Frame, frame: Frame, world: World) -> Frame:
    """`frame` with nothing in it that depends on its readings."""
    filters = {name: _predicted(name, previous, frame, world) for name in frame.filters}
    return frame._replace(readings=(), filters=filters)


def _predicted(name: str, previous: Frame, frame: Frame, world: World) -> FilterFrame:
    before = previous.filters[name]
    state = frame.filters[name]
    if not state.updated:
        return state
    if state.predicted is None:  # A plug-in that keeps no prediction.
        return before
    if isinstance(state.memory, Localizer):
        return _of_localizer(
            before, state.predicted, relative(previous.odometry, frame.odometry), world
        )
    summary: FilterFrame = frame.settings.filters[name].summary(state.predicted, world)
    status = Status.LOST if before.status == Status.LOST else summary.status
    return summary._replace(
        status=status, belief=state.predicted, problems=before.problems, own_map=before.own_map
    )


def _of_localizer(before: FilterFrame, belief: Any, motion: Pose, world: World) -> FilterFrame:
    """The pose of the step before, moved, with the modes of the predicted `belief`."""
    estimate = np.array(compose(tuple(before.estimate), motion))
    cell = getattr(belief, "cell", BIN_METRES)
    most = len(before.hypotheses)
    modes = find_modes(belief.states, belief.weights, most, WORTH_NAMING, cell)
    status = before.status
    if status == Status.LOCALIZED:
        status = status_of(modes[0].weight, modes[0].cov) if modes else Status.AMBIGUOUS
    cov = modes[0].cov if status == Status.LOCALIZED else spread_about(estimate, belief, world)
    places = tuple(Peak(mode.state, mode.weight) for mode in modes)
    return before._replace(
        estimate=estimate, cov=cov, status=status, hypotheses=places, belief=belief
    )


def spread_about(estimate: Array, belief: Any, world: World) -> Array:
    """The second moment of a whole belief about an estimate, which need not be its mean."""
    offset = world.difference(np.asarray(belief.mean), estimate)
    return np.asarray(belief.cov + np.outer(offset, offset))
