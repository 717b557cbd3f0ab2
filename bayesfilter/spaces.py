"""The sets of cells that a `Grid` spreads its probability over."""

import copy
import math
from collections.abc import Hashable, Iterable
from functools import cached_property
from numbers import Real
from operator import length_hint, sub
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesfilter._checks import arguments
from bayesfilter._checks.axes import axis_list, require_axes
from bayesfilter._kernels.grid.edges import CLAMP, DROP, EDGES, WALLS, WRAP
from bayesfilter._kernels.grid.landing import land, walk
from bayesfilter._math.angles import wrap
from bayesfilter.protocols import Array, HasGaussianNoise, offers

MAX_CELLS = 50_000_000


class Space:
    """Evenly spaced cells. Arrays over them have `shape`; their centres are `states`.

    Component i of a state runs along array axis `axes[i]`, from `low[i]` in steps of `step[i]`.
    It repeats after `periods[i]`, which is 0 where it does not wrap.
    """

    # The components that a model has shown to be angles, on axes that were not told to wrap.
    adopted: tuple[int, ...] = ()
    # The components that neither wrap nor are adopted, but span one turn and so may be angles.
    unmarked_turns: tuple[int, ...] = ()

    def __init__(
        self,
        shape: tuple[int, ...],
        low: ArrayLike,
        step: ArrayLike,
        edges: tuple[int, ...],
        axes: tuple[int, ...] | None = None,
    ) -> None:
        self.shape = shape
        self.size = math.prod(shape)
        if self.size > MAX_CELLS:
            raise ValueError(f"cells must number at most {MAX_CELLS:,}, but are {self.size:,}")
        self.low = np.array(low, dtype=np.float64)
        self.step = np.array(step, dtype=np.float64)
        self.edges = edges
        self.axes = axes or tuple(range(len(shape)))
        self.periods = self.step * [shape[axis] * (edges[axis] == WRAP) for axis in self.axes]
        # A cache of the last Gaussian moves' operators, since a loop tends to repeat its moves.
        self.recent_moves: tuple[Any, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if name != "states"}
        return {**kept, "recent_moves": ()}

    def same_as(self, other: "Space") -> bool:
        """Whether the two were built alike."""
        if other is self or type(other) is not type(self):
            return other is self
        return all(
            getattr(self, name, None) == getattr(other, name, None)
            for name in ("shape", "edges", "names", "wall")
        ) and all(
            np.array_equal(getattr(self, name, 0), getattr(other, name, 0))
            for name in ("low", "step", "free")
        )

    def centres(self, component: int = 0) -> Array:
        """The values that one component of the state takes."""
        component = arguments.count("component", component, 0, len(self.axes) - 1)
        cells = np.arange(self.shape[self.axes[component]])
        centres: Array = self.low[component] + self.step[component] * cells
        return centres

    @cached_property
    def states(self) -> Array:
        """The centre of every cell, as (cells, d), in C order of `shape`."""
        states = np.empty((*self.shape, len(self.axes)))
        for component, axis in enumerate(self.axes):
            np.moveaxis(states[..., component], axis, -1)[...] = self.centres(component)
        states.flags.writeable = False
        return states.reshape(self.size, -1)

    @cached_property
    def angles(self) -> tuple[int, ...]:
        """The components that are angles in radians."""
        turns = np.flatnonzero(np.isclose(self.periods, math.tau, rtol=1e-6)).tolist()
        return tuple(sorted({*turns, *self.adopted}))

    def with_angles(self, components: tuple[int, ...]) -> "Space":
        """The same cells, given that these components are angles. Only a `Box` has use for that."""
        return self

    @property
    def closed(self) -> "Space":
        """The space that moves are made on, in which adopted angles of a full turn wrap."""
        return self

    def facing(self, states: Array, angles: tuple[int, ...]) -> Array:
        """Add whole turns to the angles of states (N, d), in place, to bring them into range."""
        for angle in angles:
            if angle in self.adopted or not self.periods[angle]:
                middle = self.centres(angle).mean()
                states[:, angle] = middle + wrap(states[:, angle] - middle)
            elif angle not in self.angles:
                raise ValueError(
                    f"component {angle} is an angle, but {self} repeats it after"
                    f" {self.periods[angle]:.6g}; leave out the last cell, so that high is one cell"
                    " short of low + 2 pi"
                )
        return states

    @cached_property
    def loops(self) -> tuple[tuple[int, float, float], ...]:
        """The component, middle and period of each axis that wraps and is not an angle."""
        return tuple(
            (axis, float(self.centres(axis).mean()), period)
            for axis, period in enumerate(self.periods.tolist())
            if period and axis not in self.angles
        )

    def to_cells(self, states: Array) -> Array:
        """States (N, d) as fractional array indices (N, d)."""
        if states.ndim != 2 or states.shape[1] != len(self.axes):
            raise ValueError(
                f"states must have shape (N, {len(self.axes)}) on {self}, not {states.shape}"
            )
        # By component, as numpy is several times slower along short rows.
        cells: Array = np.subtract(states.T, self.low[:, None], order="C") / self.step[:, None]
        return cells[np.argsort(self.axes)].T

    def to_states(self, flat: ArrayLike) -> Array:
        """The centres (..., d) of the cells with these flat indices."""
        cells = np.stack(np.unravel_index(np.asarray(flat), self.shape), axis=-1)
        states: Array = self.low + self.step * cells[..., self.axes]
        return states

    def index(self, states: ArrayLike) -> NDArray[np.intp]:
        """The flat index of the nearest cell to each of states (N, d)."""
        states = self.facing(arguments.matrix("states", states), self.adopted)
        cells = np.floor(self.to_cells(states) + 0.5).astype(np.intp)
        modes: Any = tuple("wrap" if edge == WRAP else "clip" for edge in self.edges)
        return np.asarray(np.ravel_multi_index(tuple(cells.T), self.shape, mode=modes))

    @property
    def lossless(self) -> bool:
        """Whether every move keeps all of the mass."""
        return DROP not in self.edges

    def open_cells(self) -> NDArray[np.int32]:
        """The flat indices of the cells that can hold mass."""
        return np.arange(self.size, dtype=np.int32)

    def reached(self, sources: NDArray[np.int32], goals: NDArray[np.int64]) -> NDArray[np.int32]:
        """The flat cell where each move from a flat cell towards goals (N, d) ends, or -1."""
        return land(np.ascontiguousarray(goals), np.array(self.shape), np.array(self.edges))

    def confined(self, states: Array, goals: Array) -> tuple[Array, NDArray[np.bool_]]:
        """Where moves from states (N, d) towards goals (N, d) end, and which are not dropped."""
        ends = self.facing(goals.copy(), self.adopted)
        kept = np.ones(len(ends), np.bool_)
        for component, axis in enumerate(self.axes):
            values = ends[:, component]
            step = self.step[component]
            low = self.low[component]
            high = low + step * (self.shape[axis] - 1)
            if self.edges[axis] == WRAP:
                values[:] = low + (values - low) % self.periods[component]
            elif self.closed.edges[axis] == CLAMP:
                values[:] = values.clip(low, high)
            elif self.closed.edges[axis] == DROP:
                kept &= (low - step / 2 <= values) & (values < high + step / 2)
        return ends, kept


class Labels(Space):
    """Named hypotheses. The state of each is its position in `names`."""

    def __init__(self, names: Iterable[Hashable]) -> None:
        self.positions = positions_of("names", names)
        self.names = tuple(self.positions)
        super().__init__((len(self.names),), [0.0], [1.0], (CLAMP,))

    @cached_property
    def has_other_numbers(self) -> bool:
        """Whether the labels are numbers other than their positions 0, 1, 2 and so on."""
        numbers = all(isinstance(name, Real) for name in self.names)
        return numbers and self.names != tuple(range(self.size))

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, self.names[:12]))
        return f"Labels([{shown}{', ...' if self.size > 12 else ''}])"


class Ring(Space):
    """A loop of `length`, by default one unit a cell. Cell i is centred on i * length / cells."""

    def __init__(self, cells: int, length: float | None = None) -> None:
        cells = arguments.count("cells", cells, 1, MAX_CELLS)
        self.length = arguments.positive("length", cells if length is None else length)
        super().__init__((cells,), [0.0], [self.length / cells], (WRAP,))

    def __repr__(self) -> str:
        return f"Ring({self.size}, length={self.length:g})"


class Box(Space):
    """A box whose first and last cell centres are `low` and `high`, as in `np.linspace`.

    Mass that would leave stays in the edge cell (`edge="clamp"`) or is conditioned away, which
    lowers the evidence (`edge="drop"`). On the axes in `wrap`, the first cell follows the last.
    """

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        cells: int | Iterable[int],
        edge: str = "clamp",
        wrap: int | Iterable[int] = (),
    ) -> None:
        low = arguments.vector("low", low)
        self.high = arguments.vector("high", high, len(low))
        counts = list(cells) if np.iterable(cells) else [cells] * len(low)
        shape = tuple(arguments.count("cells", count, 1, MAX_CELLS) for count in counts)
        if len(shape) != len(low):
            raise ValueError(f"cells must have {len(low)} entries, like low, but is {cells}")
        gaps = np.array(shape) - 1
        arguments.number("high - low", max(map(sub, self.high.tolist(), low.tolist())))
        if not np.where(gaps > 0, low < self.high, low == self.high).all():
            raise ValueError(
                "high must be above low, or equal to it on an axis of one cell,"
                f" but low is {low}, high is {self.high} and cells is {shape}"
            )
        self.wrap = axis_list("wrap", wrap)
        require_axes("wrap", self.wrap, len(low))
        self.edge = edge
        rule = _choice("edge", edge, EDGES)
        edges = tuple(WRAP if axis in self.wrap else rule for axis in range(len(low)))
        super().__init__(shape, low, np.where(gaps, (self.high - low) / gaps.clip(1), 1.0), edges)
        self.unmarked_turns = tuple(
            axis
            for axis, size in enumerate(shape)
            if edges[axis] != WRAP and size > 2 and 0 <= size - self._cells_per_turn(axis) <= 1
        )
        self._with_angles: dict[tuple[int, ...], Space] = {}

    def with_angles(self, components: tuple[int, ...]) -> Space:
        new = tuple(
            axis
            for axis, edge in enumerate(self.edges)
            if axis in components and edge != WRAP and axis not in self.adopted
        )
        if not new:
            return self
        if new not in self._with_angles:
            box = copy.copy(self)
            for cached in "angles", "loops", "closed":
                vars(box).pop(cached, None)
            box._with_angles = {}
            box.adopted = tuple(sorted(self.adopted + new))
            box.unmarked_turns = tuple(axis for axis in self.unmarked_turns if axis not in new)
            box.periods = self.periods.copy()
            for axis in new:
                # Within half a turn, the short way between two cells never leaves the box.
                if self.high[axis] - self.low[axis] > math.pi:
                    box.periods[axis] = self.step[axis] * self._cells_per_turn(axis)
            self._with_angles[new] = box
        return self._with_angles[new]

    @cached_property
    def closed(self) -> Space:
        shape = list(self.shape)
        edges = list(self.edges)
        for axis in self.adopted:
            if self.periods[axis] and shape[axis] >= self._cells_per_turn(axis):
                shape[axis] = int(self._cells_per_turn(axis))
                edges[axis] = WRAP
        if tuple(edges) == self.edges:
            return self
        space = Space(tuple(shape), self.low, self.step, tuple(edges))
        space.adopted = self.adopted
        return space

    def _cells_per_turn(self, axis: int) -> float:
        return max(round(math.tau / float(self.step[axis]), 0), 1.0)

    def __repr__(self) -> str:
        wrap = f", wrap={self.wrap}" if self.wrap else ""
        bounds = f"{self.low.tolist()}, {self.high.tolist()}"
        return f"Box({bounds}, cells={list(self.shape)}, edge={self.edge!r}{wrap})"


class Floor(Space):
    """Square tiles, of which only those true in `free` [row, column] can hold the robot.

    States are (x, y): x runs along a row and y up the rows, from `origin`, the outer corner of
    tile [0, 0]. Moves go in a straight line. One that meets a wall or the border ends on the last
    free tile (`wall="stop"`), does not happen (`"stay"`) or is conditioned away (`"drop"`).
    """

    def __init__(
        self, free: ArrayLike, cell: float = 1.0, origin: ArrayLike = (0.0, 0.0), wall: str = "stop"
    ) -> None:
        mask = free if isinstance(free, np.ndarray) else arguments.floats("free", free)
        if mask.ndim != 2:
            raise ValueError(f"free must be a 2-D array, but has shape {mask.shape}")
        self.cell = arguments.positive("cell", cell)
        self.origin = arguments.vector("origin", origin, 2)
        self.wall = wall
        self._rule = _choice("wall", wall, WALLS)
        low = self.origin + self.cell / 2
        super().__init__(mask.shape, low, [self.cell] * 2, (DROP, DROP), axes=(1, 0))
        if mask.dtype.kind not in "biuf" or not (np.isin(mask, (0, 1)).all() and mask.any()):
            raise ValueError("free must hold only True and False, and at least one True")
        self.free: NDArray[np.bool_] = np.array(mask, dtype=np.bool_, order="C")
        self.free.flags.writeable = False

    def __repr__(self) -> str:
        rows, columns = self.shape
        return f"Floor({columns} x {rows} tiles of {self.cell:g}, wall={self.wall!r})"

    @property
    def lossless(self) -> bool:
        return self.wall != "drop"

    def open_cells(self) -> NDArray[np.int32]:
        return np.flatnonzero(self.free).astype(np.int32)

    def reached(self, sources: NDArray[np.int32], goals: NDArray[np.int64]) -> NDArray[np.int32]:
        return walk(self.free, self._rule, sources, np.ascontiguousarray(goals))

    def confined(self, states: Array, goals: Array) -> tuple[Array, NDArray[np.bool_]]:
        """A blocked state ends on the centre of a tile; under `wall="drop"`, of its own."""
        sources = self.index(states).astype(np.int32)
        goal = np.floor(self.to_cells(goals).clip(-1e15, 1e15) + 0.5).astype(np.int64)
        targets = self.reached(sources, goal)
        kept = targets >= 0
        targets = np.where(kept, targets, sources)
        arrived = (np.stack(np.unravel_index(targets, self.shape), axis=1) == goal).all(axis=1)
        return np.where(arrived[:, None], goals, self.to_states(targets)), kept


def positions_of(name: str, labels: Iterable[Hashable]) -> dict[Any, int]:
    """The place of each of a list of distinct labels."""
    if isinstance(labels, str | bytes | set | frozenset) or not np.iterable(labels):
        raise ValueError(f"{name} must be a list of labels, in order, but is {labels!r}")
    arguments.count(f"the number of {name}", length_hint(labels), 0, MAX_CELLS)
    listed = [label.item() if isinstance(label, np.generic) else label for label in labels]
    try:
        positions = {label: position for position, label in enumerate(listed)}
    except TypeError as error:
        raise ValueError(f"{name} must be hashable: {error}") from None
    if not 0 < len(positions) == len(listed):
        raise ValueError(f"{name} must hold at least one label, and none twice")
    return positions


def require_space(space: Any) -> Space:
    if not isinstance(space, Space):
        raise ValueError(f"space must be Labels, a Ring, a Box or a Floor, but is {space!r}")
    return space


def require_coordinates(space: Space | None, model: Any) -> None:
    """Raise if a model with Gaussian noise would mistake labels' positions for their values."""
    if isinstance(space, Labels) and offers(model, HasGaussianNoise) and space.has_other_numbers:
        raise ValueError(
            f"the model would see the positions 0, 1, 2... of {space}, and not these numbers;"
            " use a Box, or a Likelihood by label"
        )


def optional_space(space: Any) -> Space | None:
    return None if space is None else require_space(space)


def _choice(name: str, value: str, choices: dict[str, int]) -> int:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, but is {value!r}")
    return choices[value]
