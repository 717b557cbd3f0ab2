"""Everything that a `Localizer` knows, as one immutable value."""

import math
from typing import NamedTuple

import numpy as np

from bayesfilter.protocols import Array, Reading
from bayesfilter.robot import judging, matching
from bayesfilter.robot.estimate import Estimate, Hypothesis, Status
from bayesfilter.robot.field import field_of
from bayesfilter.robot.laser import Scan
from bayesfilter.robot.odometry import Odometry
from bayesfilter.robot.places import Places, find_places
from bayesfilter.robot.poses import Pose, compose, relative
from bayesfilter.robot.tracked import Tracked
from bayesfilter.robot.watch import LEAST_TRUST, Watch
from bayesfilter.robot.wheels import Wheels, slipped_std

# "Localized" needs a standard deviation this small, in metres and radians.
TIGHT = (0.25, 0.13)
# Places below this probability are not reported, nor more than this many.
WORTH_NAMING = 1e-3
MOST_NAMED = 50
STILL = (0.0, 0.0, 0.0)


class Fix(NamedTuple):
    """The best place as a Gaussian, as of an odometry pose."""

    odometry: Pose
    pose: Pose
    cov: Array
    matched: bool = False


class Track(NamedTuple):
    """The belief as of the odometry pose `odometry`, and what follows from it."""

    belief: Tracked
    predicted: Tracked
    odometry: Pose | None
    hypotheses: tuple[Hypothesis, ...]
    fix: Fix
    watch: Watch = Watch()
    wheels: Wheels = Wheels()
    updates: int = 0
    scans_fitted: int = 0

    @classmethod
    def starting(cls, belief: Tracked) -> "Track":
        places = find_places(belief.states, belief.weights, belief.cell)
        return cls(belief, belief, None, *_summary(belief, places, STILL))

    def filtered(
        self, here: Pose, model: Odometry, scans: list[Scan], others: list[Reading], shoved: bool
    ) -> "Track":
        """After one step of the Bayes filter."""
        belief, watch, wheels, places = self.belief, self.watch, self.wheels, None
        reported = relative(self.odometry or here, here)
        if self.odometry is not None:
            step = wheels.corrected(reported)
            belief = belief.predict(wheels.doubted(model, step, shoved) if scans else model(step))
        predicted = belief
        for scan in scans:
            belief, places, watch = judging.weigh_scan(belief, scan, watch)
        if others:
            belief = belief.innovate(others[0] if len(others) == 1 else _Together(others))
        if others or places is None:
            places = find_places(belief.states, belief.weights, belief.cell)
        hypotheses, fix = _summary(belief, places, here)
        fitted = bool(scans) and watch.recent.good
        if fitted and hypotheses and self.hypotheses:
            wheels = wheels.taught(reported, relative(self.hypotheses[0].pose, fix.pose))
        elif not watch.fits:
            wheels = Wheels()  # what was learnt may be why the robot is lost
        counts = self.updates + 1, self.scans_fitted + (fitted and watch.convinced)
        return Track(belief, predicted, here, hypotheses, fix, watch, wheels, *counts)

    def matched(self, here: Pose, model: Odometry, scans: list[Scan]) -> "Track":
        """With the best place fitted to every beam of the scans. The belief is not changed."""
        if not self.hypotheses or self.watch.trust <= LEAST_TRUST:
            return self
        step = self.wheels.corrected(relative(self.fix.odometry, here))
        pose = compose(self.fix.pose, step)
        cov = matching.carried(self.fix.pose, self.fix.cov, step, slipped_std(model, step))
        distance, _, frame = field_of(self.belief.floor)
        for scan in scans:
            pose, cov = matching.match(distance, frame, scan.points, scan.laser.std, pose, cov)
        return Track(*self[:4], Fix(here, pose, cov, True), *self[5:])

    def estimate(self, here: Pose, model: Odometry) -> Estimate:
        """What to report, carried on to `here` by odometry."""
        fix, hypotheses = self.fix, self.hypotheses
        step = self.wheels.corrected(relative(fix.odometry, here))
        pose = compose(fix.pose, step)
        cov = matching.carried(fix.pose, fix.cov, step, model.std(step))
        if fix.matched:
            cov += matching.map_error(self.belief.floor.resolution)
        if not hypotheses:
            return Estimate(pose, cov, Status.LOST, ())
        named = [Hypothesis(pose, hypotheses[0].weight)]
        if len(hypotheses) > 1 and self.odometry is not None:
            step = self.wheels.corrected(relative(self.odometry, here))
            named += [Hypothesis(compose(at, step), weight) for at, weight in hypotheses[1:]]
        return Estimate(pose, cov, self._status(cov), tuple(named))

    def _status(self, cov: Array) -> Status:
        if not self.watch.fits or self.belief.elsewhere > 0.5:
            return Status.LOST
        xx, xy, _, _, yy, _, _, _, turn = cov.ravel().tolist()
        widest = (xx + yy) / 2 + math.hypot((xx - yy) / 2, xy)
        tight = widest <= TIGHT[0] ** 2 and turn <= TIGHT[1] ** 2
        sure = self.hypotheses[0].weight >= judging.SURE and self.watch.convinced
        return Status.LOCALIZED if tight and sure else Status.AMBIGUOUS


def _summary(belief: Tracked, places: Places, here: Pose) -> tuple[tuple[Hypothesis, ...], Fix]:
    weights = places.weights.tolist()
    if belief.elsewhere > 0.5 or not weights:
        return (), Fix(here, tuple(belief.mean.tolist()), belief.cov)
    order = sorted(range(len(weights)), key=weights.__getitem__, reverse=True)[:MOST_NAMED]
    hypotheses = tuple(
        Hypothesis(tuple(places.means[i].tolist()), weights[i])
        for i in order
        if i == order[0] or weights[i] >= WORTH_NAMING
    )
    cov = places.covs[order[0]] + belief.lattice.rounding
    return hypotheses, Fix(here, hypotheses[0].pose, cov)


class _Together:
    """Independent readings as one, so that a sweep needs only one pass over the floor."""

    def __init__(self, readings: list[Reading]) -> None:
        self.readings = readings

    def log_likelihood(self, states: Array, /) -> Array:
        total: Array = np.sum([reading.log_likelihood(states) for reading in self.readings], axis=0)
        return total
