"""Everything about a world that changes during a run."""

import copy
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from bayesfilter.protocols import Array
from bayesfilter.robot.poses import STILL, Pose
from bayesfilter_sim.frames import Observation
from bayesfilter_sim.world.driving import Driver
from bayesfilter_sim.world.ground import Corridor, Ground
from bayesfilter_sim.world.layout import Draft, Layout
from bayesfilter_sim.world.settings import SettingsView
from bayesfilter_sim.world.terrain import World

NO_DISCS = np.empty((0, 3))
NO_DISCS.flags.writeable = False


def stream(seed: int, name: str) -> np.random.Generator:
    """An independent random stream for each name, so that one user's draws affect no other's."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=tuple(name.encode())))


@dataclass
class BeamDefects:
    """What faults do to one laser or sonar."""

    turn: float = 0.0
    """Radians to the left of where it should face."""
    mirrored: bool = False
    blocked: list[tuple[float, float, float]] = field(default_factory=list)
    """The first angle, the width and the range of each sector in which beams end early."""


@dataclass
class Scene:
    """What faults and actions change, and sensors read. A deep copy is a snapshot."""

    world: World
    settings: SettingsView
    seed: int
    step: int = 0
    time: float = 0.0
    pose: Pose = (0.0, 0.0, 0.0)
    """The truth, with zeros for components that the state lacks."""
    odometry: Pose = (0.0, 0.0, 0.0)
    driver: Driver = field(default_factory=Driver)
    active: set[int] = field(default_factory=set)
    """The faults in force, by their place in the scenario."""
    furniture: dict[int, Array] = field(default_factory=dict)
    """Discs (k, 3) of x, y and radius, by the fault that put them there."""
    people: dict[int, Array] = field(default_factory=dict)
    """The same, with a fourth column for each one's course."""
    alterations: dict[int, Callable[[Draft, np.random.Generator], None]] = field(
        default_factory=dict
    )
    """How each fault in force changes the building."""
    layout: Layout | None = None
    """What they have made of it; None until the first of them."""
    recent_motions: tuple[Pose, ...] = ()
    """The true motions of the last steps, oldest first, as far back as a sensor needs them."""
    trajectory: Array = field(default_factory=lambda: np.empty((0, 4)))
    """Rows of (seconds from now, x, y, unwrapped heading), over the times that sensors need."""
    stalled: bool = False
    """Whether odometry reports no motion in this step."""
    unreported_motion: Pose = STILL
    """The motion that odometry has measured and not yet reported."""
    search_step: int | None = None
    """The last step in which filters were asked to relocalize."""
    defects: defaultdict[str, BeamDefects] = field(default_factory=lambda: defaultdict(BeamDefects))
    """In this step, by sensor."""
    measuring: str = ""
    """The name of the sensor that is taking its reading."""
    wheel_motion: Pose = (0.0, 0.0, 0.0)
    """This step's motion as the wheels count it, before noise."""
    muted: set[str] = field(default_factory=set)
    """The sensors that give nothing in this step."""
    frozen: set[str] = field(default_factory=set)
    """The sensors that repeat themselves in this step."""
    last: dict[str, Array] = field(default_factory=dict)
    """Each sensor's latest values."""
    drifts: dict[str, tuple[float, Array]] = field(default_factory=dict)
    """Each sensor's random-walk bias, with the time at which it was last advanced."""
    in_transit: list[tuple[float, Observation]] = field(default_factory=list)
    """Late readings, each with the time at which it arrives."""
    _streams: dict[str, np.random.Generator] = field(default_factory=dict)

    @property
    def state(self) -> Array:
        """The truth as a state of this world."""
        return np.array(self.pose[: self.world.dimensions])

    @property
    def ground(self) -> Ground | Corridor:
        """Where the robot can drive now."""
        return self.layout.ground if self.layout else self.world.ground

    def rng(self, name: str) -> np.random.Generator:
        """The random stream of this name."""
        if name not in self._streams:
            self._streams[name] = stream(self.seed, name)
        return self._streams[name]

    def for_looking_ahead(self) -> "Scene":
        """A copy in which the robot can be driven on without changing this scene."""
        streams = {"route": copy.deepcopy(self.rng("route"))}
        return replace(self, driver=copy.copy(self.driver), _streams=streams)

    def discs(self, *groups: dict[int, Array]) -> Array:
        """The x, y and radius (k, 3) of everything in `furniture`, `people` or both."""
        if not any(groups):
            return NO_DISCS
        return np.concatenate([discs[:, :3] for group in groups for discs in group.values()])

    def clear_of_furniture(self, spots: Array, radius: float) -> NDArray[np.bool_]:
        """Whether a disc of `radius` at each of spots (N, 2) touches no furniture."""
        discs = self.discs(self.furniture)
        distances = np.linalg.norm(spots[:, None] - discs[:, :2], axis=2)
        return np.asarray((distances >= discs[:, 2] + radius).all(axis=1))
