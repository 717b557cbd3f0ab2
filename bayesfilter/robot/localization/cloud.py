"""Monte Carlo localization of the reported place, for ``Localizer(filter="particles")``."""

from typing import NamedTuple

import numpy as np

from bayesfilter._kernels.robot.places import DRIFT, SAME_PLACE
from bayesfilter.beliefs.gaussian import Gaussian
from bayesfilter.beliefs.particles import Particles
from bayesfilter.robot.beliefs.monte_carlo import Sampling
from bayesfilter.robot.localization.hypotheses import Hypotheses
from bayesfilter.robot.localization.tracker import Tracker
from bayesfilter.robot.localization.update_gate import Keyframe, separation
from bayesfilter.robot.models.likelihood_field import Beams, LikelihoodField
from bayesfilter.robot.models.odometry import OdometryStep
from bayesfilter.robot.poses import STILL, Pose


class Cloud(NamedTuple):
    """The particles after the last keyframe's scan, and before it. None until there is a place."""

    sampling: Sampling
    particles: Particles | None = None
    predicted: Particles | None = None

    def updated(
        self, tracker: Tracker, step: Pose, keyframe: Keyframe
    ) -> tuple["Cloud", Hypotheses]:
        """After a keyframe. Also returns the tracker's places, the first at the particles' mean."""
        places = tracker.places
        moved = self.particles
        if moved is not None:
            drift = separation(STILL, step) * np.array([DRIFT[0], DRIFT[0], DRIFT[1]])
            stds = np.sqrt(keyframe.step_cov.diagonal() + drift)
            moved = moved.predict(OdometryStep(step, tuple(stds.tolist())))
        if moved is None or separation(tuple(moved.mean), tuple(places.poses[0])) > SAME_PLACE[0]:
            moved = self.sampling.draw(Gaussian(places.poses[0], places.covs[0], angles=(2,)))
        if not (keyframe.scan and len(keyframe.points) and tracker.silent < 0.5):
            return Cloud(self.sampling, moved, moved), places
        beams = Beams.among(keyframe.points)
        weighed = moved.innovate(LikelihoodField(tracker.map.floor, beams, keyframe.scan.laser.std))
        poses = np.concatenate([[weighed.mean], places.poses[1:]])
        return Cloud(self.sampling, weighed, moved), places._replace(poses=poses)
