"""A search for the robot, and the prior of the places that it finds."""

import math
from typing import NamedTuple

import numpy as np

from bayesfilter._kernels.robot.outcomes import Chart
from bayesfilter._math.angles import wrapped
from bayesfilter.protocols import Array
from bayesfilter.robot.localization.hypotheses import MOST_PLACES, NEGLIGIBLE, Hypotheses
from bayesfilter.robot.localization.reliability import Model
from bayesfilter.robot.localization.relocalization import Found, Relocalization
from bayesfilter.robot.localization.update_gate import Keyframe
from bayesfilter.robot.localization.weighing import Weighing
from bayesfilter.robot.maps.region import Region
from bayesfilter.robot.poses import STILL, Pose, relative

# A place stands for this many square metres times radians of poses.
PLACE_VOLUME = 0.05
# The covariances of the errors that a search near the reported place allows for: in a place that
# was once confirmed, and in a given pose.
SLIPPED = np.diag([0.25, 0.25, 0.1]) ** 2
MISJUDGED = np.diag([0.5, 0.5, 1.2]) ** 2
# With this probability, either error has this further covariance, as after wheel spin.
FAR_OFF_SHARE = 0.02
FAR_OFF = np.diag([1.5, 1.5, 0.05]) ** 2
# A search that is more keyframes than this behind the robot works harder, so that it always ends.
FAR_BEHIND = 16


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
    """A relocalization under way. Its places must then catch up with the robot."""

    work: Relocalization
    log_prior: float
    """The log-odds of each place in the searched area, or -inf if that is only `nearby`."""
    nearby: Nearby | None
    later: tuple[Keyframe, ...] = ()
    """The keyframes that have come since it began, and have not weighed its places yet."""
    found: Found | None = None
    """What it found, with the priors, at scan odometry's pose `found_at`."""
    found_at: Pose = STILL
    weighing: Weighing | None = None
    """Those places at the first of `later`, while that weighs them."""

    def advanced(self, chart: Chart, model: Model, budget: float) -> "Search":
        """After the share `budget` of an update's work."""
        search = self
        budget *= max(len(self.later) / FAR_BEHIND, 1.0)
        if not self.found:
            work = self.work.advanced(chart, model, budget)
            if not isinstance(work, Found):
                return self._replace(work=work)
            budget = work.spare
            found = work._replace(places=self._with_priors(work.places))
            search = self._replace(found=found, found_at=self.work.keyframes[0].pose)
        while search.later and budget > 0:
            search, spent = search._catch_up(chart, model, budget)
            budget -= spent
        return search

    def result(self, now: Pose) -> Found | None:
        """Once it has ended, what it found, at scan odometry's pose `now`."""
        if not self.found or self.later:
            return None
        places = self.found.places.predict(relative(self.found_at, now), np.zeros((3, 3)))
        return self.found._replace(places=places)

    def _with_priors(self, places: Hypotheses) -> Hypotheses:
        log_prior = np.full(len(places.poses), self.log_prior)
        if self.nearby:
            log_prior = np.logaddexp(log_prior, self.nearby.log_prior(places.poses))
        places = places._replace(log_odds=places.log_odds + log_prior)
        return places.take(places.distinct(NEGLIGIBLE, MOST_PLACES))

    def _catch_up(self, chart: Chart, model: Model, budget: float) -> tuple["Search", float]:
        """Weigh a batch of the places by the first of `later`."""
        assert self.found is not None
        keyframe = self.later[0]
        step = relative(self.found_at, keyframe.pose)
        weighing = self.weighing or Weighing(self.found.places.predict(step, keyframe.step_cov))
        weighing, spent = weighing.advanced(keyframe, chart, model, budget)
        if not (places := weighing.result):
            return self._replace(weighing=weighing), spent
        found = self.found._replace(places=places)
        rest = self.later[1:]
        return self._replace(later=rest, found=found, found_at=keyframe.pose, weighing=None), spent
