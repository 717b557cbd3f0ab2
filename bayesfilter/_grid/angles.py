"""Angles along the axes of a `Box` that was not told to wrap.

Such an axis becomes an angle once a model treats it as one. If it spans a full turn, moves are
made on `space.closed`, a copy of the space in which it does wrap.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from bayesfilter._checks import roles
from bayesfilter._grid.filtering import Distribution
from bayesfilter._grid.mass import Mass
from bayesfilter._grid.operators import Composition, Operator, SparseOperator
from bayesfilter._math.angles import wrapped
from bayesfilter.protocols import HasGaussianNoise, offers
from bayesfilter.spaces import Space


def with_angles_of(model: Any, space: Space) -> Space:
    """The space, with the components that a move or a reading treats as angles marked so."""
    if known := roles.state_angles_of(model):
        space = space.with_angles(known)
    if space.unmarked_turns and roles.angles_of(model) and offers(model, HasGaussianNoise):
        periodic = [axis for axis in space.unmarked_turns if _is_periodic(model, space, axis)]
        space = space.with_angles(tuple(periodic))
    return space


def _is_periodic(model: Any, space: Space, component: int) -> bool:
    """Whether the model depends on this component, and gives the same again after a full turn."""
    states = space.to_states([space.size // 2] * 3)
    states[:, component] = space.low[component] + np.array([0.0, 1.0, math.tau])
    means = np.asarray(model.mean(states), np.float64)
    same = np.abs(wrapped(means[1:] - means[0], tuple(model.angles))).max(axis=1) < 1e-9
    return bool(same[1] and not same[0])


def with_ends_joined(prior: Distribution, before: Space, space: Space) -> Distribution:
    """A belief on `before`, given the angles that `space` has adopted since.

    Where the two end cells of such an axis are one heading, they share the larger of their weights.
    """
    for axis in space.adopted:
        turn = round(space.periods[axis] / space.step[axis])
        if axis in before.adopted or not turn or (space.shape[axis] - 1) % turn:
            continue
        mass = prior.evaluated()
        ends = mass.logs().reshape(space.shape).swapaxes(0, axis)[[0, -1]]
        shares = np.ones(space.shape)
        with np.errstate(invalid="ignore", under="ignore"):
            ratios = np.exp(ends.min(axis=0) - ends.max(axis=0))
        shares.swapaxes(0, axis)[[0, -1]] = 1 / (1 + np.nan_to_num(ratios))
        joined = mass.times(Mass(shares.ravel(), 0.5))
        prior = Mass(joined.values, joined.least, mass.log_scale)
    return prior


def through_closed_space(space: Space, operator: Operator) -> Operator:
    """A move on `space.closed`, as a move on the space itself."""
    fold, unfold = folds(space)
    return Composition(fold, operator, unfold)


@lru_cache(maxsize=4)
def folds(space: Space) -> tuple[Operator, Operator]:
    """The operators to `space.closed` and back. Cells a turn apart share their mass equally."""
    closed = space.closed
    cells = space.open_cells()
    indices = np.unravel_index(cells, space.shape)
    images = np.ravel_multi_index(indices, closed.shape, mode="wrap").astype(np.int32)
    shares = 1 / np.bincount(images)[images]
    fold = SparseOperator([(cells, images, np.ones(space.size))], space.size, closed.size, True)
    unfold = SparseOperator([(images, cells, shares)], closed.size, space.size, True)
    return fold, unfold
