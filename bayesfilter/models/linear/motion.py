"""Linear motion with Gaussian noise."""

import copy
from collections.abc import Hashable

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter._checks import arguments, labelled
from bayesfilter._checks.axes import velocities
from bayesfilter._kernels.kalman.packing import (
    LINEAR,
    OFFSET,
    UNEQUAL_ROWS,
    add_to_offset,
    pack_model,
)
from bayesfilter.models.linear.vectors import affine, as_bytes, step_matrix, step_root
from bayesfilter.models.noisy import Noisy
from bayesfilter.protocols import Array, PackedMove

_new = object.__new__


class LinearMove(Noisy, PackedMove):
    """x' = matrix x + offset + root w, for standard normal w, from arrays that are not checked.

    `rates` lists the components that are velocities or accelerations, and so cannot be angles.
    """

    __slots__ = ("_matrix", "_offset", "_root")

    def __init__(
        self,
        matrix: Array,
        root: Array,
        offset: Array | None = None,
        rates: tuple[int, ...] = (),
        state_labels: tuple[Hashable, ...] = (),
    ) -> None:
        self.size = len(matrix)
        self.rates = rates
        self.state_labels = state_labels
        self.unchecked_size = -1 if state_labels else self.size
        self._matrix = np.array(matrix, np.float64)
        self._root = np.array(root, np.float64)
        offset = np.zeros(self.size) if offset is None else np.array(offset, np.float64)
        self._offset: Array | None = offset
        self.if_packed = None
        if self._matrix.shape != (self.size, self.size):
            raise ValueError(f"matrix must be square, but has shape {self._matrix.shape}")
        if not len(offset) == len(self._root) == self.size:
            raise ValueError(UNEQUAL_ROWS)

    @property
    def packed_move(self) -> Array:
        if self.if_packed is None:
            self.if_packed = pack_model(LINEAR, self.offset, self._matrix, self._root)
        return self.if_packed

    @property
    def offset(self) -> Array:
        """(n,). A move from `with_control` has it only in packed form."""
        return self.packed_move[OFFSET, : self.size] if self._offset is None else self._offset

    @property
    def arrays(self) -> tuple[Array, ...]:
        return self.offset, self._matrix, self._root

    def with_control(self, control: Array, u: bytes) -> "LinearMove":
        """The same move with control u added to its offset. u is the bytes of its floats."""
        move = _new(LinearMove)
        move.size = self.size
        move._matrix = self._matrix
        move._root = self._root
        move._offset = None
        packed = self.if_packed
        packed = move.if_packed = (self.packed_move if packed is None else packed).copy()
        move.rates = self.rates
        move.state_labels = self.state_labels
        move.unchecked_size = self.unchecked_size
        if not add_to_offset(packed, control, u):
            raise ValueError(f"u must be finite, but is {np.frombuffer(u)}")
        return move

    def scaled(self, factor: float) -> "LinearMove":
        return LinearMove(
            self._matrix, factor * self._root, self.offset, self.rates, self.state_labels
        )

    def mean(self, states: Array, /) -> Array:
        if states.shape[-1] != self.size:
            raise ValueError(
                f"move has F of shape {self._matrix.shape},"
                f" but the state has shape {states.shape[-1:]}"
            )
        return affine(states, self._matrix, self.offset)

    def jacobian(self, state: Array, /) -> Array:
        return self._matrix.copy()

    def noise_root(self, state: Array, /) -> Array:
        return self._root.copy()


class LinearMotion:
    """x' = F x + control u + offset + noise of covariance `cov`. ``motion(u)`` is a move.

    F and `cov` are (n, n), `control` is (n, c) and `offset` is (n,). A scalar or a flat list for
    `cov` is its diagonal.
    """

    __slots__ = ("_control", "_index", "_move", "input_index")

    def __init__(
        self,
        F: ArrayLike,
        cov: ArrayLike,
        control: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> None:
        index = labelled.index_of(F)
        F = labelled.aligned("F", F, index, axes=[-1])
        offset = labelled.aligned("offset", offset, index)
        control = labelled.aligned("control", control, index)
        n = len(step_matrix("F", F))
        matrix = arguments.matrix("F", F, n, n)
        self._move = LinearMove(
            matrix,
            step_root(cov, n, index),
            None if offset is None else arguments.vector("offset", offset, n),
            velocities(matrix),
            labelled.names_of(index),
        )
        self._index = index
        self.input_index = labelled.index_of(control, -1)
        self._control = None
        if control is not None:
            given = arguments.floats("control", control)
            column = given.shape == (n,)
            self._control = arguments.matrix("control", given[:, None] if column else given, n)

    def __call__(self, u: ArrayLike | None = None) -> LinearMove:
        """The move for the control input `u` (c,). With none, u is zero."""
        if u is None:
            return self._move
        control = self._require_control("u")
        if self.input_index is not None:
            u = labelled.aligned("u", u, self.input_index)
        return self._move.with_control(control, as_bytes("u", u, control.shape[1]))

    def control_offsets(self, controls: Array) -> Array:
        """control u for each of controls (..., c), as (..., n)."""
        control = self._require_control("controls")
        if controls.shape[-1] != control.shape[1] or not np.isfinite(controls).all():
            raise ValueError(
                f"controls must be finite, with {control.shape[1]} for each step,"
                f" and have shape {controls.shape}"
            )
        return controls @ control.T

    def with_cov(self, cov: ArrayLike) -> "LinearMotion":
        """The same model with other noise."""
        move = self._move
        root = step_root(cov, move.size, self._index)
        motion = copy.copy(self)
        motion._move = LinearMove(move._matrix, root, move.offset, move.rates, move.state_labels)
        return motion

    def _require_control(self, name: str) -> Array:
        if self._control is None:
            raise ValueError(f"{name} cannot be used: this LinearMotion has no `control` matrix")
        return self._control
