"""Faults that make the building differ from the map that filters have."""

import math
from typing import Annotated, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator
from typing_extensions import Self

from bayesfilter.robot.maps.occupancy import FREE, OCCUPIED, WALL_FROM
from bayesfilter_sim.config.section import ConfigError, Point, Probability, within
from bayesfilter_sim.config.zone import Zone
from bayesfilter_sim.faults.base import Fault
from bayesfilter_sim.scene import Scene, stream
from bayesfilter_sim.world.ground import Ground
from bayesfilter_sim.world.layout import Cells, Draft, Layout
from bayesfilter_sim.world.settings import SettingsView
from bayesfilter_sim.world.terrain import World

# Nothing is put down within this many of the route planner's cells of the robot's edge.
SPARED_CELLS = 4


class Alteration(Fault):
    """A change to the building. Those in force are made to the map in the scenario's order."""

    least_dimensions: ClassVar[int] = 2

    def alter(self, draft: Draft, rng: np.random.Generator) -> None:
        """Make the change. `rng` starts afresh at each call."""
        raise NotImplementedError

    def begin(self, scene: Scene, index: int) -> None:
        scene.alterations[index] = self.alter
        _rebuild(scene)

    def end(self, scene: Scene, index: int) -> None:
        del scene.alterations[index]
        _rebuild(scene)


def _rebuild(scene: Scene) -> None:
    """Make every alteration in force to the map, but leave free the floor around the robot."""
    world = scene.world
    assert world.floor is not None
    assert isinstance(world.ground, Ground)
    draft = Draft.of(world.floor)
    for index, alter in sorted(scene.alterations.items()):
        alter(draft, stream(scene.seed, f"fault {index}"))
    x, y, _ = scene.pose
    reach = world.radius + SPARED_CELLS * world.ground.cell
    around_robot = Zone(x=[x - reach, x + reach], y=[y - reach, y + reach]).cells(world.floor)
    before = scene.layout.solid if scene.layout else world.floor
    spared = around_robot & before.free
    draft.occupancy[spared] = before.occupancy[spared]
    scene.layout = Layout(world, draft)
    if not scene.layout.solid.matches(before):
        scene.driver.replan()


class AreaAlteration(Alteration):
    """A change to what is in a rectangle."""

    area: Zone
    """The rectangle, written like a `region`."""

    def check(self, settings: SettingsView, world: World) -> None:
        super().check(settings, world)
        assert world.floor is not None
        with within("area"):
            self.area.check(world.bounds)
            # Another fault may put something there for this one to change.
            if not any(_adds_to(self, other) for other in settings.faults):
                self.require_something(Draft.of(world.floor))

    def require_something(self, draft: Draft) -> None:
        """Refuse an area in which the fault would change nothing."""
        if not (self.area.cells(draft.floor) & draft.floor.walls).any():
            raise ValueError("holds no wall or other thing of the map")


def _adds_to(fault: Fault, other: Fault) -> bool:
    return other is not fault and isinstance(other, Added) and not isinstance(fault, Added)


class Glass(AreaAlteration):
    """The walls in an area are glass. Lasers see through them; sonars and the robot do not pass."""

    def alter(self, draft: Draft, rng: np.random.Generator) -> None:
        draft.glass |= self.area.cells(draft.floor)


class Mirror(Alteration):
    """A flat mirror, in which a laser sees a room that is not there. It does not stop the robot,
    so put it on the face of a wall."""

    ends: Annotated[list[Point], Field(min_length=2, max_length=2)]
    """`[[x, y], [x, y]]`."""

    @model_validator(mode="after")
    def _apart(self) -> Self:
        if math.dist(*self.ends) < 1e-3:
            raise ConfigError("ends", f"must be two different points, but is {self.ends}")
        return self

    def check(self, settings: SettingsView, world: World) -> None:
        super().check(settings, world)
        low, high = world.bounds
        if (np.max(self.ends, axis=0) < low).any() or (np.min(self.ends, axis=0) > high).any():
            raise ConfigError(
                "ends", f"are off the map, which spans {low.tolist()} to {high.tolist()}"
            )

    def alter(self, draft: Draft, rng: np.random.Generator) -> None:
        draft.mirrors.append(self.ends)


class Added(AreaAlteration):
    """A solid block that the map lacks fills an area."""

    def require_something(self, draft: Draft) -> None:
        if not (self.area.cells(draft.floor) & ~draft.floor.walls).any():
            raise ValueError("covers the centre of no free cell of the map")

    def alter(self, draft: Draft, rng: np.random.Generator) -> None:
        draft.occupancy[self.area.cells(draft.floor)] = OCCUPIED


class Removed(AreaAlteration):
    """All that the map shows in an area has gone."""

    def alter(self, draft: Draft, rng: np.random.Generator) -> None:
        draft.occupancy[self.area.cells(draft.floor)] = FREE


class Moved(AreaAlteration):
    """All that the map shows in an area has been moved, as one block."""

    by: Point
    """`[x, y]` in metres, rounded to the map's cells."""

    def alter(self, draft: Draft, rng: np.random.Generator) -> None:
        block = self.area.cells(draft.floor) & _filled(draft)
        draft.move([(np.nonzero(block), np.array(self.by))])


class Restocked(AreaAlteration):
    """Each free-standing thing that is wholly in an area, such as a pallet, has been taken away or
    put back in a slightly different place."""

    shift: Annotated[float, Field(ge=0, le=100)] = 0.4
    """The most that each has moved along x and along y, in metres."""
    gone: Probability = 0.25
    """The probability that each has been taken away."""

    def require_something(self, draft: Draft) -> None:
        if not self._things(draft):
            raise ValueError("must surround something that touches no wall outside it")

    def alter(self, draft: Draft, rng: np.random.Generator) -> None:
        kept = []
        for cells in self._things(draft):
            offset = rng.uniform(-self.shift, self.shift, 2)
            if rng.random() < self.gone:
                draft.occupancy[cells] = FREE
            else:
                kept.append((cells, offset))
        draft.move(kept)

    def _things(self, draft: Draft) -> list[tuple[NDArray[np.intp], ...]]:
        """The (rows, columns) of each."""
        from scipy.ndimage import label, value_indices

        labels = np.asarray(label(_filled(draft), np.ones((3, 3)))[0])
        labels[np.isin(labels, labels[~self.area.cells(draft.floor)])] = 0
        return list(value_indices(labels, ignore_value=0).values())


def _filled(draft: Draft) -> Cells:
    """Walls, and unknown cells, which is how the inside of a thing is mapped."""
    return (draft.occupancy < FREE) | (draft.occupancy >= WALL_FROM)
