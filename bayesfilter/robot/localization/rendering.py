"""A tracker's places as the kinds of belief that users know."""

from functools import cached_property

import numpy as np

from bayesfilter._math.angles import wrapped
from bayesfilter.beliefs.particles import Particles
from bayesfilter.protocols import Array
from bayesfilter.robot.beliefs.lattice import Lattice
from bayesfilter.robot.beliefs.pose_grid import PoseGrid
from bayesfilter.robot.beliefs.unlisted import Elsewhere
from bayesfilter.robot.localization.hypotheses import Hypotheses
from bayesfilter.robot.localization.laser_filter import LaserFilter
from bayesfilter.robot.localization.other_readings import SAMPLES, sample_offsets

# The rest of the floor is shown by this many particles, if it holds this much probability.
SCATTERED, WORTH_SCATTERING = 2000, 1e-3


class BeliefViews:
    """A laser filter's beliefs, each drawn when it is first asked for."""

    def __init__(self, state: LaserFilter) -> None:
        self.tracker = state.tracker
        self.cloud = state.cloud

    @cached_property
    def belief(self) -> PoseGrid | Particles:
        cloud = self.cloud.particles if self.cloud else None
        return self._drawn(self.tracker.places, self.tracker.unlisted, cloud)

    @cached_property
    def predicted(self) -> PoseGrid | Particles:
        cloud = self.cloud.predicted if self.cloud else None
        return self._drawn(self.tracker.predicted, self.tracker.predicted_unlisted, cloud)

    def _drawn(
        self, places: Hypotheses, unlisted: float, cloud: Particles | None
    ) -> PoseGrid | Particles:
        tracker, lattice = self.tracker, self.tracker.map.lattice
        if self.cloud:
            return as_particles(places, unlisted, lattice, cloud)
        return as_grid(places, unlisted, lattice, tracker.log_evidence)


def as_grid(places: Hypotheses, unlisted: float, lattice: Lattice, log_evidence: float) -> PoseGrid:
    """The histogram of the places. All other probability is `elsewhere`."""
    poses, weights = _samples(places, unlisted)
    rest = Elsewhere(lattice, min(max(1 - float(weights.sum()), 0.0), 1.0))
    return PoseGrid.from_samples(poses, weights, rest, log_evidence)


def as_particles(
    places: Hypotheses, unlisted: float, lattice: Lattice, cloud: Particles | None
) -> Particles:
    """Samples of the places, with `cloud` for the first of them, and of the rest of the floor."""
    poses, weights = _samples(places, unlisted)
    if cloud is not None:
        poses = np.concatenate([cloud.states, poses[SAMPLES:]])
        weights = np.append(cloud.weights * weights[:SAMPLES].sum(), weights[SAMPLES:])
    if (rest := 1 - weights.sum()) > WORTH_SCATTERING:
        poses = np.concatenate([poses, lattice.spread_over(lattice.everywhere, SCATTERED)])
        weights = np.append(weights, np.full(SCATTERED, rest / SCATTERED))
    return Particles(poses, weights, angles=(2,))


def _samples(places: Hypotheses, unlisted: float) -> tuple[Array, Array]:
    poses = (places.poses[:, None] + sample_offsets(places.covs)).reshape(-1, 3)
    total = np.logaddexp.reduce(places.log_odds, initial=0.0)
    weights = (1 - unlisted) * np.exp(places.log_odds - total)
    return wrapped(poses, (2,)), np.repeat(weights / SAMPLES, SAMPLES)
