"""How well the scans have been fitting the best place, and what to conclude from that.

A beam misses by ending short of every wall or by passing through one. People and furniture make
short beams ordinary, while little but a wrong place or an outdated map sends beams through walls.
"""

import math
from typing import NamedTuple

# Nats for each independent beam that ends short, and that passes through a wall. Against a rival
# place a short beam counts in full, but on its own it is weaker cause for alarm.
SHORT = 2.5
SHORT_ALARM = 1.3
THROUGH = 4.0
# Places that differ by less than this, in nats a scan, differ by no more than the rounding of
# cells. It counts for nothing, or two identical rooms would drift apart.
ROUNDING = 2.5
SAME_PLACE = 0.6
# Alarm up to this much over the usual raises no suspicion.
ALLOWANCE = 0.25
# At this much suspicion, in nats, the whole floor is searched. After each search that changes
# nothing the next waits twice as many scans, up to LONGEST_WAIT.
SEARCH_AT = 7.0
LONGEST_WAIT = 8
# Above this alarm, smoothed over the last few scans, the robot is lost.
UNFIT = 1.15
# A new place is believed at once if its cost is this low, and otherwise once it is established:
# sure, with a good fit, for TENURE scans in a row.
CLOSE_FIT = 0.5
TENURE = 6
# Until then, a cost above this is reason enough to look for a better one.
LOOSE_FIT = 0.35
# An established place is charged at most this much over the usual, as the map may be out of date
# there. To take over, a rival must fit about as well as this robot's scans usually do.
BENEFIT = 0.45
# A kidnap comes as a shock: in one scan the share of misses leaps by more than this. The shock
# lasts this many scans. If the share through walls leaps so, that scan gets no benefit at all.
LEAP = 0.22
SHOCK = 8
# Without a shock, the robot has more likely driven into clutter, where some simple view will fit
# a wrong place by chance. Then a rival gains only by a close fit or by beams through walls at the
# established place, and at most this much a scan.
SLOW_LEAD = 0.25
# The usual shares fall quickly and rise slowly, so they stand for the clearer stretches.
FALLING = 0.05
RISING = 0.01
# From the first share of misses to the second, a scan's weight falls from 1 to LEAST_TRUST.
MURKY = (0.36, 0.62)
LEAST_TRUST = 0.03


class Misses(NamedTuple):
    """Shares of a scan's beams."""

    short: float
    through: float

    @property
    def alarm(self) -> float:
        return SHORT_ALARM * self.short + THROUGH * self.through

    @property
    def cost(self) -> float:
        return SHORT * self.short + THROUGH * self.through

    @property
    def good(self) -> bool:
        return self.short + self.through <= GOOD.short and self.through <= GOOD.through

    def toward(self, other: "Misses", rate: float) -> "Misses":
        return Misses(
            self.short + rate * (other.short - self.short),
            self.through + rate * (other.through - self.through),
        )


GOOD = Misses(0.45, 0.1)


class Rival(NamedTuple):
    """The best place that the last scan's search found, and its lead in nats."""

    x: float = math.inf
    y: float = math.inf
    lead: float = 0.0

    def followed_by(self, x: float, y: float, lead: float) -> "Rival":
        """A place found again keeps its lead, which resampling would take from a few particles."""
        again = math.hypot(x - self.x, y - self.y) < SAME_PLACE
        return Rival(x, y, lead + max(self.lead - ROUNDING, 0.0) * again)


class Watch(NamedTuple):
    """The recent fit at the best place."""

    suspicion: float = 0.0
    """Evidence that the place is wrong, summed over scans: Page's CUSUM test."""
    usual: Misses = Misses(0.2, 0.03)
    recent: Misses = Misses(0.0, 0.0)
    tenure: int = 0
    """For how many scans the best place has been sure and has fitted, up to TENURE."""
    waited: int = 0
    wait: float = 0.0
    rival: Rival = Rival()
    shock: int = 0
    searches: int = 0
    """How many there have been with no place established, as on the wrong map."""

    def seeing(self, now: Misses, strength: float, sure: bool) -> "Watch":
        """After a scan, worth `strength` beams, with these misses at the best place."""
        excess = now.alarm - self.usual.alarm - ALLOWANCE
        suspicion = min(max(self.suspicion + excess * strength, 0.0), SEARCH_AT)
        over = now.cost - self.usual.cost
        falling = FALLING if self.established else 5 * FALLING
        usual = self.usual.toward(now, falling if over < 0 else RISING / max(over / BENEFIT, 1))
        tenure = TENURE if self.established else self.tenure + 1 if sure and now.good else 0
        wait = self.wait if suspicion or not self.established else max(self.wait - 0.5, 0.0)
        recent = self.recent.toward(now, 0.5 if self.waited or self.wait else 1.0)
        rival = Rival() if self.waited else self.rival
        shock = SHOCK if self._leaps(now) else max(self.shock - 1, 0)
        searches = 0 if self.established else self.searches
        return Watch(
            suspicion, usual, recent, tenure, self.waited + 1, wait, rival, shock, searches
        )

    def replaced(self, now: Misses) -> "Watch":
        """After another place, with these misses, has become the best."""
        return Watch(0.0, self.usual, now, 0, 1, searches=self.searches)

    def searched(self, rival: Rival | None) -> "Watch":
        """After a search, with the place that it found if that gained on the best."""
        wait = max(self.wait, 1) if rival else min(max(2 * self.wait, 1), LONGEST_WAIT)
        return self._replace(
            waited=0, wait=wait, rival=rival or Rival(), searches=self.searches + 1
        )

    def charge(self, now: Misses, rival: float) -> float:
        """The cost of these misses to the place that was best, if the best other pays `rival`."""
        if not self.established:
            return now.cost
        cap = self.usual.cost + BENEFIT
        if not (self.shock or self._leaps(now)):
            walls = max(self.usual.cost + THROUGH * now.through, CLOSE_FIT)
            return min(now.cost, walls, rival + SLOW_LEAD, cap)
        return now.cost if now.through - self.recent.through > LEAP else min(now.cost, cap)

    def _leaps(self, now: Misses) -> bool:
        return self.suspicion < SEARCH_AT and sum(now) - sum(self.recent) > LEAP

    @property
    def established(self) -> bool:
        return self.tenure >= TENURE

    @property
    def wants_search(self) -> bool:
        unproven = not self.established and self.recent.cost > LOOSE_FIT
        wait = max(self.wait, min(self.searches // 2, 2 * LONGEST_WAIT))
        return (unproven or self.suspicion >= SEARCH_AT) and self.waited >= wait

    @property
    def trust(self) -> float:
        """How much of its weight a scan keeps.

        What the map lacks pulls the pose the same way scan after scan, so where most beams miss,
        the wheels get more say.
        """
        murk = (sum(self.recent) - MURKY[0]) / (MURKY[1] - MURKY[0])
        return LEAST_TRUST ** min(max(murk, 0.0), 1.0) if self.established else 1.0

    @property
    def fits(self) -> bool:
        return self.recent.alarm <= UNFIT

    @property
    def convinced(self) -> bool:
        """Whether nothing speaks against the best place, and enough speaks for it."""
        proven = self.established or self.recent.cost <= CLOSE_FIT
        cleared = self.wait > 0 and self.recent.good and not self.rival.lead
        return proven and (self.suspicion < SEARCH_AT or cleared)
