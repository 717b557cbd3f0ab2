"""Everything that a localizer computes once from its map."""

import math
from functools import cached_property

from bayesfilter._kernels.robot.outcomes import Chart
from bayesfilter.robot.beliefs.global_search import SearchGrid
from bayesfilter.robot.beliefs.lattice import LARGEST_CELL, Lattice
from bayesfilter.robot.maps.distance_field import field_of, known_of
from bayesfilter.robot.maps.occupancy import OccupancyMap
from bayesfilter.robot.maps.region import Region


class PreparedMap:
    """Each part is made when it is first needed, or by `prepare`."""

    def __init__(self, floor: OccupancyMap, cell: float, headings: int) -> None:
        self.floor = floor
        self.lattice = Lattice(floor, cell, headings)
        coarse = min(2 * self.lattice.cell, LARGEST_CELL)
        self.search_grid = SearchGrid(Lattice(floor, coarse, headings))

    def __reduce__(self) -> tuple[object, ...]:
        return PreparedMap, (self.floor, self.lattice.cell, self.lattice.headings)

    @cached_property
    def chart(self) -> Chart:
        distance, walls, frame = field_of(self.floor)
        return Chart(distance, walls, known_of(self.floor), frame)

    def prepare(self) -> None:
        """Make every part now."""
        _ = self.chart, self.search_grid.image, self.volume(None), self.lattice.probes

    def volume(self, region: Region | None) -> float:
        """The square metres times radians of the poses on the free floor, or in a region."""
        lattice = self.search_grid.lattice
        floor = lattice.everywhere.size * math.prod(lattice.sides.tolist())
        return floor if region is None else min(floor, region.volume + 1.0)
