"""The arguments of a sequence on a grid, checked and split into tracks."""

from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter._checks import arguments, roles
from bayesfilter._checks.axes import require_no_rates, require_positions
from bayesfilter._grid.angles import with_angles_of, with_ends_joined
from bayesfilter._grid.capabilities import likelihood_of, transition_of
from bayesfilter._grid.mass import Mass
from bayesfilter._grid.operators import Operator
from bayesfilter._grid.tails import REACH, Truncated
from bayesfilter._kernels.grid.plain import Indices
from bayesfilter.beliefs.grid import Grid
from bayesfilter.models.tables import Likelihood, LogLikelihood, TableSensor
from bayesfilter.protocols import Array, HasRates, offers
from bayesfilter.sequences import inputs
from bayesfilter.spaces import Box, Space

MAX_ENTRIES = 250_000_000


class Track(NamedTuple):
    """One track. `zs` is (T, m), or for a `TableSensor` the positions (T,) of its symbols."""

    prior: Grid
    space: Space  # the prior's, with any angles that the models show it to have
    motion: Any
    sensor: Any
    zs: NDArray[Any]
    controls: Array | None
    reaches: Array | None = None  # where each step's noise is cut off, in standard deviations

    @property
    def has_one_move(self) -> bool:
        """Whether every step has the same move."""
        return self.controls is None and self.reaches is None and not inputs.is_listed(self.motion)

    @property
    def start(self) -> Mass:
        """The prior's probabilities on `space`."""
        return with_ends_joined(self.prior.mass, self.prior.space, self.space).evaluated()

    def transition(self, step: int) -> Operator | None:
        move = inputs.move_of(self.motion, self.controls, step)
        operator = None if move is None else transition_of(move, self.space, self.prior)
        if self.reaches is not None and isinstance(operator, Truncated):
            reach = float(self.reaches[step])
            return operator.widened(reach) if reach > REACH else operator
        return operator

    def likelihood(self, step: int) -> Mass | None:
        z = self.zs[step]
        if isinstance(self.sensor, TableSensor):
            return None if z < 0 else self._likelihood_of(self.sensor.symbols[z])
        missing = z.dtype != object and np.isnan(z).all()
        return None if missing else self._likelihood_of(z, step)

    def _likelihood_of(self, z: Any, step: int = 0) -> Mass | None:
        reading = inputs.reading_of(inputs.at_step(self.sensor, step), z)
        return None if reading is None else likelihood_of(reading, self.space, self.prior)

    def with_angles(self) -> "Track":
        """This track, on a space that knows which components its models treat as angles."""
        space = with_angles_of(inputs.move_of(self.motion, self.controls), self.space)
        if isinstance(space, Box) and not isinstance(inputs.first_of(self.sensor), TableSensor):
            seen = np.flatnonzero(~np.isnan(self.zs).all(axis=1))
            for step in seen if inputs.is_listed(self.sensor) else seen[:1]:
                reading = inputs.reading_of(inputs.at_step(self.sensor, step), self.zs[step])
                space = with_angles_of(reading, space)
        return self._replace(space=space)

    def require_agreement(self) -> None:
        """Refuse a sensor that takes one of the move's velocities for a heading."""
        move = inputs.move_of(self.motion, self.controls)
        if offers(move, HasRates) and move.rates:
            sensor = inputs.first_of(self.sensor)
            require_no_rates(self.space.angles + roles.state_angles_of(sensor), move.rates)
            require_positions(sensor, move.rates)

    def log_table(self) -> tuple[Array, Indices]:
        """Rows of log-likelihoods, and the row of each step, which is -1 for a missing symbol."""
        n = self.space.size
        steps = len(self.zs)
        if self.sensor in (Likelihood, LogLikelihood) and self.zs.shape[1] == n:
            missing = np.isnan(self.zs).all(axis=1, keepdims=True)
            with np.errstate(divide="ignore", invalid="ignore"):
                logs = np.log(self.zs) if self.sensor is Likelihood else self.zs
            logs = np.where(missing, 0.0, logs) if missing.any() else logs
            # With a bad value, fall through: making that step's reading raises the right error.
            if logs.max() < np.inf:
                return logs, np.arange(steps)
        if isinstance(self.sensor, TableSensor):
            numbers = self.zs
            likelihoods = list(map(self._likelihood_of, self.sensor.symbols))
        else:
            numbers = np.arange(steps)
            likelihoods = [self.likelihood(step) for step in range(steps)]
        logs = np.zeros((len(likelihoods) + 1, n))
        for row, likelihood in zip(logs, likelihoods, strict=False):
            if likelihood is not None:
                row[:] = likelihood.logs() + likelihood.log_scale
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
    priors = inputs.priors_of(prior, count)
    commands = inputs.controls_of(controls, count, steps)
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
    tracks = [
        Track(start, start.space, motion, sensor, z, u).with_angles() for start, z, u in parts
    ]
    tracks[0].require_agreement()
    return tracks, (count, steps) if given.ndim == 3 else (steps,)
