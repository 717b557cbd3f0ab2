"""What a run yields at each step. The window, tests and reports all read these, and only read."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from bayesfilter._math.angles import wrapped
from bayesfilter.protocols import Array
from bayesfilter.robot import OccupancyMap, Status
from bayesfilter.robot.poses import Pose
from bayesfilter_sim.world.layout import Layout
from bayesfilter_sim.world.settings import SettingsView


class Marks(NamedTuple):
    """A reading as shapes in the world frame."""

    origin: Array
    """Where the sensor is, (2,). In a corridor y is 0."""
    rays: Array = np.empty((0, 2))
    """The far ends (k, 2) of lines from the origin."""
    points: Array = np.empty((0, 2))
    """Measured positions (k, 2)."""
    circles: Array = np.empty((0, 3))
    """The x, y and radius (k, 3) of circles on which the robot, or a wall, should be."""


class SensorView(Protocol):
    """What the readers of a frame may ask of a `SensorSpec`."""

    type: str
    noise: Any
    least_assumed: ClassVar[float]

    def marks(self, model: Any, values: Array, pose: Pose) -> Marks: ...

    def describe(self, model: Any, values: Array) -> str: ...

    def is_empty(self, values: Array) -> bool: ...

    def residuals(self, observation: "Observation") -> dict[str, Array]: ...


class Observation(NamedTuple):
    """One reading of one sensor."""

    sensor: str
    step: int
    """The step at which it was taken. With latency, it arrives in a later frame."""
    values: Array
    """NaN marks a missing component."""
    ideal: Array | None
    """What a perfect sensor would have read. None in a log, and NaN if the model cannot say."""
    spec: SensorView
    model: Any
    """The library model that the world sampled."""

    def __deepcopy__(self, memo: dict[int, Any]) -> "Observation":
        return self

    def marks(self, state: Array) -> Marks:
        """The reading as seen from `state`, which may be the truth or an estimate."""
        x, y, heading = (*state.tolist(), 0.0, 0.0)[:3]
        return self.spec.marks(self.model, self.values, (x, y, heading))

    @property
    def errors(self) -> Array:
        """`values` - `ideal`, the short way round for angles. Not finite where either is not."""
        ideal = np.nan if self.ideal is None else self.ideal
        with np.errstate(invalid="ignore"):
            return wrapped(self.values - ideal, getattr(self.model, "angles", ()))

    @property
    def text(self) -> str:
        """The reading in a few words, such as "a door"."""
        return self.spec.describe(self.model, self.values)


class Innovation(NamedTuple):
    """How far a reading was from what a Gaussian filter expected."""

    sensor: str
    residual: Array
    cov: Array
    nis: float
    size: int
    """The number of components that were not missing."""
    used: bool
    """False if the gate refused it."""
    plausible: bool
    """False if a right filter would see so large a residual less than once in 1,000 times."""

    @property
    def log_density(self) -> float:
        """log N(residual; 0, cov): the log evidence of this reading."""
        seen = ~np.isnan(self.residual)
        log_volume = np.linalg.slogdet(math.tau * self.cov[seen][:, seen]).logabsdet
        return -0.5 * float(self.nis + log_volume)


class Peak(NamedTuple):
    """One place where the robot may be, and its probability."""

    state: Array
    weight: float


class Comparison(NamedTuple):
    """A student's `predict` or `innovate` against the textbook's, up to their first difference."""

    step: int
    """That of the difference, or 0 while they match."""
    difference: str
    """In words, with the step and the half-step. Empty while they match."""


class OwnMap(NamedTuple):
    """What a filter that was given no map has built, in the world's frame."""

    floor: OccupancyMap
    loops: int
    """How many loops it has closed."""


class FilterFrame(NamedTuple):
    """One filter after one step. Beliefs are the library's: `Grid`, `PoseGrid`, `Gaussian`..."""

    estimate: Array
    """The most probable place, never an average of places."""
    cov: Array
    status: Status
    hypotheses: tuple[Peak, ...] = ()
    """The most probable first."""
    log_evidence: float = 0.0
    """log p(every reading that it has used so far)."""
    prior: Any = None
    """The belief before the step."""
    predicted: Any = None
    """After the move."""
    belief: Any = None
    """After the readings."""
    readings: tuple[tuple[str, Any], ...] = ()
    """The sensor and the library reading of each `innovate` in this step."""
    innovations: tuple[Innovation, ...] = ()
    updated: bool = True
    """False where a `Localizer` waited for more motion. The three beliefs are then its last."""
    memory: Any = None
    """Whatever else the filter needs for its next step. It must not be changed afterwards."""
    problems: tuple[str, ...] = ()
    """What the filter thinks is wrong, such as a sensor, as sentences."""
    comparisons: Mapping[str, Comparison] = {}
    """For a student's solution, under "predict" and "innovate"."""
    spreads: tuple[float, ...] = ()
    """The widest standard deviation of each of `hypotheses` in metres, if the filter gives it."""
    own_map: OwnMap | None = None
    """The window draws this in place of the true map."""

    @property
    def entropy(self) -> float:
        """In nats: over the cells of a grid, and otherwise of a Gaussian with this covariance."""
        entropy = getattr(self.belief, "entropy", None)
        if entropy is None:
            entropy = 0.5 * np.linalg.slogdet(math.tau * math.e * self.cov)[1]
        return float(entropy)


class Event(NamedTuple):
    """A fault that began or ended."""

    fault: int
    """Its place among the scenario's faults."""
    type: str
    began: bool
    passing: bool
    """Whether it lasts for a time and then ends, unlike a kidnap or lasting furniture."""


class Frame(NamedTuple):
    """One step of a run. Step 0 holds the start and the priors."""

    step: int
    time: float
    truth: Array | None
    """The true state; None where a log has no reference pose."""
    odometry: Pose
    """Dead reckoning. In a simulated world it starts at the true start."""
    motion: Pose
    """This step's odometry (ahead, left, turn); without a heading, (dx, dy, 0)."""
    true_motion: Pose | None
    """The same without any error. A kidnap is no part of it."""
    readings: tuple[Observation, ...]
    """Those that arrived in this step."""
    events: tuple[Event, ...]
    faults: tuple[str, ...]
    """The types of the faults in force."""
    people: Array
    """The x, y and radius of each, (k, 3)."""
    furniture: Array
    path: Array | None
    """The points (N, 2) of the path that the robot is following."""
    settings: SettingsView
    """The scenario's keys as `set` actions have left them."""
    filters: Mapping[str, FilterFrame]
    layout: Layout | None = None
    """The building, once a fault has made it differ from its map."""
