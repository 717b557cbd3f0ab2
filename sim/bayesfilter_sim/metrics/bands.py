"""Chi-squared acceptance intervals for the mean NEES and NIS of a consistent filter."""

from typing import NamedTuple

import numpy as np

from bayesfilter.protocols import Array

# The chance that a consistent filter falls outside its interval, on either side.
TAIL = 0.0005
# An interval always includes ratios within this factor of 1, since no filter's models are exact.
LEAST_FACTOR = 1.2
# The errors' correlation time is multiplied by this, since a run whose errors happen to be small
# also underestimates it.
CORRELATION_MARGIN = 1.5
OVER = "overconfident"
UNDER = "underconfident"


class Band(NamedTuple):
    """Mean NEES or NIS over its degrees of freedom, which should be near 1, and its limits."""

    ratio: float
    low: float
    high: float

    @property
    def finding(self) -> str:
        """Empty if the ratio is within the limits."""
        if self.low <= self.ratio <= self.high:
            return ""
        return UNDER if self.ratio < self.low else OVER

    def within(self, wanted: bool | list[float]) -> "Band":
        """With a scenario's own limits, if it gives any."""
        return Band(self.ratio, *wanted) if isinstance(wanted, list) else self


def of_nis(total: float, degrees: float) -> Band | None:
    """From the sum of NIS, which is chi-squared since innovations are independent."""
    return _band(total / degrees, degrees) if degrees else None


def of_nees(whitened: Array) -> Band | None:
    """From errors (T, n) in units of their claimed deviations.

    An error lasts for many steps, so a run holds fewer independent ones than it has steps.
    """
    if not len(whitened) or not np.isfinite(whitened).all():
        return None
    independent = max(len(whitened) / (CORRELATION_MARGIN * _correlation_time(whitened)), 1)
    return _band(float(np.mean(whitened**2)), whitened.shape[1] * independent)


def _correlation_time(errors: Array) -> float:
    """The integrated autocorrelation time of the squared errors, in steps.

    For Gaussian errors, the correlation of the squares is the square of the correlation.
    """
    steps = len(errors)
    spectrum = np.fft.rfft(errors - errors.mean(axis=0), 2 * steps, axis=0)
    covariances = np.fft.irfft(abs(spectrum) ** 2, axis=0)[:steps]
    if not covariances[0].all():
        return float(steps)
    correlations = covariances / covariances[0]
    lasting = np.logical_and.accumulate(correlations > 0, axis=0)
    return float(2 * (correlations**2 * lasting).sum(axis=0).mean() - 1)


def _band(ratio: float, degrees: float) -> Band:
    from scipy.special import chdtri

    low, high = (float(chdtri(degrees, tail)) / degrees for tail in (1 - TAIL, TAIL))
    return Band(float(ratio), min(low, 1 / LEAST_FACTOR), max(high, LEAST_FACTOR))
