"""The places where the robot may be, as a sum of Gaussians.

Each place answers two questions with two likelihoods. Where in the place? A sharp match of the
whole scan. Is it the right place? Calibrated evidence from the parts of the scan that are new.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import kernel
from bayesfilter._math.angles import wrap
from bayesfilter.protocols import Array
from bayesfilter.robot.localization.algebra import propagate
from bayesfilter.robot.localization.outcomes import Chart, classify, share_on_walls
from bayesfilter.robot.localization.reliability import SILENT, STATES, Model, weigh
from bayesfilter.robot.localization.scan_matching import in_pixel_units, match
from bayesfilter.robot.localization.update_gate import Keyframe
from bayesfilter.robot.maps.distance_field import Frame
from bayesfilter.robot.poses import Pose

# Maps are a little out of shape, and scan odometry drifts. These variances of position and heading
# are added for each metre driven, and the second for each radian turned too.
DRIFT = (0.002, 0.0003)
# Places within this many metres and radians of each other are one.
SAME_PLACE = (0.35, 0.15)
# With more places than this, each is matched to only this many of a scan's points.
FEW_PLACES, FEW_POINTS = 12, 40
# The condition of the map is followed apart for this many lasers. Further ones share.
LASER_SLOTS = 3
# Scans fit a place if this share of their points lie on walls, in a running mean of this rate.
FITS, FIT_RATE = 0.65, 0.25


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

    def predict(self, step: Pose, step_cov: Array) -> "Hypotheses":
        """After a step, which like its covariance is given in the robot's frame."""
        return Hypotheses(*_predict(self.poses, self.covs, step, step_cov), *self[2:])

    def innovate(self, keyframe: Keyframe, chart: Chart, model: Model) -> "Hypotheses":
        """After a keyframe's scan."""
        assert keyframe.scan is not None
        points, laser = keyframe.points, keyframe.scan.laser
        if len(self.poses) > FEW_PLACES:
            points = points[:: len(points) // FEW_POINTS + 1].copy()
        result = Hypotheses(*[each.copy() for each in self])
        _innovate(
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
        return _distinct(self.poses, order, most)


def within(poses: Array, pose: Array, reach: tuple[float, float]) -> NDArray[np.bool_]:
    """Which of poses (K, 3) are within some metres and radians of `pose`."""
    near = np.hypot(poses[:, 0] - pose[0], poses[:, 1] - pose[1]) < reach[0]
    return np.asarray(near & (np.abs(wrap(poses[:, 2] - pose[2])) < reach[1]))


@kernel(fastmath=False)
def _predict(poses: Array, covs: Array, step: Pose, step_cov: Array) -> tuple[Array, Array]:
    poses, covs = poses.copy(), covs.copy()
    distance = math.hypot(step[0], step[1])
    for k in range(len(poses)):
        heading = poses[k, 2]
        propagate(covs[k], heading, step, step_cov)
        covs[k, 0, 0] += DRIFT[0] * distance
        covs[k, 1, 1] += DRIFT[0] * distance
        covs[k, 2, 2] += DRIFT[1] * (distance + abs(step[2]))
        poses[k, 0] += math.cos(heading) * step[0] - math.sin(heading) * step[1]
        poses[k, 1] += math.sin(heading) * step[0] + math.cos(heading) * step[1]
        poses[k, 2] = wrap(heading + step[2])
    return poses, covs


@kernel(fastmath=False)
def _innovate(
    distance: NDArray[np.float32],
    walls: NDArray[np.bool_],
    known: NDArray[np.bool_],
    frame: Frame,
    poses: Array,
    covs: Array,
    states: Array,
    log_odds: Array,
    fits: Array,
    points: Array,
    probes: Array,
    laser: tuple[float, float, float],
    slot: int,
    transitions: Array,
    emissions: Array,
    tempering: float,
) -> None:
    work, scratch = in_pixel_units(points, frame[4]), np.empty(STATES)
    for k in range(len(poses)):
        # Where the map says nothing, the walls that a scan happens to touch must not pull on it.
        trust = 1.0 if fits[k, slot] > FITS else max(1 - states[k, slot, SILENT], 1e-4)
        match(distance, frame, work, laser[2], trust, poses[k], covs[k])
        if len(points):
            fit = share_on_walls(distance, walls, frame, poses[k], points, laser[2])
            rate = 1.0 if fits[k, slot] < 0 else FIT_RATE * min(len(points) / 20, 1.0)
            fits[k, slot] += rate * (fit - fits[k, slot])
        symbols = classify(distance, walls, known, frame, poses[k], probes, laser)
        log_odds[k] += tempering * weigh(symbols, transitions, emissions, states[k, slot], scratch)


@kernel(fastmath=False)
def _distinct(poses: Array, order: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    kept, count = np.empty(most, np.intp), 0
    for k in order:
        repeated = False
        for other in kept[:count]:
            gap = (poses[k, 0] - poses[other, 0]) ** 2 + (poses[k, 1] - poses[other, 1]) ** 2
            if gap < SAME_PLACE[0] ** 2:
                repeated |= abs(wrap(poses[k, 2] - poses[other, 2])) < SAME_PLACE[1]
        if not repeated and count < most:
            kept[count] = k
            count += 1
    return kept[:count]
