"""A vehicle that drives along its heading."""

import math
from typing import Any

import numpy as np

from bayesfilter._checks import arguments
from bayesfilter._kernels.unicycle import drive, linearize_arc, pack_arc
from bayesfilter.models.noisy import Noisy, with_noise
from bayesfilter.protocols import Array

# The heading error, in radians, up to which a step's noise is taken to first order. A step with
# more gets its exact mean and covariance.
MAX_HEADING_ERROR = 0.3
# Such a step is also cut into pieces with this much error, by beliefs that can hold its curl.
PIECE_HEADING_ERROR = 0.15
MAX_PIECES = 100


class Unicycle:
    """The state is (x, y, heading). ``unicycle(speed, turn_rate, dt)`` is a move along an arc.

    The noise is white noise on the velocities, given as the standard deviation of the error that
    it builds up in one second: `speed_noise` ahead and `slip_noise` sideways in metres,
    `turn_noise` in radians. So two short moves spread the state as much as one long move.
    `dt`, in seconds, is the time step of calls that give none.
    """

    def __init__(
        self,
        speed_noise: float,
        turn_noise: float,
        slip_noise: float = 0.0,
        *,
        dt: float | None = None,
    ) -> None:
        self.speed_noise = arguments.number("speed_noise", speed_noise, low=0)
        self.turn_noise = arguments.number("turn_noise", turn_noise, low=0)
        self.slip_noise = arguments.number("slip_noise", slip_noise, low=0)
        self.dt = None if dt is None else arguments.number("dt", dt, low=0)

    def __call__(self, *u: Any, dt: float | None = None) -> "Arc":
        """Takes speed, turn_rate and optionally dt, one by one or as a vector."""
        plain = len(u) == 1 and type(u[0]) is np.ndarray
        given: list[Any] = arguments.floats("u", u[0] if plain else u).ravel().tolist()
        if len(given) == 2:
            given.append(self.dt if dt is None else dt)
        elif len(given) != 3 or dt is not None:
            raise ValueError(f"u must be (speed, turn_rate) or (speed, turn_rate, dt), not {u}")
        speed = arguments.number("speed", given[0])
        turn_rate = arguments.number("turn_rate", given[1])
        step = arguments.number("dt", given[2], low=0)
        return Arc(speed, turn_rate, step, (self.speed_noise, self.slip_noise, self.turn_noise))


class Arc(Noisy):
    """x' = x + R(heading) (step + L e), for a step and a noise root L in the vehicle's frame.

    `noise` is ahead, sideways and in heading. With `exact`, even a short step has exact moments.
    """

    __slots__ = ("_curls", "_dt", "_noise", "_packed", "_speed", "_turn_rate")

    angles = state_angles = noise_axes = (2,)

    def __init__(
        self,
        speed: float,
        turn_rate: float,
        dt: float,
        noise: tuple[float, float, float],
        exact: bool = False,
    ) -> None:
        self._speed = speed
        self._turn_rate = turn_rate
        self._dt = dt
        self._noise = noise
        self._curls = noise[2] * noise[2] * dt > MAX_HEADING_ERROR**2
        pack = _exact_moments if exact or self._curls else pack_arc
        self._packed = pack(speed, turn_rate, dt, *noise)

    def divided(self, shortest: float, /) -> tuple["Arc", int]:
        """A piece that is nearly Gaussian, and how many of it make up this move."""
        if not (self._curls and self._speed):
            return self, 1
        wanted = self._noise[2] * self._noise[2] * self._dt / PIECE_HEADING_ERROR**2
        allowed = abs(self._speed) * self._dt / shortest if shortest else math.inf
        count = max(math.ceil(min(wanted, allowed, MAX_PIECES)), 1)
        return Arc(self._speed, self._turn_rate, self._dt / count, self._noise, exact=True), count

    def mean(self, states: Array, /) -> Array:
        poses = _poses(states)
        drive(poses, self._packed[3:])
        return poses

    def sample(self, states: Array, rng: np.random.Generator, /) -> Array:
        poses = _poses(arguments.states(states))
        rng = arguments.generator(rng)
        piece, count = self.divided(0.0)
        steps = piece._packed[3:].repeat(len(poses), axis=0)
        for _ in range(count):
            drive(poses, with_noise(steps, piece._packed[:3], rng))
        return poses

    def jacobian(self, state: Array, /) -> Array:
        return self._linearized(state)[0]

    def noise_root(self, state: Array, /) -> Array:
        return self._linearized(state)[1]

    def tangent_at(self, state: Array, /) -> tuple[Array, Array, Array]:
        jacobian, root = self._linearized(state)
        end = state.copy()
        drive(end[None], self._packed[3:])
        return end, jacobian, root

    def _linearized(self, state: Array) -> tuple[Array, Array]:
        """The Jacobian and the noise root."""
        _require_size(len(state))
        jacobian, root = np.empty((3, 3)), np.empty((3, 3))
        linearize_arc(float(state[2]), self._packed, jacobian, root)
        return jacobian, root

    def scaled(self, factor: float) -> "Arc":
        ahead, slip, turn = (factor * each for each in self._noise)
        return Arc(self._speed, self._turn_rate, self._dt, (ahead, slip, turn))


def _exact_moments(
    speed: float, rate: float, dt: float, ahead: float, slip: float, turn: float
) -> Array:
    """As `pack_arc`, with the exact mean and covariance of a heading that is a random walk.

    The end point is the complex number z. Its moments are integrals of the expected direction,
    exp(once t), and of the expected square of that direction, exp(twice t), for t from 0 to 1.
    """
    length = speed * dt
    heading_variance = turn * turn * dt
    once = complex(-heading_variance / 2, rate * dt)
    twice = complex(-2 * heading_variance, 2 * rate * dt)
    with np.errstate(all="ignore"):
        mean = length * _integral(once, 0)
        # E |z|², E z², and the covariance of z with the heading.
        norm = 2 * length * length * _integral(once, 0, 0).real
        norm += (ahead * ahead + slip * slip) * dt
        square = 2 * length * length * _integral(twice, once, 0)
        square += (ahead * ahead - slip * slip) * dt * _integral(twice, 0)
        linked = 1j * length * heading_variance * _integral(once, once, 0)
        step = np.array([mean.real, mean.imag, rate * dt])
        cov = np.array(
            [
                [(norm + square.real) / 2, square.imag / 2, linked.real],
                [square.imag / 2, (norm - square.real) / 2, linked.imag],
                [linked.real, linked.imag, heading_variance],
            ]
        )
        cov[:2, :2] -= np.outer(step[:2], step[:2])
    if not np.isfinite(cov).all():
        raise ValueError(f"a move of {dt:g} s at a speed of {speed:g} overflows")
    variances, axes = np.linalg.eigh(cov)
    return np.vstack([axes * np.sqrt(variances.clip(0)), step])


def _integral(*rates: complex) -> complex:
    """The integral of exp(sum of rates[i] t[i]) over times t that sum to one (Van Loan, 1978)."""
    from scipy.linalg import expm

    return complex(expm(np.diag(rates) + np.eye(len(rates), k=1))[0, -1])


def _poses(states: Array) -> Array:
    _require_size(states.shape[-1])
    return states.astype(np.float64, order="C")


def _require_size(size: int) -> None:
    if size != 3:
        raise ValueError(f"Unicycle needs the state (x, y, heading), but it has size {size}")
