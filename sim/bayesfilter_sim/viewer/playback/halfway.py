"""A step as it stands between predict and innovate, which filters do not report themselves."""

from typing import Any

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter.robot import Localizer, Status
from bayesfilter.robot.poses import compose, relative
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
        # Motion moves each place, and leaves its probability and the status as they were.
        motion = relative(previous.odometry, frame.odometry)

        def moved(pose: Array) -> Array:
            return np.array(compose(tuple(pose), motion))

        estimate = moved(before.estimate)
        places = tuple(Peak(moved(place), weight) for place, weight in before.hypotheses)
        cov = spread_about(estimate, state.predicted, world)
        return before._replace(
            estimate=estimate, cov=cov, hypotheses=places, belief=state.predicted
        )
    summary: FilterFrame = frame.settings.filters[name].summary(state.predicted, world)
    status = Status.LOST if before.status == Status.LOST else summary.status
    return summary._replace(status=status, belief=state.predicted, problems=before.problems)


def spread_about(estimate: Array, belief: Any, world: World) -> Array:
    """The second moment of a whole belief about an estimate, which need not be its mean."""
    offset = world.difference(np.asarray(belief.mean), estimate)
    return np.asarray(belief.cov + np.outer(offset, offset))
