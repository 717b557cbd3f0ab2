"""Does a filter's claimed uncertainty match its errors?"""

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter import arguments
from bayesfilter.angles import wrapped
from bayesfilter.beliefs.gaussian import Gaussian
from bayesfilter.protocols import Array, NoisyReading


def innovation(belief: Gaussian, reading: NoisyReading) -> tuple[Array, Array]:
    """The reading less its prediction (NaN where missing), and that residual's covariance."""
    if not isinstance(belief, Gaussian):
        belief = Gaussian(belief.mean, belief.cov, getattr(belief, "angles", ()))
    return belief.innovation(reading)


def nis(belief: Gaussian, reading: NoisyReading) -> float:
    residual, cov = innovation(belief, reading)
    seen = ~np.isnan(residual)
    return float(residual[seen] @ np.linalg.solve(cov[np.ix_(seen, seen)], residual[seen]))


def nees(belief: Gaussian, truth: ArrayLike) -> float:
    error = arguments.vector("truth", truth, len(belief.mean)) - belief.mean
    error = wrapped(error, getattr(belief, "angles", ()))
    return float(error @ np.linalg.pinv(belief.cov) @ error)


def gate(belief: Gaussian, reading: NoisyReading, probability: float = 0.99) -> bool:
    from scipy.special import chdtri

    seen = int((~np.isnan(reading.value)).sum())
    return not seen or bool(nis(belief, reading) <= chdtri(seen, 1 - probability))
