"""What every filter of a scenario has, and the step that any belief takes."""

import math
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field, model_validator

import bayesfilter as bf
from bayesfilter.protocols import Array
from bayesfilter.robot import Status
from bayesfilter.robot.localization.estimate import status_of
from bayesfilter.robot.poses import Pose
from bayesfilter_sim.config.section import (
    ANY_CASE,
    ConfigError,
    Names,
    Place,
    Positive,
    Section,
    require_names,
    within,
)
from bayesfilter_sim.frames import FilterFrame, Innovation, Peak
from bayesfilter_sim.metrics.expectations import Expect
from bayesfilter_sim.sensors.odometry import OdometryAssumed
from bayesfilter_sim.world.settings import SettingsView
from bayesfilter_sim.world.terrain import STATES, World

Prior = Annotated[Literal["uniform", "wide", "start"], ANY_CASE] | Place
PRIOR_STD = (0.1, 0.1, 0.05)
# A filter is lost after this many steps in a row with a reading that does not fit.
MISFITS_UNTIL_LOST = 3


class Setup(NamedTuple):
    """What a filter starts from."""

    world: World
    prior: "bf.Gaussian | None"
    """None for a uniform prior."""
    odometry: Pose
    """The first odometry pose."""
    seed: int
    """For a filter that draws random numbers."""
    drive: str
    assumed: OdometryAssumed
    source: str = "wheels"
    """Of the odometry: "wheels", "gyro" or "none"."""
    stamp: float | None = 0.0
    """The time of `odometry`. None in a log, where that pose belongs to the first step."""


class Inputs(NamedTuple):
    """What a filter is given in one step."""

    world: World
    seconds: float
    odometry: Pose
    motion: Pose
    drive: str
    assumed: OdometryAssumed
    readings: tuple[tuple[str, Any], ...]
    """The sensor's name and the library reading, under the noise that this filter assumes."""
    source: str = "wheels"
    """Of the odometry: "wheels", "gyro" or "none"."""
    stamp: float | None = None
    """The time of the odometry and the readings; None in a log whose stamps do not say."""
    relocalize: bool = False
    """Whether the filter is asked to search for the robot again."""

    @property
    def move(self) -> Any:
        """`motion` as a move for `predict`."""
        return self.assumed.move(self.world, self.drive, self.motion)


class FilterSpec(Section):
    """Keys of every filter."""

    needs_wheels: ClassVar[bool] = True
    """False for a filter that can follow a robot with a gyro alone, or with no odometry."""
    shares_seed: ClassVar[bool] = False
    """True if every filter of this type in a run draws the same random numbers."""
    runs_here: ClassVar[bool] = True
    """False for poses that were made elsewhere, from one seed's run and with no covariance."""

    type: str
    """One of the types below, or a subclass of `FilterSpec` as `"module:Class"`."""
    prior: Prior = "wide"
    """`"uniform"`: anywhere. `"wide"`: a Gaussian as wide as the world. `"start"`: a Gaussian
    around the true start. A state such as `[x, y, heading]`: a Gaussian around that. Default:
    `"uniform"` for `grid` and `particles`, and `"start"` for the three Gaussian filters. For a
    plug-in it is `"wide"`, or `"start"` if `prior_std` is given."""
    prior_std: Positive | Annotated[list[Positive], Field(min_length=1, max_length=3)] | None = None
    """The standard deviation around the start or a state: one for position, or one for each
    component. Default: 0.1 m and 0.05 rad."""
    sensors: Names | None = None
    """The sensors that it uses; `[]` is dead reckoning. Default: all of them."""
    assumed: dict[str, dict[str, float]] = Field(default={})
    """Keys of `assumed` for this filter alone, by sensor name or `odometry`, such as
    `{ gps = { std = 0.01 } }`."""
    late: Annotated[Literal["replay", "ignore"], ANY_CASE] = "replay"
    """`"replay"` goes back to when a late reading was taken and filters forward again.
    `"ignore"` takes no notice of the delay, and uses the reading as if it were fresh."""
    expect: Expect = Field(default_factory=Expect)
    """What must hold for the scenario to pass."""

    @model_validator(mode="before")
    @classmethod
    def _with_prior(cls, table: Any) -> Any:
        wide = cls.model_fields["prior"].default == "wide"
        return {"prior": "start", **table} if wide and "prior_std" in table else table

    def initial(self, setup: Setup) -> Any:
        """The first belief: anything immutable with `predict`, `innovate`, `mean` and `cov`."""
        raise NotImplementedError

    def start(self, setup: Setup) -> FilterFrame:
        """Step 0. With `step`, override this to run a filter that is not a belief."""
        belief = self.initial(setup)
        frame = self.summary(belief, setup.world)
        status = frame.status if setup.prior else Status.LOST
        return frame._replace(
            status=status, prior=belief, predicted=belief, belief=belief, memory=0
        )

    def step(self, previous: FilterFrame, inputs: Inputs) -> FilterFrame:
        """Predict, then innovate with each reading. `previous` must stay usable.

        The frame's `memory` counts the steps in a row with a reading that did not fit.
        """
        predicted = belief = self.predict(previous.belief, inputs)
        innovations = []
        misfits = 0 if inputs.readings else previous.memory
        log_evidence = previous.log_evidence
        for name, reading in inputs.readings:
            innovation = self.innovation_of(belief, name, reading)
            try:
                if innovation is None or innovation.used:
                    belief = belief.innovate(reading)
                if innovation and isinstance(belief, bf.Gated):
                    innovation = innovation._replace(used=belief.accepted)
                fits = innovation is None or innovation.plausible
            except bf.ImpossibleReading:
                fits = False
                log_evidence = -math.inf
            if innovation:
                innovations.append(innovation)
            if not fits:
                misfits = previous.memory + 1
        frame = self.summary(belief, inputs.world)
        gained = getattr(belief, "log_evidence", 0.0) - getattr(predicted, "log_evidence", 0.0)
        return frame._replace(
            status=Status.LOST if misfits >= MISFITS_UNTIL_LOST else frame.status,
            log_evidence=log_evidence + gained,
            prior=previous.belief,
            predicted=predicted,
            belief=belief,
            readings=inputs.readings,
            innovations=tuple(innovations),
            memory=misfits,
        )

    def predict(self, belief: Any, inputs: Inputs) -> Any:
        """The belief after this step's motion."""
        return belief.predict(inputs.move)

    def innovation_of(self, belief: Any, name: str, reading: Any) -> Innovation | None:
        """How far a reading is from what the belief expects, for a filter that can say."""
        return None

    def summary(self, belief: Any, world: World) -> FilterFrame:
        """The estimate, covariance, status and hypotheses of a belief."""
        mean = np.array(belief.mean, dtype=float)
        cov = np.array(belief.cov, dtype=float)
        if mean.shape != (world.dimensions,) or cov.shape != mean.shape * 2:
            state = STATES[world.dimensions]
            raise ValueError(f"a belief's mean and cov must be over {state}, not {mean.shape}")
        return FilterFrame(mean, cov, status_of(1.0, cov), (Peak(mean, 1.0),))

    def uses(self, settings: SettingsView) -> list[str]:
        """The names of the sensors that it reads."""
        return [name for name in settings.sensors if self.sensors is None or name in self.sensors]

    def gives_innovations(self) -> bool:
        """Whether `innovation_of` is defined."""
        return type(self).innovation_of is not FilterSpec.innovation_of

    def has_solution(self) -> bool:
        """Whether it runs a student's functions, and compares them with the textbook's."""
        return False

    def check_stamps(self, first: float | None, last: float | None) -> None:
        """Raise `ConfigError` if it does not suit a run whose steps have these stamps."""

    def gaussian_prior(self, world: World, start: Array) -> "bf.Gaussian | None":
        """The prior as a Gaussian, or None if it is uniform."""
        if self.prior == "uniform":
            return None
        if self.prior == "wide":
            return wide_prior(world)
        std = self.prior_std or PRIOR_STD[0]
        stds = std if isinstance(std, list) else [std, std, PRIOR_STD[2]][: world.dimensions]
        mean = start if self.prior == "start" else self.prior
        return bf.Gaussian(mean, np.diag(np.square(stds)), angles=world.angles)

    def check(self, settings: SettingsView, world: World) -> None:
        """Raise `ConfigError` if the filter does not suit the world or its sensors."""
        kind = type(self)
        if kind.initial is FilterSpec.initial and kind.start is FilterSpec.start:
            raise ConfigError(
                "type", f"{kind.__name__} must define initial(setup), or start and step"
            )
        if self.needs_wheels and settings.odometry.source != "wheels":
            raise ConfigError("type", f"{self.type} needs wheel odometry")
        require_names("sensors", self.sensors or (), settings.sensors, "sensor")
        require_names("assumed", self.assumed, ["odometry", *settings.sensors], "sensor")
        for source in self.assumed:
            with within("assumed", source):
                settings.assumed_by(self, source)
        for key, value in (("prior", self.prior), ("prior_std", self.prior_std)):
            if isinstance(value, list) and len(value) != world.dimensions:
                raise ConfigError(
                    key, f"must have one entry for each of {STATES[world.dimensions]}"
                )
        if self.prior in ("uniform", "wide") and self.prior_std:
            cause = f'does not apply to a {self.prior} prior; set prior = "start"'
            raise ConfigError("prior_std", cause)


def wide_prior(world: World) -> "bf.Gaussian":
    """The Gaussian with the mean and covariance of a uniform prior over the world's bounds."""
    low, high = world.bounds
    if world.angles:
        low = np.append(low, -math.pi)
        high = np.append(high, math.pi)
    return bf.Gaussian((low + high) / 2, np.diag((high - low) ** 2 / 12), angles=world.angles)
