"""A sequence's arguments, checked and split into tracks."""

from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter import arguments
from bayesfilter._grid.capabilities import factor_of, spread_of
from bayesfilter._grid.convolution import Indices
from bayesfilter._grid.mass import Mass, Spread
from bayesfilter.beliefs.grid import Grid
from bayesfilter.models.tables import Likelihood, LogLikelihood, TableSensor
from bayesfilter.protocols import Array

MAX_ENTRIES = 250_000_000


class Track(NamedTuple):
    """`zs` is (T, m), or for a `TableSensor` the numbers (T,) of its symbols."""

    prior: Grid
    motion: Any
    sensor: Any
    zs: NDArray[Any]
    controls: Array | None

    def spread(self, step: int) -> Spread | None:
        if self.motion is None:
            return None
        if self.controls is not None:
            return spread_of(self.prior, self.prior.space, self.motion(self.controls[step]))
        return spread_of(
            self.prior, self.prior.space, self.motion() if callable(self.motion) else self.motion
        )

    def factor(self, step: int) -> Mass | None:
        z = self.zs[step]
        if isinstance(self.sensor, TableSensor):
            return (
                None
                if z < 0
                else factor_of(self.prior, self.prior.space, self.sensor(self.sensor.symbols[z]))
            )
        return (
            None if np.isnan(z).all() else factor_of(self.prior, self.prior.space, self.sensor(z))
        )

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
            numbers = self.zs
            factors = [
                factor_of(self.prior, self.prior.space, self.sensor(z)) for z in self.sensor.symbols
            ]
        else:
            numbers, factors = np.arange(steps), [self.factor(step) for step in range(steps)]
        logs = np.zeros((len(factors) + 1, n))
        for row, factor in zip(logs, factors, strict=False):
            if factor is not None:
                row[:] = factor.logs() + factor.log_scale
        return logs, numbers


def tracks_of(
    prior: Any, motion: Any, sensor: Any, zs: Any, controls: Any
) -> tuple[list[Track], tuple[int, ...]]:
    """The tracks, and the leading shape of the results: (T,) or (tracks, T)."""
    priors = list(prior) if isinstance(prior, list | tuple) else [prior]
    if not priors or not all(isinstance(p, Grid) and p.space is priors[0].space for p in priors):
        raise ValueError("prior must be a Grid, or a list of them that share one space object")
    cells = priors[0].space.size
    if not callable(sensor):
        raise ValueError("sensor must be a model to call with each row of zs, not a reading")
    symbolic = isinstance(sensor, TableSensor)
    if symbolic and not isinstance(zs, np.ndarray):
        zs = np.array(list(zs) if isinstance(zs, str) else zs, dtype=object)
    rows = zs if symbolic else arguments.floats("zs", zs)
    if not 1 <= rows.ndim <= 3 or rows.size == 0:
        raise ValueError(f"zs must have shape (T, m) or (tracks, T, m), not {rows.shape}")
    rows = rows[:, None] if rows.ndim == 1 else rows
    shape = rows.shape[:-1]
    if rows.size // rows.shape[-1] * cells > MAX_ENTRIES:
        raise ValueError(
            f"zs has {rows.size // rows.shape[-1]:,} steps of {cells:,} cells, above the"
            f" limit of {MAX_ENTRIES:,} in all; call predict and innovate step by step instead"
        )
    if symbolic:
        if rows.shape[-1] != 1:
            raise ValueError(f"zs must have shape (T,), (T, 1) or (tracks, T, 1), not {rows.shape}")
        rows = sensor.numbers(rows[..., 0])
    by_track = rows if len(shape) == 2 else rows[None]
    if len(priors) not in (1, len(by_track)):
        raise ValueError(f"prior must hold {len(by_track)} beliefs, one a track, not {len(priors)}")
    commands = _controls(motion, controls, len(by_track), shape)
    parts = zip(cycle(priors), by_track, commands, strict=False)
    return [Track(start, motion, sensor, z, u) for start, z, u in parts], shape


def _controls(
    motion: Any, controls: Any, tracks: int, shape: tuple[int, ...]
) -> list[Array | None]:
    if controls is None:
        return [None] * tracks
    if not callable(motion):
        raise ValueError("motion must be a model to call with each row of controls")
    commands = arguments.floats("controls", controls)
    if len(shape) == 2 and commands.ndim == 3 and commands.shape[:2] == shape:
        return list(commands)
    if commands.ndim in (1, 2) and len(commands) == shape[-1]:
        return [commands] * tracks
    raise ValueError(f"controls must have a row for each of {shape} steps, not {commands.shape}")
