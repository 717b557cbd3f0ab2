"""Simultaneous localization and mapping: scans in, poses and an occupancy map out."""

import math

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter.protocols import Array
from bayesfilter.robot.localization.timing import GaplessOdometry
from bayesfilter.robot.localization.update_gate import separation
from bayesfilter.robot.mapping.drawing import draw
from bayesfilter.robot.mapping.faults import contradiction, tracking_fault
from bayesfilter.robot.mapping.front_end import FrontEnd
from bayesfilter.robot.mapping.heights import with_each_lasers_walls
from bayesfilter.robot.mapping.loops import RECENT, LoopCloser
from bayesfilter.robot.mapping.occupancy_grid import PosedScan
from bayesfilter.robot.mapping.pose_graph import WORLD
from bayesfilter.robot.mapping.views import View
from bayesfilter.robot.maps.occupancy import OccupancyMap
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.models.odometry import Odometry
from bayesfilter.robot.poses import STILL, Pose, as_pose, compose, relative

# Besides keyframes, a scan is drawn after this much motion.
DRAW_EVERY = 0.18
# Within this much motion of the last drawn scan, the robot is parked.
PARKED = 0.02


class Mapper:
    """Builds a map from scans that are given one at a time. Its frame is the robot's first pose.

    `odometry` says how far to trust the wheels.
    """

    def __init__(self, odometry: Odometry | None = None) -> None:
        self.odometry = odometry or Odometry()
        self.closer = LoopCloser()
        self._front = FrontEnd()
        self._gapless = GaplessOdometry()
        self._views: list[View] = []
        self._steps: list[tuple[int, Pose]] = []
        """For each update, the last keyframe and the step from it."""
        self._viewed_from = STILL
        """The pose of the last scan that is drawn."""

    def update(
        self, odometry: ArrayLike | None, scan: Scan | None = None, *, stamp: float | None = None
    ) -> Pose:
        """Take the odometry pose, if there is one, and a scan. Returns the robot's pose."""
        reported = None if odometry is None else as_pose("odometry", odometry)
        gapless = self._gapless.advance(reported)
        wheels = None if reported is None else gapless
        if not isinstance(scan, Scan | None):
            raise ValueError(f"scan must come from laser(ranges), but is {type(scan).__name__}")
        pose, lag, surfels, sweep, information = self._front.update(
            wheels, scan, stamp, self.odometry
        )
        tracked = self.closer.tracked
        if information is not None:
            self.closer.add(pose, surfels, information)
            self._front.submap = self.closer.submap(len(tracked) - RECENT, len(tracked))
        update = len(self._steps)
        node = len(tracked) - 1
        step = relative(tracked[node], pose) if tracked else pose
        if scan is not None:
            moved = separation(self._viewed_from, pose) if self._views else math.inf
            if len(surfels) and (information is not None or moved > DRAW_EVERY):
                view = View(update, node, step, gapless, scan, sweep, [scan.ranges])
                self._views.append(view)
                self._viewed_from = pose
            elif moved < PARKED:
                self._views[-1].repeat(update, scan)
        step = compose(step, lag)
        self._steps.append((node, step))
        return compose(self.closer.graph.pose(node), step) if tracked else step

    def optimize(self) -> None:
        """Bring all poses to their best fit. Call it after the last scan."""
        self.closer.close_last_loop()
        self.closer.optimize(0.005)

    @property
    def poses(self) -> Array:
        """The pose at each update so far, (N, 3), as now believed."""
        bases = self._keyframe_poses()
        return np.array([compose(bases[node], step) for node, step in self._steps]).reshape(-1, 3)

    @property
    def keyframes(self) -> list[int]:
        """For each node of the pose graph, the number of the update that made it."""
        nodes = [step[0] for step in self._steps]
        return list(np.searchsorted(nodes, np.arange(len(self.closer.tracked))).tolist())

    def posed_scans(self) -> list[PosedScan]:
        """The scans to draw a map from, corrected for motion, at the poses now believed."""
        bases = self._keyframe_poses()
        return [
            PosedScan(view.scan, compose(bases[view.node], view.step), view.hits())
            for view in self._views
        ]

    def to_map(self, resolution: float = 0.05) -> OccupancyMap:
        """The map so far, drawn anew, with cells of `resolution` metres."""
        scans = self.posed_scans()
        return with_each_lasers_walls(draw(scans, resolution), scans)

    def fault(self) -> str | None:
        """Why the map cannot be trusted, if the scans show a reason."""
        if not self._views:
            return "no scan has a beam that hit anything"
        anchors = {each.end for each in self.closer.graph.constraints if each.start == WORLD}
        fault = tracking_fault(self._front, bool(anchors))
        scans = self.posed_scans()
        names = [view.scan.laser.name for view in self._views]
        # Each laser is checked alone, since a high one sees over what a low one hits.
        for name in dict.fromkeys(names):
            own = [k for k, each in enumerate(names) if each == name]
            views = [self._views[k] for k in own]
            fault = fault or contradiction(views, [scans[k] for k in own], anchors)
        return fault

    def _keyframe_poses(self) -> list[Pose]:
        """The origin comes last, as node -1, for updates before the first keyframe."""
        return [*map(tuple, self.closer.graph.poses.tolist()), STILL]
