"""The places where the robot may be, as a sum of Gaussians.

Each place answers two questions with two likelihoods. Where in the place? A sharp match of the
whole scan. Is it the right place? Calibrated evidence from the parts of the scan that are new.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.robot.outcomes import Chart
from bayesfilter._kernels.robot.places import distinct_places, innovate_places, predict_places
from bayesfilter._math.angles import wrap
from bayesfilter.protocols import Array
from bayesfilter.robot.localization.reliability import Model
from bayesfilter.robot.localization.update_gate import Keyframe
from bayesfilter.robot.poses import Pose

# With more places than this, each is matched to only this many of a scan's points.
FEW_PLACES, FEW_POINTS = 12, 40
# The condition of the map is followed apart for this many lasers. Further ones share.
LASER_SLOTS = 3
# Places are dropped this many nats behind the best, and beyond this many.
NEGLIGIBLE, MOST_PLACES = 13.0, 200


class Hypotheses(NamedTuple):
    """K places."""

    poses: Array
    covs: Array
    states: Array
    """[place, laser, state]: the probabilities of the hidden states in `reliability`."""
    log_odds: Array
    """Of each place, against the robot being in none that the map shows."""
    fits: Array
    """[place, laser]: the running mean of the share of points on walls, or -1 before any."""

    @classmethod
    def fresh(cls, poses: Array, cov: Array, log_odds: Array, model: Model) -> "Hypotheses":
        """Places of which nothing has been seen."""
        count = len(poses)
        states = np.tile(model.initial, (count, LASER_SLOTS, 1))
        return cls(
            poses,
            np.tile(cov, (count, 1, 1)),
            states,
            log_odds,
            np.full((count, LASER_SLOTS), -1.0),
        )

    def take(self, indices: NDArray[np.intp] | slice) -> "Hypotheses":
        return Hypotheses(*[each[indices] for each in self])

    def joined(self, other: "Hypotheses") -> "Hypotheses":
        return Hypotheses(*map(np.concatenate, zip(self, other, strict=True)))

    def total(self) -> float:
        """The log-odds of all the places together."""
        log_odds = self.log_odds
        return log_odds.item(0) if len(log_odds) == 1 else float(np.logaddexp.reduce(log_odds))

    def predict(self, step: Pose, step_cov: Array) -> "Hypotheses":
        """After a step, which like its covariance is given in the robot's frame."""
        poses, covs = self.poses.copy(), self.covs.copy()
        predict_places(poses, covs, step, step_cov)
        return Hypotheses(poses, covs, self.states, self.log_odds, self.fits)

    def innovate(
        self, keyframe: Keyframe, chart: Chart, model: Model, among: int = 0
    ) -> "Hypotheses":
        """After a keyframe's scan. These may be a batch `among` a greater number of places."""
        assert keyframe.scan is not None
        points, laser = keyframe.points, keyframe.scan.laser
        if max(len(self.poses), among) > FEW_PLACES:
            points = points[:: len(points) // FEW_POINTS + 1].copy()
        result = Hypotheses(*[each.copy() for each in self])
        innovate_places(
            *chart,
            *result,
            points,
            keyframe.probes,
            (laser.mount[0], laser.mount[1], laser.std),
            keyframe.laser % LASER_SLOTS,
            model.transitions,
            model.emissions,
            model.weight(keyframe.age),
        )
        return result

    def distinct(self, behind: float, most: int) -> NDArray[np.intp]:
        """The indices of the best places, in order: at most `most`, `behind` nats from the best."""
        order = np.argsort(-self.log_odds, kind="stable")
        order = order[self.log_odds[order] >= self.log_odds.max(initial=-np.inf) - behind]
        return distinct_places(self.poses, order, most)


def within(poses: Array, pose: Array, reach: tuple[float, float]) -> NDArray[np.bool_]:
    """Which of poses (K, 3) are within some metres and radians of `pose`."""
    near = np.hypot(poses[:, 0] - pose[0], poses[:, 1] - pose[1]) < reach[0]
    return np.asarray(near & (np.abs(wrap(poses[:, 2] - pose[2])) < reach[1]))
