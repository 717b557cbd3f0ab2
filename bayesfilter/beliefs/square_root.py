"""How a `Gaussian` is stored, and the calls into the Kalman kernels that step it.

The mean and a square root of the covariance are packed into one bytearray, as `packing` describes.
A call into compiled code costs as much as the arithmetic of a small step, so a linear predict is
deferred, and runs in one call with the innovate after it. Only this module knows of either.
"""

from collections.abc import Hashable, Iterable
from typing import Any, TypeVar

import numpy as np

from bayesfilter._checks.axes import PROBES, require_no_rates
from bayesfilter._kernels.kalman import single
from bayesfilter._kernels.kalman.packing import (
    ANGLES,
    BODY,
    EVIDENCE,
    NIS,
    NO_MODEL,
    SCORES,
    pack_belief,
    padded,
)
from bayesfilter.protocols import Array

Stored = TypeVar("Stored", bound="SquareRootForm")
# These are looked up once, since each lookup is a hundredth of a small step.
_new: Any = object.__new__
_empty = np.empty


class Layout:
    """What the components of the state are. Successive beliefs share one of these."""

    __slots__ = (
        "angles",
        "is_curved",
        "labels",
        "mean_bytes",
        "new_arguments",
        "probes",
        "rates",
        "root_view",
        "size",
    )

    def __init__(
        self,
        kind: type,
        size: int,
        angles: Iterable[int],
        labels: tuple[Hashable, ...],
        rates: tuple[int, ...] = (),
        probes: int = PROBES,
        is_curved: bool = False,
    ) -> None:
        self.size = size
        self.angles = tuple(sorted(angles))
        self.labels = labels
        self.rates = rates  # the velocities and accelerations
        self.probes = probes  # how many more nonlinear moves to search for velocities
        # Whether the Gaussian only has the moments of the true belief, such as a ring.
        self.is_curved = is_curved
        require_no_rates(self.angles, rates)
        # `_new(*new_arguments)` takes two thirds of the time of `_new(type(belief))`.
        self.new_arguments = (kind,)
        row = 8 * padded(size)
        start = (BODY + size) * row
        self.mean_bytes = slice(start, start + 8 * size)
        self.root_view = BODY * row, (row, 8)  # the offset and the strides, in bytes


class SquareRootForm:
    """N(mean, U'U), for a square root U (n, n) of the covariance."""

    __slots__ = ("_before_move", "_layout", "_mean_copy", "_move", "_state")
    # The packed belief, or None while a predict is deferred.
    _state: bytearray | None
    # The packed belief and move of a deferred predict. They are unset otherwise.
    _before_move: bytearray
    _move: Array
    # A copy of the mean that the kernel made in passing. The first caller of `mean` takes it.
    _mean_copy: Array | None

    def __init__(
        self, mean: Array, root: Array, angles: tuple[int, ...], labels: tuple[Hashable, ...]
    ) -> None:
        """N(mean, root root')."""
        self._layout = Layout(type(self), len(mean), angles, labels)
        self._state = pack_belief(mean, root, angles)
        self._mean_copy = None

    @property
    def mean(self) -> Array:
        """(n,), with angles in (-pi, pi]."""
        mean = self._mean_copy
        if mean is not None:
            self._mean_copy = None
            return mean
        if self._state is None:
            return _run_deferred(self)[1]
        return np.frombuffer(self._state[self._layout.mean_bytes])

    @property
    def cov(self) -> Array:
        """(n, n), symmetric and positive semidefinite."""
        root = root_of(self)
        cov: Array = root.T.dot(root)
        return cov

    @property
    def log_evidence(self) -> float:
        """log p(every reading so far); 0.0 for a prior. Exact where the models are linear."""
        return float(rows_of(self)[SCORES, EVIDENCE])

    @property
    def angles(self) -> tuple[int, ...]:
        """The components that are angles."""
        return self._layout.angles

    def __reduce__(self) -> tuple[Any, ...]:
        return _holding, (state_of(self), self._layout)


def predicted(belief: Stored, move: Array) -> Stored:
    """The belief after a packed move. The work is deferred until its result is needed."""
    layout = belief._layout
    new: Stored = _new(*layout.new_arguments)
    new._layout = layout
    new._before_move = belief._state or _run_deferred(belief)[0]
    new._move = move
    new._state = new._mean_copy = None
    return new


def innovated(belief: Stored, sensor: Array, z: bytes) -> Stored:
    """The belief given a packed sensor, and the bytes of the floats that it measured."""
    layout = belief._layout
    if belief._state is None:
        state = belief._before_move.copy()
        move = belief._move
    else:
        state = belief._state.copy()
        move = NO_MODEL
    mean = _empty(layout.size)
    if status := single.advance(state, mean, move, sensor, z, None):
        single.finish(status, state, mean, move, sensor, z)
    new: Stored = _new(*layout.new_arguments)
    new._layout = layout
    new._state = state
    new._mean_copy = mean
    return new


def evaluated(belief: Stored) -> Stored:
    """The same belief with nothing deferred, so that a move that overflows raises now."""
    state_of(belief)
    return belief


def layout_of(belief: SquareRootForm) -> Layout:
    return belief._layout


def state_of(belief: SquareRootForm) -> bytearray:
    """The packed belief, which must not be changed."""
    return belief._state or _run_deferred(belief)[0]


def rows_of(belief: SquareRootForm) -> Array:
    """A view of the packed belief as rows of floats."""
    return np.frombuffer(state_of(belief)).reshape(BODY + belief._layout.size + 1, -1)


def root_of(belief: SquareRootForm) -> Array:
    """A view of U (n, n)."""
    layout = belief._layout
    return np.ndarray((layout.size, layout.size), float, state_of(belief), *layout.root_view)


def last_nis(belief: SquareRootForm) -> float:
    """The normalized innovation squared of the reading that gave this belief."""
    return float(rows_of(belief)[SCORES, NIS])


def copied(belief: Stored) -> Stored:
    """An equal belief, whose packed state may be changed until it is shared."""
    new: Stored = _holding(state_of(belief).copy(), belief._layout)
    return new


def with_evidence(belief: Stored, log_evidence: float) -> Stored:
    new = copied(belief)
    rows_of(new)[SCORES, EVIDENCE] = log_evidence
    return new


def with_layout(belief: Stored, angles: tuple[int, ...] = (), **changes: Any) -> Stored:
    """The belief with these angles besides its own, and with `changes` to its `Layout`."""
    old = belief._layout
    fields: dict[str, Any] = {
        "labels": old.labels,
        "rates": old.rates,
        "probes": old.probes,
        "is_curved": old.is_curved,
    } | changes
    layout = Layout(type(belief), old.size, {*old.angles, *angles}, **fields)
    new: Stored = _holding(state_of(belief).copy(), layout)
    for axis in angles:
        rows_of(new)[ANGLES, axis] = 1.0
    return new


def _run_deferred(belief: SquareRootForm) -> tuple[bytearray, Array]:
    """Compute the deferred predict, and its mean. Threads that race here get the same result."""
    state = belief._before_move.copy()
    mean = _empty(belief._layout.size)
    if status := single.advance(state, mean, belief._move, NO_MODEL, b"", None):
        single.finish(status, state, mean, belief._move, NO_MODEL, b"")
    belief._state = state
    return state, mean


def _holding(state: bytearray, layout: Layout) -> Any:
    new = _new(*layout.new_arguments)
    new._layout = layout
    new._state = state
    new._mean_copy = None
    return new
