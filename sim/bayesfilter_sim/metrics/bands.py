"""The ranges in which the mean NEES and NIS of an honest filter fall."""

from typing import NamedTuple

import numpy as np

from bayesfilter.protocols import Array

# The chance that an honest filter falls outside, on either side.
TAIL = 0.0005
# Even a long run must not be failed for a ratio this near 1: no filter's models are exact.
SLACK = 1.2
# A run whose errors happen to be small also makes them look short-lived.
MARGIN = 1.5
OVER, UNDER = "overconfident", "underconfident"


class Band(NamedTuple):
    """A mean for each degree of freedom, which should be near 1, and its limits."""

    ratio: float
    low: float
    high: float

    @property
    def finding(self) -> str:
        """Empty if the ratio is within the limits."""
        return (
            "" if self.low <= self.ratio <= self.high else UNDER if self.ratio < self.low else OVER
        )

    def within(self, wanted: bool | list[float]) -> "Band":
        """With a scenario's own limits, if it gives any."""
        return Band(self.ratio, *wanted) if isinstance(wanted, list) else self


def of_nis(total: float, degrees: float) -> Band | None:
    """Innovations are independent, so their sum is chi-squared."""
    return _band(total / degrees, degrees) if degrees else None


def of_nees(whitened: Array) -> Band | None:
    """From errors (T, n) in units of their claimed deviations.

    An error lasts for many steps, so a run holds fewer independent ones than it has steps.
    """
    if not len(whitened) or not np.isfinite(whitened).all():
        return None
    independent = max(len(whitened) / (MARGIN * _memory(whitened)), 1)
    return _band(float(np.mean(whitened**2)), whitened.shape[1] * independent)


def _memory(errors: Array) -> float:
    """For how many steps squared errors stay alike. Their correlation is the errors' squared."""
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
    return Band(float(ratio), min(low, 1 / SLACK), max(high, SLACK))
