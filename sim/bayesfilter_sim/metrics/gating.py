"""Judging the readings that a gate refused: was the reading at fault, or the filter?

A gate is there to refuse outliers, so those are left out of NIS, the log evidence and the noise
fits. Every other refused reading counts. Otherwise a filter that is far off, and so refuses
everything, would be scored only on the steps at which it was right.
"""

from collections import defaultdict, deque
from collections.abc import Iterator

import numpy as np

from bayesfilter.consistency import threshold
from bayesfilter_sim.frames import Frame, Innovation, Observation

# The share of a sensor's readings that its Gaussian noise explains. The rest are outliers.
INLIERS = 0.999


def judged(frame: Frame, name: str) -> Iterator[tuple[Innovation, bool]]:
    """Each innovation of the filter `name`, and whether it is of a rightly refused outlier."""
    # Late readings of one sensor can arrive together. Their innovations are in the same order.
    arrived: dict[str, deque[Observation]] = defaultdict(deque)
    for observation in frame.readings:
        if not observation.spec.is_empty(observation.values):
            arrived[observation.sensor].append(observation)
    for innovation in frame.filters[name].innovations:
        waiting = arrived[innovation.sensor]
        reading = waiting.popleft() if waiting else None
        if innovation.used or reading is None:
            yield innovation, False
        else:
            yield innovation, _is_outlier(reading) and _prediction_is_nearer(innovation, reading)


def _is_outlier(reading: Observation) -> bool:
    """Whether the reading is further from the truth than the sensor's real noise explains."""
    spec = reading.spec
    squares = 0.0
    size = 0
    for key, errors in spec.residuals(reading).items():
        known = errors[np.isfinite(errors)]
        std = max(getattr(spec.noise, key), spec.least_assumed)
        squares += float(known @ known) / std**2
        size += len(known)
    return size > 0 and squares > threshold(size, INLIERS)


def _prediction_is_nearer(innovation: Innovation, reading: Observation) -> bool:
    """Whether the filter's prediction is nearer the truth than the reading is.

    Both are Mahalanobis distances under the innovation covariance.
    """
    seen = ~np.isnan(innovation.residual)
    precision = np.linalg.inv(innovation.cov[seen][:, seen])
    reading_error = reading.errors[seen]
    prediction_error = reading_error - innovation.residual[seen]
    prediction_distance = prediction_error @ precision @ prediction_error
    return bool(prediction_distance < reading_error @ precision @ reading_error)
