"""Simultaneous localization and mapping: scans in, poses and an occupancy map out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter.protocols import Array
from bayesfilter.robot.localization.scan_odometry import ScanOdometry
from bayesfilter.robot.mapping.loops import RECENT, LoopCloser
from bayesfilter.robot.mapping.occupancy_grid import OccupancyGrid, PosedScan
from bayesfilter.robot.mapping.submaps import LONGEST, Submap, surfels_of
from bayesfilter.robot.maps.occupancy import OccupancyMap
from bayesfilter.robot.models.beams import NO_SWEEP, Sweep, beam_ends
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.models.odometry import Odometry
from bayesfilter.robot.poses import STILL, Pose, as_pose, compose, relative

# Added to the covariance of scan odometry's steps, as a submap's match uses the same beams again.
SLACK = np.diag([0.03, 0.03, 0.02]) ** 2
NO_SURFELS = np.empty((0, 6))
# Between keyframes, the scans that come this many updates after one are drawn too. So people who
# pass a parked robot are seen to leave, while those who stand by it cannot outvote the whole run.
DRAWN_AFTER = (0, 4, 8, 16, 32, 64, 128, 256)


class View(NamedTuple):
    """A scan that the map is drawn from."""

    update: int
    scan: Scan
    sweep: Sweep


class Mapper:
    """Builds a map from scans that are given one at a time. Its frame is the robot's first pose.

    `odometry` says how far to trust the wheels.
    """

    def __init__(self, odometry: Odometry | None = None) -> None:
        self.odometry = odometry or Odometry()
        self.closer = LoopCloser()
        self._motion = ScanOdometry()
        self._submap = Submap([NO_SURFELS])
        self._wheels = STILL
        self._keyframe_pose = STILL
        """By scan odometry."""
        self._since_keyframe = 0
        self._views: list[View] = []
        self._steps: list[tuple[int, float, float, float]] = []
        """For each update, the last keyframe and the step from it."""

    def update(
        self, odometry: ArrayLike | None, scan: Scan | None = None, *, stamp: float | None = None
    ) -> Pose:
        """Take the odometry pose, if there is one, and a scan. Returns the robot's pose."""
        wheels = self._wheels = self._wheels if odometry is None else as_pose("odometry", odometry)
        motion = self._motion
        motion.note_time(wheels, stamp, scan)
        keyframe = None
        surfels = NO_SURFELS
        sweep = NO_SWEEP
        if scan is not None:
            if not motion.may_skip(wheels, scan):
                keyframe = motion.observe(wheels, scan, self.odometry)
            sweep = motion.lasers[scan.laser.name].last_sweep
            surfels = surfels_of(scan.ranges, scan.directions, scan.laser.optics, sweep)
        if keyframe is None and (scan is None or motion.is_coasting):
            keyframe = motion.coast(wheels, self.odometry)
        now = keyframe.pose if keyframe else compose(motion.pose, motion.since(wheels))
        step = relative(self._keyframe_pose, now)
        cov = SLACK + (keyframe.step_cov if keyframe else motion.pending_cov(self.odometry))
        tracked = self.closer.tracked
        last = tracked[-1] if tracked else STILL
        match = self._submap.match(surfels, compose(last, step), cov, step[2])
        if keyframe:
            self._keyframe_pose = now
            self.closer.add(match.pose, surfels, match.information + np.linalg.inv(cov))
            self._submap = self.closer.submap(len(tracked) - RECENT, len(tracked))
        self._since_keyframe = 0 if keyframe else self._since_keyframe + 1
        if scan is not None and len(surfels) and self._since_keyframe in DRAWN_AFTER:
            self._views.append(View(len(self._steps), scan, sweep))
        step = STILL if keyframe else relative(last, match.pose)
        node = len(tracked) - 1
        self._steps.append((node, *step))
        return compose(self.closer.graph.pose(node), step) if tracked else step

    def optimize(self) -> None:
        """Bring all poses to their best fit. Call it after the last scan."""
        self.closer.optimize(0.005)

    @property
    def poses(self) -> Array:
        """The pose at each update so far, (N, 3), as now believed."""
        bases = [*self.closer.graph.poses.tolist(), STILL]
        poses = [compose(bases[node], (x, y, turn)) for node, x, y, turn in self._steps]
        return np.array(poses).reshape(-1, 3)

    @property
    def keyframes(self) -> list[int]:
        """For each node of the pose graph, the number of the update that made it."""
        nodes = [step[0] for step in self._steps]
        return list(np.searchsorted(nodes, np.arange(len(self.closer.tracked))).tolist())

    def posed_scans(self) -> list[PosedScan]:
        """The scans to draw a map from, corrected for motion, at the poses now believed."""
        poses = self.poses
        posed = []
        for update, scan, sweep in self._views:
            ends = beam_ends(scan.ranges, scan.directions, scan.laser.optics, sweep)
            hits = ends[(ends[:, 2] > 0) & (ends[:, 2] < LONGEST), :2]
            posed.append(PosedScan(scan, poses[update], hits))
        return posed

    def to_map(self, resolution: float = 0.05) -> OccupancyMap:
        """The map so far, drawn anew, with cells of `resolution` metres."""
        return OccupancyGrid(resolution).innovate_all(self.posed_scans()).to_map()
