"""Localization with no laser: the pose grid or the particles, as they are."""

import math
from typing import NamedTuple

import numpy as np

from bayesfilter._kernels.robot.algebra import widest
from bayesfilter._math.angles import wrapped
from bayesfilter.protocols import Array, Reading
from bayesfilter.robot.beliefs.modes import find_modes
from bayesfilter.robot.beliefs.pose_belief import PoseBelief
from bayesfilter.robot.beliefs.rounding import Rounded, is_gaussian, least_noise
from bayesfilter.robot.localization.estimate import (
    MOST_NAMED,
    SURE,
    TIGHT,
    WORTH_NAMING,
    Estimate,
    Hypothesis,
    Status,
    carried,
    status_of,
)
from bayesfilter.robot.localization.other_readings import Together
from bayesfilter.robot.localization.update_gate import NEW_VIEW, separation
from bayesfilter.robot.models.odometry import Odometry, OdometryStep
from bayesfilter.robot.poses import STILL, Pose, compose, relative

# A reading fits no known place if its log-evidence is below this.
ABSURD = -100.0
# While the position is unknown, readings are rounded as if the cells were this many times as wide.
# The slightest bias between places would otherwise add up over hundreds of updates.
MARGIN = 1.5


class PlainFilter(NamedTuple):
    """A belief as of the odometry pose `wheels`, and its summary."""

    belief: PoseBelief
    predicted: PoseBelief
    wheels: Pose | None
    summary: Estimate
    kalman_cov: Array
    """What a Kalman filter would know at the reported poses. No less is ever reported, since cells
    and particles can close in on a pose along a direction that no reading measures."""
    updates: int = 0
    informed: bool = False
    """Whether it has had a reading."""

    @classmethod
    def starting(cls, belief: PoseBelief, place: tuple[Array, Array] | None) -> "PlainFilter":
        """From a prior, and the mean and covariance of its one place if it has one."""
        if place is None:
            summary = _summary(belief)._replace(status=Status.LOST)
            return cls(belief, belief, None, summary, belief.cov)
        pose = tuple(place[0].tolist())
        summary = Estimate(pose, place[1], Status.LOST, (Hypothesis(pose, 1.0),))
        return cls(belief, belief, None, summary, place[1])

    def updated(self, wheels: Pose, model: Odometry, readings: list[Reading]) -> "PlainFilter":
        """After the odometry and the readings of one update."""
        if self.wheels is None and not readings:
            return self._replace(wheels=wheels)
        # With nothing sensed, the belief is moved only often enough to follow bends.
        if not readings and separation(self.wheels or wheels, wheels) < NEW_VIEW:
            return self
        move = model(STILL if self.wheels is None else relative(self.wheels, wheels))
        if readings:
            return self._sensed(move, readings)._replace(wheels=wheels, informed=True)
        belief = self.belief.predict(move)
        summary = self.estimate(wheels, model)
        kalman_cov = self._carried_cov(move, summary.pose)
        updates = self.updates + 1
        return PlainFilter(belief, belief, wheels, summary, kalman_cov, updates, self.informed)

    def _sensed(self, move: OdometryStep, readings: list[Reading]) -> "PlainFilter":
        """After a move and some readings."""
        is_spread = widest(self.summary.cov) > TIGHT[0] ** 2
        sides = self.belief.lattice.sides * (MARGIN if is_spread else 1.0)
        # The readings are all of one pose, and so share its rounding.
        gaussians = [each for each in readings if is_gaussian(each)]
        others = [each for each in readings if not is_gaussian(each)]
        rounded = Rounded(gaussians, sides)
        parts = [rounded, *others] if gaussians else others
        reading = parts[0] if len(parts) == 1 else Together(parts)

        stds = np.array(move.stds)
        if is_spread:
            # Rounding a step to cells blurs some headings by up to this much, and others not at
            # all. Those would gain at every reading, unless all are blurred alike.
            cell = self.belief.cell
            rounding = min(2 * math.hypot(*move.step[:2]) * cell, cell**2 / 4)
            stds[:2] = np.maximum(stds[:2], math.sqrt(rounding))
        if self.informed and (is_spread or others):
            pose = np.array(compose(self.summary.pose, move.step))
            stds = np.maximum(stds, least_noise(reading, pose, sides))
        predicted = self.belief
        if self.wheels is not None:
            predicted = predicted.predict(OdometryStep(move.step, tuple(stds.tolist())))
        belief = predicted.innovate(reading)

        summary = _summary(belief)
        kalman_cov = summary.cov
        if not others:
            prior = self._carried_cov(move, summary.pose)
            information = rounded.information(np.array(summary.pose))
            kalman_cov = np.asarray(np.linalg.solve(np.eye(3) + prior @ information, prior))
            summary = _no_tighter(summary, kalman_cov + belief.lattice.rounding, sides)
        if belief.log_evidence - predicted.log_evidence < ABSURD * len(readings):
            summary = summary._replace(status=Status.LOST)
        return PlainFilter(belief, predicted, self.wheels, summary, kalman_cov, self.updates + 1)

    def _carried_cov(self, move: OdometryStep, pose: Pose) -> Array:
        """`kalman_cov` after a move that ends at `pose`.

        The Jacobian is that of the whole change of the reported pose, corrections included, so
        that a turn about a lone landmark stays unobservable.
        """
        before = np.array(self.summary.pose)
        jacobian = np.eye(3)
        jacobian[:2, 2] = before[1] - pose[1], pose[0] - before[0]
        noise = move.noise_root(before)
        return np.asarray(jacobian @ self.kalman_cov @ jacobian.T + noise @ noise.T)

    def estimate(self, wheels: Pose, model: Odometry) -> Estimate:
        """What to report, carried on to `wheels` by odometry."""
        step = STILL if self.wheels is None else relative(self.wheels, wheels)
        _, cov, status, hypotheses = self.summary
        along, across, heading = model.std(step)
        step_cov = np.diag([max(along, across) ** 2] * 2 + [heading**2])
        return carried(self.summary.pose, cov, status, hypotheses, step, step_cov, STILL)


def _no_tighter(summary: Estimate, least: Array, sides: Array) -> Estimate:
    """A summary, widened in the directions in which the covariance `least` is wider."""
    units = np.outer(sides, sides)
    excess, axes = np.linalg.eigh((least - summary.cov) / units)
    cov = summary.cov + (axes * excess.clip(0)) @ axes.T * units
    if summary.status is Status.LOCALIZED:
        summary = summary._replace(status=status_of(summary.hypotheses[0].weight, cov))
    return summary._replace(cov=cov)


def _summary(belief: PoseBelief) -> Estimate:
    modes = find_modes(belief.states, belief.weights, MOST_NAMED, WORTH_NAMING, belief.cell)
    if belief.elsewhere > 0.5 or not modes:
        return Estimate(tuple(belief.mean.tolist()), belief.cov, Status.LOST, ())
    best, *others = modes
    named = [best, *(mode for mode in others if mode.weight >= WORTH_NAMING)]
    hypotheses = tuple(Hypothesis(tuple(mode.state.tolist()), mode.weight) for mode in named)
    cov = best.cov
    if best.weight < SURE:
        # The best place may be a mere arc of a ring, so the covariance is of the whole belief.
        offset = wrapped(belief.mean - best.state, belief.angles)
        cov = belief.cov + np.outer(offset, offset)
    cov = cov + belief.lattice.rounding
    return Estimate(hypotheses[0].pose, cov, status_of(best.weight, cov), hypotheses)
