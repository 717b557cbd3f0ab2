"""Everything that a `Localizer` knows, as one immutable value."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bayesfilter.protocols import Array, Reading
from bayesfilter.robot.beliefs.modes import Modes, find_modes
from bayesfilter.robot.beliefs.pose_belief import PoseBelief
from bayesfilter.robot.localization import matching
from bayesfilter.robot.localization.estimate import Estimate, Hypothesis, Status
from bayesfilter.robot.localization.rivals import Rivals, weigh_scan
from bayesfilter.robot.localization.views import apart
from bayesfilter.robot.localization.watch import Watch
from bayesfilter.robot.localization.wheels import Wheels
from bayesfilter.robot.maps.distance_field import field_of
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.models.odometry import Odometry
from bayesfilter.robot.poses import STILL, Pose, compose, relative

# "Localized" needs a standard deviation this small, in metres and radians.
TIGHT = (0.25, 0.13)
# A reading other than a scan fits no known place if its log-evidence is below this.
ABSURD = -100.0
# Modes below this probability are not reported, nor more than this many.
WORTH_NAMING = 1e-3
MOST_NAMED = 50
# Where the scans are trusted less than this, fitting them closely would follow the clutter.
MATCH_FROM = 0.4
# Below this they cannot even tell a slip from a good step.
SLIP_FROM = 0.08


class Fix(NamedTuple):
    """The best place as a Gaussian, as of an odometry pose."""

    odometry: Pose
    pose: Pose
    cov: Array
    unmatched: Array | None = None
    """Once scans are fitted closely, the covariance of the error that they cannot remove."""
    matched_at: Mapping[str, Pose] = {}
    """For each laser, the odometry pose at which it was last fitted."""


class Track(NamedTuple):
    """The belief as of the odometry pose `odometry`, and what follows from it."""

    belief: PoseBelief
    predicted: PoseBelief
    odometry: Pose | None
    hypotheses: tuple[Hypothesis, ...]
    fix: Fix
    watch: Watch = Watch()
    wheels: Wheels = Wheels()
    status: Status = Status.LOST
    """The best that the belief allows; the covariance may lower it."""
    matchable: bool = False
    rivals: Rivals | None = None
    updates: int = 0
    scans_fitted: int = 0

    @classmethod
    def starting(cls, belief: PoseBelief) -> "Track":
        places = find_modes(belief.states, belief.weights, belief.cell)
        hypotheses, fix = _summary(belief, places, STILL)
        return cls(belief, belief, None, hypotheses, fix, status=_status(hypotheses, Watch(), None))

    def filtered(
        self, here: Pose, model: Odometry, scans: list[Scan], others: list[Reading], shoved: bool
    ) -> "Track":
        """After one step of the Bayes filter."""
        scans = [scan for scan in scans if scan.strength]
        belief, rivals, watch, wheels = self.belief, self.rivals, self.watch, self.wheels
        reported, places, absurd = relative(self.odometry or here, here), None, False
        if self.odometry is not None:
            step = wheels.corrected(reported)
            checked = scans and watch.trust >= SLIP_FROM
            belief = belief.predict(wheels.doubted(model, step, shoved) if checked else model(step))
            rivals = rivals and rivals.moved(wheels.doubted(model, step, shoved))
            if not scans and not others:
                return self._replace(rivals=rivals)._coasted(belief, here, model)
        predicted = belief
        for scan in scans:
            belief, rivals, places, watch = weigh_scan(belief, rivals, scan, watch, shoved)
        if others:
            reading, before = others[0] if len(others) == 1 else _Together(others), belief
            belief = belief.innovate(reading)
            evidence = belief.log_evidence - before.log_evidence
            rivals = rivals and rivals.weighed(reading, evidence)
            absurd = evidence < ABSURD * len(others)
        if others or places is None:
            places = find_modes(belief.states, belief.weights, belief.cell)
        hypotheses, fix = _summary(belief, places, here)
        fitted = bool(scans) and watch.recent.good
        if fitted and hypotheses and self.hypotheses:
            wheels = wheels.taught(reported, relative(self.hypotheses[0].pose, fix.pose), shoved)
        elif not watch.fits:
            wheels = Wheels()  # what was learnt may be why the robot is lost
        else:
            wheels = wheels._replace(owed=STILL)
        counts = self.updates + 1, self.scans_fitted + (fitted and watch.convinced(1.0))
        status = Status.LOST if absurd else _status(hypotheses, watch, rivals)
        matchable = bool(hypotheses) and watch.trust >= MATCH_FROM
        known = belief, predicted, here, hypotheses, fix
        return Track(*known, watch, wheels, status, matchable, rivals, *counts)

    def _coasted(self, belief: PoseBelief, here: Pose, model: Odometry) -> "Track":
        """With nothing sensed, no place gains on another, however the belief spreads."""
        now = self.estimate(here, model)
        return self._replace(
            belief=belief,
            predicted=belief,
            odometry=here,
            hypotheses=now.hypotheses,
            fix=Fix(here, now.pose, now.cov),
            updates=self.updates + 1,
        )

    def matched(self, here: Pose, model: Odometry, scans: list[Scan], after: float) -> "Track":
        """With the best place fitted to all the beams of each laser that has moved more than
        `after` since it was last fitted. The belief is not changed."""
        last = self.fix.matched_at
        due = [
            s for s in scans if (at := last.get(s.laser.seat)) is None or apart(at, here) > after
        ]
        if not due or not self.matchable:
            return self
        step = self.wheels.corrected(relative(self.fix.odometry, here))
        pose = compose(self.fix.pose, step)
        cov = np.zeros((3, 3))
        matching.carry(cov, self.fix.pose, self.fix.cov, step, self.wheels.leeway(model, step))
        distance, _, frame = field_of(self.belief.floor)
        last = dict(last)
        for scan in due:
            pose, cov = matching.match(distance, frame, scan.points, scan.laser.std, pose, cov)
            last[scan.laser.seat] = here
        unmatched = self.fix.unmatched
        if unmatched is None:
            unmatched = matching.unmatched(self.fix.cov, self.belief.floor.resolution)
        return self._replace(fix=Fix(here, pose, cov, unmatched, last))

    def estimate(self, here: Pose, model: Odometry) -> Estimate:
        """What to report, carried on to `here` by odometry."""
        fix, hypotheses = self.fix, self.hypotheses
        pose, step, stds = fix.pose, STILL, STILL
        if here != fix.odometry:
            step = self.wheels.corrected(relative(fix.odometry, here))
            pose, stds = compose(pose, step), model.std(step)
        cov = np.zeros((3, 3)) if fix.unmatched is None else fix.unmatched.copy()
        spread, turn = matching.carry(cov, fix.pose, fix.cov, step, stds)
        if not hypotheses:
            return Estimate(pose, cov, Status.LOST, ())
        named = [Hypothesis(pose, hypotheses[0].weight)]
        if len(hypotheses) > 1 and self.odometry is not None:
            step = self.wheels.corrected(relative(self.odometry, here))
            named += [Hypothesis(compose(at, step), weight) for at, weight in hypotheses[1:]]
        vague = (spread > TIGHT[0] or turn > TIGHT[1]) and self.status is Status.LOCALIZED
        return Estimate(pose, cov, Status.AMBIGUOUS if vague else self.status, tuple(named))


def _status(hypotheses: tuple[Hypothesis, ...], watch: Watch, rivals: Rivals | None) -> Status:
    if not hypotheses or not watch.fits:
        return Status.LOST
    sure = watch.convinced(hypotheses[0].weight) and not (rivals and rivals.serious)
    return Status.LOCALIZED if sure else Status.AMBIGUOUS


def _summary(belief: PoseBelief, places: Modes, here: Pose) -> tuple[tuple[Hypothesis, ...], Fix]:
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

    allows_smoothing = False

    def __init__(self, readings: list[Reading]) -> None:
        self.readings = readings

    def log_likelihood(self, states: Array, /) -> Array:
        total: Array = np.sum([reading.log_likelihood(states) for reading in self.readings], axis=0)
        return total
