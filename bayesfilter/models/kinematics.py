"""Motion whose highest derivative is a random walk, exact for any time step."""

import math
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter._checks import arguments
from bayesfilter.models.linear import LinearMove

MAX_DIMENSIONS = 100
# The longest time step, in seconds. Its powers in F and Q are still finite.
MAX_STEP = 1e30


class _Integrator:
    """The continuous white noise models of Bar-Shalom, Li and Kirubarajan, section 6.2."""

    _order: ClassVar[int]

    def __init__(self, noise: ArrayLike, dimensions: int = 1, *, dt: float | None = None) -> None:
        self.dimensions = arguments.count("dimensions", dimensions, 1, MAX_DIMENSIONS)
        std = np.diag(np.sqrt(arguments.deviations("noise", noise, self.dimensions)))
        self._rates = tuple(range(self.dimensions, (self._order + 1) * self.dimensions))
        block = np.ones_like(std)

        # Over dt, each entry of F and of the root of Q is its value over 1 s times a power of dt.
        factorials = np.array([math.factorial(i) for i in range(self._order + 1)])
        row, column = np.indices((self._order + 1, self._order + 1))
        gap = (column - row).clip(0)
        depth = self._order - row
        unit_cov = 1 / (factorials[depth] * factorials[depth.T] * (depth + depth.T + 1))
        unit_matrix = np.kron(np.triu(1 / factorials[gap]), np.eye(self.dimensions))
        self._unit = np.stack([unit_matrix, np.kron(np.linalg.cholesky(unit_cov), std)])
        self._powers = np.stack([np.kron(gap, block), np.kron(depth + 0.5, block)])

        self.dt = None if dt is None else arguments.number("dt", dt, 0, MAX_STEP)
        self._latest = (0.0, self._over(0.0))

    def __call__(self, dt: ArrayLike | None = None) -> LinearMove:
        """The move over `dt` seconds."""
        step = self.dt if dt is None else dt
        if step is None:
            raise ValueError(f"dt must be given, to {type(self).__name__} or to the call")
        if not isinstance(step, float):
            step = float(arguments.vector("dt", step, 1)[0])
        latest = self._latest
        if step != latest[0]:
            latest = self._latest = (step, self._over(arguments.number("dt", step, 0, MAX_STEP)))
        return latest[1]

    def _over(self, dt: float) -> LinearMove:
        both = self._unit * dt**self._powers
        return LinearMove(both[0], both[1], None, self._rates)


class ConstantVelocity(_Integrator):
    """The state is the positions, then the velocities: (x, y, vx, vy) for two `dimensions`.

    `noise` is the variance that each velocity gains in one second (m²/s³): one value, or one per
    dimension. ``motion(dt)`` is a move; `dt` here is the time step of calls that give none.
    """

    _order = 1


class ConstantAcceleration(_Integrator):
    """As `ConstantVelocity`, with the accelerations last and `noise` (m²/s⁵) acting on them."""

    _order = 2
