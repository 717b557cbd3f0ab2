"""How a scan fails to fit a pose, and what that costs.

A beam misses by ending short of every wall or by passing through one. People and furniture make
short beams ordinary, while little but a wrong place or an outdated map sends beams through walls.
"""

from typing import NamedTuple

import numpy as np

from bayesfilter.protocols import Array

# Between places: nats for each independent beam that ends short, and that passes through a wall.
COSTS = (2.0, 6.0)
# The same, as cause to doubt one place on its own.
ALARMS = (1.3, 6.0)
# Modes that differ by less than this, in nats a scan, differ by no more than the rounding of
# cells. It counts for nothing, or two identical rooms would drift apart.
ROUNDING = 2.5


class Misses(NamedTuple):
    """Shares of a scan's beams."""

    short: float
    through: float

    @property
    def alarm(self) -> float:
        return ALARMS[0] * self.short + ALARMS[1] * self.through

    @property
    def cost(self) -> float:
        return COSTS[0] * self.short + COSTS[1] * self.through

    @property
    def good(self) -> bool:
        return self.short + self.through <= GOOD.short and self.through <= GOOD.through

    def toward(self, other: "Misses", rate: float) -> "Misses":
        return Misses(
            self.short + rate * (other.short - self.short),
            self.through + rate * (other.through - self.through),
        )


GOOD = Misses(0.45, 0.1)


def beyond_rounding(gains: Array | float) -> Array:
    """What is left of differences in nats, once `ROUNDING` is taken off them."""
    result: Array = np.sign(gains) * np.maximum(np.abs(gains) - ROUNDING, 0.0)
    return result
