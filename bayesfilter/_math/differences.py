"""A Jacobian by central differences, for a function that came without one."""

from collections.abc import Callable

import numpy as np

from bayesfilter._kernels.stencil import stencil
from bayesfilter._math.angles import wrapped
from bayesfilter.protocols import Array

NO_SPREAD = np.empty((0, 0))


def differences(
    function: Callable[[Array], Array],
    state: Array,
    value: Array,
    angles: tuple[int, ...],
    root: Array = NO_SPREAD,
    long: bool = False,
) -> tuple[Array, Array]:
    """df/dx (k, n) at `state` for a function of states (N, n), and each difference's span (n,).

    `value` is f(state). The belief's covariance is root' root. `long` steps are as long as its
    spread allows.
    """
    n = len(state)
    points = np.empty((2 * n, n))
    spans = np.empty(n)
    stencil(
        np.array(state, np.float64), np.array(value, np.float64).ravel(), root, long, points, spans
    )
    means = function(points)
    return wrapped(means[:n] - means[n:], angles).T / spans, spans
