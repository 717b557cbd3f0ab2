"""The ranges in which the mean NEES and NIS of an honest filter fall."""

from typing import NamedTuple

import numpy as np

from bayesfilter.protocols import Array

# The chance that an honest filter falls outside, on either side.
TAIL = 0.0005
# Even a long run must not be failed for a ratio this near 1: no filter's models are exact.
SLACK = 1.2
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


def of_nees(values: Array, size: int) -> Band | None:
    """Errors last for many steps, so a run holds fewer independent ones than it has steps."""
    if not len(values):
        return None
    return _band(float(values.mean()) / size, size * max(len(values) / _memory(values), 1))


def _memory(values: Array) -> float:
    """The integrated autocorrelation time in steps, summed while the correlation is positive."""
    spectrum = np.fft.rfft(values - values.mean(), 2 * len(values))
    correlation = np.fft.irfft(abs(spectrum) ** 2)[: len(values)]
    if not correlation[0] > 0:
        return float(len(values))
    return float(2 * correlation[: np.argmax(correlation <= 0)].sum() / correlation[0] - 1)


def _band(ratio: float, degrees: float) -> Band:
    from scipy.special import chdtri

    low, high = (float(chdtri(degrees, tail)) / degrees for tail in (1 - TAIL, TAIL))
    return Band(float(ratio), min(low, 1 / SLACK), max(high, SLACK))
