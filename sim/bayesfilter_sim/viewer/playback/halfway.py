"""A step as it stands between predict and innovate, which filters do not report themselves."""

from typing import Any

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter.robot import Localizer, Status
from bayesfilter.robot.poses import Pose, compose, relative
from bayesfilter_sim.frames import FilterFrame, Frame, Peak
from bayesfilter_sim.world.terrain import World

# A pose within this many metres and radians together of a place is counted as part of it.
SAME_PLACE = 1.0
# A prediction stays localized while its place holds more than this probability.
SURE = 0.9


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
    """The places of the step before, moved, each with the part of `belief` that is nearest it."""
    estimate = np.array(compose(tuple(before.estimate), motion))
    moved = np.array([compose(tuple(place), motion) for place, _ in before.hypotheses])
    places = []
    cov = spread_about(estimate, belief, world)
    status = before.status
    if len(moved) and len(belief.weights):
        offsets = world.difference(belief.states[:, None], moved)
        distances = np.linalg.norm(offsets, axis=2)
        near = belief.weights * (distances.min(axis=1) < SAME_PLACE)
        nearest = distances.argmin(axis=1)
        weights = np.bincount(nearest, near, len(moved))
        places = [Peak(*each) for each in zip(moved, weights.tolist(), strict=True) if each[1]]
        if status == Status.LOCALIZED and weights[0] > SURE:
            own = near * (nearest == 0) / weights[0]
            cov = (offsets[:, 0].T * own) @ offsets[:, 0]
        elif status == Status.LOCALIZED:
            status = Status.AMBIGUOUS
    return before._replace(
        estimate=estimate, cov=cov, status=status, hypotheses=tuple(places), belief=belief
    )


def spread_about(estimate: Array, belief: Any, world: World) -> Array:
    """The second moment of a whole belief about an estimate, which need not be its mean."""
    offset = world.difference(np.asarray(belief.mean), estimate)
    return np.asarray(belief.cov + np.outer(offset, offset))
