"""A sequence's arguments, checked and split into tracks."""

from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter._checks import arguments
from bayesfilter._checks.axes import require_no_rates, require_positions
from bayesfilter._grid.capabilities import factor_of, spread_of
from bayesfilter._grid.mass import Mass, Spread
from bayesfilter._grid.turns import adopting
from bayesfilter._kernels.grid.convolution import Indices
from bayesfilter.beliefs.grid import Grid
from bayesfilter.models.tables import Likelihood, LogLikelihood, TableSensor
from bayesfilter.protocols import Array
from bayesfilter.sequences import inputs
from bayesfilter.spaces import Box, Space

MAX_ENTRIES = 250_000_000


class Track(NamedTuple):
    """`zs` is (T, m), or for a `TableSensor` the numbers (T,) of its symbols."""

    prior: Grid
    motion: Any
    sensor: Any
    zs: NDArray[Any]
    controls: Array | None

    @property
    def steady(self) -> bool:
        """Whether every step has the same move."""
        return self.controls is None and not inputs.is_listed(self.motion)

    def spread(self, step: int) -> Spread | None:
        move = inputs.move_of(self.motion, self.controls, step)
        return None if move is None else spread_of(self.prior, self.prior.space, move)

    def factor(self, step: int) -> Mass | None:
        z = self.zs[step]
        if isinstance(self.sensor, TableSensor):
            return None if z < 0 else self._factor_of(self.sensor.symbols[z])
        missing = z.dtype != object and np.isnan(z).all()
        return None if missing else self._factor_of(z, step)

    def _factor_of(self, z: Any, step: int = 0) -> Mass | None:
        reading = inputs.reading_of(inputs.at_step(self.sensor, step), z)
        return None if reading is None else factor_of(self.prior, self.prior.space, reading)

    def with_angles(self) -> "Track":
        """This track, on a space that knows which components its models treat as angles."""
        space = adopting(self.prior.space, inputs.move_of(self.motion, self.controls))
        if isinstance(space, Box) and not isinstance(inputs.first_of(self.sensor), TableSensor):
            seen = np.flatnonzero(~np.isnan(self.zs).all(axis=1))
            for step in seen if inputs.is_listed(self.sensor) else seen[:1]:
                reading = inputs.reading_of(inputs.at_step(self.sensor, step), self.zs[step])
                space = adopting(space, reading)
        return self._replace(prior=Grid._of(space, self.prior.mass, self.prior._rates))

    def require_agreement(self) -> None:
        """Refuse a sensor that takes one of the move's velocities for a heading."""
        if rates := getattr(inputs.move_of(self.motion, self.controls), "rates", ()):
            require_no_rates(self.prior.angles, rates)
            require_no_rates(getattr(inputs.first_of(self.sensor), "state_angles", ()), rates)
            require_positions(inputs.first_of(self.sensor), rates)

    def log_table(self) -> tuple[Array, Indices]:
        """Rows of log-likelihoods, and the row of each step, which is -1 for a missing symbol."""
        n, steps = self.prior.space.size, len(self.zs)
        if self.sensor in (Likelihood, LogLikelihood) and self.zs.shape[1] == n:
            missing = np.isnan(self.zs).all(axis=1, keepdims=True)
            with np.errstate(divide="ignore", invalid="ignore"):
                logs = np.log(self.zs) if self.sensor is Likelihood else self.zs
            logs = np.where(missing, 0.0, logs) if missing.any() else logs
            # Bad values are left for the readings to name, one at a time.
            if logs.max() < np.inf:
                return logs, np.arange(steps)
        if isinstance(self.sensor, TableSensor):
            numbers, factors = self.zs, list(map(self._factor_of, self.sensor.symbols))
        else:
            numbers, factors = np.arange(steps), [self.factor(step) for step in range(steps)]
        logs = np.zeros((len(factors) + 1, n))
        for row, factor in zip(logs, factors, strict=False):
            if factor is not None:
                row[:] = factor.logs() + factor.log_scale
        return logs, numbers


def shared_space(priors: list[Any]) -> Space:
    if not all(isinstance(each, Grid) and each.space.same_as(priors[0].space) for each in priors):
        raise ValueError("prior must be a Grid, or a list of them over the same space")
    space: Space = priors[0].space
    return space


def require_room(steps: int, cells: int) -> None:
    if steps * cells > MAX_ENTRIES:
        raise ValueError(
            f"zs has {steps:,} steps of {cells:,} cells, above the"
            f" limit of {MAX_ENTRIES:,} in all; call predict and innovate step by step instead"
        )


def tracks_of(
    prior: Any, motion: Any, sensor: Any, zs: Any, controls: Any
) -> tuple[list[Track], tuple[int, ...]]:
    """The tracks, and the leading shape of the results: (T,) or (tracks, T)."""
    symbolic = isinstance(inputs.first_of(sensor), TableSensor)
    if symbolic and not isinstance(zs, np.ndarray):
        zs = np.array(list(zs) if isinstance(zs, str) else zs, dtype=object)
    given = zs if symbolic else arguments.floats("zs", zs)
    rows = inputs.readings_of(given)
    count, steps, width = rows.shape
    priors, commands = inputs.priors_of(prior, count), inputs.controls_of(controls, count, steps)
    inputs.require_models(motion, sensor, commands, steps)
    space = shared_space(priors)
    if not rows.size:
        raise ValueError(f"zs must hold at least one step, but has shape {given.shape}")
    require_room(count * steps, space.size)
    if symbolic:
        if width != 1:
            raise ValueError(
                f"zs must have shape (T,), (T, 1) or (tracks, T, 1), not {given.shape}"
            )
        rows = rows.astype(object) if inputs.is_listed(sensor) else sensor.numbers(rows[..., 0])
    parts = zip(cycle(priors), rows, cycle([None] if commands is None else commands), strict=False)
    tracks = [Track(start, motion, sensor, z, u).with_angles() for start, z, u in parts]
    tracks[0].require_agreement()
    return tracks, (count, steps) if given.ndim == 3 else (steps,)
