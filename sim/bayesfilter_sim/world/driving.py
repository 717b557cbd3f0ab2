"""How the robot really moves: along its route, to a goal, or under manual control."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from bayesfilter._math.angles import wrap
from bayesfilter.protocols import Array
from bayesfilter.robot.poses import Pose, compose
from bayesfilter_sim.world.ground import Corridor, Ground, Spot
from bayesfilter_sim.world.settings import SettingsView
from bayesfilter_sim.world.terrain import World

# Seconds to wait before trying again when furniture blocks every way.
RETRY_SECONDS = 1.0
TRIES = 3
# Metres between collision checks under manual control.
STRIDE = 0.04


class Surroundings(Protocol):
    """What a driver reads of a `Scene`."""

    world: World
    settings: SettingsView
    time: float
    pose: Pose
    furniture: dict[int, Array]

    @property
    def ground(self) -> Ground | Corridor: ...

    def rng(self, name: str) -> np.random.Generator: ...

    def discs(self, *groups: dict[int, Array]) -> Array: ...


class Path:
    """A curve through `points` (N, 2), walked by distance."""

    def __init__(self, points: Array) -> None:
        self.points = points[np.append(True, np.hypot(*np.diff(points, axis=0).T) > 1e-9)]
        steps = np.diff(self.points, axis=0)
        self._distances: list[float] = np.append(0, np.hypot(*steps.T).cumsum()).tolist()
        self.length = self._distances[-1]
        courses = np.unwrap(np.arctan2(steps[:, 1], steps[:, 0]))
        ends = np.concatenate([courses[:1], courses, courses[-1:]]) if len(steps) else np.zeros(2)
        self._poses = np.column_stack([self.points, (ends[:-1] + ends[1:]) / 2]).tolist()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Path":
        return self

    def at(self, distance: float) -> Pose:
        """The point at `distance`, and the direction of the curve there."""
        i = min(bisect_right(self._distances, distance), len(self._poses) - 1)
        x0, y0, h0 = self._poses[i - 1]
        x1, y1, h1 = self._poses[i]
        share = (distance - self._distances[i - 1]) / (self._distances[i] - self._distances[i - 1])
        return x0 + share * (x1 - x0), y0 + share * (y1 - y0), wrap(h0 + share * (h1 - h0))


@dataclass
class Driver:
    """`manual` is (ahead, left, turn) per second. It overrides `goal` and the route."""

    manual: Pose | None = None
    goal: Spot | None = None
    path: Path | None = None
    covered: float = 0.0
    waypoint: int = 0
    waits_until: float = 0.0

    def replan(self) -> None:
        """Forget the path, because the robot or the floor has changed."""
        self.path = None
        self.waits_until = 0.0

    def move(self, scene: Surroundings, seconds: float) -> Pose:
        """The robot's pose after `seconds`."""
        if self.manual is not None:
            return _steered(scene, self.manual, seconds)
        if self.path is None and scene.time >= self.waits_until:
            self._plan(scene)
        return scene.pose if self.path is None else self._follow(scene, self.path, seconds)

    def _plan(self, scene: Surroundings) -> None:
        ground = scene.ground
        here = scene.pose[:2]
        for _ in range(TRIES):
            goal = self._destination(scene)
            if goal is None:
                return
            points = ground.path(here, goal, scene.discs(scene.furniture))
            if points is not None and (path := Path(points)).length > 1e-6:
                self.path = path
                self.covered = 0.0
                return
            self._arrive()
        self.waits_until = scene.time + RETRY_SECONDS

    def _destination(self, scene: Surroundings) -> Spot | None:
        ground = scene.ground
        robot = scene.settings.robot
        here = scene.pose[:2]
        if self.goal is not None:
            return ground.nearest(self.goal, here)
        if robot.route == "wander":
            return ground.next_goal(scene.rng("route"), here)
        if robot.route == "still" or (self.waypoint >= len(robot.route) and not robot.loop):
            return None
        x, y = (*robot.route[self.waypoint % len(robot.route)], 0.0)[:2]
        return ground.nearest((x, y), here)

    def _arrive(self) -> None:
        self.waypoint += self.goal is None
        self.path = self.goal = None

    def _follow(self, scene: Surroundings, path: Path, seconds: float) -> Pose:
        """Go as far as the turn rate allows. Where even a short way is too sharp, turn in place."""
        robot = scene.settings.robot
        x, y, heading = scene.pose
        most = robot.turn_rate * seconds if scene.world.angles else math.inf
        for share in (1.0, 0.5, 0.25, 0.125):
            distance = min(self.covered + share * robot.speed * seconds, path.length)
            pose = path.at(distance)
            if abs(turn := wrap(pose[2] - heading)) <= most:
                self.covered = distance
                if distance == path.length:
                    self._arrive()
                return pose if scene.world.angles else (pose[0], pose[1], 0.0)
        return x, y, wrap(heading + math.copysign(most, turn))


def _steered(scene: Surroundings, velocity: Pose, seconds: float) -> Pose:
    """Drive by hand, up to whatever is in the way."""
    world = scene.world
    pose = scene.pose
    parts = max(1, math.ceil(math.hypot(*velocity[:2]) * seconds / STRIDE))
    ahead, left, turn = (value * seconds / parts for value in velocity)
    furniture = scene.discs(scene.furniture).tolist()
    for _ in range(parts):
        x, y, heading = compose(pose, (ahead, left, turn))
        bumps = any(
            math.dist((x, y), spot) < min(radius + world.radius, math.dist(pose[:2], spot))
            for *spot, radius in furniture
        )
        if bumps or not (world.period or scene.ground.allows((x, y))):
            x, y = pose[:2]
        pose = x, y, heading
    return pose
