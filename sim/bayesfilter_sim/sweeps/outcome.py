"""A finished sweep, and where along its first key each filter breaks."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from bayesfilter_sim.results.summary import Summary
from bayesfilter_sim.sweeps.axes import Axis, value_text


class Cell(NamedTuple):
    """One value of each axis, by key, and how the scenario did with them."""

    values: dict[str, Any]
    summary: Summary


class Line(NamedTuple):
    """One filter along the first axis, with the values of the `others` held."""

    filter: str
    others: dict[str, Any]
    cells: list[Cell]

    @property
    def judged(self) -> bool:
        """Whether the filter can break: it has expectations, or it raised an exception."""
        return any(
            summary.errors or summary.filters[self.filter].expectations for _, summary in self.cells
        )

    @property
    def broken(self) -> list[Cell]:
        return [cell for cell in self.cells if not cell.summary.holds(self.filter)]

    @property
    def edge(self) -> Cell | None:
        """The first broken cell beside one that holds: the mildest failure. Else the first."""
        holds = [summary.holds(self.filter) for _, summary in self.cells]
        for index, cell in enumerate(self.cells):
            if not holds[index] and any(holds[max(index - 1, 0) : index + 2]):
                return cell
        return next(iter(self.broken), None)

    def in_words(self, axis: Axis) -> str:
        """Such as "holds at 0.1 to 0.3, and breaks at 0.4"."""
        if not self.judged:
            return "has no expectations to break"
        parts = []
        for holds, cells in groupby(self.cells, lambda cell: cell.summary.holds(self.filter)):
            values = [value_text(cell.values[axis.key]) for cell in cells]
            stretch = axis.numeric and len(values) > 1
            where = f"from {values[0]} to {values[-1]}" if stretch else f"at {', '.join(values)}"
            parts.append(f"{'holds' if holds else 'breaks'} {where}")
        return "; ".join(parts)


class Sweep(NamedTuple):
    """The results, with a cell for each combination of values. The first axis changes fastest."""

    name: str
    axes: list[Axis]
    cells: list[Cell]

    @property
    def filters(self) -> list[str]:
        return list(dict.fromkeys(name for cell in self.cells for name in cell.summary.filters))

    def remark(self, name: str) -> str:
        """Names the expectations that a filter is meant to fail, since it "holds" by failing."""
        specs = (cell.summary.case.filters.get(name) for cell in self.cells)
        fails = dict.fromkeys(key for spec in specs if spec for key in spec.expect.fails)
        return f" (meant to fail {', '.join(fails)})" if fails else ""

    def rows(self) -> list[list[Cell]]:
        """The cells along the first axis, for each combination of the others."""
        length = len(self.axes[0].values)
        return [self.cells[start : start + length] for start in range(0, len(self.cells), length)]

    def lines(self, name: str) -> Iterator[Line]:
        for row in self.rows():
            others = {axis.key: row[0].values[axis.key] for axis in self.axes[1:]}
            if cells := [cell for cell in row if name in cell.summary.filters]:
                yield Line(name, others, cells)
