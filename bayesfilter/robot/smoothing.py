"""The best trajectory in hindsight: a second filter runs backwards, and the two are fused.

Where the two follow different places, the robot was either not found yet or carried off in between.
The scans' evidence then decides how far back the later place holds.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from bayesfilter._kernels.robot.beams import Sweep, beam_ends
from bayesfilter._kernels.robot.places import SAME_PLACE, SILENT
from bayesfilter._kernels.robot.scan_matching import hits_to_match, match
from bayesfilter._math.angles import wrapped
from bayesfilter.protocols import Array, Reading
from bayesfilter.robot.localization.estimate import SURE, Estimate, Hypothesis, Status, carried
from bayesfilter.robot.localization.hypotheses import Hypotheses, within
from bayesfilter.robot.localization.localizer import Localizer
from bayesfilter.robot.localization.scan_odometry import NO_POINTS, NO_PROBES
from bayesfilter.robot.localization.tracker import LEAST_KIDNAP, STILL_FITS, Tracker
from bayesfilter.robot.localization.update_gate import NEW_VIEW, Keyframe, separation
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.poses import STILL, Pose, as_pose, compose, relative, scaled

# Two poses are one place within this squared Mahalanobis distance: 99.9% for three components.
GATE = 16.3
# The backward filter gives up a place once the log-odds of a kidnap are above this.
GIVE_UP = 20.0
# It starts from the forward filter's pose with this covariance, so that no scan counts twice.
BACKWARD_PRIOR_COV = np.diag([0.2, 0.2, 0.1]) ** 2


@dataclass
class _Node:
    """A keyframe, and what the forward filter made of it."""

    keyframe: Keyframe
    evidence: float
    """What its scan added to the filter's log evidence."""
    map_error: Pose
    """The variances that the map's own errors add to x, y and heading."""
    place: Hypotheses
    """The reported place, or none."""
    status: Status
    weight: float

    def agrees_with(self, other: Hypotheses) -> bool:
        if not len(self.place.poses):
            return False
        error = wrapped(other.poses - self.place.poses, (2,))[0]
        distance = error @ np.linalg.solve(self.place.covs[0] + other.covs[0], error)
        return bool(distance < GATE or within(other.poses, self.place.poses[0], SAME_PLACE)[0])


@dataclass
class _Smoothed:
    """A keyframe in hindsight."""

    estimate: Estimate
    continues: bool
    """Whether the robot drove from here to the next keyframe's smoothed pose."""


class _Disagreement:
    """Keyframes, from number `first` back, at which the two filters follow different places.

    The backward filter is right as far back as the last kidnap. This weighs where that was.
    """

    def __init__(self, first: int) -> None:
        self.first = first
        self.places: list[Hypotheses] = []
        """The backward filter's place at each."""
        self.kidnap_weights: list[float] = []
        """[n]: the log-weight of a kidnap that leaves only the first n places right."""
        self.no_kidnap_weight = 0.0
        """The log-weight of no kidnap, so that all of them are right."""

    def step_back(self, kidnap: float) -> None:
        """Go back over a step in which the robot was carried off with this probability."""
        self.kidnap_weights.append(self.no_kidnap_weight + math.log(kidnap))
        self.no_kidnap_weight += math.log1p(-kidnap)

    def resolve(self, confirmed: _Node, smoothed: dict[int, _Smoothed]) -> int:
        """Put the probable places in `smoothed`. Returns the number of the keyframe before them."""
        k = self.first
        if not self.places:
            return k
        chances = 1 - softmax([*self.kidnap_weights, self.no_kidnap_weight]).cumsum()
        for place, chance in zip(self.places, chances.tolist(), strict=False):
            if chance <= 0.5:
                break
            status = _status(place, confirmed, Status.LOST) if chance >= SURE else Status.AMBIGUOUS
            weight = chance * confirmed.weight
            estimate = _estimate(place.poses[0], place.covs[0], status, weight, confirmed)
            smoothed[k] = _Smoothed(estimate, True)
            k -= 1
        return k


class _Update(NamedTuple):
    """One update of the forward filter."""

    estimate: Estimate
    node: int = -1
    """The number of its last keyframe."""
    step: Pose = STILL
    """From that keyframe."""
    broken: bool = False
    """Whether its scan looked like the first after a kidnap."""
    view: tuple[Scan, Sweep, Pose] | None = None
    """The latest matched scan unless it is the keyframe's, its sweep, and its pose from here."""


class Smoother:
    """Runs a `Localizer` that reads a laser, and keeps what it takes to revise every estimate.

    Memory grows with the distance driven. After `reset` or `set_map`, make a new one.
    """

    def __init__(self, localizer: Localizer) -> None:
        self.localizer = localizer
        self._nodes: list[_Node] = []
        self._tracker: Tracker | None = None
        self._updates: list[_Update] = []
        self._first_wheels: list[Pose | None] = []
        """The odometry of each update up to the first keyframe."""

    def update(self, odometry: Any, *readings: Reading, stamp: float | None = None) -> Estimate:
        """`Localizer.update`, and what that returns."""
        estimate = self.localizer.update(odometry, *readings, stamp=stamp)
        state = self.localizer.laser_filter
        if not self._nodes:
            self._first_wheels.append(None if odometry is None else as_pose("odometry", odometry))
        if state is None or not (state.tracker.window or self._nodes):
            self._updates.append(_Update(estimate))
            return estimate
        tracker, earlier = state.tracker, self._tracker
        step = relative(state.summary.pose, estimate.pose)
        if tracker is not earlier:
            reported = tracker.places.take(slice(1)), state.summary.status, sum(tracker.weights[:1])
            if earlier is None or tracker.predicted is not earlier.predicted:
                evidence = tracker.log_evidence - (earlier.log_evidence if earlier else 0.0)
                map_error = tuple((estimate.cov - state.summary.cov).diagonal().clip(0).tolist())
                self._nodes.append(_Node(self._keyframe(tracker), evidence, map_error, *reported))
            else:  # A search goes on between keyframes.
                node = self._nodes[-1]
                node.place, node.status, node.weight = reported
            self._tracker = tracker
        view = None
        laser = state.odometry.lasers.get(state.odometry.primary)
        if laser and laser.last_scan and not (state.odometry.postponed or laser.frozen):
            offset = relative(compose(tracker.keyframe_pose, step), laser.last_pose)
            is_counted = laser.last_scan is self._nodes[-1].keyframe.scan
            if separation(STILL, offset) < NEW_VIEW and not is_counted:
                view = laser.last_scan, laser.last_sweep, offset
        broken = state.odometry.may_be_broken
        self._updates.append(_Update(estimate, len(self._nodes) - 1, step, broken, view))
        return estimate

    def estimates(self) -> list[Estimate]:
        """One for each update so far, given all of them.

        It is the filter's own where no place becomes more probable than not, then or later.
        """
        smoothed: dict[int, _Smoothed] = {}
        last = len(self._nodes) - 1
        while last >= 0:
            node = self._nodes[last]
            found = node.weight > 0.5 and node.status is not Status.LOST
            last = self._smooth_back_from(last, smoothed) if found else last - 1
        estimates = [self._matched(self._between(smoothed, each), each) for each in self._updates]
        if 0 in smoothed and (first := self._first_wheels[-1]):
            for k, wheels in enumerate(self._first_wheels[:-1]):
                if wheels:
                    step = relative(first, wheels)
                    estimates[k] = carried(*smoothed[0].estimate, step, self._step_cov(step), STILL)
        return estimates

    def _step_cov(self, step: Pose) -> Array:
        """The covariance of a step by odometry alone."""
        return np.diag(np.square(self.localizer.odometry.std(step)))

    def _keyframe(self, tracker: Tracker) -> Keyframe:
        """The keyframe that the tracker has just taken. One with no scan has to be made again."""
        earlier = self._tracker
        if not earlier or (tracker.window and tracker.window is not earlier.window):
            return tracker.window[-1].keyframe
        cov = self._step_cov(relative(earlier.keyframe_pose, tracker.keyframe_pose))
        return Keyframe(tracker.keyframe_pose, cov, 0.0, NO_POINTS, NO_PROBES, None, 0)

    def _smooth_back_from(self, last: int, smoothed: dict[int, _Smoothed]) -> int:
        """Smooth back to the start or a kidnap. Returns the number of the keyframe before that."""
        nodes = self._nodes
        predicted = nodes[last].place._replace(covs=BACKWARD_PRIOR_COV[None])
        # The later keyframe at which the forward filter confirms this place.
        confirmed = nodes[last]
        disagreement = _Disagreement(last)
        for k in range(last, -1, -1):
            node = nodes[k]
            agrees = node.agrees_with(predicted)
            if not (agrees or disagreement.places):
                # If the forward filter led here without a jump, the backward one has wandered off.
                later = nodes[k + 1]
                again = predicted._replace(poses=later.place.poses, covs=later.place.covs)
                again = _stepped_back(again, later.keyframe, node.keyframe)
                if agrees := node.agrees_with(again):
                    predicted = again._replace(covs=BACKWARD_PRIOR_COV[None])
            if disagreement.places or not agrees:
                disagreement.step_back(max(nodes[k + 1].keyframe.kidnap, LEAST_KIDNAP))
            posterior = self._innovated(predicted, node.keyframe)
            if agrees:
                if (before := disagreement.resolve(confirmed, smoothed)) > k:
                    return before
                disagreement = _Disagreement(k - 1)
                sure = node.status is Status.LOCALIZED
                confirmed = node if sure else confirmed
                status = node.status if sure else _status(posterior, confirmed, node.status)
                weight = max(node.weight, confirmed.weight)
                estimate = _estimate(*_fused(node.place, predicted), status, weight, confirmed)
                smoothed[k] = _Smoothed(estimate, k < last)
            else:
                disagreement.places.append(posterior)
                backward_evidence = posterior.log_odds[0] - predicted.log_odds[0]
                disagreement.no_kidnap_weight += backward_evidence - node.evidence
                if disagreement.no_kidnap_weight < max(disagreement.kidnap_weights) - GIVE_UP:
                    break
            if k:
                predicted = _stepped_back(posterior, node.keyframe, nodes[k - 1].keyframe)
        return disagreement.resolve(confirmed, smoothed)

    def _innovated(self, place: Hypotheses, keyframe: Keyframe) -> Hypotheses:
        assert self._tracker is not None
        if keyframe.scan is None:
            return place
        return place.innovate(keyframe, self._tracker.map.chart, self._tracker.model)

    def _matched(self, estimate: Estimate, update: _Update) -> Estimate:
        """An estimate refined by all of its own scan, which the filter may have only sampled."""
        if update.view is None or estimate.status is not Status.LOCALIZED:
            return estimate
        assert self._tracker is not None
        scan, sweep, offset = update.view
        points, _ = hits_to_match(beam_ends(scan.ranges, scan.directions, scan.laser.optics, sweep))
        distance, _, _, frame = self._tracker.map.chart
        # Between keyframes the filter already matches scans to the map. So if smoothing moved the
        # pose by under one standard deviation, the filter's own is the better guess. It has used
        # part of this scan, and is taken to have half the variance.
        start, cov = estimate.pose, estimate.cov.copy()
        shift = wrapped(np.subtract(start, update.estimate.pose)[None], (2,))[0]
        if shift @ np.linalg.solve(cov, shift) < 1:
            start, cov = update.estimate.pose, cov / 2
        matched = np.array(compose(start, offset))
        match(distance, frame, points, scan.laser.std, 1.0, matched, cov)
        pose = compose(tuple(matched.tolist()), relative(offset, STILL))
        best, *others = estimate.hypotheses
        return estimate._replace(pose=pose, hypotheses=(best._replace(pose=pose), *others))

    def _between(self, smoothed: dict[int, _Smoothed], update: _Update) -> Estimate:
        """An update's estimate, from the keyframes on either side of it."""
        filtered, k, step, broken, view = update
        before, after = smoothed.get(k), smoothed.get(k + 1)
        joined = before is not None and before.continues
        if after is None or k < 0 or not (joined or broken):
            if before is None:
                return filtered
            # With nothing after it, only the filter knows how far to trust the step.
            pose = compose(before.estimate.pose, step)
            if separation(pose, filtered.pose) < SAME_PLACE[0]:
                return filtered._replace(pose=pose)
            return carried(*before.estimate, step, np.zeros((3, 3)), STILL)
        following = self._nodes[k + 1].keyframe
        back = relative(following.pose, compose(self._nodes[k].keyframe.pose, step))
        if before is None or not joined:
            return carried(*after.estimate, back, following.step_cov, STILL)
        # The gap between the two keyframes' answers is shared out by distance. A scan that was
        # matched to the keyframe before it needs no share.
        gone = 0.0 if view else separation(STILL, step)
        share = gone / max(gone + separation(STILL, back), 1e-9)
        gap = relative(compose(before.estimate.pose, step), compose(after.estimate.pose, back))
        nearer, step = (before, step) if share < 0.5 else (after, back)
        pull = share if share < 0.5 else share - 1
        step = compose(step, scaled(gap, pull))
        return carried(*nearer.estimate, step, share * (1 - share) * following.step_cov, STILL)


def _stepped_back(place: Hypotheses, keyframe: Keyframe, earlier: Keyframe) -> Hypotheses:
    """A place at `keyframe`, moved to the keyframe before it."""
    x, y, turn = relative(keyframe.pose, earlier.pose)
    cos, sin = math.cos(turn), math.sin(turn)
    jacobian = np.array([[-cos, sin, y], [-sin, -cos, -x], [0.0, 0.0, -1.0]])
    return place.predict((x, y, turn), jacobian @ keyframe.step_cov @ jacobian.T)


def _fused(forward: Hypotheses, backward: Hypotheses) -> tuple[Array, Array]:
    """The mean and covariance of the product of two Gaussians."""
    cov = forward.covs[0]
    gain = np.linalg.solve(cov + backward.covs[0], cov).T
    mean = forward.poses[0] + gain @ wrapped(backward.poses - forward.poses, (2,))[0]
    return wrapped(mean[None], (2,))[0], cov - gain @ cov


def _status(place: Hypotheses, confirmed: _Node, otherwise: Status) -> Status:
    """The status of the `confirmed` keyframe, while the backward filter's scans fit the map."""
    laser = place.fits[0].argmax()
    fits = place.fits[0, laser] >= STILL_FITS and place.states[0, laser, SILENT] < 0.5
    return confirmed.status if fits else otherwise


def _estimate(mean: Array, cov: Array, status: Status, weight: float, confirmed: _Node) -> Estimate:
    x, y, heading = mean.tolist()
    pose = x, y, heading
    return Estimate(pose, cov + np.diag(confirmed.map_error), status, (Hypothesis(pose, weight),))
