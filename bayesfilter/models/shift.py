"""Moves by a number of cells, with random slip."""

import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter._checks import arguments
from bayesfilter._grid.operators import (
    CHUNK_LINKS,
    Chunk,
    Operator,
    sparse_operator,
    without_dropped,
)
from bayesfilter._grid.separable import Convolution, ConvolutionBlend
from bayesfilter._grid.taps import taps
from bayesfilter.models.tables import require_total
from bayesfilter.protocols import Array, CellMove
from bayesfilter.spaces import Floor, Space, optional_space

MAX_STEP = 1e15
_CACHED_MOVES = 16
# Steps this close to a whole number of cells are that number: the rest is rounding.
_SNAP = 1e-12
_NUMBERS = {int, float, np.float64}

Cells = tuple[float, ...]
Slips = list[tuple[Cells, float]]


class Shift:
    """x' = x + cells + slip, where `slips` maps each slip in cells to its probability.

    One dictionary applies to each axis independently. Give one for each axis to make them differ,
    or one whose keys are tuples to tie them together. Axes are in the order of the state: (x, y)
    on a `Floor`. A fraction of a cell is shared between its two neighbours, so the mean is exact.

    `space` gives `sample` its units, edges and walls; otherwise a cell is 1. Particles that were
    drawn from a grid supply their own.
    """

    def __init__(self, *slips: Mapping[Any, float], space: Space | None = None) -> None:
        self.space = optional_space(space)
        self._slips = _Slips([_checked(given) for given in slips or [{0: 1.0}]])
        self._moves: dict[Any, ShiftMove] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_moves": {}}

    def __call__(self, cells: ArrayLike | None = None) -> "ShiftMove":
        """The move by `cells`, one number for each axis. With none, only the slip."""
        key: Any = cells
        if type(key) in _NUMBERS:
            key = (key,)
        elif not (key is None or (type(key) is tuple and _NUMBERS.issuperset(map(type, key)))):
            key = tuple(arguments.vector("cells", key).tolist())
        move = self._moves.get(key)
        if move is None:
            for step in key or ():
                if not abs(step) <= MAX_STEP:
                    raise ValueError(
                        f"cells must be finite and at most {MAX_STEP:g}, but is {cells!r}"
                    )
            if len(self._moves) >= _CACHED_MOVES:
                self._moves = {}
            move = self._moves[key] = ShiftMove(self._slips, key, self.space)
        return move


class ShiftMove(CellMove):
    """A `Shift` with its command."""

    __slots__ = ("_cached", "_cells", "_slips", "_space")

    def __init__(self, slips: "_Slips", cells: Cells | None, space: Space | None) -> None:
        self._slips = slips
        self._cells = cells
        self._space = space
        self._cached: tuple[Space, Operator] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return ShiftMove, (self._slips, self._cells, self._space)

    def sample(self, states: Array, rng: np.random.Generator, /) -> Array:
        """One next state for each of states (N, d)."""
        return self.sample_kept(states, rng)[0]

    def sample_kept(self, states: Array, rng: np.random.Generator, /) -> tuple[Array, Any]:
        """As `sample`, and which of them the space does not drop; None if there is no space."""
        states = arguments.matrix("states", states)
        rng = arguments.generator(rng)
        cells, slips = self._slips.by_axis(self._cells, states.shape[1])
        draws = []
        for pairs in slips:
            options, probabilities = zip(*pairs, strict=True)
            draws.append(rng.choice(options, len(states), p=probabilities))
        steps: Array = np.hstack(draws) + cells
        if self._space is None:
            return states + steps, None
        self._space.to_cells(states)
        return self._space.confined(states, states + steps * self._space.step)

    def transition_matrix(self, space: Space, /) -> Array:
        """T (cells, cells), where T[i, j] = p(the next cell is j | the cell is i)."""
        cells, slips = self._slips.by_axis(self._cells, len(space.shape))
        joint = len(slips) < len(cells)
        steps = (
            _joint_steps(slips[0], cells)
            if joint
            else _independent_steps(list(map(_shifted, slips, cells)))
        )
        sources = space.open_cells()
        starts = np.stack(np.unravel_index(sources, space.shape), axis=1)
        matrix = np.zeros((space.size, space.size))
        for step, probability in steps:
            ends = space.reached(sources, starts + np.take(step, np.argsort(space.axes)))
            matrix[sources[ends >= 0], ends[ends >= 0]] += probability
        return matrix

    def given_space(self, space: Space) -> "ShiftMove":
        return self if self._space else ShiftMove(self._slips, self._cells, space)

    def on_cells(self, space: Space, /) -> Operator:
        cached = self._cached
        if cached is None or cached[0] is not space:
            cached = self._cached = (space, self._slips.operator(self._cells, space))
        return cached[1]


class _Slips:
    """The slips of every axis, and the operators that they make with a command."""

    def __init__(self, slips: list[Slips]) -> None:
        self._slips = slips
        self._joint = len(slips[0][0][0]) > 1
        if len(slips) > 1 and any(len(pairs[0][0]) > 1 for pairs in slips):
            raise ValueError("slips with tuples for keys cover every axis, so must come alone")
        self._whole_cells = not self._joint and all(
            s % 1 == 0 for pairs in slips for (s,), _ in pairs
        )
        self._blends: dict[Any, ConvolutionBlend] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_blends": {}}

    def by_axis(self, cells: Cells | None, d: int) -> tuple[Cells, list[Slips]]:
        """The command, and the slips that together cover `d` axes."""
        cells = (0,) * d if cells is None else cells
        slips = self._slips * d if len(self._slips) == 1 and not self._joint else self._slips
        if len(cells) != d:
            raise ValueError(f"cells must have one entry for each of {d} axes, but is {cells}")
        covered = len(slips[0][0][0]) * len(slips)
        if covered != d:
            raise ValueError(f"slips must cover {d} axes, but cover {covered}")
        return cells, slips

    def operator(self, cells: Cells | None, space: Space) -> Operator:
        if not (cells and self._whole_cells) or isinstance(space, Floor):
            return self._general(cells, space)
        # Commands between the same whole cells differ only in their weights, so share a blend.
        # Its key is the space, and then the whole command below and above on each axis.
        key: tuple[Any, ...] = space.shape, space.edges
        parts: list[float] = []
        least = 1.0
        for step in cells:
            part = step % 1.0
            rest = 1.0 - part
            if part > _SNAP and rest > _SNAP:
                key += step // 1.0, step // 1.0 + 1.0
                parts += rest, part
                least *= part if part < rest else rest
            else:
                key += (round(step),) * 2
                parts += 1.0, 0.0
        blend = self._blends.get(key) or self._blend(key, cells, space)
        return blend(parts, least)

    def _general(self, cells: Cells | None, space: Space) -> Operator:
        cells, slips = self.by_axis(cells, len(space.shape))
        if self._joint:
            return _sparse(space, _joint_steps(slips[0], cells))
        axes = list(map(_shifted, slips, cells))
        if isinstance(space, Floor):
            return _sparse(space, _independent_steps(axes))
        return Convolution.of(list(map(taps, axes, space.shape, space.shape, space.edges)))

    def _blend(self, key: tuple[Any, ...], cells: Cells, space: Space) -> ConvolutionBlend:
        slips = self.by_axis(cells, len(space.shape))[1]
        below, above = (list(map(_shifted, slips, key[i::2])) for i in (2, 3))
        if len(self._blends) >= _CACHED_MOVES**2:
            self._blends = {}
        blend = self._blends[key] = ConvolutionBlend(below, above, space.shape, space.edges)
        return blend


def _checked(slips: Mapping[Any, float]) -> Slips:
    if not isinstance(slips, Mapping) or not slips:
        raise ValueError(f"slips must be a dictionary of slip: probability, but is {slips!r}")
    offsets = arguments.floats("slips' keys", list(slips)).reshape(len(slips), -1)
    if not (offsets.size and np.abs(offsets).max() <= MAX_STEP):
        raise ValueError(f"slips' keys must be finite and at most {MAX_STEP:g}: {list(slips)}")
    probabilities = require_total(
        "slips (the motion kernel)", arguments.vector("slips", list(slips.values()), len(slips))
    )
    return list(zip(map(tuple, offsets.tolist()), probabilities.tolist(), strict=True))


def _split(step: float) -> list[tuple[int, float]]:
    """The whole steps on either side, with the probabilities that have this mean."""
    below = math.floor(step)
    fraction = step - below
    if _SNAP < fraction < 1 - _SNAP:
        return [(below, 1 - fraction), (below + 1, fraction)]
    return [(round(step), 1.0)]


def _shifted(slips: Slips, step: float) -> list[tuple[int, float]]:
    """The whole steps along one axis, with their probabilities."""
    return [
        (to, probability * part)
        for (slip,), probability in slips
        for to, part in _split(step + slip)
    ]


def _independent_steps(
    axes: list[list[tuple[int, float]]],
) -> Iterator[tuple[tuple[int, ...], float]]:
    """Every combination of one whole step on each axis, with its probability."""
    for choice in product(*axes):
        offsets, probabilities = zip(*choice, strict=True)
        yield offsets, math.prod(probabilities)


def _joint_steps(slips: Slips, cells: Cells) -> Iterator[tuple[tuple[int, ...], float]]:
    """The whole steps and their probabilities, for slips that tie the axes together."""
    for slip, probability in slips:
        for offsets, part in _independent_steps(
            [_split(a + b) for a, b in zip(cells, slip, strict=True)]
        ):
            yield offsets, probability * part


def _sparse(space: Space, moves: Iterator[tuple[tuple[int, ...], float]]) -> Operator:
    """The operator in which every cell makes each of these steps, in the order of the state."""
    merged: dict[tuple[int, ...], float] = {}
    for step, probability in moves:
        if probability > 0:
            merged[step] = merged.get(step, 0.0) + probability
    steps = np.array(list(merged), np.int64)[:, np.argsort(space.axes)]
    probabilities = np.array(list(merged.values()))
    batch = max(1, CHUNK_LINKS // len(merged))

    def chunks() -> Iterator[Chunk]:
        every = space.open_cells()
        for cells in np.split(every, range(batch, len(every), batch)):
            starts = np.stack(np.unravel_index(cells, space.shape), axis=1)
            goals = (steps[:, None] + starts).reshape(-1, starts.shape[1])
            sources = np.tile(cells, len(steps))
            yield without_dropped(
                sources, space.reached(sources, goals), probabilities.repeat(len(cells))
            )

    return sparse_operator(chunks, space.size, space.size, space.lossless)
