"""The poses that an outside program wrote, judged as if a filter had made them."""

import math
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import PrivateAttr, ValidationInfo, model_validator
from typing_extensions import Self

from bayesfilter.robot import Status, read_tum
from bayesfilter.robot.logs.tum import Trajectory
from bayesfilter.robot.poses import Pose, compose, relative, scaled
from bayesfilter_sim.config.section import Amount, ConfigError, within
from bayesfilter_sim.filters.base import FilterSpec, Inputs, Setup, wide_prior
from bayesfilter_sim.frames import FilterFrame, Peak
from bayesfilter_sim.metrics.trajectory import SAME_TIME
from bayesfilter_sim.world.settings import SettingsView
from bayesfilter_sim.world.terrain import World

# The size at which a pose is drawn. No result holds it, since the file gives no covariance.
DRAWN_COV = np.diag([0.05, 0.05, 0.02]) ** 2
# The expectations that need more of a filter than its poses.
UNMEASURABLE = ("nees", "nis", "log_evidence", "places", "predict_matches", "innovate_matches")


class _Followed(NamedTuple):
    """How far the file has been read."""

    rows: int
    pose: Pose | None
    carried: float
    """The metres, plus the radians, of odometry since the last row that was used."""


class TrajectorySpec(FilterSpec):
    """The poses that [an outside localizer](outside.md) made from this scenario's export. It is
    localized while it has a pose, and otherwise lost, with the middle of the map as its estimate.
    """

    needs_wheels: ClassVar[bool] = False
    runs_here: ClassVar[bool] = False

    poses: str
    """A TUM file of the robot's poses on the map, stamped with the bag's times."""
    carry: Amount = 2.0
    """Odometry carries a pose on until the next one, for at most this many metres plus radians.
    After that there is no pose."""
    _trajectory: Trajectory = PrivateAttr()

    @model_validator(mode="after")
    def _read_file(self, info: ValidationInfo) -> Self:
        assert info.context is not None
        with within("poses"):
            stamps, poses = info.context["files"].read(self.poses, read_tum)
        order = np.argsort(stamps, kind="stable")
        self._trajectory = Trajectory(stamps[order], poses[order])
        return self

    def check(self, settings: SettingsView, world: World) -> None:
        super().check(settings, world)
        if not world.angles:
            raise ConfigError("type", "trajectory needs a robot with a heading")
        for key in sorted(self.model_fields_set & {"prior", "prior_std", "assumed", "late"}):
            raise ConfigError(key, "does not apply to a trajectory, which is made already")
        for key in sorted(self.expect.stated.keys() & UNMEASURABLE):
            raise ConfigError(("expect", key), "cannot be measured: a TUM file holds only poses")

    def check_stamps(self, first: float | None, last: float | None) -> None:
        if first is None or last is None:
            raise ConfigError("type", "trajectory needs a simulated robot or a bag")
        stamps = self._trajectory.stamps
        if not ((stamps >= first - SAME_TIME) & (stamps <= last + SAME_TIME)).any():
            raise ConfigError(
                "poses",
                f"its stamps run from {stamps[0]:.3f} to {stamps[-1]:.3f}, but the run's from"
                f" {first:.3f} to {last:.3f}; stamp each pose with its scan's time, in seconds",
            )

    def start(self, setup: Setup) -> FilterFrame:
        return _frame(_Followed(0, None, 0.0), setup.world)

    def step(self, previous: FilterFrame, inputs: Inputs) -> FilterFrame:
        """Use the newest pose that is not from the future, moved on to this step by odometry."""
        assert inputs.stamp is not None
        stamps, poses = self._trajectory
        rows, pose, carried = previous.memory
        slack = min(SAME_TIME, inputs.seconds / 2) if inputs.seconds else SAME_TIME
        due = int(np.searchsorted(stamps, inputs.stamp + slack, side="right"))
        motion = inputs.motion
        if due > rows:
            # Of poses as near as one another, the last in the file.
            row = due - 1 - int(abs(stamps[rows:due][::-1] - inputs.stamp).argmin())
            age = inputs.stamp - stamps[row]
            share = age / max(inputs.seconds, age) if age > slack else 0.0
            motion = relative(scaled(motion, 1 - share), motion)
            pose = tuple(poses[row].tolist())
            carried = 0.0
        carried += math.hypot(motion[0], motion[1]) + abs(motion[2])
        pose = compose(pose, motion) if pose and carried <= self.carry else None
        return _frame(_Followed(max(due, rows), pose, carried), inputs.world)


def _frame(followed: _Followed, world: World) -> FilterFrame:
    if followed.pose is None:
        anywhere = wide_prior(world)
        problems = ("The file has no recent pose.",) if followed.rows else ()
        return FilterFrame(
            anywhere.mean, anywhere.cov, Status.LOST, memory=followed, problems=problems
        )
    estimate = np.array(followed.pose)
    return FilterFrame(
        estimate, DRAWN_COV, Status.LOCALIZED, (Peak(estimate, 1.0),), memory=followed
    )
