"""A filter over (x, y, heading), run by the `Localizer` that real robots use."""

import copy
import math
from typing import Any

import numpy as np

from bayesfilter.robot import Localizer
from bayesfilter.robot.beliefs.lattice import LARGEST_CELL, MAX_POSITIONS, SMALLEST_CELL, shape_of
from bayesfilter.robot.poses import Pose
from bayesfilter_sim.config import limits
from bayesfilter_sim.config.section import within
from bayesfilter_sim.filters.base import Inputs, Setup
from bayesfilter_sim.frames import FilterFrame, Peak
from bayesfilter_sim.world.terrain import World


def check_size(world: World, cell: float, headings: int) -> None:
    """Refuse a grid that cannot be built, or that would take minutes to search."""
    assert world.assumed_floor is not None
    if not SMALLEST_CELL <= cell <= LARGEST_CELL:
        raise ValueError(
            f"must be {SMALLEST_CELL:g} to {LARGEST_CELL:g} with a heading, but is {cell:g}"
        )
    positions = math.prod(shape_of(world.assumed_floor, cell))
    if positions > MAX_POSITIONS:
        raise ValueError(
            f"makes {positions:,} positions, and the limit is {MAX_POSITIONS:,}; raise it"
        )
    if positions * headings > limits.POSE_CELLS:
        raise ValueError(
            f"makes {positions * headings:,} cells with {headings} headings, and the limit is"
            f" {limits.POSE_CELLS:,}; raise it, or lower headings"
        )


def start(setup: Setup, **options: Any) -> FilterFrame:
    """Step 0. `options` go to `Localizer`."""
    floor = setup.world.assumed_floor
    assert floor is not None
    odometry = setup.assumed.model(setup.drive)
    localizer = Localizer(floor, None, odometry, seed=setup.seed, **options)
    if setup.prior:
        with within("prior"):
            localizer.reset(setup.prior)
    if setup.stamp is not None:
        localizer.update(_for_localizer(setup.odometry, setup.source), stamp=setup.stamp)
    return first_frame(localizer)


def first_frame(localizer: Localizer) -> FilterFrame:
    """Step 0 of a localizer that has taken no reading yet."""
    return _frame(localizer, localizer.belief, (), updated=True)


def step(previous: FilterFrame, inputs: Inputs) -> FilterFrame:
    """One update, of a copy so that the previous frame stays as it was."""
    localizer = copy.copy(previous.memory)
    localizer.odometry = inputs.assumed.model(inputs.drive)
    if inputs.relocalize:
        localizer.relocalize()
    readings = [reading for _, reading in inputs.readings]
    localizer.update(_for_localizer(inputs.odometry, inputs.source), *readings, stamp=inputs.stamp)
    updated = localizer.updates > previous.memory.updates
    if not updated and localizer.belief is not previous.belief:
        # A search that an earlier scan began has changed the belief, with no predict.
        searched = _frame(localizer, previous.belief, inputs.readings, updated=True)
        return searched._replace(predicted=previous.belief)
    prior = previous.belief if updated else previous.prior
    return _frame(localizer, prior, inputs.readings, updated)


def _for_localizer(odometry: Pose, source: str) -> Pose | None:
    """Odometry as `Localizer` takes it."""
    if source == "none":
        return None
    return (0.0, 0.0, odometry[2]) if source == "gyro" else odometry


def _frame(
    localizer: Localizer, prior: Any, readings: tuple[tuple[str, Any], ...], updated: bool
) -> FilterFrame:
    pose, cov, status, hypotheses = localizer.estimate
    belief = localizer.belief
    return FilterFrame(
        np.array(pose),
        cov,
        status,
        tuple([Peak(np.array(place), weight) for place, weight in hypotheses]),
        localizer.log_evidence,
        prior,
        localizer.predicted,
        belief,
        readings,
        (),
        updated,
        localizer,
        problems=localizer.problems,
    )
