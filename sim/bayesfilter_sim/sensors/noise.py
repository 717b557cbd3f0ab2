"""What is really wrong with a sensor (`noise`), and what a filter is told about it (`assumed`)."""

import math
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, ValidationInfo, model_validator

from bayesfilter._math.angles import wrapped
from bayesfilter.protocols import Array
from bayesfilter_sim.config.section import Amount, Number, Positive, Probability, Section
from bayesfilter_sim.scene import Scene


class NoisySection(Section):
    """A table with `noise` and `assumed`, in which the second defaults to the first."""

    typical: ClassVar[dict[str, float]] = {}
    """The default of each key that `noise` and `assumed` share."""
    typical_logged: ClassVar[dict[str, float]] = {}
    """What is assumed of a log, if not `typical`."""
    least_assumed: ClassVar[float] = 1e-3
    """The default assumed for a noise of 0, which would give every cell or particle no weight."""

    @model_validator(mode="before")
    @classmethod
    def _with_noise(cls, table: Any, info: ValidationInfo) -> Any:
        if not isinstance(table, dict):
            return table
        noise = table.get("noise", {})
        assumed = table.get("assumed", {})
        if not (isinstance(noise, dict) and isinstance(assumed, dict)):
            return {"noise": cls.typical, "assumed": cls.typical, **table}
        if (info.context or {}).get("recorded"):
            # A log has noise of its own, to which `noise` is added.
            noise = dict.fromkeys(cls.typical, 0.0) | noise
            shared = cls.typical | cls.typical_logged
        else:
            noise = cls.typical | noise
            shared = {key: noise[key] for key in cls.typical}
            shared |= {key: cls.least_assumed for key in shared if shared[key] == 0}
        return {**table, "noise": noise, "assumed": shared | assumed}


class Delivery(Section):
    """How readings reach the filters."""

    dropout: Probability = 0.0
    """The probability that a reading is lost."""
    latency: Amount = 0.0
    """Seconds from taking a reading to its arrival. See the filters' `late`."""


class Noise(Delivery):
    """What the world does to a measurement. Sizes are in the reading's unit, metres or radians."""

    in_unit_of_std: ClassVar[slice] = slice(None)
    """The components to which bias, drift, outliers and quantization apply."""

    std: Amount
    """The standard deviation of Gaussian noise on each component."""
    tails: Annotated[float, Field(ge=1, le=1000)] | None = None
    """Heavy tails: the noise is `std` times Student's t with this many degrees of freedom."""
    bias: Number = 0.0
    """A constant added to each component."""
    drift: Amount = 0.0
    """The standard deviation, after 1 s, of a bias that wanders as a random walk."""
    quantize: Amount = 0.0
    """Readings are rounded to a multiple of this."""
    outliers: Probability = 0.0
    """The probability that a component is an outlier."""
    outlier_std: Amount = 5.0
    """The standard deviation of the extra error of an outlier."""

    def corrupted(self, values: Array, ideal: Array, model: Any, name: str, scene: Scene) -> Array:
        """Add all but the Gaussian noise. Each kind draws from a random stream of its own."""
        if not (self.tails or self.bias or self.drift or self.quantize or self.outliers):
            return values
        angles = getattr(model, "angles", ())
        values = values.copy()
        seen = np.isfinite(values)
        if self.tails:
            draws = scene.rng(f"tails of {name}").chisquare(self.tails, len(values))
            error = wrapped(np.subtract(values, ideal, np.zeros(len(values)), where=seen), angles)
            values += error * (np.sqrt(self.tails / draws) - 1)
        sized = values[self.in_unit_of_std]
        sized += self.bias
        if self.drift:
            sized += self._drift(len(sized), name, scene)
        if self.outliers:
            rng = scene.rng(f"outliers of {name}")
            hit = rng.random(len(sized)) < self.outliers
            sized += hit * rng.normal(0.0, self.outlier_std, len(sized))
        if self.quantize:
            sized[:] = np.round(sized / self.quantize) * self.quantize
        return np.where(seen, wrapped(np.where(seen, values, 0.0), angles), values)

    def _drift(self, size: int, name: str, scene: Scene) -> Array:
        since, offsets = scene.drifts.get(name, (0.0, np.zeros(size)))
        std = self.drift * math.sqrt(scene.time - since)
        offsets = np.resize(offsets, size) + scene.rng(f"drift of {name}").normal(0.0, std, size)
        scene.drifts[name] = scene.time, offsets
        return offsets


class Assumed(Section):
    """What filters are told of a measurement. They know nothing of bias, drift or outliers."""

    std: Positive
    """Default: the true `std`, or 0.001 if that is 0."""


class SightingNoise(Noise):
    """`noise` of landmarks. Keys with a size, `std` included, are for the ranges."""

    in_unit_of_std: ClassVar[slice] = slice(0, None, 2)

    bearing_std: Amount
    """The standard deviation of a bearing."""


class SightingAssumed(Assumed):
    """`assumed` of landmarks."""

    bearing_std: Positive
    """Default: the true `bearing_std`."""


class LabelNoise(Delivery):
    """A reading that is one of a few labels has only `dropout`, `latency` and this."""

    error: Probability
    """The probability of reading another label than the true one."""


class LabelAssumed(Section):
    """What filters are told of a label."""

    error: Probability
    """Default: the true `error`, or 0.001 if that is 0."""
