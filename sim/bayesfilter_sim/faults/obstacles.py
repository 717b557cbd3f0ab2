"""Things that the map lacks: furniture and people."""

import math
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from bayesfilter.protocols import Array
from bayesfilter_sim.config import limits
from bayesfilter_sim.config.section import WHOLE, ConfigError, Point
from bayesfilter_sim.faults.base import Fault
from bayesfilter_sim.scene import Scene
from bayesfilter_sim.world.ground import Ground
from bayesfilter_sim.world.settings import SettingsView
from bayesfilter_sim.world.terrain import World

Count = Annotated[int, Field(ge=0, le=limits.OBSTACLES), WHOLE]
Radius = Annotated[float, Field(ge=0.01, le=10)]
TRIES = 20
# Metres that people and random furniture leave between themselves and the robot.
ROBOT_CLEARANCE = 0.15


def _ground(scene: Scene) -> Ground:
    ground = scene.ground
    assert isinstance(ground, Ground)
    return ground


class Obstacles(Fault):
    """What furniture and people share."""

    least_dimensions: ClassVar[int] = 2

    count: Count

    def check(self, settings: SettingsView, world: World) -> None:
        super().check(settings, world)
        total = sum(fault.count for fault in settings.faults if isinstance(fault, Obstacles))
        if total > limits.OBSTACLES:
            raise ConfigError("count", f"may be at most {limits.OBSTACLES:,} over all the faults")


class Furniture(Obstacles):
    """Round obstacles that the map lacks. Sensors see them, and the robot plans around them."""

    position: Point | None = None
    """`[x, y]` of one piece. Default: `count` pieces at random, where they block no passage."""
    count: Count = 1
    """How many random pieces."""
    radius: Radius = 0.3
    """Of each piece."""

    def check(self, settings: SettingsView, world: World) -> None:
        super().check(settings, world)
        if self.position and self.count != 1:
            raise ConfigError("count", "is for random pieces; give one fault for each position")

    def begin(self, scene: Scene, index: int) -> None:
        discs = scene.furniture[index] = np.empty((0, 3))
        for _ in range(self.count):
            x, y = self.position or self._free_spot(scene, scene.rng(f"fault {index}"))
            discs = scene.furniture[index] = np.append(discs, [(x, y, self.radius)], axis=0)
        scene.driver.replan()

    def end(self, scene: Scene, index: int) -> None:
        del scene.furniture[index]

    def _free_spot(self, scene: Scene, rng: np.random.Generator) -> list[float]:
        """The best of some random spots: above all off the robot, and then leaving a passage."""
        ground = _ground(scene)
        here = scene.pose[:2]
        spots = np.array([ground.random(rng, here) for _ in range(TRIES)])
        passage = self.radius + 2 * scene.world.radius + 2 * ROBOT_CLEARANCE
        score = ground.clearance_at(spots).clip(max=passage) / passage
        score += scene.clear_of_furniture(spots, passage)
        score += 4 * (np.hypot(*(spots - here).T) > passage)
        return list(spots[score.argmax()])


class People(Obstacles):
    """People who walk about and block beams. They step out of the robot's way."""

    count: Count = 5
    """How many."""
    radius: Radius = 0.2
    """Of each person."""
    speed: Annotated[float, Field(ge=0, le=10)] = 0.8
    """Metres per second."""
    within: Annotated[float, Field(ge=1, le=1000)] | None = None
    """They crowd round the robot, within about this distance. Default: they roam the floor."""

    def begin(self, scene: Scene, index: int) -> None:
        rng = scene.rng(f"fault {index}")
        rows = [(*self._entrance(scene, rng), self.radius, 0.0) for _ in range(self.count)]
        people = scene.people[index] = np.array(rows).reshape(-1, 4)
        people[:, 3] = rng.uniform(-math.pi, math.pi, self.count)

    def during(self, scene: Scene, index: int, seconds: float) -> None:
        people = scene.people[index]
        rng = scene.rng(f"fault {index}")
        spots = people[:, :2]
        course = people[:, 3]
        here = np.array(scene.pose[:2])
        course += rng.normal(0.0, math.sqrt(seconds), len(people))
        distances = np.hypot(*(here - spots).T)
        if self.within is not None:
            back = np.arctan2(*(here - spots).T[::-1])
            course[:] = np.where(distances > self.within, back, course)
        ahead = spots + self.speed * seconds * np.column_stack([np.cos(course), np.sin(course)])
        away = np.hypot(*(ahead - here).T)[:, None].clip(1e-9)
        ahead = here + (ahead - here) * np.maximum(self._gap(scene) / away, 1)
        free = _ground(scene).clearance_at(ahead) >= self.radius / 2
        spots[free] = ahead[free]
        course[~free] += rng.uniform(1, 5, (~free).sum())
        # Someone pinned against a wall, or left behind one, gives their place to a newcomer.
        distances = np.hypot(*(here - spots).T)
        pinned = distances < self._gap(scene) - ROBOT_CLEARANCE
        for person in np.flatnonzero(pinned | (distances > 1.5 * (self.within or math.inf))):
            spots[person] = self._entrance(scene, rng)

    def end(self, scene: Scene, index: int) -> None:
        del scene.people[index]

    def _gap(self, scene: Scene) -> float:
        return scene.world.radius + self.radius + ROBOT_CLEARANCE

    def _entrance(self, scene: Scene, rng: np.random.Generator) -> Array:
        """A random spot for a new person, clear of the robot and of walls if possible."""
        ground = _ground(scene)
        here = scene.pose[:2]
        if self.within is None:
            spots = np.array([ground.random(rng, here) for _ in range(TRIES // 4)])
        else:
            spots = here + rng.uniform(-self.within, self.within, (TRIES, 2))
        fits = ground.clearance_at(spots) >= self.radius
        apart = np.hypot(*(spots - here).T) >= self._gap(scene)
        return np.asarray(spots[(fits + 2 * apart).argmax()])
