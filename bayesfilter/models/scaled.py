"""Any model with Gaussian noise, with the deviation of that noise multiplied by a factor."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bayesfilter._checks import arguments
from bayesfilter._checks.roles import is_reading
from bayesfilter._math.angles import wrapped
from bayesfilter.models.noisy import Measured, Noisy
from bayesfilter.protocols import Array, HasNoiseAxes, Pointwise, Scalable, offers


@dataclass(frozen=True)
class ScaledModel:
    """Called as `model` is. A `Scalable` move scales itself, which is quicker."""

    model: Any
    factor: float

    def __call__(self, *data: Any, **named: Any) -> Any:
        given = self.model(*data, **named)
        if offers(given, Scalable):
            return given.scaled(self.factor)
        return (_ScaledReading if is_reading(given) else _Scaled)(given, self.factor)

    def sample(self, states: Array, rng: np.random.Generator, /) -> Array:
        """For a sensor: one reading for each of states (N, n)."""
        drawn: Array = self(self.model.sample(states, rng)[0]).sample(states, rng)
        return drawn


def _scaled_tangent(
    given: Pointwise, factor: float, state: Array
) -> tuple[Array, Array | None, Array]:
    value, jacobian, noise = given.tangent_at(state)
    return value, jacobian, factor * noise


class _Scaled(Noisy):
    def __init__(self, given: Any, factor: float) -> None:
        self._given = given
        self._factor = factor
        self.angles = given.angles
        self.state_angles = given.state_angles
        self.noise_axes = given.noise_axes if offers(given, HasNoiseAxes) else None
        if offers(given, Pointwise):
            self.tangent_at = partial(_scaled_tangent, given, factor)

    def mean(self, states: Array, /) -> Array:
        return self._given.mean(states)  # type: ignore[no-any-return]

    def jacobian(self, state: Array, /) -> Array:
        return self._given.jacobian(state)  # type: ignore[no-any-return]

    def noise_root(self, state: Array, /) -> Array:
        return self._factor * self._given.noise_root(state)  # type: ignore[no-any-return]

    def sample(self, states: Array, rng: np.random.Generator, /) -> Array:
        if self.noise_axes == ():
            return super().sample(states, rng)
        states = arguments.states(states)
        roots = np.array([self.noise_root(state) for state in states])
        normals = arguments.generator(rng).standard_normal((len(roots), roots.shape[2], 1))
        return wrapped(self.mean(states) + (roots @ normals)[..., 0], self.angles)


class _ScaledReading(_Scaled, Measured):
    def __init__(self, given: Any, factor: float) -> None:
        super().__init__(given, factor)
        self.value = given.value

    def log_likelihood(self, states: Array, /) -> Array:
        if self.noise_axes == ():
            return super().log_likelihood(states)
        each = arguments.states(states)[:, None]
        return np.concatenate([Measured.log_likelihood(self, state) for state in each])
