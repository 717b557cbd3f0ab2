"""The localization monitor: when to search for the robot, and where."""

import math

from bayesfilter._kernels.robot.places import FITS
from bayesfilter.robot.localization.copyable import Copyable
from bayesfilter.robot.localization.estimate import SURE
from bayesfilter.robot.maps.region import Region

# A region, True for the whole map, or False for no further than the reported place's surroundings.
Area = Region | bool

# With this share of a scan's points on walls, a place fits whatever else is thought of the map.
FITS_WELL = 0.75
# The whole map is searched while the robot is this likely to be in no place that is followed, or
# while candidates that were too many to weigh hold this share of the odds.
SEARCH_FROM = 0.75
UNLISTED_MATTERS = 1e-3
# It is also searched once the map has said nothing of the reported place for this many keyframes,
# or for fewer if the place's log-odds are below ESTABLISHED. Until then searches stay near it.
LONG_SILENCE, SHORT_SILENCE = 30, 2
ESTABLISHED = 9.5
# Keyframes from one search to the next: at first, and after many have failed.
SHORTEST_WAIT, LONGEST_WAIT = 2, 8


class Monitor(Copyable):
    """Keeps count of the signs that the robot is not where it is thought to be."""

    def __init__(self, allowed: Area) -> None:
        self.allowed = allowed
        """Where the robot may be looked for unasked."""
        self.requested: Area = False
        """Where a search is due."""
        self.check_nearby = False
        """Whether a given pose has yet to be compared with those around it."""
        self.suspects_kidnap = False
        """Whether the view has broken, and it is still open if that calls for a search."""
        self.wait = 0
        """Keyframes until the next search may start."""
        self.failures = 0
        """Searches since the robot was last localized."""
        self.silence = 0
        """Counts up at keyframes that do not fit the reported place, and down at those that do."""
        self.looked_afar = False
        """Whether the last search went beyond the reported place's surroundings."""

    @property
    def has_doubts(self) -> bool:
        """Whether something must be settled before the robot is called localized."""
        return bool(self.requested or self.check_nearby or self.suspects_kidnap)

    def judge_kidnap(self, log_odds: float, fit: float) -> None:
        """Weigh a suspected kidnap by how the old place has done since.

        A search cannot make the old place any surer. So it is put off while that place is the
        likelier answer and fits, and is dropped once that is sure and fits well.
        """
        sure = log_odds > math.log(SURE / (1 - SURE))
        self.suspects_kidnap = not sure and log_odds > 0 and fit > FITS
        if not (self.suspects_kidnap or (sure and fit > FITS_WELL)):
            self.requested = self.requested or self.allowed

    def due(self, log_odds: float, unlisted: float, misfits: bool) -> Area | None:
        """Where to search now, if at all. `log_odds` are those of all places together."""
        if self.check_nearby:
            return False
        if self.requested:
            return self.requested
        if self.wait > 0:
            return None
        lost = log_odds < math.log(1 / SEARCH_FROM - 1) or unlisted > UNLISTED_MATTERS
        patience = LONG_SILENCE if log_odds > ESTABLISHED else SHORT_SILENCE
        if lost or (self.silence > patience and not self.looked_afar):
            return self.allowed
        return False if self.silence and misfits else None

    def note_search(self, looked_afar: bool) -> None:
        """A search has ended."""
        self.looked_afar = looked_afar
        if looked_afar:
            self.requested = self.suspects_kidnap = False
        if self.check_nearby:
            self.check_nearby = False
            self.wait = 0
        else:
            self.failures += 1
            self.wait = min(SHORTEST_WAIT + self.failures // 2, LONGEST_WAIT)
