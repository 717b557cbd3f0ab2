"""The Kalman filter, and its extended and unscented forms."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

import bayesfilter as bf
from bayesfilter import consistency
from bayesfilter.protocols import Array
from bayesfilter_sim.config.section import ConfigError
from bayesfilter_sim.filters.base import FilterSpec, Inputs, Prior, Setup, wide_prior
from bayesfilter_sim.frames import FilterFrame, Innovation
from bayesfilter_sim.world.settings import SettingsView
from bayesfilter_sim.world.terrain import World

# An innovation is plausible if its NIS is below this quantile of the chi-squared distribution.
PLAUSIBLE = 0.999


class _GateMemory(NamedTuple):
    """What a gated filter remembers."""

    misfits: int
    gated: "bf.Gated"


class ExtendedSpec(FilterSpec):
    """The extended Kalman filter: one Gaussian, with the models linearized at its mean. A uniform
    prior becomes a Gaussian as wide as the world."""

    prior: Prior = "start"
    gate: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Refuse a reading outside the region that should hold this share of them, such as 0.99.
    Five refused readings in a row that agree with one another overrule the filter. Default: use
    every reading."""

    def initial(self, setup: Setup) -> Any:
        return bf.Gaussian(*_moments(setup), angles=setup.world.angles)

    def step(self, previous: FilterFrame, inputs: Inputs) -> FilterFrame:
        """A gated filter steps as a `Gated`, and its frames show the belief inside that."""
        memory = previous.memory
        misfits, gated = memory if isinstance(memory, _GateMemory) else (memory, None)
        if self.gate is None:
            return super().step(previous._replace(memory=misfits), inputs)
        # The window can change the gate during a run.
        if gated is None or gated.probability != self.gate:
            gated = bf.Gated(previous.belief, self.gate)
        frame = super().step(previous._replace(belief=gated, memory=misfits), inputs)
        # When refused readings overrule the gate, the new belief's evidence includes them all.
        # `Trace` has counted the earlier ones already, so only this step's are added.
        gained = sum(each.log_density for each in frame.innovations if each.used)
        return frame._replace(
            log_evidence=previous.log_evidence + gained,
            prior=previous.belief,
            predicted=frame.predicted.belief,
            belief=frame.belief.belief,
            memory=_GateMemory(frame.memory, frame.belief),
        )

    def innovation_of(self, belief: Any, name: str, reading: Any) -> Innovation | None:
        seen = ~np.isnan(reading.value)
        size = int(seen.sum())
        if not size:
            return None
        belief = belief.belief if isinstance(belief, bf.Gated) else belief
        residual, cov = consistency.innovation(belief, reading)
        nis = float(residual[seen] @ np.linalg.solve(cov[seen][:, seen], residual[seen]))
        plausible = nis <= consistency.threshold(size, PLAUSIBLE)
        return Innovation(name, residual, cov, nis, size, used=True, plausible=plausible)

    def check(self, settings: SettingsView, world: World) -> None:
        super().check(settings, world)
        require_gaussian(self, settings, world)


class UnscentedSpec(ExtendedSpec):
    """The unscented Kalman filter: one Gaussian, carried through the models by sigma points."""

    def initial(self, setup: Setup) -> Any:
        return bf.Unscented(*_moments(setup), angles=setup.world.angles)


class KalmanSpec(ExtendedSpec):
    """The Kalman filter, exact for a linear problem: a robot with no heading, and position
    fixes."""

    def check(self, settings: SettingsView, world: World) -> None:
        super().check(settings, world)
        curved = [name for name in self.uses(settings) if not settings.sensors[name].linear]
        if world.angles or curved:
            what = "the motion of a robot with a heading" if world.angles else repr(curved[0])
            raise ConfigError(
                "type",
                f"kalman needs a linear problem, but {what} is not linear;"
                " use extended or unscented",
            )


def require_gaussian(spec: FilterSpec, settings: SettingsView, world: World) -> None:
    """Refuse a world or a sensor that one Gaussian cannot follow."""
    if world.period:
        raise ConfigError("type", "a Gaussian cannot wrap round a ring; use grid or particles")
    for name in spec.uses(settings):
        if not settings.sensors[name].gaussian:
            raise ConfigError(
                "type",
                f"{spec.type} cannot use the sensor {name!r}: a {settings.sensors[name].type}"
                " reading fits many places, which one Gaussian cannot hold; use grid or"
                " particles, or list the sensors that it can use under `sensors`",
            )


def _moments(setup: Setup) -> tuple[Array, Array]:
    prior = setup.prior or wide_prior(setup.world)
    return prior.mean, prior.cov
