"""A search for the robot, and the prior of the places that it finds."""

import math
from typing import NamedTuple

import numpy as np

from bayesfilter._kernels.robot.outcomes import Chart
from bayesfilter._math.angles import wrapped
from bayesfilter.protocols import Array
from bayesfilter.robot.localization.hypotheses import MOST_PLACES, NEGLIGIBLE, Hypotheses
from bayesfilter.robot.localization.reliability import Model
from bayesfilter.robot.localization.relocalization import Relocalization
from bayesfilter.robot.localization.update_gate import Keyframe
from bayesfilter.robot.maps.region import Region
from bayesfilter.robot.poses import Pose, relative

# A place stands for this many square metres times radians of poses.
PLACE_VOLUME = 0.05
# The covariances of the errors that a search near the reported place allows for: in a place that
# was once confirmed, and in a given pose.
SLIPPED = np.diag([0.25, 0.25, 0.1]) ** 2
MISJUDGED = np.diag([0.5, 0.5, 1.2]) ** 2
# With this probability, either error has this further covariance, as after wheel spin.
FAR_OFF_SHARE = 0.02
FAR_OFF = np.diag([1.5, 1.5, 0.05]) ** 2


class Nearby(NamedTuple):
    """Where the robot is if it is near the reported place, and the log-odds that it is."""

    mean: Array
    cov: Array
    log_odds: float

    def region(self, far_off: bool) -> Region:
        """The poses within three standard deviations, with or without the error `FAR_OFF`."""
        return Region.around(self.mean, self.cov + far_off * FAR_OFF, 3.0)

    def log_prior(self, poses: Array) -> Array:
        """The log-odds of the place at each of poses (K, 3)."""
        close = self._log_share(poses, self.cov)
        far_off = math.log(FAR_OFF_SHARE) + self._log_share(poses, self.cov + FAR_OFF)
        return np.asarray(self.log_odds + np.logaddexp(close, far_off))

    def _log_share(self, poses: Array, cov: Array) -> Array:
        """The log of the share of a Gaussian about `mean` that falls in the place at each pose."""
        errors = wrapped(poses - self.mean, (2,))
        distances = np.einsum("ki,ij,kj->k", errors, np.linalg.inv(cov), errors)
        peak = PLACE_VOLUME / math.sqrt(np.linalg.det(math.tau * cov))
        return np.asarray(math.log(min(peak, 1.0)) - distances / 2)


class Search(NamedTuple):
    """A relocalization under way."""

    work: Relocalization
    log_prior: float
    """The log-odds of each place in the searched area, or -inf if that is only `nearby`."""
    nearby: Nearby | None
    later: tuple[Keyframe, ...] = ()
    """The keyframes that have come since it began."""

    def caught_up(self, found: Hypotheses, now: Pose, chart: Chart, model: Model) -> Hypotheses:
        """The places that it found, with their priors, at scan odometry's pose `now`."""
        log_prior = np.full(len(found.poses), self.log_prior)
        if self.nearby:
            log_prior = np.logaddexp(log_prior, self.nearby.log_prior(found.poses))
        places = found._replace(log_odds=found.log_odds + log_prior)
        places = places.take(places.distinct(NEGLIGIBLE, MOST_PLACES))
        pose = self.work.keyframes[0].pose
        for keyframe in self.later:
            places = places.predict(relative(pose, keyframe.pose), keyframe.step_cov)
            places = places.innovate(keyframe, chart, model)
            pose = keyframe.pose
        return places.predict(relative(pose, now), np.zeros((3, 3)))
