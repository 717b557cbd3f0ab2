"""A vehicle that drives along its heading."""

import math
from typing import Any

import numpy as np

from bayesfilter._checks import arguments
from bayesfilter._kernels.unicycle import arc_jacobian, drive, pack_arc, world_noise_root
from bayesfilter.models.noisy import Noisy, with_noise
from bayesfilter.protocols import Array

# The heading error, in radians, up to which a step's noise is Gaussian around the arc's end. That
# overstates the mean travel by a quarter of its square, or 2%.
MAX_HEADING_ERROR = 0.3
# A step with more error is sampled in pieces that each have this much.
PIECE_HEADING_ERROR = 0.15
MAX_PIECES = 100


class Unicycle:
    """The state is (x, y, heading). ``unicycle(speed, turn_rate, dt)`` is a move along an arc.

    The noise is white noise on the velocities, given as the standard deviation of the error that
    it builds up in one second: `speed_noise` ahead and `slip_noise` sideways in metres,
    `turn_noise` in radians. So two short moves spread a belief as much as one long move.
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
        noise = self.speed_noise, self.slip_noise, self.turn_noise
        arc = pack_arc(speed, turn_rate, step, *noise)
        variance = self.turn_noise * self.turn_noise * step
        if variance <= MAX_HEADING_ERROR**2 or not speed:
            return Arc(arc)
        count = math.ceil(min(variance / PIECE_HEADING_ERROR**2, MAX_PIECES))
        return Arc(arc, [pack_arc(speed, turn_rate, step / count, *noise)] * count)


class Arc(Noisy):
    """x' = x + R(heading) (step + L e), for a step and a noise root L in the vehicle's frame.

    Where the heading strays far within the move, `sample` drives it in shorter `pieces`.
    """

    __slots__ = ("_packed", "_pieces")

    angles = state_angles = noise_axes = (2,)

    def __init__(self, packed: Array, pieces: list[Array] | None = None) -> None:
        self._packed = packed  # (4, 3): L, then the step
        self._pieces = pieces

    def mean(self, states: Array, /) -> Array:
        return drive(_poses(states), self._packed[3:])

    def sample(self, states: Array, rng: np.random.Generator, /) -> Array:
        poses = _poses(arguments.states(states))
        rng = arguments.generator(rng)
        for piece in self._pieces or [self._packed]:
            drive(poses, with_noise(piece[3:].repeat(len(poses), axis=0), piece[:3], rng))
        return poses

    def jacobian(self, state: Array, /) -> Array:
        return arc_jacobian(_heading(state), self._packed)

    def noise_root(self, state: Array, /) -> Array:
        return world_noise_root(_heading(state), self._packed)

    def scaled(self, factor: float) -> "Arc":
        factors = [[factor], [factor], [factor], [1.0]]
        pieces = self._pieces and [piece * factors for piece in self._pieces]
        return Arc(self._packed * factors, pieces)


def _poses(states: Array) -> Array:
    _require_size(states.shape[-1])
    return states.astype(np.float64, order="C")


def _heading(state: Array) -> float:
    _require_size(len(state))
    return float(state[2])


def _require_size(size: int) -> None:
    if size != 3:
        raise ValueError(f"Unicycle needs the state (x, y, heading), but it has size {size}")
