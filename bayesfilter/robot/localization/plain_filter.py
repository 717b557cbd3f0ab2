"""Localization with no laser: the pose grid or the particles, as they are."""

from typing import NamedTuple

import numpy as np

from bayesfilter.protocols import Array, Reading
from bayesfilter.robot.beliefs.modes import find_modes
from bayesfilter.robot.beliefs.pose_belief import PoseBelief
from bayesfilter.robot.localization.estimate import (
    MOST_NAMED,
    WORTH_NAMING,
    Estimate,
    Hypothesis,
    Status,
    carried,
    status_of,
)
from bayesfilter.robot.localization.other_readings import Together
from bayesfilter.robot.localization.update_gate import NEW_VIEW, separation
from bayesfilter.robot.models.odometry import Odometry
from bayesfilter.robot.poses import STILL, Pose, relative

# A reading fits no known place if its log-evidence is below this.
ABSURD = -100.0


class PlainFilter(NamedTuple):
    """A belief as of the odometry pose `wheels`, and its summary."""

    belief: PoseBelief
    predicted: PoseBelief
    wheels: Pose | None
    summary: Estimate
    updates: int = 0
    informed: bool = False
    """Whether it has had a reading."""

    @classmethod
    def starting(cls, belief: PoseBelief, place: tuple[Array, Array] | None) -> "PlainFilter":
        """From a prior, and the mean and covariance of its one place if it has one."""
        if place is None:
            return cls(belief, belief, None, _summary(belief)._replace(status=Status.LOST))
        pose = tuple(place[0].tolist())
        summary = Estimate(pose, place[1], Status.LOST, (Hypothesis(pose, 1.0),))
        return cls(belief, belief, None, summary)

    def updated(self, wheels: Pose, model: Odometry, readings: list[Reading]) -> "PlainFilter":
        """After the odometry and the readings of one update."""
        if self.wheels is None and not readings:
            return self._replace(wheels=wheels)
        # With nothing sensed, the belief is moved only often enough to follow bends.
        if not readings and separation(self.wheels or wheels, wheels) < NEW_VIEW:
            return self
        belief = predicted = self.belief
        if self.wheels is not None:
            belief = predicted = belief.predict(model(relative(self.wheels, wheels)))
        if readings:
            belief = belief.innovate(readings[0] if len(readings) == 1 else Together(readings))
            summary = _summary(belief)
            if belief.log_evidence - predicted.log_evidence < ABSURD * len(readings):
                summary = summary._replace(status=Status.LOST)
        else:
            summary = self.estimate(wheels, model)
        informed = self.informed or bool(readings)
        return PlainFilter(belief, predicted, wheels, summary, self.updates + 1, informed)

    def estimate(self, wheels: Pose, model: Odometry) -> Estimate:
        """What to report, carried on to `wheels` by odometry."""
        step = STILL if self.wheels is None else relative(self.wheels, wheels)
        _, cov, status, hypotheses = self.summary
        along, across, heading = model.std(step)
        step_cov = np.diag([max(along, across) ** 2] * 2 + [heading**2])
        return carried(self.summary.pose, cov, status, hypotheses, step, step_cov, STILL)


def _summary(belief: PoseBelief) -> Estimate:
    modes = find_modes(belief.states, belief.weights, MOST_NAMED, WORTH_NAMING, belief.cell)
    if belief.elsewhere > 0.5 or not modes:
        return Estimate(tuple(belief.mean.tolist()), belief.cov, Status.LOST, ())
    best, *others = modes
    named = [best, *(mode for mode in others if mode.weight >= WORTH_NAMING)]
    hypotheses = tuple(Hypothesis(tuple(mode.state.tolist()), mode.weight) for mode in named)
    cov = best.cov + belief.lattice.rounding
    return Estimate(hypotheses[0].pose, cov, status_of(best.weight, cov), hypotheses)
