"""A run as arrays, with one row for each step from the first on."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter.protocols import Array
from bayesfilter_sim.frames import Comparison, Event
from bayesfilter_sim.metrics.trajectory import is_wrong


class Innovations(NamedTuple):
    """One sensor's normalized innovation squared at each step, and its number of components.

    Both are 0 in steps with no reading, or with an outlier that the gate rightly refused.
    """

    nis: Array
    size: Array


class NoiseFit(NamedTuple):
    """A standard deviation that a filter assumed, and the one that the run showed."""

    source: str
    key: str
    assumed: float
    fitted: float
    samples: int


@dataclass(frozen=True, eq=False)
class FilterSeries:
    """One filter over T steps, for a state of n components. NaN where there is no truth."""

    type: str
    after: float
    """Most measures leave out the steps before this time."""
    estimate: Array
    """(T, n)"""
    cov: Array
    """(T, n, n)"""
    offset: Array
    """Estimate less truth, (T, n)."""
    status: NDArray[np.str_]
    entropy: Array
    log_evidence: Array
    """Of every reading so far, except outliers that the gate rightly refused."""
    places: Array
    """How many hypotheses hold a tenth or more of the probability."""
    nearest_place: Array
    """The distance from the truth to the nearest of those."""
    innovations: dict[str, Innovations]
    """By sensor; only for Gaussian filters."""
    fits: tuple[NoiseFit, ...]
    """Each noise as assumed and as fitted, since it was last `set`. A log gives none."""
    problems: tuple[str, ...]
    """Each thing that it said, at any step, was wrong."""
    comparisons: Mapping[str, Comparison]
    """For a student's solution, under "predict" and "innovate"."""

    @cached_property
    def defined(self) -> NDArray[np.bool_]:
        """Whether the estimate is finite, and its covariance holds no NaN."""
        finite = np.isfinite(self.estimate).all(axis=1)
        return np.asarray(finite & ~np.isnan(self.cov).any(axis=(1, 2)))

    @cached_property
    def error(self) -> Array:
        """The distance from the truth, in metres."""
        return np.asarray(np.linalg.norm(self.offset[:, :2], axis=1))

    @cached_property
    def heading_error(self) -> Array:
        """In radians; 0 where the state has no heading."""
        return np.where(np.isfinite(self.error), abs(self.offset[:, 2:]).sum(axis=1), np.nan)

    @cached_property
    def bound(self) -> Array:
        """The error that the filter claims to stay within: three of its widest deviations."""
        variances, _ = _principal_axes(self.cov[:, :2, :2])
        return np.asarray(3 * np.sqrt(variances[:, -1].clip(0)))

    @cached_property
    def wrong(self) -> NDArray[np.bool_]:
        """More than 0.5 m or 15 degrees off, or not `defined`."""
        return is_wrong(self.error, self.heading_error) | ~self.defined

    @cached_property
    def whitened(self) -> Array:
        """cov^(-1/2) offset, (T, n): standard normal for a filter that is consistent."""
        variances, axes = _principal_axes(self.cov)
        along = np.einsum("tij,ti->tj", axes, self.offset) / np.sqrt(variances.clip(1e-18))
        return np.asarray(np.einsum("tij,tj->ti", axes, along))

    @cached_property
    def nees(self) -> Array:
        """offset' inv(cov) offset, which averages n for a filter that is consistent."""
        return np.asarray((self.whitened**2).sum(axis=1))


def _principal_axes(covs: Array) -> tuple[Array, Array]:
    """Eigenvalues (T, n) and eigenvectors (T, n, n). NaN for a covariance that is not finite."""
    finite = np.isfinite(covs).all(axis=(1, 2))
    variances = np.full(covs.shape[:2], np.nan)
    axes = np.full(covs.shape, np.nan)
    variances[finite], axes[finite] = np.linalg.eigh(covs[finite])
    return variances, axes


class FaultSpan(NamedTuple):
    """When a fault acted. `end` is `start` for a fault with no end, and None while it is on."""

    type: str
    start: float
    end: float | None


@dataclass(frozen=True, eq=False)
class RunSeries:
    """What happened in one run, or in the part of it so far."""

    name: str
    seed: int
    time: Array
    """(T,)"""
    truth: Array
    """(T, n)"""
    odometry: Array
    """Dead reckoning, (T, n)."""
    events: tuple[tuple[float, Event], ...]
    """The time at which each fault began or ended."""
    filters: Mapping[str, FilterSeries]

    @cached_property
    def fault_spans(self) -> list[FaultSpan]:
        """The `events` in pairs."""
        spans = []
        still_on: dict[int, FaultSpan] = {}
        for time, event in self.events:
            if not event.passing:
                spans.append(FaultSpan(event.type, time, time))
            elif event.began:
                still_on[event.fault] = FaultSpan(event.type, time, None)
            else:
                spans.append(still_on.pop(event.fault)._replace(end=time))
        return [*spans, *still_on.values()]
